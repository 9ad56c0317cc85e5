//! Retention by size, where some devices hold far more than others.

use std::time::Duration;

use super::upkeep::prune;
use super::*;
use crate::Retention;
use crate::store::Pruned;
use crate::store::retention::tally::Tally;

const MB: u64 = 1_000_000;

pub(super) fn limit(bytes: u64) -> Retention {
    Retention { max_age: None, max_size: Some(bytes) }
}

pub(super) fn plain(number: u64) -> NewReading {
    reading("t", Value::Integer(number as i64), None)
}

pub(super) fn newly_named(number: u64) -> NewReading {
    reading(&format!("temperature-{number:050}"), Value::Integer(1), None)
}

fn wordy(_: u64) -> NewReading {
    reading("log", Value::Text("x".repeat(250)), None)
}

fn next_number(store: &Store, device: DeviceRow) -> u64 {
    store.db.value("SELECT next FROM activity WHERE device = ?", [device]).unwrap()
}

/// Stores `count` more readings of `device`.
pub(super) fn send(store: &mut Store, device: DeviceRow, count: u64, make: fn(u64) -> NewReading) {
    let first = next_number(store, device);
    ask(store, NOW, batch(device, 1, 0, first, (first..first + count).map(make).collect()));
}

/// How many readings `device` has left, which must be its newest.
#[track_caller]
fn held(store: &Store, device: DeviceRow) -> u64 {
    let sql = "SELECT number FROM readings WHERE device = ? ORDER BY id";
    let numbers: Vec<u64> = store.db.all(sql, [device], |row| row.get(0)).unwrap();
    let (count, next) = (numbers.len() as u64, next_number(store, device));
    assert!(numbers.into_iter().eq(next - count..next));
    count
}

pub(super) fn rows(store: &Store, from: &str) -> u64 {
    store.db.value(&format!("SELECT count(*) FROM {from}"), ()).unwrap()
}

fn used(store: &Store) -> u64 {
    Tally::read(&store.db).unwrap().used(&store.db).unwrap()
}

/// Counting everything again must give the accounts that have been kept.
#[track_caller]
pub(super) fn assert_consistent(store: &Store) {
    let accounts = || {
        let list = |sql| store.db.all(sql, (), |row| row.unpack::<(i64, i64)>()).unwrap();
        [
            list("SELECT device, weight FROM holdings WHERE weight != 0 ORDER BY device"),
            list("SELECT sensor, readings FROM sensor_uses ORDER BY sensor"),
            list("SELECT readings, weight FROM tally"),
        ]
    };
    assert_eq!(store.reading_count().unwrap(), rows(store, "readings"));
    assert_eq!(rows(store, "named_readings"), rows(store, "readings"));
    let unnamed = "(SELECT id FROM sensors EXCEPT SELECT sensor FROM readings) AS unnamed";
    assert_eq!(rows(store, unnamed), 0);
    store.write(|db| Ok(Tally::catch_up(db)?)).unwrap();
    let kept = accounts();
    store.write(|db| Ok(Tally::recount(db)?)).unwrap();
    assert!(kept == accounts());
}

#[test]
fn a_device_that_floods_the_store_loses_its_own_readings() {
    for (flood, count) in [(newly_named as fn(_) -> _, 4000), (wordy, 3000), (plain, 20_000)] {
        let mut store = store();
        send(&mut store, A, 5000, plain);
        for _ in 0..8 {
            send(&mut store, B, count, flood);
            prune(&mut store, limit(5 * MB));
            assert!(used(&store) <= 5 * MB);
        }
        assert_eq!(held(&store, A), 5000);
        assert!((8192..8 * count).contains(&held(&store, B)));
        assert_consistent(&store);
    }
}

#[test]
fn names_count_against_the_share_of_the_device_that_coins_them() {
    let mut store = store();
    for _ in 0..25 {
        send(&mut store, A, 1000, |_| newly_named(u64::MAX));
        send(&mut store, B, 1000, newly_named);
    }
    let max = used(&store) / 2;
    prune(&mut store, limit(max));
    assert!(held(&store, A) > 2 * held(&store, B));
    assert_eq!(rows(&store, "sensors"), 1 + held(&store, B));
}

#[test]
fn nobody_pays_for_a_flood_that_is_too_new_to_delete() {
    let mut store = store();
    send(&mut store, A, 2000, plain);
    send(&mut store, B, 9000, wordy);
    assert_eq!(prune(&mut store, limit(MB)), Pruned::Stuck);
    assert_eq!([A, B].map(|device| held(&store, device)), [2000, 8192]);
}

#[test]
fn a_flood_among_the_readings_of_others_gives_its_pages_back() {
    let mut store = store();
    let pair = |n: u64| [A, B].map(|device| batch(device, 1, 0, n, vec![plain(n)]));
    ask_all(&mut store, NOW, (0..20_000).flat_map(pair));
    send(&mut store, B, 20_000, plain);
    let max = used(&store) * 4 / 5;
    assert_eq!(prune(&mut store, limit(max)), Pruned::Nothing);
    assert_eq!(held(&store, A), 20_000);
    assert!(held(&store, B) > 22_000);
}

#[test]
fn a_fleet_is_cut_to_one_level() {
    const DEVICES: i64 = 1500;
    let mut store = blank();
    let one = |n: i64| Enrolment {
        id: DeviceId(i128::from(n).to_le_bytes()),
        ..enrolment(&n.to_string(), 0)
    };
    store.enrol(&(0..DEVICES).map(one).collect::<Vec<_>>(), false, at(NOW)).unwrap();
    // Every tenth device reports only at the start.
    for number in 0..30 {
        let reporting = (1..=DEVICES).filter(|device| device % 10 != 0 || number < 3);
        let one = |device| batch(DeviceRow(device), 1, 0, number, vec![plain(number)]);
        ask_all(&mut store, NOW, reporting.map(one));
    }
    let max = used(&store) * 2 / 3;
    assert_eq!(prune(&mut store, limit(max)), Pruned::Nothing);
    let level = held(&store, DeviceRow(1));
    assert!((10..21).contains(&level), "{level}");
    for device in (5..DEVICES).step_by(45) {
        let expected = if device % 10 == 0 { 3..=3 } else { level - 1..=level + 1 };
        assert!(expected.contains(&held(&store, DeviceRow(device))), "{device}");
    }
    assert_consistent(&store);
}

#[test]
fn a_name_goes_with_its_last_reading_and_can_come_back() {
    let by_age = Retention { max_age: Some(Duration::from_secs(60)), max_size: None };
    let mut store = store();
    send(&mut store, A, 3, newly_named);
    store.age(Duration::from_secs(60)).unwrap();
    send(&mut store, B, 1, newly_named);
    store.age(Duration::from_secs(60)).unwrap();
    prune(&mut store, by_age);
    assert_eq!([rows(&store, "readings"), rows(&store, "sensors")], [1, 1]);

    // Two of these names were cached, and have been deleted since.
    send(&mut store, A, 2, newly_named);
    send(&mut store, B, 2, newly_named);
    let names = fetch(&store, ReadingQuery::default()).into_iter().map(|it| it.name);
    assert!(names.eq([0, 3, 4, 1, 2].map(|n| newly_named(n).sensor.name.to_string())));
}

#[test]
fn the_id_of_a_deleted_name_is_never_used_again() {
    let by_age = Retention { max_age: Some(Duration::from_secs(60)), max_size: None };
    let mut store = store();
    for expected in [[1, 2], [3, 4], [5, 6]] {
        send(&mut store, A, 2, newly_named);
        let ids = store.db.all("SELECT id FROM sensors ORDER BY id", (), |row| row.get::<i64>(0));
        assert_eq!(ids.unwrap(), expected);
        (0..2).for_each(|_| store.age(Duration::from_secs(60)).unwrap());
        prune(&mut store, by_age);
        assert_consistent(&store);
    }
}

#[test]
fn a_quiet_device_keeps_no_trace_of_what_has_gone_since() {
    let mut store = store();
    send(&mut store, A, 1, plain);
    for _ in 0..100 {
        store.age(Duration::from_secs(60)).unwrap();
        send(&mut store, B, 1000, plain);
    }
    prune(&mut store, limit(MB));
    let left = held(&store, B);
    assert!(held(&store, A) == 1 && left < 40_000);
    assert!(rows(&store, "blocks") <= 3 + left / 8192);
    assert!(rows(&store, "arrivals") <= 3 + left / 1000);

    // It still expires when its time has come, and not before.
    let after = |minutes: u64| Some(Duration::from_secs(60 * minutes));
    prune(&mut store, Retention { max_age: after(100), max_size: None });
    assert_eq!(held(&store, A), 1);
    prune(&mut store, Retention { max_age: after(99), max_size: None });
    assert_eq!([A, B].map(|device| held(&store, device)), [0, left]);
}

#[test]
fn readings_that_another_program_has_deleted_do_not_stop_retention() {
    let mut store = store();
    send(&mut store, B, 20_000, newly_named);
    send(&mut store, A, 20_000, plain);
    store.write(|db| Ok(Tally::catch_up(db)?)).unwrap();
    store.db.script("DELETE FROM readings WHERE device = 2").unwrap();
    prune(&mut store, limit(1));
    assert_eq!(held(&store, A), 8192);
    assert_consistent(&store);
}

#[test]
fn images_take_nothing_from_the_readings() {
    let mut store = store();
    send(&mut store, A, 12_000, plain);
    prune(&mut store, limit(100 * MB));
    let before = used(&store);
    let file = package("2", "board", 2, &vec![7; 4 * MB as usize]);
    let package = Package::parse(&file).unwrap();
    let id = fyber_proto::update::ManifestId::of(package.manifest_bytes());
    store.begin_image(package.manifest_bytes(), package.signature(), u64::MAX).unwrap();
    for (step, bytes) in package.image().chunks(crate::store::IMAGE_STEP).enumerate() {
        store.write_image(id, step, bytes).unwrap();
    }
    store.finish_image(id, at(NOW)).unwrap();
    assert!((before - MB / 10..=before).contains(&used(&store)), "{before}: {}", used(&store));
    prune(&mut store, limit(2 * before));
    assert_eq!(held(&store, A), 12_000);
}
