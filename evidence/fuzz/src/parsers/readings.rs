//! Readings as JSON lines and SenML, and the times, durations and numbers that people type.

use std::io::BufReader;

use fyber::Sample;
use fyber::input::lines::{Lines, LocalTimes};
use fyber::input::number::{Number, Spelling};
use fyber::input::time::{DateOrder, parse_duration, parse_time, parse_time_or_age};
use fyber_fuzz::reach;
use fyber_gateway::Timestamp;
use fyber_proto::MAX_UNIX_MILLIS;
use serde_json::json;

use crate::{Parser, texts};

pub const LINES: Parser = Parser {
    name: "lines",
    seeds: || {
        texts(&[
            r#"{"name":"t","value":21.5,"unit":"Cel","time":"2024-01-31T14:30:00Z"}"#,
            "{\"name\":\"a\",\"value\":true,\"time\":null}\r\n{\"name\":\"b\",\"value\":\"x\"}\n",
            "[{\"bn\":\"d/\",\"bt\":1.7e9,\"bu\":\"W\",\"bv\":0.1,\"bs\":2,\"bver\":10},\n\
             {\"n\":\"p\",\"v\":0.2,\"s\":5,\"t\":-1},\n{\"n\":\"q\",\"vb\":false,\"u\":\"%\"}]",
            r#"[{"n":"a","vs":"x","t":5},{"n":"b","vd":"aGk"}]"#,
        ])
    },
    goals: &["a reading", "a pack of several readings"],
    check: lines,
};

pub const CELLS: Parser = Parser {
    name: "cells",
    seeds: || {
        texts(&[
            "2024-01-31T14:30:00.5+01:00",
            "Wed, 31 Jan 2024 2:30:15 PM GMT-5",
            "31.12.9999 23:59",
            "01/02/24",
            "20240131",
            "1706711400.5",
            "-1,234.5",
            "1.234",
            "6e-7",
            "1.5h",
        ])
    },
    goals: &["a time", "a duration", "a number"],
    check: cell,
};

/// Each line's number and readings, when the bytes arrive `chunk` at a time.
fn read(bytes: &[u8], chunk: usize) -> Vec<(u64, Option<Vec<Sample>>)> {
    let mut lines = Lines::new(BufReader::with_capacity(chunk, bytes));
    let lines = std::iter::from_fn(|| lines.read().ok()?);
    let lines = lines.inspect(|line| drop(line.reply()));
    lines.map(|line| (line.number, line.samples(&mut LocalTimes::default()).ok())).collect()
}

fn lines(bytes: &[u8]) {
    let lines = read(bytes, 4096);
    assert!(lines.is_sorted_by(|a, b| a.0 < b.0));
    // Not the times, which may count from the present.
    let outline =
        |(number, samples): &(u64, Option<Vec<Sample>>)| (*number, samples.as_ref().map(Vec::len));
    let in_chunks = read(bytes, 1 + bytes.len() % 3);
    assert!(in_chunks.iter().map(outline).eq(lines.iter().map(outline)), "chunks change the lines");

    for samples in lines.into_iter().filter_map(|(_, samples)| samples) {
        if samples.len() > 1 {
            reach("a pack of several readings");
        }
        for sample in samples {
            reach("a reading");
            sample.as_reading().check().unwrap();
            let line = json!({"name": *sample.name, "value": sample.value}).to_string();
            let again = read(line.as_bytes(), 4096).remove(0).1.expect(&line).remove(0);
            assert_eq!((again.name, again.value), (sample.name, sample.value));
        }
    }
}

fn cell(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let times = [None, Some(DateOrder::Dmy), Some(DateOrder::Mdy)]
        .map(|order| parse_time(text, order).ok());
    assert!(times[0].is_none() || times[1..].contains(&times[0]), "a third reading of a date");
    for millis in times.into_iter().flatten() {
        reach("a time");
        assert!((0..=MAX_UNIX_MILLIS).contains(&millis), "a time out of range");
        let printed = Timestamp::from_unix_millis(millis).to_string();
        assert_eq!(parse_time(&printed, None).ok(), Some(millis), "{printed} is misread");
    }
    let _ = parse_time_or_age(text);
    if let Ok(duration) = parse_duration(text) {
        reach("a duration");
        assert!(!duration.is_zero() && duration.as_secs() <= 101 * 365 * 86_400);
    }

    let numbers = match Spelling::of(text) {
        Spelling::Text => return,
        Spelling::Clear(number, _) => [number; 2],
        Spelling::Ambiguous { point, comma } => [point, comma],
    };
    reach("a number");
    let values = numbers.map(|number| match number {
        Number::Integer(number) => number as f64,
        Number::Float(number) => number,
    });
    assert!(values.iter().all(|value| value.is_finite()));
    assert!(
        text.parse::<f64>().ok().is_none_or(|plain| values[0] == plain),
        "a plain number is misread"
    );
}
