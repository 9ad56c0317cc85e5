//! Where images lie, and how one comes to run.

use crate::StorageError;

/// The bytes in each [`Slots::write`].
pub const WRITE_SIZE: usize = fyber_proto::update::patch::WORD;

/// An image at the front of the slot, which has just been read back and found as it was signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified<'a> {
    /// Its name for people.
    pub version: &'a str,
    /// Its sequence.
    pub sequence: u64,
    /// Its length in bytes.
    pub size: u32,
}

/// The running image, a slot for the next, and the bootloader or installer that swaps them.
///
/// The slot behaves as NOR flash. The node erases each page before it writes there, writes no place
/// twice, and leaves out what is all `0xff`. Offsets count from the start of an image. Reads have
/// any offset and length.
pub trait Slots {
    /// The length of the largest image that can be installed: a multiple of the page size.
    fn capacity(&self) -> u32;

    /// The bytes that one [`erase`](Self::erase) clears: a multiple of [`WRITE_SIZE`].
    fn page_size(&self) -> u32;

    /// Reads from the running image.
    fn read_running(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError>;

    /// Reads from the slot. It may fail where the power has cut a write short.
    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError>;

    /// Fills the slot's page at `offset` with `0xff`.
    fn erase(&mut self, offset: u32) -> Result<(), StorageError>;

    /// Writes to the slot, at a multiple of [`WRITE_SIZE`].
    fn write(&mut self, offset: u32, bytes: &[u8; WRITE_SIZE]) -> Result<(), StorageError>;

    /// Makes the erases and writes so far durable, if they are not at once.
    fn flush(&mut self) -> Result<(), StorageError> {
        Ok(())
    }

    /// Has the image in the slot run from the next restart on.
    fn install(&mut self, image: Verified<'_>) -> Result<(), StorageError>;

    /// Whether a restart would bring back the firmware before this one. An installer that cannot
    /// revert has no trials. After an error here, the node takes no part in updates until it
    /// restarts.
    fn is_on_trial(&mut self) -> Result<bool, StorageError> {
        Ok(false)
    }

    /// Ends the trial, so that the running firmware stays.
    fn confirm(&mut self) -> Result<(), StorageError> {
        Ok(())
    }
}
