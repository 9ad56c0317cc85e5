//! A store whose files are taken away, held by a reader or short of space.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::upkeep::{empty_file, meddled_with, on_disk};
use super::*;

/// About a megabyte of readings, as a stream of its own.
fn bulk(stream: u64) -> Batch {
    let text = |_| reading("n", Value::Text("x".repeat(1000)), None);
    batch(A, stream, 0, 0, (0..1000).map(text).collect())
}

fn log_length(path: &Path) -> u64 {
    Store::log_path(path).metadata().unwrap().len()
}

/// A reader that keeps its snapshot until it is dropped.
fn holding(path: &Path) -> Store {
    let reader = Store::open(path).unwrap();
    reader.db.begin(Access::Read).unwrap();
    reader.db.value::<u64>("SELECT count(*) FROM devices", ()).unwrap();
    reader
}

#[track_caller]
fn assert_sound_with(path: &Path, readings: u64) {
    let store = Store::open(path).unwrap();
    assert_eq!(store.examine().unwrap().problems, [""; 0]);
    assert_eq!(store.reading_count().unwrap(), readings);
}

#[test]
fn a_restore_without_a_stop_is_noticed_and_left_unharmed() {
    let restores: [fn(&Path, &Path); 4] = [
        |backup, live| fs::rename(backup, live).unwrap(),
        |backup, live| fs::copy(backup, live).map(drop).unwrap(),
        |backup, live| {
            fs::remove_file(Store::log_path(live)).unwrap();
            fs::copy(backup, live).unwrap();
        },
        |backup, live| {
            fs::remove_dir_all(live.parent().unwrap()).unwrap();
            fs::create_dir(live.parent().unwrap()).unwrap();
            fs::copy(backup, live).unwrap();
        },
    ];
    // A handle that is merely closed must do no harm either.
    for (restore, is_asked) in restores.iter().flat_map(|it| [(it, true), (it, false)]) {
        let [folder, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (mut store, path) = on_disk(folder.path());
        ask(&mut store, NOW, numbered(1, 0, 0..3));
        let backup = empty_file(elsewhere.path(), "fyber.db");
        store.back_up(&backup, at(NOW), None).unwrap();
        let restored = fs::read(&backup).unwrap();
        ask(&mut store, NOW, numbered(1, 0, 3..900));

        restore(&backup, &path);
        if is_asked {
            assert_eq!(try_ask(&mut store, NOW, numbered(1, 0, 900..901)), Err(Failed));
            assert!(store.outage().unwrap().contains("replaced while in use; stop the gateway"));
            store.revoke(&["a"], at(NOW)).unwrap_err();
        }
        drop(store);
        assert!(fs::read(&path).unwrap() == restored);
        assert_sound_with(&path, 3);
    }
}

#[test]
fn what_was_acknowledged_survives_the_loss_of_one_file() {
    for name in ["fyber.db", "fyber.db-wal", "fyber.db-shm"] {
        let folder = tempfile::tempdir().unwrap();
        let (mut store, path) = on_disk(folder.path());
        let idle = Store::open(&path).unwrap();
        ask(&mut store, NOW, numbered(1, 0, 0..3));
        let moved = folder.path().join("moved");
        fs::rename(folder.path().join(name), &moved).unwrap();
        assert_eq!(try_ask(&mut store, NOW, numbered(1, 0, 3..4)), Err(Failed), "{name}");
        drop((store, idle));
        assert_sound_with(if name == "fyber.db" { &moved } else { &path }, 3);
    }
}

/// A store with three readings that a reader keeps in the log, and that has then lost `name`.
fn held_and_without(name: &str) -> (TempDir, PathBuf, [Store; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    let reader = Store::open_to_examine(&path).unwrap();
    reader.db.script("BEGIN; SELECT count(*) FROM devices").unwrap();
    ask(&mut store, NOW, numbered(1, 0, 0..3));
    fs::rename(folder.path().join(name), folder.path().join("moved")).unwrap();
    assert_eq!(try_ask(&mut store, NOW, numbered(1, 0, 3..4)), Err(Failed));
    (folder, path, [store, reader])
}

#[test]
fn a_log_that_a_reader_holds_stays_with_its_store() {
    for name in ["fyber.db", "fyber.db-shm"] {
        let (folder, path, handles) = held_and_without(name);
        drop(handles);
        if name == "fyber.db" {
            fs::rename(folder.path().join("moved"), &path).unwrap();
        }
        assert_sound_with(&path, 3);
    }
}

#[test]
fn a_log_that_a_reader_holds_makes_way_for_another_store_and_is_kept() {
    let (folder, path, handles) = held_and_without("fyber.db");
    let named = |name| folder.path().join(name);
    fs::write(named("fyber.db-wal.old"), "an earlier log").unwrap();
    Store::create(&empty_file(folder.path(), "new.db")).unwrap();
    fs::rename(named("new.db"), &path).unwrap();
    drop(handles);
    assert_sound_with(&path, 0);
    assert_eq!(fs::read(named("fyber.db-wal.old")).unwrap(), b"an earlier log");
    fs::rename(named("fyber.db-wal.old-2"), named("moved-wal")).unwrap();
    assert_sound_with(&named("moved"), 3);
}

#[test]
fn a_store_that_is_moved_during_a_transaction_becomes_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    ask(&mut store, NOW, numbered(1, 0, 0..3));
    let moved = folder.path().join("moved");
    let move_away = |_: &_| {
        fs::rename(&path, &moved).unwrap();
        store.check_in_use()
    };
    store.write(move_away).unwrap_err();
    drop(store);
    assert_sound_with(&moved, 3);
}

#[test]
fn checkpoints_and_links_are_not_taken_for_a_replacement() {
    let folder = tempfile::tempdir().unwrap();
    let (mut other, path) = on_disk(folder.path());
    let link = folder.path().join("link?mode=ro%20.db");
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let mut store = Store::open(&link).unwrap();
    for stream in 0..3 {
        ask(&mut other, NOW, bulk(stream));
        other.db.script("PRAGMA wal_checkpoint(TRUNCATE); VACUUM").unwrap();
        other.raise_mark().unwrap();
        assert_eq!(ask(&mut store, NOW, numbered(9, 0, stream..stream + 1)), stream + 1);
    }
}

#[test]
fn a_crashed_store_is_examined_with_its_log_and_without_a_trace() {
    let [folder, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (mut store, path) = on_disk(folder.path());
    ask(&mut store, NOW, numbered(1, 0, 0..3));
    let crashed = copy.path().join("fyber.db");
    fs::copy(&path, &crashed).unwrap();
    fs::copy(Store::log_path(&path), Store::log_path(&crashed)).unwrap();

    let reader = Store::open_to_examine(&crashed).unwrap();
    assert_eq!(reader.examine().unwrap().readings, 3);
    assert_eq!(fs::read_dir(copy.path()).unwrap().count(), 2);
    // It holds no lock, so it must notice a writer.
    ask(&mut Store::open(&crashed).unwrap(), NOW, numbered(1, 0, 3..4));
    assert!(reader.examine().unwrap_err().to_string().contains("run this again"));
}

#[test]
fn an_overgrown_log_goes_once_its_reader_has() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    let reader = holding(&path);
    for stream in 0..40 {
        ask(&mut store, NOW, bulk(stream));
    }
    store.trim_log().unwrap();
    assert!(log_length(&path) > 40_000_000);
    drop(reader);
    store.trim_log().unwrap();
    assert_eq!(log_length(&path), 0);
}

#[test]
fn a_query_lets_go_of_its_snapshot_between_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    ask(&mut store, NOW, numbered(1, 0, 0..30_000));
    // Every snapshot finds another unit, which shows in which of them a reading was read.
    let reader = meddled_with(&path, move |sql| {
        if sql == "BEGIN" {
            store.db.script("UPDATE sensors SET unit = unit || 'x'").unwrap();
        }
    });
    let all = fetch(&reader, ReadingQuery { limit: 30_000, ..ReadingQuery::default() });
    let snapshots = all.chunk_by(|a, b| a.unit == b.unit).map(<[_]>::len);
    assert_eq!(Vec::from_iter(snapshots), [8191, 8192, 8192, 5425]);
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_reader_that_fills_the_disk_leaves_room_to_recover() {
    const DISK: &str = "FYBER_TEST_DISK";
    let Some(disk) = std::env::var_os(DISK) else {
        let disk = tempfile::tempdir().unwrap();
        let script = format!(r#"mount -t tmpfs -o size=60m tmpfs "${DISK}" && exec "$@""#);
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"]);
        command.arg(std::env::current_exe().unwrap()).env(DISK, disk.path());
        let output = command.args(["--ignored", "a_reader_that_fills_the_disk"]).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("1 passed"), "{printed}");
    };
    let (mut store, path) = on_disk(disk.as_ref());
    let reader = holding(&path);
    let some = |round: u64| numbered(1, 0, 20 * round..20 * (round + 1));
    let round = (0..).find(|&round| try_ask(&mut store, NOW, some(round)).is_err()).unwrap();
    assert!(log_length(&path) > 40_000_000);
    assert!(store.outage().unwrap().contains("disk is full"));

    drop(reader);
    store.trim_log().unwrap();
    assert_eq!(log_length(&path), 0);
    assert_eq!(ask(&mut store, NOW, some(round)), 20 * (round + 1));
}
