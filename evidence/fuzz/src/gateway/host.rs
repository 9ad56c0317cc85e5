//! The core and its store, driven as the daemon drives them, and what must hold of both.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use fyber_fuzz::{Input, reach};
use fyber_gateway::core::{Change, Class, Core, DropReason, Job, Limits, Now, Path, Policy};
use fyber_gateway::core::{Report, Stats};
use fyber_gateway::{Config, Credential, Gateway, NewDevice, ReadingQuery, StoredReading, testing};
use fyber_gateway::{Suite, Timestamp, Value};
use fyber_proto::wire::piece::LinkLimits;
use fyber_proto::{Instant, MAX_TEXT, MIN_DATAGRAM, Reading, Secret, StreamId};

use crate::device::Device;

const NAMES: [&str; 3] = ["first", "second", "bystander"];
pub const CLASSES: [&str; 3] = ["constrained", "narrow", "other"];
/// 1 January 2027.
const EPOCH: i64 = 1_798_761_600_000;
const DAY: u64 = 86_400_000;

const HOLD_WORKERS: u8 = 1;
const HOLD_STORE: u8 = 2;
const HOLD_REPORTS: u8 = 4;

/// Where a device says that it is. No socket is ever opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(u8);

impl Address {
    pub const HOME: Self = Self(0);
    /// The devices can send from this one, but never see what goes there.
    const VICTIM: Self = Self(3);
    pub const ALL: [Self; 4] = [Self::HOME, Self(1), Self(2), Self::VICTIM];

    fn path(self) -> Path {
        let remote = SocketAddr::from(([192, 0, 2, self.0 / 2], self.0.into()));
        Path { remote, local: None, socket: 0 }
    }
}

enum News {
    /// With whether writes were failing at the time.
    Report(Report, bool),
    Change(Change),
}

pub struct Host {
    pub gateway: Gateway,
    core: Core,
    limits: Limits,
    now: Now,
    has_clock_jumped: bool,
    held: u8,
    are_writes_failing: bool,
    jobs: Vec<Job>,
    news: VecDeque<News>,
    /// The largest datagram that any device has said it can take.
    largest_allowed: usize,
    /// Three times what has come from the victim's address, less what has gone there.
    victim_credit: usize,
}

thread_local! {
    /// Copying a store and its keys is much quicker than enrolling again.
    static TEMPLATE: RefCell<(Gateway, Vec<Credential>)> = RefCell::new(enrol());
}

fn enrol() -> (Gateway, Vec<Credential>) {
    let mut config = Config::default();
    for (name, suite) in [(CLASSES[1], Suite::FYBER648), (CLASSES[2], Suite::MLKEM512)] {
        config.classes.insert(name.into(), Arc::new(Class::new([suite])));
    }
    config.classes.retain(|name, _| CLASSES.contains(&name.as_str()));
    config.default_class = CLASSES[0].into();
    let mut gateway = testing::gateway_in_memory(config, &Secret::default()).unwrap();
    testing::set_time(&mut gateway, Timestamp::from_unix_millis(EPOCH));
    let credentials = gateway.enrol(&NAMES.map(NewDevice::new)).unwrap();
    crate::updates::add_images(&mut gateway);
    (gateway, credentials)
}

impl Host {
    pub fn start(has_low_limits: bool) -> (Self, Vec<Device>) {
        let (gateway, credentials) = TEMPLATE.with_borrow_mut(|(template, credentials)| {
            (testing::backup_in_memory(template).unwrap(), credentials.clone())
        });
        let mut policy = gateway.policy().unwrap();
        let limits = &mut policy.limits;
        if has_low_limits {
            (limits.cookie_threshold, limits.handshakes) = (1, 2);
            (limits.jobs, limits.computations) = (3, 1);
        }
        let host = Self {
            gateway,
            limits: limits.clone(),
            core: Core::new(policy, Secret::default()),
            now: Now { monotonic: Instant::default(), unix_millis: EPOCH },
            has_clock_jumped: false,
            held: 0,
            are_writes_failing: false,
            jobs: Vec::new(),
            news: VecDeque::new(),
            largest_allowed: MIN_DATAGRAM,
            victim_credit: 0,
        };
        let devices = NAMES.into_iter().zip(&credentials);
        (host, devices.map(|(name, credential)| Device::new(name, credential)).collect())
    }

    pub fn policy(&self) -> Policy {
        let mut policy = self.gateway.policy().unwrap();
        policy.limits = self.limits.clone();
        policy
    }

    pub fn reload(&mut self) {
        self.core.set_policy(self.now, self.policy());
    }

    pub fn restart(&mut self, seed: Secret) {
        self.core = Core::new(self.policy(), seed);
        self.jobs.clear();
        self.news.clear();
    }

    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    pub fn stall(&mut self, parts: u8) {
        self.held = parts;
    }

    pub fn fail_writes(&mut self, fail: bool) {
        if std::mem::replace(&mut self.are_writes_failing, fail) != fail {
            testing::fail_writes(&mut self.gateway, fail).unwrap();
        }
    }

    pub fn wait(&mut self, millis: u64) {
        self.now.monotonic = self.now.monotonic.after_millis(millis);
        self.set_unix_millis(self.now.unix_millis + millis as i64);
        self.core.handle_timeout(self.now);
        assert!(self.core.deadline().is_none_or(|at| at > self.now.monotonic), "a timer spins");
    }

    pub fn set_clock(&mut self, input: &mut Input<'_>) {
        let (now, far_future) = (self.now.unix_millis, 253_402_300_000_000);
        let (base, sign) = input.pick(&[(now, 1), (now, -1), (0, 1), (far_future, 1)]);
        self.set_unix_millis((base + sign * input.millis() as i64).max(0));
        self.has_clock_jumped = true;
    }

    fn set_unix_millis(&mut self, millis: i64) {
        self.now.unix_millis = millis;
        testing::set_time(&mut self.gateway, Timestamp::from_unix_millis(millis));
    }

    pub fn allow(&mut self, limits: LinkLimits) {
        self.largest_allowed = self.largest_allowed.max(limits.datagram_size());
    }

    pub fn receive(&mut self, from: Address, mut datagram: Vec<u8>) {
        if from == Address::VICTIM {
            self.victim_credit += 3 * datagram.len();
        }
        self.core.handle_datagram(self.now, from.path(), &mut datagram);
    }

    pub fn notice_changes(&mut self) {
        self.news.extend(self.gateway.store().changes().unwrap().into_iter().map(News::Change));
    }

    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.news.is_empty()
    }

    /// Does all the work that is not held up, and returns what the devices get to hear.
    pub fn settle(&mut self) -> Vec<Vec<u8>> {
        let mut turns = 0;
        while self.work() {
            turns += 1;
            assert!(turns < 100_000, "the core never comes to rest");
        }
        self.check_bounds();
        let mut heard = Vec::new();
        while let Some(transmit) = self.core.poll_transmit() {
            let length = transmit.datagram.len();
            assert!(length <= self.largest_allowed, "a datagram of {length} bytes is too large");
            if transmit.path == Address::VICTIM.path() {
                reach("an answer to an unproven address");
                self.victim_credit = (self.victim_credit.checked_sub(length))
                    .expect("more than three times as much goes to an unproven address");
            } else {
                heard.push(transmit.datagram);
            }
        }
        heard
    }

    fn work(&mut self) -> bool {
        self.jobs.extend(std::iter::from_fn(|| self.core.poll_job()));
        if self.held & HOLD_WORKERS == 0
            && let Some(computation) = self.core.poll_computation()
        {
            self.core.handle_computed(self.now, computation.run());
        } else if self.held & HOLD_REPORTS == 0
            && let Some(news) = self.news.pop_front()
        {
            self.deliver(news);
        } else if self.held & HOLD_STORE == 0 && !self.jobs.is_empty() {
            let reports = self.gateway.store().execute(&std::mem::take(&mut self.jobs));
            let may_fail = self.are_writes_failing;
            self.news.extend(reports.into_iter().map(|report| News::Report(report, may_fail)));
        } else {
            return false;
        }
        true
    }

    fn deliver(&mut self, news: News) {
        match news {
            News::Change(change) => self.core.handle_change(self.now, change),
            News::Report(report, may_fail) => {
                let before = self.stats().dropped(DropReason::StoreFailed);
                self.core.handle_report(self.now, report);
                if self.stats().dropped(DropReason::StoreFailed) > before {
                    assert!(may_fail, "traffic has made a sound store fail");
                    reach("a store that fails");
                }
            }
        }
    }

    fn check_bounds(&self) {
        let (stats, limits) = (self.stats(), &self.limits);
        assert!(stats.handshakes <= limits.handshakes, "unbounded handshakes: {stats:?}");
        assert!(stats.sessions <= NAMES.len(), "more sessions than devices: {stats:?}");
        // A drop may leave a note on its device; the log's rate limit bounds those.
        let drops = stats.drops().filter(|(reason, _)| *reason != DropReason::Overloaded);
        let notes = drops.map(|(_, count)| count as usize).sum::<usize>();
        let most_jobs = limits.jobs + 2 * limits.handshakes + notes;
        assert!(stats.jobs <= most_jobs, "unbounded jobs: {stats:?}");
        for (count, goal) in [
            (stats.fulls, "a Full"),
            (stats.resumes, "a Resume"),
            (stats.rekeys, "a Rekey"),
            (stats.dropped(DropReason::BadFrame), "a bad frame in an authentic record"),
            (stats.dropped(DropReason::Replayed), "a replayed record"),
            (stats.dropped(DropReason::Overloaded), "an overload"),
            (stats.dropped(DropReason::Evicted), "an eviction"),
            (stats.dropped(DropReason::Overdue), "an overdue session"),
        ] {
            if count > 0 {
                reach(goal);
            }
        }
    }

    pub fn readings(&self, device: Option<&str>) -> Vec<StoredReading> {
        let (mut query, mut readings) = (ReadingQuery::default(), Vec::new());
        query.device = device.map(Into::into);
        loop {
            let page = self.gateway.readings(&query).unwrap();
            readings.extend(page.readings);
            query.after = page.cursor;
            if !page.more {
                return readings;
            }
        }
    }

    /// Each number below `next` must be stored, or counted as lost. An ack that does not name the
    /// session's `stream` may be for any.
    pub fn check_ack(&self, device: &str, stream: Option<StreamId>, next: u64) {
        let mut stored = HashMap::new();
        for reading in self.readings(Some(device)) {
            if reading.number < next && stream.is_none_or(|stream| stream == reading.stream) {
                *stored.entry(reading.stream).or_insert(0) += 1;
            }
        }
        let absent = next.saturating_sub(stored.into_values().max().unwrap_or(0));
        let lost = || self.gateway.device(device).unwrap().info.lost_readings;
        assert!(absent == 0 || absent <= lost(), "an ack for what is not stored");
    }

    /// What is stored can be read back, keeps to the limits, and is there once.
    pub fn check_store(&self) {
        let may_forget_streams = self.has_clock_jumped || self.now.monotonic.as_millis() >= DAY;
        let mut seen = HashSet::new();
        for reading in self.readings(None) {
            let unit = reading.unit.as_deref().unwrap_or_default();
            Reading::new(&reading.name, 0).unit(unit).check().expect("a bad name is stored");
            match &reading.value {
                Value::Float(number) => assert!(number.is_finite()),
                Value::Text(text) => assert!(text.len() <= MAX_TEXT),
                _ => {}
            }
            let is_new = seen.insert((reading.device, reading.stream, reading.number));
            assert!(is_new || may_forget_streams, "a reading is stored twice");
        }
        self.gateway.device(NAMES[0]).expect("traffic has made a device unreadable");
        self.gateway.rollouts().expect("traffic has made a rollout unreadable");
    }
}
