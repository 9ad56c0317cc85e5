//! Tables, and the recordings and rosters that are read from them.

use std::path::Path;

use fyber::input::recording::{Layout, Recording};
use fyber::input::roster::Roster;
use fyber::input::table::{Expected, MAX_COLUMNS, Table};
use fyber_fuzz::reach;
use fyber_gateway::check_device_name;

use crate::{Parser, scratch_file, texts};

pub const TABLES: Parser = Parser {
    name: "tables",
    seeds: || {
        texts(&[
            "time,device,level\n2024-01-31 14:30,a,1.5\n2024-01-31 14:31,b,true\n",
            "sep=;\nDate;Time;Level\r\n31.01.2024;14:30;1.234,5\r\n01.02.2024;2:30 PM;\"x\"\r\n",
            "name,class\npump 1,high\n=\"007\",\n",
            "\"\"\t\"a\"\t\"b\"\n\"1\"\t2\t3\n\"2\"\t4e2\tNA\ntotal\t6\t7",
        ])
    },
    goals: &["a recording", "a roster"],
    check,
};

const FILE: &str = "table.csv";

/// The names and cells, or the message.
fn content(bytes: &[u8]) -> Result<Vec<Vec<String>>, String> {
    let table = Table::parse(Path::new(FILE), bytes, Expected::names(&["name"]))
        .map_err(|error| format!("{error:#}"))?;
    let width = table.names().count();
    assert!(width <= MAX_COLUMNS && !table.rows().is_empty());
    assert!(table.rows().is_sorted_by(|a, b| a.line() < b.line()));
    assert!(table.rows().iter().all(|row| row.line() <= bytes.len() && row.cell(width).is_empty()));
    let rows = table.rows().iter().map(|row| (0..width).map(|at| row.cell(at).into()).collect());
    Ok([table.names().map(Into::into).collect()].into_iter().chain(rows).collect())
}

fn check(bytes: &[u8]) {
    let table = content(bytes);
    if let Err(message) = &table {
        assert!(message.contains(FILE), "the message does not name the file: {message}");
    }
    let is_plain =
        |text: &&str| !text.contains(['\0', '\r', '\u{feff}']) && !text.starts_with("PK");
    if let Some(text) = str::from_utf8(bytes).ok().filter(is_plain) {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let saved: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(content(&saved), table, "saving it as UTF-16 with CRLF changes it");
    }

    let file = scratch_file(FILE, bytes);
    let device_column = bytes.windows(6).any(|word| word == b"device").then(|| "device".into());
    if let Ok(recording) = Recording::read(&file, &Layout { device_column, ..Layout::default() }) {
        reach("a recording");
        for (name, samples) in &recording.devices {
            check_device_name(name).unwrap();
            samples.iter().for_each(|sample| sample.as_reading().check().unwrap());
        }
    }
    if let Ok(roster) = Roster::read(&file, None) {
        reach("a roster");
        assert_eq!(roster.devices.len() + 1, table.unwrap().len(), "a row has no device");
        for device in &roster.devices {
            let name = Path::new(&device.name);
            assert_eq!(name.file_name(), Some(name.as_os_str()), "a name leaves its folder");
        }
    }
}
