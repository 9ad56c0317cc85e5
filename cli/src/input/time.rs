//! Dates, times and durations as people write them. A time without a zone is UTC.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;

use super::number::is_digits;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// Words that make a column's name speak of a time.
pub const TIME_WORDS: &[&str] = &[
    "time",
    "timestamp",
    "date",
    "datetime",
    "day",
    "epoch",
    "unix",
    "unixtime",
    "utc",
    "t",
    "ts",
    "at",
    "created",
    "datum",
    "zeit",
    "zeitstempel",
    "fecha",
];
/// The longest duration accepted: a century.
const MAX_SECONDS: f64 = 100.0 * 365.25 * 86_400.0;

/// How to read a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
}

/// A date that could be read in two ways.
#[derive(Debug)]
pub struct AmbiguousDate;

impl std::fmt::Display for AmbiguousDate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the order of day, month and year is ambiguous; write it like 2024-01-31")
    }
}

impl std::error::Error for AmbiguousDate {}

impl DateOrder {
    /// The order that `text` gives away by a day above 12.
    pub fn shown_by(text: &str) -> Option<Self> {
        let text = with_colons(text);
        let [first, second, year] = date_fields(split_clock(&text).0)?;
        match (first.parse::<u8>().ok()?, second.parse::<u8>().ok()?) {
            // With two digits for the year, the first field may be that.
            (13.., ..=12) if year.len() == 4 => Some(Self::Dmy),
            (..=12, 13..) => Some(Self::Mdy),
            _ => None,
        }
    }
}

/// A time as it stands in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    /// Milliseconds since 1970, taking it for UTC unless it says otherwise.
    pub millis: i64,
    /// Whether it names its zone, or needs none.
    pub has_zone: bool,
}

impl Written {
    /// Reads a date with an optional time of day and zone, or Unix seconds or milliseconds.
    pub fn parse(text: &str, order: Option<DateOrder>) -> Result<Self> {
        let text = text.trim();
        let exact = |millis| Self { millis, has_zone: true };
        let written = match (spell_out_compact(text), text.replace(',', ".").parse()) {
            (Some(text), _) => parse_calendar(&text, order)?,
            (None, Ok(number)) => exact(unix_millis(number)?),
            (None, Err(_)) => match text.parse::<Timestamp>() {
                Ok(time) => exact(time.as_millisecond()),
                Err(_) => parse_calendar(&with_colons(text), order)?,
            },
        };
        ensure!(written.millis >= 0, "a time before 1970");
        Ok(written)
    }
}

/// Milliseconds since 1970, for a time that is in UTC unless it says otherwise.
pub fn parse_time(text: &str, order: Option<DateOrder>) -> Result<i64> {
    Written::parse(text, order).map(|written| written.millis)
}

/// Whether `text` is a time in some order of day and month.
pub fn is_time(text: &str) -> bool {
    [DateOrder::Dmy, DateOrder::Mdy].into_iter().any(|order| parse_time(text, Some(order)).is_ok())
}

/// Whether `text` is a time of day, without a date.
pub fn is_time_of_day(text: &str) -> bool {
    !text.is_empty() && is_time(&format!("2000-01-01 {text}"))
}

/// Whether `text` has a time of day after its date.
pub fn has_time_of_day(text: &str) -> bool {
    with_colons(text).contains(':')
}

/// From 1973 on, seconds and milliseconds can be told apart, and from all that is refused here.
fn unix_millis(number: f64) -> Result<i64> {
    match number {
        1e8..1e11 => Ok((number * 1000.0).round() as i64),
        1e11..1e14 => Ok(number.round() as i64),
        1e14..1e17 => bail!("this looks like Unix microseconds; give seconds or milliseconds"),
        1e17..1e20 => bail!("this looks like Unix nanoseconds; give seconds or milliseconds"),
        25_569.0..73_051.0 => {
            bail!("this looks like a spreadsheet's serial date; format it like 2024-01-31 14:30:00")
        }
        0.0..1e8 => bail!(
            "too small for Unix time; it may count the time since the device started, or come from \
             a clock that was never set"
        ),
        _ => bail!("a number that is not Unix seconds or milliseconds"),
    }
}

/// Puts the marks back into 20240131, 202401311430 or 20240131143000. As Unix time, these would be
/// in the 1970s or six centuries ahead.
fn spell_out_compact(text: &str) -> Option<String> {
    let (digits, rest) = text.split_once(' ').unwrap_or((text, ""));
    if !(is_digits(digits) && digits.starts_with("20")) {
        return None;
    }
    let pair = |at: usize| &digits[at..at + 2];
    let clock = match (digits.len(), rest) {
        (8, clock) => clock.to_owned(),
        (12, "") => format!("{}:{}", pair(8), pair(10)),
        (14, "") => format!("{}:{}:{}", pair(8), pair(10), pair(12)),
        _ => return None,
    };
    Some(with_colons(&format!("{}-{}-{} {clock}", &digits[..4], pair(4), pair(6))).into_owned())
}

/// Mends a time of day that has dots, as in Finland and Italy: `22/05/2024 18.00.00`.
fn with_colons(text: &str) -> Cow<'_, str> {
    let after_date = |&at: &usize| date_fields(&text[..at]).is_some();
    let mut spaces = text.match_indices(' ').map(|(at, _)| at).take(8);
    match spaces.find(after_date).map(|at| text.split_at(at)) {
        Some((date, clock)) if !text.contains(':') => {
            [date, &clock.replacen('.', ":", 2)].concat().into()
        }
        _ => text.into(),
    }
}

fn parse_calendar(text: &str, order: Option<DateOrder>) -> Result<Written> {
    let (date, clock) = split_clock(text);
    let (midnight, clock) = (midnight(parse_date(date, order)?)?, parse_clock(clock)?);
    Ok(Written { millis: midnight + clock.millis, ..clock })
}

fn midnight(date: Date) -> Result<i64> {
    Ok(Offset::UTC.to_timestamp(date.to_datetime(Time::midnight()))?.as_millisecond())
}

/// Cuts `text` before the hour, which is the digits before the first colon.
fn split_clock(text: &str) -> (&str, &str) {
    let Some((before, _)) = text.split_once(':') else { return (text, "") };
    let date = before.trim_end_matches(|c: char| c.is_ascii_digit());
    (date.strip_suffix(['T', 't']).unwrap_or(date), &text[date.len()..])
}

/// The position of the name that `word` abbreviates.
fn named(names: &[&str], word: &str) -> Option<usize> {
    let word = word.to_ascii_lowercase();
    names.iter().position(|name| word.len() >= 3 && name.starts_with(&word))
}

fn date_fields(date: &str) -> Option<[&str; 3]> {
    let fields = date.split(['-', '/', '.', ',', ' ']);
    let mut fields = fields.filter(|field| !field.is_empty() && named(&WEEKDAYS, field).is_none());
    let three = [fields.next()?, fields.next()?, fields.next()?];
    fields.next().is_none().then_some(three)
}

fn parse_date(date: &str, order: Option<DateOrder>) -> Result<Date> {
    const UNKNOWN: &str = "not a date; write it like 2024-01-31 14:30:00";
    let [first, second, third] = date_fields(date).context(UNKNOWN)?;
    let is_month = |field| named(&MONTHS, field).is_some();
    let (year, month, day) = if is_month(first) {
        (third, first, second)
    } else if first.len() == 4 {
        (first, second, third)
    } else {
        // Few put the month first between dots. A two-digit year might stand at either end.
        let day_first = is_month(second) || date.contains('.') || first == second;
        let evident = (day_first && third.len() == 4).then_some(DateOrder::Dmy);
        match order.or(DateOrder::shown_by(date)).or(evident).ok_or(AmbiguousDate)? {
            DateOrder::Mdy if !is_month(second) => (third, first, second),
            _ => (third, second, first),
        }
    };
    let century = match year.len() {
        2 => 2000,
        4 => 0,
        _ => bail!(UNKNOWN),
    };
    let month = named(&MONTHS, month).map(|index| index as i8 + 1).or(month.parse().ok());
    let (Ok(year), Some(month), Ok(day)) = (year.parse::<i16>(), month, day.parse()) else {
        bail!(UNKNOWN);
    };
    Date::new(century + year, month, day).context("there is no such date")
}

/// A time such as `2:30:15.5 PM +01:00`, counted from midnight.
fn parse_clock(clock: &str) -> Result<Written> {
    if clock.is_empty() {
        return Ok(Written { millis: 0, has_zone: false });
    }
    let end = clock.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c));
    let (digits, rest) = clock.split_at(end.unwrap_or(clock.len()));
    let padding = if digits.find(':') == Some(1) { "0" } else { "" };
    let time: Time = [padding, digits].concat().parse().ok().context("there is no such time")?;
    let rest = rest.trim().to_ascii_uppercase();
    let (hours, zone) = match rest.split_at_checked(2) {
        Some(("AM" | "PM", _)) if time.hour() > 12 => bail!("there is no such time"),
        Some(("AM", zone)) => (time.hour() % 12, zone),
        Some(("PM", zone)) => (time.hour() % 12 + 12, zone),
        _ => (time.hour(), &*rest),
    };
    let offset = parse_offset(zone.trim()).context("unknown zone; write it like +01:00 or Z")?;
    let minutes = i64::from(hours) * 60 + i64::from(time.minute()) - offset;
    let millis = (minutes * 60 + i64::from(time.second())) * 1000 + i64::from(time.millisecond());
    Ok(Written { millis, has_zone: !zone.trim().is_empty() })
}

/// Minutes east of Greenwich.
pub(super) fn parse_offset(zone: &str) -> Option<i64> {
    let zone = ["UTC", "GMT", "Z"].iter().find_map(|utc| zone.strip_prefix(utc)).unwrap_or(zone);
    let (sign, digits) = match zone.split_at_checked(1) {
        None if zone.is_empty() => return Some(0),
        Some(("+", digits)) => (1, digits.replace(':', "")),
        Some(("-", digits)) => (-1, digits.replace(':', "")),
        _ => return None,
    };
    let number = i64::from(digits.parse::<u16>().ok()?);
    let (hours, minutes) =
        if digits.len() > 2 { (number / 100, number % 100) } else { (number, 0) };
    (hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes))
}

/// Seconds, or a number followed by `ms`, `s`, `m`, `h`, `d` or `w`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    const UNKNOWN: &str = "expected seconds, or a duration such as 500ms, 15m, 12h or 30d";
    let text = text.trim();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text[number.len()..] {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        "d" => 86_400.0,
        "w" => 7.0 * 86_400.0,
        _ => bail!(UNKNOWN),
    };
    let seconds = number.trim().parse::<f64>().ok().context(UNKNOWN)? * unit;
    ensure!((0.001..=MAX_SECONDS).contains(&seconds), "must be between 1 ms and 100 years");
    Ok(Duration::from_secs_f64(seconds))
}

/// A time, or a duration with a unit, which counts back from now.
pub fn parse_time_or_age(text: &str) -> Result<i64> {
    match parse_duration(text) {
        Ok(age) if text.ends_with(char::is_alphabetic) => Ok(now() - age.as_millis() as i64),
        _ => parse_time(text, None),
    }
}

/// The wall clock, in milliseconds since 1970.
pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FEBRUARY_13_AT_14_20: i64 = 1_423_837_200_000;

    #[test]
    fn every_spelling_gives_the_same_instant() {
        for text in [
            "2015-02-13T14:20:00Z",
            "2015-02-13 14:20",
            "2015-02-13T14:20:00",
            "2015-02-13 19:50:00+05:30",
            "2015-02-13 9:20:00 -0500",
            "2015/02/13 14:20:00 UTC",
            "20150213T142000Z",
            "13.02.2015 14:20:00,000",
            "13/02/2015 14:20",
            "2/13/2015 2:20:00 PM",
            "13-Feb-2015 14:20",
            "February 13, 2015, 2:20 pm",
            "Fri, 13 Feb 2015 15:20:00 GMT+1",
            "13.02.2015 14.20",
            "13/02/2015 2.20.00 PM",
            "02.13.2015 14:20",
            "02/13/15 14:20",
            "201502131420",
            "20150213142000",
            "20150213 14:20",
            "1423837200",
            "1423837200000",
        ] {
            assert_eq!(parse_time(text, None).ok(), Some(FEBRUARY_13_AT_14_20), "{text}");
        }
        assert_eq!(parse_time("2015-02-13 14:20:00.25", None).unwrap(), FEBRUARY_13_AT_14_20 + 250);
        assert_eq!(parse_time("2 Jan 1970 12:00 AM", None).unwrap(), 86_400_000);
    }

    #[test]
    fn an_ambiguous_date_needs_an_order() {
        for text in ["01/02/2024", "01-02-2024 10:00", "13/02/15", "13-Feb-15"] {
            assert!(parse_time(text, None).unwrap_err().is::<AmbiguousDate>(), "{text}");
        }
        let in_order = |order| parse_time("01/02/24", Some(order)).unwrap();
        assert_eq!(in_order(DateOrder::Dmy), parse_time("2024-02-01", None).unwrap());
        assert_eq!(in_order(DateOrder::Mdy), parse_time("20240102", None).unwrap());
    }

    #[test]
    fn an_order_that_is_given_holds_between_dots_too() {
        let given = parse_time("05.02.2024", Some(DateOrder::Mdy)).unwrap();
        assert_eq!(given, parse_time("2024-05-02", None).unwrap());
    }

    #[test]
    fn a_number_that_is_no_time_is_told_what_it_looks_like() {
        for (number, cause) in [
            ("14", "since the device started"),
            ("42037.59", "serial date"),
            ("1714644000000000", "microseconds"),
            ("1714644000000000000", "nanoseconds"),
            ("20241302103000", "no such date"),
        ] {
            let error = parse_time(number, None).unwrap_err().to_string();
            assert!(error.contains(cause), "{number}: {error}");
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for text in [
            "",
            "14:20",
            "42037.59",
            "NaN",
            "2015-02-30",
            "2015-02-13 25:00",
            "2015-02-13 14:20 CET",
            "2015-02-13 14:20 é",
            "1969-12-31",
            "2015-02-13 14",
        ] {
            assert!(parse_time(text, None).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_have_units_and_bounds() {
        assert_eq!(parse_duration("1.5").unwrap(), Duration::from_millis(1500));
        assert_eq!(parse_duration("2h").unwrap(), Duration::from_secs(7200));
        for text in ["", "0", "-1", "NaN", "inf", "1e30", "3 fortnights"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
