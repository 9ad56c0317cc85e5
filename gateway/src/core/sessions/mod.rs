//! Live sessions, and what they carry.
//!
//! This file looks a session up, once for each input, and passes it on with the context.

mod calls;
mod last_call;
mod records;
mod services;
mod session;
mod slots;
mod table;

use fyber_proto::ConnectionId;
use fyber_proto::record::Opened;
use fyber_proto::wire::call::Response;
use fyber_proto::wire::frame::Frame;

use self::calls::Rekeys;
use self::services::fetch;
use self::table::Table;
use super::clock::Now;
use super::context::Context;
use super::datagram::Path;
use super::downloads::Made;
use super::drops::DropReason;
use super::handshakes::{Confirmed, Handshakes, HeldRecord};
use super::ids::{CallRef, SessionIndex, SessionRef};
use super::job::{Device, Outcome};
use super::peer::Peer;
use super::record::open_record;

#[derive(Default)]
pub(super) struct Sessions(Table);

impl Sessions {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn index(&self) -> &SessionIndex {
        &self.0.index
    }

    pub(super) fn peer_of(&self, session: SessionRef) -> Option<Peer> {
        self.0.slots.get(session).map(|session| session.peer)
    }

    /// Brings these sessions into the processor's cache. In a large fleet each is a miss, and
    /// misses that come together overlap.
    pub(super) fn fetch(&self, slots: impl Iterator<Item = u32>) {
        std::hint::black_box(slots.fold(0, |sum, slot| sum ^ self.0.slots.touch(slot)));
    }

    /// Replaces the device's session, and acts on the records that waited for the new one.
    pub(super) fn begin(
        &mut self,
        cx: &mut Context,
        handshakes: &mut Handshakes,
        device: &Device,
        confirmed: Confirmed,
        held: &[HeldRecord],
    ) {
        let reference = self.0.insert(confirmed);
        self.0.refresh(&cx.policy, device);
        let Some(session) = self.0.slots.get_mut(reference) else { return };
        let rekeys = &mut Rekeys { handshakes, sessions: &self.0.index };
        for &HeldRecord { arrived, path, length, echo, is_newest, ref payload } in held {
            // The ages of its readings count from when it arrived.
            let opened = Opened { payload, echo, is_newest };
            records::handle(cx.at(arrived), rekeys, session, path, length, opened);
        }
    }

    /// Takes in a record of a live session, or of an exchange that awaits its first.
    pub(super) fn handle_record(
        &mut self,
        cx: &mut Context,
        handshakes: &mut Handshakes,
        path: Path,
        connection: ConnectionId,
        record: &mut [u8],
    ) -> Result<(), DropReason> {
        let Table { index, slots, .. } = &mut self.0;
        let Some(session) = index.by_connection.get(&connection).and_then(|&slot| slots.at(slot))
        else {
            return handshakes.handle_record(cx, index, path, connection, record);
        };
        let length = record.len();
        if let Some(opened) = open_record(cx, path, &mut session.channel, &session.terms, record) {
            let rekeys = &mut Rekeys { handshakes, sessions: index };
            records::handle(cx, rekeys, session, path, length, opened);
        }
        Ok(())
    }

    /// Takes in the store's answer to one of the services.
    pub(super) fn handle_outcome(&mut self, cx: &mut Context, outcome: Outcome) {
        // A poll brings the device's row, which may end the session before it is answered.
        if let Outcome::Poll(_, Ok(polled)) = &outcome {
            self.0.refresh(&cx.policy, &polled.device);
        }
        services::handle_outcome(cx, &mut self.0.slots, outcome);
    }

    /// Answers a Rekey, or refuses it if there is no `response`.
    pub(super) fn answer_rekey(
        &mut self,
        cx: &mut Context,
        call: CallRef,
        response: Option<Vec<u8>>,
    ) {
        let Some(session) = self.0.slots.get_mut(call.session) else { return };
        match response {
            Some(message) => session.respond_with_message(cx, call.id, message),
            None => session.respond(cx, call.id, &Response::Refused),
        }
    }

    /// Takes in an operator's change to a device, and tells its node of a new task.
    pub(super) fn handle_change(&mut self, cx: &mut Context, device: &Device) {
        // SECURITY: A download ends at once when its rollout is paused or cancelled.
        cx.downloads.forget(device.row);
        if let Some(session) = self.0.refresh(&cx.policy, device) {
            session.send_short(cx, &Frame::Notice(session.status));
        }
    }

    /// Takes in an image or a patch, and serves the calls that have waited for it.
    pub(super) fn handle_made(&mut self, cx: &mut Context, made: Made) {
        for call in cx.downloads.handle_made(cx.now, made) {
            self.0
                .slots
                .get_mut(call.session)
                .into_iter()
                .for_each(|it| fetch::resume(cx, it, call));
        }
    }

    /// Tells the nodes whose image or patch is still not ready to come back.
    pub(super) fn put_off_fetches(&mut self, cx: &mut Context) {
        for call in cx.downloads.take_overdue(cx.now) {
            self.0
                .slots
                .get_mut(call.session)
                .into_iter()
                .for_each(|it| fetch::put_off(cx, it, call));
        }
    }

    pub(super) fn apply(&mut self, cx: &Context, has_new_key: bool) {
        self.0.apply(cx.now, &cx.policy, has_new_key);
    }

    pub(super) fn sweep(&mut self, now: Now) {
        self.0.sweep(now);
    }
}
