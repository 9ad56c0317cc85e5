//! A flash in RAM that loses power on request, for tests and simulations. It needs `std`.

extern crate std;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::vec;
use std::vec::Vec;

use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};

/// What becomes of a word whose write or erase is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tear {
    /// Some of its bits have changed and some have not.
    Garbled,
    /// Reading it fails until its page is erased, as with ECC.
    Unreadable,
}

/// A NOR flash with words of `WORD` bytes and pages of `PAGE`. Clones are handles to one chip.
///
/// # Panics
///
/// When a word is written twice between erases, unless that is [allowed](Self::allow_rewrites).
#[derive(Clone, Debug)]
pub struct RamFlash<const WORD: usize = 8, const PAGE: usize = 4096>(Arc<Mutex<Chip>>);

#[derive(Clone, Debug)]
struct Chip {
    bytes: Vec<u8>,
    written: Vec<bool>,
    unreadable: BTreeSet<usize>,
    /// The words that [`RamFlash::allow_rewrites`] has named.
    rewritable: Range<usize>,
    erases: Vec<u32>,
    tear: Tear,
    changed: u64,
    cut_at: Option<u64>,
    powered: bool,
}

impl Chip {
    /// How many of `wanted` bytes are changed before the power fails.
    fn spend(&mut self, wanted: usize) -> usize {
        let left = self.cut_at.map_or(u64::MAX, |at| at - self.changed);
        let done = left.min(wanted as u64) as usize;
        self.changed += done as u64;
        self.powered = done == wanted;
        done
    }

    /// Bits that differ from cut to cut and from byte to byte, but not from run to run.
    fn noise(&self, address: usize) -> u8 {
        let mixed = (self.changed << 20 ^ address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 56) as u8
    }

    fn tear(&mut self, word: usize) {
        if self.tear == Tear::Unreadable && !self.rewritable.contains(&word) {
            self.unreadable.insert(word);
        }
    }
}

impl<const WORD: usize, const PAGE: usize> RamFlash<WORD, PAGE> {
    /// An erased chip.
    pub fn new(pages: usize, tear: Tear) -> Self {
        Self(Arc::new(Mutex::new(Chip {
            bytes: vec![0xff; pages * PAGE],
            written: vec![false; pages * PAGE / WORD],
            unreadable: BTreeSet::new(),
            rewritable: 0..0,
            erases: vec![0; pages],
            tear,
            changed: 0,
            cut_at: None,
            powered: true,
        })))
    }

    /// A separate chip in the same state.
    pub fn snapshot(&self) -> Self {
        Self(Arc::new(Mutex::new(self.chip().clone())))
    }

    /// Makes this one range like flash without ECC, as a bootloader's state needs: a word may be
    /// written again, and a cut leaves it readable.
    pub fn allow_rewrites(&self, range: Range<u32>) {
        self.chip().rewritable = range.start as usize / WORD..range.end as usize / WORD;
    }

    /// Lets `bytes` more be written or erased, and tears the next. Every call fails after that.
    pub fn cut_power_after(&self, bytes: u64) {
        let mut chip = self.chip();
        chip.cut_at = Some(chip.changed.saturating_add(bytes));
    }

    /// Whether no cut has happened since power was last restored.
    pub fn is_powered(&self) -> bool {
        self.chip().powered
    }

    /// Ends a cut, or calls off one that is still to come.
    pub fn restore_power(&self) {
        let mut chip = self.chip();
        (chip.cut_at, chip.powered) = (None, true);
    }

    /// Inverts the bits of `mask` in one byte, as age might.
    pub fn decay(&self, address: u32, mask: u8) {
        self.chip().bytes[address as usize] ^= mask;
    }

    /// Bytes written or erased so far.
    pub fn bytes_changed(&self) -> u64 {
        self.chip().changed
    }

    /// How often each page has been erased.
    pub fn erase_counts(&self) -> Vec<u32> {
        self.chip().erases.clone()
    }

    fn chip(&self) -> MutexGuard<'_, Chip> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn powered_chip(&self) -> Result<MutexGuard<'_, Chip>, NorFlashErrorKind> {
        Some(self.chip()).filter(|chip| chip.powered).ok_or(NorFlashErrorKind::Other)
    }
}

impl<const WORD: usize, const PAGE: usize> ErrorType for RamFlash<WORD, PAGE> {
    type Error = NorFlashErrorKind;
}

impl<const WORD: usize, const PAGE: usize> ReadNorFlash for RamFlash<WORD, PAGE> {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        check_read(self, offset, bytes.len())?;
        let chip = self.powered_chip()?;
        let (start, end) = (offset as usize, offset as usize + bytes.len());
        if chip.unreadable.range(start / WORD..end.div_ceil(WORD)).next().is_some() {
            return Err(NorFlashErrorKind::Other);
        }
        bytes.copy_from_slice(&chip.bytes[start..end]);
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.chip().bytes.len()
    }
}

impl<const WORD: usize, const PAGE: usize> NorFlash for RamFlash<WORD, PAGE> {
    const WRITE_SIZE: usize = WORD;
    const ERASE_SIZE: usize = PAGE;

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        check_write(self, offset, bytes.len())?;
        let mut chip = self.powered_chip()?;
        for (bytes, word) in bytes.chunks(WORD).zip(offset as usize / WORD..) {
            let is_free = !chip.written[word] || chip.rewritable.contains(&word);
            assert!(is_free, "the word at {:#x} is written twice", word * WORD);
            let done = chip.spend(WORD);
            for (index, byte) in bytes.iter().enumerate() {
                let address = word * WORD + index;
                chip.bytes[address] &=
                    if index < done { *byte } else { byte | chip.noise(address) };
            }
            if done < WORD {
                chip.tear(word);
                // If no bit has changed, the word is as good as erased.
                let blank = chip.bytes[word * WORD..][..WORD] == [0xff; WORD];
                chip.written[word] = !blank || chip.tear == Tear::Unreadable;
                return Err(NorFlashErrorKind::Other);
            }
            chip.written[word] = true;
        }
        Ok(())
    }

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        check_erase(self, from, to)?;
        let mut chip = self.powered_chip()?;
        for start in (from as usize..to as usize).step_by(PAGE) {
            chip.erases[start / PAGE] += 1;
            let done = chip.spend(PAGE);
            let words = start / WORD..(start + PAGE) / WORD;
            // A page needs a whole erase before it may be written, however blank it looks.
            chip.written[words.clone()].fill(done < PAGE);
            if done == PAGE {
                chip.bytes[start..][..PAGE].fill(0xff);
                chip.unreadable.retain(|word| !words.contains(word));
                continue;
            }
            // Nothing is promised of a cut erase: it may have gone from either end, or all over.
            for index in 0..PAGE {
                let address = start + index;
                let raised = match done % 3 {
                    0 if index < done => 0xff,
                    1 if PAGE - index <= done => 0xff,
                    2 if usize::from(chip.noise(address + PAGE)) * PAGE < done * 256 => {
                        chip.tear(address / WORD);
                        chip.noise(address)
                    }
                    _ => 0,
                };
                chip.bytes[address] |= raised;
            }
            chip.tear((start + done) / WORD);
            return Err(NorFlashErrorKind::Other);
        }
        Ok(())
    }
}
