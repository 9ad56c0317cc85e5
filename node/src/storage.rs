//! What a node must remember through a power cut, as a handful of small items.

use fyber_proto::Suite;

/// Names one stored item. Keys are stable: they are part of the flash format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ItemKey(u8);

impl ItemKey {
    /// The boot counter and the numbering of queued readings: under 64 bytes, written at each
    /// boot, and once a session if the queue is durable. The dates of a backlog can add 80 bytes.
    pub(crate) const BOOT: Self = Self(0);
    /// The ticket: under 128 bytes, written at each Full and Rekey, and once more after a Full.
    pub(crate) const TICKET: Self = Self(1);
    /// The last command and its result: under 160 bytes, written twice for each command.
    pub(crate) const COMMAND: Self = Self(2);
    /// The causes of resets that the gateway has yet to hear: under 128 bytes, and mostly under 16.
    /// It is written twice for each boot that names its cause.
    pub(crate) const RESETS: Self = Self(3);
    /// An update and its attempts: under 160 bytes, written at each step and for each KB downloaded.
    #[cfg(feature = "updates")]
    pub(crate) const UPDATE: Self = Self(4);

    /// One of the operator's settings: under 256 bytes, written when it changes or is rejected.
    #[cfg(feature = "settings")]
    pub(crate) fn setting(slot: u8) -> Self {
        const { assert!(0x08 + fyber_proto::MAX_SETTINGS <= 0x20) };
        Self(0x08 + slot)
    }

    /// Which keys a suite uses: under 128 bytes, written only when keys change.
    pub(crate) fn suite_keys(suite: Suite) -> Self {
        Self(0x20 + suite.id())
    }

    /// One of two places for a gateway key: the key and 16 bytes, written only when keys change.
    pub(crate) fn gateway_key(suite: Suite, second: bool) -> Self {
        Self(if second { 0x60 } else { 0x40 } + suite.id())
    }

    #[cfg(feature = "async-flash")]
    pub(crate) fn from_byte(byte: u8) -> Self {
        Self(byte)
    }

    /// The key as one byte, below 0x80.
    pub fn to_byte(self) -> u8 {
        self.0
    }
}

/// Why storage or a durable queue failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StorageError {
    /// There is no room.
    #[error("the node's storage is full")]
    Full,
    /// The medium reported an error.
    #[error("the node's storage failed")]
    Failed,
    /// What was read back is not what was written.
    #[error("the node's stored state is damaged")]
    Damaged,
    /// Newer software wrote it. It is left untouched.
    #[error("the node's stored state has a newer format than this software reads")]
    NewerFormat,
}

/// A small key-value store that survives power cuts.
pub trait Storage {
    /// Reads the newest value of `key` into the front of `buffer`, and returns its length.
    fn read(&mut self, key: ItemKey, buffer: &mut [u8]) -> Result<Option<usize>, StorageError>;

    /// Replaces the value of `key`. It is durable once this returns; if power fails before that,
    /// the key has either its old value or the new one, and other keys are unharmed. An empty
    /// value stands for a removed one.
    fn write(&mut self, key: ItemKey, value: &[u8]) -> Result<(), StorageError>;

    /// How the node finds the slots in an [`Updatable`](crate::update::Updatable).
    #[cfg(feature = "updates")]
    #[doc(hidden)]
    fn updater(&mut self) -> Option<crate::update::Updater<'_>> {
        None
    }
}
