//! The trial of new firmware, as that firmware runs it and as the old one judges it.

use core::time::Duration;

use fyber_proto::{Instant, ResetCause};

use super::Reason;

/// How often an image is tried in one round, if each trial is only cut short.
const MAX_TRIALS: u8 = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trial {
    length: Duration,
    /// `None` until the node is first told the time.
    pub(crate) ends: Option<Instant>,
    pub(crate) has_reached_gateway: bool,
    pub(crate) is_approved: bool,
}

impl Trial {
    pub(crate) fn new(length: Duration) -> Self {
        Self { length, ends: None, has_reached_gateway: false, is_approved: false }
    }

    /// How the trial has ended, if it has.
    pub(crate) fn outcome(&mut self, now: Instant) -> Option<Result<(), Reason>> {
        let is_over = *self.ends.get_or_insert(now + self.length) <= now;
        match (self.has_reached_gateway, self.is_approved) {
            (true, true) => Some(Ok(())),
            (true, false) => is_over.then_some(Err(Reason::NotApproved)),
            (false, _) => is_over.then_some(Err(Reason::Unreachable)),
        }
    }
}

/// Why the old firmware is back, given the new one's own verdict and the reset that ended it.
pub(crate) fn cause_of_revert(verdict: Option<Reason>, reset: Option<ResetCause>) -> Reason {
    verdict.unwrap_or(match reset {
        Some(ResetCause::Panic { .. } | ResetCause::Fault { .. } | ResetCause::Lockup) => {
            Reason::Crashed
        }
        Some(ResetCause::Watchdog) => Reason::Hung,
        _ => Reason::Interrupted,
    })
}

/// Whether an image that has had `trials` gets another, the last having ended for `cause`.
pub(crate) fn is_repeated(cause: Reason, trials: u8) -> bool {
    matches!(cause, Reason::Interrupted | Reason::Unreachable) && trials < MAX_TRIALS
}
