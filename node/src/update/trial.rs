//! The trial of new firmware, as that firmware runs it and as the old one judges it.

use core::time::Duration;

use fyber_proto::{Instant, ResetCause};

use super::Reason;

/// How often an image is tried in one round, if each trial is only cut short.
const MAX_TRIALS: u8 = 4;
/// How often a trial is extended by its own length, on a link that is slow but gets somewhere.
const MAX_EXTENSIONS: u8 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trial {
    length: Duration,
    /// `None` until the node is first told the time.
    pub(crate) ends: Option<Instant>,
    pub(crate) has_reached_gateway: bool,
    pub(crate) is_approved: bool,
    extensions: u8,
    /// The node's count of steps forward at the last extension.
    progress: u64,
}

impl Trial {
    pub(crate) fn new(length: Duration) -> Self {
        Self {
            length,
            ends: None,
            has_reached_gateway: false,
            is_approved: false,
            extensions: 0,
            progress: 0,
        }
    }

    /// How the trial has ended, if it has.
    pub(crate) fn outcome(&mut self, now: Instant, progress: u64) -> Option<Result<(), Reason>> {
        let mut is_over = *self.ends.get_or_insert(now + self.length) <= now;
        let is_on_its_way = !self.has_reached_gateway && progress > self.progress;
        if is_over && is_on_its_way && self.extensions < MAX_EXTENSIONS {
            (self.ends, is_over) = (Some(now + self.length), false);
            (self.extensions, self.progress) = (self.extensions + 1, progress);
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_is_extended_only_while_the_link_gets_somewhere_and_not_for_ever() {
        let lasts = |progress: fn(u64) -> u64| {
            let mut trial = Trial::new(Duration::from_millis(10));
            (0..).find(|&now| trial.outcome(Instant::from_millis(now), progress(now)).is_some())
        };
        assert_eq!([lasts(|_| 0), lasts(|_| 1), lasts(|now| now)], [10, 20, 40].map(Some));
    }
}
