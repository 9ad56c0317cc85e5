use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::trace::{TraceEvent, TraceEventCodes};

use super::*;
use crate::store::Pruned;
use crate::store::sql::Db;
use crate::store::sqlite::migrate;
use crate::{Error, Retention};

pub(super) fn empty_file(folder: &Path, name: &str) -> PathBuf {
    fs::write(folder.join(name), "").unwrap();
    folder.join(name)
}

pub(super) fn on_disk(folder: &Path) -> (Store, PathBuf) {
    let path = empty_file(folder, "fyber.db");
    Store::create(&path).unwrap();
    (with_devices(Store::open(&path).unwrap()), path)
}

/// A handle on the store at `path` that shows `meddle` each statement before running it.
pub(super) fn meddled_with(path: &Path, mut meddle: impl FnMut(&str) + Send + 'static) -> Store {
    let mut db = rusqlite::Connection::open(path).unwrap();
    let trace = move |event: TraceEvent<'_>| {
        if let TraceEvent::Stmt(_, sql) = event {
            meddle(sql);
        }
    };
    db.trace_v2(TraceEventCodes::SQLITE_TRACE_STMT, Some(trace)).unwrap();
    Store::over(Db::new(db), None)
}

pub(super) fn close_as_version_1(store: Store) {
    let downgrade =
        "DROP TABLE resets; DROP TABLE tally; DROP TABLE holdings; DROP TABLE sensor_uses;
        DROP TABLE images; DROP TABLE image_chunks; DROP TABLE rollouts; DROP TABLE updates;
        DROP TABLE erased_devices; DROP TABLE retractions; DROP TABLE tags; DROP TABLE rollout_tags;
        DROP TABLE settings; DROP TABLE setting_states; DROP TABLE event_log; DROP TABLE overdue;
        DROP TABLE event_cursors; DROP TABLE webhooks; DROP TABLE tokens; DROP TABLE unsettled;
        DROP TABLE refused_messages; DROP TABLE mqtt_session; DROP TABLE mqtt_replays;
        ALTER TABLE newest DROP COLUMN late_time; ALTER TABLE newest DROP COLUMN late_received;
        DROP INDEX commands_by_batch; ALTER TABLE commands DROP COLUMN batch;
        ALTER TABLE devices DROP COLUMN can_update; ALTER TABLE devices DROP COLUMN suspended;
        ALTER TABLE devices DROP COLUMN settings_summary; ALTER TABLE devices DROP COLUMN settings_held;
        DROP INDEX arrivals_by_reading; PRAGMA user_version = 1; VACUUM";
    store.db.script(downgrade).unwrap();
}

pub(super) fn prune(store: &mut Store, retention: Retention) -> Pruned {
    let mut steps = (0..1000).map(|_| store.prune(&retention).unwrap());
    steps.find(|step| !matches!(step, Pruned::Some(_))).unwrap()
}

#[test]
fn a_full_disk_fails_writes_only_and_heals() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, _) = on_disk(folder.path());
    store.db.script("PRAGMA max_page_count = 1").unwrap();
    let find = FindDevice { id: DeviceId([1; 16]), suite: SUITE, generation: 0 };
    let jobs = [job(NOW, numbered(1, 0, 0..1)), job(NOW, find), job(NOW, numbered(1, 0, 1..999))];
    let [first, found, last] = store.execute(&jobs).try_into().unwrap();
    assert_eq!([first, last].map(Batch::answer_in), [Err(Failed); 2]);
    assert!(FindDevice::answer_in(found).unwrap().is_some());
    assert_eq!(store.reading_count().unwrap(), 0);

    // This write fits, and shows nothing about the disk.
    ask(&mut store, NOW, Box::new(resume(0, None))).unwrap();
    assert!(store.outage().unwrap().contains("disk is full"));

    store.db.script("PRAGMA max_page_count = 1000000").unwrap();
    assert_eq!(ask(&mut store, NOW, numbered(1, 0, 0..999)), 999);
    assert_eq!(store.outage(), None);
    assert_eq!(fetch(&store, ReadingQuery::default()).len(), 999);
}

#[test]
fn a_job_that_cannot_succeed_fails_alone() {
    let mut store = store();
    let stray = batch(DeviceRow(99), 1, 0, 0, Vec::new());
    let answers = ask_all(&mut store, NOW, [numbered(1, 0, 0..2), stray, numbered(1, 0, 2..3)]);
    assert!(matches!(answers[..], [_, Err(Failed), Ok(3)]));
    assert_eq!(fetch(&store, ReadingQuery::default()).len(), 3);
}

#[test]
fn writes_can_be_made_to_fail() {
    let mut store = store();
    store.db.fail_writes(true).unwrap();
    assert_eq!(try_ask(&mut store, NOW, numbered(1, 0, 0..1)), Err(Failed));
    store.db.fail_writes(false).unwrap();
    assert_eq!(ask(&mut store, NOW, numbered(1, 0, 0..1)), 1);
}

#[test]
fn age_is_counted_in_service_whatever_the_clock_says() {
    const HOUR: Duration = Duration::from_secs(3600);
    let retention = Retention { max_age: Some(24 * HOUR), max_size: None };
    let mut store = store();
    for (stream, clock) in [(1, 0), (2, NOW), (3, NOW + 30_000 * DAY)] {
        ask(&mut store, clock, numbered(stream, 0, 0..5000));
        store.age(HOUR).unwrap();
    }
    let mut held_after = |hours| {
        store.age(hours * HOUR).unwrap();
        prune(&mut store, retention);
        fetch(&store, ReadingQuery::default()).len()
    };
    assert_eq!([21, 1, 1, 1].map(&mut held_after), [15_000, 10_000, 5000, 0]);

    ask(&mut store, NOW, numbered(4, 0, 0..1));
    prune(&mut store, retention);
    assert_eq!(fetch(&store, ReadingQuery::default())[0].id, 15_001);
}

#[test]
fn size_takes_the_oldest_and_never_the_newest() {
    let mut store = store();
    ask(&mut store, NOW, numbered(1, 0, 0..90_000));
    let limit = |bytes| Retention { max_age: None, max_size: Some(bytes) };
    let half = store.db.used(90_000, 0).unwrap() / 2;
    assert_eq!(prune(&mut store, limit(half)), Pruned::Nothing);
    assert!((30_000..45_000).contains(&store.reading_count().unwrap()));
    // PostgreSQL keeps the space for new rows.
    assert!(store.database().is_some() || store.size().unwrap() <= half + (1 << 20));

    assert_eq!(prune(&mut store, limit(1)), Pruned::Stuck);
    let held = fetch(&store, ReadingQuery::default());
    assert!(held.len() >= 8192 && held.last().unwrap().number == 89_999);
}

#[test]
fn the_file_of_a_quiet_store_shrinks() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    ask(&mut store, NOW, numbered(1, 0, 0..90_000));
    drop(store);
    let (mut store, length) = (Store::open(&path).unwrap(), || path.metadata().unwrap().len());
    assert!(length() > 3_000_000);
    prune(&mut store, shares::limit(1_000_000));
    assert!(length() <= 1_000_000 + (1 << 18));
}

/// Version 1 deleted readings, and left their names.
#[test]
fn a_store_of_version_1_loses_its_orphaned_names_before_any_reading() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    shares::send(&mut store, B, 20_000, shares::newly_named);
    shares::send(&mut store, A, 20_000, shares::plain);
    store.db.script("DELETE FROM readings WHERE id <= 19000").unwrap();
    close_as_version_1(store);

    let mut store = Store::open(&path).unwrap();
    assert_eq!(store.reading_count().unwrap(), 21_000);
    assert_eq!(prune(&mut store, shares::limit(2_000_000)), Pruned::Nothing);
    assert_eq!(["readings", "sensors"].map(|table| shares::rows(&store, table)), [21_000, 1001]);
    shares::assert_consistent(&store);
}

#[test]
fn a_backup_holds_no_trace_of_a_ticket() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    ask(&mut store, NOW, full(resume(0, None), 1, 0, Some(7)));
    ask(&mut store, NOW, full(resume(0, Some(7)), 1, 0, Some(8)));
    ask(&mut store, NOW, numbered(1, 0, 0..3));
    let copy = empty_file(folder.path(), "copy.db");
    store.back_up(&copy, at(NOW), None).unwrap();
    drop(store);

    let holds = |path: &Path, id| {
        fs::read(path).unwrap().windows(32).any(|bytes| bytes == ticket(id).secret.expose())
    };
    assert_eq!([holds(&path, 7), holds(&path, 8)], [false, true]);
    assert_eq!([holds(&copy, 7), holds(&copy, 8)], [false, false]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    assert_eq!(ask(&mut Store::open(&copy).unwrap(), NOW, numbered(1, 0, 0..1)), 3);
}

#[test]
fn a_newer_or_foreign_store_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let (store, path) = on_disk(folder.path());
    store.db.script("PRAGMA user_version = 3").unwrap();
    // As a crash would leave it: the new version is only in the log.
    let crashed = folder.path().join("crashed.db");
    fs::copy(&path, &crashed).unwrap();
    fs::copy(Store::log_path(&path), Store::log_path(&crashed)).unwrap();
    drop(store);

    for path in [&path, &crashed] {
        let contents = || (fs::read(path).ok(), fs::read(Store::log_path(path)).ok());
        let before = contents();
        assert!(matches!(Store::open(path), Err(Error::NewerFormat { found: 3, .. })));
        assert!(contents() == before);
    }
    for text in ["", "some other file, long enough to have had a header"] {
        fs::write(&path, text).unwrap();
        assert!(Store::open(&path).unwrap_err().to_string().contains("restore a backup"));
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn migrations_apply_once_and_all_or_none() {
    let store = Store::in_memory().unwrap();
    let version = |store: &Store| store.db.value::<u32>("PRAGMA user_version", ()).unwrap();
    migrate(&store.db, &["applied", "applied", "CREATE TABLE two (x)", "nonsense"]).unwrap_err();
    assert_eq!(version(&store), 2);
    for _ in 0..2 {
        migrate(&store.db, &["applied", "applied", "CREATE TABLE two (x)"]).unwrap();
        assert_eq!(version(&store), 3);
    }
}
