//! Firmware images in the store.

use fyber_proto::update::ManifestId;

use super::Gateway;
use super::steps::step;
use crate::store::{IMAGE_STEP, Sweep};
use crate::{ImageInfo, Package, Result};

impl Gateway {
    /// Puts a package in the store. No device is offered it until its version is
    /// [deployed](Self::deploy). The gateway does not check the signature, since it trusts no key.
    ///
    /// Adding an image again replaces its signature, and mends any damage to its bytes.
    pub fn add_image(&mut self, package: &Package) -> Result<ImageInfo> {
        let _turn = self.lock_for_change()?;
        self.purge_images()?;
        let added = self.write_image(package);
        if added.is_err() {
            // On a full disk, what was written must not keep the readings out.
            let _ = self.purge_images();
        }
        added
    }

    fn write_image(&mut self, package: &Package) -> Result<ImageInfo> {
        let (manifest, budget) = (package.manifest_bytes(), self.config.updates.max_size);
        let id = ManifestId::of(manifest);
        self.store.begin_image(manifest, package.signature(), budget)?;
        for (number, bytes) in package.image().chunks(IMAGE_STEP).enumerate() {
            step(|| self.store.write_image(id, number, bytes))?;
        }
        self.store.finish_image(id, self.now())
    }

    /// The images, by board and sequence.
    pub fn images(&self) -> Result<Vec<ImageInfo>> {
        self.store.images()
    }

    /// Deletes an image, unless a rollout still needs it. A rollout goes with its last image.
    pub fn remove_image(&mut self, board: &str, sequence: u64) -> Result<ImageInfo> {
        let _turn = self.lock_for_change()?;
        let image = self.store.withdraw_image(board, sequence, self.now())?;
        let version = &image.version;
        // Another rollout may lack its image only until that is added again, as after a salvage.
        if self.store.rollouts_without_images()?.contains(version) {
            self.store.cancel_rollout(version, self.now())?;
            self.sweep(version, Sweep::Clear)?;
            self.store.delete_rollout(version)?;
        }
        self.purge_images()?;
        Ok(image)
    }

    /// Deletes what is left of removed images, and of any that an interruption left half written.
    fn purge_images(&mut self) -> Result<()> {
        while step(|| self.store.purge_images())? {}
        Ok(())
    }
}
