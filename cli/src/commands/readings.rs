//! `readings`.

use anyhow::{Result, ensure};
use fyber::input::text::tidy;
use fyber::input::time::parse_time_or_age;
use fyber::output::{Columns, inert, value_text};
use fyber_gateway::{Gateway, ReadingQuery, StoredReading, Timestamp};

use super::follow::{self, Paged};
use super::selection::{Tagged, device_name};
use crate::console::{Console, or_dash};

#[derive(clap::Args)]
pub(super) struct Readings {
    /// Only this device's
    #[arg(long, value_name = "NAME", value_parser = device_name)]
    device: Option<String>,
    #[command(flatten)]
    tagged: Tagged,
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
        (query.device, query.tags) = (self.device, self.tagged.tags);
        query.name = self.name.as_deref().map(tidy);
        query.since = self.since.map(Timestamp::from_unix_millis);
        query.until = self.until.map(Timestamp::from_unix_millis);
        let mut fetch = |after, newest_first| {
            (query.after, query.newest_first) = (after, newest_first);
            gateway.readings(&query).map(|it| Paged {
                items: it.readings,
                cursor: it.cursor,
                more: it.more,
            })
        };
        let after = match self.last {
            Some(last) => follow::before_newest(&mut fetch, last, |reading| reading.id)?,
            None => self.after.unwrap_or(0),
        };
        let mut columns = Columns::with_headings(["TIME", "DEVICE", "NAME", "VALUE", "UNIT"]);
        let mut is_first = true;
        follow::print(fetch, after, self.follow, console, |console, readings| match self.csv {
            true => console.bytes(csv_lines(readings, std::mem::take(&mut is_first))?),
            false => console.page(&mut columns, readings, cells),
        })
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
