//! Reading a whole store, to find what is wrong with it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use fyber_proto::Suite;

use super::copy::{self, Table};
use super::readings::BLOCK_BITS;
use super::shared::VERSION;
use super::sql::{Access, Cell, Db, Fault, SqlResult};
use super::sqlite::file::{blank, steps_taken};
use super::{Store, images};
use crate::name::fold;
use crate::{Check, Database, Error, Result, RolloutState, UpdateState};

/// Why a handle that examines a store cannot write to it.
pub(super) const ONLY_EXAMINED: &str = "it was opened only to be read";
/// More of SQLite's own findings than this would tell an operator nothing new.
const FINDINGS_SHOWN: usize = 10;
/// The version that brought retention's accounts, and images.
const FIRST_WITH_ACCOUNTS: usize = 2;

/// What the code relies on in each row of a table, beyond what the schema enforces.
pub(super) struct Rule {
    pub(super) table: &'static str,
    /// An SQL condition. A row breaks the rule if this is false.
    pub(super) holds: String,
    /// Follows "rows that".
    pub(super) breach: &'static str,
    /// The assignments that make such a row usable. Without them it is beyond repair.
    pub(super) repair: Option<&'static str>,
}

fn rule(table: &'static str, holds: &str, breach: &'static str) -> Rule {
    Rule { table, holds: holds.into(), breach, repair: None }
}

/// The rules about a row alone.
pub(super) fn value_rules() -> Vec<Rule> {
    let suites: Vec<_> = Suite::ALL.iter().map(|suite| suite.id().to_string()).collect();
    let is_suite = format!("suite IN ({})", suites.join(", "));
    let fit = |columns: &[&str], bits: u32| {
        let fits = |column| format!("{column} BETWEEN 0 AND {}", (1_u64 << bits) - 1);
        columns.iter().map(fits).collect::<Vec<_>>().join(" AND ")
    };
    let described = fit(&["supported_suites", "interval_seconds", "boot_count"], 32);
    let generations = fit(&["gateway_key", "generation", "candidate_generation"], 8);
    let has_value = "(integer_value IS NOT NULL OR float_value IS NOT NULL
        OR boolean_value IS NOT NULL OR text_value IS NOT NULL)";
    // SQLite would take any type in that column.
    let has_value =
        format!("{has_value} AND float_value BETWEEN {:e} AND {:e}", f64::MIN, f64::MAX);
    let bad = "hold an impossible value";
    vec![
        Rule {
            repair: Some(
                "suite = NULL, supported_suites = 0, interval_seconds = NULL, boot_count = NULL,
                 boot_nonce = NULL",
            ),
            ..rule(
                "devices",
                &format!("{is_suite} AND {described} AND {}", fit(&["boot_nonce"], 16)),
                bad,
            )
        },
        rule("devices", "length(credential_id) = 16", "have no credential"),
        rule("replaced_credentials", "length(id) = 16", bad),
        rule("activity", "stored >= 0 AND lost >= 0 AND next >= 0", bad),
        rule("closed_streams", "next >= 0", bad),
        rule("node_keys", &format!("{is_suite} AND {generations}"), bad),
        rule("node_keys", "generation IS NULL OR public_key IS NOT NULL", "have no key"),
        rule("tickets", &format!("{is_suite} AND length(id) = 8 AND length(secret) = 32"), bad),
        rule("commands", &format!("length(wire_id) = 8 AND {}", super::commands::HAS_STATE), bad),
        rule("readings", &format!("id > 0 AND number >= 0 AND {has_value}"), bad),
        rule("newest", &format!("reading >= 0 AND {has_value}"), bad),
        rule("cursors", "position >= 0", bad),
        rule("event_cursors", "position >= 0", bad),
        rule("event_log", "id > 0", bad),
        rule("settings", &format!("{has_value} AND {}", fit(&["key_digest", "digest"], 32)), bad),
        rule("settings", &fit(&["precedence"], 31), bad),
        rule("setting_states", &fit(&["digest"], 32), bad),
        rule("rollout_tags", "percent BETWEEN 1 AND 100", bad),
        rule(
            "rollouts",
            &format!(
                "{} AND {} AND pause_percent BETWEEN 0 AND 100 AND silence_millis >= 0",
                is_among(RolloutState::ALL),
                fit(&["max_downloads", "pause_after"], 32)
            ),
            bad,
        ),
        rule(
            "updates",
            &format!(
                "{} AND {} AND length(sequence) = 8 AND length(base) = 8",
                is_among(UpdateState::ALL),
                fit(&["round"], 32)
            ),
            bad,
        ),
    ]
}

fn is_among(states: &[impl Display]) -> String {
    let names: Vec<_> = states.iter().map(|state| format!("'{state}'")).collect();
    format!("state IN ({})", names.join(", "))
}

/// The rules about what a row refers to.
pub(super) fn reference_rules() -> Vec<Rule> {
    let owned = |table| rule(table, "device IN (SELECT id FROM devices)", "belong to no device");
    let mut rules = Vec::from(OF_A_DEVICE.map(owned));
    rules.extend([
        rule("devices", "id IN (SELECT device FROM activity)", "lack their row of `activity`"),
        rule("readings", "sensor IN (SELECT id FROM sensors)", "belong to no sensor"),
        rule("event_log", "device IS NULL OR device IN (SELECT id FROM devices)", "belong to no device"),
        rule("updates", "version IN (SELECT version FROM rollouts)", "belong to no rollout"),
        rule(
            "readings",
            &format!(
                "id <= coalesce(
                    (SELECT last_reading FROM blocks b WHERE b.id = readings.id >> {BLOCK_BITS}), 0)"
            ),
            "are in no block",
        ),
    ]);
    rules
}

const OF_A_DEVICE: [&str; 12] = [
    "activity",
    "closed_streams",
    "node_keys",
    "tickets",
    "events",
    "commands",
    "readings",
    "newest",
    "updates",
    "tags",
    "setting_states",
    "overdue",
];

impl Store {
    /// Opens the store in `database` as it is. A migration would shut out the gateways of the
    /// release that still serves it.
    pub(crate) fn shared_to_examine(database: &Database, folder: &Path) -> Result<Self> {
        let mut store = Self::shared(database, folder);
        store.read_only = Some(ONLY_EXAMINED.into());
        #[cfg(feature = "postgres")]
        {
            store.db = Db::new(super::postgres::Postgres::to_examine(database, folder));
        }
        match u32::try_from(store.db.version()?).unwrap_or(u32::MAX) {
            0 => Err(Error::refused(format!("{database} holds no store"))),
            1..=VERSION => Ok(store),
            found => {
                let path = database.to_string().into();
                Err(Error::NewerFormat { path, found, supported: VERSION })
            }
        }
    }

    pub(crate) fn examine(&self) -> Result<Check> {
        let mut check = examine(&self.db)?;
        // Other damage upsets the accounts too, and says more.
        if check.problems.is_empty() && self.db.version()? >= FIRST_WITH_ACCOUNTS {
            check.problems = self.db.transaction(Access::Read, audit)?;
            for id in images::whole(&self.db)? {
                let damage = self.db.transaction(Access::Read, |db| images::damage(db, &id))?;
                check
                    .problems
                    .extend(damage.map(|name| format!("{name} is damaged; add it again")));
            }
        }
        self.check_in_use().map(|()| check)
    }
}

/// Each table is read in a transaction of its own, since an error ends one in PostgreSQL.
pub(super) fn examine(db: &Db) -> SqlResult<Check> {
    let (mut check, mut problems) = (Check::default(), Vec::new());
    let (values, references) = (value_rules(), reference_rules());
    for table in copy::tables(&blank(steps_taken(db)?)?)? {
        let attempt = |references: &[Rule]| {
            let rules = values.iter().chain(references).filter(|rule| rule.table == table.name);
            let (rules, mut found) = (rules.collect::<Vec<_>>(), Vec::new());
            (db.transaction(Access::Read, |db| check_rows(db, &table, &rules, &mut found)), found)
        };
        // A table is not to blame if one that it refers to cannot be read.
        let (rows, found) = match attempt(&references) {
            (Err(error), _) if error.fault != Fault::Away => attempt(&[]),
            outcome => outcome,
        };
        problems.extend(found);
        match (table.name.as_str(), rows) {
            (_, Err(error)) if error.fault == Fault::Away => return Err(error),
            (name, Err(error)) => {
                problems.push(format!("`{name}` cannot be read: {}", error.bare()))
            }
            ("devices", Ok(rows)) => check.devices = rows,
            ("readings", Ok(rows)) => check.readings = rows,
            (name @ ("service" | "tally"), Ok(rows @ (0 | 2..))) => {
                problems.push(format!("`{name}` has {rows} rows"))
            }
            _ => (),
        }
    }
    if db.as_sqlite().is_some() {
        check_pages(db, &mut problems);
    }
    Ok(Check { problems, ..check })
}

/// Compares retention's accounts with the readings that it has counted. It would delete the name of
/// a sensor whose count is too low while readings still have it.
pub(super) fn audit(db: &Db) -> SqlResult<Vec<String>> {
    let sql = "SELECT sensor, readings FROM sensor_uses";
    let mut surplus = BTreeMap::<i64, i64>::from_iter(db.all(sql, (), |row| row.unpack())?);
    let (sql, mut found) =
        ("SELECT sensor FROM readings WHERE id <= (SELECT last_reading FROM tally)", 0);
    db.each(sql, (), |row| {
        let left = surplus.entry(row.get(0)?).or_default();
        (*left, found) = (left.saturating_sub(1), found + 1);
        Ok(())
    })?;
    surplus.retain(|_, left| *left != 0);

    let mut problems = Vec::new();
    if let Some(first) = surplus.keys().next() {
        let sensors = surplus.len();
        problems.push(format!("`sensor_uses` miscounts sensors: {sensors}, first at id {first}"));
    }
    let counted: i64 = db.value("SELECT readings FROM tally", ())?;
    if counted != found {
        problems.push(format!("`tally` counts {counted} readings where there are {found}"));
    }
    Ok(problems)
}

/// How many rows share a fault, and the first of them.
#[derive(Default)]
struct Tally {
    rows: u64,
    first: String,
}

/// Returns how many rows there are.
fn check_rows(
    db: &Db,
    Table { name, columns }: &Table,
    rules: &[&Rule],
    problems: &mut Vec<String>,
) -> SqlResult<u64> {
    let tests = rules.iter().map(|rule| format!(", coalesce({}, true)", rule.holds));
    let sql = format!("SELECT {}{} FROM {name}", columns.join(", "), tests.collect::<String>());
    let faults = (columns.iter().map(|column| format!("have a bad value in `{column}`")))
        .chain(rules.iter().map(|rule| rule.breach.to_owned()));
    let mut tallies: Vec<_> = faults.map(|fault| (fault, Tally::default())).collect();
    let position = |wanted| columns.iter().position(|column| column == wanted);
    let folded = position("folded_name");
    let mut count = 0;
    let scanned = db.each(&sql, (), |row| {
        count += 1;
        for (at, (_, tally)) in tallies.iter_mut().enumerate() {
            let is_sound = match row.cell(at) {
                None => false,
                Some(holds) if at >= columns.len() => holds != Cell::Integer(0),
                Some(Cell::Text(text)) if Some(at) == folded => {
                    row.get::<String>(at - 1).ok().is_none_or(|name| fold(&name) == text)
                }
                Some(_) => true,
            };
            tally.rows += u64::from(!is_sound);
            if !is_sound && tally.rows == 1 {
                tally.first = match (folded.and_then(|at| row.cell(at - 1)), row.cell(0)) {
                    (Some(Cell::Text(device)), _) => format!(", first {device:?}"),
                    (_, Some(Cell::Integer(key))) => format!(", first at {} {key}", columns[0]),
                    _ => String::new(),
                };
            }
        }
        Ok(())
    });
    for (fault, Tally { rows, first }) in tallies.iter().filter(|(_, tally)| tally.rows > 0) {
        problems.push(format!("`{name}` has rows that {fault}: {rows}{first}"));
    }
    scanned.map(|()| count)
}

/// SQLite's own check of every page, and of each index against its table.
fn check_pages(db: &Db, problems: &mut Vec<String>) {
    let mut findings = Vec::new();
    let checked = db.each(&format!("PRAGMA integrity_check({FINDINGS_SHOWN})"), (), |row| {
        let text: String = row.get(0)?;
        let lines = text.lines().filter(|line| *line != "ok" && !line.starts_with("***"));
        findings.extend(lines.map(str::to_owned));
        Ok(())
    });
    if let (Err(error), true) = (checked, findings.is_empty()) {
        findings.push(error.bare().to_owned());
    }
    problems.extend(findings.iter().map(|finding| format!("SQLite finds: {finding}")));
}
