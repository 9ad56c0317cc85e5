//! The state machine's timers, by name.

use fyber_proto::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timer {
    /// The gateway should have answered by now.
    Answer,
    /// Pieces that were reported missing have had time to turn up out of order.
    Reordering,
    /// The pause after a failed attempt is over.
    Backoff,
    /// Pacing lets the next datagram go.
    Pacing,
}

impl Timer {
    /// The timers that the current activity waits for. At most one of them runs.
    const OF_ACTIVITY: [Self; 3] = [Self::Answer, Self::Reordering, Self::Backoff];
}

#[derive(Debug, Default)]
pub(super) struct Timers([Option<Instant>; 4]);

impl Timers {
    pub(super) fn set(&mut self, timer: Timer, deadline: Option<Instant>) {
        self.0[timer as usize] = deadline;
    }

    pub(super) fn deadline(&self, timer: Timer) -> Option<Instant> {
        self.0[timer as usize]
    }

    pub(super) fn is_running(&self, timer: Timer) -> bool {
        self.deadline(timer).is_some()
    }

    /// Makes the activity wait for `timer`, in place of whatever it waited for.
    pub(super) fn wait_for(&mut self, timer: Timer, deadline: Instant) {
        self.stop_waiting();
        self.set(timer, Some(deadline));
    }

    pub(super) fn stop_waiting(&mut self) {
        Timer::OF_ACTIVITY.into_iter().for_each(|timer| self.set(timer, None));
    }

    pub(super) fn is_waiting(&self) -> bool {
        Timer::OF_ACTIVITY.into_iter().any(|timer| self.is_running(timer))
    }

    /// Stops the timer that the activity waited for, if it has run out.
    pub(super) fn take_expired(&mut self, now: Instant) -> Option<Timer> {
        let mut take = |timer| self.0[timer as usize].take_if(|deadline| *deadline <= now);
        Timer::OF_ACTIVITY.into_iter().find(|&timer| take(timer).is_some())
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.0.iter().flatten().min().copied()
    }
}
