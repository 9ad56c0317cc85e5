//! The gateway's side of a Full: reassemble, open, look up, negotiate, reply.

use fyber_proto::handshake::{HandshakeError, Hello};
use fyber_proto::hash::MacKey;
use fyber_proto::wire::packet::{DownlinkBody, Verdict};
use fyber_proto::wire::piece::{Ask, LinkLimits};

use super::confirm::{Candidate, Made};
use super::initiator::{Arrival, Initiator};
use super::pending::ConnectionIds;
use crate::core::computation::{FirstMessage, Work};
use crate::core::context::Context;
use crate::core::drops::DropReason;
use crate::core::ids::Serial;
use crate::core::job::{Device, FindDevice, FullProof, Registration};
use crate::core::keys;
use crate::core::output::Subject;
use crate::core::policy::Class;
use crate::core::terms::Terms;
use crate::core::transfer::{Reaction, Transfer, Wanted};

pub(super) struct Full {
    pub(super) initiator: Initiator,
    transfer: Transfer,
    limits: LinkLimits,
    /// Held while the store looks for the device.
    first: Option<Box<FirstMessage>>,
    reply_key: Option<MacKey>,
    verdict: Option<Verdict>,
}

impl Full {
    pub(super) fn new(arrival: &Arrival<'_>) -> Self {
        Self {
            initiator: Initiator::new(arrival),
            transfer: Transfer::default(),
            limits: LinkLimits::LEAST,
            first: None,
            reply_key: None,
            verdict: None,
        }
    }

    pub(super) fn is_incomplete(&self) -> bool {
        self.transfer.is_receiving()
    }

    pub(super) fn handle_ask(
        &mut self,
        cx: &mut Context,
        serial: Serial,
        arrival: &Arrival<'_>,
        ask: Ask<'_>,
    ) -> Result<(), DropReason> {
        self.initiator.hear(arrival);
        match self.transfer.handle(ask, &mut self.limits).or(Err(DropReason::Malformed))? {
            Reaction::Nothing => {}
            Reaction::Answer(wanted) => self.answer(cx, wanted),
            Reaction::Complete(message) => {
                let Initiator { suite, key_id, ref key, .. } = self.initiator;
                cx.out.compute(Work::Open { serial, suite, key_id, key: key.clone(), message });
            }
        }
        Ok(())
    }

    /// A message that fails keeps its exchange, so that repeating it costs no more KEM work.
    pub(super) fn handle_opened(
        &mut self,
        cx: &mut Context,
        serial: Serial,
        first: Result<Box<FirstMessage>, HandshakeError>,
    ) {
        let Ok(first) = first else { return self.log(cx, DropReason::BadHandshake) };
        let Hello { device: id, generation, limits, .. } = first.hello;
        if self.limits == LinkLimits::LEAST {
            self.limits = limits;
        }
        self.reply_key = Some(first.responder.reply_key());
        self.first = Some(first);
        cx.out.ask(cx.now, FindDevice { id, suite: self.initiator.suite, generation }, serial);
    }

    /// Takes in what the store knows of the device, and either offers a session or gives a verdict.
    pub(super) fn handle_registration(
        &mut self,
        cx: &mut Context,
        serial: Serial,
        ids: ConnectionIds<'_>,
        registration: Option<Registration>,
    ) -> Option<Box<Candidate>> {
        let first = self.first.take()?;
        let (mut terms, node_key) = match self.negotiate(cx, &first.hello, registration) {
            Ok(granted) => granted,
            Err(verdict) => {
                self.verdict = Some(verdict);
                self.answer(cx, Wanted::Status);
                return None;
            }
        };
        let welcome = terms.welcome(cx.now, cx.now.unix_millis, ids.reserve(cx));
        let Hello { generation, supported, maintenance, limits, .. } = first.hello;
        if maintenance {
            terms.allow_for_maintenance();
        }
        let Initiator { suite, key_id, .. } = self.initiator;
        let proof = FullProof { suite, gateway_key: key_id, generation, supported };
        let randomness = [cx.secret(), cx.secret()];
        cx.out.compute(Work::Reply { serial, suite, first, node_key, randomness, welcome });
        Some(Candidate::new(terms, Made::Full { proof, maintenance }, limits, cx.now))
    }

    /// The store has failed. The exchange stays silent until the node gives it up.
    pub(super) fn handle_store_failure(&mut self, cx: &mut Context) {
        if self.first.take().is_some() {
            self.log(cx, DropReason::StoreFailed);
        }
    }

    pub(super) fn send_reply(&mut self, cx: &mut Context, reply: Vec<u8>) {
        self.transfer.set_reply(reply);
        self.answer(cx, Wanted::Reply);
    }

    pub(super) fn log(&self, cx: &mut Context, reason: DropReason) {
        cx.out.dropped(cx.now, reason, self.initiator.peer.path.remote, None);
    }

    /// The terms of the session and the node's public key, or the verdict that refuses them.
    fn negotiate(
        &self,
        cx: &mut Context,
        hello: &Hello,
        registration: Option<Registration>,
    ) -> Result<(Terms, Vec<u8>), Verdict> {
        let Initiator { suite, key_id, peer, .. } = self.initiator;
        let (now, from) = (cx.now, peer.path.remote);
        let Some(Registration { device, public_key }) = registration else {
            let detail = format_args!(" (id {})", hello.device);
            cx.out.dropped_because(now, DropReason::UnknownDevice, from, None, detail);
            return Err(Verdict::NotEnrolled);
        };
        let subject = Some(Subject { row: device.row, name: &device.name });
        // SECURITY: A revoked device gets no reply.
        if device.revoked {
            cx.out.dropped(now, DropReason::Revoked, from, subject);
            return Err(Verdict::NotEnrolled);
        }
        // SECURITY: Nor does a suspended one.
        if device.suspended {
            cx.out.dropped(now, DropReason::Suspended, from, subject);
            return Err(Verdict::NotEnrolled);
        }
        let Some(class) = cx.policy.classes.get(&device.class).cloned() else {
            let detail = format_args!(" ({:?})", device.class);
            cx.out.dropped_because(now, DropReason::UnknownClass, from, subject, detail);
            return Err(Verdict::NoCommonSuite);
        };
        // SECURITY: The device's class decides the suite, whatever the node tries. [deleted: None]
        let objection = keys::negotiate(
            &cx.policy,
            &class,
            &device,
            (suite, key_id),
            hello,
            public_key.is_some(),
        );
        let (None, Some(node_key)) = (objection, public_key) else {
            let verdict = objection.unwrap_or(Verdict::UnknownNodeKey);
            self.log_verdict(cx, &device, &class, hello, verdict);
            return Err(verdict);
        };
        let features = hello.features.intersection(cx.policy.features);
        Ok((Terms::new(&device, class, suite, key_id, features, now.unix_millis), node_key))
    }

    fn log_verdict(
        &self,
        cx: &mut Context,
        device: &Device,
        class: &Class,
        hello: &Hello,
        verdict: Verdict,
    ) {
        let (now, from) = (cx.now, self.initiator.peer.path.remote);
        let subject = Some(Subject { row: device.row, name: &device.name });
        match verdict {
            Verdict::UnknownNodeKey => {
                cx.out.dropped(now, DropReason::UnknownNodeKey, from, subject);
            }
            Verdict::NoCommonSuite => {
                let (offered, name, allowed) = (hello.offered, &device.class, &class.suites);
                let detail = format_args!(
                    ": the node offers {offered:?}, and class {name} allows {allowed:?}"
                );
                cx.out.dropped_because(now, DropReason::NoCommonSuite, from, subject, detail);
            }
            _ => {
                tracing::debug!(device = &*device.name, %from, ?verdict, "asked for another suite");
            }
        }
    }

    fn answer(&mut self, cx: &mut Context, wanted: Wanted) {
        let mut send = |body: DownlinkBody<'_>| {
            self.initiator.send(&mut cx.out, body, self.reply_key.as_ref())
        };
        let sent = match self.verdict {
            Some(verdict) => send(DownlinkBody::Verdict(verdict)),
            None => {
                let room = |size| size - DownlinkBody::OVERHEAD;
                self.transfer
                    .answer(wanted, self.limits, room, |answer| send(DownlinkBody::Full(answer)))
            }
        };
        if sent.is_err() {
            self.initiator.challenge(cx);
        }
    }
}
