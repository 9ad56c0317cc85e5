//! A session: its records, its confirmation, and its loss.

use fyber_proto::handshake::{Established, Ticket, Welcome};
use fyber_proto::record::{self, Channel, RecordError};
use fyber_proto::wire::frame::{Ack, Boot, Frame, Status};
use fyber_proto::wire::{NoRoom, Writer};
use fyber_proto::{ConnectionId, Cookie, Instant, MIN_DATAGRAM, Secret, StreamId, Suite, SuiteSet};

use super::{Activity, Link, Need, UNKNOWN_STATUS};
use crate::context::Context;
use crate::keys::{KeysUsed, SuiteKeys};
use crate::outbox::Flight;
use crate::saved::{SavedTicket, TicketOrigin};
use crate::{Dropped, Event, Exchange, Failure, ItemKey, StorageError, Transmit};

/// How a session came about, and so what to keep once the gateway confirms it.
#[derive(Debug)]
pub(super) enum Made {
    /// Without an origin for a ticket, the session is for maintenance.
    Full {
        keys: KeysUsed,
        origin: Option<TicketOrigin>,
    },
    Resume,
    Rekey,
}

#[derive(Debug)]
pub(super) struct Session {
    channel: Channel,
    pub(super) rekey_secret: Secret,
    stream: StreamId,
    pub(super) suite: Suite,
    gateway: u8,
    pub(super) maintenance: bool,
    unconfirmed: Option<(Made, Ticket)>,
    renew_at: Instant,
    pub(super) renew_by_full: bool,
    pub(super) last_call: u8,
    pub(super) last_answered_call: u8,
    /// A challenge to echo until the gateway goes on.
    cookie: Option<Cookie>,
    /// What a hint about each of the last records would say.
    recent_tags: [Option<[u8; 8]>; 8],
}

impl Session {
    /// Fresh keys carry something before they are renewed, however short the gateway's timer.
    pub(super) fn is_due(&self, now: Instant) -> bool {
        let is_fresh = matches!(self.unconfirmed, Some((Made::Full { .. } | Made::Rekey, _)));
        now >= self.renew_at && !is_fresh && !self.maintenance
    }

    /// Before call ids wrap, and the response that the gateway has kept passes for a new one.
    pub(super) fn is_out_of_call_ids(&self) -> bool {
        self.last_call.wrapping_sub(self.last_answered_call) >= 128
    }

    /// Builds a record from the frames that `fill` adds to those that every record needs.
    pub(super) fn seal<T>(
        &mut self,
        boot: Boot,
        out: &mut [u8],
        fill: impl FnOnce(&mut Writer<'_>) -> Result<T, NoRoom>,
    ) -> Result<(Transmit, T), NoRoom> {
        let slot = self.channel.next_counter() as usize % self.recent_tags.len();
        let (length, result) = self.channel.seal(out, |frames| {
            let boot = self.unconfirmed.as_ref().map(|_| Frame::Boot(boot));
            boot.iter()
                .chain(&self.cookie.map(Frame::Cookie))
                .try_for_each(|frame| frame.emit(frames))?;
            fill(frames)
        })?;
        self.recent_tags[slot] = record::hint_for(&out[..length]);
        Ok((Transmit { gateway: self.gateway, length }, result))
    }
}

/// Anyone on the path can forge a hint, so a run of them is followed ever more slowly.
#[derive(Debug, Default)]
pub(super) struct HintLimit {
    in_a_row: u8,
    next: Instant,
}

impl HintLimit {
    const QUIET_MILLIS: u64 = 60_000;

    fn admit(&mut self, now: Instant) -> bool {
        if now < self.next {
            return false;
        }
        let was_quiet = now.millis_since(self.next) > Self::QUIET_MILLIS;
        self.in_a_row = if was_quiet { 0 } else { (self.in_a_row + 1).min(10) };
        self.next = now.after_millis(250 << self.in_a_row);
        true
    }
}

impl Link {
    pub(super) fn begin_session(
        &mut self,
        now: Instant,
        suite: Suite,
        established: Established,
        welcome: &Welcome,
        made: Made,
    ) {
        self.stop();
        self.session = Some(Session {
            channel: established.channel,
            rekey_secret: established.rekey_secret,
            stream: established.stream,
            suite,
            gateway: self.gateway,
            maintenance: matches!(made, Made::Full { origin: None, .. }),
            unconfirmed: Some((made, established.ticket)),
            renew_at: now.after_millis(u64::from(welcome.renew_in_seconds) * 1000),
            renew_by_full: welcome.renew_by_full,
            last_call: 0,
            last_answered_call: 0,
            cookie: None,
            recent_tags: [None; _],
        });
        self.need = Need::Nothing;
        self.status = UNKNOWN_STATUS;
        self.readings_went_last = false;
        self.clock = (welcome.unix_seconds != 0).then_some((welcome.unix_seconds, now));
        self.outbox.begin_session();
    }

    /// Makes a Rekey's session use the address of the one that it replaces.
    pub(super) fn stay_with_gateway(&mut self) {
        self.gateway = self.session.as_ref().map_or(self.gateway, |session| session.gateway);
    }

    /// The gateway has acted on a record of this session, so it holds the new ticket and keys.
    pub(super) fn confirm(&mut self, cx: &mut Context<'_>) {
        let Some(session) = &mut self.session else { return };
        let Some((made, ticket)) = session.unconfirmed.take() else { return };
        let suite = session.suite;
        let (exchange, count) = match made {
            Made::Full { .. } => (Exchange::Full, &mut self.stats.fulls),
            Made::Resume => (Exchange::Resume, &mut self.stats.resumes),
            Made::Rekey => (Exchange::Rekey, &mut self.stats.rekeys),
        };
        *count = count.wrapping_add(1);
        self.notify(Event::Connected { exchange, suite });
        // The session works without flash; a reboot will then cost a Full.
        if let Err(error) = self.keep(cx, suite, made, ticket) {
            self.notify(Event::Failed(error.into()));
        }
    }

    fn keep(
        &mut self,
        cx: &mut Context<'_>,
        suite: Suite,
        made: Made,
        ticket: Ticket,
    ) -> Result<(), StorageError> {
        match (made, &mut self.ticket) {
            (Made::Full { keys, origin }, _) => {
                self.forget_silence_of(suite);
                let replaces_ticket = origin.is_some();
                if let Some(origin) = origin {
                    self.ticket = Some(SavedTicket { ticket, origin, described: None });
                }
                if SuiteKeys::settle(cx, suite, keys)? {
                    self.notify(Event::KeysUpdated { suite });
                }
                if !replaces_ticket {
                    return Ok(());
                }
            }
            (Made::Rekey, Some(saved)) => saved.ticket = ticket,
            _ => return Ok(()),
        }
        self.save_ticket(cx)
    }

    pub(super) fn save_ticket(&self, cx: &mut Context<'_>) -> Result<(), StorageError> {
        self.ticket.as_ref().map_or(Ok(()), |saved| cx.save(ItemKey::TICKET, saved))
    }

    pub(super) fn forget_silence_of(&mut self, suite: Suite) {
        let others = SuiteSet::from_bits(!SuiteSet::EMPTY.with(suite).bits());
        self.silent_candidates = self.silent_candidates.intersection(others);
    }

    #[inline(never)]
    pub(super) fn transmit_readings(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut [u8],
    ) -> Option<Transmit> {
        let others_wait = self.has_errand() || self.session.as_ref()?.is_due(cx.now);
        let session = self.session.as_mut()?;
        let yields =
            others_wait && matches!(self.activity, Activity::Readings { acknowledged: true });
        let ready = if yields {
            Ok(false)
        } else {
            self.outbox.prepare(cx, session.stream, &mut self.stats)
        };
        match ready {
            Ok(true) => {}
            Ok(false) if self.outbox.is_idle() => {
                self.stop();
                return None;
            }
            Ok(false) => return None,
            Err(error) => {
                self.fail(cx, error.into());
                return None;
            }
        }
        // Small tries tell a path that drops large datagrams from one that is down.
        let size = if self.path.tries() >= 2 { MIN_DATAGRAM } else { out.len() };
        let echo = session.channel.next_counter() as u16;
        let sealed = session.seal(self.boot, &mut out[..size], |frames| {
            Frame::emit_readings(frames, |batch| self.outbox.pack(cx, u64::MAX, batch))
        });
        let Ok((transmit, packed)) = sealed else {
            if self.outbox.is_idle()
                && let Err(failure) = self.start_large_reading(cx)
            {
                self.fail(cx, failure);
            }
            return None;
        };
        self.outbox.launch(Flight {
            echo,
            size: transmit.length as u16,
            sent_at: cx.now.as_millis() as u32,
            end: packed.end,
            defines: packed.defines,
        });
        self.timer.get_or_insert_with(|| self.path.answer_deadline(cx));
        Some(transmit)
    }

    pub(super) fn session_timed_out(&mut self, cx: &mut Context<'_>) {
        self.outbox.rewind(true);
        if self.path.is_suspect(cx.now) {
            self.path.forget_round_trip();
            self.doubt_session(cx, Failure::NoAnswer);
        }
    }

    pub(super) fn handle_hint(
        &mut self,
        cx: &mut Context<'_>,
        tag: [u8; 8],
    ) -> Result<(), Dropped> {
        let in_use = matches!(self.activity, Activity::Readings { .. } | Activity::Call(_));
        let is_ours =
            self.session.as_ref().is_some_and(|session| session.recent_tags.contains(&Some(tag)));
        if !(in_use && is_ours && self.hints.admit(cx.now)) {
            return Err(Dropped::Unexpected);
        }
        self.doubt_session(cx, Failure::NoProgress);
        Ok(())
    }

    /// Resumes, and keeps the session's keys until that succeeds.
    fn doubt_session(&mut self, cx: &mut Context<'_>, failure: Failure) {
        let never_worked =
            self.session.as_ref().is_some_and(|session| session.unconfirmed.is_some());
        self.stay_with_gateway();
        self.need = Need::Resume;
        if never_worked || self.in_maintenance() { self.fail(cx, failure) } else { self.stop() }
    }

    #[inline(never)]
    pub(super) fn handle_record(
        &mut self,
        cx: &mut Context<'_>,
        connection: ConnectionId,
        record: &mut [u8],
    ) -> Result<(), Dropped> {
        let session = self.session.as_mut().filter(|session| session.channel.id() == connection);
        let opened = session.ok_or(Dropped::Unexpected)?.channel.open(record);
        let opened = opened.map_err(|error| match error {
            RecordError::Forged => Dropped::Forged,
            RecordError::Replayed => Dropped::Replayed,
        })?;
        // The notices that follow the one which ended an attempt must not end its pause.
        let is_refusal = matches!(
            Frame::parse_all(opened.payload).next(),
            Some(Ok(Frame::Notice(status))) if status.has(Status::BUSY)
        );
        if self.need != Need::Nothing && opened.is_newest && !is_refusal {
            // The session was slow rather than dead.
            (self.need, self.intent) = (Need::Nothing, None);
            self.stop();
        }
        for frame in Frame::parse_all(opened.payload) {
            let frame = frame.or(Err(Dropped::Malformed))?;
            if let Err(failure) = self.handle_frame(cx, frame, opened.is_newest) {
                self.fail(cx, failure);
            }
            if self.session.as_ref().is_none_or(|session| session.channel.id() != connection) {
                break;
            }
        }
        Ok(())
    }

    fn handle_frame(
        &mut self,
        cx: &mut Context<'_>,
        frame: Frame<'_>,
        is_newest: bool,
    ) -> Result<(), Failure> {
        let Some(session) = &mut self.session else { return Ok(()) };
        match frame {
            Frame::Cookie(cookie) if session.cookie != Some(cookie) => {
                session.cookie = Some(cookie);
                if let Activity::Call(call) = &mut self.activity {
                    self.timer = None;
                    call.transfer.handle_cookie(false).or(Err(Failure::NoProgress))?;
                }
            }
            Frame::Ack(ack) => {
                session.cookie = None;
                self.confirm(cx);
                self.handle_ack(cx, &ack)?;
                if is_newest {
                    self.handle_status(cx.now, ack.status)?;
                }
            }
            Frame::Notice(status) if is_newest => {
                if !status.has(Status::BUSY) {
                    self.confirm(cx);
                }
                self.handle_status(cx.now, status)?;
            }
            Frame::Answer { call, answer } => {
                self.confirm(cx);
                self.handle_call_answer(cx, call, &answer)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// A call is complete, so any challenge that held its response back is met.
    pub(super) fn note_answered(&mut self, call: u8) {
        if let Some(session) = &mut self.session {
            (session.last_answered_call, session.cookie) = (call, None);
        }
    }

    fn handle_ack(&mut self, cx: &mut Context<'_>, ack: &Ack) -> Result<(), Failure> {
        let released = self.outbox.handle_ack(cx, &mut self.path, ack)?;
        self.count_acknowledged(cx.now, released);
        if let Activity::Readings { acknowledged } = &mut self.activity {
            if released > 0 {
                *acknowledged = true;
                self.path.reset_silence(cx.now);
            }
            if self.outbox.is_idle() {
                self.timer = None;
            } else if released > 0 {
                self.timer = Some(self.path.answer_deadline(cx));
            }
        }
        Ok(())
    }

    pub(super) fn count_acknowledged(&mut self, now: Instant, readings: u64) {
        self.stats.acknowledged += readings;
        if readings > 0 {
            self.served(now);
        }
    }

    pub(super) fn handle_status(&mut self, now: Instant, status: Status) -> Result<(), Failure> {
        let in_use = matches!(self.activity, Activity::Readings { .. } | Activity::Call(_));
        if status.has(Status::BUSY) {
            return if in_use { Err(Failure::GatewayBusy) } else { Ok(()) };
        }
        self.status = Status(status.0 & UNKNOWN_STATUS.0);
        if status.has(Status::RENEW) {
            let is_rekeying = matches!(&self.activity, Activity::Call(call) if call.is_rekey());
            let Some(session) = &mut self.session else { return Ok(()) };
            session.renew_at = now;
            if session.maintenance {
                return Err(Failure::NoProgress);
            }
            if in_use && !is_rekeying {
                self.stop();
            }
        }
        Ok(())
    }
}
