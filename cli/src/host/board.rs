//! What a simulated node keeps through a restart.

use anyhow::Result;
use fyber_node::update::{Firmware, Slots, Updatable, Updater, Verified, WRITE_SIZE, buffer_size};
use fyber_node::{ItemKey, Storage, StorageError};

use super::Memory;

const PAGE: u32 = 4096;

pub(crate) enum Board {
    Plain(Memory),
    Updatable(Box<Updatable<Memory, Slot, Vec<u8>>>),
}

impl Board {
    /// Without `firmware` it takes no updates, and needs no memory for them.
    pub(crate) fn new(items: Memory, firmware: Option<Firmware>) -> Result<Self> {
        let Some(firmware) = firmware else { return Ok(Self::Plain(items)) };
        let buffer = vec![0; buffer_size(firmware.keys)];
        Ok(Self::Updatable(Box::new(Updatable::new(items, firmware, Slot::default(), buffer)?)))
    }

    pub(crate) fn into_items(self) -> Memory {
        match self {
            Self::Plain(items) => items,
            Self::Updatable(board) => board.into_parts().0,
        }
    }

    fn storage(&mut self) -> &mut dyn Storage {
        match self {
            Self::Plain(items) => items,
            Self::Updatable(board) => &mut **board,
        }
    }
}

impl Storage for Board {
    fn read(&mut self, key: ItemKey, buffer: &mut [u8]) -> Result<Option<usize>, StorageError> {
        self.storage().read(key, buffer)
    }

    fn write(&mut self, key: ItemKey, value: &[u8]) -> Result<(), StorageError> {
        self.storage().write(key, value)
    }

    fn updater(&mut self) -> Option<Updater<'_>> {
        self.storage().updater()
    }
}

/// Takes memory only for the pages that a download has reached.
#[derive(Default)]
pub(crate) struct Slot(Vec<u8>);

impl Slot {
    fn bytes(&mut self, offset: u32, length: usize) -> Result<&mut [u8], StorageError> {
        self.0.get_mut(offset as usize..offset as usize + length).ok_or(StorageError::Failed)
    }
}

impl Slots for Slot {
    fn capacity(&self) -> u32 {
        256 * PAGE
    }

    fn page_size(&self) -> u32 {
        PAGE
    }

    /// These nodes have no image to patch, so that each download is as long as it can be.
    fn read_running(&mut self, _: u32, _: &mut [u8]) -> Result<(), StorageError> {
        Err(StorageError::Failed)
    }

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        self.bytes(offset, bytes.len()).map(|held| bytes.copy_from_slice(held))
    }

    fn erase(&mut self, offset: u32) -> Result<(), StorageError> {
        self.0.resize(self.0.len().max((offset + PAGE) as usize), 0);
        self.bytes(offset, PAGE as usize).map(|page| page.fill(0xff))
    }

    fn write(&mut self, offset: u32, bytes: &[u8; WRITE_SIZE]) -> Result<(), StorageError> {
        self.bytes(offset, WRITE_SIZE).map(|held| held.copy_from_slice(bytes))
    }

    /// Its owner restarts the node as the new firmware, and no code is run.
    fn install(&mut self, _: Verified<'_>) -> Result<(), StorageError> {
        Ok(())
    }
}
