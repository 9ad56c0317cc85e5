//! SenML packs in JSON (RFC 8428), as input of `fyber node`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fyber_gateway::{Timestamp, Value};
use fyber_node::Time;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::number::Number;
use super::{json, text};
use crate::Sample;

/// A smaller time is in seconds from now.
const FIRST_ABSOLUTE_TIME: f64 = (1 << 28) as f64;
/// RFC 8428, whose drafts had smaller numbers, and the same with secondary units (RFC 9100).
const VERSION: u64 = 10;
const VERSION_WITH_SECONDARY_UNITS: u64 = 26;

/// All the readings in a pack, or none. Times in the future count from `now`.
pub fn samples(pack: &str, now: Timestamp) -> Result<Vec<Sample>> {
    let records: Vec<Record<'_>> = serde_json::from_str(pack).map_err(|cause| {
        json::not_a_number(pack, &cause).unwrap_or_else(|| {
            anyhow!(r#"{cause} of a SenML pack; expected one such as [{{"n":"level","v":1.5}}]"#)
        })
    })?;
    let (mut base, mut samples) = (Base::default(), Vec::new());
    for (record, number) in records.iter().zip(1..) {
        let resolved = base.update(record).and_then(|()| base.resolve(record, now));
        samples.extend(resolved.with_context(|| format!("SenML record {number}"))?);
    }
    Ok(samples)
}

#[derive(serde::Deserialize)]
struct Record<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl Record<'_> {
    fn json(&self, label: &str) -> Option<&str> {
        self.0.get(label).map(|value| value.get()).filter(|&json| json != "null")
    }

    fn get<T: DeserializeOwned>(&self, label: &str, kind: &str) -> Result<Option<T>> {
        let parse =
            |json| serde_json::from_str(json).map_err(|_| anyhow!("`{label}` must be {kind}"));
        self.json(label).map(parse).transpose()
    }

    fn text(&self, label: &str) -> Result<Option<String>> {
        self.get(label, "text")
    }

    fn number(&self, label: &str) -> Result<Option<Number>> {
        let number = |literal: &str| {
            ensure!(literal.parse::<f64>().is_ok(), "`{label}` must be a number");
            json::number(literal).with_context(|| format!("`{label}`"))
        };
        self.json(label).map(number).transpose()
    }
}

/// Each base field holds until a later record has it again.
#[derive(Default)]
struct Base {
    name: String,
    unit: String,
    time: Option<Number>,
    value: Option<Number>,
    sum: Option<Number>,
}

impl Base {
    fn update(&mut self, record: &Record<'_>) -> Result<()> {
        if let Some(label) = record.0.keys().find(|label| label.ends_with('_')) {
            bail!("the field {label:?} must be understood, and is not");
        }
        if let Some(version) = record.get("bver", "a whole number")? {
            let known = matches!(version, 1..=VERSION | VERSION_WITH_SECONDARY_UNITS);
            ensure!(known, "version {version} is not known; 10 and 26 are");
        }
        for (label, field) in [("bn", &mut self.name), ("bu", &mut self.unit)] {
            if let Some(text) = record.text(label)? {
                *field = text;
            }
        }
        for (label, field) in
            [("bt", &mut self.time), ("bv", &mut self.value), ("bs", &mut self.sum)]
        {
            *field = record.number(label)?.or(*field);
        }
        Ok(())
    }

    /// The record's value and its sum, where it has them.
    fn resolve(&self, record: &Record<'_>, now: Timestamp) -> Result<Vec<Sample>> {
        if !record.0.is_empty() && record.0.keys().all(|label| label.starts_with('b')) {
            return Ok(Vec::new());
        }
        let name = text::tidy(&(self.name.clone() + &record.text("n")?.unwrap_or_default()));
        let unit = record.text("u")?;
        let unit = match unit.as_deref().unwrap_or(&self.unit).trim() {
            // A ratio, in spite of its looks. Outside SenML it would pass for percent.
            "%" => "/",
            unit => unit,
        };
        let time = time(add(self.time, record.number("t")?).map_or(0.0, as_float), now);

        let (value, sum) = (self.value_of(record)?, add(self.sum, record.number("s")?));
        ensure!(value.is_some() || sum.is_some(), "it has none of `v`, `vs`, `vb`, `vd` and `s`");
        ensure!(!name.is_empty(), "it has neither `n` nor `bn`");
        let value = value.map(|value| (name.clone(), value, unit.to_owned()));
        let sum = sum.map(|sum| (format!("{name}:sum"), sum.into(), times_seconds(unit)));
        let sample = |(name, value, unit): (String, _, String)| {
            let sample = Sample { name: name.into(), value, unit: unit.into(), time };
            sample.as_reading().check()?;
            Ok(sample)
        };
        value.into_iter().chain(sum).map(sample).collect()
    }

    fn value_of(&self, record: &Record<'_>) -> Result<Option<Value>> {
        let number = record.number("v")?.and_then(|number| add(self.value, Some(number)));
        let values = [
            number.map(Value::from),
            record.get("vb", "true or false")?.map(Value::Boolean),
            record.text("vs")?.map(Value::Text),
            // Data stays in base64, since a reading cannot hold bytes.
            record.text("vd")?.map(Value::Text),
        ];
        let mut values = values.into_iter().flatten();
        let value = values.next();
        ensure!(values.next().is_none(), "it has more than one of `v`, `vs`, `vb` and `vd`");
        Ok(value.or(self.value.filter(|_| record.json("s").is_none()).map(Value::from)))
    }
}

fn as_float(number: Number) -> f64 {
    match number {
        Number::Integer(number) => number as f64,
        Number::Float(number) => number,
    }
}

/// Adds as decimals do: 0.1 and 0.2 make 0.3.
fn add(base: Option<Number>, offset: Option<Number>) -> Option<Number> {
    let (Some(base), Some(offset)) = (base, offset) else { return base.or(offset) };
    if let (Number::Integer(base), Number::Integer(offset)) = (base, offset)
        && let Some(sum) = base.checked_add(offset)
    {
        return Some(Number::Integer(sum));
    }
    let (base, offset) = (as_float(base), as_float(offset));
    let places = |number: f64| number.to_string().split_once('.').map_or(0, |(_, part)| part.len());
    format!("{:.*}", places(base).max(places(offset)), base + offset)
        .parse()
        .ok()
        .map(Number::Float)
}

fn time(seconds: f64, now: Timestamp) -> Time {
    let millis = (seconds * 1000.0).round() as i64;
    match millis {
        _ if seconds >= FIRST_ABSOLUTE_TIME => Time::Unix(millis),
        ..=0 => Time::Age(millis.unsigned_abs()),
        _ => Time::Unix(now.unix_millis() + millis),
    }
}

/// The unit of a sum, which integrates the value over time.
fn times_seconds(unit: &str) -> String {
    match unit {
        "" => String::new(),
        "W" => "J".to_owned(),
        "A" => "C".to_owned(),
        "VA" | "var" => format!("{unit}s"),
        _ => unit.strip_suffix("/s").map_or_else(|| format!("{unit}*s"), str::to_owned),
    }
}

/// Finds the end of a pack that runs over several lines.
#[derive(Debug, Default)]
pub(super) struct Extent {
    depth: usize,
    /// The braces that are open.
    objects: usize,
    /// The last byte outside strings that is not a space.
    last: u8,
}

impl Extent {
    /// Takes in a line, and says whether the pack needs another.
    pub(super) fn is_open_after(&mut self, line: &[u8]) -> bool {
        let (mut quoted, mut escaped) = (false, false);
        for &byte in line.iter().filter(|byte| !byte.is_ascii_whitespace()) {
            match byte {
                _ if std::mem::take(&mut escaped) => (),
                b'"' => quoted = !quoted,
                _ if quoted => escaped = byte == b'\\',
                b'[' => self.depth += 1,
                b']' => self.depth = self.depth.saturating_sub(1),
                b'{' => self.objects += 1,
                b'}' => self.objects = self.objects.saturating_sub(1),
                _ => (),
            }
            self.last = byte;
        }
        self.depth > 0 && !quoted
    }

    /// Whether `line` begins something new, so that the pack was cut off and must not swallow it.
    pub(super) fn is_cut_off_by(&self, line: &[u8]) -> bool {
        // A record holds no lists or objects, unless in a field that is ignored. Where one of
        // those begins a line, it is an entry of a list that began beside its label.
        let expects_entry = matches!(self.last, b'[' | b',') && self.depth > self.objects;
        match line.trim_ascii_start().first() {
            Some(b'[') => !expects_entry || self.depth == 1,
            Some(b'{') => !expects_entry,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const NOW: i64 = 1_800_000_000_000;

    fn parse(pack: &str) -> Result<Vec<Sample>, String> {
        samples(pack, Timestamp::from_unix_millis(NOW)).map_err(|error| format!("{error:#}"))
    }

    fn sample(name: &str, value: Value, unit: &str, time: Time) -> Sample {
        Sample { name: name.into(), value, unit: unit.into(), time }
    }

    #[test]
    fn base_fields_hold_until_they_are_replaced() {
        let pack = r#"[
            {"bn":"tank/", "bt":1.7e9, "bu":"m", "bv":0.1, "bver":26},
            {"n":"level", "v":0.2, "t":-1.5, "colour":[{}]},
            {"n":"full", "u":"%", "bv":0, "v":1},
            {"bn":"pump", "u":"W", "v":60, "bs":100, "s":20}
        ]"#;
        let at = Time::Unix(1_700_000_000_000);
        let expected = [
            sample("tank/level", Value::Float(0.3), "m", Time::Unix(1_699_999_998_500)),
            sample("tank/full", Value::Integer(1), "/", at),
            sample("pump", Value::Integer(60), "W", at),
            sample("pump:sum", Value::Integer(120), "J", at),
        ];
        assert_eq!(parse(pack).unwrap(), expected);
    }

    #[test]
    fn small_times_are_relative() {
        for (t, time) in [
            ("null", Time::Age(0)),
            ("-5.25", Time::Age(5250)),
            ("268435455", Time::Unix(NOW + 268_435_455_000)),
            ("268435456", Time::Unix(268_435_456_000)),
        ] {
            let samples = parse(&format!(r#"[{{"n":"a","vb":true,"t":{t}}}]"#)).unwrap();
            assert_eq!(samples, [sample("a", Value::Boolean(true), "", time)]);
        }
    }

    #[test]
    fn a_bad_pack_names_the_record_and_the_cause() {
        for (record, cause) in [
            (r#"{"name":"a","value":1}"#, "record 2: it has none of `v`"),
            (r#"{"bn":"a","value":1}"#, "none of `v`"),
            (r#"{"v":1}"#, "neither `n` nor `bn`"),
            (r#"{"n":"a","v":"1"}"#, "`v` must be a number"),
            (r#"{"n":"a","v":1,"vs":"1"}"#, "more than one"),
            (r#"{"n":"a","v":1,"x_":1}"#, "must be understood"),
            (r#"{"n":"a","v":1,"bver":42}"#, "version 42"),
            (r#"{"n":"a","v":1e308,"bv":1e308}"#, "finite"),
            (r#"{"n":"a","v":1,"t":1.7e12}"#, "1970 to 9999"),
            ("7", "of a SenML pack"),
        ] {
            let error = parse(&format!(r#"[{{"n":"fine","v":1}},{record}]"#)).unwrap_err();
            assert!(error.contains(cause), "{record}: {error}");
        }
    }

    #[test]
    #[ignore = "needs FYBER_TEST_DATA"]
    fn the_examples_of_the_rfc_resolve() {
        let data = std::env::var_os("FYBER_TEST_DATA")
            .expect("FYBER_TEST_DATA must name the folder of outside data");
        let example = |name: &str| {
            let path = Path::new(&data).join(format!("vectors/senml/ex{name}.json"));
            parse(&std::fs::read_to_string(path).unwrap()).unwrap()
        };
        let counts = [1, 2, 3, 4, 6, 7, 9, 12, 13].map(|n| example(&n.to_string()).len());
        assert_eq!(counts, [1, 2, 7, 12, 4, 4, 3, 2, 4]);
        assert_eq!(example("10"), example("11"));
        let as_floats = |name| {
            let mut samples = example(name);
            for sample in &mut samples {
                if let Value::Integer(number) = sample.value {
                    sample.value = Value::Float(number as f64);
                }
            }
            samples
        };
        assert_eq!(as_floats("5"), as_floats("5.gen.resolved"));
    }
}
