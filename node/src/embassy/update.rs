//! The application's say in [updates](crate::update).

use embassy_futures::select::{Either, select};
use embassy_time::{Instant, Timer};

use super::Link;
use super::state::{now, on_embassy_clock};
use crate::any_node::AnyNode;
use crate::update::Consent;

impl Link<'_> {
    /// Waits until the device must be reset: to run an image that is marked, or to revert firmware
    /// whose trial has failed. It keeps the trial's time itself, so firmware whose runner is stuck
    /// is reverted too.
    pub async fn restart_due(self) {
        loop {
            let trial_ends = self.0.borrow_mut().node.watch_trial(now());
            let trial_ends = trial_ends.and_then(on_embassy_clock).unwrap_or(Instant::MAX);
            let is_due = self.until(|| self.wants_restart().then_some(()));
            if let Either::First(()) = select(is_due, Timer::at(trial_ends)).await {
                return;
            }
        }
    }

    /// As [`Node::set_update_consent`](crate::Node::set_update_consent).
    pub fn set_update_consent(self, consent: Consent) {
        self.tell(|node| node.set_update_consent(consent));
    }

    /// As [`Node::is_updating`](crate::Node::is_updating).
    pub fn is_updating(self) -> bool {
        self.0.borrow().node.is_updating()
    }

    /// As [`Node::is_on_trial`](crate::Node::is_on_trial).
    pub fn is_on_trial(self) -> bool {
        self.0.borrow().node.shared.is_on_trial
    }

    /// As [`Node::approve_firmware`](crate::Node::approve_firmware).
    pub fn approve_firmware(self) {
        self.tell(|node| node.approve_firmware());
    }

    /// As [`Node::reject_firmware`](crate::Node::reject_firmware).
    pub fn reject_firmware(self) {
        self.tell(|node| node.reject_firmware());
        self.0.borrow_mut().waiters.wake();
    }

    pub(super) fn wants_restart(self) -> bool {
        self.0.borrow().node.wants_restart()
    }

    fn tell(self, change: impl FnOnce(&mut AnyNode<'_>)) {
        let mut shared = self.0.borrow_mut();
        change(shared.node);
        shared.wake_runner();
    }
}
