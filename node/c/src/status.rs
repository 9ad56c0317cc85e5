//! What a node says of itself: its state, and its events.

use core::ffi::{c_char, c_int};

use ::fyber_node::{Event, Instant};

use crate::argument::{Extensible, Output, print};
use crate::error::Coded;
use crate::handle::{Node, call, fyber_node};

/// The `deadline` of a node that waits for nothing.
pub const FYBER_NEVER: u64 = u64::MAX;

/// A node's state. Counters run from its start, and each flag is 0 or 1.
#[repr(C)]
pub struct fyber_status {
    /// `sizeof` this structure.
    pub struct_size: usize,
    /// When `fyber_poll_transmit` is next due, if nothing else happens first.
    pub deadline: u64,
    /// The readings that are not yet acknowledged.
    pub queued: u64,
    /// The readings that the gateway has stored.
    pub acknowledged: u64,
    /// UDP payload sent.
    pub bytes_sent: u64,
    /// UDP payload received.
    pub bytes_received: u64,
    /// Datagrams ignored.
    pub dropped: u64,
    /// Rises with each step forward, so that an application can time out on a lack of them.
    pub progress: u64,
    /// Seconds since 1970 by the gateway's clock, or 0.
    pub gateway_time: u64,
    /// Deep sleeps since the last boot. It is 0 after a waking whose image was of no use.
    pub wakes: u32,
    /// No answer is awaited, so the radio may be off until the deadline or the next reading.
    pub may_sleep: u8,
    /// Every reading is acknowledged and no command waits, so a power cut loses nothing.
    pub is_settled: u8,
    /// The device must be reset, to run an update or to go back from one.
    pub wants_restart: u8,
    /// An update will go on within a minute, so staying awake finishes it sooner.
    pub is_updating: u8,
    /// The firmware is new, and any reset would bring back the old one.
    pub is_on_trial: u8,
}

// SAFETY: it has only integers.
unsafe impl Extensible for fyber_status {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, is_on_trial) + size_of::<u8>();
}

impl fyber_status {
    fn fill(&mut self, node: &Node, now: Instant) {
        let stats = node.stats();
        self.deadline = node.deadline().map_or(FYBER_NEVER, Instant::as_millis);
        (self.queued, self.acknowledged) = (node.queued(), stats.acknowledged);
        (self.bytes_sent, self.bytes_received) = (stats.bytes_sent, stats.bytes_received);
        (self.dropped, self.progress, self.wakes) = (stats.dropped, stats.progress, stats.wakes);
        self.gateway_time = node.gateway_time(now).unwrap_or(0);
        (self.may_sleep, self.is_settled) = (node.may_sleep().into(), node.is_settled().into());
        #[cfg(feature = "updates")]
        {
            self.wants_restart = node.wants_restart().into();
            self.is_updating = node.is_updating().into();
            self.is_on_trial = node.is_on_trial().into();
        }
    }
}

/// Fills `status`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_get_status(
    node: *mut fyber_node,
    now: u64,
    status: *mut fyber_status,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            Output::new(status)?.write(|out| out.fill(node, Instant::from_millis(now)));
            Ok(0)
        })
    }
}

/// Anything else. Later versions may add kinds.
pub const FYBER_EVENT_OTHER: u32 = 0;
/// The gateway has answered in a new session.
pub const FYBER_EVENT_CONNECTED: u32 = 1;
/// An attempt has failed. The node tries again by itself.
pub const FYBER_EVENT_FAILED: u32 = 2;
/// An update has taken a step.
pub const FYBER_EVENT_UPDATE: u32 = 3;

/// Something worth a line in a log. No event needs an answer.
#[repr(C)]
pub struct fyber_event {
    /// `sizeof` this structure.
    pub struct_size: usize,
    /// A `FYBER_EVENT_` constant.
    pub kind: u32,
    /// The code of a failure, or 0.
    pub error: c_int,
    /// The line.
    pub text: [c_char; 96],
}

// SAFETY: it has only integers.
unsafe impl Extensible for fyber_event {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, text) + size_of::<[c_char; 96]>();
}

impl fyber_event {
    fn fill(&mut self, event: Event) {
        print(&mut self.text, &event);
        (self.kind, self.error) = match event {
            Event::Connected { .. } => (FYBER_EVENT_CONNECTED, 0),
            Event::Failed(failure) => (FYBER_EVENT_FAILED, failure.code()),
            #[cfg(feature = "updates")]
            Event::Update(_) => (FYBER_EVENT_UPDATE, 0),
            _ => (FYBER_EVENT_OTHER, 0),
        };
    }
}

/// Returns 1 and the oldest of the last eight events, or 0 if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_poll_event(node: *mut fyber_node, event: *mut fyber_event) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            let output = Output::new(event)?;
            Ok(node.poll_event().map(|it| output.write(|out| out.fill(it))).is_some().into())
        })
    }
}
