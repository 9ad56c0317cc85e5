//! The phase in which the whole fleet updates, while one more node times its readings.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use fyber_gateway::{Gateway, Package, RolloutOptions, UpdateState};
use fyber_node::update::Firmware;

use super::fleet::Fleet;
use super::report::{Delays, UpdateReport, node_name};
use super::{Offer, PATIENCE, SENDING, Test};
use crate::update::{Image, PrivateKey, Release};

const RELEASE: Release<'_> = Release { board: "load", version: "2", sequence: 2 };
const IMAGE_SIZE: usize = 64 << 10;
/// How often each node sends a reading meanwhile. That also makes up for a notice that is lost.
const READING_PERIOD: Duration = Duration::from_secs(20);
/// The witness's rest between its readings.
const WITNESS_REST: Duration = Duration::from_millis(20);
/// Longer than a gateway makes a device wait for a place.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A signed image, and the firmware that takes it.
pub(super) struct Update {
    package: Vec<u8>,
    pub(super) factory: Firmware,
}

impl Update {
    pub(super) fn new() -> Result<Self> {
        let key = PrivateKey::throwaway()?;
        let mut bytes = vec![0; IMAGE_SIZE];
        fastrand::Rng::with_seed(0).fill(&mut bytes);
        let package = Image { address: None, bytes }.sign(RELEASE, &key)?;
        let keys = vec![&*key.public_key().into_bytes().leak()].leak();
        Ok(Self { package, factory: Firmware::new(RELEASE.board, RELEASE.sequence - 1, 0, keys) })
    }
}

impl Test {
    /// `witness` is a fleet of one that has connected, and takes no part in the rollout.
    pub(super) fn roll_out(
        &mut self,
        gateway: &mut Gateway,
        update: &Update,
        witness: &mut Fleet,
        calm: Duration,
    ) -> Result<UpdateReport> {
        let devices = self.fleet.totals().len();
        let start = Instant::now();
        let before = witnessed(witness, || self.report_until(|_| Ok(start.elapsed() >= calm)))?;

        let (resident, cpu) = (self.daemon.resident_bytes()?, self.daemon.cpu_seconds()?);
        self.most_resident = resident;
        let start = Instant::now();
        let during = witnessed(witness, || self.deploy(gateway, update, devices))?;
        let installed = gateway.rollout(RELEASE.version)?.devices[&UpdateState::Installed];
        ensure!(installed == devices as u64, "only {installed} of {devices} count as installed");
        Ok(UpdateReport {
            installed,
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: self.daemon.cpu_seconds()? - cpu,
            bytes: self.most_resident - resident,
            before,
            during,
        })
    }

    fn deploy(&mut self, gateway: &mut Gateway, update: &Update, devices: usize) -> Result<()> {
        let names: Vec<_> = (0..devices).map(node_name).collect();
        gateway.add_image(&Package::parse(&update.package)?)?;
        thread::scope(|scope| {
            let options = RolloutOptions::default();
            let operator =
                scope.spawn(move || gateway.deploy(RELEASE.version, &names, 100, &options));
            self.report_until(|_| Ok(operator.is_finished()))?;
            anyhow::Ok(operator.join().map_err(|_| anyhow!("the operator's thread has panicked"))??)
        })?;
        let (mut updated, mut advanced) = (0, Instant::now());
        self.report_until(|fleet| {
            if std::mem::replace(&mut updated, fleet.updated) != updated {
                advanced = Instant::now();
            }
            ensure!(advanced.elapsed() < LONGEST_WAIT, "only {updated} nodes have updated");
            Ok(updated == devices)
        })?;
        self.settle()
    }

    /// Has the nodes send a reading now and then, as a fleet in service would.
    fn report_until(&mut self, mut is_done: impl FnMut(&Fleet) -> Result<bool>) -> Result<()> {
        let gap = READING_PERIOD.div_f64(self.fleet.totals().len() as f64);
        let mut due = Instant::now();
        self.drive(SENDING, |fleet| {
            if is_done(fleet)? {
                return Ok(Offer::Done);
            }
            if due > Instant::now() || !fleet.measure_anywhere()? {
                return Ok(Offer::NotNow);
            }
            due += gap;
            Ok(Offer::Started)
        })
    }
}

/// Times the witness's readings while `work` runs. It has a thread of its own, so that the other
/// nodes' work does not count.
fn witnessed(witness: &mut Fleet, work: impl FnOnce() -> Result<()>) -> Result<Delays> {
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let timer = scope.spawn(|| {
            let mut delays = Vec::new();
            while delays.is_empty() || !stop.load(Ordering::Relaxed) {
                let start = Instant::now();
                witness.measure(0)?;
                settle(witness)?;
                delays.push(start.elapsed());
                thread::sleep(WITNESS_REST);
            }
            Ok(Delays::of(delays))
        });
        let worked = work();
        stop.store(true, Ordering::Relaxed);
        worked.and(timer.join().map_err(|_| anyhow!("the witness's thread has panicked"))?)
    })
}

pub(super) fn settle(witness: &mut Fleet) -> Result<()> {
    let start = Instant::now();
    while witness.busy() > 0 {
        ensure!(start.elapsed() < PATIENCE, "the node that times its readings gets no answer");
        witness.turn(true)?;
    }
    Ok(())
}
