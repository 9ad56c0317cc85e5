//! The application's say in updates.

use fyber_proto::Instant;

use super::{Consent, Reason};
use crate::any_node::AnyNode;
use crate::{Entropy, Node, Queue, Storage};

/// For a node whose storage is an [`Updatable`](super::Updatable). Any other ignores these.
impl<B: AsRef<[u8]>, S: Storage, Q: Queue, E: Entropy> Node<B, S, Q, E> {
    /// Puts off the download or the restart, as on a low battery, or allows them again. After each
    /// boot or waking, both are allowed.
    pub fn set_update_consent(&mut self, consent: Consent) {
        self.erased_mut().set_update_consent(consent);
    }

    /// Whether the device must now be reset: to run an image that is marked, or to revert firmware
    /// whose trial has failed. The application may first finish what it is doing.
    pub fn wants_restart(&self) -> bool {
        self.erased().wants_restart()
    }

    /// Whether an update is under way and will go on within a minute, so that a node which stays
    /// up finishes it sooner. One that sleeps or loses power goes on from where it was.
    pub fn is_updating(&self) -> bool {
        self.erased().is_updating()
    }

    /// Whether the firmware is new, and any reset would bring back the old one. A device on trial
    /// must not enter a sleep that ends in a reset.
    pub fn is_on_trial(&self) -> bool {
        self.erased().shared.is_on_trial
    }

    /// Says that this firmware works. Its trial ends once it has also reached a gateway.
    pub fn approve_firmware(&mut self) {
        self.erased_mut().approve_firmware();
    }

    /// Ends a trial at once, for a revert. The image is not tried again until the operator says so.
    pub fn reject_firmware(&mut self) {
        self.erased_mut().reject_firmware();
    }
}

impl AnyNode<'_> {
    pub(crate) fn set_update_consent(&mut self, consent: Consent) {
        self.link.services.updates.consent = consent;
    }

    pub(crate) fn wants_restart(&self) -> bool {
        self.link.services.updates.wants_restart()
    }

    pub(crate) fn is_updating(&self) -> bool {
        self.link.services.updates.is_under_way()
    }

    pub(crate) fn approve_firmware(&mut self) {
        self.link.services.updates.approve();
    }

    pub(crate) fn reject_firmware(&mut self) {
        let cx = &mut self.platform.context(Instant::default(), &mut self.shared);
        self.link.services.updates.reject(cx, Reason::Rejected);
    }

    /// Runs the timer of a trial alone, and returns when that is next due.
    #[cfg(feature = "runner")]
    pub(crate) fn watch_trial(&mut self, now: Instant) -> Option<Instant> {
        let (link, cx) = &mut self.at(now)?;
        link.services.updates.judge_trial(cx, &link.connection);
        Some(cx.shared.clock.application_time(link.services.updates.trial_ends()?))
    }
}
