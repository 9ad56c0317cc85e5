//! Writes the blocks of an image into the slot, and reads images back.

use fyber_proto::update::patch::{self, Bounds, Images};
use fyber_proto::update::{ContentId, ImageHasher};
use fyber_proto::wire::Malformed;

use super::saved::Image;
use super::{Reason, Slots, Updater, WRITE_SIZE};
use crate::StorageError;

const BLANK: [u8; WRITE_SIZE] = [0xff; WRITE_SIZE];

/// Why a block was not written.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Setback {
    /// A power cut has torn a word, so the download must go back to the page that starts here.
    Torn { page: u32 },
    /// It must start again.
    Failed(Reason),
}

impl From<Malformed> for Setback {
    fn from(_: Malformed) -> Self {
        Self::Failed(Reason::Damaged)
    }
}

impl From<StorageError> for Setback {
    fn from(_: StorageError) -> Self {
        Self::Failed(Reason::Flash)
    }
}

/// Applies the next block of an image. Returns how many bytes the slot then has.
#[inline(never)]
pub(crate) fn write_block(
    updater: &mut Updater<'_>,
    block: &[u8],
    bounds: Bounds,
) -> Result<u32, Setback> {
    let Bounds { offset, size, .. } = bounds;
    let mut slot = SlotWriter { slots: updater.slots, offset, word: BLANK, filled: 0 };
    patch::apply(block, bounds, &mut slot)?;
    if slot.filled > 0 && slot.offset + slot.filled as u32 == size {
        slot.write_word()?;
    }
    // SECURITY: A gateway cannot keep the node fetching for ever with blocks that give nothing.
    if slot.offset == offset {
        return Err(Malformed.into());
    }
    slot.slots.flush()?;
    Ok(slot.offset.min(size))
}

struct SlotWriter<'a> {
    slots: &'a mut dyn Slots,
    /// Where `word` goes.
    offset: u32,
    word: [u8; WRITE_SIZE],
    filled: usize,
}

impl SlotWriter<'_> {
    /// The word may be there already, if the power failed before the progress was saved.
    fn write_word(&mut self) -> Result<(), Setback> {
        let page = self.offset - self.offset % self.slots.page_size();
        if page == self.offset {
            self.slots.erase(page)?;
        }
        let mut found = BLANK;
        let is_readable = self.slots.read(self.offset, &mut found).is_ok();
        if !is_readable || (found != self.word && found != BLANK) {
            return Err(Setback::Torn { page });
        }
        if found != self.word {
            self.slots.write(self.offset, &self.word)?;
        }
        self.offset = self.offset.saturating_add(WRITE_SIZE as u32);
        (self.word, self.filled) = (BLANK, 0);
        Ok(())
    }
}

impl Images for SlotWriter<'_> {
    type Error = Setback;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Setback> {
        Ok(self.slots.read_running(offset, bytes)?)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Setback> {
        for &byte in bytes {
            self.word[self.filled] = byte;
            self.filled += 1;
            if self.filled == WRITE_SIZE {
                self.write_word()?;
            }
        }
        Ok(())
    }
}

/// Reads the slot back, and checks that it holds the image that was signed.
pub(crate) fn check_slot(updater: &mut Updater<'_>, image: &Image) -> Result<(), Reason> {
    let found = hash(image.size, &mut |offset, bytes| updater.slots.read(offset, bytes));
    // SECURITY: The signature covers the image by its hash, so blocks need no trust.
    if found.or(Err(Reason::Flash))? != image.hash {
        return Err(Reason::Damaged);
    }
    Ok(())
}

/// Names the running image, if a patch can start from it.
pub(crate) fn base(updater: &mut Updater<'_>) -> Option<ContentId> {
    let size = Some(updater.firmware.size).filter(|&size| size > 0)?;
    let found = hash(size, &mut |offset, bytes| updater.slots.read_running(offset, bytes));
    Some(ContentId::of(&found.ok()?))
}

type Read<'a> = dyn FnMut(u32, &mut [u8]) -> Result<(), StorageError> + 'a;

#[inline(never)]
fn hash(size: u32, read: &mut Read<'_>) -> Result<[u8; 32], StorageError> {
    let (mut hasher, mut buffer) = (ImageHasher::new(), [0; 512]);
    for offset in (0..size).step_by(buffer.len()) {
        let length = buffer.len().min((size - offset) as usize);
        read(offset, &mut buffer[..length])?;
        hasher.absorb(&buffer[..length]);
    }
    Ok(hasher.finish())
}
