//! The store on disk as it grows, beside a bare table in the same run. `docs/performance.md` has
//! the command and the figures.

use std::time::{Duration, Instant};

use rusqlite::Connection;
use rustix::time::{ClockId, clock_gettime};

use super::*;
use crate::store::Pruned;

const DEVICES: u64 = 10_000;
const PER_COMMIT: u64 = 1000;
const LARGE: u64 = 10_000_000;
const ROUNDS: usize = 300;

/// A fleet whose devices report in turn, in a scattered order.
struct Fleet {
    store: Store,
    first_device: u64,
    stored: u64,
}

impl Fleet {
    fn new(folder: &Path, name: &str) -> Self {
        let path = folder.join(name);
        std::fs::write(&path, "").unwrap();
        Store::create(&path).unwrap();
        Self::enrol(Store::open(&path).unwrap(), 0)
    }

    fn enrol(mut store: Store, first_device: u64) -> Self {
        let one = |n: u64| Enrolment {
            id: DeviceId(u128::from(n).to_le_bytes()),
            ..enrolment(&n.to_string(), 0)
        };
        let all: Vec<_> = (first_device..first_device + DEVICES).map(one).collect();
        store.enrol(&all, false, at(NOW)).unwrap();
        Self { store, first_device, stored: 0 }
    }

    /// Ten million readings take ten days.
    fn now(&self) -> i64 {
        NOW + (self.stored * 10 * DAY as u64 / LARGE) as i64
    }

    /// Commits `count` jobs of one reading each.
    fn commit(&mut self, count: u64) -> Cost {
        let now = self.now();
        let job = |n: u64| {
            let device = DeviceRow((self.first_device + n * 7919 % DEVICES) as i64 + 1);
            let number = n / DEVICES;
            let one = reading("temperature", Value::Float(n as f64 / 7.0), Some(now));
            let query = batch(device, u64::MAX / 3, number, number, vec![one]);
            super::job(now, query)
        };
        let jobs: Vec<_> = (self.stored..self.stored + count).map(job).collect();
        self.stored += count;
        timed(|| drop(self.store.execute(&jobs)))
    }
}

#[derive(Debug)]
struct Cost {
    wall: Duration,
    cpu: Duration,
}

fn timed(work: impl FnOnce()) -> Cost {
    let cpu = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let start = (Instant::now(), cpu());
    work();
    Cost { wall: start.0.elapsed(), cpu: cpu() - start.1 }
}

fn append_bare(db: &mut Connection) {
    let transaction = db.transaction().unwrap();
    for n in 0..PER_COMMIT {
        let row = (n, 1, n as f64 / 7.0, NOW, NOW, i64::MAX, n);
        let insert = transaction.prepare_cached("INSERT INTO bare VALUES (?, ?, ?, ?, ?, ?, ?)");
        insert.unwrap().execute(row).unwrap();
    }
    transaction.commit().unwrap();
}

#[test]
#[ignore = "a benchmark, which writes 700 MB"]
fn ten_million_readings() {
    let folder = tempfile::tempdir().unwrap();
    let (mut empty, mut large) = (Fleet::new(folder.path(), "a"), Fleet::new(folder.path(), "b"));
    while large.stored < LARGE {
        large.commit(50 * PER_COMMIT);
    }
    assert_eq!(large.store.reading_count().unwrap(), LARGE);
    println!("bytes per reading: {}", large.store.size().unwrap() / LARGE);

    let mut bare = Connection::open(folder.path().join("bare")).unwrap();
    let schema = "PRAGMA journal_mode = WAL; CREATE TABLE bare (a, b, c, d, e, f, g)";
    bare.execute_batch(schema).unwrap();
    let round =
        |_| [timed(|| append_bare(&mut bare)), empty.commit(PER_COMMIT), large.commit(PER_COMMIT)];
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    for (column, name) in ["bare table", "empty store", "large store"].iter().enumerate() {
        let rate = |clock: fn(&Cost) -> Duration| {
            let total: Duration = rounds.iter().map(|round| clock(&round[column])).sum();
            (ROUNDS as u64 * PER_COMMIT) as f64 / total.as_secs_f64()
        };
        let (wall, cpu) = (rate(|cost| cost.wall), rate(|cost| cost.cpu));
        println!("{name}: {wall:.0} readings a second, {cpu:.0} a CPU second");
    }

    let reader = Store::open(&folder.path().join("b")).unwrap();
    for (device, name, since) in [(7, "last day", Some(at(large.now() - DAY))), (5007, "all", None)]
    {
        let query = ReadingQuery { device: Some(device.to_string()), since, ..Default::default() };
        let mut found = 0;
        let time = timed(|| found = fetch(&reader, query).len());
        println!("one device, {name}: {found} readings in {time:?}");
    }
}

/// The two setups take turns, so that both meet the same machine and the same tables.
#[cfg(feature = "postgres")]
#[test]
#[ignore = "a benchmark, for scripts/bench-gateway"]
fn one_gateway_and_two() {
    const TURNS: u64 = 10;
    const COMMITS: u64 = 30;
    let database = test_database().expect("FYBER_TEST_DATABASE is not set");
    let connect = || Store::shared(&database, Path::new(""));
    connect().install(&seeds(), None, || Ok(())).unwrap();
    let mut fleets = [0, DEVICES].map(|first_device| Fleet::enrol(connect(), first_device));
    let mut turn = |gateways: usize| {
        let start = Instant::now();
        std::thread::scope(|scope| {
            for fleet in &mut fleets[..gateways] {
                scope.spawn(|| (0..COMMITS).for_each(|_| _ = fleet.commit(PER_COMMIT)));
            }
        });
        start.elapsed()
    };
    turn(2);
    let (alone, together): (Vec<_>, Vec<_>) = (0..TURNS).map(|_| (turn(1), turn(2))).unzip();
    let each = TURNS * COMMITS * PER_COMMIT;
    assert_eq!(connect().reading_count().unwrap(), 3 * each + 2 * COMMITS * PER_COMMIT);
    let rate = |turns: Vec<Duration>| each as f64 / turns.iter().sum::<Duration>().as_secs_f64();
    println!(r#"{{"one_gateway":{:.0},"two_gateways":{:.0}}}"#, rate(alone), 2.0 * rate(together));
}

#[test]
#[ignore = "a benchmark"]
fn retention_beside_storing() {
    const READINGS: u64 = 500_000;
    let folder = tempfile::tempdir().unwrap();
    let mut fleet = Fleet::new(folder.path(), "a");
    let fill =
        |fleet: &mut Fleet| (0..READINGS / PER_COMMIT).map(|_| fleet.commit(PER_COMMIT).cpu).sum();
    let each = |cpu: Duration| cpu / READINGS as u32;
    println!("storing: {:?} of CPU time a reading", each(fill(&mut fleet)));
    let retention = shares::limit(fleet.store.size().unwrap());
    for job in ["counting", "counting and deleting"] {
        let (mut steps, mut goes_on) = (Vec::new(), true);
        while goes_on {
            let step = || goes_on = matches!(fleet.store.prune(&retention), Ok(Pruned::Some(_)));
            steps.push(timed(step).cpu);
        }
        let (longest, left) = (steps.iter().max().unwrap(), fleet.store.reading_count().unwrap());
        let cost = each(steps.iter().sum());
        println!("{job}: {cost:?} a reading, at most {longest:?} a step; {left} are left");
        if job == "counting" {
            fill(&mut fleet);
        }
    }
}

#[test]
#[ignore = "a benchmark, which writes 300 MB"]
fn a_hundred_thousand_devices() {
    let folder = tempfile::tempdir().unwrap();
    let Fleet { mut store, .. } = Fleet::new(folder.path(), "a");
    let one = |n: u64| {
        let key = |suite| NodeKey { suite, gateway_key: 1, public_key: vec![n as u8; 1216] };
        let id = DeviceId(u128::from(n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).to_be_bytes());
        let keys = vec![key(SUITE), key(Suite::RESERVE)];
        Enrolment { id, keys, ..enrolment(&n.to_string(), 0) }
    };
    let all: Vec<_> = (DEVICES..DEVICES + 100_000).map(one).collect();
    let mut measure =
        |job: &str, change: fn(&mut Store, &[Enrolment], &[&str]) -> crate::Result<()>| {
            let step = |some: &[Enrolment]| {
                let names: Vec<_> = some.iter().map(|it| it.name.as_str()).collect();
                timed(|| change(&mut store, some, &names).unwrap())
            };
            let steps: Vec<_> = all.chunks(256).map(step).collect();
            let total: Duration = steps.iter().map(|step| step.cpu).sum();
            let longest = |clock: fn(&Cost) -> Duration| steps.iter().map(clock).max().unwrap();
            let (cpu, wall) = (longest(|step| step.cpu), longest(|step| step.wall));
            println!(
                "{job}: {total:?} of CPU time; the longest step {cpu:?}, or {wall:?} of wall time"
            );
        };
    measure("import", |store, some, _| store.enrol(some, false, at(NOW)));
    measure("move", |store, _, names| store.move_devices(names, "high", |_| true, at(NOW)));
    measure("rotate", |store, _, names| store.rotate_node_keys(names, at(NOW)));
    println!("all changes at once: {:?}", timed(|| drop(store.changes().unwrap())));
    println!("a reload's survey: {:?}", timed(|| store.for_each_device(|_| ()).unwrap()));
}
