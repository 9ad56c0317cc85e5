//! The gateway's side of a Resume.

use fyber_proto::handshake::resume::{Header, Responder};
use fyber_proto::wire::packet::{Downlink, DownlinkBody};
use fyber_proto::{MIN_DATAGRAM, handshake};

use super::confirm::{Candidate, Made};
use super::initiator::{Arrival, Initiator};
use super::pending::ConnectionIds;
use crate::core::computation::Reply;
use crate::core::context::Context;
use crate::core::drops::DropReason;
use crate::core::job::{Device, KeyState};
use crate::core::terms::{self, Terms};

pub(super) struct Resume {
    pub(super) initiator: Initiator,
    state: State,
}

enum State {
    /// The first message, while the store looks for its ticket.
    Asked(Vec<u8>),
    /// The whole datagram of the reply.
    Replied(Vec<u8>),
}

impl Resume {
    pub(super) fn new(arrival: &Arrival<'_>, message: &[u8]) -> Self {
        Self { initiator: Initiator::new(arrival), state: State::Asked(message.to_vec()) }
    }

    /// Takes in the first message or a repeat of it, which gets the same reply.
    pub(super) fn handle_message(&mut self, cx: &mut Context, arrival: &Arrival<'_>) {
        self.initiator.hear(arrival);
        self.answer(cx);
    }

    /// Offers a session to the `device` that holds the ticket.
    pub(super) fn reply(
        &mut self,
        cx: &mut Context,
        ids: ConnectionIds<'_>,
        device: &Device,
    ) -> Result<Box<Candidate>, DropReason> {
        let Initiator { suite, key_id, id, .. } = self.initiator;
        let (State::Asked(message), Some(class), Some(stored)) =
            (&mut self.state, cx.policy.classes.get(&device.class).cloned(), &device.ticket)
        else {
            return Err(DropReason::UnknownTicket);
        };
        // SECURITY: A ticket ends when the suites of the device's class change.
        let has_its_class = stored.allowed == class.suites;
        // SECURITY: A ticket resumes only the suite that made it.
        let has_its_suite = stored.suite == suite;
        let is_named = |keys: &KeyState| (keys.suite, keys.gateway_key) == (suite, Some(key_id));
        // SECURITY: A ticket cannot outlive its retired gateway key by naming another.
        let has_its_key = device.keys.iter().any(is_named);
        // SECURITY: A ticket ends when a Full is due.
        let is_fresh = !terms::is_full_due(cx.now, device.row, &class, stored.full_millis);
        let is_served = cx.policy.keyring.allows(key_id, suite, false);
        if device.is_locked_out()
            || !(has_its_class && has_its_suite && has_its_key && is_fresh && is_served)
        {
            return Err(DropReason::UnknownTicket);
        }
        let ticket = handshake::Ticket { id: stored.id, secret: stored.secret.clone() };
        let (responder, limits, claimed) =
            Responder::open(Header { suite, key_id, id }, &ticket, message)
                .or(Err(DropReason::BadHandshake))?;

        let features = claimed.intersection(cx.policy.features);
        let mut terms = Terms::new(device, class, suite, key_id, features, stored.full_millis);
        let welcome = terms.welcome(cx.now, stored.issued_millis, ids.reserve(cx));
        let nonce = cx.random();
        let reply = Reply::write(MIN_DATAGRAM, |out| {
            out.bytes(&[Downlink::RESUMED])?;
            responder.reply(&nonce, &welcome, out)
        });
        let Reply { bytes, established } = *reply.or(Err(DropReason::BadHandshake))?;
        let mut candidate = Candidate::new(terms, Made::Resume, limits, cx.now);
        candidate.established = Some(established);
        self.state = State::Replied(bytes);
        self.answer(cx);
        Ok(candidate)
    }

    /// Sends the node on to a Full, unless the store has failed and the ticket may well be good.
    pub(super) fn refuse(&mut self, cx: &mut Context, reason: DropReason) {
        if reason != DropReason::StoreFailed {
            // The first message has always earned the credit for this.
            let _ = self.initiator.send(&mut cx.out, DownlinkBody::UnknownTicket, None);
        }
        cx.out.dropped(cx.now, reason, self.initiator.peer.path.remote, None);
    }

    fn answer(&mut self, cx: &mut Context) {
        if let State::Replied(datagram) = &self.state
            && self.initiator.peer.send(&mut cx.out, datagram).is_err()
        {
            self.initiator.challenge(cx);
        }
    }
}
