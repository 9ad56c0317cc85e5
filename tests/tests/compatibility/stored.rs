//! A version 1 gateway's folder, credential, flash and factory files open whole, and work.

use std::fs;
use std::path::Path;

use fyber_gateway::{
    CommandState, Credential, Gateway, NewDevice, PublicKeys, ReadingQuery, Value as Stored,
};
use fyber_node::{Reading, Suite};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture;
use crate::pair::Pair;

pub(crate) const GATEWAY_FILES: [&str; 3] = ["fyber.db", "fyber.toml", "gateway.keys"];

/// All that a user can read of a gateway.
pub(crate) fn contents(gateway: &Gateway) -> Value {
    let devices = gateway.devices().unwrap();
    let details = devices.iter().map(|device| gateway.device(&device.name).unwrap());
    json!({
        "devices": details.collect::<Vec<_>>(),
        "commands": gateway.commands(None).unwrap(),
        "keys": gateway.keys().unwrap(),
        "readings": gateway.readings(&ReadingQuery::default()).unwrap().readings,
        "cursor": gateway.cursor("exporter").unwrap(),
    })
}

fn frozen() -> Value {
    serde_json::from_slice(&fs::read(fixture("v1/contents.json")).unwrap()).unwrap()
}

/// Later releases may add keys.
fn assert_includes(today: &Value, frozen: &Value, place: &str) {
    match (today, frozen) {
        (_, Value::Object(frozen)) => {
            // It follows from the day on which the test runs.
            for (key, frozen) in frozen.iter().filter(|(key, _)| *key != "overdue") {
                assert_includes(&today[key], frozen, &format!("{place}.{key}"));
            }
        }
        (Value::Array(today), Value::Array(frozen)) if today.len() == frozen.len() => {
            today.iter().zip(frozen).for_each(|(a, b)| assert_includes(a, b, place));
        }
        // As text, which tells -0.0 from 0.0.
        _ => assert_eq!(today.to_string(), frozen.to_string(), "at {place}"),
    }
}

fn open_copy() -> (TempDir, Gateway) {
    let copy = tempfile::tempdir().unwrap();
    for name in GATEWAY_FILES {
        fs::copy(fixture("v1/gateway").join(name), copy.path().join(name)).unwrap();
    }
    let gateway = Gateway::open(copy.path()).unwrap();
    (copy, gateway)
}

fn credential(path: &Path) -> Credential {
    Credential::parse(fs::read(path).unwrap().into()).unwrap()
}

/// An hour after the fixture was made.
fn boot(gateway: Gateway, credential: Credential, image: &[u8]) -> Pair {
    let readings = gateway.readings(&ReadingQuery::default()).unwrap().readings;
    let epoch = readings.last().unwrap().received.unix_millis() + 3_600_000;
    Pair::new(gateway, credential, image, epoch)
}

fn old_node(gateway: Gateway) -> Pair {
    let image = fs::read(fixture("v1/greenhouse.flash")).unwrap();
    boot(gateway, credential(&fixture("v1/greenhouse.credential")), &image)
}

#[test]
fn the_folder_opens_whole() {
    let (_copy, gateway) = open_copy();
    assert_includes(&contents(&gateway), &frozen(), "contents");
}

#[test]
fn the_node_resumes_and_neither_loses_nor_repeats_anything() {
    let (_copy, gateway) = open_copy();
    let mut query = ReadingQuery::default();
    query.after = gateway.readings(&query).unwrap().cursor;
    let mut pair = old_node(gateway);
    assert_eq!(pair.node.queued(), 2);
    pair.converse();

    assert_eq!((pair.node.stats().resumes, pair.node.stats().fulls), (1, 0));
    let new = pair.gateway.readings(&query).unwrap().readings;
    let new: Vec<_> = new.iter().map(|reading| (&*reading.name, &reading.value)).collect();
    assert_eq!(new, [("queued", &Stored::Integer(1)), ("queued", &Stored::Integer(2))]);
    assert_eq!(pair.commands, [b"waiting"]);
    let commands = pair.gateway.commands(Some("greenhouse")).unwrap();
    assert!(commands.iter().all(|command| command.state == CommandState::Done), "{commands:?}");
    assert_eq!(pair.gateway.device("greenhouse").unwrap().info.clone_warning, None);
}

#[test]
fn the_keys_in_the_nodes_flash_make_a_full() {
    let (_copy, mut gateway) = open_copy();
    // The credential's own keys are the old ones.
    let oldest = gateway.keys().unwrap().iter().find(|key| !key.current).unwrap().id;
    gateway.retire_key(oldest, true).unwrap();
    gateway.move_devices(&["greenhouse"], "nist", false).unwrap();
    let mut pair = old_node(gateway);
    pair.converse();
    assert!(pair.node.is_settled(), "{:?}", pair.events);
    assert_eq!(pair.node.suite(), Some(Suite::RESERVE));
}

#[test]
fn a_factorys_files_still_enrol_devices() {
    let (copy, mut gateway) = open_copy();
    let enrolled = gateway.import_manifest(&fixture("v1/manifest.jsonl"), false, |_, _| ());
    assert_eq!(enrolled.unwrap().added, 1);

    let (keys, manifest) = (fixture("v1/public-keys.json"), copy.path().join("manifest"));
    let devices = [NewDevice::new("barn")];
    PublicKeys::read(keys)
        .unwrap()
        .manufacture(&devices, copy.path(), &manifest, |_, _| ())
        .unwrap();
    gateway.import_manifest(&manifest, false, |_, _| ()).unwrap();
    for path in [fixture("v1/silo.credential"), copy.path().join("barn.cred")] {
        let mut pair = boot(Gateway::open(copy.path()).unwrap(), credential(&path), &[]);
        pair.submit(Reading::new("level", 1));
        pair.converse();
        assert_eq!(pair.node.stats().acknowledged, 1, "{:?}", pair.events);
    }
}
