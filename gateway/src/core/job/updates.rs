//! The queries of firmware updates.

use std::net::SocketAddr;

use fyber_proto::update::{Consent, ContentId, ManifestId, Part, Progress};

use crate::core::ids::{DeviceRow, SessionRef};

/// A node's report on its firmware. It marks the device as seen.
#[derive(Debug)]
pub(crate) struct ReportFirmware {
    pub(crate) device: DeviceRow,
    pub(crate) address: SocketAddr,
    pub(crate) board: String,
    pub(crate) sequence: u64,
    pub(crate) consent: Consent,
    pub(crate) progress: Progress,
}

/// Asks whether a device may go on fetching, and renews its place. It marks the device as seen.
///
/// The answer is never [`Instruction::Install`].
#[derive(Debug)]
pub(crate) struct RenewPlace {
    pub(crate) device: DeviceRow,
    pub(crate) address: SocketAddr,
    pub(crate) manifest: ManifestId,
    /// The image that the node says it runs.
    pub(crate) base: Option<ContentId>,
}

/// A call that fetches part of a package.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fetch {
    pub(in crate::core) session: SessionRef,
    pub(in crate::core) call: u8,
    pub(in crate::core) manifest: ManifestId,
    pub(in crate::core) part: Part,
    pub(in crate::core) offset: u32,
    pub(in crate::core) room: u16,
}

impl Fetch {
    pub(in crate::core) fn base(&self) -> Option<ContentId> {
        match self.part {
            Part::Image { base } => base,
            Part::Signature => None,
        }
    }
}

#[cfg(test)]
impl Default for Fetch {
    fn default() -> Self {
        let (session, manifest) = (SessionRef::default(), ManifestId([0; 8]));
        Self { session, call: 0, manifest, part: Part::Signature, offset: 0, room: 0 }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Advice {
    pub(crate) instruction: Instruction,
    /// The device's [`update_waiting`](super::Device::update_waiting) from now on.
    pub(crate) update_waiting: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Instruction {
    Nothing,
    Later { seconds: u32 },
    Download(Box<Grant>),
    Install,
}

/// A place under a rollout's cap, and what the device may fetch with it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    pub(crate) round: u32,
    pub(crate) manifest: Vec<u8>,
    pub(crate) signature: Vec<u8>,
    pub(crate) image: Image,
    /// The image that was named as the base, if it is stored and the device may have that patch.
    pub(crate) base: Option<Image>,
}

/// An image in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Image {
    pub(crate) id: ManifestId,
    pub(crate) size: u32,
    pub(crate) hash: [u8; 32],
}

#[cfg(test)]
impl Default for Image {
    fn default() -> Self {
        Self { id: ManifestId([0; 8]), size: 0, hash: [0; 32] }
    }
}

/// Reads as much of an image as holds nobody up, from where the last answer ended. It only reads.
///
/// The answer is empty if the store has nothing there.
#[derive(Debug)]
pub(crate) struct ReadImage {
    pub(crate) id: ManifestId,
    pub(crate) offset: usize,
}
