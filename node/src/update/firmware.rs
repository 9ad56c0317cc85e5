//! The firmware that runs, and which images may replace it.

use core::time::Duration;

use fyber_proto::is_label;
use fyber_proto::update::{MAX_BOARD, Manifest, SignatureSet};

use super::{Reason, Stamp};

/// What the running firmware knows of itself. None of it may come from stored state, which can be
/// lost: the sequence is the floor that keeps old images out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Firmware {
    /// The board that an image must be signed for; at most 32 bytes.
    pub board: &'static str,
    /// An image must have a higher sequence than this.
    pub sequence: u64,
    /// The length of the running image, which patches start from. With 0, images come whole.
    pub size: u32,
    /// If there is one, an image must be linked for this address, and must have a stamp.
    pub address: Option<u32>,
    /// ML-DSA public keys, encoded as in FIPS 204. Any one may sign an update. Give a device that
    /// is out of reach at least two, so that a key which is lost can be replaced.
    pub keys: &'static [&'static [u8]],
    /// How long this firmware may take, when it is new, to reach a gateway and to be approved; half
    /// an hour by default.
    pub trial: Duration,
}

impl Firmware {
    /// Firmware that is a file as it is, and whose installer keeps its sequence safe.
    pub const fn new(
        board: &'static str,
        sequence: u64,
        size: u32,
        keys: &'static [&'static [u8]],
    ) -> Self {
        Self { board, sequence, size, address: None, keys, trial: Duration::from_secs(30 * 60) }
    }

    /// Firmware that runs from `address`, and carries `stamp` in its image.
    pub const fn stamped(
        stamp: Stamp<'static>,
        address: u32,
        keys: &'static [&'static [u8]],
    ) -> Self {
        Self { address: Some(address), ..Self::new(stamp.board, stamp.sequence, stamp.size, keys) }
    }

    /// Names the first field that is out of range.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let is_key = |key: &&[u8]| SignatureSet::of_public_key(key.len()).is_some();
        if self.board.is_empty() || !is_label(self.board, MAX_BOARD) {
            Err("the board must have 1 to 32 bytes and no control characters")
        } else if self.keys.is_empty() || !self.keys.iter().all(is_key) {
            Err("updates need keys, and each must be a public key of ML-DSA")
        } else {
            Ok(())
        }
    }

    /// Checks that an image may replace this firmware, by way of a slot of `capacity` bytes.
    pub(super) fn admit(&self, manifest: &Manifest<'_>, capacity: u32) -> Result<(), Reason> {
        // SECURITY: The node refuses another board's image.
        if manifest.board != self.board {
            return Err(Reason::WrongBoard);
        }
        // SECURITY: The node refuses an image that is not newer, which may have a known flaw.
        if manifest.sequence <= self.sequence {
            return Err(Reason::NotNewer);
        }
        // SECURITY: The node refuses an image that does not fit.
        if manifest.size > capacity {
            return Err(Reason::TooLarge);
        }
        let Some(address) = self.address else { return Ok(()) };
        // SECURITY: An image that lacks its own sequence would lower the floor.
        // [deleted: manifest.placement]
        let stamped = manifest.placement.filter(|placement| placement.is_stamped);
        // SECURITY: The node refuses an image that is linked for another address.
        if stamped.ok_or(Reason::NotStamped)?.address != address {
            return Err(Reason::WrongAddress);
        }
        Ok(())
    }
}
