//! Where the sessions lie.
//!
//! They are kept in pages that never move, so no copy of a key is left behind. An allocation for
//! each would do that too, but cost a tenth more memory, and one more cache miss for each record.
//! A page is never given back: what an ended session leaves is for the next.

use super::session::Session;
use crate::core::handshakes::Confirmed;
use crate::core::ids::SessionRef;

const PAGE: usize = 256;

#[derive(Default)]
pub(super) struct Slots {
    pages: Vec<Box<[Option<Session>]>>,
    /// The next to be used is last.
    vacant: Vec<u32>,
}

impl Slots {
    /// Every slot's number is below this.
    pub(super) fn capacity(&self) -> usize {
        self.pages.len() * PAGE
    }

    pub(super) fn len(&self) -> usize {
        self.capacity() - self.vacant.len()
    }

    pub(super) fn insert(&mut self, confirmed: Confirmed) -> &Session {
        let slot = self.vacant.pop().unwrap_or_else(|| self.add_page());
        let place = &mut self.pages[slot as usize / PAGE][slot as usize % PAGE];
        Session::begin_in(place, slot, confirmed)
    }

    /// Returns its first slot, and lists the others as vacant.
    fn add_page(&mut self) -> u32 {
        let first = self.capacity() as u32;
        self.pages.push((0..PAGE).map(|_| None).collect());
        self.vacant.extend((first + 1..first + PAGE as u32).rev());
        first
    }

    /// Drops the session where it lies, which erases its keys.
    pub(super) fn remove(&mut self, slot: u32) {
        if let Some(place @ Some(_)) = self.place(slot) {
            *place = None;
            self.vacant.push(slot);
        }
    }

    fn place(&mut self, slot: u32) -> Option<&mut Option<Session>> {
        self.pages.get_mut(slot as usize / PAGE)?.get_mut(slot as usize % PAGE)
    }

    pub(super) fn at(&mut self, slot: u32) -> Option<&mut Session> {
        self.place(slot)?.as_mut()
    }

    fn peek(&self, slot: u32) -> Option<&Session> {
        self.pages.get(slot as usize / PAGE)?.get(slot as usize % PAGE)?.as_ref()
    }

    /// Reads public fields from all over a session.
    pub(super) fn touch(&self, slot: u32) -> u64 {
        self.peek(slot).map_or(0, |session| {
            let Session { reference, channel, stream, terms, peer, status, .. } = session;
            let bytes = channel.id().0[0] ^ stream.0[0] ^ status.0 ^ peer.path.socket as u8;
            reference.serial.0
                ^ (terms.device.0 ^ terms.name.len() as i64) as u64
                ^ u64::from(bytes)
        })
    }

    pub(super) fn get(&self, SessionRef { slot, serial }: SessionRef) -> Option<&Session> {
        self.peek(slot).filter(|session| session.reference.serial == serial)
    }

    pub(super) fn get_mut(
        &mut self,
        SessionRef { slot, serial }: SessionRef,
    ) -> Option<&mut Session> {
        self.at(slot).filter(|session| session.reference.serial == serial)
    }
}
