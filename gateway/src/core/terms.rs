//! Who a session is with, on what grounds, and until when.

use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use fyber_proto::handshake::{Features, Welcome};
use fyber_proto::{ConnectionId, Instant, KeyId, Suite, TicketId};

use super::clock::{CLOCK_SLACK_MILLIS, Now};
use super::ids::DeviceRow;
use super::job::Device;
use super::output::Subject;
use super::policy::{Class, Policy};

/// How long after the time that the node was told a session still works, for slow clocks and links.
const GRACE_MILLIS: u64 = 600_000;
const MAINTENANCE_MILLIS: u64 = 86_400_000;
/// How long an overdue session waits for its Rekey. A node that comes later resumes first.
const OVERDUE_MILLIS: u64 = 86_400_000;

#[derive(Clone, Debug)]
pub(super) struct Terms {
    pub(super) device: DeviceRow,
    pub(super) name: CompactString,
    class_name: CompactString,
    pub(super) class: Arc<Class>,
    pub(super) suite: Suite,
    key_id: KeyId,
    /// What both ends support. The gateway sends nothing else that version 1 lacks.
    pub(super) features: Features,
    pub(super) epoch: i64,
    pub(super) ticket: Option<TicketId>,
    /// The wall clock at the Full that this session descends from.
    pub(super) full_millis: i64,
    /// The wall clock at the Full or Rekey that made its ticket.
    issued_millis: i64,
    pub(super) is_for_maintenance: bool,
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
        features: Features,
        full_millis: i64,
    ) -> Self {
        Self {
            device: device.row,
            name: (*device.name).into(),
            class_name: device.class.as_str().into(),
            class,
            suite,
            key_id,
            features,
            epoch: device.epoch,
            ticket: device.ticket.as_ref().map(|ticket| ticket.id),
            full_millis,
            issued_millis: full_millis,
            is_for_maintenance: false,
            life_millis: 0,
            confirmed_at: Instant::default(),
        }
    }

    pub(super) fn subject(&self) -> Subject<'_> {
        Subject { row: self.device, name: &self.name }
    }

    /// True if the configuration would still grant this session.
    pub(super) fn suit_policy(&self, policy: &Policy) -> bool {
        // SECURITY: A session ends when the gateway key that made it is retired.
        let has_its_key = policy.keyring.allows(self.key_id, self.suite, self.is_for_maintenance);
        let class = policy.classes.get(&*self.class_name);
        has_its_key && class.is_some_and(|class| class.suites == self.class.suites)
    }

    /// Takes up the new intervals of its class. Shorter ones apply to this session, which the node
    /// learns from a notice; longer ones from its renewal on.
    pub(super) fn follow_intervals(&mut self, now: Now, policy: &Policy) {
        let class = policy.classes.get(&*self.class_name);
        let Some(class) = class.filter(|it| it.suites == self.class.suites) else { return };
        let has_changed = *class != self.class;
        self.class = class.clone();
        if has_changed && !self.is_for_maintenance {
            let (to_rekey, to_full) = self.time_left(now);
            let age = now.monotonic.millis_since(self.confirmed_at);
            let life = age.saturating_add(to_rekey.min(to_full)).saturating_add(GRACE_MILLIS);
            self.life_millis = self.life_millis.min(life);
        }
    }

    /// True if the device's row still has the credential and class that this session was made with.
    pub(super) fn suit_device(&self, device: &Device) -> bool {
        // SECURITY: A session ends when the device's credential or key is replaced.
        let has_its_keys = device.epoch == self.epoch;
        !device.is_locked_out() && has_its_keys && device.class == *self.class_name
    }

    /// Whether the session may carry firmware updates.
    pub(super) fn may_update(&self) -> bool {
        self.features.contains(Features::UPDATES) && !self.is_for_maintenance
    }

    pub(super) fn takes_settings(&self) -> bool {
        self.features.contains(Features::SETTINGS) && !self.is_for_maintenance
    }

    pub(super) fn is_overdue(&self, now: Now) -> bool {
        now.monotonic.millis_since(self.confirmed_at) >= self.life_millis
    }

    /// True once the session has been overdue for so long that its node is not expected back.
    pub(super) fn is_abandoned(&self, now: Now) -> bool {
        let age = now.monotonic.millis_since(self.confirmed_at);
        age >= self.life_millis.saturating_add(OVERDUE_MILLIS)
    }

    /// A maintenance session cannot be renewed, and on the slowest links it needs hours.
    pub(super) fn allow_for_maintenance(&mut self) {
        (self.is_for_maintenance, self.life_millis) = (true, MAINTENANCE_MILLIS);
    }

    pub(super) fn needs_full(&self, now: Now) -> bool {
        is_full_due(now, self.device, &self.class, self.full_millis)
    }

    /// The milliseconds until a Rekey is due, and until a Full is.
    fn time_left(&self, now: Now) -> (u64, u64) {
        (
            remaining(now, self.device, self.issued_millis, self.class.rekey_interval),
            remaining(now, self.device, self.full_millis, self.class.full_interval),
        )
    }

    /// Sets the session's life from the age of its ticket, and returns the welcome that states it.
    pub(super) fn welcome(
        &mut self,
        now: Now,
        issued_millis: i64,
        connection: ConnectionId,
    ) -> Welcome {
        self.issued_millis = issued_millis;
        let (to_rekey, to_full) = self.time_left(now);
        let left = to_rekey.min(to_full);
        let grace = if left == 0 { 0 } else { GRACE_MILLIS };
        self.life_millis = left.saturating_add(grace);
        Welcome {
            connection,
            renew_in_seconds: u32::try_from(left.div_ceil(1000)).unwrap_or(u32::MAX),
            renew_by_full: to_full <= to_rekey,
            unix_seconds: now.calendar_millis().map_or(0, |millis| millis as u64 / 1000),
            features: self.features,
        }
    }
}

/// Whether a device whose last Full was at `full_millis` must now run another.
pub(super) fn is_full_due(now: Now, device: DeviceRow, class: &Class, full_millis: i64) -> bool {
    remaining(now, device, full_millis, class.full_interval) == 0
}

/// What is left of `interval`. Each device's is up to a sixteenth short, so that a fleet which
/// connected at once drifts apart. A start in the future means that the clock has jumped.
fn remaining(now: Now, device: DeviceRow, since_millis: i64, interval: Duration) -> u64 {
    let interval = u64::try_from(interval.as_millis()).unwrap_or(u64::MAX).max(1000);
    let scatter = (device.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
    let interval = interval - interval / 4096 * scatter;
    match now.unix_millis.saturating_sub(since_millis) {
        // SECURITY: A ticket from the future has expired, or it could last for years.
        // [deleted: false]
        elapsed if elapsed < -CLOCK_SLACK_MILLIS => 0,
        elapsed => interval.saturating_sub(elapsed.max(0) as u64),
    }
}
