//! Damaged rows and pages: what is still shown, what a check finds and what a salvage saves.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use super::upkeep::{close_as_version_1, empty_file, meddled_with, on_disk};
use super::*;
use crate::store::retention::tally::Tally;
use crate::{CommandState, Salvage};

const PAGE: u64 = 4096;
const NOT_TEXT: &str = "CAST(x'e2' AS TEXT)";

/// `a` has a ticket, a command and readings in two streams. `b` is revoked.
fn fill(store: &mut Store, readings: u64) {
    ask(store, NOW, full(resume(0, None), 1, 0, Some(7)));
    ask(store, NOW, numbered(1, 0, 0..5));
    ask(store, NOW, numbered(2, 0, 0..readings - 5));
    let day = Duration::from_secs(86_400);
    store.queue_command("a", order(1, b"open", day, None), at(NOW)).unwrap();
    store.revoke(&["b"], at(NOW)).unwrap();
}

/// A store on disk, with zeros in place of the pages that `filter` selects from `dbstat`.
fn with_zeroed(readings: u64, filter: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    fill(&mut store, readings);
    drop(store);
    zero(&path, filter);
    (folder, path)
}

fn zero(path: &Path, filter: &str) {
    let sql = format!("SELECT pageno FROM dbstat WHERE {filter}");
    let pages: Vec<u64> =
        Store::open_to_examine(path).unwrap().db.all(&sql, (), |row| row.get(0)).unwrap();
    assert!(!pages.is_empty());
    let file = fs::File::options().write(true).open(path).unwrap();
    for page in pages {
        file.write_all_at(&[0; PAGE as usize], (page - 1) * PAGE).unwrap();
    }
}

/// Also asserts that the check finds the damage, and that the result is as safe as a backup.
#[track_caller]
fn salvaged(damaged: &Store, folder: &Path) -> (Store, Salvage) {
    assert!(!damaged.examine().unwrap().problems.is_empty());
    let path = empty_file(folder, "salvaged.db");
    let report = damaged.salvage(&path, "standard", |_| true, at(NOW)).unwrap();
    let mut store = Store::open(&path).unwrap();
    assert_eq!(store.examine().unwrap().problems, [""; 0]);
    assert!(ask(&mut store, NOW, FindTicket(ticket(7).id)).is_none());
    assert!(
        store
            .commands(&Default::default(), at(NOW))
            .unwrap()
            .iter()
            .all(|it| !it.state.is_pending())
    );
    assert!(store.device("b", at(NOW)).unwrap().info.revoked);
    (store, report)
}

fn ids(store: &Store) -> Vec<u64> {
    fetch(store, ReadingQuery::default()).iter().map(|reading| reading.id).collect()
}

#[test]
fn a_damaged_row_hides_no_other() {
    let mut store = with_devices(Store::in_memory().unwrap());
    fill(&mut store, 10);
    store.save_cursor("c", 1).unwrap();
    spoil(
        &store,
        &format!(
            "UPDATE devices SET name = {NOT_TEXT}, firmware = {NOT_TEXT}, suite = 999 WHERE id = 1;
             UPDATE readings SET integer_value = NULL WHERE id IN (2, 3, 4);
             UPDATE commands SET state = 'waitinf';
             UPDATE events SET detail = {NOT_TEXT};
             UPDATE sensors SET name = {NOT_TEXT};
             UPDATE cursors SET position = -1;
             INSERT INTO newest (device, name, unit, reading, received) VALUES (1, 'n', '', 1, 0)"
        ),
    );
    let names: Vec<_> = store.devices(at(NOW)).unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["a", "b"]);
    assert_eq!(store.device("b", at(NOW)).unwrap().history.len(), 2);
    assert_eq!(
        store.commands(&Default::default(), at(NOW)).unwrap()[0].state,
        CommandState::Unknown
    );
    for limit in [1, 2, 1000] {
        let all = fetch(&store, ReadingQuery { limit, ..ReadingQuery::default() });
        assert_eq!(all.iter().map(|it| it.id).collect::<Vec<_>>(), [1, 5, 6, 7, 8, 9, 10]);
    }
    #[cfg(feature = "http")]
    assert_eq!(store.backlogs(Log::Readings).unwrap(), []);
    #[cfg(feature = "mqtt")]
    {
        assert_eq!(store.newest("a").unwrap(), []);
        assert_eq!(store.unpublished_commands(at(NOW), 9).unwrap(), []);
    }
}

#[test]
fn an_older_store_that_a_bad_page_keeps_from_migrating_is_still_read() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, path) = on_disk(folder.path());
    fill(&mut store, 10);
    close_as_version_1(store);
    zero(&path, "name = 'arrivals'");

    let mut store = Store::open(&path).unwrap();
    assert_eq!((ids(&store).len(), store.reading_count().unwrap()), (10, 10));
    let refusal = store.revoke(&["a"], at(NOW)).unwrap_err().to_string();
    assert!(refusal.contains("cannot be migrated") && refusal.contains("salvage"), "{refusal}");
    store.back_up(&empty_file(folder.path(), "backup.db"), at(NOW), None).unwrap_err();
    assert_eq!(salvaged(&Store::open_to_examine(&path).unwrap(), folder.path()).1.readings, 10);
}

/// On PostgreSQL too, if the tests run there.
#[test]
fn a_bad_value_is_found_is_not_backed_up_and_is_salvaged() {
    let mut faults = vec![
        ("UPDATE devices SET suite = 999 WHERE id = 1".to_owned(), "first \"a\"", 10),
        ("UPDATE devices SET name = 'c' WHERE id = 1".into(), "`folded_name`", 10),
        ("UPDATE readings SET integer_value = NULL WHERE id = 2".into(), "first at id 2", 9),
        ("UPDATE readings SET sensor = 77 WHERE id = 2".into(), "belong to no sensor", 10),
        ("UPDATE commands SET state = 'waitinf'".into(), "`commands`", 10),
        ("UPDATE node_keys SET generation = 256".into(), "`node_keys`", 10),
        ("UPDATE node_keys SET public_key = NULL".into(), "have no key", 10),
        ("DELETE FROM activity".into(), "lack their row of `activity`", 10),
        ("DELETE FROM blocks".into(), "are in no block", 10),
        ("DELETE FROM service".into(), "`service` has 0 rows", 10),
    ];
    if test_database().is_none() {
        for column in ["firmware", "name", "class"] {
            faults.push((format!("UPDATE devices SET {column} = {NOT_TEXT}"), column, 10));
        }
        faults.push(("UPDATE readings SET float_value = 'x' WHERE id = 2".into(), "id 2", 9));
    }
    for (sql, finding, readings) in faults {
        let (folder, mut store) = (tempfile::tempdir().unwrap(), store());
        fill(&mut store, 10);
        ask(&mut store, NOW, batch(B, 1, 0, 0, Vec::new()));
        assert_eq!(store.examine().unwrap().problems, [""; 0]);
        spoil(&store, &sql);
        let problems = store.examine().unwrap().problems;
        assert!(problems.iter().any(|it| it.contains(finding)), "{sql}: {problems:?}");
        let backup = store.back_up(&empty_file(folder.path(), "backup.db"), at(NOW), None);
        assert!(backup.unwrap_err().to_string().contains("fyber salvage"), "{sql}");

        let (saved, report) = salvaged(&store, folder.path());
        assert_eq!((report.devices, report.readings), (2, readings), "{sql}");
        assert_eq!(ids(&saved).len() as u64, readings);
        assert!(!saved.device("a", at(NOW)).unwrap().info.revoked);
    }
}

#[test]
fn a_miscount_is_found_and_is_mended_in_every_copy() {
    for (sql, finding) in [
        (
            "UPDATE sensor_uses SET readings = 9",
            "`sensor_uses` miscounts sensors: 1, first at id 1",
        ),
        ("DELETE FROM sensor_uses", "`sensor_uses` miscounts sensors: 1, first at id 1"),
        ("UPDATE sensor_uses SET sensor = 7", "`sensor_uses` miscounts sensors: 2, first at id 1"),
        ("UPDATE tally SET readings = 3", "`tally` counts 3 readings where there are 10"),
    ] {
        let (folder, mut store) = (tempfile::tempdir().unwrap(), store());
        fill(&mut store, 10);
        store.write(|db| Ok(Tally::catch_up(db)?)).unwrap();
        ask(&mut store, NOW, numbered(3, 0, 0..2));
        assert_eq!(store.examine().unwrap().problems, [""; 0]);
        spoil(&store, sql);
        assert_eq!(store.examine().unwrap().problems, [finding]);

        salvaged(&store, folder.path());
        let backup = empty_file(folder.path(), "backup.db");
        store.back_up(&backup, at(NOW), None).unwrap();
        assert_eq!(Store::open(&backup).unwrap().examine().unwrap().problems, [""; 0]);
    }
}

#[test]
fn salvage_loses_only_the_readings_on_bad_pages() {
    let leaves = "name = 'readings' AND pagetype = 'leaf'";
    let filter = format!(
        "{leaves} AND (pageno % 7 = 0 OR pageno = (SELECT max(pageno) FROM dbstat WHERE {leaves}))"
    );
    let (_sound, path) = with_zeroed(20_000, "name = 'newest'");
    let sql = format!("SELECT sum(ncell) FROM dbstat('main') WHERE {filter}");
    let lost: u64 = Store::open(&path).unwrap().db.value(&sql, ()).unwrap();

    let (folder, path) = with_zeroed(20_000, &filter);
    let before = fs::read(&path).unwrap();
    let damaged = Store::open_to_examine(&path).unwrap();
    damaged.back_up(&empty_file(folder.path(), "backup.db"), at(NOW), None).unwrap_err();
    let (mut saved, report) = salvaged(&damaged, folder.path());
    assert_eq!(report.readings, 20_000 - lost);
    assert!(report.missing[0].contains(&format!("about {lost} cannot be read")), "{report:?}");
    drop(damaged);
    assert!(fs::read(&path).unwrap() == before);

    // Neither a number in the stream nor an id is used again.
    assert_eq!(ask(&mut saved, NOW, numbered(2, 0, 19_990..19_996)), 19_996);
    assert_eq!(ids(&saved).last(), Some(&20_001));
}

#[test]
fn salvage_survives_the_loss_of_any_table_or_index() {
    let schema = &Store::in_memory().unwrap().db;
    let sql = "SELECT name FROM sqlite_schema WHERE rootpage > 1";
    for name in schema.all(sql, (), |row| row.get::<String>(0)).unwrap() {
        let (folder, path) = with_zeroed(300, &format!("name = '{name}'"));
        let (mut saved, report) = salvaged(&Store::open_to_examine(&path).unwrap(), folder.path());
        let locked_out: &[&str] = match name.as_str() {
            "devices" => &["a", "b"],
            "node_keys" => &["a"],
            _ => &[],
        };
        assert_eq!(report.locked_out, locked_out, "{name}");
        assert_eq!(saved.device("a", at(NOW)).unwrap().info.revoked, name == "devices");

        // The node has missed the last acknowledgement in each stream.
        let held = if name == "readings" { 0 } else { 300 };
        assert_eq!(ask(&mut saved, NOW, numbered(1, 3, 3..5)), 5, "{name}");
        assert_eq!(ask(&mut saved, NOW, numbered(2, 290, 290..296)), 296, "{name}");
        let all = fetch(&saved, ReadingQuery::default());
        assert_eq!((all.len(), all[held].id), (held + 1, 301), "{name}");
        assert!(all.iter().all(|reading| reading.name == "n"), "{name}");
    }
}

#[test]
fn a_file_that_was_cut_short_is_salvaged_up_to_the_cut() {
    let (folder, path) = with_zeroed(20_000, "name = 'newest'");
    let file = fs::File::options().write(true).open(&path).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2 + 100).unwrap();
    let (saved, report) = salvaged(&Store::open_to_examine(&path).unwrap(), folder.path());
    assert!((5000..15_000).contains(&report.readings), "{report:?}");
    let all = fetch(&saved, ReadingQuery::default());
    assert_eq!(all.len() as u64, report.readings);
    assert!(all.iter().all(|reading| reading.value == Value::Integer(reading.number as i64)));
}

#[test]
fn a_page_that_hides_its_rows_is_missed() {
    let (folder, path) = with_zeroed(300, "name = 'newest'");
    let sql = "SELECT min(pageno) FROM dbstat WHERE name = 'readings' AND pagetype = 'leaf'";
    let page: u64 = Store::open(&path).unwrap().db.value(sql, ()).unwrap();
    // The page's header now says that it has one row, and a scan meets no error.
    let file = fs::File::options().write(true).open(&path).unwrap();
    file.write_all_at(&[0, 1], (page - 1) * PAGE + 3).unwrap();
    let (_, report) = salvaged(&Store::open_to_examine(&path).unwrap(), folder.path());
    let expected =
        format!("`readings`: rows that only an index knows of: {}", 300 - report.readings);
    assert!(report.missing.contains(&expected), "{report:?}");
}

#[test]
fn a_damaged_id_does_not_end_the_search() {
    let second_leaf = "name = 'readings' AND pagetype = 'leaf' ORDER BY path LIMIT 1 OFFSET 1";
    let (folder, path) = with_zeroed(3000, second_leaf);
    let mut bytes = fs::read(&path).unwrap();
    // A row begins with its length, and then its id in two bytes. It lies between two bad pages.
    let is_row =
        |id: u16| move |row: &[u8]| row[1..] == [0x80 | (id >> 7) as u8, id as u8 & 127, 12];
    let [wild, bad] = [1500, 2000].map(|id| bytes.windows(4).position(is_row(id)).unwrap());
    bytes[wild + 1] = 0xff;
    bytes[bad / PAGE as usize * PAGE as usize..][..PAGE as usize].fill(0);
    fs::write(&path, bytes).unwrap();
    let (_, report) = salvaged(&Store::open_to_examine(&path).unwrap(), folder.path());
    // Each of the two pages held 146 readings.
    assert!(report.readings >= 3000 - 2 * 146 - 1, "{report:?}");
    let expected = format!("`readings`: about {} cannot be read", 3000 - report.readings);
    assert!(report.missing.iter().any(|it| it.starts_with(&expected)), "{report:?}");
}

#[test]
fn a_store_without_its_schema_is_not_salvaged_as_empty() {
    let (folder, path) = with_zeroed(10, "name = 'sqlite_schema' AND pageno > 1");
    let copy = empty_file(folder.path(), "salvaged.db");
    let refusal =
        Store::open_to_examine(&path).unwrap().salvage(&copy, "standard", |_| true, at(NOW));
    assert!(refusal.unwrap_err().to_string().contains("list of tables is lost"));
}

#[test]
fn salvage_names_every_reading_while_a_gateway_adds_and_deletes_sensors() {
    // Retention takes the reading "old" with its name, and another arrives.
    for (name, is_before_readings) in [("new", true), ("new", false), ("old", true)] {
        let folder = tempfile::tempdir().unwrap();
        let (mut store, path) = on_disk(folder.path());
        ask(&mut store, NOW, batch(A, 1, 0, 0, vec![reading("old", Value::Integer(1), None)]));
        let mut change = Some(format!(
            "UPDATE readings SET id = 2, number = 1, sensor = 2;
             UPDATE sensors SET id = 2, name = '{name}';
             UPDATE blocks SET last_reading = 2"
        ));
        let next = if is_before_readings { "readings" } else { "replaced_credentials" };
        let served = meddled_with(&path, move |sql| {
            if sql == format!("SELECT count(*) FROM {next}") {
                change.take().inspect(|change| spoil(&store, change));
            }
        });
        let copy = empty_file(folder.path(), "salvaged.db");
        let report = served.salvage(&copy, "standard", |_| true, at(NOW)).unwrap();
        let copy = Store::open(&copy).unwrap();
        assert_eq!(crate::store::sensors::last_id(&copy.db), Ok(2));
        let [saved] = &fetch(&copy, ReadingQuery::default())[..] else {
            panic!("{report:?}");
        };
        assert_eq!(saved.name, if is_before_readings { name } else { "old" });
        assert_eq!(report.missing, [""; 0]);
        assert_eq!(ids(&served), [2]);
    }
}

#[test]
fn salvage_warns_of_old_manifests_whenever_a_credential_is_forgotten() {
    type Damage = fn(&Path);
    let damages: [(Damage, bool); 6] = [
        (|path| zero(path, "name = 'devices'"), false),
        (|path| zero(path, "name IN ('devices', 'sqlite_autoindex_devices_2')"), true),
        (|path| zero(path, "name = 'replaced_credentials'"), true),
        (
            |path| {
                spoil(
                    &Store::open(path).unwrap(),
                    "UPDATE replaced_credentials SET id = substr(id, 2)",
                )
            },
            true,
        ),
        // A row's header says that its id is text, which the copy refuses.
        (|path| patch_replaced(path, |page| page[PAGE as usize - 17] += 1), true),
        // The page's header says that it has one row, and a scan meets no error.
        (|path| patch_replaced(path, |page| page[4] = 1), true),
    ];
    for (case, (damage, is_forgotten)) in damages.into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let (mut store, path) = on_disk(folder.path());
        store.enrol(&[enrolment("a", 3), enrolment("b", 4)], true, at(NOW)).unwrap();
        fill(&mut store, 10);
        drop(store);
        damage(&path);
        let (_, report) = salvaged(&Store::open_to_examine(&path).unwrap(), folder.path());
        let warns = report.missing.iter().any(|it| it.contains("old manifest"));
        assert_eq!(warns, is_forgotten, "{case}: {report:?}");
    }
}

fn patch_replaced(path: &Path, patch: fn(&mut [u8])) {
    let sql = "SELECT rootpage FROM sqlite_schema WHERE name = 'replaced_credentials'";
    let page: usize = Store::open_to_examine(path).unwrap().db.value(sql, ()).unwrap();
    let mut bytes = fs::read(path).unwrap();
    patch(bytes.chunks_mut(PAGE as usize).nth(page - 1).unwrap());
    fs::write(path, bytes).unwrap();
}
