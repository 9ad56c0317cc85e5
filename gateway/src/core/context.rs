//! What handshakes and sessions may use while they handle one input.

use std::net::SocketAddr;

use fyber_proto::Secret;
use fyber_proto::hash::{Generator, MacKey};

use super::clock::Now;
use super::downloads::Downloads;
use super::drops::DropReason;
use super::ids::DeviceRow;
use super::job::{Job, NoteFailure, Query};
use super::output::{Output, Subject};
use super::peer::Cookies;
use super::policy::Policy;
use super::sensors::SensorPool;
use super::throttle::{Cost, JOBS_PER_DEVICE, Throttle};

pub(super) struct Context {
    /// When the input that is being handled arrived.
    pub(super) now: Now,
    pub(super) policy: Policy,
    pub(super) cookies: Cookies,
    pub(super) sensors: SensorPool,
    pub(super) downloads: Downloads,
    pub(super) out: Output,
    pub(super) throttle: Throttle,
    generator: Generator,
    /// Fresh bytes for each draw.
    pub(super) entropy: Option<fn(&mut [u8])>,
}

impl Context {
    pub(super) fn new(policy: Policy, seed: &Secret) -> Self {
        let mut generator = Generator::new(seed, b"gateway");
        let cookie_key = MacKey::new(Secret::filled(|key| generator.draw(&[], key)));
        Self {
            now: Now { monotonic: Default::default(), unix_millis: 0 },
            policy,
            cookies: Cookies::new(cookie_key),
            sensors: SensorPool::default(),
            downloads: Downloads::default(),
            out: Output::default(),
            throttle: Throttle::default(),
            generator,
            entropy: None,
        }
    }

    pub(super) fn at(&mut self, now: Now) -> &mut Self {
        self.now = now;
        self
    }

    fn draw(&mut self, out: &mut [u8]) {
        // SECURITY: Fresh bytes go into each draw, so that a machine which is restored from a
        // snapshot does not repeat its draws. [deleted: None::<Secret>]
        let fresh = self.entropy.map(Secret::filled);
        self.generator.draw(fresh.as_ref().map_or(&[], |fresh| fresh.expose()), out);
    }

    pub(super) fn random<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.draw(&mut bytes);
        bytes
    }

    #[cfg(test)]
    pub(super) fn rewind_generator(&mut self) {
        self.generator = Generator::new(&Secret::new(&[0; 32]), b"gateway");
    }

    pub(super) fn secret(&mut self) -> Secret {
        Secret::filled(|bytes| self.draw(bytes))
    }

    /// Gives the store a job for `device`, unless that already has its share of them.
    pub(super) fn ask_for<Q: Query>(
        &mut self,
        device: DeviceRow,
        query: Q,
        waiter: Q::Waiter,
    ) -> Result<(), DropReason> {
        let (own, limit) = (self.throttle.jobs_of(device), self.policy.limits.jobs);
        // SECURITY: One device has only so many jobs in the store, which bounds the others' wait.
        if own >= JOBS_PER_DEVICE {
            return Err(DropReason::Throttled);
        }
        // SECURITY: The last quarter of the store's queue is for devices that have nothing in it.
        if own > 0 && self.out.counters.jobs > limit - limit / 4 {
            return Err(DropReason::Overloaded);
        }
        self.throttle.job_started(device);
        self.out.push_job(Job::new(self.now.unix_millis, query, waiter, Some(device)));
        Ok(())
    }

    /// Counts a request against the device's rate, or refuses it.
    pub(super) fn charge(&mut self, device: DeviceRow, cost: Cost) -> Result<(), DropReason> {
        let is_admitted =
            self.throttle.admit(self.now.monotonic, &self.policy.limits, device, cost);
        is_admitted.then_some(()).ok_or(DropReason::Throttled)
    }

    /// Logs why a device that has proved who it is was not served.
    pub(super) fn refused(&mut self, reason: DropReason, from: SocketAddr, device: Subject<'_>) {
        self.out.dropped(self.now, reason, from, Some(device));
        // One device may take all the log's lines, so each is also noted in its own row.
        if reason == DropReason::Throttled && self.throttle.note_refusal(self.now.monotonic, device)
        {
            self.out.ask(
                self.now,
                NoteFailure { device: device.row, cause: reason.to_string() },
                (),
            );
        }
    }

    /// Whether the store has so many jobs waiting that nodes must come back later.
    pub(super) fn is_overloaded(&self) -> bool {
        self.out.counters.jobs >= self.policy.limits.jobs
    }
}
