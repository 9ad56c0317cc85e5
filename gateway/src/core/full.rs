//! The gateway's side of a Full: reassemble, open, look up, negotiate, reply.

use fyber_proto::handshake::{HandshakeError, Hello};
use fyber_proto::hash::MacKey;
use fyber_proto::wire::packet::{DownlinkBody, Uplink, Verdict};
use fyber_proto::wire::piece::{Answer, Ask, LinkLimits, Piece};

use super::computation::{FirstMessage, Reply, Work};
use super::confirm::{Candidate, Made};
use super::job::{self, Device, FullProof, Query};
use super::output::{Output, Subject};
use super::peer::Cookies;
use super::pending::{Arrival, Caller, Exchange, Key, Pending, Serial};
use super::terms::Terms;
use super::transfer::{Reaction, Transfer, Wanted};
use super::{Core, DropReason, Now, Token, keys};

pub(super) struct Full {
    transfer: Transfer,
    limits: LinkLimits,
    /// Held while the store looks for the device.
    first: Option<Box<FirstMessage>>,
    reply_key: Option<MacKey>,
    verdict: Option<Verdict>,
}

impl Full {
    fn new() -> Self {
        let transfer = Transfer::default();
        Self { transfer, limits: LinkLimits::LEAST, first: None, reply_key: None, verdict: None }
    }

    pub(super) fn is_incomplete(&self) -> bool {
        self.transfer.is_receiving()
    }

    fn answer(
        &self,
        now: Now,
        caller: &mut Caller,
        wanted: Wanted,
        cookies: &Cookies,
        out: &mut Output,
    ) {
        let mut send = |body: DownlinkBody<'_>| caller.send(out, body, self.reply_key.as_ref());
        let sent = match self.verdict {
            Some(verdict) => send(DownlinkBody::Verdict(verdict)),
            None => {
                let room = |size| size - DownlinkBody::OVERHEAD;
                self.transfer
                    .answer(wanted, self.limits, room, |answer| send(DownlinkBody::Full(answer)))
            }
        };
        if sent.is_err() {
            caller.challenge(now, cookies, out);
        }
    }
}

impl Core {
    pub(super) fn handle_full(
        &mut self,
        arrival: &Arrival<'_>,
        ask: Ask<'_>,
    ) -> Result<(), DropReason> {
        let now = arrival.now;
        let Uplink { id, suite, key_id, .. } = arrival.packet;
        let key = Key::Full(id, suite, key_id);
        let serial = match self.pending.find(now.monotonic, key)? {
            Some(serial) => serial,
            None => {
                self.admit(arrival, !matches!(ask, Ask::Piece(Piece { poll: false, .. })))?;
                if let Ask::Request { round, .. } = ask {
                    let unknown = Answer::Missing { round, ranges: &[] };
                    arrival.answer(&mut self.out, DownlinkBody::Full(unknown));
                    return Ok(());
                }
                let exchange = Exchange::Full(Caller::new(arrival), Full::new());
                self.insert_pending(now, Pending::new(Some(key), exchange))
            }
        };
        let Some(Pending { exchange: Exchange::Full(caller, full), .. }) =
            self.pending.get_mut(serial)
        else {
            return Ok(());
        };
        caller.hear(arrival);
        match full.transfer.handle(ask, &mut full.limits).or(Err(DropReason::Malformed))? {
            Reaction::Nothing => {}
            Reaction::Answer(wanted) => {
                full.answer(now, caller, wanted, &self.cookies, &mut self.out)
            }
            Reaction::Complete(message) => {
                self.out.compute(Work::Open {
                    serial,
                    suite,
                    key_id,
                    key: caller.key.clone(),
                    message,
                });
            }
        }
        Ok(())
    }

    /// A message that fails keeps its entry, so that repeating it costs no more KEM work.
    pub(super) fn full_opened(
        &mut self,
        now: Now,
        serial: Serial,
        first: Result<Box<FirstMessage>, HandshakeError>,
    ) {
        let Some(Pending { exchange: Exchange::Full(caller, full), .. }) =
            self.pending.get_mut(serial)
        else {
            return;
        };
        let Ok(first) = first else {
            return self.out.dropped(now, DropReason::BadHandshake, caller.peer.path.remote, None);
        };
        let Hello { device: id, generation, limits, .. } = first.hello;
        if full.limits == LinkLimits::LEAST {
            full.limits = limits;
        }
        full.reply_key = Some(first.responder.reply_key());
        full.first = Some(first);
        self.out.ask(
            now,
            Token::FindDevice(serial),
            Query::FindDevice { id, suite: caller.suite, generation },
        );
    }

    pub(super) fn device_found(&mut self, now: Now, serial: Serial, answer: job::Answer) {
        let Some(Pending { exchange: Exchange::Full(caller, full), .. }) =
            self.pending.get_mut(serial)
        else {
            return;
        };
        let Some(first) = full.first.take() else { return };
        let (hello, from) = (first.hello, caller.peer.path.remote);
        let (suite, key_id) = (caller.suite, caller.key_id);
        let mut refuse = |verdict, out: &mut Output| {
            full.verdict = Some(verdict);
            full.answer(now, caller, Wanted::Status, &self.cookies, out);
        };
        let (device, node_key) = match answer {
            job::Answer::Device { device, public_key } => (device, public_key),
            job::Answer::NotFound => {
                let detail = format_args!(" (id {})", hello.device);
                self.out.dropped_because(now, DropReason::UnknownDevice, from, None, detail);
                return refuse(Verdict::NotEnrolled, &mut self.out);
            }
            _ => return self.out.dropped(now, DropReason::StoreFailed, from, None),
        };
        let subject = Some(Subject { row: device.row, name: &device.name });
        if device.revoked {
            self.out.dropped(now, DropReason::Revoked, from, subject);
            return refuse(Verdict::NotEnrolled, &mut self.out);
        }
        let Some(class) = self.policy.classes.get(&device.class).cloned() else {
            let detail = format_args!(" ({:?})", device.class);
            self.out.dropped_because(now, DropReason::UnknownClass, from, subject, detail);
            return refuse(Verdict::NoCommonSuite, &mut self.out);
        };
        let verdict =
            keys::negotiate(&self.policy, &class, &device, suite, &hello, node_key.is_some());
        let (None, Some(node_key)) = (verdict, node_key) else {
            let verdict = verdict.unwrap_or(Verdict::UnknownNodeKey);
            log_verdict(now, &mut self.out, from, &device, &class, &hello, verdict);
            return refuse(verdict, &mut self.out);
        };

        let mut terms = Terms::new(&device, class, suite, key_id, now.unix_millis);
        let welcome = terms.welcome(now, now.unix_millis, self.reserve_connection(serial));
        let Hello { generation, supported, maintenance, limits, .. } = hello;
        if maintenance {
            terms.allow_for_maintenance();
        }
        let proof = FullProof { suite, gateway_key: key_id, generation, supported };
        let made = Made::Full { proof, maintenance };
        self.offer(serial, Candidate::new(terms, made, limits, now));
        let randomness = [self.secret(), self.secret()];
        self.out.compute(Work::Reply { serial, suite, first, node_key, randomness, welcome });
    }

    pub(super) fn full_replied(
        &mut self,
        now: Now,
        serial: Serial,
        reply: Result<Box<Reply>, HandshakeError>,
    ) {
        let Some(Pending { exchange: Exchange::Full(caller, full), candidate, .. }) =
            self.pending.get_mut(serial)
        else {
            return;
        };
        let (Ok(reply), Some(offer)) = (reply, candidate.as_mut()) else {
            *candidate = None;
            return self.out.dropped(now, DropReason::BadHandshake, caller.peer.path.remote, None);
        };
        offer.established = Some(reply.established);
        full.transfer.set_reply(reply.bytes);
        full.answer(now, caller, Wanted::Reply, &self.cookies, &mut self.out);
    }
}

fn log_verdict(
    now: Now,
    out: &mut Output,
    from: std::net::SocketAddr,
    device: &Device,
    class: &super::Class,
    hello: &Hello,
    verdict: Verdict,
) {
    let subject = Some(Subject { row: device.row, name: &device.name });
    match verdict {
        Verdict::UnknownNodeKey => out.dropped(now, DropReason::UnknownNodeKey, from, subject),
        Verdict::NoCommonSuite => {
            let (offered, name, allowed) = (hello.offered, &device.class, &class.suites);
            let detail =
                format_args!(": the node offers {offered:?}, and class {name} allows {allowed:?}");
            out.dropped_because(now, DropReason::NoCommonSuite, from, subject, detail);
        }
        _ => tracing::debug!(device = &*device.name, %from, ?verdict, "asked for another suite"),
    }
}
