//! Keeps any one device to its share of the gateway.
//!
//! Readings have no fixed rate, because an honest backlog is as fast as a flood. A device may only
//! have so many jobs in the store at once, so it goes no faster than the store commits, and each
//! commit has room for everybody else. Calls and exchanges do have a rate. Both limits follow the device
//! from one session to the next.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use fyber_proto::Instant;

use super::ids::{DeviceRow, OwnKeyMap};
use super::output::Subject;
use super::policy::Limits;

/// Jobs that one device may have in the store: three times a node's window, for its retries.
pub(super) const JOBS_PER_DEVICE: u8 = 48;
/// Batches, steps of calls and cookies in one record. A node sends two at most.
pub(super) const REQUESTS_PER_RECORD: usize = 4;
/// A device may use this much of its rate ahead of time, as for a queue of commands.
const BURST_MICROS: u64 = 20_000_000;
/// How long a device counts as throttled after it was last refused.
const THROTTLED_MILLIS: u64 = 60_000;
const MOST_NAMES: usize = 100;

/// What a request counts for against [`Limits::device_rate`], in tenths.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cost {
    /// A call for firmware, which is served from memory.
    Fetch = 1,
    /// Any other call, or a Resume.
    Job = 10,
    /// A Full or a Rekey.
    KemWork = 100,
}

struct Throttled {
    name: Arc<str>,
    last_refused: Instant,
    last_noted: Instant,
}

/// Holds an entry only for a device that has been active or refused lately.
#[derive(Default)]
pub(super) struct Throttle {
    /// Each device's jobs that the store has yet to report on.
    jobs: OwnKeyMap<DeviceRow, u8>,
    /// The time, in microseconds, until which each device has used its rate.
    used_until: OwnKeyMap<DeviceRow, u64>,
    /// The size at which `used_until` is next cleared of what has run out.
    clear_at: usize,
    throttled: OwnKeyMap<DeviceRow, Throttled>,
}

impl Throttle {
    pub(super) fn jobs_of(&self, device: DeviceRow) -> u8 {
        self.jobs.get(&device).copied().unwrap_or(0)
    }

    pub(super) fn job_started(&mut self, device: DeviceRow) {
        let jobs = self.jobs.entry(device).or_default();
        *jobs = jobs.saturating_add(1);
    }

    pub(super) fn job_done(&mut self, device: DeviceRow) {
        if let Entry::Occupied(mut jobs) = self.jobs.entry(device) {
            match jobs.get() {
                1 => _ = jobs.remove(),
                _ => *jobs.get_mut() -= 1,
            }
        }
    }

    /// Counts a request, unless that would take the device past its rate.
    pub(super) fn admit(
        &mut self,
        now: Instant,
        limits: &Limits,
        device: DeviceRow,
        cost: Cost,
    ) -> bool {
        let now = now.as_millis().saturating_mul(1000);
        if self.used_until.len() >= self.clear_at {
            self.used_until.retain(|_, until| *until > now);
            self.clear_at = 2 * self.used_until.len() + 1024;
        }
        let until = self.used_until.entry(device).or_default();
        // SECURITY: No device has more than its rate of calls and exchanges.
        if until.saturating_sub(now) >= BURST_MICROS {
            return false;
        }
        let micros = cost as u64 * 100_000 / limits.device_rate.max(1) as u64;
        *until = now.max(*until).saturating_add(micros);
        true
    }

    /// Whether the device has used half of what it may ahead of time.
    pub(super) fn is_half_spent(&self, now: Instant, device: DeviceRow) -> bool {
        let now = now.as_millis().saturating_mul(1000);
        self.used_until
            .get(&device)
            .is_some_and(|until| until.saturating_sub(now) >= BURST_MICROS / 2)
    }

    /// Notes a refusal. Returns true once a minute for each device, when that is worth a record.
    pub(super) fn note_refusal(&mut self, now: Instant, device: Subject<'_>) -> bool {
        let Some(known) = self.throttled.get_mut(&device.row) else {
            let new = Throttled { name: device.name.into(), last_refused: now, last_noted: now };
            return self.throttled.insert(device.row, new).is_none();
        };
        known.last_refused = now;
        let is_due = now.millis_since(known.last_noted) >= THROTTLED_MILLIS;
        if is_due {
            known.last_noted = now;
        }
        is_due
    }

    /// Forgets the devices that have kept to their share for a while.
    pub(super) fn sweep(&mut self, now: Instant) {
        self.throttled.retain(|_, device| now.millis_since(device.last_refused) < THROTTLED_MILLIS);
    }

    pub(super) fn count(&self) -> usize {
        self.throttled.len()
    }

    /// The names of the first throttled devices, in order.
    pub(super) fn names(&self) -> Vec<String> {
        let mut names: Vec<&str> = self.throttled.values().map(|device| &*device.name).collect();
        names.sort_unstable();
        names.into_iter().take(MOST_NAMES).map(str::to_owned).collect()
    }
}
