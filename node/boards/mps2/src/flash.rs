//! Files of the host's as flash, by semihosting, with the nRF52840's word and page.

use core::ffi::CStr;
use core::ops::Range;

use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};
use semihosting::fs::File;
use semihosting::io::{Read, Seek, SeekFrom, Write};

use crate::cut::{Change, Cut};

/// A file as flash. With `CAN_CUT`, a test can have the power fail in an erase or a write.
pub struct HostFile<const CAN_CUT: bool> {
    file: File,
    size: u32,
    cut: Option<Cut>,
}

/// The file `flash.bin`, for the node's state and queue.
pub type HostFlash = HostFile<false>;
/// The file `slots.bin`, for the bootloader's slots.
pub type HostSlots = HostFile<true>;

impl<const CAN_CUT: bool> HostFile<CAN_CUT> {
    const NAME: &CStr = if CAN_CUT { c"slots.bin" } else { c"flash.bin" };

    /// Opens the file, or makes it with `size` erased bytes.
    pub fn open(size: u32) -> Self {
        if let Ok(file) = File::options().read(true).write(true).open(Self::NAME) {
            return Self { file, size, cut: CAN_CUT.then(Cut::planned).flatten() };
        }
        let created =
            File::create(Self::NAME).map(|file| Self { file, size, cut: None }.blank(0, size));
        assert!(matches!(created, Ok(Ok(()))), "cannot create the file of the flash");
        Self::open(size)
    }

    fn at(&mut self, offset: u32) -> Result<&mut File, NorFlashErrorKind> {
        self.file.seek(SeekFrom::Start(offset.into())).map_err(|_| NorFlashErrorKind::Other)?;
        Ok(&mut self.file)
    }

    fn put(&mut self, offset: u32, bytes: &[u8]) -> Result<(), NorFlashErrorKind> {
        self.at(offset)?.write_all(bytes).map_err(|_| NorFlashErrorKind::Other)
    }

    fn blank(&mut self, from: u32, to: u32) -> Result<(), NorFlashErrorKind> {
        (from..to).step_by(64).try_for_each(|offset| self.put(offset, &[0xff; 64]))
    }

    fn cut_within(&self, change: Change, addresses: Range<u32>) -> Option<u32> {
        self.cut.filter(|_| CAN_CUT)?.within(change, addresses)
    }
}

impl<const CAN_CUT: bool> ErrorType for HostFile<CAN_CUT> {
    type Error = NorFlashErrorKind;
}

impl<const CAN_CUT: bool> ReadNorFlash for HostFile<CAN_CUT> {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        check_read(self, offset, bytes.len())?;
        self.at(offset)?.read_exact(bytes).map_err(|_| NorFlashErrorKind::Other)
    }

    fn capacity(&self) -> usize {
        self.size as usize
    }
}

impl<const CAN_CUT: bool> NorFlash for HostFile<CAN_CUT> {
    const WRITE_SIZE: usize = 4;
    const ERASE_SIZE: usize = 4096;

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        check_write(self, offset, bytes.len())?;
        if let Some(end) = self.cut_within(Change::Write, offset..offset + bytes.len() as u32) {
            self.put(offset, &bytes[..(end - offset) as usize])?;
            Cut::happen();
        }
        self.put(offset, bytes)
    }

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        check_erase(self, from, to)?;
        if let Some(end) = self.cut_within(Change::Erase, from..to) {
            self.blank(from, end)?;
            Cut::happen();
        }
        self.blank(from, to)
    }
}
