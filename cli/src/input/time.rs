//! Dates, times and durations as people write them. A time without a zone is UTC.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;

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
        let [first, second, year] = date_fields(split_clock(text).0)?;
        match (first.parse::<u8>().ok()?, second.parse::<u8>().ok()?) {
            _ if year.len() != 4 => None,
            (13.., ..=12) => Some(Self::Dmy),
            (..=12, 13..) => Some(Self::Mdy),
            _ => None,
        }
    }
}

/// Milliseconds since 1970 for a date with an optional time of day and zone, or for Unix seconds or
/// milliseconds.
pub fn parse_time(text: &str, order: Option<DateOrder>) -> Result<i64> {
    let text = text.trim();
    let millis = match text.replace(',', ".").parse::<f64>() {
        Ok(_) if text.len() == 8 && text.starts_with("20") => {
            midnight(text.parse().context("there is no such date")?)?
        }
        // From 1973 on, seconds and milliseconds can be told apart, and from a spreadsheet's days.
        Ok(seconds @ 1e8..1e11) => (seconds * 1000.0).round() as i64,
        Ok(millis @ 1e11..1e14) => millis.round() as i64,
        Ok(_) => bail!(
            "a number that is not Unix seconds or milliseconds; if it is a spreadsheet's serial \
             date, format it like 2024-01-31 14:30:00"
        ),
        Err(_) => match text.parse::<Timestamp>() {
            Ok(exact) => exact.as_millisecond(),
            Err(_) => {
                let (date, clock) = split_clock(text);
                midnight(parse_date(date, order)?)? + parse_clock(clock)?
            }
        },
    };
    ensure!(millis >= 0, "a time before 1970");
    Ok(millis)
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
        // Nobody puts the month first between dots. A two-digit year might stand at either end.
        let day_first = is_month(second) || date.contains('.') || first == second;
        let evident = (day_first && third.len() == 4).then_some(DateOrder::Dmy);
        match evident.or(order).or(DateOrder::shown_by(date)).ok_or(AmbiguousDate)? {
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

/// Milliseconds from midnight UTC to a time such as `2:30:15.5 PM +01:00`.
fn parse_clock(clock: &str) -> Result<i64> {
    if clock.is_empty() {
        return Ok(0);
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
    let offset = parse_zone(zone.trim()).context("unknown zone; write it like +01:00 or Z")?;
    let minutes = i64::from(hours) * 60 + i64::from(time.minute()) - offset;
    Ok((minutes * 60 + i64::from(time.second())) * 1000 + i64::from(time.millisecond()))
}

/// Minutes east of Greenwich.
fn parse_zone(zone: &str) -> Option<i64> {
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
