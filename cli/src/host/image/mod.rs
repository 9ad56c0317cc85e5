//! A file that stands in for firmware, and is replaced by updates.

mod installer;
mod record;
mod slots;
#[cfg(test)]
mod tests;

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fyber_gateway::Package;
use fyber_node::update::{Firmware, Updatable, buffer_size};
use fyber_node::{Settings, Storage};

pub use self::installer::Installer;
use self::record::Record;
pub use self::slots::FileSlots;

/// What `fyber node --image` is told of its firmware.
#[derive(Clone, Debug)]
pub struct ImageFile<'a> {
    /// The file.
    pub path: &'a Path,
    /// Updates must be signed for this board.
    pub board: &'static str,
    /// The file's sequence, until an update records a higher one.
    pub sequence: u64,
    /// Any of these may sign an update.
    pub keys: &'static [&'static [u8]],
    /// Has a say before the file is replaced.
    pub installer: Option<Installer>,
}

impl ImageFile<'_> {
    /// Lets a node with this storage update the file. It declares the last update's version.
    pub fn join<S: Storage>(
        &self,
        storage: S,
        settings: &mut Settings,
    ) -> Result<Updatable<S, FileSlots, Vec<u8>>> {
        let opened = self.open(settings);
        let (firmware, slots) =
            opened.with_context(|| format!("cannot update {}", self.path.display()))?;
        Ok(Updatable::new(storage, firmware, slots, vec![0; buffer_size(self.keys)])?)
    }

    fn open(&self, settings: &mut Settings) -> Result<(Firmware, FileSlots)> {
        // A link stays a link, and its target is replaced.
        let path = self.path.canonicalize()?;
        ensure!(path.is_file(), "it is not a regular file");
        let running = File::open(&path)?;
        match running.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("another node is using it; stop that one first"),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let record = Record::open(&path)?;
        let mut sequence = self.sequence;
        if let Some(last) = record.installed().filter(|last| last.sequence >= sequence) {
            (sequence, settings.firmware) = (last.sequence, last.version.clone().leak());
        }
        // No gateway has a larger image to make a patch from.
        let size = Some(running.metadata()?.len()).filter(|&it| it <= Package::MAX_IMAGE as u64);
        let firmware = Firmware::new(self.board, sequence, size.unwrap_or(0) as u32, self.keys);
        Ok((firmware, FileSlots::new(path, running, record, self.installer.clone())))
    }
}
