//! Which columns hold the time, and what time each row has.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fyber_node::Time;

use super::{Layout, unanimous};
use crate::input::Remarks;
use crate::input::table::{Row, Table};
use crate::input::text::has_word;
use crate::input::time::{
    AmbiguousDate, DateOrder, TIME_WORDS, Written, has_time_of_day, is_time, is_time_of_day, now,
    parse_time,
};
use crate::input::zone::Zone;

/// From 2001 to 2100. A column's name must speak of a time too, or any large count would pass for one.
const LIKELY_MILLIS: std::ops::Range<i64> = 1_000_000_000_000..4_102_444_800_000;

/// How many cells show what a column holds.
const SAMPLE: usize = 10;

pub(super) struct Clock {
    /// None, one, or those of a date and a time of day.
    columns: Vec<usize>,
    order: Option<DateOrder>,
    zone: Option<Zone>,
    /// 2024050210 is an hour here, and not Unix seconds in 2034.
    counts_hours: bool,
}

impl Clock {
    pub(super) fn find(
        table: &Table,
        layout: &Layout,
        units: &[Arc<str>],
        remarks: &mut Remarks,
    ) -> Result<Self> {
        let columns = match &layout.time_column[..] {
            [] => find_columns(table, layout)?,
            [none] if none == "none" && table.column(none)?.is_none() => Vec::new(),
            names => {
                ensure!(
                    names.len() <= 2,
                    "give --time-column at most twice: a date, and a time of day"
                );
                names.iter().map(|name| table.required_column(name)).collect::<Result<_>>()?
            }
        };
        if columns.is_empty() && layout.time_column.is_empty() {
            let note =
                "No column holds a time, so every reading is dated now; --time-column names one.";
            remarks.notes.push(note.to_owned());
        }
        let dates = || columns.first().into_iter().flat_map(|&at| table.filled_cells(at));
        let order =
            layout.date_order.or_else(|| unanimous(dates().filter_map(DateOrder::shown_by)));
        let in_header = || {
            columns.iter().find_map(|&at| {
                Zone::named_in(table.name(at)).or_else(|| Zone::named_in(&units[at]))
            })
        };
        let is_past_hour = |cell: &str| {
            cell.len() == 10
                && parse_time(cell, None).is_ok_and(|as_unix| as_unix > now())
                && parse_time(&format!("{cell}00"), None).is_ok_and(|as_hour| as_hour < now())
                && cell.starts_with("20")
        };
        let counts_hours = columns.len() == 1 && dates().all(is_past_hour);
        Ok(Self { order, zone: layout.time_zone.clone().or_else(in_header), counts_hours, columns })
    }

    pub(super) fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The time of each row. The rows of one `series` are expected to follow each other in time.
    pub(super) fn read<'a, S: Eq + Hash>(
        &self,
        table: &'a Table,
        series: impl Fn(usize, &'a Row) -> S,
        remarks: &mut Remarks,
    ) -> Result<Vec<Time>> {
        let rows = table.rows();
        if self.columns.is_empty() {
            return Ok(vec![Time::Age(0); rows.len()]);
        }
        let place = |row| format!("{}: time {:?}", table.place(row), self.text(row));
        let written = rows.iter().map(|row| self.parse(row).with_context(|| place(row)));
        let written: Vec<_> = written.collect::<Result<_>>()?;
        let mut known: Vec<_> = (0..rows.len()).filter_map(|at| Some((at, written[at]?))).collect();
        let steps = known.windows(2).map(|pair| (pair[1].1.millis - pair[0].1.millis).signum());
        if steps.sum::<i64>() < 0 {
            known.reverse();
        }
        remarks.notes.push(self.describe(table, known.iter().any(|(_, time)| !time.has_zone)));

        let (mut times, mut latest) = (vec![Time::Unknown; rows.len()], HashMap::new());
        let mut first_step_back = None;
        for (at, time) in known {
            let (row, previous) = (&rows[at], latest.entry(series(at, &rows[at])).or_default());
            let millis = match &self.zone {
                Some(zone) => zone.resolve(time, *previous).with_context(|| place(row))?,
                None => time.millis,
            };
            if !time.has_zone && *previous >= Some(millis) {
                first_step_back.get_or_insert(row);
            }
            (times[at], *previous) = (Time::Unix(millis), Some(millis));
        }
        remarks.warnings.extend(first_step_back.map(|row| {
            format!(
                "{} repeats or goes back; a local clock that ends summer time there needs its \
                 --time-zone, and several devices need --device-column",
                place(row)
            )
        }));
        Ok(times)
    }

    fn text(&self, row: &Row) -> String {
        self.columns.iter().map(|&at| row.cell(at)).collect::<Vec<_>>().join(" ")
    }

    fn parse(&self, row: &Row) -> Result<Option<Written>> {
        let mut text = self.text(row);
        if text.trim().is_empty() {
            return Ok(None);
        }
        text.extend(self.counts_hours.then_some("00"));
        Written::parse(&text, self.order).map(Some).map_err(|error| {
            match error.is::<AmbiguousDate>() {
                true => anyhow!("{error}, or pass --date-order dmy or mdy"),
                false => anyhow!("{error}. --time-column takes another column, or `none`"),
            }
        })
    }

    fn describe(&self, table: &Table, needs_a_zone: bool) -> String {
        let labels: Vec<_> = self.columns.iter().map(|&at| table.label(at)).collect();
        let zone = match &self.zone {
            _ if !needs_a_zone => String::new(),
            Some(zone) => format!(", in the zone {zone}"),
            None => ", taken as UTC unless --time-zone says otherwise".to_owned(),
        };
        format!("The time is in {}{zone}.", labels.join(" and "))
    }
}

/// By the usual names if it has them, and otherwise by what the columns hold.
fn find_columns(table: &Table, layout: &Layout) -> Result<Vec<usize>> {
    let device =
        layout.device_column.as_deref().map(|name| table.column(name)).transpose()?.flatten();
    let columns = || (0..table.names().count()).filter(|&at| Some(at) != device);
    let first_cell = |at| table.filled_cells(at).next().unwrap_or_default();
    let holds_times_of_day = |&at: &usize| table.filled_cells(at).all(is_time_of_day);
    let named = [table.column("timestamp")?, table.column("time")?, table.column("date")?];
    let (clocks, dates): (Vec<_>, Vec<_>) =
        named.into_iter().flatten().partition(holds_times_of_day);

    let speaks_of_time = |at| table.name(at).is_empty() || has_word(table.name(at), TIME_WORDS);
    // One that only begins as a time is then refused with its cause, rather than passed over.
    let is_a_time = |at, cell: &str| match cell.parse::<f64>() {
        Ok(number) => {
            speaks_of_time(at)
                && (number >= 1e15
                    || parse_time(cell, None).is_ok_and(|it| LIKELY_MILLIS.contains(&it)))
        }
        Err(_) if speaks_of_time(at) => is_time(cell.trim_end_matches(char::is_alphabetic)),
        Err(_) => has_time_of_day(cell) && is_time(cell),
    };
    let holds_times = |&at: &usize| {
        let sample = || table.filled_cells(at).take(SAMPLE);
        2 * sample().filter(|cell| is_a_time(at, cell)).count() >= sample().count().max(1)
    };
    let found =
        if dates.is_empty() { columns().filter(holds_times).collect() } else { vec![dates[0]] };
    let date = match found[..] {
        // A time of day without a date is refused when it is read.
        [] => return Ok(clocks.into_iter().take(1).collect()),
        [date] => date,
        [one, other, ..] => bail!(
            "{}: both {} and {} hold times; choose one with --time-column",
            table.header_place(),
            table.label(one),
            table.label(other),
        ),
    };
    // Under another name, only colons tell a time of day from a number such as 18.30.
    let others = columns().filter(|&at| first_cell(at).contains(':')).filter(holds_times_of_day);
    let beside = others.min_by_key(|at| at.abs_diff(date));
    let is_a_day = is_time(&format!("{} 0:00", first_cell(date)));
    Ok([date].into_iter().chain(clocks.first().copied().or(beside).filter(|_| is_a_day)).collect())
}
