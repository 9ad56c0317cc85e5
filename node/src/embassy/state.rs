//! What the runner and the handles share.

use core::cell::RefCell;
use core::task::{Context, Poll};

use embassy_sync::waitqueue::{MultiWakerRegistration, WakerRegistration};

use super::{Link, NetworkError};
use crate::{
    Entropy, Event, Instant, Node, Queue, Reading, Stats, Storage, SubmitError, Suite, Transmit,
};

/// More tasks than this waiting on one link would keep waking each other.
const WAITERS: usize = 8;

/// Shares a node between a [`Link`] and its runner.
pub struct State<'d>(RefCell<Shared<'d>>);

impl<'d> State<'d> {
    /// Borrows `node`, which takes kilobytes and is best built by [`Node::new_in`].
    pub fn new<B: AsRef<[u8]>, S: Storage, Q: Queue, E: Entropy>(
        node: &'d mut Node<B, S, Q, E>,
    ) -> Self {
        Self(RefCell::new(Shared {
            runner: WakerRegistration::new(),
            waiters: MultiWakerRegistration::new(),
            changed: true,
            sending: false,
            network_error: None,
            node,
        }))
    }

    /// A handle to the node.
    pub fn link(&'d self) -> Link<'d> {
        Link(&self.0)
    }
}

pub(super) struct Shared<'d> {
    runner: WakerRegistration,
    pub(super) waiters: MultiWakerRegistration<WAITERS>,
    /// The node may have something to send that the runner has not asked for yet.
    pub(super) changed: bool,
    /// The runner holds a datagram that has not left.
    pub(super) sending: bool,
    pub(super) network_error: Option<NetworkError>,
    pub(super) node: &'d mut dyn AnyNode,
}

impl Shared<'_> {
    pub(super) fn wake_runner(&mut self) {
        self.changed = true;
        self.runner.wake();
    }

    pub(super) fn poll_changed(&mut self, context: &Context<'_>) -> Poll<()> {
        self.runner.register(context.waker());
        if self.changed { Poll::Ready(()) } else { Poll::Pending }
    }
}

pub(super) fn now() -> Instant {
    Instant::from_millis(embassy_time::Instant::now().as_millis())
}

/// A node without its type parameters, which Embassy's tasks cannot have.
pub(super) trait AnyNode {
    fn set_gateways(&mut self, count: u8);
    fn submit(&mut self, reading: &Reading<'_>) -> Result<(), SubmitError>;
    fn handle_datagram(&mut self, gateway: u8, datagram: &mut [u8]) -> bool;
    fn poll_transmit(&mut self, now: Instant, buffer: &mut [u8]) -> Option<Transmit>;
    fn deadline(&self) -> Option<embassy_time::Instant>;
    fn may_sleep(&self) -> bool;
    fn is_settled(&self) -> bool;
    fn queued(&self) -> u64;
    fn check_in(&mut self);
    fn take_command(&mut self) -> Option<&[u8]>;
    fn has_command(&self) -> bool;
    fn finish_command(&mut self, result: Result<&[u8], &[u8]>);
    fn poll_event(&mut self) -> Option<Event>;
    fn stats(&self) -> &Stats;
    fn suite(&self) -> Option<Suite>;
    fn gateway_time(&self) -> Option<u64>;
}

impl<B: AsRef<[u8]>, S: Storage, Q: Queue, E: Entropy> AnyNode for Node<B, S, Q, E> {
    fn set_gateways(&mut self, count: u8) {
        self.set_gateways(count);
    }

    fn submit(&mut self, reading: &Reading<'_>) -> Result<(), SubmitError> {
        self.submit(now(), reading)
    }

    fn handle_datagram(&mut self, gateway: u8, datagram: &mut [u8]) -> bool {
        self.handle_datagram(now(), gateway, datagram).is_ok()
    }

    fn poll_transmit(&mut self, now: Instant, buffer: &mut [u8]) -> Option<Transmit> {
        self.poll_transmit(now, buffer)
    }

    fn deadline(&self) -> Option<embassy_time::Instant> {
        // Rounded up to a tick, or the runner would wake early and spin.
        let since_boot = embassy_time::Duration::try_from_millis(self.deadline()?.as_millis())?;
        Some(embassy_time::Instant::from_ticks(since_boot.as_ticks()))
    }

    fn may_sleep(&self) -> bool {
        self.may_sleep()
    }

    fn is_settled(&self) -> bool {
        self.is_settled()
    }

    fn queued(&self) -> u64 {
        self.queued()
    }

    fn check_in(&mut self) {
        self.check_in();
    }

    fn take_command(&mut self) -> Option<&[u8]> {
        self.take_command(now())
    }

    fn has_command(&self) -> bool {
        self.has_command()
    }

    fn finish_command(&mut self, result: Result<&[u8], &[u8]>) {
        self.finish_command(result);
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.poll_event()
    }

    fn stats(&self) -> &Stats {
        self.stats()
    }

    fn suite(&self) -> Option<Suite> {
        self.suite()
    }

    fn gateway_time(&self) -> Option<u64> {
        self.gateway_time(now())
    }
}
