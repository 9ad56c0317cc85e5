//! A reading as a SenML pack (RFC 8428), with the secondary units of RFC 8798 and RFC 9100.

use serde::Serialize;

use super::topics::identifier;
use crate::{StoredReading, Timestamp, Value};

/// A smaller time, in 1978, would be read as seconds from now.
const FIRST_ABSOLUTE_MILLIS: i64 = (1 << 28) * 1000;
/// Version 10 with the feature "secondary units".
const VERSION_WITH_SECONDARY_UNITS: u8 = 26;

#[rustfmt::skip]
const PRIMARY_UNITS: &[&str] = &[
    "m", "kg", "g", "s", "A", "K", "cd", "mol", "Hz", "rad", "sr", "N", "Pa", "J", "W", "C", "V",
    "F", "Ohm", "S", "Wb", "T", "H", "Cel", "lm", "lx", "Bq", "Gy", "Sv", "kat", "m2", "m3", "l",
    "m/s", "m/s2", "m3/s", "l/s", "W/m2", "cd/m2", "bit", "bit/s", "lat", "lon", "pH", "dB", "dBW",
    "Bspl", "count", "/", "%RH", "%EL", "EL", "1/s", "1/min", "beat/min", "beats", "S/m", "B", "VA",
    "VAs", "var", "vars", "J/m", "kg/m3", "deg",
];

#[rustfmt::skip]
const SECONDARY_UNITS: &[&str] = &[
    "ms", "min", "h", "MHz", "kW", "kVA", "kvar", "Ah", "Wh", "kWh", "varh", "kvarh", "kVAh",
    "Wh/km", "KiB", "GB", "Mbit/s", "B/s", "MB/s", "mV", "mA", "dBm", "ug/m3", "mm/h", "m/h", "ppm",
    "/100", "/1000", "hPa", "mm", "cm", "km", "km/h",
];

/// SenML's spelling of a unit that people spell otherwise. No value needs converting.
pub(super) fn respell(unit: &str) -> &str {
    match unit {
        // Whoever writes `%` means percent. To SenML it is a ratio, where 1 is the whole.
        "%" => "/100",
        "‰" => "/1000",
        "°C" | "℃" | "degC" => "Cel",
        "°" => "deg",
        "\u{3a9}" | "\u{2126}" | "ohm" => "Ohm",
        "lux" => "lx",
        "rpm" => "1/min",
        "L" => "l",
        "L/s" => "l/s",
        "m²" => "m2",
        "m³" => "m3",
        "m/s²" => "m/s2",
        "m³/s" => "m3/s",
        "W/m²" => "W/m2",
        "\u{b5}g/m³" | "\u{3bc}g/m³" | "\u{b5}g/m3" | "\u{3bc}g/m3" => "ug/m3",
        _ => unit,
    }
}

#[derive(Serialize)]
struct Record<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    bver: Option<u8>,
    bn: String,
    n: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    u: Option<&'a str>,
    #[serde(flatten)]
    value: LabelledValue<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    t: Option<f64>,
    // Extensions, which a SenML reader ignores. They say exactly what is stored.
    device: &'a str,
    name: &'a str,
    unit: Option<&'a str>,
    time: Option<Timestamp>,
    stream: String,
    number: u64,
}

#[derive(Serialize)]
enum LabelledValue<'a> {
    #[serde(rename = "v")]
    Number(&'a Value),
    #[serde(rename = "vb")]
    Boolean(bool),
    #[serde(rename = "vs")]
    Text(&'a str),
}

/// A pack of one record.
pub(super) fn pack(reading: &StoredReading) -> impl Serialize {
    let unit = reading.unit.as_deref().map(respell);
    let is_secondary = unit.is_some_and(|unit| SECONDARY_UNITS.contains(&unit));
    // No time at all would mean now, which is far from true in a backlog. Arrival is closer.
    let times = reading.time.into_iter().chain([reading.received]);
    let millis = times.map(Timestamp::unix_millis).find(|&at| at >= FIRST_ABSOLUTE_MILLIS);
    [Record {
        bver: is_secondary.then_some(VERSION_WITH_SECONDARY_UNITS),
        // The scheme also gives every name the letter that it must begin with.
        bn: format!("fyber:{}/", identifier(&reading.device, ".:")),
        n: identifier(&reading.name, ".:/"),
        u: unit.filter(|unit| is_secondary || PRIMARY_UNITS.contains(unit)),
        value: match &reading.value {
            Value::Integer(_) | Value::Float(_) => LabelledValue::Number(&reading.value),
            Value::Boolean(truth) => LabelledValue::Boolean(*truth),
            Value::Text(text) => LabelledValue::Text(text),
        },
        t: millis.map(|millis| millis as f64 / 1000.0),
        device: &reading.device,
        name: &reading.name,
        unit: reading.unit.as_deref(),
        time: reading.time,
        stream: reading.stream.to_string(),
        number: reading.number,
    }]
}

#[cfg(test)]
mod tests {
    use fyber_proto::StreamId;
    use serde_json::json;

    use super::*;

    fn example() -> StoredReading {
        StoredReading {
            device: "greenhouse".to_owned(),
            name: "temperature".to_owned(),
            value: Value::Float(45.93),
            unit: Some("Cel".to_owned()),
            time: Some(Timestamp::from_unix_millis(1_700_000_000_123)),
            received: Timestamp::from_unix_millis(1_700_000_060_000),
            id: 99,
            stream: StreamId([1, 2, 3, 4, 5, 6, 7, 8]),
            number: 7,
        }
    }

    fn record(reading: StoredReading) -> serde_json::Value {
        json!(pack(&reading))[0].take()
    }

    #[test]
    fn a_pack_is_spelt_exactly_so() {
        assert_eq!(
            serde_json::to_string(&pack(&example())).unwrap(),
            concat!(
                r#"[{"bn":"fyber:greenhouse/","n":"temperature","u":"Cel","v":45.93,"#,
                r#""t":1700000000.123,"device":"greenhouse","name":"temperature","unit":"Cel","#,
                r#""time":"2023-11-14T22:13:20.123Z","stream":"0102030405060708","number":7}]"#
            )
        );
    }

    #[test]
    fn each_kind_of_value_has_its_label() {
        for (value, expected) in [
            (Value::Integer(i64::MAX), json!([i64::MAX, null, null])),
            (Value::Boolean(false), json!([null, false, null])),
            (Value::Text("1".to_owned()), json!([null, null, "1"])),
        ] {
            let record = record(StoredReading { value, ..example() });
            assert_eq!(json!([record["v"], record["vb"], record["vs"]]), expected);
        }
    }

    #[test]
    fn names_keep_to_the_alphabet() {
        let (device, name) = ("(ü)".to_owned(), "CO2 a/b".to_owned());
        let record = record(StoredReading { device, name, ..example() });
        assert_eq!(
            json!([record["bn"], record["n"]]),
            json!(["fyber:__28__C3__BC__29/", "CO2__20a/b"])
        );
        assert_eq!(json!([record["device"], record["name"]]), json!(["(ü)", "CO2 a/b"]));
    }

    #[test]
    fn only_registered_units_are_claimed_and_secondary_ones_raise_the_version() {
        for (unit, u, bver) in [
            ("°C", Some("Cel"), None),
            ("%RH", Some("%RH"), None),
            ("/", Some("/"), None),
            ("%", Some("/100"), Some(26)),
            ("ppm", Some("ppm"), Some(26)),
            ("hPa", Some("hPa"), Some(26)),
            ("dBm", Some("dBm"), Some(26)),
            ("°F", None, None),
        ] {
            let record = record(StoredReading { unit: Some(unit.to_owned()), ..example() });
            let found = json!([record["u"], record["bver"], record["unit"], record["v"]]);
            assert_eq!(found, json!([u, bver, unit, 45.93]));
        }
    }

    #[test]
    fn a_time_is_never_relative() {
        let at = Timestamp::from_unix_millis;
        let t = |time, received| record(StoredReading { time, received, ..example() })["t"].take();
        let arrival = example().received;
        assert_eq!(t(None, arrival), 1_700_000_060.0);
        assert_eq!(t(Some(at(268_435_455_999)), arrival), 1_700_000_060.0);
        assert_eq!(t(Some(at(268_435_456_000)), arrival), 268_435_456.0);
        assert_eq!(t(None, at(5000)), json!(null));
    }
}
