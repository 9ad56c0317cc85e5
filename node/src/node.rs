//! The application's view of a node.

use core::mem::MaybeUninit;

use fyber_proto::hash::Generator;
use fyber_proto::{Credential, Instant, Reading, Suite};

use crate::context::Context;
use crate::link::{Link, Loaded};
use crate::saved::SavedBoot;
use crate::{Dropped, Entropy, Event, Queue, Settings, StartError, Stats, Storage, SubmitError};

/// A datagram to send, at the front of the buffer given to [`Node::poll_transmit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transmit {
    /// Which gateway address it goes to, counted from 0.
    pub gateway: u8,
    /// Its length in bytes.
    pub length: usize,
}

/// One device's end of the link, as a state machine without I/O.
///
/// Give it readings and datagrams as they come. After each call, and at each
/// [`deadline`](Self::deadline), call [`poll_transmit`](Self::poll_transmit) until it has nothing.
/// It connects, retries, renews its keys and backs off by itself.
pub struct Node<B, S, Q, E> {
    link: Link,
    parts: Parts<B, S, Q, E>,
}

struct Parts<B, S, Q, E> {
    credential: Credential<B>,
    storage: S,
    queue: Q,
    entropy: E,
    generator: Generator,
}

impl<B: AsRef<[u8]>, S: Storage, Q: Queue, E: Entropy> Parts<B, S, Q, E> {
    fn at(&mut self, now: Instant) -> Context<'_> {
        Context {
            now,
            credential: self.credential.borrowed(),
            storage: &mut self.storage,
            queue: &mut self.queue,
            entropy: &mut self.entropy,
            generator: &mut self.generator,
        }
    }
}

impl<B: AsRef<[u8]>, S: Storage, Q: Queue, E: Entropy> Node<B, S, Q, E> {
    /// Counts a boot in `storage`, and loads what earlier boots left there.
    pub fn new(
        credential: Credential<B>,
        settings: Settings,
        storage: S,
        queue: Q,
        entropy: E,
    ) -> Result<Self, StartError> {
        Self::start(credential, settings, storage, queue, entropy, |node| node)
    }

    /// [`new`](Self::new), built in `place`, such as a `StaticCell`'s. Moving a node there would
    /// take more stack than a handshake does.
    pub fn new_in(
        place: &mut MaybeUninit<Self>,
        credential: Credential<B>,
        settings: Settings,
        storage: S,
        queue: Q,
        entropy: E,
    ) -> Result<&mut Self, StartError> {
        Self::start(credential, settings, storage, queue, entropy, |node| place.write(node))
    }

    #[inline(never)]
    fn start<T>(
        credential: Credential<B>,
        settings: Settings,
        mut storage: S,
        queue: Q,
        entropy: E,
        keep: impl FnOnce(Self) -> T,
    ) -> Result<T, StartError> {
        settings.check().map_err(StartError::Settings)?;
        // Stored before the first draw, so that no two boots draw alike from a stuck generator.
        let boot = SavedBoot::count(&mut storage, &queue)?;
        let generator = Generator::new(&credential.seed(), &boot.count.to_le_bytes());
        let mut parts = Parts { credential, storage, queue, entropy, generator };
        let loaded = Loaded::new(&mut parts.at(Instant::default()), &settings, boot)?;
        Ok(keep(Self { link: Link::new(settings, boot, loaded), parts }))
    }

    /// Queues a reading. One that is accepted is sent until the gateway has stored it.
    pub fn submit(&mut self, now: Instant, reading: &Reading<'_>) -> Result<(), SubmitError> {
        self.link.outbox.submit(&mut self.parts.queue, now, reading)
    }

    /// Takes in a datagram from the gateway address with this index. It is decrypted in place.
    pub fn handle_datagram(
        &mut self,
        now: Instant,
        gateway: u8,
        datagram: &mut [u8],
    ) -> Result<(), Dropped> {
        self.link.handle_datagram(&mut self.parts.at(now), gateway, datagram)
    }

    /// Runs the timers, and writes the next datagram into `buffer`, which should hold
    /// [`Settings::datagram_size`] bytes. Treat a send that fails as a datagram that was lost.
    pub fn poll_transmit(&mut self, now: Instant, buffer: &mut [u8]) -> Option<Transmit> {
        self.link.poll_transmit(&mut self.parts.at(now), buffer)
    }

    /// When [`poll_transmit`](Self::poll_transmit) is next due, if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        self.link.deadline()
    }

    /// Whether no answer is awaited, so that the radio may be off until the deadline or the next
    /// reading.
    pub fn may_sleep(&self) -> bool {
        self.link.may_sleep()
    }

    /// Whether all is done: every reading is acknowledged, and the gateway has said that no
    /// command is waiting. Nothing is lost by cutting the power now.
    pub fn is_settled(&self) -> bool {
        self.queued() == 0 && self.link.is_settled()
    }

    /// How many readings are not yet acknowledged.
    pub fn queued(&self) -> u64 {
        let held = self.parts.queue.positions();
        held.end.saturating_sub(held.start)
    }

    /// Asks the gateway for commands, even without a reading to send. A boot implies this.
    pub fn check_in(&mut self) {
        self.link.check_in();
    }

    /// A command to run. Each is returned once, also across power cuts, and the next comes only
    /// after [`finish_command`](Self::finish_command). One that is not taken in time expires.
    pub fn take_command(&mut self, now: Instant) -> Option<&[u8]> {
        self.link.commands.take(now)
    }

    /// Whether a command has arrived and is yet to be taken.
    pub fn has_command(&self) -> bool {
        self.link.commands.expiry().is_some()
    }

    /// Reports how the command that was taken went, with up to 128 bytes for the operator.
    pub fn finish_command(&mut self, result: Result<&[u8], &[u8]>) {
        if let Err(error) =
            self.link.commands.finish(&mut self.parts.at(Instant::default()), result)
        {
            self.link.notify(Event::Failed(error.into()));
        }
    }

    /// The oldest of the last eight events.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.link.events.pop_front()
    }

    /// Counters since boot.
    pub fn stats(&self) -> &Stats {
        &self.link.stats
    }

    /// The suite of the current session.
    pub fn suite(&self) -> Option<Suite> {
        self.link.suite()
    }

    /// Seconds since 1970 by the gateway's clock, as of the last exchange.
    pub fn gateway_time(&self, now: Instant) -> Option<u64> {
        let (seconds, heard) = self.link.clock?;
        Some(seconds.saturating_add(now.millis_since(heard) / 1000))
    }

    #[cfg(feature = "embassy")]
    pub(crate) fn set_gateways(&mut self, count: u8) {
        self.link.set_gateways(count);
    }

    /// Shuts down, erasing the session's keys.
    pub fn into_parts(self) -> (S, Q) {
        (self.parts.storage, self.parts.queue)
    }
}

impl<B, S, Q, E> core::fmt::Debug for Node<B, S, Q, E> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Node").field("stats", &self.link.stats).finish_non_exhaustive()
    }
}
