//! The live sessions: at most one for each device.

use std::ops::Range;

use fyber_proto::wire::frame::Status;

use super::session::Session;
use super::slots::Slots;
use crate::core::clock::Now;
use crate::core::handshakes::Confirmed;
use crate::core::ids::{DeviceRow, SessionIndex, SessionRef};
use crate::core::job::Device;
use crate::core::keys;
use crate::core::policy::Policy;

/// A sweep looks at this many slots, so that it holds nobody up in a large fleet.
const SLOTS_PER_SWEEP: usize = 16_384;

#[derive(Default)]
pub(super) struct Table {
    pub(super) index: SessionIndex,
    pub(super) slots: Slots,
    /// The slot at which the next sweep starts.
    swept_until: usize,
}

impl Table {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn insert(&mut self, confirmed: Confirmed) -> SessionRef {
        // SECURITY: A new session ends the device's last, whose keys may have been stolen.
        self.end(confirmed.terms.device);
        let session = self.slots.insert(confirmed);
        self.index.by_device.insert(session.terms.device, session.reference);
        self.index.by_connection.insert(session.channel.id(), session.reference.slot);
        session.reference
    }

    fn end(&mut self, device: DeviceRow) {
        if let Some(reference) = self.index.by_device.remove(device)
            && let Some(session) = self.slots.get(reference)
        {
            self.index.by_connection.remove(&session.channel.id());
            self.slots.remove(reference.slot);
        }
    }

    /// Brings the device's session into line with its row, which may end it. Returns the session
    /// if the gateway now has something for the node that it had not.
    pub(super) fn refresh(&mut self, policy: &Policy, device: &Device) -> Option<&mut Session> {
        let reference = self.index.by_device.get(device.row)?;
        if !self.slots.get(reference)?.terms.suit_device(device) {
            // SECURITY: The session of a device that is revoked, replaced or moved ends at once.
            self.end(device.row);
            return None;
        }
        let session = self.slots.get_mut(reference)?;
        let before = session.status;
        session.status = Status::default()
            .with(Status::COMMAND, device.command_waiting)
            .with(Status::KEYS, keys::has_updates(policy, device));
        session.note_update(device.update_waiting);
        session.note_settings(device.settings_waiting);
        session.terms.name = (*device.name).into();
        let is_news = session.status.0 & !before.0 != 0;
        is_news.then_some(session)
    }

    /// Ends some of the sessions whose nodes have not come back.
    pub(super) fn sweep(&mut self, now: Now) {
        let start = if self.swept_until < self.slots.capacity() { self.swept_until } else { 0 };
        self.swept_until = self.slots.capacity().min(start + SLOTS_PER_SWEEP);
        self.retain(start..self.swept_until, |session| !session.terms.is_abandoned(now));
    }

    /// Ends the sessions that a new policy would not have allowed.
    pub(super) fn apply(&mut self, now: Now, policy: &Policy, has_new_key: bool) {
        self.retain(0..self.slots.capacity(), |session| {
            if has_new_key {
                session.status = session.status.with(Status::KEYS, true);
            }
            session.terms.follow_intervals(now, policy);
            session.terms.suit_policy(policy)
        });
    }

    fn retain(&mut self, slots: Range<usize>, mut goes_on: impl FnMut(&mut Session) -> bool) {
        for slot in slots {
            if let Some(session) = self.slots.at(slot as u32)
                && !goes_on(session)
            {
                let device = session.terms.device;
                self.end(device);
            }
        }
    }
}
