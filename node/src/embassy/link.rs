//! The application's handle.

use core::cell::RefCell;
use core::fmt;
use core::future::poll_fn;
use core::ops::Deref;
use core::task::Poll;
use core::time::Duration;

use embassy_time::Instant;

use super::NetworkError;
use super::state::{Shared, now};
use crate::{Event, MAX_COMMAND, RETAINED_SIZE, Reading, Stats, SubmitError, Suite, Time};

/// Sends readings and receives commands. Copies are cheap, and up to eight tasks may wait on them.
///
/// Every future here can be dropped, as in a `select`, without losing anything. Only a reading
/// that an asynchronous flash has begun to write is sent although its `send` was dropped.
#[derive(Clone, Copy)]
pub struct Link<'d>(pub(super) &'d RefCell<Shared<'d>>);

impl<'d> Link<'d> {
    /// Queues a reading, waiting for room if the queue is full. A queue in flash has it for good
    /// once this returns `Ok`.
    pub async fn send(self, reading: &Reading<'_>) -> Result<(), SubmitError> {
        let start = Instant::now();
        self.until(|| {
            let mut reading = *reading;
            if let Time::Age(age) = &mut reading.time {
                *age = age.saturating_add(start.elapsed().as_millis());
            }
            Some(self.try_send(&reading)).filter(|result| *result != Err(SubmitError::QueueFull))
        })
        .await?;
        #[cfg(feature = "async-flash")]
        if let Some(backlog) = self.backlog() {
            backlog.commit_last_entry().await.map_err(SubmitError::Storage)?;
        }
        Ok(())
    }

    /// Queues a reading, or refuses it with [`SubmitError::QueueFull`].
    ///
    /// This cannot wait for an asynchronous flash, so the reading stays in RAM until that takes it.
    pub fn try_send(self, reading: &Reading<'_>) -> Result<(), SubmitError> {
        let mut shared = self.0.borrow_mut();
        let deadline = shared.deadline();
        let queued = shared.node.submit(now(), reading);
        // A refusal may have ended the wait of held readings.
        if queued.is_ok() || shared.deadline() != deadline {
            shared.wake_runner();
        }
        queued
    }

    /// Waits for a command. The next one comes only after this one is finished.
    pub async fn command(self) -> Command<'d> {
        self.until(|| {
            // SECURITY: A command is handed out only once the record that it ran is durable.
            #[cfg(feature = "async-flash")]
            if self.backlog().is_some_and(|backlog| !backlog.is_durable()) {
                return None;
            }
            let mut shared = self.0.borrow_mut();
            let bytes =
                heapless::Vec::from_slice(shared.node.take_command(now())?).unwrap_or_default();
            shared.wake_runner();
            Some(Command { link: Some(self), bytes })
        })
        .await
    }

    /// Contacts the gateway and fetches commands, even without a reading to send.
    pub fn check_in(self) {
        let mut shared = self.0.borrow_mut();
        shared.node.check_in();
        shared.wake_runner();
    }

    /// Lets the queued readings leave without waiting out [`Settings::hold`](crate::Settings).
    pub fn send_now(self) {
        let mut shared = self.0.borrow_mut();
        shared.node.send_now();
        shared.wake_runner();
    }

    /// Sends what is held, and waits until the gateway has every reading and result, and has no
    /// command for this node. It also returns when all that is left is a command for
    /// [`Self::command`] to take, or a setting.
    pub async fn flush(self) {
        if self.queued() > 0 {
            self.send_now();
        }
        let is_flushed = || {
            let node = &self.0.borrow().node;
            #[cfg(feature = "settings")]
            if node.link.services.remote_settings.has_one_to_take() {
                return self.queued() == 0;
            }
            self.queued() == 0 && (node.is_settled() || node.has_command())
        };
        let flushed = self.until(|| (self.is_at_rest() && is_flushed()).then_some(()));
        #[cfg(feature = "async-flash")]
        let flushed = embassy_futures::select::select(flushed, self.retry_failed_entries());
        flushed.await;
    }

    /// Whether the network may be off until [`Self::deadline`], or the next reading or result.
    /// A runner that switches the network's [`Power`](super::Power) has then put it to sleep.
    pub fn may_sleep(self) -> bool {
        self.is_at_rest() && !self.0.borrow().awake
    }

    fn is_at_rest(self) -> bool {
        #[cfg(feature = "async-flash")]
        if self.backlog().is_some_and(|backlog| backlog.is_busy()) {
            return false;
        }
        let shared = self.0.borrow();
        let due = shared.deadline().is_some_and(|deadline| deadline <= Instant::now());
        !(shared.changed || shared.sending || due) && shared.node.may_sleep()
    }

    /// When the link next needs the network, if nothing more is sent.
    pub fn deadline(self) -> Option<Instant> {
        self.0.borrow().deadline()
    }

    /// Waits until [`Self::may_sleep`], and returns the deadline. Unlike [`Self::flush`], this also
    /// returns between tries while the gateway is out of reach.
    pub async fn idle(self) -> Option<Instant> {
        self.until(|| self.may_sleep().then(|| self.deadline())).await
    }

    /// Waits until [`Self::may_sleep`], and then moves the session into `image` for a deep sleep,
    /// as [`Node::retain`](crate::Node::retain) does. Returns when to wake at the latest.
    ///
    /// A queue in RAM first gets one try at sending what it holds, and firmware on trial waits
    /// until it has passed or failed. The node must have been woken, if at all, with
    /// [`Instant::now`] as its time.
    pub async fn retain(self, image: &mut [u8; RETAINED_SIZE]) -> Option<Instant> {
        #[cfg(feature = "updates")]
        self.until(|| (!self.is_on_trial() || self.wants_restart()).then_some(())).await;
        if self.queued() > 0 && !self.0.borrow().node.has_durable_queue() {
            self.send_now();
        }
        let deadline = self.idle().await;
        self.0.borrow_mut().node.retain(now(), image);
        // The image would rest on a write that has failed, and that nothing would try again.
        #[cfg(feature = "async-flash")]
        if self.backlog().is_some_and(|backlog| !backlog.is_durable()) {
            zeroize::Zeroize::zeroize(image);
        }
        deadline
    }

    /// Changes [`Settings::report_interval`](crate::Settings), and tells the gateway.
    pub fn set_report_interval(self, interval: Option<Duration>) {
        let mut shared = self.0.borrow_mut();
        shared.node.set_report_interval(interval);
        shared.wake_runner();
    }

    /// Gives the date by the device's own clock, as [`Node::set_time`](crate::Node::set_time) does.
    pub fn set_time(self, unix_millis: u64) {
        let mut shared = self.0.borrow_mut();
        shared.node.set_time(now(), unix_millis);
        shared.wake_runner();
    }

    /// Waits for something worth logging. Events that nobody takes are overwritten.
    pub async fn event(self) -> Event {
        self.until(|| self.0.borrow_mut().node.poll_event()).await
    }

    /// Why the last datagram did not leave this device, if it did not.
    pub fn network_error(self) -> Option<NetworkError> {
        self.0.borrow().network_error
    }

    /// Readings that the gateway has yet to acknowledge.
    pub fn queued(self) -> u64 {
        #[cfg(feature = "async-flash")]
        if let Some(backlog) = self.backlog() {
            return self.0.borrow().node.queued() + backlog.entries();
        }
        self.0.borrow().node.queued()
    }

    /// Counters since the node booted or woke.
    pub fn stats(self) -> Stats {
        *self.0.borrow().node.stats()
    }

    /// The suite in use.
    pub fn suite(self) -> Option<Suite> {
        self.0.borrow().node.suite()
    }

    /// Seconds since 1970 by the gateway's clock, once it has been heard from.
    pub fn gateway_time(self) -> Option<u64> {
        self.0.borrow().node.gateway_time(now())
    }

    /// Tries `attempt` now, and again after each of the runner's steps.
    pub(super) fn until<T>(
        self,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> impl Future<Output = T> {
        poll_fn(move |context| {
            attempt().map(Poll::Ready).unwrap_or_else(|| {
                self.0.borrow_mut().waiters.register(context.waker());
                #[cfg(feature = "async-flash")]
                if let Some(backlog) = self.backlog() {
                    backlog.register(context.waker());
                }
                Poll::Pending
            })
        })
    }
}

impl fmt::Debug for Link<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").field("queued", &self.queued()).finish_non_exhaustive()
    }
}

/// The bytes of a command, which is never delivered again, not even after a reset.
#[must_use = "a command that is dropped is reported as failed"]
pub struct Command<'d> {
    /// Until it is finished.
    link: Option<Link<'d>>,
    bytes: heapless::Vec<u8, MAX_COMMAND>,
}

impl Command<'_> {
    /// Reports success or failure, with up to [`MAX_RESULT`](crate::MAX_RESULT) bytes.
    pub fn finish(mut self, result: Result<&[u8], &[u8]>) {
        self.report(result);
    }

    fn report(&mut self, result: Result<&[u8], &[u8]>) {
        if let Some(link) = self.link.take() {
            let mut shared = link.0.borrow_mut();
            shared.node.finish_command(result);
            shared.wake_runner();
        }
    }
}

impl Deref for Command<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Command<'_> {
    fn drop(&mut self) {
        self.report(Err(b"the firmware gave no result"));
    }
}

impl fmt::Debug for Command<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("length", &self.len()).finish_non_exhaustive()
    }
}
