//! Calls: polls, descriptions, rekeys and key updates.

use fyber_proto::handshake::HandshakeError;
use fyber_proto::kem::check_public_key;
use fyber_proto::record::{self, Opened};
use fyber_proto::transfer::MAX_MESSAGE;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::Frame;
use fyber_proto::wire::piece::Ask;
use fyber_proto::wire::{Reader, Writer};
use fyber_proto::{MAX_FIRMWARE, MAX_RESULT, is_label};

use super::computation::{Reply, Work};
use super::confirm::{Candidate, Made};
use super::job::{Answer, CommandResult, Query};
use super::keys::{self, Task};
use super::output::Output;
use super::peer::Cookies;
use super::pending::{Exchange, Pending, Serial};
use super::session::{Session, SessionRef};
use super::transfer::{Reaction, Transfer, Wanted};
use super::{Core, DropReason, Now, Token};

/// A session's latest call, kept so that its response can be sent again.
#[derive(Debug)]
pub(super) struct Call {
    id: u8,
    transfer: Transfer,
    /// The exchange that a Rekey opened, which the next call replaces.
    rekey: Option<Serial>,
}

impl Session {
    fn answer_call(&mut self, now: Now, wanted: Wanted, cookies: &Cookies, out: &mut Output) {
        let Some(call) = self.call.take() else { return };
        let room = |size| Frame::answer_room(size - record::OVERHEAD);
        let sent = call.transfer.answer(wanted, self.limits, room, |answer| {
            self.send(out, &Frame::Answer { call: call.id, answer })
        });
        self.call = Some(call);
        if sent.is_err() {
            self.challenge(now, cookies, out);
        }
    }
}

impl Core {
    pub(super) fn handle_ask(
        &mut self,
        now: Now,
        reference: SessionRef,
        record: &Opened<'_>,
        id: u8,
        held: u32,
        ask: Ask<'_>,
    ) -> Result<(), DropReason> {
        let Some(session) = self.sessions.get_mut(reference) else { return Ok(()) };
        let call = match &mut session.call {
            Some(call) if call.id == id => call,
            _ if !record.is_newest => return Err(DropReason::Late),
            slot => {
                slot.as_ref().and_then(|old| self.pending.remove(old.rekey?));
                slot.insert(Box::new(Call { id, transfer: Transfer::default(), rekey: None }))
            }
        };
        if let Some(serial) = call.rekey {
            self.pending.keep_alive(now.monotonic, serial);
        }
        match call.transfer.handle(ask, &mut session.limits).or(Err(DropReason::BadFrame))? {
            Reaction::Nothing => {}
            Reaction::Answer(wanted) => {
                session.answer_call(now, wanted, &self.cookies, &mut self.out)
            }
            Reaction::Complete(request) => {
                let handled = self.handle_request(now, reference, id, held, &request);
                match handled {
                    Err(DropReason::BadFrame | DropReason::NotAllowed) => {
                        self.respond(now, reference, id, &Response::Refused, &[]);
                    }
                    // Should the notice be lost, the node's next try gets another.
                    Err(_) => self.forget_call(reference, id),
                    Ok(()) => {}
                }
                return handled;
            }
        }
        Ok(())
    }

    fn forget_call(&mut self, reference: SessionRef, id: u8) {
        if let Some(session) = self.sessions.get_mut(reference) {
            session.call.take_if(|call| call.id == id);
        }
    }

    fn handle_request(
        &mut self,
        now: Now,
        reference: SessionRef,
        call: u8,
        held: u32,
        request: &[u8],
    ) -> Result<(), DropReason> {
        let Some(session) = self.sessions.get_mut(reference) else { return Ok(()) };
        let mut tail = Reader(request);
        let request = tail.get().or(Err(DropReason::BadFrame))?;
        let (device, is_ordinary) = (session.terms.device, session.maintenance.is_none());
        let query = match request {
            Request::Readings => {
                return self.handle_readings(now, reference, tail.0, 0, Some((call, held)));
            }
            Request::Rekey if is_ordinary => return self.start_rekey(now, reference, call, tail.0),
            _ if session.terms.is_overdue(now) => return Err(DropReason::Overdue),
            _ if self.out.is_overloaded(&self.policy.limits) => return Err(DropReason::Overloaded),
            Request::Poll { commands, report, .. } => Query::Poll {
                device,
                address: session.peer.path.remote,
                result: report.filter(|_| is_ordinary).map(|report| CommandResult {
                    id: report.id,
                    outcome: report.outcome,
                    result: report.result.iter().copied().take(MAX_RESULT).collect(),
                }),
                fetch: commands && is_ordinary,
            },
            Request::Describe { firmware, interval_seconds }
                if is_label(firmware, MAX_FIRMWARE) =>
            {
                Query::Describe { device, firmware: firmware.to_owned(), interval_seconds }
            }
            Request::NodeKey { suite, generation }
                if session.maintenance.is_some_and(|done| done.has_asked_for(suite)) =>
            {
                let key = tail.0.get(..suite.public_key_size());
                let key = key
                    .filter(|key| check_public_key(suite, key).is_ok())
                    .ok_or(DropReason::BadFrame)?;
                Query::RegisterKey {
                    device,
                    epoch: session.terms.epoch,
                    suite,
                    generation,
                    key: key.to_vec(),
                }
            }
            _ => return Err(DropReason::NotAllowed),
        };
        let keys = matches!(request, Request::Poll { keys: true, .. });
        self.out.ask(now, Token::Call { session: reference, call, keys }, query);
        Ok(())
    }

    pub(super) fn call_answered(
        &mut self,
        now: Now,
        reference: SessionRef,
        call: u8,
        keys: bool,
        answer: Answer,
    ) {
        let (device, command) = match answer {
            Answer::Polled { device, command } => (device, command),
            Answer::Done => return self.respond(now, reference, call, &Response::Done, &[]),
            Answer::NotFound => return self.respond(now, reference, call, &Response::Refused, &[]),
            _ => return self.store_failed(now, reference, Some(call)),
        };
        self.sessions.refresh(&self.policy, &device);
        let Some(session) = self.sessions.get_mut(reference) else { return };
        if let Some(command) = command {
            let lifetime_millis =
                command.expires_millis.saturating_sub(now.unix_millis).max(0) as u64;
            let response =
                Response::Command { id: command.id, lifetime_millis, payload: &command.payload };
            return self.respond(now, reference, call, &response, &[]);
        }
        let (suite, maintenance) = (session.terms.suite, session.maintenance.as_mut());
        let task =
            keys.then(|| keys::next_task(&self.policy, &device, suite, maintenance)).flatten();
        let keyring = self.policy.keyring.clone();
        let (response, tail) = match task {
            None => (Response::Done, &[][..]),
            Some(Task::Maintain(suite)) => (Response::Maintain(suite), &[][..]),
            Some(Task::SendKey { suite, fresh }) => (Response::SendKey { suite, fresh }, &[][..]),
            Some(Task::GatewayKey(suite)) => match keyring.public_key(suite) {
                Some(key) => (Response::GatewayKey { suite, id: key.id }, key.public_key),
                None => (Response::Refused, &[][..]),
            },
        };
        self.respond(now, reference, call, &response, tail);
    }

    pub(super) fn store_failed(&mut self, now: Now, reference: SessionRef, call: Option<u8>) {
        if let Some(call) = call {
            self.forget_call(reference, call);
        }
        if let Some(session) = self.sessions.get_mut(reference) {
            session.refuse(now, &mut self.out, DropReason::StoreFailed);
        }
    }

    pub(super) fn respond(
        &mut self,
        now: Now,
        reference: SessionRef,
        id: u8,
        response: &Response<'_>,
        tail: &[u8],
    ) {
        let mut buffer = [0; MAX_MESSAGE];
        let mut out = Writer::new(&mut buffer);
        if out.put(response).and_then(|()| out.bytes(tail)).is_ok() {
            self.respond_with(now, reference, id, out.written().to_vec());
        }
    }

    fn respond_with(&mut self, now: Now, reference: SessionRef, id: u8, response: Vec<u8>) {
        let Some(session) = self.sessions.get_mut(reference) else { return };
        if let Some(call) = session.call.as_mut().filter(|call| call.id == id) {
            call.transfer.set_reply(response);
            session.answer_call(now, Wanted::Reply, &self.cookies, &mut self.out);
        }
    }

    fn start_rekey(
        &mut self,
        now: Now,
        reference: SessionRef,
        call: u8,
        request: &[u8],
    ) -> Result<(), DropReason> {
        let Some(session) = self.sessions.get_mut(reference) else { return Ok(()) };
        if session.terms.needs_full(now) {
            self.respond(now, reference, call, &Response::Refused, &[]);
            return Ok(());
        }
        // Each Rekey leads to a job, and takes the place of the last in the table of exchanges.
        if self.out.is_overloaded(&self.policy.limits) {
            return Err(DropReason::Overloaded);
        }
        if self.out.is_computing_too_much(&self.policy.limits) {
            return Err(DropReason::Overloaded);
        }
        let (mut terms, limits) = (session.terms.clone(), session.limits);
        let (suite, rekey_secret) = (terms.suite, session.rekey_secret.clone());
        let exchange = Exchange::Rekey { session: reference, call, path: session.peer.path };
        let serial = self.insert_pending(now, Pending::new(None, exchange));
        if let Some(call) =
            self.sessions.get_mut(reference).and_then(|session| session.call.as_mut())
        {
            call.rekey = Some(serial);
        }
        let welcome = terms.welcome(now, now.unix_millis, self.reserve_connection(serial));
        self.offer(serial, Candidate::new(terms, Made::Rekey, limits, now));
        let (request, randomness) = (request.to_vec(), self.secret());
        self.out.compute(Work::Rekey { serial, suite, rekey_secret, request, randomness, welcome });
        Ok(())
    }

    pub(super) fn rekey_replied(
        &mut self,
        now: Now,
        serial: Serial,
        reply: Result<Box<Reply>, HandshakeError>,
    ) {
        let Some(Pending {
            exchange: Exchange::Rekey { session, call, path },
            candidate: Some(offer),
            ..
        }) = self.pending.get_mut(serial)
        else {
            return;
        };
        let (session, call) = (*session, *call);
        match reply {
            Ok(reply) => {
                offer.established = Some(reply.established);
                self.respond_with(now, session, call, reply.bytes);
            }
            Err(_) => {
                self.out.dropped(
                    now,
                    DropReason::BadFrame,
                    path.remote,
                    Some(offer.terms.subject()),
                );
                self.pending.remove(serial);
                self.respond(now, session, call, &Response::Refused, &[]);
            }
        }
    }
}
