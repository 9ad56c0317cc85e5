//! What an image says of itself, so that the floor for updates does not rest on stored state.
//!
//! The layout is the magic 16, le64 sequence, le32 size, and then board 32 and version 32, each
//! filled up with zeros. The magic's last byte is the format.

use super::MAX_BOARD;
use crate::MAX_FIRMWARE;
use crate::wire::Reader;

/// The signer finds the stamp by these bytes, so an image must hold them only once.
pub const STAMP_MAGIC: [u8; 16] = *b"\xf7\x1cfyber stamp\xa5\x9e\x01";
/// The bytes in a stamp.
pub const STAMP_SIZE: usize = STAMP_MAGIC.len() + 8 + 4 + MAX_BOARD + MAX_FIRMWARE;

/// The part of a manifest that `fyber update sign` writes into the image itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp<'a> {
    /// The hardware that the image is for.
    pub board: &'a str,
    /// The image's name for people.
    pub version: &'a str,
    /// It is 0 in an image that has not been signed.
    pub sequence: u64,
    /// The image's length, or 0 if it has not been signed.
    pub size: u32,
}

impl<'a> Stamp<'a> {
    /// The stamp that firmware is built with.
    pub const fn unsigned(board: &'a str, version: &'a str) -> Self {
        Self { board, version, sequence: 0, size: 0 }
    }

    /// The stamp as it lies in an image.
    ///
    /// # Panics
    ///
    /// If the board or the version has more than 32 bytes. In a `static`, that fails the build.
    pub const fn to_bytes(&self) -> [u8; STAMP_SIZE] {
        /// Fills the front of a field, and returns what follows the field.
        const fn put<'b>(out: &'b mut [u8], size: usize, bytes: &[u8]) -> &'b mut [u8] {
            assert!(bytes.len() <= size, "a board or a version has at most 32 bytes");
            out.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
            out.split_at_mut(size).1
        }
        let mut stamp = [0; STAMP_SIZE];
        let out = put(&mut stamp, STAMP_MAGIC.len(), &STAMP_MAGIC);
        let out = put(out, 8, &self.sequence.to_le_bytes());
        let out = put(out, 4, &self.size.to_le_bytes());
        let out = put(out, MAX_BOARD, self.board.as_bytes());
        put(out, MAX_FIRMWARE, self.version.as_bytes());
        stamp
    }

    /// Reads a stamp. It does not compare the magic, since firmware would then hold that twice.
    pub fn parse(bytes: &'a [u8; STAMP_SIZE]) -> Option<Self> {
        let text = |field: &'a [u8]| str::from_utf8(field.split(|&byte| byte == 0).next()?).ok();
        let mut fields = Reader(&bytes[STAMP_MAGIC.len()..]);
        let sequence = u64::from_le_bytes(fields.array().ok()?);
        let size = u32::from_le_bytes(fields.array().ok()?);
        let (board, version) = fields.0.split_at_checked(MAX_BOARD)?;
        Some(Self { board: text(board)?, version: text(version)?, sequence, size })
    }
}
