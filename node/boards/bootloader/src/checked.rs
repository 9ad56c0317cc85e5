//! Flash that feeds the watchdog, and reads back what it writes.

use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashError, NorFlashErrorKind, ReadNorFlash,
};

use crate::Watchdog;

const ERASED: u8 = 0xff;
/// The most bytes that are written at once.
pub const CHUNK: usize = 256;

pub struct Checked<'a, F, W>(pub F, pub &'a W);

impl<F, W> ErrorType for Checked<'_, F, W> {
    type Error = NorFlashErrorKind;
}

impl<F: ReadNorFlash, W: Watchdog> ReadNorFlash for Checked<'_, F, W> {
    const READ_SIZE: usize = F::READ_SIZE;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        self.1.feed();
        self.0.read(offset, bytes).map_err(|error| error.kind())
    }

    fn capacity(&self) -> usize {
        self.0.capacity()
    }
}

impl<F: NorFlash, W: Watchdog> NorFlash for Checked<'_, F, W> {
    const WRITE_SIZE: usize = F::WRITE_SIZE;
    const ERASE_SIZE: usize = F::ERASE_SIZE;

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        // Half of a slot is usually blank, and need not be written.
        if bytes.iter().any(|&byte| byte != ERASED) {
            self.0.write(offset, bytes).map_err(|error| error.kind())?;
        }
        // The nRF's controller reports no errors, and a bad copy would be the only one of its page.
        let mut found = [0; CHUNK];
        let found = found.get_mut(..bytes.len()).ok_or(NorFlashErrorKind::OutOfBounds)?;
        self.read(offset, found)?;
        if found == bytes { Ok(()) } else { Err(NorFlashErrorKind::Other) }
    }

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        self.1.feed();
        self.0.erase(from, to).map_err(|error| error.kind())
    }
}
