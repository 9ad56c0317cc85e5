//! The world: a clock, a queue of events, a gateway, devices, and the network between them.

mod attacker;
pub(crate) mod bootloader;
mod device;
mod firmware;
mod gateway;
mod ledger;
mod network;
mod operator;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use fyber_gateway::core::Computed;
use fyber_gateway::{Config, Gateway, NewDevice};
use fyber_node::Settings;
use fyber_proto::audit;

pub(crate) use self::attacker::{Attacker, VICTIM};
pub(crate) use self::device::{Device, Profile, Retention};
pub(crate) use self::firmware::{Build, Conduct, Signed, Signer, TRIAL};
pub(crate) use self::gateway::{EPOCH, Host};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::network::{Direction, LinkModel, Packet};

pub(crate) const SECOND: u64 = 1000;
pub(crate) const MINUTE: u64 = 60 * SECOND;
pub(crate) const HOUR: u64 = 60 * MINUTE;
pub(crate) const DAY: u64 = 24 * HOUR;
pub(crate) const CLASSES: [&str; 4] = ["constrained", "standard", "high", "nist"];

enum Event {
    Deliver(Packet),
    /// A device's timer, unless it has set another since.
    Wake(usize),
    Boot(usize),
    Measure(usize),
    /// The store commits what has gathered; a little later the core hears of it.
    Commit,
    Report,
    /// KEM work that this run of the gateway asked for is done.
    Computed(u32, Computed),
    GatewayTimer,
}

/// Sees each packet before the link does, may change it, and says whether it goes on.
pub(crate) type Tap = Box<dyn FnMut(&mut Packet) -> bool>;

pub(crate) struct World {
    seed: u64,
    pub(crate) rng: Rng,
    /// Milliseconds since the start.
    pub(crate) now: u64,
    events: BTreeMap<(u64, u64), Event>,
    scheduled: u64,
    pub(crate) host: Host,
    pub(crate) devices: Vec<Device>,
    /// All the firmware that there is.
    builds: Vec<Build>,
    pub(crate) ledger: Ledger,
    pub(crate) attacker: Attacker,
    pub(crate) tap: Option<Tap>,
    /// Every packet sent, if a test wants them.
    pub(crate) wire: Option<Vec<Packet>>,
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        Self::with_config(seed, Config::default())
    }

    pub(crate) fn with_config(seed: u64, config: Config) -> Self {
        audit::start();
        let mut rng = Rng::with_seed(seed);
        Self {
            seed,
            host: Host::new(config, &mut rng),
            rng,
            now: 0,
            events: BTreeMap::new(),
            scheduled: 0,
            devices: Vec::new(),
            builds: Vec::new(),
            ledger: Ledger::default(),
            attacker: Attacker::default(),
            tap: None,
            wire: None,
        }
    }

    /// Enrols a device, boots it, and returns its index.
    pub(crate) fn add(&mut self, profile: Profile) -> usize {
        let index = self.devices.len();
        let name = format!("device-{index}");
        let new = NewDevice::new(&name).class(profile.class);
        let credential = self.manage(|gateway| gateway.enrol(&[new])).unwrap().remove(0);
        if let Some(interval) = profile.interval {
            let first = self.rng.u64(..interval);
            self.schedule(first, Event::Measure(index));
        }
        self.builds.extend(profile.firmware);
        self.devices.push(Device::new(index, name, credential, profile, &mut self.rng));
        self.schedule(0, Event::Boot(index));
        self.run_for(0);
        index
    }

    /// A world whose device 0 is connected and has nothing left to do.
    pub(crate) fn connected(profile: Profile) -> Self {
        let mut world = Self::new(1);
        world.add(profile);
        world.settle();
        world
    }

    /// Does what an operator would, and lets the running gateway notice.
    pub(crate) fn manage<T>(&mut self, operation: impl FnOnce(&mut Gateway) -> T) -> T {
        let result = self.host.manage(self.now, operation);
        let noticed = self.rng.u64(1..=250);
        self.schedule(noticed, Event::Commit);
        result
    }

    /// Queues a command of at least `size` bytes, and returns its id.
    pub(crate) fn command(&mut self, device: usize, size: usize, lifetime: u64) -> u64 {
        let payload = self.ledger.new_command(size, self.now + lifetime);
        let name = self.devices[device].name.clone();
        let lifetime = Duration::from_millis(lifetime);
        self.manage(|gateway| gateway.send_command(&name, &payload, lifetime)).unwrap().id
    }

    fn schedule(&mut self, delay: u64, event: Event) {
        self.scheduled += 1;
        self.events.insert((self.now + delay, self.scheduled), event);
    }

    pub(crate) fn run_for(&mut self, span: u64) {
        self.run_until(span, |_| false);
    }

    /// Runs until `done`, for `limit` at most, and returns how long that took.
    pub(crate) fn run_until(&mut self, limit: u64, done: impl Fn(&Self) -> bool) -> Option<u64> {
        let start = self.now;
        while !done(self) {
            let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= start + limit)
            else {
                self.now = start + limit;
                return None;
            };
            self.now = next.key().0;
            let event = next.remove();
            self.handle(event);
            assert_eq!(audit::repeats(), 0, "a key and nonce were used twice");
        }
        Some(self.now - start)
    }

    /// Runs until every device has nothing left to do, and returns how long that took.
    #[track_caller]
    pub(crate) fn settle(&mut self) -> u64 {
        self.settle_within(3 * HOUR)
    }

    #[track_caller]
    pub(crate) fn settle_within(&mut self, limit: u64) -> u64 {
        let took = self.run_until(limit, |world| world.devices.iter().all(Device::is_settled));
        if let Some(stuck) = self.devices.iter().find(|device| !device.is_settled()) {
            let drops: Vec<_> = self.host.stats().drops().filter(|(_, count)| *count > 0).collect();
            let (keys, row) = (self.host.gateway.keys(), self.host.gateway.device(&stuck.name));
            panic!(
                "a device never settled: {stuck:?}
{drops:?}
{keys:?}
{row:?}"
            );
        }
        took.unwrap_or(limit)
    }

    /// Has a device take a reading, and returns how long everything then took to settle.
    #[track_caller]
    pub(crate) fn deliver(&mut self, device: usize) -> u64 {
        self.measure(device);
        self.settle()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Deliver(packet) if packet.direction == Direction::Up => {
                self.gateway_receives(packet)
            }
            Event::Deliver(packet) => self.device_receives(packet),
            Event::Wake(index) => self.wake(index),
            Event::Boot(index) => self.boot(index),
            Event::Measure(index) => self.measure_on_schedule(index),
            Event::Commit => self.commit(),
            Event::Report => self.report(),
            Event::Computed(run, result) => self.computed(run, result),
            Event::GatewayTimer => self.gateway_timer(),
        }
    }

    /// Checks the store against everything that happened.
    #[track_caller]
    pub(crate) fn audit(&mut self) {
        self.ledger.check(&self.host.gateway, &self.devices);
    }

    /// Starts recording packets afresh.
    pub(crate) fn record(&mut self) {
        self.wire = Some(Vec::new());
    }

    pub(crate) fn recorded(&self) -> &[Packet] {
        self.wire.as_deref().unwrap_or_default()
    }

    fn device_at(&self, address: SocketAddr) -> Option<usize> {
        let index = network::device_of(address)?;
        (self.devices.get(index)?.address == address).then_some(index)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed at {} ms; replay with FYBER_SIM_SEED={}", self.now, self.seed);
        }
    }
}

/// The default settings with some changed.
pub(crate) fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    change(&mut settings);
    settings
}

/// The default configuration with every class changed.
pub(crate) fn config(change: impl Fn(&mut fyber_gateway::core::Class)) -> Config {
    let mut config = Config::default();
    config.classes.values_mut().for_each(|class| change(std::sync::Arc::make_mut(class)));
    config
}

/// Whether to take the time for finer sweeps than a plain `cargo test` does.
pub(crate) fn is_thorough() -> bool {
    std::env::var_os("FYBER_SIM_SEEDS").is_some()
}
