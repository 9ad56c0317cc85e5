//! Firmware that takes updates, which the first release's cannot.

use fyber_node::update::{Firmware, Slots, Updatable, Verified, WRITE_SIZE, buffer_size};
use fyber_node::{Storage, StorageError};

pub(crate) type WithSlots<S> = Updatable<S, NoRoom, Vec<u8>>;

/// No gateway here has an image, so the key signs nothing.
const KEYS: &[&[u8]] = &[&[0; 1312]];

pub(crate) fn with_slots<S: Storage>(storage: S, is_on_trial: bool) -> WithSlots<S> {
    let (firmware, buffer) = (Firmware::new("peer", 1, 0, KEYS), vec![0; buffer_size(KEYS)]);
    Updatable::new(storage, firmware, NoRoom { is_on_trial }, buffer).unwrap()
}

/// Slots that no image fits.
pub(crate) struct NoRoom {
    is_on_trial: bool,
}

impl Slots for NoRoom {
    fn capacity(&self) -> u32 {
        0
    }

    fn page_size(&self) -> u32 {
        4096
    }

    fn read_running(&mut self, _: u32, _: &mut [u8]) -> Result<(), StorageError> {
        Err(StorageError::Failed)
    }

    fn read(&mut self, _: u32, _: &mut [u8]) -> Result<(), StorageError> {
        Err(StorageError::Failed)
    }

    fn erase(&mut self, _: u32) -> Result<(), StorageError> {
        Err(StorageError::Failed)
    }

    fn write(&mut self, _: u32, _: &[u8; WRITE_SIZE]) -> Result<(), StorageError> {
        Err(StorageError::Failed)
    }

    fn install(&mut self, _: Verified<'_>) -> Result<(), StorageError> {
        Err(StorageError::Failed)
    }

    fn is_on_trial(&mut self) -> Result<bool, StorageError> {
        Ok(self.is_on_trial)
    }
}
