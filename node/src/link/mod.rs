//! The state machine. The node does one thing at a time: a handshake, a run of readings, a call, or
//! a pause. This file starts and ends those, and `receive` hands each datagram to its part.
//!
//! Functions with large locals are not inlined where those would stay on the stack beneath the KEM.

mod call;
mod handshake;
mod receive;
mod retain;
mod schedule;
mod timer;

use fyber_proto::handshake::full::message_capacity;
use fyber_proto::wire::Writer;
use fyber_proto::wire::frame::Boot;
use fyber_proto::{Instant, MIN_DATAGRAM, Suite, SuiteSet};

use self::call::{Call, Purpose};
use self::handshake::Handshake;
pub(crate) use self::retain::KeptLink;
use self::schedule::{Situation, Turn};
use self::timer::{Timer, Timers};
use crate::connection::{Agreed, Connection, Need, Recovery};
use crate::context::Context;
use crate::path::Path;
use crate::saved::SavedTicket;
use crate::services::{Sending, ServiceId, Services};
use crate::transfer::Transfer;
use crate::{Failure, ItemKey, Settings, StartError, Transmit, keys};

/// Room for the longest message of any linked suite. Calls need less than a Full.
const BUFFER_SIZE: usize = {
    let (mut size, mut index) = (0, 0);
    while index < Suite::ALL.len() {
        let suite = Suite::ALL[index];
        if SuiteSet::LINKED.contains(suite) && message_capacity(suite) > size {
            size = message_capacity(suite);
        }
        index += 1;
    }
    size
};

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is no heap, and one at a time is the saving")]
enum Activity {
    Idle,
    /// Backing off after a failure.
    Paused,
    Handshake(Handshake),
    /// Sending readings. Other work waits for the first acknowledgement, and then gets a turn.
    Readings {
        acknowledged: bool,
    },
    Call(Call),
}

impl Activity {
    fn uses_session(&self) -> bool {
        matches!(self, Self::Readings { .. } | Self::Call(_))
    }

    fn transfer(&mut self) -> Option<&mut Transfer> {
        match self {
            Self::Handshake(handshake) => handshake.transfer(),
            Self::Call(call) => Some(&mut call.transfer),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct StateMachine {
    activity: Activity,
    started_at: Instant,
    timers: Timers,
    readings_went_last: bool,
    pub(crate) connection: Connection,
    pub(crate) services: Services,
    path: Path,
    /// The message of the current handshake or call, and then its reply.
    buffer: [u8; BUFFER_SIZE],
}

/// What the state machine starts from, and can fail to get.
pub(crate) struct Loaded {
    boot: Boot,
    ticket: Option<SavedTicket>,
    services: Services,
}

impl Loaded {
    pub(crate) fn new(cx: &mut Context<'_>) -> Result<Self, StartError> {
        keys::offered(cx, cx.settings().supported())?.iter().next().ok_or(StartError::NoSuite)?;
        Ok(Self {
            boot: Boot { count: cx.shared.boot.count, draw: cx.random() },
            ticket: cx.load(ItemKey::TICKET)?,
            services: Services::load(cx)?,
        })
    }
}

impl StateMachine {
    /// Cannot fail and is inlined, so that the buffer is built in place and not on the stack.
    #[inline(always)]
    pub(crate) fn new(settings: &Settings, loaded: Loaded) -> Self {
        Self {
            activity: Activity::Idle,
            started_at: Instant::default(),
            timers: Timers::default(),
            readings_went_last: false,
            connection: Connection::new(loaded.boot, loaded.ticket),
            services: loaded.services,
            path: Path::new(settings),
            buffer: [0; BUFFER_SIZE],
        }
    }

    pub(crate) fn poll_transmit(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut [u8],
    ) -> Option<Transmit> {
        self.run_timers(cx);
        self.path.fit(out.len());
        // An activity that turns out to have nothing to send makes way for the next.
        for _ in 0..4 {
            if matches!(self.activity, Activity::Idle) {
                let started = self.start_next(cx);
                self.fail_on_error(cx, started);
            }
            if self.may_sleep() {
                return None;
            }
            if out.len() < MIN_DATAGRAM {
                self.fail(cx, Failure::BufferTooShort);
                return None;
            }
            self.timers.set(Timer::Pacing, self.path.held_until(cx.now));
            if self.timers.is_running(Timer::Pacing) {
                return None;
            }
            let out = out.get_mut(..self.path.limits().datagram_size())?;
            if let Some(transmit) = self.transmit(cx, out) {
                self.path.count_sent(cx.now);
                cx.stats().datagrams_sent += 1;
                cx.stats().bytes_sent += transmit.length as u64;
                return Some(transmit);
            }
            if self.timers.is_waiting() {
                return None;
            }
        }
        self.fail(cx, Failure::NoProgress);
        None
    }

    pub(crate) fn deadline(&self, settings: &Settings) -> Option<Instant> {
        [self.timers.next_deadline(), self.next_check_in(settings), self.services.deadline()]
            .iter()
            .flatten()
            .min()
            .copied()
    }

    pub(crate) fn may_sleep(&self) -> bool {
        matches!(self.activity, Activity::Idle | Activity::Paused)
    }

    pub(crate) fn is_settled(&self) -> bool {
        matches!(self.activity, Activity::Idle)
            && !self.has_other_work()
            && !self.services.awaits_application()
    }

    /// Whether there is a reason to reach the gateway other than readings.
    fn has_other_work(&self) -> bool {
        self.connection.intent.is_some() || self.services.first_waiting(&self.connection).is_some()
    }

    /// When a node that has had nothing to send asks for commands.
    fn next_check_in(&self, settings: &Settings) -> Option<Instant> {
        let waits = matches!(self.activity, Activity::Idle) && !self.services.poll.will_check_in();
        let interval = settings.poll_interval.filter(|_| waits)?;
        Some(self.connection.last_served + interval)
    }

    fn run_timers(&mut self, cx: &mut Context<'_>) {
        self.timers.set(Timer::Pacing, None);
        match self.timers.take_expired(cx.now) {
            Some(Timer::Answer) => self.handle_silence(cx),
            Some(Timer::Reordering) => {
                let repaired = self.activity.transfer().map(|it| it.repair(&mut self.path));
                self.fail_on_error(cx, repaired.unwrap_or(Ok(())));
            }
            Some(Timer::Backoff) => self.stop(),
            Some(Timer::Pacing) | None => {}
        }
        self.services.for_each(|service| service.handle_time(cx, &self.connection));
        if self.next_check_in(cx.settings()).is_some_and(|due| due <= cx.now) {
            self.services.poll.check_in();
        }
    }

    /// Runs the timers, and says whether there is an exchange to begin or to go on with. It begins
    /// none, so the time that a link takes to wake is no part of any round trip.
    #[cfg(feature = "runner")]
    pub(crate) fn needs_network(&mut self, cx: &mut Context<'_>) -> bool {
        self.run_timers(cx);
        match self.activity {
            Activity::Idle => self.next_turn(cx, self.connection.need(cx.now)).is_some(),
            _ => !self.may_sleep(),
        }
    }

    fn next_turn(&mut self, cx: &Context<'_>, need: Need) -> Option<Turn> {
        self.services.poll.skip_resting_keys(cx);
        schedule::next(Situation {
            need,
            has_readings: cx.has_readings(),
            holds_readings: self.services.readings.is_holding(),
            waiting: self.services.first_waiting(&self.connection),
            readings_went_last: self.readings_went_last,
        })
    }

    /// Starts whatever the schedule says is next.
    fn start_next(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let need = self.connection.need(cx.now);
        let Some(turn) = self.next_turn(cx, need) else { return Ok(()) };
        self.started_at = cx.now;
        self.services.readings.stop_holding();
        self.path.reset_silence(cx.now);
        self.connection.drop_spent_session();
        match need {
            Need::Renewal { .. } => self.path.grow(),
            Need::Nothing | Need::KeysOnly => self.readings_went_last = turn == Turn::Readings,
            _ => {}
        }
        match turn {
            Turn::Full => self.start_full(cx),
            Turn::Resume => self.start_resume(cx),
            Turn::Rekey => self.start_rekey(cx),
            Turn::Call(service) => self.start_call(cx, service),
            Turn::Readings => {
                self.activity = Activity::Readings { acknowledged: false };
                Ok(())
            }
        }
    }

    #[inline(never)]
    fn start_full(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let (requested, features) = (self.connection.intent.take(), self.services.features());
        let Self { connection, path, buffer, .. } = self;
        match Handshake::full(cx, connection, requested, features, path, buffer) {
            Ok(handshake) => self.activity = Activity::Handshake(handshake),
            Err(failure) => {
                if requested.is_some_and(|intent| intent.maintenance) {
                    self.services.poll.rest_keys(cx, connection);
                }
                return Err(failure);
            }
        }
        Ok(())
    }

    fn start_resume(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        // Only a hello can tell the gateway that new firmware has other suites.
        let is_current = |saved: &&SavedTicket| saved.origin.supported == cx.settings().supported();
        let ticket = self.connection.ticket.as_ref().filter(|_| !cx.owes_a_full());
        let Some(saved) = ticket.filter(is_current) else {
            return self.start_full(cx);
        };
        let features = self.services.features();
        let handshake = Handshake::resume(cx, saved, features, &self.path, &mut self.buffer)?;
        self.activity = Activity::Handshake(handshake);
        Ok(())
    }

    #[inline(never)]
    fn start_rekey(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let session = self.connection.session.as_mut().ok_or(Failure::Protocol)?;
        self.activity = Activity::Call(Call::rekey(cx, session, &mut self.buffer)?);
        Ok(())
    }

    #[inline(never)]
    fn start_call(&mut self, cx: &mut Context<'_>, service: ServiceId) -> Result<(), Failure> {
        let out = &mut Writer::new(&mut self.buffer);
        self.services.get_mut(service).write_request(cx, &self.connection, out)?;
        let session = self.connection.session.as_mut().ok_or(Failure::Protocol)?;
        let call = Call::new(cx.now, session, Purpose::Service(service), out.length());
        self.activity = Activity::Call(call);
        self.timers.stop_waiting();
        Ok(())
    }

    /// Writes the activity's next datagram, and starts the wait for its answer.
    fn transmit(&mut self, cx: &mut Context<'_>, out: &mut [u8]) -> Option<Transmit> {
        let Self { connection, path, buffer, .. } = self;
        let (transmit, answer_is_due) = match &mut self.activity {
            Activity::Handshake(handshake) => {
                let (length, answer_is_due) = handshake.transmit(cx, path, buffer, out)?;
                (Transmit { gateway: connection.gateway, length }, answer_is_due)
            }
            Activity::Call(call) => {
                call.transmit(cx.now, connection.session.as_mut()?, path, buffer, out)?
            }
            &mut Activity::Readings { acknowledged } => {
                return self.transmit_readings(cx, acknowledged, out);
            }
            Activity::Idle | Activity::Paused => return None,
        };
        self.timers.stop_waiting();
        if answer_is_due {
            self.await_answer(cx);
        }
        Some(transmit)
    }

    fn transmit_readings(
        &mut self,
        cx: &mut Context<'_>,
        acknowledged: bool,
        out: &mut [u8],
    ) -> Option<Transmit> {
        let others_wait = self.has_other_work();
        let session = self.connection.session.as_mut()?;
        self.services.readings.stop_holding();
        let must_yield = acknowledged && (others_wait || session.is_due(cx.now));
        match self.services.readings.transmit(cx, session, &self.path, must_yield, out) {
            Ok(Sending::Record(transmit)) => {
                if !self.timers.is_waiting() {
                    self.await_answer(cx);
                }
                return Some(transmit);
            }
            Ok(Sending::AwaitingAck) => {}
            Ok(Sending::Finished) => self.stop(),
            Ok(Sending::NeedsCall) => {
                let started = self.start_call(cx, ServiceId::Readings);
                self.fail_on_error(cx, started);
            }
            Err(error) => self.fail(cx, error.into()),
        }
        None
    }

    fn await_answer(&mut self, cx: &mut Context<'_>) {
        self.timers.wait_for(Timer::Answer, self.path.answer_deadline(cx));
    }

    /// No answer came in time.
    fn handle_silence(&mut self, cx: &mut Context<'_>) {
        self.path.count_timeout();
        let Activity::Handshake(handshake) = &mut self.activity else {
            if let Some(transfer) = self.activity.transfer() {
                transfer.handle_silence();
            }
            self.services.readings.handle_silence();
            if self.path.is_suspect(cx.now) {
                self.path.forget_round_trip();
                self.doubt_session(cx, Failure::NoAnswer);
            }
            return;
        };
        handshake.handle_silence();
        let connection = &mut self.connection;
        if self.path.is_dead(cx.now) {
            // Silence does not say which of session, ticket and keys the gateway has lost, so
            // attempts go round all three, and Fulls alternate between the old key and a new one.
            connection.recovery = match handshake.suite_of_full() {
                Some(suite) => {
                    connection.set_candidate_silent(suite, !connection.is_candidate_silent(suite));
                    None
                }
                None => Some(Recovery::Full),
            };
            self.path.forget_round_trip();
            self.fail(cx, Failure::NoAnswer);
        } else if self.path.tries() >= 2 && !handshake.is_answered() {
            connection.try_next_gateway(cx.settings().gateways);
        }
    }

    /// Goes on to a Resume: at once if the session used to work, and otherwise after a pause.
    fn doubt_session(&mut self, cx: &mut Context<'_>, failure: Failure) {
        self.connection.doubt_session();
        if self.connection.is_unconfirmed() || self.connection.in_maintenance() {
            self.fail(cx, failure);
        } else {
            self.stop();
        }
    }

    fn begin_session(&mut self, cx: &mut Context<'_>, mut agreed: Agreed) {
        self.stop();
        // A gateway cannot grant what the node has not claimed.
        agreed.welcome.features = agreed.welcome.features.intersection(self.services.features());
        cx.hear_time(agreed.welcome.unix_seconds, self.started_at);
        self.connection.begin_session(cx.now, agreed);
        #[cfg(feature = "settings")]
        self.connection.declare_settings(self.services.remote_settings.summary());
        self.readings_went_last = false;
        self.services.for_each(|service| service.begin_session(cx));
    }

    /// Ends the activity. The schedule finds again whatever it had not finished.
    fn stop(&mut self) {
        self.activity = Activity::Idle;
        self.timers.stop_waiting();
        self.services.for_each(|service| service.interrupt());
    }

    /// Ends the attempt, and backs off.
    pub(crate) fn fail(&mut self, cx: &mut Context<'_>, failure: Failure) {
        let for_keys = matches!(&self.activity, Activity::Handshake(full) if full.is_maintenance());
        if for_keys || self.connection.in_maintenance() {
            self.services.poll.rest_keys(cx, &mut self.connection);
        }
        self.stop();
        self.activity = Activity::Paused;
        self.timers.wait_for(Timer::Backoff, self.connection.note_failure(cx, failure));
    }

    fn fail_on_error(&mut self, cx: &mut Context<'_>, result: Result<(), Failure>) {
        if let Err(failure) = result {
            self.fail(cx, failure);
        }
    }
}
