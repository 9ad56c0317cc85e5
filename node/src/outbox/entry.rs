//! A reading as it waits in the queue.

use fyber_proto::wire::{Malformed, NoRoom, Reader, Writer};
use fyber_proto::{Instant, Reading, Time, Value};
use serde::{Deserialize, Serialize};

/// The first field of an entry. A later layout takes further variants.
#[derive(Serialize, Deserialize)]
enum Taken {
    /// On the clock of one boot; negative if before it.
    Local {
        boot: u32,
        millis: i64,
    },
    Unix(i64),
    Unknown,
}

fn signed(millis: u64) -> i64 {
    i64::try_from(millis).unwrap_or(i64::MAX)
}

pub(super) fn encode(
    reading: &Reading<'_>,
    boot: u32,
    now: Instant,
    out: &mut Writer<'_>,
) -> Result<(), NoRoom> {
    out.put(&match reading.time {
        Time::Age(age) => Taken::Local { boot, millis: signed(now.as_millis()) - signed(age) },
        Time::Unix(millis) => Taken::Unix(millis),
        _ => Taken::Unknown,
    })?;
    out.put(&reading.name)?;
    out.put(&reading.unit)?;
    out.put(&reading.value)
}

/// The reading with its age as of `now`.
pub(super) fn decode(entry: &[u8], this_boot: u32, now: Instant) -> Result<Reading<'_>, Malformed> {
    let mut entry = Reader(entry);
    let time = match entry.get()? {
        Taken::Local { boot, millis } if boot == this_boot => {
            Time::Age(signed(now.as_millis()).saturating_sub(millis).max(0) as u64)
        }
        Taken::Unix(millis) => Time::Unix(millis),
        Taken::Local { .. } | Taken::Unknown => Time::Unknown,
    };
    let (name, unit) = (entry.get()?, entry.get()?);
    let reading = Reading::new(name, entry.get::<Value<'_>>()?).unit(unit).at(time);
    reading.check().or(Err(Malformed))?;
    Ok(reading)
}
