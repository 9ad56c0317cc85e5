//! A busy SQLite store puts off its rows of `activity`. It must behave as one that does not.

use super::upkeep::{empty_file, prune};
use super::*;
use crate::DeviceInfo;
use crate::store::Edition;

const DEVICES: usize = 700;

fn name(index: usize) -> String {
    format!("d{index:03}")
}

fn with_fleet(mut store: Store) -> Store {
    let one = |index: usize| Enrolment {
        id: DeviceId((index as u128).to_be_bytes()),
        ..enrolment(&name(index), 0)
    };
    store.enrol(&Vec::from_iter((0..DEVICES).map(one)), false, at(NOW)).unwrap();
    store
}

/// A store that gets large commits, beside one that gets the same jobs a few at a time.
struct Twins {
    folder: tempfile::TempDir,
    busy: Store,
    calm: Store,
    random: fastrand::Rng,
    /// Each device's stream, and the number of its next reading.
    nodes: Vec<(u64, u64)>,
    now: i64,
}

impl Twins {
    fn new(seed: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = empty_file(folder.path(), "fyber.db");
        Store::create(&path).unwrap();
        let [busy, calm] =
            [Store::open(&path), Store::in_memory()].map(|it| with_fleet(it.unwrap()));
        let (random, nodes) = (fastrand::Rng::with_seed(seed), vec![(1, 0); DEVICES]);
        let mut twins = Self { folder, busy, calm, random, nodes, now: NOW };
        (0..3).for_each(|_| twins.commit(600));
        assert!(is_unsettled(&twins.busy) && !is_unsettled(&twins.calm));
        twins
    }

    fn open(&self) -> Store {
        Store::open(&self.folder.path().join("fyber.db")).unwrap()
    }

    fn next_batch(&mut self) -> Batch {
        let index = self.random.usize(..DEVICES);
        let (node, count) = (&mut self.nodes[index], self.random.u64(1..3));
        let (stream, oldest, first) = match self.random.u8(..40) {
            0 => (node.0, 0, node.1.saturating_sub(1)),
            1 => (node.0, 0, node.1.saturating_sub(5)),
            2 => (node.0, node.1 + 3, node.1 + 3),
            3 => (node.0, 0, node.1 + 3),
            4 => (node.0 + 1, 0, 0),
            5 => (node.0 - 1, 0, self.random.u64(..3)),
            _ => (node.0, node.1, node.1),
        };
        if stream > node.0 || stream == node.0 && first <= node.1.max(oldest) {
            *node = (stream, (first + count).max(if stream == node.0 { node.1 } else { 0 }));
        }
        let address = SocketAddr::new(ADDRESS.ip(), self.random.u16(..));
        let device = DeviceRow(index as i64 + 1);
        Batch { device, address, ..numbered(stream, oldest, first..first + count) }
    }

    fn commit(&mut self, size: usize) {
        let jobs = Vec::from_iter((0..size).map(|_| {
            self.now += 1;
            let device = DeviceRow(self.random.i64(1..=DEVICES as i64));
            match self.random.u8(..50) {
                0 => job(self.now, Poll { device, address: ADDRESS, result: None, fetch: false }),
                1 => job(
                    self.now,
                    Describe { device, firmware: "1".into(), interval_seconds: Some(900) },
                ),
                _ => job(self.now, self.next_batch()),
            }
        }));
        let expected = Vec::from_iter(jobs.chunks(200).flat_map(|few| self.calm.execute(few)));
        assert_eq!(format!("{:?}", self.busy.execute(&jobs)), format!("{expected:?}"));
    }

    /// Addresses are the one thing that may lag.
    #[track_caller]
    fn assert_shown_alike(&self, store: &Store) {
        let shown = |store: &Store| {
            let all = store.devices(at(self.now)).unwrap().into_iter();
            Vec::from_iter(all.map(|it| DeviceInfo { address: None, ..it }))
        };
        let expected = shown(&self.calm);
        assert_eq!(shown(store), expected);
        let one = store.device(&expected[9].name, at(self.now)).unwrap().info;
        assert_eq!(DeviceInfo { address: None, ..one }, expected[9]);
        let slices = store.changed_slices(Edition::default()).unwrap().0.into_iter();
        let groups = slices.flat_map(|number| store.slice(number, at(self.now)).unwrap().groups);
        let readings: u64 = expected.iter().map(|it| it.readings).sum();
        assert_eq!(groups.map(|it| it.readings).sum::<u128>(), readings.into());
    }

    #[track_caller]
    fn assert_settled_alike(&self, store: &Store) {
        let sql = "SELECT json_array(device, last_seen, stored, lost, streams, stream, next) FROM activity";
        assert_eq!(texts(store, sql), texts(&self.calm, sql));
        assert!(!is_unsettled(store));
    }
}

fn is_unsettled(store: &Store) -> bool {
    store.db.value("SELECT count(*) FROM unsettled", ()).unwrap()
}

#[test]
fn crashes_failures_and_other_writers_change_no_answer() {
    let mut twins = Twins::new(1);
    for step in 0..60 {
        match twins.random.u8(..12) {
            0 => twins.busy = twins.open(),
            1 => drop(twins.busy.changes().unwrap()),
            2 => {
                let (other, size) = (twins.open(), twins.random.usize(1..600));
                let first = std::mem::replace(&mut twins.busy, other);
                twins.commit(size);
                twins.busy = first;
            }
            3 => {
                let (before, refuse) = (twins.nodes.clone(), "BEFORE UPDATE ON blocks");
                let trigger =
                    format!("CREATE TRIGGER fail {refuse} BEGIN SELECT abs(1 << 63); END");
                spoil(&twins.busy, &trigger);
                let batches = Vec::from_iter((0..400).map(|_| twins.next_batch()));
                assert!(ask_all(&mut twins.busy, twins.now, batches).iter().all(Result::is_err));
                spoil(&twins.busy, "DROP TRIGGER fail");
                twins.nodes = before;
            }
            4 => twins.commit(20),
            _ => twins.commit(400),
        }
        if step % 6 == 0 {
            twins.assert_shown_alike(&twins.open());
        }
    }
    twins.busy.settle().unwrap();
    twins.assert_settled_alike(&twins.busy);
    let sql = "SELECT json_array(device, stream, number, received) FROM readings ORDER BY 1";
    assert_eq!(texts(&twins.busy, sql), texts(&twins.calm, sql));
}

#[test]
fn the_tail_stays_short_and_ends_with_the_load() {
    let mut twins = Twins::new(2);
    let start =
        |it: &Twins| it.busy.db.value::<u64>("SELECT last_counted FROM unsettled", ()).unwrap();
    let first = start(&twins);
    (0..105).for_each(|_| twins.commit(300));
    assert!(start(&twins) > first);
    twins.assert_shown_alike(&twins.open());

    (0..9).for_each(|_| drop(twins.busy.changes().unwrap()));
    twins.assert_settled_alike(&twins.busy);
    assert_eq!(twins.busy.devices(at(NOW)).unwrap(), twins.calm.devices(at(NOW)).unwrap());
}

#[test]
fn a_crash_in_the_middle_of_a_round_changes_no_answer() {
    let mut twins = Twins::new(7);
    let lags = |twins: &Twins, page: i64| {
        let sql = "SELECT sum(stored) FROM activity WHERE device / 128 = ?";
        twins.busy.db.value::<u64>(sql, [page]) != twins.calm.db.value(sql, [page])
    };
    for _ in 0..100 {
        if lags(&twins, 2) {
            twins.commit(300);
        }
    }
    assert!(!lags(&twins, 2) && lags(&twins, 4));
    twins.busy = twins.open();
    twins.assert_shown_alike(&twins.busy);
    twins.commit(300);
    twins.busy.settle().unwrap();
    twins.assert_settled_alike(&twins.busy);
}

#[test]
fn a_restart_a_backup_and_a_salvage_settle_the_tail() {
    let twins = Twins::new(3);
    let [backup, salvaged] = ["backup", "salvaged"].map(|it| empty_file(twins.folder.path(), it));
    twins.open().back_up(&backup, at(NOW), None).unwrap();
    twins.assert_settled_alike(&Store::open(&backup).unwrap());
    twins.open().salvage(&salvaged, "standard", |_| true, at(NOW)).unwrap();
    twins.assert_settled_alike(&Store::open(&salvaged).unwrap());

    let mut restarted = twins.open();
    restarted.changes().unwrap();
    twins.assert_settled_alike(&restarted);
}

#[test]
fn readings_that_retention_deletes_still_count_after_a_crash() {
    let mut twins = Twins::new(4);
    twins.busy.age(Duration::from_secs(1)).unwrap();
    twins.busy.age(Duration::from_secs(3600)).unwrap();
    prune(
        &mut twins.busy,
        crate::Retention { max_age: Some(Duration::from_secs(60)), ..Default::default() },
    );
    assert_eq!(twins.busy.reading_count().unwrap(), 0);
    twins.busy = twins.open();
    twins.commit(400);
    twins.assert_shown_alike(&twins.busy);
}

#[test]
fn a_device_that_is_erased_meanwhile_gets_no_more_readings() {
    let mut twins = Twins::new(5);
    let (mut operator, (stream, next)) = (twins.open(), twins.nodes[0]);
    operator.revoke(&[&name(0)], at(NOW)).unwrap();
    operator.erase(&[A], i64::MAX, at(NOW)).unwrap();
    let batches = (next..next + 300).map(|number| numbered(stream, 0, number..number + 1));
    assert!(ask_all(&mut twins.busy, twins.now, batches).iter().all(Result::is_err));
}

#[test]
fn a_device_is_taken_for_silent_if_it_is_and_not_if_its_row_lags() {
    let mut store = with_fleet(Store::in_memory().unwrap());
    let all = || (1..=DEVICES as i64).map(DeviceRow);
    let describe = |device| Describe { device, firmware: "1".into(), interval_seconds: Some(1) };
    ask_all(&mut store, NOW, all().map(describe));
    let rollout = "INSERT INTO rollouts VALUES ('2', 'paused', NULL, 0, 0, 9, 9, 9, 2000);
        INSERT INTO updates (device, version, state, since) SELECT id, '2', 'installing', 0 FROM devices";
    spoil(&store, rollout);
    let mut silent_in_rollout = 0;
    // The tail begins where the last round did, so it takes two to pass the first seconds.
    for second in 0..210 {
        let now = NOW + 1000 * second as i64;
        let speaking = all().filter(|&device| device != A || second == 0);
        let batch = |device| Batch { device, ..numbered(1, 0, second..second + 1) };
        ask_all(&mut store, now, speaking.map(batch));
        store.changes().unwrap();
        silent_in_rollout = store.rollout("2", at(now)).unwrap().silent;
        assert!(silent_in_rollout <= 1);
    }
    assert!(is_unsettled(&store));
    assert_eq!(silent_in_rollout, 1);
    let overdue = "SELECT name FROM devices WHERE id IN (SELECT device FROM overdue)";
    assert_eq!(texts(&store, overdue), [name(0)]);
    assert_eq!(texts(&store, "SELECT detail FROM event_log WHERE kind = 'overdue'").len(), 1);
}

#[test]
fn damaged_rows_in_the_tail_stop_no_other_device() {
    let mut twins = Twins::new(6);
    let damage =
        "UPDATE readings SET number = iif(id % 2, -5, 9223372036854775807) WHERE device = 1;
                  UPDATE activity SET stored = 9223372036854775807 WHERE device > 350";
    spoil(&twins.busy, damage);
    twins.busy = twins.open();
    assert_eq!(twins.busy.devices(at(NOW)).unwrap().len(), DEVICES);
    let (stream, next) = twins.nodes[1];
    let batch = Batch { device: B, ..numbered(stream, 0, next..next + 1) };
    assert_eq!(ask(&mut twins.busy, NOW, batch), next + 1);
}
