//! What the application lends to the state machine for the length of one call.

use fyber_proto::hash::Generator;
use fyber_proto::{Credential, Instant, Secret};

use crate::{Queue, Storage};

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

pub(crate) struct Context<'a> {
    pub(crate) now: Instant,
    pub(crate) credential: Credential<&'a [u8]>,
    pub(crate) storage: &'a mut dyn Storage,
    pub(crate) queue: &'a mut dyn Queue,
    pub(crate) entropy: &'a mut dyn Entropy,
    pub(crate) generator: &'a mut Generator,
}

impl Context<'_> {
    fn draw(&mut self, out: &mut [u8]) {
        let fresh = Secret::filled(|bytes| self.entropy.fill(bytes));
        self.generator.draw(fresh.expose(), out);
    }

    pub(crate) fn secret(&mut self) -> Secret {
        Secret::filled(|bytes| self.draw(bytes))
    }

    pub(crate) fn random<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.draw(&mut bytes);
        bytes
    }

    /// A moment between `low` and `high` milliseconds from now. Spares the hardware generator,
    /// which is slow and hungry on some chips.
    pub(crate) fn sometime(&mut self, low: u32, high: u32) -> Instant {
        let mut bytes = [0; 2];
        self.generator.draw(&[], &mut bytes);
        let extra = (u64::from(high - low) * u64::from(u16::from_le_bytes(bytes))) >> 16;
        self.now.after_millis(u64::from(low) + extra)
    }

    pub(crate) fn has_readings(&self) -> bool {
        !self.queue.positions().is_empty()
    }
}
