//! Files of the host's as flash, by semihosting, with the nRF52840's word and page.

use core::ffi::CStr;

use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};
use semihosting::fs::{self, File};
use semihosting::io::{Read, Seek, SeekFrom, Write};

/// A file as flash. With `CAN_CUT`, a test can have the power fail in the middle of an erase.
pub struct HostFile<const CAN_CUT: bool> {
    file: File,
    size: u32,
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
            return Self { file, size };
        }
        let created = File::create(Self::NAME).map(|file| Self { file, size }.blank(0, size));
        assert!(matches!(created, Ok(Ok(()))), "cannot create the file of the flash");
        Self::open(size)
    }

    fn at(&mut self, offset: u32) -> Result<&mut File, NorFlashErrorKind> {
        self.file.seek(SeekFrom::Start(offset.into())).map_err(|_| NorFlashErrorKind::Other)?;
        Ok(&mut self.file)
    }

    fn blank(&mut self, from: u32, to: u32) -> Result<(), NorFlashErrorKind> {
        (from..to).step_by(64).try_for_each(|offset| self.write(offset, &[0xff; 64]))
    }
}

/// The address in the file `cut`, in hexadecimal, at whose erase the power is to fail.
fn planned_cut() -> Option<u32> {
    let mut digits = [0; 8];
    File::open(c"cut").ok()?.read_exact(&mut digits).ok()?;
    u32::from_str_radix(str::from_utf8(&digits).ok()?, 16).ok()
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
        self.at(offset)?.write_all(bytes).map_err(|_| NorFlashErrorKind::Other)
    }

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        check_erase(self, from, to)?;
        if CAN_CUT && let Some(page) = planned_cut().filter(|page| (from..to).contains(page)) {
            self.blank(from, page + Self::ERASE_SIZE as u32 / 2)?;
            let _ = fs::remove_file(c"cut");
            semihosting::process::exit(0);
        }
        self.blank(from, to)
    }
}
