//! One live session, and the ways in which it answers its node.

use fyber_proto::record::{self, Channel};
use fyber_proto::transfer::MAX_MESSAGE;
use fyber_proto::wire::Writer;
use fyber_proto::wire::call::Response;
use fyber_proto::wire::frame::{Frame, Status};
use fyber_proto::wire::piece::LinkLimits;
use fyber_proto::{InlineSecret, StreamId};

use super::last_call::LastCall;
use crate::core::context::Context;
use crate::core::drops::DropReason;
use crate::core::handshakes::Confirmed;
use crate::core::ids::{CallRef, SessionRef};
use crate::core::keys::Maintenance;
use crate::core::peer::{Peer, Unproven};
use crate::core::record::seal_frame;
use crate::core::sensors::SensorTable;
use crate::core::terms::Terms;
use crate::core::transfer::Wanted;

/// There may be millions, so a session at rest is small, and has no allocation of its own.
pub(super) struct Session {
    pub(super) reference: SessionRef,
    pub(super) channel: Channel<InlineSecret>,
    pub(super) rekey_secret: InlineSecret,
    pub(super) stream: StreamId,
    pub(super) terms: Terms,
    pub(super) peer: Peer,
    pub(super) limits: LinkLimits,
    /// What the gateway has waiting for the node.
    pub(super) status: Status,
    pub(super) sensors: SensorTable,
    pub(super) call: LastCall,
    /// Present in a session that is for key updates only.
    pub(super) maintenance: Option<Maintenance>,
}

impl Session {
    /// It gets its keys once it is in `place`, so that no copy of them is left behind.
    pub(super) fn begin_in(place: &mut Option<Self>, slot: u32, confirmed: Confirmed) -> &Self {
        let Confirmed { serial, established, terms, peer, limits } = confirmed;
        let session = place.insert(Self {
            reference: SessionRef { slot, serial },
            channel: Channel::vacant(),
            rekey_secret: InlineSecret::default(),
            stream: established.stream,
            maintenance: terms.is_for_maintenance.then(Maintenance::default),
            terms,
            peer,
            limits,
            status: Status::default(),
            sensors: SensorTable::default(),
            call: LastCall::None,
        });
        session.channel.take_over(established.channel);
        session.rekey_secret.set(established.rekey_secret);
        session
    }

    pub(super) fn call_ref(&self, id: u8) -> CallRef {
        CallRef { session: self.reference, id }
    }

    /// Sets the bit that asks for a report on the firmware, if the node knows it.
    pub(super) fn note_update(&mut self, is_waiting: bool) {
        self.status = self.status.with(Status::UPDATE, is_waiting && self.terms.may_update());
    }

    /// Likewise for a report on the settings.
    pub(super) fn note_settings(&mut self, are_waiting: bool) {
        self.status =
            self.status.with(Status::SETTINGS, are_waiting && self.terms.takes_settings());
    }

    fn send(&mut self, cx: &mut Context, frame: &Frame<'_>) -> Result<(), Unproven> {
        seal_frame(&mut self.channel, frame, |record| self.peer.send(&mut cx.out, record))
            .unwrap_or(Ok(()))
    }

    /// Sends a frame so short that the record which it answers has paid for it.
    pub(super) fn send_short(&mut self, cx: &mut Context, frame: &Frame<'_>) {
        // If the address has just changed, the node's next record gets the answer.
        let _ = self.send(cx, frame);
    }

    /// Logs why a frame was not acted on, and tells the node if it can do something about that.
    pub(super) fn refuse(&mut self, cx: &mut Context, reason: DropReason) {
        cx.refused(reason, self.peer.path.remote, self.terms.subject());
        let flag = match reason {
            DropReason::Overdue => Status::RENEW,
            DropReason::Overloaded | DropReason::Throttled | DropReason::StoreFailed => {
                Status::BUSY
            }
            _ => return,
        };
        self.send_short(cx, &Frame::Notice(self.status.with(flag, true)));
    }

    /// Tells the node that the store could not do its part of a batch, or of this call.
    pub(super) fn store_failed(&mut self, cx: &mut Context, call: Option<u8>) {
        if let Some(id) = call {
            self.forget_call(id);
        }
        self.refuse(cx, DropReason::StoreFailed);
    }

    /// Ends a call that was not acted on: for good, or until the node tries again.
    pub(super) fn reject_call(&mut self, cx: &mut Context, id: u8, reason: DropReason) {
        match reason {
            DropReason::BadFrame | DropReason::NotAllowed => {
                self.respond(cx, id, &Response::Refused);
            }
            // Should the notice be lost, the node's next try gets another.
            _ => self.forget_call(id),
        }
    }

    /// Lets the node's next try start the call afresh.
    pub(super) fn forget_call(&mut self, id: u8) {
        if self.call.get().is_some_and(|call| call.id == id) {
            self.call = LastCall::None;
        }
    }

    /// Answers call `id`, unless the node has gone on to another.
    pub(super) fn respond(&mut self, cx: &mut Context, id: u8, response: &Response<'_>) {
        self.respond_with_tail(cx, id, response, &[]);
    }

    pub(super) fn respond_with_tail(
        &mut self,
        cx: &mut Context,
        id: u8,
        response: &Response<'_>,
        tail: &[u8],
    ) {
        let mut buffer = [0; MAX_MESSAGE];
        let mut message = Writer::new(&mut buffer);
        if message.put(response).and_then(|()| message.bytes(tail)).is_ok() {
            self.respond_with_message(cx, id, message.written().to_vec());
        }
    }

    pub(super) fn respond_with_message(&mut self, cx: &mut Context, id: u8, message: Vec<u8>) {
        if let Some(call) = self.call.get().filter(|call| call.id == id) {
            call.transfer.set_reply(message);
            self.answer_call(cx, Wanted::Reply);
        }
    }

    /// Sends what is `wanted` of the current call, or else asks for proof of the address.
    pub(super) fn answer_call(&mut self, cx: &mut Context, wanted: Wanted) {
        let Some(call) = self.call.take() else { return };
        let room = |size| Frame::answer_room(size - record::OVERHEAD);
        let sent = call.transfer.answer(wanted, self.limits, room, |answer| {
            self.send(cx, &Frame::Answer { call: call.id, answer })
        });
        self.call.put(call);
        if sent.is_err() {
            let cookie = Frame::Cookie(cx.cookies.issue(cx.now, self.peer.path.remote));
            seal_frame(&mut self.channel, &cookie, |it| self.peer.send_cookie(&mut cx.out, it));
        }
    }
}
