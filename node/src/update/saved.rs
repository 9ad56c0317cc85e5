//! What a node keeps in flash of an update, and the limits on its attempts.
//!
//! Firmware on trial writes this item, and the firmware before it reads that. So the item grows only
//! at its end, and the order of variants stays.

use fyber_proto::MAX_FIRMWARE;
use fyber_proto::update::{ContentId, Manifest, ManifestId};
use serde::{Deserialize, Serialize};

use super::{Reason, WRITE_SIZE};
use crate::saved::Owner;
use crate::{ItemKey, Storage, StorageError};

/// Downloads, trials and blocks that are written again, for each sequence that is higher than any
/// before. Only the signer can renew these, so no gateway can wear a node out.
const MAX_ATTEMPTS: u8 = 32;

/// [`ItemKey::UPDATE`]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SavedUpdate {
    /// The sequence of the firmware that the rest belongs to.
    pub(crate) running: u64,
    /// The highest sequence whose signature has been verified.
    highest: u64,
    attempts: u8,
    pub(crate) image: Option<Image>,
    /// Where the download stood at the first block of the last boot that fetched one.
    pub(crate) resumed_at: Option<u32>,
    /// Whether this boot has begun a download, or fetched a block.
    #[serde(skip)]
    pub(crate) is_under_way: bool,
}

/// An image whose signature has been verified.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) id: ManifestId,
    pub(crate) round: u32,
    pub(crate) version: heapless::String<MAX_FIRMWARE, u8>,
    pub(crate) sequence: u64,
    pub(crate) size: u32,
    pub(crate) hash: [u8; 32],
    /// How many have begun in this round.
    pub(crate) downloads: u8,
    pub(crate) trials: u8,
    pub(crate) stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// The slot is right up to `offset`. Beyond that, its page may hold more of the image.
    Downloading {
        offset: u32,
        base: Option<ContentId>,
    },
    Downloaded,
    /// The bootloader has the image. Its firmware leaves a verdict if it ends its own trial.
    Marked {
        verdict: Option<Reason>,
    },
    GaveUp(Reason),
}

impl Image {
    pub(super) fn new(id: ManifestId, round: u32, manifest: &Manifest<'_>) -> Self {
        let Manifest { version, sequence, size, hash, .. } = *manifest;
        let version = version.try_into().unwrap_or_default();
        let stage = Stage::Downloading { offset: 0, base: None };
        Self { id, round, version, sequence, size, hash, downloads: 0, trials: 0, stage }
    }

    /// Whether going on with it would keep to whole words of a slot of this capacity.
    pub(super) fn fits(&self, capacity: u32) -> bool {
        let offset = if let Stage::Downloading { offset, .. } = self.stage { offset } else { 0 };
        offset < self.size && self.size <= capacity && offset.is_multiple_of(WRITE_SIZE as u32)
    }
}

impl SavedUpdate {
    pub(crate) fn new(running: u64) -> Self {
        Self { running, ..Self::default() }
    }

    /// The item belongs to no credential, or a new one would bring new attempts.
    pub(crate) fn load(storage: &mut dyn Storage) -> Result<Self, StorageError> {
        Ok(Owner::ANY.load(storage, ItemKey::UPDATE)?.unwrap_or_default())
    }

    pub(crate) fn save(&self, storage: &mut dyn Storage) -> Result<(), StorageError> {
        Owner::ANY.save(storage, ItemKey::UPDATE, self)
    }

    pub(crate) fn stage(&self) -> Option<Stage> {
        self.image.as_ref().map(|image| image.stage)
    }

    pub(crate) fn has_attempts_for(&self, sequence: u64) -> bool {
        sequence > self.highest || self.attempts < MAX_ATTEMPTS
    }

    /// Enters a stage that will wear the flash, and counts that there first.
    pub(crate) fn attempt(
        &mut self,
        storage: &mut dyn Storage,
        stage: Stage,
    ) -> Result<(), Reason> {
        let sequence = self.image.as_ref().map_or(0, |image| image.sequence);
        // SECURITY: A gateway gets only so many attempts out of each signature.
        if !self.has_attempts_for(sequence) {
            return Err(Reason::OutOfAttempts);
        }
        if sequence > self.highest {
            (self.highest, self.attempts) = (sequence, 0);
        }
        self.attempts += 1;
        self.enter(storage, stage).or(Err(Reason::Flash))
    }

    pub(crate) fn enter(
        &mut self,
        storage: &mut dyn Storage,
        stage: Stage,
    ) -> Result<(), StorageError> {
        self.image.iter_mut().for_each(|image| image.stage = stage);
        self.save(storage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_every_stage_an_image_may_fill_the_slot_and_no_more() {
        let (board, version, hash) = ("board", "2.0", [0; 32]);
        let manifest = Manifest { board, version, sequence: 2, size: 4096, hash, placement: None };
        let last_word = Stage::Downloading { offset: 4064, base: None };
        for stage in [last_word, Stage::Downloaded, Stage::Marked { verdict: None }] {
            let image = Image { stage, ..Image::new(ManifestId([0; 8]), 0, &manifest) };
            assert!(image.fits(4096) && !image.fits(4095), "{stage:?}");
        }
    }
}
