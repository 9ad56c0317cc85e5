//! Firmware updates: what is signed, what an image says of itself, what a node reports, and how an
//! image travels. `docs/protocol.md` has the layouts.

mod manifest;
pub mod patch;
mod report;
mod stamp;

pub use fyber_kem::mldsa::{Set as SignatureSet, Shake256 as ImageHasher};

pub use self::manifest::{
    BadManifest, CONTEXT, ContentId, MAX_BOARD, MAX_MANIFEST, Manifest, ManifestId, Placement,
};
pub use self::report::{Consent, Part, Progress, Reason, Report};
pub use self::stamp::{STAMP_MAGIC, STAMP_SIZE, Stamp};

/// Whether `signature` is that of an encoded manifest, by the owner of `public_key`.
pub fn verify(public_key: &[u8], manifest: &[u8], signature: &[u8]) -> bool {
    fyber_kem::mldsa::verify(public_key, CONTEXT, &[manifest], signature)
}
