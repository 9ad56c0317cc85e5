//! Readings as JSON, one to a line or in SenML packs: the input of `fyber node`.

use std::collections::HashMap;
use std::io::{self, BufRead};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fyber_gateway::{Timestamp, Value};
use fyber_node::Time;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::time::Written;
use super::zone::Zone;
use super::{json, senml, text};
use crate::Sample;

/// The most bytes in a line, or in a SenML pack of several.
pub const MAX_LINE: usize = 1 << 20;
const EXAMPLE: &str = r#"{"name":"temperature","value":21.5,"unit":"Cel"}"#;
const REPLY: &str = r#"{"reply":1,"ok":true,"result":"opened"}"#;

const ARRAY: &str = "readings go one to a line, not in a JSON array, which is taken for a SenML pack; \
                     `jq -c '.[]'` converts one";
/// Past this many sensors, the order of their times starts afresh.
const MAX_SERIES: usize = 4096;

/// Dates the readings of one stream.
#[derive(Debug, Default)]
pub struct LocalTimes {
    zone: Option<Zone>,
    /// Each sensor's last time, to tell the two halves of a repeated hour apart.
    latest: HashMap<String, i64>,
}

impl LocalTimes {
    /// Times that name no zone are in this one, or else in UTC.
    pub fn new(zone: Option<Zone>) -> Self {
        Self { zone, latest: HashMap::new() }
    }

    fn read(&mut self, sensor: &str, json: &str) -> Result<Time> {
        if json == "null" {
            return Ok(Time::Unknown);
        }
        let text = serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
        let written = Written::parse(&text, None)?;
        let Some(zone) = &self.zone else { return Ok(Time::Unix(written.millis)) };
        let sensor = &sensor[..sensor.floor_char_boundary(fyber_proto::MAX_NAME)];
        let millis = zone.resolve(written, self.latest.get(sensor).copied())?;
        if self.latest.len() == MAX_SERIES {
            self.latest.clear();
        }
        self.latest.insert(sensor.to_owned(), millis);
        Ok(Time::Unix(millis))
    }
}

/// Cuts a stream at CR, LF or both, and holds no more than one line of it.
#[derive(Debug)]
pub struct Lines<R> {
    source: R,
    number: u64,
    after_cr: bool,
    /// Read while looking for the end of a pack.
    ahead: Option<Line>,
}

/// One line of input, without its end.
#[derive(Debug)]
pub struct Line {
    /// Counted from 1.
    pub number: u64,
    /// Cut short after one byte more than [`MAX_LINE`].
    bytes: Vec<u8>,
}

impl<R: BufRead> Lines<R> {
    /// The lines of `source`.
    pub fn new(source: R) -> Self {
        Self { source, number: 0, after_cr: false, ahead: None }
    }

    /// The next line, as soon as it has ended. All the lines of a SenML pack count as its first.
    pub fn read(&mut self) -> io::Result<Option<Line>> {
        let Some(mut line) = self.read_one()? else { return Ok(None) };
        let start = line.unmarked();
        let mut pack = senml::Extent::default();
        let mut open = start.trim_ascii_start().starts_with(b"[") && pack.is_open_after(start);
        while open && let Some(next) = self.read_one()? {
            let starts_anew = next.is_plain_reading() && !is_array_of_readings(line.unmarked());
            if pack.is_cut_off_by(next.unmarked()) || starts_anew {
                self.ahead = Some(next);
                break;
            }
            open = pack.is_open_after(&next.bytes);
            let room = MAX_LINE + 1 - line.bytes.len();
            line.bytes.extend([b'\n'].into_iter().chain(next.bytes).take(room));
        }
        Ok(Some(line))
    }

    fn read_one(&mut self) -> io::Result<Option<Line>> {
        if self.ahead.is_some() {
            return Ok(self.ahead.take());
        }
        let mut bytes = Vec::new();
        loop {
            let available = match self.source.fill_buf() {
                Ok([]) if bytes.is_empty() => return Ok(None),
                Ok([]) => break,
                Ok(available) => available,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            if std::mem::take(&mut self.after_cr) && available[0] == b'\n' {
                self.source.consume(1);
                continue;
            }
            let end = available.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let length = end.unwrap_or(available.len());
            bytes.extend(&available[..length.min(MAX_LINE + 1 - bytes.len())]);
            self.after_cr = available.get(length) == Some(&b'\r');
            self.source.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                break;
            }
        }
        self.number += 1;
        if self.number == 1 && matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(io::Error::other("it is UTF-16; convert it to UTF-8"));
        }
        Ok(Some(Line { number: self.number, bytes }))
    }
}

/// A program's answer to a command or a setting.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reply {
    /// The id that was printed with it.
    pub reply: u64,
    /// Whether the command succeeded, or the setting is accepted.
    pub ok: bool,
    /// What the operator is told.
    pub result: Option<String>,
}

/// Strict, so that a misspelt `unit` or `time` is not dropped in silence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields<'a> {
    name: String,
    #[serde(borrow)]
    value: &'a RawValue,
    unit: Option<String>,
    #[serde(default, borrow, deserialize_with = "present")]
    time: Option<&'a RawValue>,
    // What `fyber readings --json` adds, so that its output can be sent again.
    #[serde(rename = "device")]
    _device: Option<serde::de::IgnoredAny>,
    #[serde(rename = "received")]
    _received: Option<serde::de::IgnoredAny>,
    #[serde(rename = "id")]
    _id: Option<serde::de::IgnoredAny>,
    #[serde(rename = "stream")]
    _stream: Option<serde::de::IgnoredAny>,
    #[serde(rename = "number")]
    _number: Option<serde::de::IgnoredAny>,
}

/// Tells a null from a missing key.
fn present<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

impl Line {
    /// Without a byte-order mark.
    fn unmarked(&self) -> &[u8] {
        self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes)
    }

    /// Whether it has a reading's own keys, which no SenML record has.
    fn is_plain_reading(&self) -> bool {
        self.unmarked().trim_ascii_start().starts_with(b"{")
            && serde_json::from_slice::<Fields<'_>>(self.unmarked()).is_ok()
    }

    /// The reply on this line, if it has that key.
    pub fn reply(&self) -> Result<Option<Reply>> {
        #[derive(Deserialize)]
        struct Keys {
            reply: Option<serde::de::IgnoredAny>,
        }
        let line = self.unmarked().trim_ascii_start();
        if !line.starts_with(b"{")
            || !matches!(serde_json::from_slice(line), Ok(Keys { reply: Some(_) }))
        {
            return Ok(None);
        }
        serde_json::from_slice(line).map(Some).map_err(|error| explain_against(error, REPLY))
    }

    /// The readings on this line: none if it is blank.
    pub fn samples(&self, times: &mut LocalTimes) -> Result<Vec<Sample>> {
        ensure!(self.bytes.len() <= MAX_LINE, "longer than the limit of {MAX_LINE} bytes");
        let line = str::from_utf8(&self.bytes).ok().context("not UTF-8")?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            return Ok(Vec::new());
        }
        if line.starts_with('[') {
            ensure!(line != "[" && !is_array_of_readings(line.as_bytes()), ARRAY);
            return senml::samples(line, Timestamp::now());
        }
        ensure!(line.starts_with('{'), "expected one JSON object, such as {EXAMPLE}");
        let fields: Fields<'_> = serde_json::from_str(line)
            .map_err(|error| json::not_a_number(line, &error).unwrap_or_else(|| explain(error)))?;
        let mut time =
            |json: &str| times.read(&fields.name, json).with_context(|| format!("time {json:.64}"));
        let sample = Sample {
            name: text::tidy(&fields.name).into(),
            value: parse_value(fields.value.get())?,
            unit: fields.unit.as_deref().unwrap_or_default().trim().into(),
            time: fields.time.map_or(Ok(Time::Age(0)), |json| time(json.get()))?,
        };
        sample.as_reading().check()?;
        Ok(vec![sample])
    }
}

/// Whether the list that `pack` begins has a plain reading as its first entry.
fn is_array_of_readings(pack: &[u8]) -> bool {
    let entries = pack.trim_ascii_start().get(1..).unwrap_or_default();
    let mut entries = serde_json::Deserializer::from_slice(entries).into_iter::<Fields<'_>>();
    entries.next().is_some_and(|first| first.is_ok())
}

/// The parser's message, without its line number, which is always 1.
fn explain(error: serde_json::Error) -> anyhow::Error {
    explain_against(error, EXAMPLE)
}

fn explain_against(error: serde_json::Error, example: &str) -> anyhow::Error {
    let message = error.to_string();
    let ends = [", expected one of", " at line "].map(|tail| message.find(tail));
    let cause = &message[..ends.into_iter().flatten().min().unwrap_or(message.len())];
    anyhow!("{cause} at column {}; expected a line such as {example}", error.column())
}

fn parse_value(json: &str) -> Result<Value> {
    Ok(match json.chars().next() {
        Some('t' | 'f') => Value::Boolean(json == "true"),
        Some('"') => Value::Text(serde_json::from_str(json).map_err(explain)?),
        Some('-' | '0'..='9') => json::number(json)?.into(),
        _ => bail!("the value must be a number, true, false or text"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Sample, String> {
        let samples = Line { number: 1, bytes: line.into() }.samples(&mut LocalTimes::default());
        samples.map(|mut samples| samples.remove(0)).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn lines_end_in_any_way_and_stay_bounded() {
        let input = format!("a\r\nb\rc\n\n{}\r\nd", "x".repeat(3 * MAX_LINE));
        for capacity in [1, 2, 8192] {
            let mut lines = Lines::new(io::BufReader::with_capacity(capacity, input.as_bytes()));
            let lines = std::iter::from_fn(|| lines.read().unwrap());
            let lengths: Vec<_> = lines.map(|line| (line.number, line.bytes.len())).collect();
            assert_eq!(lengths, [(1, 1), (2, 1), (3, 1), (4, 0), (5, MAX_LINE + 1), (6, 1)]);
        }
    }

    #[test]
    fn a_pack_may_span_lines_and_one_that_is_cut_off_costs_no_other() {
        let input = [
            "\u{feff}[",
            r#"  {"n":"a]\"[", "v":1},"#,
            r#"  {"n":"b", "v":2} ]"#,
            r#"[{"n":"cut", "v":3}"#,
            r#"{"name":"c", "value":4}"#,
            r#"[{"n":"cut"#,
            r#"[{"n":"cut", "v":5},"#,
            r#"[{"n":"d", "v":6}]"#,
            "[",
        ];
        let input = input.join("\r\n");
        let mut lines = Lines::new(input.as_bytes());
        let lines = std::iter::from_fn(|| lines.read().unwrap());
        let counts = lines.map(|line| {
            (line.number, line.samples(&mut LocalTimes::default()).ok().map(|all| all.len()))
        });
        let expected =
            [(1, Some(2)), (4, None), (5, Some(1)), (6, None), (7, None), (8, Some(1)), (9, None)];
        assert_eq!(counts.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn an_array_of_readings_is_one_bad_line() {
        let input = "[\n {\"name\":\"a\",\"value\":1},\n {\"name\":\"a\",\"value\":2}\n]\n";
        let mut lines = Lines::new(input.as_bytes());
        let error = lines.read().unwrap().unwrap().samples(&mut LocalTimes::default()).unwrap_err();
        assert!(error.to_string().contains("not in a JSON array"), "{error}");
        assert!(lines.read().unwrap().is_none());
    }

    #[test]
    fn each_sensor_passes_the_repeated_hour_for_itself() {
        let mut times = LocalTimes::new(Some("Europe/Berlin".parse().unwrap()));
        let read = ["a", "b", "a"].map(|name| times.read(name, r#""2024-10-27 02:30""#).unwrap());
        let first = 1_729_989_000_000;
        assert_eq!(read, [first, first, first + 3_600_000].map(Time::Unix));
    }

    #[test]
    fn a_time_is_now_unknown_or_given() {
        let time =
            |rest| parse(&format!("\u{feff}{{\"name\":\"t\",\"value\":1{rest}}}")).unwrap().time;
        assert_eq!(time(""), Time::Age(0));
        assert_eq!(time(r#","time":null"#), Time::Unknown);
        assert_eq!(time(r#","time":1423837200.5"#), Time::Unix(1_423_837_200_500));
        assert_eq!(time(r#","time":"2015-02-13T15:20:00+01:00""#), Time::Unix(1_423_837_200_000));
    }

    #[test]
    fn a_bad_line_names_its_cause() {
        for (line, cause) in [
            ("21.5", "expected one JSON object"),
            (r#"{"name":"t"}"#, "missing field `value`"),
            (r#"{"name":"t","value":1,"units":"Cel"}"#, "unknown field `units` at column"),
            (r#"{"name":"t","value":null}"#, "must be a number"),
            (r#"{"name":"t","value":NaN}"#, "NaN is no number in JSON"),
            (r#"{"name":"nan","value":nan}"#, "nan is no number"),
            (r#"{"name":"t","value": -Infinity}"#, "-Infinity is no number"),
            (r#"[{"n":"a","v":1},{"n":"t","v":inf}]"#, "inf is no number"),
            (r#"{"name":"nan","value":x}"#, "expected value at column 23"),
            (r#"{"name":"t","value":1e999}"#, "beyond the range of a 64-bit float"),
            (r#"{"name":"t","value":9223372036854775808}"#, "a signed 64-bit integer"),
            (r#"[{"name":"t","value":1}]"#, "not in a JSON array"),
            (r#"{"name":"","value":1}"#, "a name must have"),
            (r#"{"name":"t","value":1,"time":"01/02/2024"}"#, "ambiguous"),
        ] {
            let error = parse(line).unwrap_err();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
