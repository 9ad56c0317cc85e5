use fyber_gateway::{Timestamp, Value};
use fyber_node::Time;

use super::*;

fn read(text: &str, layout: &Layout) -> Result<Recording, String> {
    let table = layout.expecting(|it| Table::parse(Path::new("f.csv"), text.as_bytes(), it));
    table.and_then(|table| Recording::from_table(table, layout)).map_err(|e| format!("{e:#}"))
}

fn by_mote() -> Layout {
    Layout { device_column: Some("mote_id".into()), ..Layout::default() }
}

#[test]
fn every_dialect_gives_the_same_readings() {
    let sample = |value, millis| Sample {
        name: "level".into(),
        value: Value::Float(value),
        unit: "".into(),
        time: Time::Unix(millis),
    };
    let expected = [
        ("007".to_owned(), vec![sample(1.234, 1_422_800_400_000)]),
        ("12".to_owned(), vec![sample(1245.9, 1_423_837_200_000)]),
    ];
    for text in [
        "time,mote_id,level\n2015-02-01 14:20,007,1.234\n2015-02-13 14:20,12,1245.9\n",
        "Time;Mote-ID;level\n01.02.2015 14:20;007;1,234\n13.02.2015 14:20;12;1.245,9\n",
        "Date,Time,Mote ID,level\n2/1/2015,2:20 PM,007,1.234\n2/13/2015,2:20 PM,12,\"1,245.9\"",
        "level\tmote_id\tdate\n1.234\t007\t01/02/2015 14:20\n1245.9\t12\t13/02/2015 14:20\n",
    ] {
        assert_eq!(read(text, &by_mote()).unwrap().devices, expected, "{text}");
    }
}

#[test]
fn serials_and_slips_stay_text() {
    let recording = read("serial,level,open\n007,1,TRUE\n120,n/a,\n", &Layout::default()).unwrap();
    let values: Vec<_> = recording.devices[0].1.iter().map(|s| s.value.clone()).collect();
    let text = |text: &str| Value::Text(text.into());
    let open = Value::Boolean(true);
    assert_eq!(values, [text("007"), Value::Integer(1), open, text("120"), text("n/a")]);
    assert!(recording.remarks.warnings[0].starts_with("f.csv, line 3, column \"level\": \"n/a\""));
}

#[test]
fn ambiguity_is_refused_until_an_option_settles_it() {
    let text = "time;level\n01/02/2024;1,234\n";
    let mut layout = Layout::default();
    assert!(read(text, &layout).unwrap_err().contains("line 2: time \"01/02/2024\": the order"));
    layout.date_order = Some(DateOrder::Mdy);
    assert!(read(text, &layout).unwrap_err().contains("\"1,234\" may hold thousands"));
    layout.decimal = Some(DecimalMark::Point);
    let sample = &read(text, &layout).unwrap().devices[0].1[0];
    assert_eq!(
        (&sample.value, sample.time),
        (&Value::Integer(1234), Time::Unix(1_704_153_600_000))
    );
}

#[test]
fn a_bad_row_is_named() {
    for (text, cause) in [
        ("mote,level\n1,2\n", "no column is named \"mote_id\"; found [\"mote\", \"level\"]"),
        ("mote_id,level\n1,2\n,3\n", "line 3: the device's cell is empty"),
        ("mote_id,level\n1,2\nTotal,2\n", "line 3: a row of totals"),
        ("mote_id,level,level\n1,2,3\n", "two columns"),
        ("mote_id,,level\n1,2,3\n", "column 2 has values but no name"),
        (&format!("mote_id,note\n1,{}\n", "x".repeat(257)), "line 2, column \"note\": a text"),
    ] {
        let error = read(text, &by_mote()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

/// Each reading as `name=value`, with its unit, and then the warnings.
fn values(text: &str) -> String {
    let Recording { devices, remarks } = read(text, &Layout::default()).unwrap();
    let show = |it: &Sample| {
        format!("{}={}{}", it.name, serde_json::to_string(&it.value).unwrap(), it.unit)
    };
    let samples = devices.iter().flat_map(|(_, samples)| samples);
    samples
        .map(show)
        .chain(remarks.warnings.iter().map(|_| "!".into()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// The time of each reading, to the minute.
fn times(text: &str, layout: &Layout) -> Result<Vec<String>, String> {
    let show = |sample: &Sample| match sample.time {
        Time::Unix(millis) => Timestamp::from_unix_millis(millis).to_string()[..16].to_owned(),
        other => format!("{other:?}"),
    };
    Ok(read(text, layout)?.devices[0].1.iter().map(show).collect())
}

fn in_zone(zone: &str) -> Layout {
    Layout { time_zone: Some(zone.parse().unwrap()), ..Layout::default() }
}

#[test]
fn a_columns_own_cells_say_what_it_holds() {
    for (text, expected) in [
        ("ip,volts\n192.168.120.131,3.312\n", r#"ip="192.168.120.131" volts=3.312"#),
        (
            "ip\tvolts\n10.0.0.1\t3.312\n192.168.120.131\t3\n",
            r#"ip="10.0.0.1" volts=3.312 ip="192.168.120.131" volts=3"#,
        ),
        ("build\tvolts\n1.100.200\t3.312\n", "build=1100200 volts=3.312"),
        (
            "serial\n3A7C19D2\n551920E3\n55192013\n",
            r#"serial="3A7C19D2" serial="551920E3" serial="55192013""#,
        ),
        ("serial\n551920E3\n", r#"serial="551920E3""#),
        ("serial\n551920E3\nNA\n", r#"serial="551920E3" serial="NA""#),
        ("t\n21\nE001\n", r#"t=21 t="E001" !"#),
        ("ip\n192.168.120.131\n0\n", r#"ip="192.168.120.131" ip="0""#),
        ("code\n01\n02\n3\n", r#"code="01" code="02" code="3""#),
        ("lux\n1E3\n25\n", "lux=1000.0 lux=25"),
        ("rain\n0\n05\n12.5\n", "rain=0 rain=5 rain=12.5 !"),
        ("rain\n0\n05\n12\n", "rain=0 rain=5 rain=12 !"),
        ("code\n7\n007\n", r#"code="7" code="007""#),
        ("air\u{a0}temperature\n1\n", "air\u{a0}temperature=1 !"),
    ] {
        assert_eq!(values(text), expected, "{text}");
    }
}

#[test]
fn a_neighbours_decimal_mark_counts_unless_the_separator_contradicts_it() {
    assert_eq!(values("a;b\n1,234;2,5\n"), "a=1.234 b=2.5");
    assert_eq!(values("a;b\n1.234;2.5\n"), "a=1.234 b=2.5");
    assert_eq!(values("a;b\n1.234;2,5\n"), "a=1234 b=2.5 !");
    assert_eq!(values("a,b\n\"1,234\",2.5\n"), "a=1234 b=2.5 !");
    for text in ["volts,pins\n3.312,\"1,2\"\n", "volts;firmware\n3,312;1.10\n"] {
        assert!(read(text, &Layout::default()).unwrap_err().contains("pass --decimal"), "{text}");
    }
}

#[test]
fn only_a_row_that_the_file_stops_in_is_left_out() {
    assert_eq!(values("a,b,c\n1,50.5,3\n2,5"), "a=1 b=50.5 c=3 !");
    assert_eq!(values("a,b,c\n1,50.5,3\n2,5\n"), "a=1 b=50.5 c=3 a=2 b=5 !");
    assert_eq!(values("a,b,c\n1,50.5\n2,5"), "a=1 b=50.5 a=2 b=5");
}

#[test]
fn a_row_of_units_is_told_from_one_of_missing_values() {
    let logger = "TOA5,Cellar,CR300,1000,Hourly\nTIMESTAMP,RECORD,AirT\nTS,RN,Deg C\n,,Avg\n\
                  2024-05-02 10:00:00,0,11.25\n";
    assert_eq!(values(logger), "RECORD=0RN AirT=11.25Deg C");
    assert_eq!(values("time,a,b\n,[°C],hPa\n2024-05-02,1,2\n"), "a=1°C b=2hPa");
    assert_eq!(values("a,b\nshed,(null)\nshed,1\n"), r#"a="shed" b="(null)" a="shed" b=1 !"#);
    assert_eq!(values("a,b\nn/a,#N/A\n1,2\n"), r##"a="n/a" b="#N/A" a=1 b=2 ! !"##);
}

#[test]
fn a_row_may_be_one_reading() {
    let influx = "#datatype,string,long,dateTime:RFC3339,double,string\n,result,table,_time,_value,_field\n\
                  ,,0,2024-05-02T10:00:00Z,21.5,temperature\n\n#group,false,false,false,false,true\n\
                  ,result,table,_time,_value,_field\n,,1,2024-05-02T10:00:00Z,007,serial\n";
    assert_eq!(values(influx), r#"temperature=21.5 serial="007""#);
    assert_eq!(values("name,value,unit\nlevel,1.5,m\ndoor,open,\n"), r#"level=1.5m door="open""#);
    assert_eq!(values("name,value,volts\nwell,1.5,3\n"), r#"name="well" value=1.5 volts=3"#);

    let [name_column, value_column] = ["entity", "state"].map(|name| Some(name.to_owned()));
    let layout = Layout { name_column, value_column, ..Layout::default() };
    let recording = read("entity,state,area\nlevel,1.5,shed\n", &layout).unwrap();
    assert_eq!(&*recording.devices[0].1[0].name, "level");
    assert_eq!(recording.remarks.notes.last().unwrap(), "Ignored: column \"area\".");
}

#[test]
fn the_time_is_found_under_any_name_and_in_any_spelling() {
    for text in [
        "created_at,level\n2024-05-22T20:10:00+02:00,1\n",
        "level,lastChanged\n1,2024-05-22 18:10\n",
        ",level\n1716401400,1\n",
        ",level\n2024-05-22 18:10:00,1\n",
        ",ts,level\n0,1716401400000,1\n",
        "TIMESTAMP,level\n202405221810,1\n",
        "Date;Time;level\n22/05/2024;18.10.00;1\n",
        "Datum;Uhrzeit;level\n22.05.2024;18:10;1\n",
        "date time level\n2024-05-22 18:10:00.5 1\n",
        "Plot Title: cellar\n\"Date Time, GMT-05:00\",level\n05/22/24 01:10:00 PM,1\n",
        "Uhrzeit;level;Datum\n18:10;1;22.05.2024\n",
        "Date,Time (+02:00),level\n2024-05-22,20:10,1\n",
        "time_utc+2,level\n2024-05-22 20:10,1\n",
        "time,level\nGMT-05:00,m\n2024-05-22 13:10,1\n",
        "createdAt,level\n1716401400,1\n",
        "Time (Europe/Berlin),level\n2024-05-22 20:10,1\n",
    ] {
        assert_eq!(times(text, &Layout::default()).unwrap(), ["2024-05-22T18:10"], "{text}");
    }
    assert_eq!(
        times("MESS_DATUM;level\n2024052218;1\n", &Layout::default()).unwrap(),
        ["2024-05-22T18:00"]
    );
    for text in ["octets\n1716401400\n", "uptime\n1716401400\n", "firmware\n1.2.24\n"] {
        assert_eq!(times(text, &Layout::default()).unwrap(), ["Age(0)"], "{text}");
    }
}

#[test]
fn row_numbers_that_nothing_shows_take_an_option() {
    let text = "level\n3,21.5\n7,21.6\n";
    assert!(read(text, &Layout::default()).unwrap_err().contains("pass --row-numbers"));
    let recording = read(text, &Layout { row_numbers: true, ..Layout::default() }).unwrap();
    assert_eq!(recording.devices[0].1[1].value, Value::Float(21.6));
}

#[test]
fn a_time_that_cannot_be_read_is_not_replaced_by_now() {
    for (cells, cause) in [
        ("NA,1\n2024-05-22 18:10", "not a date"),
        ("2024-05-22 18:10 CET", "zone"),
        ("1716401400000000000", "nanoseconds"),
    ] {
        let error =
            read(&format!("created_at,level\n{cells},1\n"), &Layout::default()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_option_chooses_among_times() {
    let text = "start,end\n2024-05-22 18:00,2024-05-22 19:00\n";
    assert!(times(text, &Layout::default()).unwrap_err().contains("choose one with --time-column"));
    let choosing = |name: &str| Layout { time_column: vec![name.into()], ..Layout::default() };
    assert_eq!(times(text, &choosing("End")).unwrap(), ["2024-05-22T19:00"]);
    assert!(times("time,n\n14,1\n", &Layout::default()).unwrap_err().contains("--time-column"));
    assert_eq!(times("time\n14\n", &choosing("none")).unwrap(), ["Age(0)"]);
    let notes = read(text, &choosing("end")).unwrap().remarks.notes;
    assert!(notes[0].starts_with("The time is in column \"end\", taken as UTC"), "{notes:?}");
}

#[test]
fn the_hour_that_comes_twice_is_told_apart_by_the_order_of_the_rows() {
    let rows = ["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"];
    let file = |rows: &[&str]| {
        rows.iter().fold("time,n\n".to_owned(), |all, row| all + "2024-11-03 " + row + ",1\n")
    };
    let mut utc =
        ["04:30", "05:00", "05:30", "06:00", "06:30", "07:00"].map(|at| format!("2024-11-03T{at}"));
    let zone = in_zone("America/New_York");
    assert_eq!(times(&file(&rows), &zone).unwrap(), utc);
    utc.reverse();
    assert_eq!(times(&file(&rows.into_iter().rev().collect::<Vec<_>>()), &zone).unwrap(), utc);

    assert!(times(&file(&["01:30", "01:45", "01:00", "01:15"]), &zone).unwrap().is_sorted());
    let warnings = read(&file(&rows), &Layout::default()).unwrap().remarks.warnings;
    assert!(warnings[0].contains("line 5") && warnings[0].contains("--time-zone"), "{warnings:?}");
    let skipped = "time,n\n2024-03-10 02:30,1\n";
    assert!(times(skipped, &zone).unwrap_err().contains("pass --time-zone=-05"));
    assert_eq!(times(skipped, &in_zone("-05")).unwrap(), ["2024-03-10T07:30"]);
    assert_eq!(times("time,n\n2024-03-10 02:30Z,1\n", &zone).unwrap(), ["2024-03-10T02:30"]);
}

#[test]
fn devices_are_neither_merged_nor_split_by_their_spelling() {
    let error = read("mote_id,level\n3.59001E+14,1\n", &by_mote()).unwrap_err();
    assert!(error.contains("line 2") && error.contains("rounded"), "{error}");
    let devices =
        read("mote_id,level\nboiler room,1\nboiler\u{a0}room,2\n", &by_mote()).unwrap().devices;
    assert_eq!((devices.len(), &*devices[0].0), (1, "boiler room"));
}
