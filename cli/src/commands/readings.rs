//! `readings`.

use anyhow::{Result, ensure};
use fyber::input::text::tidy;
use fyber::input::time::parse_time_or_age;
use fyber::output::{Columns, inert, value_text};
use fyber_gateway::{Error, Gateway, ReadingQuery, StoredReading, Timestamp};

use super::device::device_name;
use crate::console::{self, Console, or_dash};

#[derive(clap::Args)]
pub(super) struct Readings {
    /// Only this device's
    #[arg(long, value_name = "NAME", value_parser = device_name)]
    device: Option<String>,
    /// Only those with this name, such as temperature
    #[arg(long)]
    name: Option<String>,
    /// Only those from this time on: 2024-01-31, 2024-01-31T14:30:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time_or_age)]
    since: Option<i64>,
    /// Only those before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time_or_age)]
    until: Option<i64>,
    /// Only those stored after the reading with this id
    #[arg(long, value_name = "ID", conflicts_with = "last")]
    after: Option<u64>,
    /// Only the newest N
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Keep printing readings as they are stored
    #[arg(long, short)]
    follow: bool,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long)]
    csv: bool,
}

impl Readings {
    pub(super) fn run(self, gateway: &Gateway, console: &mut Console) -> Result<()> {
        ensure!(!(self.csv && console.json), "choose either --csv or --json");
        let mut query = ReadingQuery::default();
        query.device = self.device;
        query.name = self.name.as_deref().map(tidy);
        query.since = self.since.map(Timestamp::from_unix_millis);
        query.until = self.until.map(Timestamp::from_unix_millis);
        query.after = match self.last {
            Some(last) => cursor_before_newest(gateway, query.clone(), last)?,
            None => self.after.unwrap_or(0),
        };
        let (mut columns, mut is_first) = (Columns::default(), true);
        let mut is_waiting = false;
        loop {
            let page = match gateway.readings(&query) {
                Err(away @ Error::DatabaseAway { .. }) if self.follow => {
                    if !std::mem::replace(&mut is_waiting, true) {
                        console::warning(format_args!("{away}; waiting for it"));
                    }
                    console.pause()?;
                    continue;
                }
                page => page?,
            };
            is_waiting = false;
            if console.json {
                page.readings.iter().try_for_each(|reading| console.object(reading))?;
            } else if self.csv {
                console.bytes(csv_lines(&page.readings, is_first)?)?;
            } else {
                let headings = ["TIME", "DEVICE", "NAME", "VALUE", "UNIT"].map(str::to_owned);
                let rows = is_first.then_some(headings).into_iter();
                console.bytes(columns.align(rows.chain(page.readings.iter().map(cells))))?;
            }
            (query.after, is_first) = (page.cursor, false);
            match (page.more, self.follow) {
                (true, _) => {}
                (false, true) => console.pause()?,
                (false, false) => return Ok(()),
            }
        }
    }
}

/// The cursor after which just `count` readings match `query`.
fn cursor_before_newest(
    gateway: &Gateway,
    mut query: ReadingQuery,
    mut count: usize,
) -> Result<u64> {
    query.newest_first = true;
    loop {
        let page = gateway.readings(&query)?;
        match page.readings.get(count) {
            Some(reading) => return Ok(reading.id),
            None if !page.more => return Ok(0),
            None => (query.after, count) = (page.cursor, count - page.readings.len()),
        }
    }
}

fn cells(reading: &StoredReading) -> [String; 5] {
    [
        or_dash(reading.time),
        reading.device.clone(),
        reading.name.clone(),
        value_text(&reading.value, str::to_owned),
        reading.unit.clone().unwrap_or_default(),
    ]
}

fn csv_lines(readings: &[StoredReading], with_header: bool) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    if with_header {
        writer.write_record(["device", "name", "value", "unit", "time"])?;
    }
    for reading in readings {
        writer.write_record([
            inert(&reading.device),
            inert(&reading.name),
            value_text(&reading.value, inert),
            inert(reading.unit.as_deref().unwrap_or_default()),
            reading.time.map(|time| time.to_string()).unwrap_or_default(),
        ])?;
    }
    Ok(writer.into_inner()?)
}
