//! The application's view of a node.

use core::borrow::BorrowMut;
use core::mem::MaybeUninit;
use core::time::Duration;

use fyber_proto::hash::Generator;
use fyber_proto::{Credential, Instant, Reading, Suite};

use crate::any_node::{AnyNode, NodeOn};
use crate::clock::Clock;
use crate::context::{Context, Platform, Shared};
use crate::link::{Loaded, StateMachine};
use crate::saved::SavedBoot;
use crate::{
    Dropped, Entropy, Event, Queue, RETAINED_SIZE, Settings, StartError, Stats, Storage,
    StorageError, SubmitError, Wake,
};

/// A datagram to send, at the front of the buffer given to [`Node::poll_transmit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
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
    inner: NodeOn<Parts<B, S, Q, E>>,
}

struct Parts<B, S, Q, E> {
    credential: Credential<B>,
    storage: S,
    queue: Q,
    entropy: E,
}

impl<B: AsRef<[u8]>, S: Storage, Q: Queue, E> Parts<B, S, Q, E> {
    /// Stored before the first draw, so that no two boots draw alike from a stuck generator.
    fn count_boot(&mut self, boot: &mut SavedBoot) -> Result<(), StorageError> {
        boot.count_boot(&self.queue);
        boot.save(&mut self.storage)
    }

    /// Counts a waking if the image is good, and otherwise a boot. Also says which it was.
    #[inline(never)]
    fn count_start(
        &mut self,
        wake: &Wake<'_>,
        settings: &Settings,
    ) -> Result<(SavedBoot, bool), StartError> {
        settings.check().map_err(StartError::Settings)?;
        let mut stored = SavedBoot::load(&mut self.storage)?;
        let Some(boot) = wake.accept(&self.credential.seed(), settings, &stored, &self.queue)
        else {
            self.count_boot(&mut stored)?;
            return Ok((stored, false));
        };
        if wake.notes_use {
            boot.save(&mut self.storage)?;
        }
        Ok((boot, true))
    }
}

impl<B: AsRef<[u8]>, S: Storage, Q: Queue, E: Entropy> Platform for Parts<B, S, Q, E> {
    fn context<'a>(&'a mut self, now: Instant, shared: &'a mut Shared) -> Context<'a> {
        let Self { credential, storage, queue, entropy } = self;
        Context { now, credential: credential.borrowed(), storage, queue, entropy, shared }
    }

    fn queue(&self) -> &dyn Queue {
        &self.queue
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
        Self::boot(settings, Parts { credential, storage, queue, entropy }, |node| node)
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
        Self::boot(settings, Parts { credential, storage, queue, entropy }, Self::keep_in(place))
    }

    /// Starts after a deep sleep, in the session that [`retain`](Self::retain) left, and without a
    /// write to `storage`. The image is erased. If it is stale or damaged, or from other firmware,
    /// this is a boot as by [`new`](Self::new).
    ///
    /// **An image must never be copied.** A copy that is put back before the next boot would use
    /// keys and nonces twice, unless each waking is [noted](Wake::noting_use).
    pub fn wake(
        wake: Wake<'_>,
        credential: Credential<B>,
        settings: Settings,
        storage: S,
        queue: Q,
        entropy: E,
    ) -> Result<Self, StartError> {
        Self::start_from(wake, settings, Parts { credential, storage, queue, entropy }, |node| node)
    }

    /// [`wake`](Self::wake), built in `place` as by [`new_in`](Self::new_in).
    pub fn wake_in<'a>(
        place: &'a mut MaybeUninit<Self>,
        wake: Wake<'_>,
        credential: Credential<B>,
        settings: Settings,
        storage: S,
        queue: Q,
        entropy: E,
    ) -> Result<&'a mut Self, StartError> {
        let parts = Parts { credential, storage, queue, entropy };
        Self::start_from(wake, settings, parts, Self::keep_in(place))
    }

    /// One type for booting and for waking, so that firmware which does both has one `build`.
    fn keep_in<'a>(place: &'a mut MaybeUninit<Self>) -> impl FnOnce(Self) -> &'a mut Self {
        |node| place.write(node)
    }

    fn boot<T: BorrowMut<Self>>(
        settings: Settings,
        mut parts: Parts<B, S, Q, E>,
        keep: impl FnOnce(Self) -> T,
    ) -> Result<T, StartError> {
        settings.check().map_err(StartError::Settings)?;
        let mut boot = SavedBoot::load(&mut parts.storage)?;
        parts.count_boot(&mut boot)?;
        Self::start(settings, boot, parts, keep)
    }

    fn start_from<T: BorrowMut<Self>>(
        mut wake: Wake<'_>,
        settings: Settings,
        mut parts: Parts<B, S, Q, E>,
        keep: impl FnOnce(Self) -> T,
    ) -> Result<T, StartError> {
        let started = parts.count_start(&wake, &settings).and_then(|(boot, is_waking)| {
            let mut kept = Self::start(settings, boot, parts, keep)?;
            if is_waking {
                let NodeOn { link, shared, platform } = &mut kept.borrow_mut().inner;
                wake.restore(&mut platform.context(Instant::default(), shared), link);
            }
            Ok(kept)
        });
        wake.erase();
        started
    }

    fn start<T: BorrowMut<Self>>(
        settings: Settings,
        boot: SavedBoot,
        platform: Parts<B, S, Q, E>,
        keep: impl FnOnce(Self) -> T,
    ) -> Result<T, StartError> {
        let started = Self::build(settings, boot, platform, keep);
        #[cfg(feature = "settings")]
        let started = started.map(|mut kept| {
            kept.borrow_mut().erased_mut().scan_settings();
            kept
        });
        started
    }

    #[inline(never)]
    fn build<T>(
        settings: Settings,
        boot: SavedBoot,
        mut platform: Parts<B, S, Q, E>,
        keep: impl FnOnce(Self) -> T,
    ) -> Result<T, StartError> {
        // SECURITY: The boot count goes into the generator's seed. [deleted: [0; 4]]
        let context = boot.count.to_le_bytes();
        let generator = Generator::new(&platform.credential.seed(), &context);
        let clock = Clock::new(platform.queue.positions().end);
        let (events, stats, is_asleep, is_on_trial) = Default::default();
        let mut shared =
            Shared { settings, boot, clock, generator, events, stats, is_asleep, is_on_trial };
        let loaded = Loaded::new(&mut platform.context(Instant::default(), &mut shared))?;
        let link = StateMachine::new(&settings, loaded);
        Ok(keep(Self { inner: NodeOn { link, shared, platform } }))
    }

    pub(crate) fn erased(&self) -> &AnyNode<'_> {
        &self.inner
    }

    pub(crate) fn erased_mut(&mut self) -> &mut AnyNode<'_> {
        &mut self.inner
    }

    /// Queues a reading. One that is accepted is sent until the gateway has stored it.
    pub fn submit(&mut self, now: Instant, reading: &Reading<'_>) -> Result<(), SubmitError> {
        self.erased_mut().submit(now, reading)
    }

    /// Takes in a datagram from the gateway address with this index. It is decrypted in place.
    pub fn handle_datagram(
        &mut self,
        now: Instant,
        gateway: u8,
        datagram: &mut [u8],
    ) -> Result<(), Dropped> {
        self.erased_mut().handle_datagram(now, gateway, datagram)
    }

    /// Runs the timers, and writes the next datagram into `buffer`, which should hold
    /// [`Settings::datagram_size`] bytes. Treat a send that fails as a datagram that was lost.
    ///
    /// A shorter buffer makes for shorter datagrams. One of under 64 bytes fails the attempt with
    /// [`Failure::BufferTooShort`](crate::Failure::BufferTooShort).
    pub fn poll_transmit(&mut self, now: Instant, buffer: &mut [u8]) -> Option<Transmit> {
        self.erased_mut().poll_transmit(now, buffer)
    }

    /// When [`poll_transmit`](Self::poll_transmit) is next due, if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        self.erased().deadline()
    }

    /// Whether no answer is awaited, so that the radio may be off until the deadline or the next
    /// reading.
    pub fn may_sleep(&self) -> bool {
        self.erased().may_sleep()
    }

    /// Whether all is done: every reading is acknowledged, and the gateway has said that no
    /// command is waiting. Nothing is lost by cutting the power now. Firmware on trial is never
    /// settled, since a power cut would revert it.
    pub fn is_settled(&self) -> bool {
        self.erased().is_settled() && !self.inner.shared.is_on_trial
    }

    /// How many readings are not yet acknowledged.
    pub fn queued(&self) -> u64 {
        self.erased().queued()
    }

    /// Asks the gateway for commands, even without a reading to send. A boot implies this.
    pub fn check_in(&mut self) {
        self.erased_mut().check_in();
    }

    /// A command to run. Each is returned once, also across power cuts, and the next comes only
    /// after [`finish_command`](Self::finish_command). One that is not taken in time expires.
    pub fn take_command(&mut self, now: Instant) -> Option<&[u8]> {
        self.erased_mut().take_command(now)
    }

    /// Whether a command has arrived and is yet to be taken.
    pub fn has_command(&self) -> bool {
        self.erased().has_command()
    }

    /// Reports how the command that was taken went, with up to 128 bytes for the operator.
    pub fn finish_command(&mut self, result: Result<&[u8], &[u8]>) {
        self.erased_mut().finish_command(result);
    }

    /// Reports instead that nobody knows whether it has run, and why.
    pub fn abandon_command(&mut self, cause: &[u8]) {
        self.erased_mut().end_command(fyber_proto::CommandOutcome::Unknown, cause);
    }

    /// Asks for no more commands until the next start, so that they wait at the gateway. One that
    /// has been asked for may still arrive.
    pub fn stop_taking_commands(&mut self) {
        self.erased_mut().link.services.poll.commands.stop();
    }

    /// The oldest of the last eight events.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.erased_mut().poll_event()
    }

    /// Counters since the node booted or woke.
    pub fn stats(&self) -> &Stats {
        self.erased().stats()
    }

    /// The suite of the current session.
    pub fn suite(&self) -> Option<Suite> {
        self.erased().suite()
    }

    /// Seconds since 1970 by the gateway's clock, as of the last exchange.
    pub fn gateway_time(&self, now: Instant) -> Option<u64> {
        self.erased().gateway_time(now)
    }

    /// Gives the date by the device's own clock, in milliseconds since 1970, so that readings keep
    /// their times through a reboot. Give only a date that the device is sure of. The node also
    /// learns it from the gateway, and believes that where the two differ by more than 10 s.
    pub fn set_time(&mut self, now: Instant, unix_millis: u64) {
        self.erased_mut().set_time(now, unix_millis);
    }

    /// Lets the queued readings leave without waiting out [`Settings::hold`], as for an alarm.
    pub fn send_now(&mut self) {
        self.erased_mut().send_now();
    }

    /// Changes [`Settings::report_interval`], and tells the gateway. The next boot or waking goes
    /// by its own settings.
    pub fn set_report_interval(&mut self, interval: Option<Duration>) {
        self.erased_mut().set_report_interval(interval);
    }

    /// Moves the session into `image`, which is RAM that survives deep sleep, for
    /// [`wake`](Self::wake). From then on this node takes no reading and sends nothing.
    ///
    /// It may be called at any time, but whatever is under way must be done again, so wait for
    /// [`may_sleep`](Self::may_sleep). A command that is not finished has an unknown outcome,
    /// and a queue in RAM loses its readings, also those that are [held](Settings::hold).
    /// Firmware on trial must stay awake, since the reset would revert it.
    pub fn retain(&mut self, now: Instant, image: &mut [u8; RETAINED_SIZE]) {
        self.erased_mut().retain(now, image);
    }

    /// Shuts down, erasing the session's keys.
    pub fn into_parts(self) -> (S, Q) {
        (self.inner.platform.storage, self.inner.platform.queue)
    }
}

impl<B, S, Q, E> core::fmt::Debug for Node<B, S, Q, E> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Node").field("stats", &self.inner.shared.stats).finish_non_exhaustive()
    }
}
