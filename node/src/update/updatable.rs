//! How a node is given what updates need.

use core::fmt;

use fyber_proto::update::{MAX_MANIFEST, SignatureSet};

use super::{Firmware, Slots, WRITE_SIZE};
use crate::{ItemKey, StartError, Storage, StorageError};

/// The bytes of RAM in which a manifest and its signature wait to be verified by one of `keys`:
/// about 2.6, 3.5 or 4.8 KB for ML-DSA-44, 65 or 87.
pub const fn buffer_size(mut keys: &[&[u8]]) -> usize {
    let mut longest = 0;
    while let [key, rest @ ..] = keys {
        if let Some(set) = SignatureSet::of_public_key(key.len())
            && set.signature_size() > longest
        {
            longest = set.signature_size();
        }
        keys = rest;
    }
    MAX_MANIFEST + longest
}

/// A node's storage, together with what it needs for updates. Give the node this in its place.
pub struct Updatable<S, L, B> {
    storage: S,
    firmware: Firmware,
    slots: L,
    buffer: B,
}

impl<S: Storage, L: Slots, B: AsMut<[u8]>> Updatable<S, L, B> {
    /// `buffer` needs [`buffer_size`] bytes. On a small device, make it a reference to a static.
    pub fn new(
        storage: S,
        firmware: Firmware,
        slots: L,
        mut buffer: B,
    ) -> Result<Self, StartError> {
        firmware.check().map_err(StartError::Settings)?;
        if buffer.as_mut().len() < buffer_size(firmware.keys) {
            return Err(StartError::Settings("the buffer for updates is too short for the keys"));
        }
        let page = slots.page_size();
        if page == 0 || !page.is_multiple_of(WRITE_SIZE as u32) {
            return Err(StartError::Settings("a page of the slot must be a multiple of 32 bytes"));
        }
        Ok(Self { storage, firmware, slots, buffer })
    }

    /// Takes it apart again.
    pub fn into_parts(self) -> (S, L) {
        (self.storage, self.slots)
    }
}

impl<S: Storage, L: Slots, B: AsMut<[u8]>> Storage for Updatable<S, L, B> {
    fn read(&mut self, key: ItemKey, buffer: &mut [u8]) -> Result<Option<usize>, StorageError> {
        self.storage.read(key, buffer)
    }

    fn write(&mut self, key: ItemKey, value: &[u8]) -> Result<(), StorageError> {
        self.storage.write(key, value)
    }

    fn updater(&mut self) -> Option<Updater<'_>> {
        let Self { firmware, slots, buffer, .. } = self;
        Some(Updater { firmware, slots, buffer: buffer.as_mut() })
    }
}

impl<S, L, B> fmt::Debug for Updatable<S, L, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Firmware { board, sequence, .. } = &self.firmware;
        let mut fields = f.debug_struct("Updatable");
        fields.field("board", board).field("sequence", sequence).finish_non_exhaustive()
    }
}

/// The parts of an [`Updatable`], without their types.
pub struct Updater<'a> {
    pub(crate) firmware: &'a Firmware,
    pub(crate) slots: &'a mut dyn Slots,
    pub(crate) buffer: &'a mut [u8],
}
