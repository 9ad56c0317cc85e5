//! The live sessions: at most one for each device.

use fyber_proto::wire::frame::Status;
use slab::Slab;

use super::session::Session;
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

#[derive(Default)]
pub(super) struct Slots(Slab<Box<Session>>);

impl Slots {
    pub(super) fn at(&mut self, slot: u32) -> Option<&mut Session> {
        self.0.get_mut(slot as usize).map(|session| &mut **session)
    }

    /// Reads public fields from all over a session.
    pub(super) fn touch(&self, slot: u32) -> u64 {
        self.0.get(slot as usize).map_or(0, |session| {
            let Session { reference, channel, stream, terms, peer, status, .. } = &**session;
            let bytes = channel.id().0[0] ^ stream.0[0] ^ status.0 ^ peer.path.socket as u8;
            reference.serial.0
                ^ (terms.device.0 ^ terms.name.len() as i64) as u64
                ^ u64::from(bytes)
        })
    }

    pub(super) fn get(&self, SessionRef { slot, serial }: SessionRef) -> Option<&Session> {
        let session = self.0.get(slot as usize)?;
        (session.reference.serial == serial).then_some(session)
    }

    pub(super) fn get_mut(&mut self, reference: SessionRef) -> Option<&mut Session> {
        self.at(reference.slot).filter(|session| session.reference.serial == reference.serial)
    }
}

impl Table {
    pub(super) fn len(&self) -> usize {
        self.slots.0.len()
    }

    pub(super) fn insert(&mut self, confirmed: Confirmed) -> SessionRef {
        // SECURITY: A new session ends the device's last, whose keys may have been stolen.
        self.end(confirmed.terms.device);
        let vacant = self.slots.0.vacant_entry();
        let session = Session::new(vacant.key() as u32, confirmed);
        let reference = session.reference;
        self.index.by_device.insert(session.terms.device, reference);
        self.index.by_connection.insert(session.channel.id(), reference.slot);
        vacant.insert(session);
        reference
    }

    fn end(&mut self, device: DeviceRow) {
        if let Some(reference) = self.index.by_device.remove(device)
            && let Some(session) = self.slots.0.try_remove(reference.slot as usize)
        {
            self.index.by_connection.remove(&session.channel.id());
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
        let start = if self.swept_until < self.slots.0.capacity() { self.swept_until } else { 0 };
        self.swept_until = start + SLOTS_PER_SWEEP;
        for slot in start..self.swept_until.min(self.slots.0.capacity()) {
            if let Some(session) = self.slots.0.get(slot)
                && session.terms.is_abandoned(now)
            {
                self.end(session.terms.device);
            }
        }
    }

    /// Ends the sessions that a new policy would not have allowed.
    pub(super) fn apply(&mut self, now: Now, policy: &Policy, has_new_key: bool) {
        self.slots.0.retain(|_, session| {
            if has_new_key {
                session.status = session.status.with(Status::KEYS, true);
            }
            session.terms.follow_intervals(now, policy);
            let goes_on = session.terms.suit_policy(policy);
            if !goes_on {
                self.index.by_connection.remove(&session.channel.id());
                self.index.by_device.remove(session.terms.device);
            }
            goes_on
        });
    }
}
