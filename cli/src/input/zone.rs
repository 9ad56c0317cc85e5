//! Local times, which name no zone of their own.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::time::{Written, parse_offset};

/// Where a clock stood.
#[derive(Clone, Debug)]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

impl FromStr for Zone {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_owned();
        let rules = match parse_offset(&name.to_ascii_uppercase()).filter(|_| !name.is_empty()) {
            Some(minutes) => Offset::from_seconds(minutes as i32 * 60)?.to_time_zone(),
            None => TimeZone::get(&name)
                .ok()
                .context("expected a zone such as Europe/Berlin, or an offset such as -05:00")?,
        };
        Ok(Self { name, rules })
    }
}

impl std::fmt::Display for Zone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Zone {
    /// The zone in a column's name, such as `Date Time, GMT-05:00` or `Time (Europe/Berlin)`.
    pub fn named_in(label: &str) -> Option<Self> {
        let label = label.replace('\u{2212}', "-").replace("+ ", "+").replace("- ", "-");
        let label = label.replace(" +", "+").replace(" -", "-");
        let is_zone = |word: &&str| {
            word.contains('/')
                || word.starts_with(['+', '-']) && word.contains(':')
                || ["UTC", "GMT"].iter().any(|utc| word.to_ascii_uppercase().starts_with(utc))
        };
        let words = label.split([' ', ',', '(', ')', '[', ']']);
        let words = words.flat_map(|word| [word, word.rsplit('_').next().unwrap_or(word)]);
        words.filter(is_zone).find_map(|word| word.parse().ok())
    }

    /// Milliseconds since 1970. In the hour that comes twice, a time is the first one unless that
    /// would not be after the `previous` time of its series.
    pub fn resolve(&self, time: Written, previous: Option<i64>) -> Result<i64> {
        if time.has_zone {
            return Ok(time.millis);
        }
        let local = Offset::UTC.to_datetime(Timestamp::from_millisecond(time.millis)?);
        let at = |offset: Offset| time.millis - 1000 * i64::from(offset.seconds());
        let millis = match self.rules.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => at(offset),
            AmbiguousOffset::Fold { before, .. } if previous < Some(at(before)) => at(before),
            AmbiguousOffset::Fold { after, .. } => at(after),
            AmbiguousOffset::Gap { before, .. } => bail!(
                "the clocks of {self} skipped that time; for a clock that ignores summer time, \
                 pass --time-zone={before}"
            ),
        };
        ensure!(millis >= 0, "a time before 1970");
        Ok(millis)
    }
}
