//! Calls: whatever a session carries besides ordinary readings.

use fyber_proto::handshake::rekey;
use fyber_proto::kem::PrivateKey;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::{Frame, Status};
use fyber_proto::wire::piece::Answer;
use fyber_proto::wire::{NoRoom, Reader, Writer};
use fyber_proto::{Instant, Suite};

use super::session::Made;
use super::{Activity, Link, UNKNOWN_STATUS};
use crate::context::Context;
use crate::keys::SuiteKeys;
use crate::outbox::SensorMask;
use crate::saved::SavedTicket;
use crate::transfer::Transfer;
use crate::{Event, Failure, Transmit};

#[derive(Debug)]
pub(super) struct Call {
    id: u8,
    started: Instant,
    purpose: Purpose,
    pub(super) transfer: Transfer,
}

#[derive(Debug)]
enum Purpose {
    Reading { defines: SensorMask },
    Poll { asked: Status, reported: bool },
    Describe,
    Rekey(rekey::Initiator),
    NodeKey,
}

impl Call {
    pub(super) fn is_rekey(&self) -> bool {
        matches!(self.purpose, Purpose::Rekey(_))
    }

    /// What is still unknown if this call does not finish.
    pub(super) fn polled_for(&self) -> Status {
        if let Purpose::Poll { asked, .. } = self.purpose { asked } else { Status::default() }
    }
}

impl From<NoRoom> for Failure {
    fn from(_: NoRoom) -> Self {
        Self::Protocol
    }
}

impl Link {
    pub(super) fn wants_poll(&self) -> bool {
        self.commands.report().is_some()
            || self.status.has(Status::KEYS)
            || (self.status.has(Status::COMMAND) && !self.commands.is_busy())
    }

    pub(super) fn owes_description(&self) -> bool {
        let is_stale = |saved: &SavedTicket| saved.described != Some(self.description_digest);
        !self.in_maintenance() && self.ticket.as_ref().is_some_and(is_stale)
    }

    /// Starts a call whose request fills the first `length` bytes of the buffer.
    fn start_call(&mut self, now: Instant, purpose: Purpose, length: usize) -> Result<(), Failure> {
        let session = self.session.as_mut().ok_or(Failure::Protocol)?;
        session.last_call = session.last_call.wrapping_add(1);
        let transfer = Transfer::new(length);
        self.activity =
            Activity::Call(Call { id: session.last_call, started: now, purpose, transfer });
        self.timer = None;
        Ok(())
    }

    pub(super) fn start_large_reading(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let mut out = Writer::new(&mut self.buffer);
        out.put(&Request::Readings)?;
        let defines = self.outbox.pack(cx, 1, &mut out)?.defines;
        let length = out.length();
        self.start_call(cx.now, Purpose::Reading { defines }, length)
    }

    #[inline(never)]
    pub(super) fn start_poll(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let maintenance = self.in_maintenance();
        let commands = !maintenance && !self.commands.is_busy();
        let keys = maintenance || self.keys_rest_until.is_some_and(|until| cx.now >= until);
        let report = self.commands.report().filter(|_| !maintenance);
        let mut out = Writer::new(&mut self.buffer);
        out.put(&Request::Poll { commands, keys, report })?;
        let length = out.length();
        // Cleared now rather than at the end, so that news which overtakes the response counts.
        let asked = Status::default().with(Status::COMMAND, commands).with(Status::KEYS, keys);
        self.status.0 &= !asked.0;
        self.start_call(cx.now, Purpose::Poll { asked, reported: report.is_some() }, length)
    }

    #[inline(never)]
    pub(super) fn start_describe(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let mut out = Writer::new(&mut self.buffer);
        let (firmware, interval_seconds) =
            (self.settings.firmware, self.settings.interval_seconds());
        out.put(&Request::Describe { firmware, interval_seconds })?;
        let length = out.length();
        self.start_call(cx.now, Purpose::Describe, length)
    }

    #[inline(never)]
    pub(super) fn start_rekey(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let session = self.session.as_ref().ok_or(Failure::Protocol)?;
        let mut out = Writer::new(&mut self.buffer);
        out.put(&Request::Rekey)?;
        let initiator =
            rekey::Initiator::start(session.suite, &session.rekey_secret, cx.secret(), &mut out)
                .or(Err(Failure::Protocol))?;
        let length = out.length();
        self.start_call(cx.now, Purpose::Rekey(initiator), length)
    }

    fn start_node_key(
        &mut self,
        cx: &mut Context<'_>,
        suite: Suite,
        fresh: bool,
    ) -> Result<(), Failure> {
        let mut keys = SuiteKeys::load(cx, suite)?;
        if fresh {
            keys.rotate(cx, suite)?;
        }
        let (generation, seed) = keys.node_key(cx, suite, 0).ok_or(Failure::KeyMismatch)?;
        let mut out = Writer::new(&mut self.buffer);
        out.put(&Request::NodeKey { suite, generation })?;
        PrivateKey::generate(suite, seed, out.reserve(suite.public_key_size())?)
            .or(Err(Failure::Protocol))?;
        let length = out.length();
        self.start_call(cx.now, Purpose::NodeKey, length)
    }

    #[inline(never)]
    pub(super) fn transmit_call(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut [u8],
    ) -> Option<Transmit> {
        let Activity::Call(Call { id, started, purpose, transfer }) = &mut self.activity else {
            return None;
        };
        // A reading's age was fixed when the request was built.
        let held = match purpose {
            Purpose::Reading { .. } => cx.now.millis_since(*started).try_into().unwrap_or(u32::MAX),
            _ => 0,
        };
        let mut ranges = [0; _];
        let sealed = self.session.as_mut()?.seal(self.boot, out, |frames| {
            let room = Frame::ask_room(frames.room(), held);
            let ask = transfer
                .next_ask(cx.now, &self.path, &self.buffer, &mut ranges, room)
                .ok_or(NoRoom)?;
            Frame::Ask { call: *id, held, ask }.emit(frames)
        });
        let (transmit, ()) = sealed.ok()?;
        self.timer = (!transfer.has_more_to_send()).then(|| self.path.answer_deadline(cx));
        Some(transmit)
    }

    pub(super) fn handle_call_answer(
        &mut self,
        cx: &mut Context<'_>,
        id: u8,
        answer: &Answer<'_>,
    ) -> Result<(), Failure> {
        let Activity::Call(call) = &mut self.activity else { return Ok(()) };
        if call.id != id {
            return Ok(());
        }
        let progress = &mut self.stats.progress;
        let step =
            call.transfer.handle_answer(cx.now, &mut self.path, answer, &mut self.buffer, progress);
        let Some(length) = self.follow(cx, step) else { return Ok(()) };
        let Activity::Call(Call { started, purpose, .. }) =
            core::mem::replace(&mut self.activity, Activity::Idle)
        else {
            return Ok(());
        };
        self.timer = None;
        self.note_answered(id);
        self.finish_call(cx, started, purpose, length)?;
        self.stats.progress += 1;
        Ok(())
    }

    fn finish_call(
        &mut self,
        cx: &mut Context<'_>,
        started: Instant,
        purpose: Purpose,
        length: usize,
    ) -> Result<(), Failure> {
        let mut tail = Reader(&self.buffer[..length]);
        // A response from a later version is as good as a refusal.
        match (purpose, tail.get().unwrap_or(Response::Refused)) {
            (Purpose::Reading { defines }, Response::Ack(ack)) => {
                let released = self.outbox.release(cx, &ack, defines)?;
                self.count_acknowledged(cx.now, released);
                self.handle_status(cx.now, ack.status)
            }
            (Purpose::Describe, _) => {
                if let Some(saved) = &mut self.ticket {
                    saved.described = Some(self.description_digest);
                }
                if let Err(error) = self.save_ticket(cx) {
                    self.notify(Event::Failed(error.into()));
                }
                Ok(())
            }
            (Purpose::Rekey(initiator), Response::Rekeyed) => {
                let (established, welcome) = initiator.finish(tail.0).or(Err(Failure::Protocol))?;
                let suite = self.suite().ok_or(Failure::Protocol)?;
                self.stay_with_gateway();
                self.begin_session(cx.now, suite, established, &welcome, Made::Rekey);
                Ok(())
            }
            (Purpose::Rekey(_), _) => {
                self.session.as_mut().ok_or(Failure::Protocol)?.renew_by_full = true;
                Ok(())
            }
            (Purpose::NodeKey, Response::Done) => Ok(()),
            (Purpose::Poll { reported, .. }, _) => {
                if reported {
                    self.commands.mark_reported();
                }
                let is_all_there_was_to_do = !cx.has_readings() && !self.in_maintenance();
                self.do_task(cx, started, length)?;
                if is_all_there_was_to_do {
                    self.served(cx.now);
                }
                Ok(())
            }
            _ => Err(Failure::Protocol),
        }
    }

    /// Acts on the response to a poll.
    fn do_task(
        &mut self,
        cx: &mut Context<'_>,
        asked_at: Instant,
        length: usize,
    ) -> Result<(), Failure> {
        let maintenance = self.in_maintenance();
        // Reserve keys must not fall with another suite.
        let may_update = |suite: Suite| {
            maintenance
                && self.settings.supported().contains(suite)
                && (suite != Suite::RESERVE || self.suite() == Some(suite))
        };
        let mut tail = Reader(&self.buffer[..length]);
        match tail.get().unwrap_or(Response::Refused) {
            Response::Done if maintenance => self.leave_maintenance(),
            Response::Done => self.maintenance_fulls = 0,
            Response::Command { id, lifetime_millis, payload } if !maintenance => {
                self.status = UNKNOWN_STATUS;
                let expires = asked_at.after_millis(lifetime_millis);
                if let Err(error) = self.commands.receive(cx, id, payload, expires) {
                    self.notify(Event::Failed(error.into()));
                }
            }
            Response::Maintain(suite) => {
                self.intend_maintenance(suite).inspect_err(|_| self.rest_keys(cx))?;
            }
            Response::GatewayKey { suite, id } if may_update(suite) => {
                let key_at = length - tail.0.len()..length;
                SuiteKeys::install(cx, suite, id, &mut self.buffer, key_at)?;
                self.forget_silence_of(suite);
            }
            Response::SendKey { suite, fresh } if may_update(suite) => {
                self.start_node_key(cx, suite, fresh)?;
            }
            _ => return Err(Failure::Protocol),
        }
        Ok(())
    }
}
