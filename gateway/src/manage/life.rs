//! A device's life after its enrolment: another name, a pause, and its end.

use super::Gateway;
use super::steps::{count_in_steps, in_steps, run_again, step};
use crate::store::Found;
use crate::{Erased, Result, check_device_name};

/// The nodes wait while SQLite's file is written anew, which at this size takes a few seconds.
const REWRITTEN_UNASKED: u64 = 256_000_000;

impl Gateway {
    /// Gives a device another name. Its credential, session, readings and all else stay.
    pub fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        check_device_name(new)?;
        // An import relies on the names that it has checked.
        let _lock = self.lock_for_change()?;
        self.store.rename(old, new, self.now())
    }

    /// Locks devices out until they are [resumed](Self::resume). Their nodes keep their readings
    /// meanwhile, and their commands wait. Returns how many were not suspended already.
    pub fn suspend(&mut self, names: &[impl AsRef<str>]) -> Result<usize> {
        self.set_suspended(names, true)
    }

    /// Lets suspended devices connect again. Returns how many were suspended.
    pub fn resume(&mut self, names: &[impl AsRef<str>]) -> Result<usize> {
        self.set_suspended(names, false)
    }

    fn set_suspended(&mut self, names: &[impl AsRef<str>], suspended: bool) -> Result<usize> {
        let (found, now) = (self.find(names, false)?, self.now());
        count_in_steps(&Found::names(&found), |some| self.store.set_suspended(some, suspended, now))
    }

    /// Locks a device's credential out for good, and cancels its commands. Its readings stay.
    pub fn revoke(&mut self, name: &str) -> Result<()> {
        self.store.revoke(&[name], self.now())
    }

    /// Removes devices with all their data, and keeps their credentials locked out. An interruption
    /// leaves those that are not gone revoked, and calling it again does the rest.
    ///
    /// It then [rewrites](Self::rewrite_store) a store in SQLite of up to 256 MB.
    pub fn erase(&mut self, names: &[impl AsRef<str>]) -> Result<Erased> {
        let (found, now) = (self.find(names, true)?, self.now());
        // This keeps any from being replaced meanwhile, at least through this folder.
        let _lock = self.lock_for_change()?;
        in_steps(&Found::names(&found), run_again, |some| self.store.revoke(some, now))?;

        let rows = Vec::from_iter(found.iter().map(|device| device.row));
        let (mut next, mut readings) = (0, 0);
        while let Some(count) = step(|| self.store.erase_readings(&rows, &mut next))? {
            readings += count;
        }
        // Both before and after, since an erasure that has removed its devices cannot be repeated.
        while step(|| self.store.erase_unused_sensors())? {}
        in_steps(&rows, run_again, |some| {
            self.store.erase(some, next, now).map(|n| readings += n)
        })?;
        while step(|| self.store.erase_unused_sensors())? {}

        let rewritten = self.store.rewrite(REWRITTEN_UNASKED).unwrap_or_else(|cause| {
            tracing::warn!(
                "the devices are erased, but fragments may be left in the files: {cause}"
            );
            false
        });
        Ok(Erased { erased: rows.len(), readings, rewritten })
    }

    /// Writes SQLite's files anew, so that no unused part holds a fragment of what was deleted. It
    /// needs free space for two copies, and a server stores nothing until it has ended.
    ///
    /// Returns false if the store is in no such file.
    pub fn rewrite_store(&mut self) -> Result<bool> {
        self.store.check_writable()?;
        self.store.rewrite(u64::MAX)
    }
}
