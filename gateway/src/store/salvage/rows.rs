//! Copying the rows of a table that lie around its damage.
//!
//! A scan ends at the first bad page. So a range of keys is scanned from both ends, and what lies
//! between the two failures is halved and tried again. A damaged row may have any key, so no
//! single key is believed.

use std::collections::{BTreeSet, VecDeque};

use crate::Salvage;
use crate::store::copy::Table;
use crate::store::readings::last_id;
use crate::store::sql::{Cell, Db, Fault, Row, SqlResult};

/// The search ends after this many ranges in a row have yielded nothing. Wide ranges come first.
const FRUITLESS_RANGES: u32 = 20_000;
/// How far to search past the last key that could be read, if nothing says where the table ends.
const UNKNOWN_TAIL: i64 = 1 << 20;
/// A scan has left its range after this many keys in a row that lie beyond it.
const KEYS_BEYOND: u32 = 4;
const GAPS_SHOWN: usize = 10;

/// Keys, with both ends included.
type Range = (i64, i64);

struct Copier<'a> {
    source: &'a Db,
    copy: &'a Db,
    table: &'a Table,
    default_class: &'a str,
    insert: String,
    /// The keys of rows that have been taken, and that a later scan may meet again.
    taken: BTreeSet<i64>,
    /// The rows that have been read.
    rows: u64,
    /// Those of them that the copy would not take.
    refused: u64,
    /// The values that were unreadable in the rows that it took.
    blanked: u64,
    /// The devices that got the default class.
    reclassed: Vec<String>,
}

pub(super) fn copy_readable(
    source: &Db,
    copy: &Db,
    table: &Table,
    default_class: &str,
    report: &mut Salvage,
) -> SqlResult<()> {
    let Table { name, columns } = table;
    let values = vec!["?"; columns.len()].join(", ");
    let insert = format!("INSERT INTO {name} ({}) VALUES ({values})", columns.join(", "));
    let start = || {
        let (insert, reclassed) = (insert.clone(), Vec::new());
        let (rows, refused, blanked) = (0, 0, 0);
        let copier = Copier {
            source,
            copy,
            table,
            default_class,
            insert,
            taken: BTreeSet::new(),
            rows,
            refused,
            blanked,
            reclassed,
        };
        copy.script(&format!("DELETE FROM {name}")).map(|()| copier)
    };
    let mut copier = start()?;
    // SQLite counts in an index if it can, and a damaged page may hide rows without an error.
    let counted = source.value::<u64>(&format!("SELECT count(*) FROM {name}"), ()).unwrap_or(0);
    let mut gaps = Some(Vec::new());
    if !copier.scan(&format!("SELECT {} FROM {name}", columns.join(", ")), Copier::take)? {
        let shape = "SELECT wr, (SELECT type FROM pragma_table_info(?1) WHERE pk = 1)
                     FROM pragma_table_list(?1)";
        let shape = copy.first(shape, [name], |row| row.unpack::<(bool, Option<String>)>())?;
        let key = match shape {
            // The table itself is then searched, which also gets around a damaged index.
            Some((false, _)) if source.as_sqlite().is_some() => Some("rowid"),
            Some((_, Some(kind))) if kind == "INTEGER" => Some(columns[0].as_str()),
            _ => None,
        };
        gaps = match key {
            Some(key) => {
                copier = start()?;
                Some(copier.search(key)?)
            }
            None => None,
        };
    }
    report.missing.extend(describe(name, gaps.as_deref(), counted.saturating_sub(copier.rows)));
    let Copier { refused, blanked, reclassed, .. } = copier;
    if refused > 0 {
        report.missing.push(format!("`{name}`: damaged rows were left out: {refused}"));
    }
    if blanked > 0 {
        report.missing.push(format!("`{name}`: damaged values were left out: {blanked}"));
    }
    let reclass = |device| format!("the class of {device:?}, which is now in {default_class:?}");
    report.missing.extend(reclassed.iter().map(reclass));
    Ok(())
}

/// Says what is lost, if anything. Without `gaps`, it is not known where. `absent` is by the count
/// of an index, and 0 if that failed.
fn describe(table: &str, gaps: Option<&[Range]>, absent: u64) -> Option<String> {
    match gaps {
        Some([]) if absent == 0 => None,
        Some([]) => Some(format!("`{table}`: rows that only an index knows of: {absent}")),
        Some(gaps) if table == "readings" => {
            let spanned = gaps.iter().map(|(low, high)| high.abs_diff(*low) + 1).sum();
            let count = if absent > 0 { absent } else { spanned };
            let shown = gaps.iter().take(GAPS_SHOWN).map(|(low, high)| match low == high {
                true => low.to_string(),
                false => format!("{low} to {high}"),
            });
            let more = if gaps.len() > GAPS_SHOWN || count > spanned { " and others" } else { "" };
            let ids = shown.collect::<Vec<_>>().join(", ");
            Some(format!("`readings`: about {count} cannot be read, among the ids {ids}{more}"))
        }
        _ => Some(format!("`{table}`: some rows cannot be read")),
    }
}

impl Copier<'_> {
    /// Returns the ranges of `key` that could not be read, in order.
    fn search(&mut self, key: &str) -> SqlResult<Vec<Range>> {
        let Some((low, high)) = self.close_in(key, (1, i64::MAX))? else { return Ok(Vec::new()) };
        let high = match high {
            i64::MAX if self.table.name == "readings" && last_id(self.copy)? >= low => {
                last_id(self.copy)?
            }
            i64::MAX => low.saturating_add(UNKNOWN_TAIL),
            high => high,
        };
        let (mut ranges, mut gaps, mut fruitless) = (VecDeque::from([(low, high)]), Vec::new(), 0);
        while fruitless < FRUITLESS_RANGES
            && let Some(range) = ranges.pop_front()
        {
            let before = self.rows;
            match self.close_in(key, range)? {
                Some((low, high)) if low < high => {
                    let middle = low + (high - low) / 2;
                    ranges.extend([(low, middle), (middle + 1, high)]);
                }
                gap => gaps.extend(gap),
            }
            fruitless = if self.rows > before { 0 } else { fruitless + 1 };
        }
        gaps.extend(ranges);
        gaps.sort_unstable();
        let joined = gaps.chunk_by(|a, b| a.1 + 1 == b.0);
        Ok(joined.map(|run| (run[0].0, run[run.len() - 1].1)).collect())
    }

    /// Copies from each end of a range until that fails, and returns what is left between.
    fn close_in(&mut self, key: &str, (low, high): Range) -> SqlResult<Option<Range>> {
        let Some(low) = self.advance(key, low, high, 1)? else { return Ok(None) };
        Ok(self.advance(key, high, low, -1)?.map(|high| (low, high)))
    }

    /// Copies the keys from `start` to `end`, in the direction of `step`. If that fails, it returns
    /// the first key that has not been reached.
    fn advance(&mut self, key: &str, start: i64, end: i64, step: i64) -> SqlResult<Option<i64>> {
        let Table { name, columns } = self.table;
        let (from, to, order) = if step > 0 { (">=", "<=", "ASC") } else { ("<=", ">=", "DESC") };
        // SQLite would end the scan at the first damaged key that seems to lie beyond.
        let bound = match self.source.as_sqlite() {
            Some(_) => String::new(),
            None => format!("AND {key} {to} {end}"),
        };
        let sql = format!(
            "SELECT {}, {key} FROM {name} WHERE {key} {from} {start} {bound} ORDER BY {key} {order}",
            columns.join(", ")
        );
        let is_past = |a: i64, b: i64| a.cmp(&b) == step.cmp(&0);
        let (mut next, mut keys, mut beyond) = (start, Vec::new(), 0);
        let is_complete = self.scan(&sql, |copier, row| {
            let Ok(key) = row.get(columns.len()) else { return Ok(true) };
            beyond = if is_past(key, end) { beyond + 1 } else { 0 };
            if beyond > 0 || is_past(start, key) {
                return Ok(beyond < KEYS_BEYOND);
            }
            // A key counts as reached once a later one has followed it.
            if let Some(last) = keys.pop_if(|last| is_past(key, *last) && !is_past(next, *last)) {
                next = last + step;
            }
            if keys.last() != Some(&key) {
                keys.push(key);
            }
            if copier.taken.contains(&key) { Ok(true) } else { copier.take(row) }
        })?;
        self.taken.extend(keys);
        while next != end && self.taken.contains(&next) {
            next += step;
        }
        let is_done = is_complete || beyond > 0 || next == end && self.taken.contains(&end);
        Ok((!is_done).then_some(next))
    }

    /// Shows `visit` rows while it returns true, and returns whether that reached the last one. It
    /// fails only if `visit` does, or if the source is away rather than damaged.
    fn scan(
        &mut self,
        sql: &str,
        mut visit: impl FnMut(&mut Self, &dyn Row) -> SqlResult<bool>,
    ) -> SqlResult<bool> {
        let mut outcome = Ok(true);
        let is_complete = super::read(self.source, sql, |row| {
            outcome = visit(self, row);
            if outcome == Ok(true) { Ok(()) } else { Err(Fault::Row.because("stopped")) }
        });
        outcome.and(is_complete)
    }

    /// Returns true, since a row that is refused does not end a scan.
    fn take(&mut self, row: &dyn Row) -> SqlResult<bool> {
        let columns = &self.table.columns;
        let (mut blanked, mut is_reclassed) = (0, false);
        let mut stand_in = |at: usize| {
            blanked += 1;
            match (self.table.name.as_str(), columns[at].as_str()) {
                ("devices", "name") => row.cell(at + 1).unwrap_or(Cell::Null),
                ("devices", "folded_name") => row.cell(at - 1).unwrap_or(Cell::Null),
                ("devices", "class") => {
                    is_reclassed = true;
                    Cell::Text(self.default_class.into())
                }
                ("devices", "revoked" | "suspended") => Cell::Integer(0),
                _ => Cell::Null,
            }
        };
        let cells: Vec<_> =
            (0..columns.len()).map(|at| row.cell(at).unwrap_or_else(|| stand_in(at))).collect();
        self.rows += 1;
        match self.copy.execute(&self.insert, &cells) {
            Err(error) if error.fault == Fault::Row => self.refused += 1,
            Err(error) => return Err(error),
            Ok(_) => {
                self.blanked += blanked;
                self.reclassed.extend(is_reclassed.then(|| row.get(1).unwrap_or_default()));
            }
        }
        Ok(true)
    }
}
