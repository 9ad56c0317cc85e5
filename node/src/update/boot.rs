//! Slots that embassy-boot swaps.

use core::fmt;

use embassy_boot::{AlignedBuffer, BlockingFirmwareState, FirmwareUpdaterError, State};
use embedded_storage::nor_flash::{NorFlash, ReadNorFlash};

use super::{Slots, Verified, WRITE_SIZE};
use crate::StorageError;

/// The three partitions of an embassy-boot bootloader, which must be built without its own
/// verification. The first two must be readable by single bytes.
///
/// It writes the slot itself, since embassy-boot's updater would erase a sector again to go on with
/// it after a restart.
pub struct BootSlots<A, D, S> {
    active: A,
    dfu: D,
    state: S,
}

impl<A: ReadNorFlash, D: NorFlash, S: NorFlash> BootSlots<A, D, S> {
    /// Each argument is a whole partition, as the bootloader has it.
    pub fn new(active: A, dfu: D, state: S) -> Self {
        const {
            assert!(A::READ_SIZE == 1 && D::READ_SIZE == 1);
            assert!(WRITE_SIZE.is_multiple_of(D::WRITE_SIZE) && S::WRITE_SIZE <= WRITE_SIZE);
        }
        Self { active, dfu, state }
    }

    fn with_state<T>(
        &mut self,
        job: impl FnOnce(&mut BlockingFirmwareState<'_, &mut S>) -> Result<T, FirmwareUpdaterError>,
    ) -> Result<T, StorageError> {
        let mut word = AlignedBuffer([0; WRITE_SIZE]);
        let mut state = BlockingFirmwareState::new(&mut self.state, &mut word.0[..S::WRITE_SIZE]);
        job(&mut state).map_err(failed)
    }

    /// Whether the next restart swaps the images, one way or the other.
    fn will_swap(&mut self) -> Result<bool, StorageError> {
        Ok(self.with_state(|state| state.get_state())? == State::Swap)
    }
}

fn failed<E>(_: E) -> StorageError {
    StorageError::Failed
}

impl<A: ReadNorFlash, D: NorFlash, S: NorFlash> Slots for BootSlots<A, D, S> {
    fn capacity(&self) -> u32 {
        self.active.capacity().min(self.dfu.capacity()) as u32
    }

    fn page_size(&self) -> u32 {
        D::ERASE_SIZE as u32
    }

    fn read_running(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        self.active.read(offset, bytes).map_err(failed)
    }

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        self.dfu.read(offset, bytes).map_err(failed)
    }

    fn erase(&mut self, offset: u32) -> Result<(), StorageError> {
        // SECURITY: A mark may have been written although its write failed. The bootloader would
        // then run whatever came into the slot, unverified.
        if self.will_swap()? {
            return Err(StorageError::Failed);
        }
        self.dfu.erase(offset, offset + self.page_size()).map_err(failed)
    }

    fn write(&mut self, offset: u32, bytes: &[u8; WRITE_SIZE]) -> Result<(), StorageError> {
        self.dfu.write(offset, &AlignedBuffer(*bytes).0).map_err(failed)
    }

    fn install(&mut self, _: Verified<'_>) -> Result<(), StorageError> {
        self.with_state(|state| state.mark_updated())
    }

    fn is_on_trial(&mut self) -> Result<bool, StorageError> {
        self.will_swap()
    }

    fn confirm(&mut self) -> Result<(), StorageError> {
        self.with_state(|state| state.mark_booted())
    }
}

impl<A, D, S> fmt::Debug for BootSlots<A, D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BootSlots").finish_non_exhaustive()
    }
}
