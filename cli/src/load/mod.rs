//! A load test: the daemon in one process, and a fleet of real nodes in this one, over loopback.

mod daemon;
mod fleet;
mod flood;
mod member;
mod report;
mod rollout;
mod room;
mod socket;

use std::net::Ipv4Addr;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use fyber_gateway::{Credential, Database, Gateway, NewDevice};
use tokio::signal::unix::{SignalKind, signal};

use self::daemon::Daemon;
use self::fleet::Fleet;
use self::flood::Flood;
use self::member::{Identity, Model};
use self::report::node_name;
pub use self::report::{Delays, FloodReport, Report, RestartReport, UpdateReport};
use self::rollout::Update;
use self::socket::FleetSocket;
use crate::host;

/// The most devices in a load test.
pub const MAX_DEVICES: usize = 1_000_000;

/// How many nodes connect at once, and how many have a reading under way.
const CONNECTING: usize = 1000;
const SENDING: usize = 4096;
/// After a restart, more than the gateway has room for in its table of handshakes.
const RETURNING: usize = 20_000;
/// Nodes that stay away until the flood, at most.
const NEWCOMERS: usize = 100;
const STARTS_PER_TURN: usize = 64;
const ENROLLED_AT_ONCE: usize = 5000;
/// Longer than any node waits between tries.
const PATIENCE: Duration = Duration::from_secs(120);
/// In this time an idle gateway does the work that it has put off, which counts as the readings'.
const CATCHING_UP: Duration = Duration::from_secs(2);
const WATCH_PERIOD: Duration = Duration::from_millis(100);

/// What to test.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The size of the fleet.
    pub devices: usize,
    /// Its class, if not the default.
    pub class: Option<String>,
    /// An empty database for the store, in place of SQLite.
    pub database: Option<Database>,
    /// For how long it sends readings, and a flood lasts at least.
    pub duration: Duration,
    /// Whether the fleet then updates its firmware.
    pub update: bool,
    /// Whether to kill the gateway afterwards, and start it again.
    pub restart: bool,
    /// Whether to flood it.
    pub flood: bool,
    /// The most datagrams a second in that flood.
    pub flood_rate: Option<NonZeroU32>,
}

struct Test {
    daemon: Daemon,
    fleet: Fleet,
    interrupted: Arc<AtomicBool>,
    most_resident: u64,
}

/// What a phase has to say when the fleet could take on more.
enum Offer {
    Started,
    NotNow,
    Done,
}

/// Makes a gateway in `dir`, and tests it. `announce` hears of each phase.
pub fn run(plan: &Plan, dir: &Path, announce: impl Fn(&str)) -> Result<Report> {
    room::check(plan, dir)?;
    let interrupted = watch_for_signals()?;
    let mut gateway = Gateway::init_on(dir, plan.database.as_ref())?;
    announce("Enrolling");
    let newcomers = if plan.flood { plan.devices.min(NEWCOMERS) } else { 0 };
    let witness_number = plan.devices + newcomers;
    let count = witness_number + usize::from(plan.update);
    let (credential, mut identities) = enrol(&mut gateway, plan, count, &interrupted)?;
    let witness = identities.split_off(witness_number).pop();
    let newcomers = identities.split_off(plan.devices);
    let suite = credential.gateway_keys().next().context("the class has no suite")?.suite.name();
    let mut report = Report { suite, ..Report::default() };

    let daemon = Daemon::start(dir, (Ipv4Addr::LOCALHOST, 0).into())?;
    let update = plan.update.then(Update::new).transpose()?;
    let model = Model { credential, firmware: update.as_ref().map(|update| update.factory) };
    let fleet = Fleet::new(FleetSocket::to(daemon.address)?, model);
    let empty = daemon.resident_bytes()?;
    let mut test = Test { daemon, fleet, interrupted, most_resident: 0 };
    announce("Connecting");
    test.connect(identities, &mut report)?;
    announce("Sending readings");
    test.send(plan.duration, &mut report)?;
    let growth = test.daemon.resident_bytes()?.saturating_sub(empty);
    report.bytes_per_node = daemon::resident_bytes("self")? / plan.devices as u64;
    report.sessions = count_sessions(&gateway, plan.devices as u64)?;
    report.bytes_per_session = growth / report.sessions.max(1);
    let mut witnessed = Vec::new();
    if let Some((update, identity)) = update.zip(witness) {
        announce("Updating the firmware");
        let model = Model { firmware: None, ..test.fleet.model.clone() };
        let mut witness = Fleet::new(FleetSocket::to(test.daemon.address)?, model);
        witness.first = witness_number;
        witness.boot(identity)?;
        rollout::settle(&mut witness)?;
        report.update = Some(test.roll_out(&mut gateway, &update, &mut witness, plan.duration)?);
        witnessed = witness.measured();
    }
    if plan.restart {
        announce("Killing the gateway and starting it again");
        report.restart = Some(test.restart(dir, plan.devices)?);
    }
    if plan.flood {
        announce("Flooding");
        report.flood = Some(test.flood(newcomers, plan)?);
    }
    // What it has acknowledged must not depend on a clean stop.
    test.daemon.kill();
    announce("Reading the store back");
    report.audit(&gateway, &[test.fleet.measured(), witnessed].concat())?;
    Ok(report)
}

/// An interruption becomes an error, so that the gateway and its folder are removed.
fn watch_for_signals() -> Result<Arc<AtomicBool>> {
    let (runtime, interrupted) = (host::runtime()?, Arc::new(AtomicBool::new(false)));
    let listen = |kind| runtime.block_on(async { signal(kind) });
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let mut hang_up = listen(SignalKind::hangup())?;
    let flag = interrupted.clone();
    thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => (),
                _ = terminate.recv() => (),
                _ = hang_up.recv() => (),
            }
        });
        flag.store(true, Ordering::Relaxed);
    });
    Ok(interrupted)
}

/// Returns one whole credential, and what sets each apart.
fn enrol(
    gateway: &mut Gateway,
    plan: &Plan,
    count: usize,
    interrupted: &AtomicBool,
) -> Result<(Credential, Vec<Identity>)> {
    let class = plan.class.as_deref().unwrap_or(&gateway.config().default_class).to_owned();
    let (mut whole, mut identities) = (None, Vec::with_capacity(count));
    for first in (0..count).step_by(ENROLLED_AT_ONCE) {
        ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
        let numbers = first..count.min(first + ENROLLED_AT_ONCE);
        let devices: Vec<_> = numbers.map(|i| NewDevice::new(node_name(i)).class(&class)).collect();
        let mut credentials = gateway.enrol(&devices)?;
        identities.extend(credentials.iter().map(Identity::of));
        whole = credentials.pop();
    }
    Ok((whole.context("there is no device")?, identities))
}

/// The gateway's status lags a little, so a count below `expected` is asked for again.
fn count_sessions(gateway: &Gateway, expected: u64) -> Result<u64> {
    let started = Instant::now();
    loop {
        let sessions = gateway.status()?.server.context("the gateway has ended")?.sessions;
        if sessions >= expected || started.elapsed() > Duration::from_secs(5) {
            return Ok(sessions);
        }
        thread::sleep(WATCH_PERIOD);
    }
}

impl Test {
    fn connect(&mut self, identities: Vec<Identity>, report: &mut Report) -> Result<()> {
        let (count, cpu) = (identities.len(), self.daemon.cpu_seconds()?);
        let mut identities = identities.into_iter();
        self.drive(CONNECTING, |fleet| match identities.next() {
            Some(identity) => fleet.boot(identity).map(|()| Offer::Started),
            None => Ok(Offer::Done),
        })?;
        self.settle()?;
        report.handshakes_per_cpu_second = rate(count as u64, self.daemon.cpu_seconds()? - cpu);
        Ok(())
    }

    fn send(&mut self, duration: Duration, report: &mut Report) -> Result<()> {
        let (before, cpu, start) =
            (self.acknowledged(), self.daemon.cpu_seconds()?, Instant::now());
        self.send_for(duration)?;
        self.settle()?;
        let readings = self.acknowledged() - before;
        report.readings_per_second = rate(readings, start.elapsed().as_secs_f64());
        thread::sleep(CATCHING_UP.min(duration));
        report.readings_per_cpu_second = rate(readings, self.daemon.cpu_seconds()? - cpu);
        Ok(())
    }

    /// Kills the gateway with readings under way. Then every node has one to send.
    fn restart(&mut self, dir: &Path, devices: usize) -> Result<RestartReport> {
        self.send_for(Duration::from_millis(300))?;
        let before: Vec<_> = self.fleet.totals().collect();
        let start = Instant::now();
        self.daemon.kill();
        self.daemon = Daemon::start(dir, self.daemon.address)?;
        let mut order: Vec<_> = (0..devices).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut order);
        self.drive(RETURNING, |fleet| match order.pop() {
            Some(index) => fleet.measure(index).map(|()| Offer::Started),
            None => Ok(Offer::Done),
        })?;
        self.settle()?;
        let resumed = (self.fleet.totals().zip(before))
            .filter(|(now, before)| now.resumes > before.resumes && now.fulls == before.fulls);
        let (resumed, cpu_seconds) = (resumed.count() as u64, self.daemon.cpu_seconds()?);
        Ok(RestartReport { seconds: start.elapsed().as_secs_f64(), resumed, cpu_seconds })
    }

    fn flood(&mut self, newcomers: Vec<Identity>, plan: &Plan) -> Result<FloodReport> {
        let stolen =
            newcomers.first().context("no newcomer")?.credential(&self.fleet.model.credential);
        let flood = Flood::new(self.daemon.address, &stolen)?;
        let (stop, start) = (AtomicBool::new(false), Instant::now());
        let (report, datagrams) = thread::scope(|scope| {
            let forger = scope.spawn(|| flood.run_until(&stop, plan.flood_rate));
            let report = self.serve_in_flood(newcomers, plan.duration);
            stop.store(true, Ordering::Relaxed);
            (report, forger.join())
        });
        let datagrams = datagrams.map_err(|_| anyhow!("the flood's thread has panicked"))?;
        Ok(FloodReport {
            datagrams_per_second: rate(datagrams, start.elapsed().as_secs_f64()),
            ..report?
        })
    }

    /// The established nodes send readings. Once the flood has had `duration` to fill the
    /// gateway's tables, the newcomers boot.
    fn serve_in_flood(
        &mut self,
        newcomers: Vec<Identity>,
        duration: Duration,
    ) -> Result<FloodReport> {
        let calm = self.daemon.resident_bytes()?;
        self.most_resident = calm;
        let (before, start) = (self.acknowledged(), Instant::now());
        self.send_for(duration)?;
        self.settle()?;
        let readings_per_second = rate(self.acknowledged() - before, start.elapsed().as_secs_f64());

        let (established, start) = (self.fleet.totals().len(), Instant::now());
        newcomers.into_iter().try_for_each(|identity| self.fleet.boot(identity))?;
        self.settle()?;
        Ok(FloodReport {
            datagrams_per_second: 0.0,
            readings_per_second,
            connected: self.fleet.totals().skip(established).filter(|s| s.fulls > 0).count() as u64,
            connect_seconds: start.elapsed().as_secs_f64(),
            bytes: self.most_resident - calm,
        })
    }

    fn acknowledged(&self) -> u64 {
        self.fleet.totals().map(|totals| totals.acknowledged).sum()
    }

    fn send_for(&mut self, duration: Duration) -> Result<()> {
        let start = Instant::now();
        self.drive(SENDING, |fleet| {
            Ok(match start.elapsed() < duration {
                true if fleet.measure_anywhere()? => Offer::Started,
                true => Offer::NotNow,
                false => Offer::Done,
            })
        })
    }

    /// Runs the fleet until no node is waiting for the gateway.
    fn settle(&mut self) -> Result<()> {
        self.drive(1, |_| Ok(Offer::Done))
    }

    /// Runs the fleet, and asks `offer` for more whenever fewer than `window` nodes are busy.
    fn drive(
        &mut self,
        window: usize,
        mut offer: impl FnMut(&mut Fleet) -> Result<Offer>,
    ) -> Result<()> {
        let (mut watched, mut advanced) = (Instant::now(), Instant::now());
        let mut progress = self.fleet.progress;
        loop {
            let mut started = 0;
            while started < STARTS_PER_TURN && self.fleet.busy() < window {
                match offer(&mut self.fleet)? {
                    Offer::Started => started += 1,
                    Offer::NotNow => break,
                    Offer::Done => return Ok(()),
                }
            }
            self.fleet.turn(started == 0)?;
            if watched.elapsed() >= WATCH_PERIOD {
                watched = Instant::now();
                ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
                self.daemon.check()?;
                self.most_resident = self.most_resident.max(self.daemon.resident_bytes()?);
                if std::mem::replace(&mut progress, self.fleet.progress) != progress {
                    advanced = watched;
                }
                let waiting = self.fleet.busy();
                ensure!(advanced.elapsed() < PATIENCE, "{waiting} nodes get no answer");
            }
        }
    }
}

fn rate(count: u64, seconds: f64) -> f64 {
    (count as f64 / seconds).round()
}
