//! What every part of the state machine may use for the length of one call.

use fyber_proto::hash::Generator;
use fyber_proto::{Credential, Instant, Secret};

use crate::clock::Clock;
use crate::saved::SavedBoot;
use crate::{Event, Queue, Settings, Stats, Storage, StorageError};

/// The hardware's random generator.
///
/// Its output is mixed with the device's seed and boot count, so one that sticks or fails costs
/// forward secrecy but repeats no key. An implementation that fails should just return.
pub trait Entropy {
    /// Fills `bytes`.
    fn fill(&mut self, bytes: &mut [u8]);
}

impl<F: FnMut(&mut [u8])> Entropy for F {
    fn fill(&mut self, bytes: &mut [u8]) {
        self(bytes);
    }
}

/// The state that belongs to no single part of the state machine.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) boot: SavedBoot,
    pub(crate) clock: Clock,
    pub(crate) generator: Generator,
    pub(crate) events: heapless::Deque<Event, 8>,
    pub(crate) stats: Stats,
    /// Whether the keys and counters have moved into an image, so that nothing more may be sent.
    pub(crate) is_asleep: bool,
    /// Whether the firmware may yet be reverted, so that the old one must be able to go on.
    pub(crate) is_on_trial: bool,
}

/// What the application has given the node, without the types.
pub(crate) trait Platform {
    fn context<'a>(&'a mut self, now: Instant, shared: &'a mut Shared) -> Context<'a>;
    fn queue(&self) -> &dyn Queue;
}

pub(crate) struct Context<'a> {
    pub(crate) now: Instant,
    pub(crate) credential: Credential<&'a [u8]>,
    pub(crate) storage: &'a mut dyn Storage,
    pub(crate) queue: &'a mut dyn Queue,
    pub(crate) entropy: &'a mut dyn Entropy,
    pub(crate) shared: &'a mut Shared,
}

impl Context<'_> {
    pub(crate) fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub(crate) fn stats(&mut self) -> &mut Stats {
        &mut self.shared.stats
    }

    /// Whether firmware on trial has yet to complete a Full. A Resume runs no KEM, so firmware that
    /// passed by one alone could be cut off at its first renewal, with no way back.
    pub(crate) fn owes_a_full(&self) -> bool {
        self.shared.is_on_trial && self.shared.stats.fulls == 0
    }

    /// Queues an event for the application, in place of the oldest if there is no room.
    pub(crate) fn notify(&mut self, event: Event) {
        let events = &mut self.shared.events;
        if events.is_full() {
            events.pop_front();
        }
        events.extend([event]);
    }

    /// Tells the application of a failed write that the node can go on without.
    pub(crate) fn report_failure(&mut self, written: Result<(), StorageError>) {
        if let Err(error) = written {
            self.notify(Event::Failed(error.into()));
        }
    }

    fn draw(&mut self, out: &mut [u8]) {
        let fresh = Secret::filled(|bytes| self.entropy.fill(bytes));
        self.shared.generator.draw(fresh.expose(), out);
    }

    pub(crate) fn secret(&mut self) -> Secret {
        Secret::filled(|bytes| self.draw(bytes))
    }

    pub(crate) fn random<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.draw(&mut bytes);
        bytes
    }

    /// A moment between `low` and `high` milliseconds from now. It spares the hardware generator,
    /// which is slow and hungry on some chips.
    pub(crate) fn sometime(&mut self, low: u32, high: u32) -> Instant {
        let mut bytes = [0; 2];
        self.shared.generator.draw(&[], &mut bytes);
        let extra = (u64::from(high - low) * u64::from(u16::from_le_bytes(bytes))) >> 16;
        self.now.after_millis(u64::from(low) + extra)
    }

    pub(crate) fn has_readings(&self) -> bool {
        !self.queue.positions().is_empty()
    }
}
