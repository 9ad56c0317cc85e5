//! What only a database that several gateways share can get wrong.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, scope};
use std::time::{Duration, Instant};

use super::*;
use crate::store::sql::{Access, Cell, Db};
use crate::store::{activity, copy, shared};
use crate::{Error, Retention};

const HOUR: Duration = Duration::from_secs(3600);

fn empty() -> Store {
    Store::shared(&test_database().expect("FYBER_TEST_DATABASE is not set"), Path::new(""))
}

/// Unlike the other tests of the store, these must not fall back on SQLite.
fn blank() -> Store {
    assert!(test_database().is_some(), "FYBER_TEST_DATABASE is not set");
    super::blank()
}

fn store() -> Store {
    with_devices(blank())
}

/// Another gateway's handle on the same store.
fn beside(store: &Store) -> Store {
    let mut other = Store::shared(store.database().unwrap(), Path::new(""));
    other.start_watching().unwrap();
    other
}

fn pair() -> [Store; 2] {
    let store = store();
    [beside(&store), store]
}

fn ids(store: &Store) -> Vec<u64> {
    fetch(store, ReadingQuery::default()).iter().map(|reading| reading.id).collect()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn batches_that_reach_two_gateways_at_once_are_stored_once() {
    let (start, [first, second]) = (Barrier::new(2), pair());
    let reader = beside(&first);
    let send = |mut store: Store, order: [DeviceRow; 2]| {
        for number in 0..100 {
            let one = |device| {
                let name = format!("sensor {number}");
                batch(
                    device,
                    number / 10,
                    0,
                    number % 10,
                    vec![reading(&name, Value::Integer(1), None)],
                )
            };
            start.wait();
            let answers = ask_all(&mut store, NOW, order.map(one));
            // Not a panic, which would leave the other at the barrier.
            if !answers.iter().all(|it| *it == Ok(number % 10 + 1)) {
                store.suspension =
                    store.outage().map(str::to_owned).or(Some("wrong answer".into()));
            }
        }
        store.suspension.take()
    };
    let faults = scope(|scope| {
        [scope.spawn(|| send(first, [A, B])), scope.spawn(|| send(second, [B, A]))]
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(faults, [None, None]);
    assert_eq!(ids(&reader), Vec::from_iter(1..=200));
    assert_eq!(reader.device("a", at(NOW)).unwrap().info.readings, 100);
}

/// Runs `late`, whose commit is held up while it has written to `table` for `a`. Meanwhile it
/// starts `prompt`, and runs `look` once that has finished or has to wait.
fn with_late_commit(
    (table, column): (&str, &str),
    [mut first, mut second]: [Store; 2],
    late: impl FnOnce(&mut Store) + Send,
    prompt: impl FnOnce(&mut Store) + Send,
    look: impl FnOnce(),
) {
    let gate = &beside(&first).db;
    let key = "'readings'::regclass::oid::bigint";
    gate.script(&format!(
        "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN PERFORM pg_advisory_xact_lock({}); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER hold AFTER INSERT OR UPDATE ON {table} INITIALLY DEFERRED
             FOR EACH ROW WHEN (NEW.{column} = 1) EXECUTE FUNCTION hold();
         SELECT pg_advisory_lock({key})",
        key.replace('\'', "''")
    ))
    .unwrap();
    let pid = |store: &Store| store.db.value::<i64>("SELECT pg_backend_pid()::bigint", ()).unwrap();
    let pids = [pid(&first), pid(&second)];
    let wait_for = |pid: i64, has_finished: &dyn Fn() -> bool| {
        let sql = "SELECT cardinality(pg_blocking_pids(CAST(? AS BIGINT)::integer)) > 0";
        while !gate.value::<bool>(sql, [pid]).unwrap() && !has_finished() {
            thread::sleep(Duration::from_millis(5));
        }
    };
    scope(|scope| {
        let late = scope.spawn(move || late(&mut first));
        wait_for(pids[0], &|| late.is_finished());
        let prompt = scope.spawn(move || prompt(&mut second));
        wait_for(pids[1], &|| prompt.is_finished());
        assert!(!late.is_finished());
        look();
        gate.script("SELECT pg_advisory_unlock_all()").unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cursor_skips_no_reading_that_commits_late() {
    let mut stores = pair();
    let one =
        |device, number| batch(device, 1, 0, number, vec![reading("n", Value::Integer(1), None)]);
    ask(&mut stores[0], NOW, one(B, 0));
    let (reader, mut query, mut seen) = (beside(&stores[0]), ReadingQuery::default(), Vec::new());
    let mut follow = || {
        let page = reader.readings(&query).unwrap();
        seen.extend(page.readings.into_iter().map(|reading| reading.device));
        query.after = page.cursor;
    };
    with_late_commit(
        ("readings", "device"),
        stores,
        |store| assert_eq!(ask(store, NOW, one(A, 0)), 1),
        |store| assert_eq!(ask(store, NOW, one(B, 1)), 2),
        &mut follow,
    );
    follow();
    assert_eq!(seen, ["b", "a", "b"]);
}

/// Two gateways that both know the sensor of [`numbered`], and so reserve their ids.
fn acquainted_pair() -> [Store; 2] {
    let mut stores = pair();
    for (store, number) in stores.iter_mut().zip(0..) {
        ask(store, NOW, Batch { device: B, ..numbered(1, 0, number..number + 1) });
    }
    stores
}

#[test]
#[ignore = "needs PostgreSQL"]
fn gateways_insert_side_by_side_and_commit_in_order() {
    let stores = acquainted_pair();
    let reader = beside(&stores[0]);
    let inserting = "SELECT count(*) FROM pg_locks
                     WHERE relation = 'readings'::regclass AND mode = 'RowExclusiveLock'";
    with_late_commit(
        ("readings", "device"),
        stores,
        |store| assert_eq!(ask(store, NOW, numbered(1, 0, 0..9000)), 9000),
        |store| assert_eq!(ask(store, NOW, Batch { device: B, ..numbered(1, 0, 2..5) }), 5),
        || assert_eq!((reader.db.value(inserting, ()), ids(&reader)), (Ok(2_u64), vec![1, 2])),
    );
    assert_eq!(ids(&reader), Vec::from_iter(1..=9005));
    assert_eq!(fetch(&reader, ReadingQuery::default())[9002].device, "b");
    assert_eq!(crate::store::check::examine(&reader.db).unwrap().problems, [""; 0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn ids_that_a_failed_commit_had_reserved_leave_no_gap() {
    let stores = acquainted_pair();
    let mut reader = beside(&stores[0]);
    let kill = "SELECT count(pg_terminate_backend(pid)) FROM pg_locks
                WHERE locktype = 'advisory' AND NOT granted AND objid = 'readings'::regclass";
    with_late_commit(
        ("readings", "device"),
        stores,
        |store| assert_eq!(try_ask(store, NOW, numbered(1, 0, 0..7)), Err(Failed)),
        |store| assert_eq!(ask(store, NOW, Batch { device: B, ..numbered(1, 0, 2..5) }), 5),
        || assert_eq!(reader.db.value(kill, ()), Ok(1_u64)),
    );
    for number in 5..7 {
        ask(&mut reader, NOW, Batch { device: B, ..numbered(1, 0, number..number + 1) });
    }
    assert_eq!(ids(&reader), Vec::from_iter(1..=7));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_misses_no_revocation_that_commits_late() {
    let stores = pair();
    let (mut server, mut seen) = (beside(&stores[0]), Vec::new());
    let mut watch = || seen.extend(server.changes().unwrap().into_iter().map(|it| it.0.row));
    with_late_commit(
        ("devices", "id"),
        stores,
        |store| store.revoke(&["a"], at(NOW)).unwrap(),
        |store| store.revoke(&["b"], at(NOW)).unwrap(),
        &mut watch,
    );
    watch();
    assert_eq!(seen, [A, B]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_frozen_gateway_loses_its_locks_and_commits_nothing() {
    let [frozen, mut other] = pair();
    let outcome = frozen.write(|db| {
        activity::lock(db, [A])?;
        db.change("UPDATE devices SET class = 'frozen' WHERE id = 1", ())?;
        assert_eq!(ask(&mut other, NOW, numbered(1, 0, 0..1)), 1);
        Ok(())
    });
    outcome.unwrap_err();
    assert_eq!(frozen.device("a", at(NOW)).unwrap().info.class, "standard");
}

/// A relay to the database that hangs up on its client when that commits while `cut` is set.
fn relay(database: &Database, cut: Arc<AtomicBool>) -> Database {
    let crate::config::Host { name: host, port, .. } = database.hosts()[0].clone();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let here = listener.local_addr().unwrap().to_string();
    let url = database.expose().replace(&format!("{host}:{port}"), &here);
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let mut server = TcpStream::connect((&*host, port)).unwrap();
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            // The server must not see an end before it has answered.
            thread::spawn(move || {
                let _ = std::io::copy(&mut from, &mut to);
                std::io::copy(&mut from, &mut std::io::sink())
            });
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                let commits = buffer[..length].windows(7).any(|bytes| bytes == b"COMMIT\0");
                if commits && cut.swap(false, Ordering::SeqCst) {
                    client.shutdown(Shutdown::Both).unwrap();
                }
                server.write_all(&buffer[..length]).unwrap();
            }
            let _ = server.shutdown(Shutdown::Write);
        }
    });
    format!("{url}&sslmode=disable").parse().unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_answer_is_lost_is_not_acknowledged_and_not_repeated() {
    let (direct, cut) = (store(), Arc::new(AtomicBool::new(true)));
    let mut store = Store::shared(&relay(direct.database().unwrap(), cut.clone()), Path::new(""));
    store.start_watching().unwrap();
    assert_eq!(try_ask(&mut store, NOW, numbered(1, 0, 0..3)), Err(Failed));
    let start = Instant::now();
    while direct.reading_count().unwrap() < 3 {
        assert!(start.elapsed() < Duration::from_secs(60));
    }
    assert!(store.outage().is_some());
    store.changes().unwrap();
    assert_eq!(store.outage(), None);
    assert_eq!(ask(&mut store, NOW, numbered(1, 0, 0..4)), 4);
    assert_eq!(ids(&direct), [1, 2, 3, 4]);

    cut.store(true, Ordering::SeqCst);
    let queued = store.queue_command("a", order(1, b"x", HOUR, None), at(NOW));
    assert!(matches!(queued, Err(Error::InDoubt { .. })));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn commits_are_durable_whatever_the_default() {
    let url = empty().database().unwrap().expose().to_owned();
    for (default, ours) in [("off", "on"), ("remote_apply", "remote_apply")] {
        let database = format!("{url}&options=-csynchronous_commit%3D{default}").parse().unwrap();
        let db = &Store::shared(&database, Path::new("")).db;
        assert_eq!(db.value("SHOW synchronous_commit", ()), Ok(ours.to_owned()));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_gateways_do_not_age_readings_twice_as_fast() {
    let retention = Retention { max_age: Some(10 * HOUR), max_size: None };
    let mut stores = pair();
    ask(&mut stores[0], NOW, numbered(1, 0, 0..1));
    let hours = (1..20).find(|_| {
        stores.iter_mut().for_each(|store| store.age(HOUR).unwrap());
        upkeep::prune(&mut stores[1], retention);
        stores[1].reading_count().unwrap() == 0
    });
    assert_eq!(hours, Some(11));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_name_that_one_gateway_deletes_is_not_used_by_another() {
    let by_age = Retention { max_age: Some(HOUR), max_size: None };
    let [mut first, mut second] = pair();
    shares::send(&mut first, A, 1, shares::plain);
    (0..2).for_each(|_| second.age(HOUR).unwrap());
    upkeep::prune(&mut second, by_age);
    assert_eq!(shares::rows(&second, "sensors"), 0);
    shares::send(&mut second, B, 1, shares::newly_named);
    shares::send(&mut first, A, 1, shares::plain);
    assert_eq!(fetch(&first, ReadingQuery::default())[1].name, "t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_name_stays_for_a_reading_that_commits_late() {
    let by_age = Retention { max_age: Some(HOUR), max_size: None };
    let mut stores = pair();
    shares::send(&mut stores[0], A, 1, shares::plain);
    (0..2).for_each(|_| stores[1].age(HOUR).unwrap());
    assert_eq!(stores[1].prune(&by_age).unwrap(), crate::store::Pruned::Some(1));
    let reader = beside(&stores[0]);
    with_late_commit(
        ("readings", "device"),
        stores,
        |store| shares::send(store, A, 1, shares::plain),
        |store| assert!(store.prune(&by_age).is_ok()),
        || (),
    );
    assert_eq!(fetch(&reader, ReadingQuery::default())[0].name, "t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_gateways_that_store_and_delete_at_once_keep_one_tally() {
    let [first, second] = pair();
    let mut reader = beside(&first);
    let work = |mut store: Store, device, make: fn(u64) -> NewReading| {
        for _ in 0..20 {
            shares::send(&mut store, device, 1000, make);
            upkeep::prune(&mut store, shares::limit(3_000_000));
        }
    };
    scope(|scope| {
        scope.spawn(|| work(first, A, shares::plain));
        scope.spawn(|| work(second, B, shares::newly_named));
    });
    shares::assert_consistent(&reader);
    // If the heavy readings came last, they are spared, and the store may stay too large.
    shares::send(&mut reader, A, 8192, shares::plain);
    upkeep::prune(&mut reader, shares::limit(3_000_000));
    assert!(reader.reading_count().unwrap() < 17_000);
    shares::assert_consistent(&reader);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_many_that_create_the_store_at_once_one_does() {
    let database = empty().database().unwrap().clone();
    let install = || Store::shared(&database, Path::new("")).install(&seeds(), None, || Ok(()));
    let threads = scope(|scope| [(); 4].map(|()| scope.spawn(install)).map(|it| it.join()));
    let made = threads.into_iter().map(|outcome| outcome.unwrap().unwrap());
    assert_eq!(made.filter(|&made| made).count(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn migrations_apply_all_or_none_and_stop_older_programs() {
    let [mut old, new] = pair();
    let migrate =
        |steps: &[&str]| new.db.transaction(Access::Setup, |db| shared::migrate(db, steps));
    migrate(&["applied", "applied", "CREATE TABLE two ()", "nonsense"]).unwrap_err();
    assert!(old.is_installed().unwrap());
    (0..2).for_each(|_| migrate(&["applied", "applied", "CREATE TABLE two ()"]).unwrap());

    assert!(matches!(old.is_installed(), Err(Error::NewerFormat { found: 3, .. })));
    assert_eq!(try_ask(&mut old, NOW, numbered(1, 0, 0..1)), Err(Failed));
    assert!(old.outage().unwrap().contains("upgrade fyber"));
    assert_eq!(old.db.value("SELECT count(*) FROM readings", ()), Ok(0_u64));
}

/// A store with all that version 1 could hold, and a value of every type.
fn filled(store: Store) -> Store {
    let mut store = with_devices(store);
    store.enrol(&[enrolment("b", 3)], true, at(NOW)).unwrap();
    ask(&mut store, NOW, full(resume(0, None), 1, 0, Some(7)));
    let values = readings::awkward_values().into_iter();
    let all = values.map(|value| reading("x", value, Some(NOW))).collect();
    ask(&mut store, NOW, numbered(1, 0, 0..2));
    store.prune(&Retention { max_age: None, max_size: Some(1) }).unwrap();
    ask(&mut store, NOW, batch(A, u64::MAX, 0, 0, all));
    for id in 1..=2 {
        let key = format!("key\0{id}");
        store.queue_command("a", order(id, &[id], HOUR, Some(&key)), at(NOW)).unwrap();
    }
    ask(&mut store, NOW, Poll { device: A, address: ADDRESS, result: None, fetch: true });
    store.age(HOUR).unwrap();
    store.hold_cursor(Log::Readings, "mqtt", 2, HOUR).unwrap();
    store.update_newest().unwrap();
    store
}

/// Every row of every table. Debug tells -0.0 from 0.0.
fn contents(db: &Db) -> Vec<(String, Vec<String>)> {
    let tables = copy::tables(&Store::in_memory().unwrap().db).unwrap();
    let rows = |table: copy::Table| {
        let cells = |row: &dyn crate::store::sql::Row| {
            let cells: Vec<Cell<'_>> = (0..).map_while(|at| row.cell(at)).collect();
            Ok(format!("{cells:?}"))
        };
        let mut rows = db.all(&format!("SELECT * FROM {}", table.name), (), cells).unwrap();
        rows.sort();
        (table.name, rows)
    };
    tables.into_iter().map(rows).collect()
}

/// A row for each table of updates and of fleet management, with no null where a value can be.
const MANAGEMENT: &str = "
    INSERT INTO images VALUES (x'01', 'board', '2', x'02', 3, x'04', x'05', x'06', x'07', 8, 1);
    INSERT INTO image_chunks VALUES (x'01', 0, x'00ff00');
    INSERT INTO rollouts VALUES ('2', 'paused', 'why', 1, 2, 3, 4, 5, 6);
    INSERT INTO rollout_tags VALUES ('2', 'site=02', 'class', 50);
    INSERT INTO updates VALUES (1, '2', 'waiting', 'why', 1, 2, 'board', x'03', 4, x'05', 6, 7, 8);
    INSERT INTO erased_devices VALUES (9, 1, 2);
    INSERT INTO retractions VALUES ('old', 'x');
    INSERT INTO refused_messages VALUES ('readings', 1, 2, 'NotAuthorized');
    INSERT INTO mqtt_session VALUES ('fyber', 1);
    INSERT INTO mqtt_replays VALUES (1);
    INSERT INTO tags VALUES (1, 'site', '02');
    INSERT INTO settings VALUES ('', 'a', 1, NULL, NULL, NULL, 2, 3, 0),
        ('', 'b', NULL, -0.0, NULL, NULL, 4, 5, 0), ('', 'c', NULL, NULL, 1, NULL, 6, 7, 0),
        ('1', 'd', NULL, NULL, NULL, 'text', 8, 4294967295, 9);
    INSERT INTO setting_states VALUES (1, 4294967295, 1, 'why', 2);
    INSERT INTO event_cursors VALUES ('webhook:a', 1, 2);
    INSERT INTO overdue VALUES (1, 2);
    INSERT INTO webhooks VALUES ('a', 'events', 1, 1);
    INSERT INTO tokens VALUES ('ci', x'01', 1, 'site=02', 'erase', 2);";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_and_a_backup_carry_every_row() {
    let mut local = filled(Store::in_memory().unwrap());
    ask(&mut local, NOW, numbered(2, 0, 0..9000));
    ask(&mut local, NOW, NoteReset { device: A, boot: 1, cause: ResetCause::Fault { at: 2 } });
    local.db.script(MANAGEMENT).unwrap();
    let before = contents(&local.db);
    let unused = before.iter().filter(|(_, rows)| rows.is_empty()).map(|(table, _)| table);
    assert_eq!(Vec::from_iter(unused), ["unsettled"]);
    let lag = "UPDATE activity SET stored = stored - 9, next = next - 9 WHERE device = 1;
               INSERT INTO unsettled VALUES (0)";
    local.db.script(lag).unwrap();
    let shared = empty();
    assert!(shared.install(&seeds(), Some(&local), || Ok(())).unwrap());
    assert!(contents(&shared.db) == before);

    let backups = [&local, &shared].map(|store| store.back_up_in_memory(at(NOW)).unwrap());
    assert!(contents(&backups[0].db) == contents(&backups[1].db));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_that_fails_leaves_nothing() {
    let (local, shared) = (filled(Store::in_memory().unwrap()), empty());
    local.db.script("UPDATE readings SET float_value = 'damaged' WHERE id = 9").unwrap();
    shared.install(&seeds(), Some(&local), || panic!()).unwrap_err();
    assert!(!shared.is_installed().unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn both_databases_do_the_same() {
    let shared = filled(blank());
    assert_eq!(contents(&shared.db), contents(&filled(Store::in_memory().unwrap()).db));
}

/// The file is `pg_dump --inserts` of [`filled`] at version 1, and must never change.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_of_version_1_opens_whole() {
    let mut store = Store::shared(&database_of_version_1(), Path::new(""));
    assert!(store.is_installed().unwrap());
    assert!(store.agree_on(seeds(), false).unwrap().is_same(&seeds()));

    let mut twin = filled(Store::in_memory().unwrap());
    let [found, expected] = [&mut store, &mut twin].map(|store| {
        let ticket = ask(store, NOW, FindTicket(TicketId([7; 8]))).unwrap().ticket.unwrap();
        let positions = ask_all(store, NOW, [numbered(1, 0, 0..3), numbered(u64::MAX, 0, 0..1)]);
        let devices = ["a", "b"].map(|name| store.device(name, at(NOW)).unwrap());
        let (readings, newest) = (fetch(store, ReadingQuery::default()), store.newest("a"));
        let commands = store.unpublished_commands(at(NOW), 9);
        let rest = (store.cursor(Log::Readings, "mqtt"), store.was_replaced(DeviceId([2; 16])));
        format!(
            "{:?}",
            (ticket.secret.expose(), positions, devices, readings, newest, commands, rest)
        )
    });
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_handle_leads_and_one_that_has_lost_the_lead_can_do_nothing() {
    let [mut first, mut second] = pair();
    assert!(
        first.lead(crate::store::Role::Mqtt).unwrap()
            && !second.lead(crate::store::Role::Mqtt).unwrap()
    );
    let pid: i64 = first.db.value("SELECT pg_backend_pid()::bigint", ()).unwrap();
    second.db.script(&format!("SELECT pg_terminate_backend({pid}, 60000)")).unwrap();
    assert!(second.lead(crate::store::Role::Mqtt).unwrap());
    for _ in 0..2 {
        first.queue_command("a", order(1, b"x", HOUR, None), at(NOW)).unwrap_err();
    }
    first.resign();
    assert!(!first.lead(crate::store::Role::Mqtt).unwrap());
    assert_eq!(first.commands(&Default::default(), at(NOW)).unwrap(), []);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_store_can_be_used_and_dropped_within_a_runtime() {
    let count = crate::sys::runtime().unwrap().block_on(async { store().reading_count() });
    assert_eq!(count.unwrap(), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copy_that_has_been_used_since_the_move_is_noticed() {
    let twin = || filled(Store::in_memory().unwrap());
    let mut shared = empty();
    // An emptier copy of the folder has been there first.
    assert!(shared.install(&seeds(), None, || Ok(())).unwrap());
    assert!(shared.install(&seeds(), Some(&twin()), || Ok(())).unwrap());
    ask(&mut shared, NOW, numbered(2, 0, 0..9));
    (0..9).for_each(|_| shared.rotate_node_keys(&["a"], at(NOW)).unwrap());
    assert!(shared.has_all_of(&twin()).unwrap());

    let uses: [fn(&mut Store); _] = [
        |it| assert_eq!(ask(it, NOW, numbered(3, 0, 0..1)), 1),
        |it| it.revoke(&["b"], at(NOW)).unwrap(),
        |it| it.enrol(&[enrolment("c", 9)], false, at(NOW)).unwrap(),
        |it| drop(it.queue_command("b", order(9, b"x", HOUR, None), at(NOW))),
    ];
    for use_it in uses {
        let mut used = twin();
        use_it(&mut used);
        assert!(!shared.has_all_of(&used).unwrap());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn looking_with_a_newer_key_stops_no_gateway() {
    let (store, newer) = (store(), seeds().with(Secret::new(&[2; 32]), at(NOW)).unwrap());
    assert!(store.agree_on(newer.clone(), false).unwrap().is_same(&seeds()));
    assert!(store.agree_on(seeds(), true).is_ok());
    assert!(store.agree_on(newer.clone(), true).unwrap().is_same(&newer));
    assert!(matches!(store.agree_on(seeds(), true), Err(Error::MissingKey { id: 2, .. })));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_outage_lasts_while_writes_time_out_though_reads_work() {
    let [mut store, other] = pair();
    store.db.script("SET lock_timeout = '50ms'").unwrap();
    let blocked = other.write(|db| {
        db.script("SET LOCAL idle_in_transaction_session_timeout = 0")?;
        db.script("LOCK TABLE readings IN SHARE MODE")?;
        assert_eq!(try_ask(&mut store, NOW, numbered(1, 0, 0..1)), Err(Failed));
        assert!(store.changes().is_err() && store.outage().is_some());
        Ok(())
    });
    blocked.unwrap();
    store.db.script("SET lock_timeout = 0").unwrap();
    store.changes().unwrap();
    assert_eq!(store.outage(), None);
}
