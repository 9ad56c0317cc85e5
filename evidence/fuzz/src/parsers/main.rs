//! The parsers. They share a program to save linking; `FYBER_FUZZ_TARGET` says which one is fed.

#![no_main]
#![forbid(unsafe_code)]

mod database;
mod files;
mod flash;
mod flash_image;
mod mqtt;
mod readings;
mod tables;
mod updates;
mod wire;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

struct Parser {
    name: &'static str,
    seeds: fn() -> Vec<Vec<u8>>,
    goals: &'static [&'static str],
    check: fn(&[u8]),
}

const PARSERS: &[Parser] = &[
    wire::PACKETS,
    wire::FRAMES,
    wire::CREDENTIAL,
    flash::FLASH,
    tables::TABLES,
    readings::LINES,
    readings::CELLS,
    files::CONFIG,
    files::KEY_FILE,
    files::FACTORY,
    mqtt::MQTT,
    database::DATABASE,
    updates::PACKAGE,
    updates::IMAGE,
    updates::PATCH,
];

static CHOSEN: LazyLock<&Parser> = LazyLock::new(|| {
    let name = env::var("FYBER_FUZZ_TARGET").unwrap_or_default();
    PARSERS.iter().find(|parser| parser.name == name).unwrap_or_else(|| {
        let names: Vec<_> = PARSERS.iter().map(|parser| parser.name).collect();
        panic!("set FYBER_FUZZ_TARGET to one of {names:?}")
    })
});

libfuzzer_sys::fuzz_target!(
    init: fyber_fuzz::prepare((CHOSEN.seeds)(), CHOSEN.goals),
    |bytes: &[u8]| (CHOSEN.check)(bytes)
);

/// For the parsers that take a path. `scripts/fuzz` sets `TMPDIR`, and removes it afterwards.
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());

fn scratch_file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = SCRATCH.join(name);
    // Some file systems flush a file that is overwritten.
    let _ = fs::remove_file(&path);
    fs::write(&path, bytes).unwrap();
    path
}

fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().to_vec()).collect()
}

/// `body` and its CRC-32, which would otherwise keep the fuzzer out.
fn with_crc(body: &[u8]) -> Vec<u8> {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    [body, &CRC.checksum(body).to_le_bytes()].concat()
}
