use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::site::{Site, counting, eventually};

#[test]
fn values_come_out_as_they_went_in() {
    let values = [
        "45.93",
        "1.0",
        "1",
        "-0.0",
        "0.30000000000000004",
        "5e-324",
        "1.7976931348623157e+308",
        "-9223372036854775808",
        "9007199254740993",
        "true",
        "\"007\"",
        "\"é\\n\\u0000\"",
    ];
    let mut site = Site::with(&["a"]);
    let _server = site.serve();
    let line = |value| format!("{{\"name\":\"v\",\"value\":{value},\"time\":null}}\n");
    site.node("a", &values.map(line).concat()).succeeds();
    let output = site.run("readings --json");
    assert_eq!(output.lines().count(), values.len());
    for (line, value) in output.lines().zip(values) {
        assert!(line.contains(&format!("\"value\":{value},")), "{value}: {line}");
        assert!(line.contains("\"time\":null"), "{line}");
    }
    site.node("a", &output).succeeds();
    assert_eq!(site.values("a")[values.len()..], site.values("a")[..values.len()]);
}

#[test]
fn filters_select_and_text_stays_text() {
    let mut site = Site::with(&["a", "b"]);
    let _server = site.serve();
    let input = r#"{"name":"t","value":-1.5,"unit":"Cel","time":"2024-01-31T10:00:00Z"}
                   {"name":"=x","value":"=cmd|' /C calc',\u001b[2J","time":"2024-02-01"}"#;
    site.node("a", input).succeeds();
    site.node("b", &counting(1..=2500)).succeeds();

    let names = |filter| site.column(&format!("readings {filter}"), "name");
    assert_eq!(names("--device A --since 2024-01-31T12:00+01:00"), ["=x"]);
    assert_eq!(names("--until 2024-01-31T12:00Z"), ["t"]);
    assert_eq!(names("--name t"), ["t"]);
    assert_eq!(names("--since 1h").len(), 2500);
    assert_eq!(site.column("readings --last 1200", "value"), (1301..=2500).collect::<Vec<_>>());
    site.start("readings --device nobody").fails("nobody");
    site.start("readings --since 01/02/2024").fails("ambiguous");

    let csv = site.run("readings --device a --csv");
    assert!(
        csv.starts_with("device,name,value,unit,time\na,t,-1.5,Cel,2024-01-31T10:00:00"),
        "{csv}"
    );
    assert!(csv.contains("\na,'=x,\"'=cmd|"), "{csv}");
    assert!(!csv.contains('\x1b') && !site.run("readings --device a").contains('\x1b'));
}

#[test]
fn following_shows_new_readings_and_ends_with_its_reader() {
    let mut site = Site::with(&["a"]);
    let _server = site.serve();
    let mut follower =
        site.command("readings --follow --json").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    for number in [1, 2] {
        site.node("a", &counting([number])).succeeds();
        assert!(lines.next().unwrap().unwrap().contains(&format!("\"value\":{number}")));
    }
    drop(lines);
    eventually(|| follower.try_wait().unwrap());
    assert!(follower.wait().unwrap().success());
}
