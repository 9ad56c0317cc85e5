//! What the runner and the handles share.

use core::cell::RefCell;
use core::task::{Context, Poll};

use embassy_sync::waitqueue::{MultiWakerRegistration, WakerRegistration};

use super::{Link, NetworkError};
use crate::any_node::AnyNode;
#[cfg(feature = "async-flash")]
use crate::flash::{AsyncFlash, AsyncQueue, AsyncStorage, Backlog};
use crate::{Entropy, Instant, Node, Queue, Storage};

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
            awake: false,
            network_error: None,
            #[cfg(feature = "async-flash")]
            backlog: None,
            node: node.erased_mut(),
        }))
    }

    /// Has `start` build a node on the state and the queue in `flash`, whose
    /// [`run`](AsyncFlash::run) needs a task too. The node may take another queue instead.
    #[cfg(feature = "async-flash")]
    pub fn with_async_flash<F, B: AsRef<[u8]> + 'd, Q: Queue + 'd, E: Entropy + 'd, Error>(
        flash: &'d AsyncFlash<F>,
        start: impl FnOnce(
            AsyncStorage<'d, F>,
            AsyncQueue<'d, F>,
        ) -> Result<&'d mut Node<B, AsyncStorage<'d, F>, Q, E>, Error>,
    ) -> Result<Self, Error>
    where
        AsyncStorage<'d, F>: Storage,
    {
        let (storage, queue) = flash.split();
        let mut state = Self::new(start(storage, queue)?);
        state.0.get_mut().backlog = Some(&flash.backlog);
        Ok(state)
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
    /// The runner has woken the transport, and has yet to put it to sleep.
    pub(super) awake: bool,
    pub(super) network_error: Option<NetworkError>,
    #[cfg(feature = "async-flash")]
    pub(super) backlog: Option<&'d Backlog>,
    pub(super) node: &'d mut AnyNode<'d>,
}

impl Shared<'_> {
    pub(super) fn wake_runner(&mut self) {
        self.changed = true;
        self.runner.wake();
    }

    pub(super) fn deadline(&self) -> Option<embassy_time::Instant> {
        on_embassy_clock(self.node.deadline()?)
    }

    pub(super) fn poll_changed(&mut self, context: &Context<'_>) -> Poll<()> {
        self.runner.register(context.waker());
        #[cfg(feature = "async-flash")]
        if let Some(backlog) = self.backlog {
            backlog.register(context.waker());
            self.changed |= backlog.has_news();
        }
        if self.changed { Poll::Ready(()) } else { Poll::Pending }
    }
}

pub(super) fn now() -> Instant {
    Instant::from_millis(embassy_time::Instant::now().as_millis())
}

/// Rounded up to a tick, or a task would wake early and spin.
pub(super) fn on_embassy_clock(time: Instant) -> Option<embassy_time::Instant> {
    let since_boot = embassy_time::Duration::try_from_millis(time.as_millis())?;
    Some(embassy_time::Instant::from_ticks(since_boot.as_ticks()))
}
