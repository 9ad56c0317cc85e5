//! The slot for the next image: a file beside the running one, which takes its place in the end.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fyber_gateway::Package;
use fyber_node::StorageError;
use fyber_node::update::{Slots, Verified, WRITE_SIZE};
use rustix::fs::OFlags;

use super::Installer;
use super::record::Record;
use crate::files::{PRIVATE, sync_folder_of, with_suffix};

const PAGE: usize = 4096;

/// The [`Slots`] of an [`ImageFile`](super::ImageFile).
pub struct FileSlots {
    path: PathBuf,
    running: File,
    /// Opened when it is first needed, so that its file exists only during an update.
    slot: Option<File>,
    record: Record,
    installer: Option<Installer>,
}

impl FileSlots {
    pub(super) fn new(
        path: PathBuf,
        running: File,
        record: Record,
        installer: Option<Installer>,
    ) -> Self {
        Self { path, running, slot: None, record, installer }
    }

    fn slot_path(&self) -> PathBuf {
        with_suffix(&self.path, ".download")
    }

    fn open_slot(&self) -> io::Result<File> {
        let (path, mut options) = (self.slot_path(), OpenOptions::new());
        options.read(true).write(true).create(true).mode(PRIVATE);
        // A link here would have some other file overwritten.
        options.custom_flags(OFlags::NOFOLLOW.bits() as i32);
        let file = match options.open(&path) {
            // An installation that was cut short has given it the image's mode.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.exists() => {
                fs::set_permissions(&path, Permissions::from_mode(PRIVATE))?;
                options.open(&path)?
            }
            file => file?,
        };
        sync_folder_of(&path).map(|()| file)
    }

    fn on_slot(&mut self, work: impl FnOnce(&File) -> io::Result<()>) -> Result<(), StorageError> {
        let slot = self.slot.take().map_or_else(|| self.open_slot(), Ok);
        slot.and_then(|slot| work(self.slot.insert(slot))).map_err(|error| {
            tracing::error!("cannot keep the update in {}: {error}", self.slot_path().display());
            StorageError::Failed
        })
    }

    fn replace(&mut self, image: Verified<'_>) -> Result<()> {
        let slot = self.slot.take().map_or_else(|| self.open_slot(), Ok)?;
        let mut bytes = vec![0; image.size as usize];
        slot.read_exact_at(&mut bytes, 0)?;
        if let Some(installer) = &self.installer {
            // A copy, so that what the program does to it cannot change what was signed.
            let copy = with_suffix(&self.path, ".new");
            let ran = write_copy(&copy, &bytes, &self.running.metadata()?)
                .with_context(|| format!("cannot write {}", copy.display()))
                .and_then(|()| installer.run(&copy, image));
            let _ = fs::remove_file(copy);
            ran?;
        }
        slot.set_len(image.size.into())?;
        take_owner_and_mode(&slot, &self.running.metadata()?)?;
        slot.sync_all()?;
        // A program cannot be run while it is open for writing.
        drop(slot);
        self.record.expect(image, &bytes)?;
        fs::rename(self.slot_path(), &self.path)?;
        // The image is replaced, whatever comes of this.
        if let Err(error) = sync_folder_of(&self.path) {
            tracing::warn!("a power cut may undo the update of {}: {error}", self.path.display());
        }
        Ok(())
    }
}

fn write_copy(path: &Path, bytes: &[u8], like: &Metadata) -> io::Result<()> {
    // A node that was killed may have left one.
    let _ = fs::remove_file(path);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(PRIVATE).open(path)?;
    file.write_all(bytes)?;
    take_owner_and_mode(&file, like)
}

fn take_owner_and_mode(file: &File, like: &Metadata) -> io::Result<()> {
    // Only root can give a file away, and set-user-id must not pass to another owner.
    let has_owner = fchown(file, Some(like.uid()), Some(like.gid())).is_ok();
    let kept = if has_owner { 0o7777 } else { 0o777 };
    file.set_permissions(Permissions::from_mode(like.mode() & kept))
}

impl Slots for FileSlots {
    fn capacity(&self) -> u32 {
        Package::MAX_IMAGE as u32
    }

    fn page_size(&self) -> u32 {
        PAGE as u32
    }

    fn read_running(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        self.running.read_exact_at(bytes, offset.into()).map_err(|error| {
            tracing::error!("cannot read {}: {error}", self.path.display());
            StorageError::Failed
        })
    }

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        self.on_slot(|slot| slot.read_exact_at(bytes, offset.into()))
    }

    fn erase(&mut self, offset: u32) -> Result<(), StorageError> {
        self.on_slot(|slot| slot.write_all_at(&[0xff; PAGE], offset.into()))
    }

    fn write(&mut self, offset: u32, bytes: &[u8; WRITE_SIZE]) -> Result<(), StorageError> {
        self.on_slot(|slot| slot.write_all_at(bytes, offset.into()))
    }

    fn flush(&mut self) -> Result<(), StorageError> {
        self.on_slot(File::sync_data)
    }

    fn install(&mut self, image: Verified<'_>) -> Result<(), StorageError> {
        self.replace(image).map_err(|error| {
            tracing::error!("{} stays as it is: {error:#}", self.path.display());
            // The node gives the image up, and another round downloads it again.
            let _ = fs::remove_file(self.slot_path());
            StorageError::Failed
        })
    }
}
