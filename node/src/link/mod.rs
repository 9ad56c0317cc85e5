//! The state machine: what the node is doing, what it does next, and what it does on failure.
//!
//! It does one thing at a time, under one timer. Functions with large locals are not inlined where
//! those would stay on the stack beneath the KEM.

mod calls;
mod handshake;
mod session;

use fyber_proto::handshake::full::message_capacity;
use fyber_proto::wire::frame::{Boot, Status};
use fyber_proto::{Instant, Suite, SuiteSet, record};

use self::calls::Call;
use self::handshake::{Handshake, Intent};
use self::session::Session;
use crate::commands::Commands;
use crate::context::Context;
use crate::outbox::Outbox;
use crate::path::Path;
use crate::saved::{SavedBoot, SavedTicket};
use crate::settings::millis;
use crate::transfer::{Step, Transfer};
use crate::{Dropped, Event, Failure, ItemKey, Settings, StartError, Stats, Transmit, keys};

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

/// Until the gateway says otherwise, it may have anything waiting.
const UNKNOWN_STATUS: Status = Status(Status::COMMAND.0 | Status::KEYS.0);
/// How long key updates rest after one fails, so that a fault cannot drain the battery.
const KEY_REST_MILLIS: u64 = 6 * 3600 * 1000;
/// Failures after which a busy gateway is left for the next: it alone may have lost the database.
const BUSY_PATIENCE: u8 = 4;

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is no heap, and one at a time is the saving")]
enum Activity {
    Idle,
    /// Backing off until the timer.
    Paused,
    Handshake(Handshake),
    /// Sending readings. Other work waits for the first acknowledgement, and then gets a turn.
    Readings {
        acknowledged: bool,
    },
    Call(Call),
}

/// The exchange that must come before the session is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Need {
    Nothing,
    Resume,
    Full,
}

#[derive(Debug)]
pub(crate) struct Link {
    settings: Settings,
    description_digest: [u8; 4],
    boot: Boot,
    activity: Activity,
    timer: Option<Instant>,
    /// When pacing releases a datagram that is waiting.
    paced: Option<Instant>,
    need: Need,
    /// A Full that the gateway asked for.
    intent: Option<Intent>,
    session: Option<Session>,
    ticket: Option<SavedTicket>,
    status: Status,
    /// The address that handshakes go to.
    gateway: u8,
    path: Path,
    /// Attempts that failed since the gateway last did something for this node.
    failures: u8,
    last_served: Instant,
    readings_went_last: bool,
    hints: session::HintLimit,
    /// The suites whose candidate gateway key met silence at the last try.
    silent_candidates: SuiteSet,
    maintenance_fulls: u8,
    /// `None` if the rest began before this boot, until there is a clock to count it from.
    keys_rest_until: Option<Instant>,
    /// The gateway's clock in seconds, and the node's when it heard that.
    pub(crate) clock: Option<(u64, Instant)>,
    pub(crate) outbox: Outbox,
    pub(crate) commands: Commands,
    pub(crate) events: heapless::Deque<Event, 8>,
    pub(crate) stats: Stats,
    /// The message of the current handshake or call, and then its reply.
    buffer: [u8; BUFFER_SIZE],
}

/// What a link starts from, and can fail to get.
pub(crate) struct Loaded {
    description_digest: [u8; 4],
    boot: Boot,
    ticket: Option<SavedTicket>,
    commands: Commands,
}

impl Loaded {
    pub(crate) fn new(
        cx: &mut Context<'_>,
        settings: &Settings,
        boot: SavedBoot,
    ) -> Result<Self, StartError> {
        keys::offered(cx, settings.supported())?.iter().next().ok_or(StartError::NoSuite)?;
        Ok(Self {
            description_digest: settings.description_digest(),
            boot: Boot { count: boot.count, draw: cx.random() },
            ticket: cx.load(ItemKey::TICKET)?,
            commands: Commands::load(cx)?,
        })
    }
}

impl Link {
    /// Cannot fail and is inlined, so that the link is built in place and not on the stack.
    #[inline(always)]
    pub(crate) fn new(settings: Settings, boot: SavedBoot, loaded: Loaded) -> Self {
        Self {
            settings,
            description_digest: loaded.description_digest,
            boot: loaded.boot,
            activity: Activity::Idle,
            timer: None,
            paced: None,
            need: Need::Resume,
            intent: None,
            session: None,
            ticket: loaded.ticket,
            status: UNKNOWN_STATUS,
            gateway: 0,
            path: Path::new(&settings),
            failures: 0,
            last_served: Instant::default(),
            readings_went_last: false,
            hints: session::HintLimit::default(),
            // A node that reboots before an attempt has run out must still try both keys.
            silent_candidates: if boot.count.is_multiple_of(4) {
                SuiteSet::LINKED
            } else {
                SuiteSet::EMPTY
            },
            maintenance_fulls: 0,
            keys_rest_until: (boot.resting_boots == 0).then(Instant::default),
            clock: None,
            outbox: Outbox::new(boot),
            commands: loaded.commands,
            events: heapless::Deque::new(),
            stats: Stats::default(),
            buffer: [0; BUFFER_SIZE],
        }
    }

    pub(crate) fn handle_datagram(
        &mut self,
        cx: &mut Context<'_>,
        gateway: u8,
        datagram: &mut [u8],
    ) -> Result<(), Dropped> {
        self.stats.bytes_received += datagram.len() as u64;
        let result = match record::connection_of(datagram) {
            Some(connection) => self.handle_record(cx, connection, datagram),
            None => self.handle_packet(cx, gateway, datagram),
        };
        result.inspect_err(|_| self.stats.dropped += 1)
    }

    pub(crate) fn poll_transmit(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Option<Transmit> {
        if self.timer.take_if(|timer| *timer <= cx.now).is_some() {
            self.handle_timeout(cx);
        }
        self.commands.expire(cx.now);
        if self.next_poll().is_some_and(|due| due <= cx.now) {
            self.check_in();
        }
        self.paced = None;
        self.path.fit(buffer.len());
        // An activity that turns out to have nothing to send makes way for the next.
        for _ in 0..4 {
            if matches!(self.activity, Activity::Idle)
                && let Err(failure) = self.plan(cx)
            {
                self.fail(cx, failure);
            }
            if self.may_sleep() {
                return None;
            }
            self.paced = self.path.held_until(cx.now);
            if self.paced.is_some() {
                return None;
            }
            let buffer = buffer.get_mut(..self.path.limits().datagram_size())?;
            let transmit = match self.activity {
                Activity::Handshake(_) => self.transmit_handshake(cx, buffer),
                Activity::Call(_) => self.transmit_call(cx, buffer),
                _ => self.transmit_readings(cx, buffer),
            };
            if let Some(Transmit { length, .. }) = transmit {
                self.path.count_sent(cx.now);
                self.stats.datagrams_sent += 1;
                self.stats.bytes_sent += length as u64;
                return transmit;
            }
            if self.timer.is_some() {
                return None;
            }
        }
        self.fail(cx, Failure::NoProgress);
        None
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        [self.timer, self.paced, self.next_poll(), self.commands.expiry()]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn may_sleep(&self) -> bool {
        matches!(self.activity, Activity::Idle | Activity::Paused)
    }

    pub(crate) fn is_settled(&self) -> bool {
        matches!(self.activity, Activity::Idle) && !self.has_errand() && !self.commands.is_busy()
    }

    pub(crate) fn suite(&self) -> Option<Suite> {
        self.session.as_ref().map(|session| session.suite)
    }

    #[cfg(feature = "embassy")]
    pub(crate) fn set_gateways(&mut self, count: u8) {
        self.settings.gateways = count;
        self.gateway %= count;
    }

    pub(crate) fn check_in(&mut self) {
        self.status = self.status.with(Status::COMMAND, true);
    }

    pub(crate) fn notify(&mut self, event: Event) {
        if self.events.is_full() {
            self.events.pop_front();
        }
        self.events.extend([event]);
    }

    fn next_poll(&self) -> Option<Instant> {
        let waits = matches!(self.activity, Activity::Idle) && !self.status.has(Status::COMMAND);
        self.settings.poll_interval.filter(|_| waits).map(|interval| self.last_served + interval)
    }

    /// Whether there is a reason to reach the gateway other than readings.
    fn has_errand(&self) -> bool {
        self.intent.is_some()
            || self.in_maintenance()
            || self.wants_poll()
            || self.owes_description()
    }

    fn in_maintenance(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.maintenance)
    }

    fn plan(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if cx.now < *self.keys_rest_until.get_or_insert(cx.now.after_millis(KEY_REST_MILLIS)) {
            self.status = self.status.with(Status::KEYS, false);
        }
        if !cx.has_readings() && !self.has_errand() {
            return Ok(());
        }
        self.path.reset_silence(cx.now);
        self.session.take_if(|session| session.is_out_of_call_ids());
        if let Some(intent) = self.intent.take() {
            return self.start_full(cx, Some(intent));
        }
        let session = match (&self.session, self.need) {
            (Some(session), Need::Nothing) => session,
            (_, Need::Full) => return self.start_full(cx, None),
            _ => return self.start_resume(cx),
        };
        if session.is_due(cx.now) {
            self.path.grow();
            return if session.renew_by_full {
                self.start_full(cx, None)
            } else {
                self.start_rekey(cx)
            };
        }
        let errand_first = session.maintenance || (self.readings_went_last && self.has_errand());
        self.readings_went_last = cx.has_readings() && !errand_first;
        if self.readings_went_last {
            self.activity = Activity::Readings { acknowledged: false };
            Ok(())
        } else if self.owes_description() {
            self.start_describe(cx)
        } else {
            self.start_poll(cx)
        }
    }

    fn handle_timeout(&mut self, cx: &mut Context<'_>) {
        if matches!(self.activity, Activity::Paused) {
            return self.stop();
        }
        if let Some(transfer) = self.activity.transfer().filter(|transfer| transfer.is_settling()) {
            if transfer.repair(&mut self.path).is_err() {
                self.fail(cx, Failure::NoProgress);
            }
            return;
        }
        self.path.count_timeout();
        if let Some(transfer) = self.activity.transfer() {
            transfer.handle_silence();
        }
        match self.activity {
            Activity::Handshake(_) => self.handshake_timed_out(cx),
            _ => self.session_timed_out(cx),
        }
    }

    /// Sets the timer for what an answer to the current transfer meant. Returns the length of a
    /// reply that is now whole.
    fn follow(&mut self, cx: &mut Context<'_>, step: Step) -> Option<usize> {
        if step != Step::Stale {
            self.path.reset_silence(cx.now);
        }
        match step {
            Step::Stale => {}
            Step::Await => self.timer = Some(self.path.answer_deadline(cx)),
            Step::Settle => self.timer = Some(self.path.settle_deadline(cx.now)),
            Step::Complete(length) => return Some(length),
            Step::Forgotten => self.fail(cx, Failure::NoProgress),
        }
        None
    }

    /// The gateway has done something for this node, so the back-off starts over.
    fn served(&mut self, now: Instant) {
        self.failures = 0;
        self.last_served = now;
        self.stats.progress += 1;
    }

    /// Ends the activity. Whatever it had not finished is found again by [`plan`](Self::plan).
    fn stop(&mut self) {
        if let Activity::Call(call) = &self.activity {
            self.status.0 |= call.polled_for().0;
        }
        self.activity = Activity::Idle;
        self.timer = None;
        self.outbox.rewind(false);
    }

    /// Ends the attempt, and pauses for twice as long as after the failure before.
    fn fail(&mut self, cx: &mut Context<'_>, failure: Failure) {
        let for_keys = matches!(&self.activity, Activity::Handshake(full) if full.is_maintenance());
        if for_keys || self.in_maintenance() {
            self.rest_keys(cx);
        }
        let gateways = self.settings.gateways;
        if failure == Failure::GatewayBusy && gateways > 1 && self.failures >= BUSY_PATIENCE {
            self.stay_with_gateway();
            (self.gateway, self.need) = ((self.gateway + 1) % gateways, Need::Resume);
        }
        self.stop();
        self.intent = None;
        self.notify(Event::Failed(failure));
        let longest = (u64::from(millis(self.settings.first_timeout)) << self.failures)
            .min(millis(self.settings.max_backoff).into()) as u32;
        // A refusal will not mend itself soon, and each costs a whole first message.
        let refused =
            matches!(failure, Failure::NotEnrolled | Failure::NoCommonSuite | Failure::KeyMismatch);
        self.failures = (self.failures + if refused { 2 } else { 1 }).min(31);
        self.activity = Activity::Paused;
        self.timer = Some(cx.sometime(longest / 2, longest));
    }

    fn rest_keys(&mut self, cx: &mut Context<'_>) {
        self.keys_rest_until = Some(cx.now.after_millis(KEY_REST_MILLIS));
        if let Err(error) = self.outbox.saved.rest_keys(cx.storage) {
            self.notify(Event::Failed(error.into()));
        }
        self.maintenance_fulls = 0;
        self.leave_maintenance();
    }

    /// A key that has changed ends the ticket, so an ordinary Full comes next.
    fn leave_maintenance(&mut self) {
        if self.session.take_if(|session| session.maintenance).is_some() {
            self.need = Need::Full;
            self.status = UNKNOWN_STATUS;
        }
    }
}

impl Activity {
    fn transfer(&mut self) -> Option<&mut Transfer> {
        match self {
            Self::Handshake(handshake) => handshake.transfer(),
            Self::Call(call) => Some(&mut call.transfer),
            _ => None,
        }
    }
}
