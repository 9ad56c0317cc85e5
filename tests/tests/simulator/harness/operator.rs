//! What an operator does with firmware, and sees of it.

use fyber_gateway::{Package, RolloutOptions, UpdateInfo, UpdateState};

use super::{DAY, Signed, World};

impl World {
    pub(crate) fn add_image(&mut self, signed: &Signed) {
        self.builds.push(signed.build);
        let package = Package::from_parts(&signed.manifest, &signed.signature, &signed.image);
        self.manage(|gateway| gateway.add_image(&package.unwrap())).unwrap();
    }

    /// Adds an image, and rolls it out to every device.
    pub(crate) fn deploy(&mut self, signed: &Signed) {
        self.add_image(signed);
        let names: Vec<_> = self.devices.iter().map(|device| device.name.clone()).collect();
        let options = RolloutOptions::default();
        self.manage(|gateway| gateway.deploy(signed.build.version, &names, 100, &options)).unwrap();
    }

    pub(crate) fn update_of(&self, device: usize) -> UpdateInfo {
        let mut updates = self.host.gateway.updates(None).unwrap().into_iter();
        updates.find(|update| update.device == self.devices[device].name).unwrap()
    }

    /// Runs until the gateway knows how a device's update has ended.
    #[track_caller]
    pub(crate) fn finish_update(&mut self, device: usize) -> UpdateInfo {
        use UpdateState::{Downloading, Installing, Waiting};
        let start = self.now;
        loop {
            let update = self.update_of(device);
            if !matches!(update.state, Waiting | Downloading | Installing) {
                return update;
            }
            assert!(self.now - start < DAY, "{update:?} never ends: {:?}", self.devices[device]);
            self.run_for(1000 + (self.now - start) / 8);
        }
    }
}
