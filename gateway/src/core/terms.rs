//! Who a session is with, on what grounds, and until when.

use std::sync::Arc;
use std::time::Duration;

use fyber_proto::handshake::Welcome;
use fyber_proto::{ConnectionId, Instant, KeyId, Suite, TicketId};

use super::job::{Device, DeviceRow};
use super::output::Subject;
use super::{CLOCK_SLACK_MILLIS, Class, Now, Policy};

/// How long after the time that the node was told a session still works, for slow clocks and links.
const GRACE_MILLIS: u64 = 600_000;
const MAINTENANCE_MILLIS: u64 = 86_400_000;

#[derive(Clone, Debug)]
pub(super) struct Terms {
    pub(super) device: DeviceRow,
    pub(super) name: Arc<str>,
    class_name: Box<str>,
    pub(super) class: Arc<Class>,
    pub(super) suite: Suite,
    key_id: KeyId,
    pub(super) epoch: i64,
    pub(super) ticket: Option<TicketId>,
    /// The wall clock at the Full that this session descends from.
    pub(super) full_millis: i64,
    /// How long the session works, from its first record: a handshake may itself take an hour.
    life_millis: u64,
    pub(super) confirmed_at: Instant,
}

impl Terms {
    pub(super) fn new(
        device: &Device,
        class: Arc<Class>,
        suite: Suite,
        key_id: KeyId,
        full_millis: i64,
    ) -> Self {
        Self {
            device: device.row,
            name: device.name.clone(),
            class_name: device.class.as_str().into(),
            class,
            suite,
            key_id,
            epoch: device.epoch,
            ticket: device.ticket.as_ref().map(|ticket| ticket.id),
            full_millis,
            life_millis: 0,
            confirmed_at: Instant::default(),
        }
    }

    pub(super) fn subject(&self) -> Subject<'_> {
        Subject { row: self.device, name: &self.name }
    }

    /// Whether the configuration would still grant this session.
    pub(super) fn fit(&self, policy: &Policy) -> bool {
        policy.keyring.serves(self.key_id)
            && policy.classes.get(&*self.class_name) == Some(&self.class)
    }

    /// Whether the registry would.
    pub(super) fn describe(&self, device: &Device) -> bool {
        !device.revoked && device.epoch == self.epoch && device.class == *self.class_name
    }

    pub(super) fn is_overdue(&self, now: Now) -> bool {
        now.monotonic.millis_since(self.confirmed_at) >= self.life_millis
    }

    /// A maintenance session cannot be renewed, and on the slowest links it needs hours.
    pub(super) fn allow_for_maintenance(&mut self) {
        self.life_millis = MAINTENANCE_MILLIS;
    }

    pub(super) fn needs_full(&self, now: Now) -> bool {
        self.remaining(now, self.full_millis, self.class.full_interval) == 0
    }

    /// Sets the session's life from the age of its ticket, and puts that into words for the node.
    pub(super) fn welcome(
        &mut self,
        now: Now,
        issued_millis: i64,
        connection: ConnectionId,
    ) -> Welcome {
        let to_rekey = self.remaining(now, issued_millis, self.class.rekey_interval);
        let to_full = self.remaining(now, self.full_millis, self.class.full_interval);
        let remaining = to_rekey.min(to_full);
        let grace = if remaining == 0 { 0 } else { GRACE_MILLIS };
        self.life_millis = remaining.saturating_add(grace);
        Welcome {
            connection,
            renew_in_seconds: u32::try_from(remaining.div_ceil(1000)).unwrap_or(u32::MAX),
            renew_by_full: to_full <= to_rekey,
            unix_seconds: now.calendar_millis().map_or(0, |millis| millis as u64 / 1000),
        }
    }

    /// What is left of `interval`. Each device's is up to a sixteenth short, so that a fleet which
    /// connected at once drifts apart. A start in the future means that the clock has jumped.
    fn remaining(&self, now: Now, since_millis: i64, interval: Duration) -> u64 {
        let interval = u64::try_from(interval.as_millis()).unwrap_or(u64::MAX).max(1000);
        let scatter = (self.device.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        let interval = interval - interval / 4096 * scatter;
        match now.unix_millis.saturating_sub(since_millis) {
            elapsed if elapsed < -CLOCK_SLACK_MILLIS => 0,
            elapsed => interval.saturating_sub(elapsed.max(0) as u64),
        }
    }
}
