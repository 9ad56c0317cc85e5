//! Rotating the gateway's key, and backups.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use fyber_proto::KeyId;

use super::rescue::config_for_copy;
use super::{Gateway, Home};
use crate::core::keys::{awaits_reserve, uses_key};
use crate::folder::{Folder, Seeds};
use crate::{Error, EventKind, KeyInfo, Result};

const UNWRITABLE: [ErrorKind; 4] = [
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::StorageFull,
    ErrorKind::QuotaExceeded,
    ErrorKind::PermissionDenied,
];

impl Gateway {
    /// The keys that the gateway serves, oldest first.
    pub fn keys(&self) -> Result<Vec<KeyInfo>> {
        let seeds = self.seeds()?;
        let policy = self.config.policy(&seeds.keyring);
        let current = seeds.keyring.current();
        let mut keys: Vec<_> = (seeds.all().iter())
            .map(|seed| KeyInfo {
                id: seed.id,
                current: seed.id == current,
                retired: seed.is_retired,
                created: seed.created,
                devices: 0,
                reserve_devices: 0,
            })
            .collect();
        self.store.for_each_device(|device| {
            for key in &mut keys {
                key.devices += u64::from(uses_key(&policy, device, key.id));
                key.reserve_devices += u64::from(awaits_reserve(device, key.id));
            }
        })?;
        Ok(keys)
    }

    /// The names of a key's [`reserve_devices`](KeyInfo::reserve_devices).
    pub fn awaiting_reserve(&self, id: KeyId) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.store.for_each_device(|device| {
            names.extend(awaits_reserve(device, id).then(|| device.name.to_string()));
        })?;
        Ok(names)
    }

    /// Makes a new key the current one. Each node moves to it when it is next heard from.
    ///
    /// An older backup would lock those nodes out, so one that holds the new key is first written
    /// to the new folder `backup`. If that fails, nothing changes.
    pub fn add_key(&mut self, backup: &Path) -> Result<KeyId> {
        self.add_key_after(|gateway, seeds| gateway.write_backup(backup, seeds, None))
    }

    /// [`add_key`](Self::add_key) for simulations, which keep their backups in memory.
    #[deprecated(
        note = "only for tests: use `testing::add_key_without_backup` (feature `testing`)"
    )]
    pub fn add_key_without_backup(&mut self) -> Result<KeyId> {
        self.add_key_after(|_, _| Ok(()))
    }

    fn add_key_after(
        &mut self,
        back_up: impl FnOnce(&Self, &Seeds) -> Result<()>,
    ) -> Result<KeyId> {
        let _lock = self.lock_for_change()?;
        let seeds = self.announce_seeds()?.with(self.random_secret()?, self.now())?;
        back_up(self, &seeds)?;
        let id = seeds.keyring.current();
        self.set_seeds(seeds)?;
        self.log_key(EventKind::KeyAdded, id);
        self.announce_seeds().map(|_| id)
    }

    fn log_key(&mut self, kind: EventKind, id: KeyId) {
        self.store.log_change(
            kind,
            &format!("key {id}"),
            serde_json::json!({ "key": id }),
            self.now(),
        );
    }

    /// Erases an old key. Unless `force`d, it refuses while any device still needs the key.
    ///
    /// Firmware without the reserve suite cannot take a new reserve key. While there are such
    /// devices, and unless `force`d, that one suite of the key is kept for their later firmware, and
    /// the key is listed as [retired](KeyInfo::retired). Retiring it again then erases the rest.
    pub fn retire_key(&mut self, id: KeyId, force: bool) -> Result<()> {
        let _lock = self.lock_for_change()?;
        let seeds = self.announce_seeds()?;
        if !seeds.keyring.serves(id)
            && let Some(folder) = self.folder()
            && folder.read_seeds()?.keyring.serves(id)
        {
            // Another gateway has retired it, and only this folder's copy is left to erase.
            return self.set_seeds(seeds);
        }
        let seed = seeds.get(id)?;
        let mut rest = seeds.without(id, None)?;
        let policy = self.config.policy(&seeds.keyring);
        let (mut devices, mut is_awaited) = (Vec::new(), false);
        self.store.for_each_device(|device| {
            is_awaited |= awaits_reserve(device, id);
            if uses_key(&policy, device, id) {
                devices.push(device.name.to_string());
            }
        })?;
        if !devices.is_empty() && !force {
            return Err(Error::KeyInUse { id, devices });
        }
        let remnant = (is_awaited && !force).then(|| seed.retired());
        if remnant.is_some() {
            rest = seeds.without(id, remnant.as_ref())?;
        }
        // Otherwise it is retired already, and stays as it is.
        if !seed.is_retired || remnant.is_none() {
            self.store.retire_key(seed, remnant.as_ref())?;
        }
        self.set_seeds(rest)?;
        self.log_key(EventKind::KeyRetired, id);
        Ok(())
    }

    fn set_seeds(&mut self, new: Seeds) -> Result<()> {
        match &mut self.home {
            Home::Folder(folder) => folder.write_seeds(&new)?,
            Home::Memory { seeds, .. } => *seeds = new,
        }
        Ok(())
    }

    /// Writes a consistent copy to `folder`, which must be new or empty, without holding up a
    /// running server. The copy has its store in SQLite, and can be opened and served as it is.
    ///
    /// It holds the gateway's keys but no tickets or tokens, and its pending commands are closed as
    /// [unknown](crate::CommandState::Unknown), since they may run before it is restored.
    ///
    /// The copy is [checked](Self::check), and is not kept unless it is sound.
    pub fn backup(&self, folder: &Path) -> Result<()> {
        // It keeps the keys and the snapshot in step, and is not held while that is copied.
        let lock = match self.lock_for_change() {
            // A disk that takes no lock takes no change either, and needs its backup the most.
            Err(Error::Io { cause, .. }) if UNWRITABLE.contains(&cause.kind()) => None,
            lock => lock?,
        };
        self.write_backup(folder, &self.seeds()?, lock)
    }

    fn write_backup(&self, path: &Path, seeds: &Seeds, lock: Option<File>) -> Result<()> {
        let Some(source) = self.folder() else {
            return Err(Error::refused("a gateway in memory can only be backed up in memory"));
        };
        let fill_store = |store: &Path| self.store.back_up(store, self.now(), lock);
        Folder(path.into()).create_whole(&config_for_copy(source)?, seeds, fill_store)
    }
}
