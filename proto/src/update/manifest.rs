//! The signed description of an image.

use serde::{Deserialize, Serialize};

use super::ImageHasher;
use crate::wire::{NoRoom, Reader, Writer};
use crate::{MAX_FIRMWARE, is_label};

/// The context string of FIPS 204, which keeps these signatures from meaning anything else.
pub const CONTEXT: &[u8] = b"fyber firmware manifest";
/// The most bytes in the name of a board.
pub const MAX_BOARD: usize = 32;
/// The most bytes in a manifest, with room for later fields.
pub const MAX_MANIFEST: usize = 192;

const FORMAT: u8 = 1;

/// What the signature of a package covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest<'a> {
    /// The hardware that the image is for.
    pub board: &'a str,
    /// The image's name for people.
    pub version: &'a str,
    /// A node takes only an image whose sequence is above its own.
    pub sequence: u64,
    /// The image's length in bytes.
    pub size: u32,
    /// The first 32 bytes of the image's SHAKE256.
    pub hash: [u8; 32],
    /// `None` for a file that was signed as it is.
    pub placement: Option<Placement>,
}

/// What the signer knows of an image that came with addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// The address of its first byte.
    pub address: u32,
    /// Whether it has a [`Stamp`](super::Stamp), which then agrees with the manifest.
    pub is_stamped: bool,
}

/// Why bytes are no manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadManifest {
    /// Its first byte names another format.
    #[error("the manifest has a format that this software does not read")]
    Format,
    /// It is cut short, or too long.
    #[error("the manifest is malformed")]
    Malformed,
    /// The board's name breaks its rule.
    #[error("the board must have 1 to 32 bytes and no control characters")]
    Board,
    /// The version breaks its rule.
    #[error("the version must have 1 to 32 bytes and no control characters")]
    Version,
    /// The size is zero.
    #[error("the image is empty")]
    Empty,
}

impl<'a> Manifest<'a> {
    /// Reads a manifest. A later version may add fields at its end, if they are safe to ignore.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BadManifest> {
        let [FORMAT, fields @ ..] = bytes else { return Err(BadManifest::Format) };
        let manifest = Reader(fields).get::<Self>().ok().filter(|_| bytes.len() <= MAX_MANIFEST);
        manifest.ok_or(BadManifest::Malformed).and_then(Self::checked)
    }

    /// The manifest itself, if its fields keep their rules.
    pub fn checked(self) -> Result<Self, BadManifest> {
        let is_name = |text: &str, limit| !text.is_empty() && is_label(text, limit);
        if !is_name(self.board, MAX_BOARD) {
            Err(BadManifest::Board)
        } else if !is_name(self.version, MAX_FIRMWARE) {
            Err(BadManifest::Version)
        } else if self.size == 0 {
            Err(BadManifest::Empty)
        } else {
            Ok(self)
        }
    }

    /// Writes the message that is signed.
    pub fn emit(&self, out: &mut Writer<'_>) -> Result<(), NoRoom> {
        out.put(&(FORMAT, self))
    }
}

/// Names a manifest on the link. Nothing is trusted because of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ManifestId(pub [u8; 8]);

impl ManifestId {
    /// The id of an encoded manifest.
    pub fn of(manifest: &[u8]) -> Self {
        let mut hasher = ImageHasher::new();
        hasher.absorb(manifest);
        Self(ContentId::of(&hasher.finish()).0)
    }
}

/// Names the image that a patch starts from. Nothing is trusted because of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ContentId(pub [u8; 8]);

impl ContentId {
    /// The id of the image with this [`Manifest::hash`].
    pub fn of(&[a, b, c, d, e, f, g, h, ..]: &[u8; 32]) -> Self {
        Self([a, b, c, d, e, f, g, h])
    }
}
