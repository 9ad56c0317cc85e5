use std::path::PathBuf;

use serde_json::json;

use crate::site::Site;

#[test]
fn every_class_delivers_and_the_caution_is_shown() {
    let site = Site::empty();
    let report = site.run("demo --devices 4 --seconds 0.5");
    for expected in ["fyber576", "mlkem768+x25519", "Stored 16 readings", "research", "Fyber alone"]
    {
        assert!(report.contains(expected), "{report}");
    }
    assert_eq!(site.path("").read_dir().unwrap().count(), 0, "a folder was left behind");
}

#[test]
fn loss_costs_no_reading_and_a_folder_can_be_used_again() {
    let site = Site::empty();
    let report = site.object("demo --devices 4 --seconds 0.5 --loss 15% --dir kept");
    assert_eq!([&report["devices"], &report["sent"], &report["stored"]], [4, 16, 16]);
    let suites = ["fyber576", "fyber768+x25519", "fyber864+x25519", "mlkem768+x25519"];
    assert_eq!(
        report["suites"],
        suites.map(|suite| (suite, 1)).into_iter().collect::<serde_json::Value>()
    );
    assert_eq!(site.object("demo --devices 1 --seconds 0.1 --dir kept")["stored"], 2);
    assert_eq!(site.list("readings --dir kept").len(), 18);
}

#[test]
fn a_real_device_is_never_taken_over() {
    let site = Site::with(&["room-01"]);
    site.start("demo --dir fyber-data").fails("already");
}

#[test]
fn a_spreadsheets_export_replays_and_a_bad_one_changes_nothing() {
    let site = Site::empty();
    site.write("bad.csv", "time,level\n2024-01-31,1\nsoon,2\n");
    site.start("demo --replay bad.csv --dir d").fails("bad.csv, line 3: time \"soon\"");
    site.start("demo --replay missing.csv --dir d").fails("cannot read missing.csv");
    assert!(!site.path("d").exists());

    site.write(
        "good.csv",
        b"Messung;;\r\n\r\nDate;Mote;F\xfcllstand\r\n31.01.2024 14:30;007;1.245,9\r\n",
    );
    site.run("demo --replay good.csv --device-column mote --dir d");
    let reading = site.object("readings --dir d");
    assert_eq!([&reading["device"], &reading["name"]], ["007", "Füllstand"]);
    assert_eq!(reading["value"], 1245.9);
    assert!(reading["time"].as_str().unwrap().starts_with("2024-01-31T14:30:00"));
}

/// Replays a published file, and compares every reading with a plain split of its lines.
fn replays_exactly(file: &str, device_column: Option<(&str, usize)>, columns: &[(&str, usize)]) {
    let data = std::env::var_os("FYBER_TEST_DATA")
        .expect("FYBER_TEST_DATA must name the folder of outside data");
    let text = std::fs::read_to_string(PathBuf::from(data).join("sensors").join(file)).unwrap();
    let site = Site::empty();
    site.write(file, &text);
    let option = device_column.map(|(name, _)| format!("--device-column {name}"));
    site.run(&format!("demo --replay {file} --dir d {}", option.unwrap_or_default()));

    let mut expected = Vec::new();
    for line in text.lines().skip(1) {
        let cells: Vec<_> = line.split([',', '\t']).collect();
        let device = device_column.map_or("replay", |(_, at)| cells[at]);
        for &(name, at) in columns {
            let value: serde_json::Value = serde_json::from_str(cells[at]).unwrap();
            expected.push(json!([device, name, value]));
        }
    }
    let stored = site.list("readings --dir d").into_iter();
    let mut stored: Vec<_> = stored.map(|r| json!([r["device"], r["name"], r["value"]])).collect();
    for readings in [&mut expected, &mut stored] {
        readings.sort_by_cached_key(|reading| reading[0].to_string());
    }
    assert_eq!(stored.len(), expected.len());
    assert_eq!(stored.iter().zip(&expected).find(|(got, sent)| got != sent), None);
}

#[test]
#[ignore = "needs FYBER_TEST_DATA"]
fn four_motes_replay_exactly() {
    let columns =
        [("reading", 0), ("indoor", 2), ("humidity", 3), ("temperature", 4), ("label", 5)];
    replays_exactly("telosb-singlehop.csv", Some(("mote_id", 1)), &columns);
}

#[test]
#[ignore = "needs FYBER_TEST_DATA"]
fn a_header_with_spaces_over_rows_with_tabs_replays_exactly() {
    let columns = [("Reading#", 0), ("Humidity", 2), ("Temperature", 3), ("Label", 4)];
    replays_exactly("telosb-mote1.txt", Some(("mote_id", 1)), &columns);
}

#[test]
#[ignore = "needs FYBER_TEST_DATA"]
fn rows_that_r_has_named_replay_exactly() {
    let names = ["Temperature", "Humidity", "Light", "CO2", "HumidityRatio", "Occupancy"];
    replays_exactly("occupancy.csv", None, &names.into_iter().zip(2..).collect::<Vec<_>>());
}

#[test]
fn an_export_of_readings_replays_as_it_was() {
    let site = Site::empty();
    site.write(
        "logger.csv",
        "stamp,mote,level,state\nlocal,,m,\n2024-05-02 10:00,a,1.234,-off\n2024-05-02 10:00,b,-2,007\n",
    );
    site.run("demo --replay logger.csv --device-column mote --time-zone -05:00 --dir first");
    let sorted = |dir| {
        let csv = site.run(&format!("readings --csv --dir {dir}"));
        let mut lines: Vec<_> = csv.lines().map(str::to_owned).collect();
        lines[1..].sort();
        lines.join("\n") + "\n"
    };
    assert!(sorted("first").contains("a,level,1.234,m,2024-05-02T15:00:00"), "{}", sorted("first"));
    site.write("export.csv", sorted("first"));
    site.run("demo --replay export.csv --dir second");
    assert_eq!(sorted("second"), sorted("first"));
}
