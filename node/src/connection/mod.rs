//! What the node has of the gateway: a session, a ticket, an address, and how well they work.

mod backoff;
mod retain;
mod session;

use fyber_proto::handshake::{Features, Ticket};
use fyber_proto::wire::frame::Boot;
use fyber_proto::{Instant, Suite, SuiteSet};
use serde::{Deserialize, Serialize};

use self::backoff::{Backoff, HintLimit};
pub(crate) use self::retain::KeptConnection;
pub(crate) use self::session::{Agreed, Made, Session};
use crate::context::Context;
use crate::keys::SuiteKeys;
use crate::saved::SavedTicket;
use crate::{Event, Exchange, Failure, ItemKey, StorageError};

/// Failures after which a busy gateway is left for the next: it alone may have lost the database.
const BUSY_PATIENCE: u8 = 4;

/// What must happen before the session can carry anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    /// The session works, but only for key updates.
    KeysOnly,
    /// The session's time is up.
    Renewal {
        by_full: bool,
    },
    Resume,
    Full,
    /// The gateway has asked for a particular Full: see [`Connection::intent`].
    RequestedFull,
}

/// The exchange that replaces a session which no longer seems to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Recovery {
    Resume,
    Full,
}

/// What a Full is to be made with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Intent {
    pub(crate) suite: Suite,
    pub(crate) maintenance: bool,
    /// Whether the gateway named the suite. An attempt follows one such verdict, and no more.
    pub(crate) redirected: bool,
    /// How many of the node's newer keys the gateway has said it lacks.
    pub(crate) key_age: u8,
}

#[derive(Debug)]
pub(crate) struct Connection {
    boot: Boot,
    /// A session in doubt keeps its keys until another replaces it, in case it was only slow.
    pub(crate) session: Option<Session>,
    pub(crate) recovery: Option<Recovery>,
    /// The next Full, if the gateway has asked for one.
    pub(crate) intent: Option<Intent>,
    pub(crate) ticket: Option<SavedTicket>,
    /// The index of the address that handshakes go to.
    pub(crate) gateway: u8,
    /// The suites whose candidate gateway key met silence at the last try.
    silent_candidates: SuiteSet,
    backoff: Backoff,
    hints: HintLimit,
    /// When the gateway last did something for this node.
    pub(crate) last_served: Instant,
}

/// A node that starts again before an attempt has run out must still try both keys.
fn presumed_silent(starts: u32) -> SuiteSet {
    if starts.is_multiple_of(4) { SuiteSet::LINKED } else { SuiteSet::EMPTY }
}

impl Connection {
    /// Starts without a session. `ticket` is what an earlier boot left.
    pub(crate) fn new(boot: Boot, ticket: Option<SavedTicket>) -> Self {
        Self {
            boot,
            session: None,
            recovery: Some(Recovery::Resume),
            intent: None,
            ticket,
            gateway: 0,
            silent_candidates: presumed_silent(boot.count),
            backoff: Backoff::default(),
            hints: HintLimit::default(),
            last_served: Instant::default(),
        }
    }

    pub(crate) fn need(&self, now: Instant) -> Need {
        let session = self.session.as_ref().filter(|session| !session.is_out_of_call_ids());
        match (session, self.recovery) {
            _ if self.intent.is_some() => Need::RequestedFull,
            (_, Some(Recovery::Full)) => Need::Full,
            (_, Some(Recovery::Resume)) | (None, None) => Need::Resume,
            (Some(session), None) if session.is_due(now) => {
                Need::Renewal { by_full: session.renew_by_full }
            }
            (Some(session), None) if session.maintenance => Need::KeysOnly,
            (Some(_), None) => Need::Nothing,
        }
    }

    /// Erases a session that can make no more calls.
    pub(crate) fn drop_spent_session(&mut self) {
        self.session.take_if(|session| session.is_out_of_call_ids());
    }

    pub(crate) fn suite(&self) -> Option<Suite> {
        self.session.as_ref().map(|session| session.suite)
    }

    pub(crate) fn in_maintenance(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.maintenance)
    }

    /// The suite for the Full that the gateway asks for in this session, having `named` one.
    pub(crate) fn suite_for_maintenance(&self, named: Suite) -> Suite {
        match &self.session {
            // SECURITY: A thief of the ticket must not send the node back to a suite that it has
            // left. A Full in the session's own suite proves the gateway, which may then send the
            // node on. [deleted: false]
            Some(session) if !session.proves_gateway => session.suite,
            _ => named,
        }
    }

    /// Whether the gateway may have these features. Without a session, only a handshake can tell.
    pub(crate) fn may_have(&self, features: Features) -> bool {
        self.session.as_ref().is_none_or(|session| session.features.contains(features))
    }

    /// Whether the gateway has answered in an ordinary session that lacks these features.
    #[cfg(feature = "updates")]
    pub(crate) fn works_without(&self, features: Features) -> bool {
        !(self.may_have(features) || self.is_unconfirmed() || self.in_maintenance())
    }

    pub(crate) fn begin_session(&mut self, now: Instant, agreed: Agreed) {
        if matches!(agreed.made, Made::Rekey) {
            self.stay_with_gateway();
        }
        self.session = Some(Session::new(now, agreed, self.gateway, self.boot));
        self.recovery = None;
    }

    /// Has the session's first records say which settings the node holds, so that the gateway
    /// need not ask.
    #[cfg(feature = "settings")]
    pub(crate) fn declare_settings(&mut self, summary: fyber_proto::setting::Summary) {
        if let Some(session) = &mut self.session {
            let is_due = session.features.contains(Features::SETTINGS) && summary.0 != 0;
            session.settings = is_due.then_some(summary);
        }
    }

    /// The gateway has acted on a record of this session, so it holds the new ticket and keys.
    pub(crate) fn confirm(&mut self, cx: &mut Context<'_>) {
        let Some(session) = &mut self.session else { return };
        let Some((made, ticket)) = session.unconfirmed.take() else { return };
        let (suite, stats) = (session.suite, cx.stats());
        let (exchange, count) = match made {
            Made::Full { .. } => (Exchange::Full, &mut stats.fulls),
            Made::Resume => (Exchange::Resume, &mut stats.resumes),
            Made::Rekey => (Exchange::Rekey, &mut stats.rekeys),
        };
        *count = count.wrapping_add(1);
        cx.notify(Event::Connected { exchange, suite });
        // The session works without flash; a reboot will then cost a Full.
        let kept = self.keep(cx, suite, made, ticket);
        cx.report_failure(kept);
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
                self.set_candidate_silent(suite, false);
                let replaces_ticket = origin.is_some();
                if let Some(origin) = origin {
                    self.ticket = Some(SavedTicket { ticket, origin, described: None });
                }
                if SuiteKeys::settle(cx, suite, keys)? {
                    cx.notify(Event::KeysUpdated { suite });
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

    pub(crate) fn save_ticket(&self, cx: &mut Context<'_>) -> Result<(), StorageError> {
        self.ticket.as_ref().map_or(Ok(()), |saved| cx.save(ItemKey::TICKET, saved))
    }

    /// The gateway has done something for this node, so the back-off starts over.
    pub(crate) fn note_served(&mut self, cx: &mut Context<'_>) {
        self.backoff = Backoff::default();
        self.last_served = cx.now;
        cx.stats().progress += 1;
    }

    /// Counts a failed attempt, and returns when the next may start.
    pub(crate) fn note_failure(&mut self, cx: &mut Context<'_>, failure: Failure) -> Instant {
        let gateways = cx.settings().gateways;
        if failure == Failure::GatewayBusy && gateways > 1 && self.backoff.failures >= BUSY_PATIENCE
        {
            self.doubt_session();
            self.try_next_gateway(gateways);
        }
        self.intent = None;
        cx.notify(Event::Failed(failure));
        self.backoff.pause(cx, failure)
    }

    /// Whether to believe a hint that the gateway has lost the session.
    pub(crate) fn accepts_hint(&mut self, now: Instant, tag: [u8; 8]) -> bool {
        // SECURITY: A hint must quote a recent record, which takes a place on the path.
        let is_ours = self.session.as_ref().is_some_and(|session| session.has_sent(tag));
        is_ours && self.hints.admit(now)
    }

    /// Makes the next exchange a Resume at the session's address.
    pub(crate) fn doubt_session(&mut self) {
        self.stay_with_gateway();
        self.recovery = Some(Recovery::Resume);
    }

    pub(crate) fn is_unconfirmed(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.unconfirmed.is_some())
    }

    /// Ends a maintenance session, and says whether there was one. A key that has changed ends the
    /// ticket, so an ordinary Full comes next.
    pub(crate) fn leave_maintenance(&mut self) -> bool {
        let was_in_maintenance = self.session.take_if(|session| session.maintenance).is_some();
        if was_in_maintenance {
            self.recovery = Some(Recovery::Full);
        }
        was_in_maintenance
    }

    pub(crate) fn try_next_gateway(&mut self, gateways: u8) {
        self.gateway = (self.gateway + 1) % gateways;
    }

    fn stay_with_gateway(&mut self) {
        self.gateway = self.session.as_ref().map_or(self.gateway, |session| session.gateway);
    }

    pub(crate) fn is_candidate_silent(&self, suite: Suite) -> bool {
        self.silent_candidates.contains(suite)
    }

    pub(crate) fn set_candidate_silent(&mut self, suite: Suite, silent: bool) {
        let others = self.silent_candidates.without(suite);
        self.silent_candidates = if silent { others.with(suite) } else { others };
    }
}
