//! A node without its type parameters, which neither Embassy's tasks nor other languages can have.
//!
//! Each operation is written here, once. [`Node`](crate::Node) has their documentation.

use core::time::Duration;

use fyber_proto::CommandOutcome;
use fyber_proto::{Instant, Reading, Suite};

use crate::context::{Context, Platform, Shared};
use crate::link::StateMachine;
use crate::{Dropped, Event, RETAINED_SIZE, Stats, SubmitError, Transmit};

/// A node's memory. The platform comes last, so that a reference coerces to an [`AnyNode`].
pub(crate) struct NodeOn<P: ?Sized> {
    pub(crate) link: StateMachine,
    pub(crate) shared: Shared,
    pub(crate) platform: P,
}

pub(crate) type AnyNode<'a> = NodeOn<dyn Platform + 'a>;

impl AnyNode<'_> {
    /// The state machine and its context at the application's `now`, unless the node is asleep.
    pub(crate) fn at(&mut self, now: Instant) -> Option<(&mut StateMachine, Context<'_>)> {
        // SECURITY: A node whose counters have moved into an image sends nothing more.
        if self.shared.is_asleep {
            return None;
        }
        let now = self.shared.clock.node_time(now);
        Some((&mut self.link, self.platform.context(now, &mut self.shared)))
    }

    pub(crate) fn submit(
        &mut self,
        now: Instant,
        reading: &Reading<'_>,
    ) -> Result<(), SubmitError> {
        let (link, cx) = &mut self.at(now).ok_or(SubmitError::Asleep)?;
        link.services.readings.submit(cx, reading)
    }

    pub(crate) fn send_now(&mut self) {
        self.link.services.readings.stop_holding();
    }

    pub(crate) fn handle_datagram(
        &mut self,
        now: Instant,
        gateway: u8,
        datagram: &mut [u8],
    ) -> Result<(), Dropped> {
        let (link, cx) = &mut self.at(now).ok_or(Dropped::Unexpected)?;
        link.handle_datagram(cx, gateway, datagram)
    }

    pub(crate) fn poll_transmit(&mut self, now: Instant, buffer: &mut [u8]) -> Option<Transmit> {
        let (link, cx) = &mut self.at(now)?;
        let transmit = link.poll_transmit(cx, buffer);
        cx.save_anchors();
        // A session from before a deep sleep may name an address that is gone.
        transmit.map(|it| Transmit { gateway: it.gateway % cx.settings().gateways, ..it })
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let deadline = self.link.deadline(&self.shared.settings).filter(|_| !self.shared.is_asleep);
        Some(self.shared.clock.application_time(deadline?))
    }

    pub(crate) fn may_sleep(&self) -> bool {
        self.link.may_sleep()
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.queued() == 0 && self.link.is_settled()
    }

    pub(crate) fn queued(&self) -> u64 {
        let held = self.platform.queue().positions();
        held.end.saturating_sub(held.start)
    }

    pub(crate) fn check_in(&mut self) {
        self.link.services.poll.check_in();
    }

    pub(crate) fn take_command(&mut self, now: Instant) -> Option<&[u8]> {
        let (link, cx) = self.at(now)?;
        link.services.poll.commands.take(cx.now)
    }

    pub(crate) fn has_command(&self) -> bool {
        self.link.services.poll.commands.expiry().is_some()
    }

    pub(crate) fn finish_command(&mut self, result: Result<&[u8], &[u8]>) {
        let outcome = if result.is_ok() { CommandOutcome::Done } else { CommandOutcome::Failed };
        self.end_command(outcome, result.unwrap_or_else(|text| text));
    }

    pub(crate) fn end_command(&mut self, outcome: CommandOutcome, result: &[u8]) {
        let cx = &mut self.platform.context(Instant::default(), &mut self.shared);
        let saved = self.link.services.poll.commands.finish(cx, outcome, result);
        cx.report_failure(saved);
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        self.shared.events.pop_front()
    }

    pub(crate) fn stats(&self) -> &Stats {
        &self.shared.stats
    }

    pub(crate) fn suite(&self) -> Option<Suite> {
        self.link.connection.suite()
    }

    pub(crate) fn gateway_time(&self, now: Instant) -> Option<u64> {
        self.shared.clock.gateway_seconds(self.shared.clock.node_time(now))
    }

    pub(crate) fn set_time(&mut self, now: Instant, unix_millis: u64) {
        if let Some((_, cx)) = &mut self.at(now) {
            cx.set_time(unix_millis);
            cx.save_anchors();
        }
    }

    pub(crate) fn set_report_interval(&mut self, interval: Option<Duration>) {
        self.shared.settings.report_interval = interval;
        self.link.services.describe.update(&self.shared.settings);
    }

    pub(crate) fn retain(&mut self, now: Instant, image: &mut [u8; RETAINED_SIZE]) {
        if let Some((link, cx)) = &mut self.at(now) {
            crate::sleep::retain(cx, link, image);
            cx.shared.is_asleep = true;
        }
    }

    #[cfg(feature = "runner")]
    pub(crate) fn needs_network(&mut self, now: Instant) -> bool {
        self.at(now).is_some_and(|(link, mut cx)| link.needs_network(&mut cx))
    }

    /// Ends the attempt for a cause that only the runner sees, and backs off.
    #[cfg(feature = "runner")]
    pub(crate) fn fail(&mut self, now: Instant, failure: crate::Failure) {
        if let Some((link, cx)) = &mut self.at(now) {
            link.fail(cx, failure);
        }
    }

    #[cfg(feature = "async-flash")]
    pub(crate) fn withdraw_command(&mut self) {
        self.link.services.poll.commands.withdraw();
    }

    #[cfg(feature = "async-flash")]
    pub(crate) fn notify(&mut self, event: Event) {
        self.platform.context(Instant::default(), &mut self.shared).notify(event);
    }

    #[cfg(feature = "runner")]
    pub(crate) fn has_durable_queue(&self) -> bool {
        self.platform.queue().is_durable()
    }

    #[cfg(feature = "runner")]
    pub(crate) fn set_gateways(&mut self, count: u8) {
        self.shared.settings.gateways = count;
        self.link.connection.gateway %= count;
    }
}
