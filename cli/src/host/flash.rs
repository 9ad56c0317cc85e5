//! A file that behaves as NOR flash.

use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};
use fyber_node::flash::{FlashQueue, FlashStorage};
use zeroize::Zeroizing;

const PAGE: usize = 4096;
const BLANK: u8 = 0xff;
/// Room for every key of every suite.
const STATE_BYTES: usize = 32 * PAGE;
/// About 20,000 readings.
const QUEUE_BYTES: usize = 256 * PAGE;

/// The node's ticket, boot counter and keys, in the file at `path`.
pub fn open_storage(path: &Path) -> Result<FlashStorage<FileFlash>> {
    let storage = FileFlash::open(path, STATE_BYTES)
        .and_then(|flash| Ok(FlashStorage::open(flash, 0..STATE_BYTES as u32)?));
    storage.with_context(|| format!("cannot keep the node's state in {}", path.display()))
}

/// The node's unacknowledged readings, in the file at `path`.
pub fn open_queue(path: &Path) -> Result<FlashQueue<FileFlash>> {
    let queue = FileFlash::open(path, QUEUE_BYTES)
        .and_then(|flash| Ok(FlashQueue::open(flash, 0..QUEUE_BYTES as u32)?));
    queue.with_context(|| format!("cannot keep the node's queue in {}", path.display()))
}

/// A locked file that only its owner reads. Every change is on the disk once it returns.
pub struct FileFlash {
    path: PathBuf,
    file: File,
    image: Zeroizing<Vec<u8>>,
    failing: bool,
}

impl FileFlash {
    fn open(path: &Path, size: usize) -> Result<Self> {
        let mut options = OpenOptions::new();
        let file = options.read(true).write(true).create(true).mode(0o600).open(path)?;
        ensure!(file.metadata()?.is_file(), "it is not a regular file");
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("another node is using it; stop that one first"),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let mut image = Zeroizing::new(Vec::with_capacity(size + 1));
        (&file).take(size as u64 + 1).read_to_end(&mut image)?;
        let is_new = image.len() < size && image.iter().all(|&byte| byte == BLANK);
        ensure!(
            is_new || image.len() == size,
            "it is damaged, or some other file; remove it, or choose another with --state"
        );
        file.set_permissions(Permissions::from_mode(0o600))?;
        if is_new {
            image.resize(size, BLANK);
            file.write_all_at(&image, 0)?;
            file.sync_all()?;
            File::open(path.canonicalize()?.parent().unwrap_or(path))?.sync_all()?;
        }
        Ok(Self { path: path.to_owned(), file, image, failing: false })
    }

    fn store(&mut self, offset: u32, bytes: &[u8]) -> Result<(), NorFlashErrorKind> {
        let written = self.file.write_all_at(bytes, offset.into());
        let written = written.and_then(|()| self.file.sync_data());
        // Even a failed write may have reached the file, so its place no longer counts as blank.
        self.image[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        if let (Err(error), false) = (&written, self.failing) {
            tracing::error!("cannot write {}: {error}", self.path.display());
        }
        self.failing = written.is_err();
        written.map_err(|_| NorFlashErrorKind::Other)
    }
}

impl ErrorType for FileFlash {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for FileFlash {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        check_read(self, offset, bytes.len())?;
        bytes.copy_from_slice(&self.image[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.image.len()
    }
}

impl NorFlash for FileFlash {
    const WRITE_SIZE: usize = 4;
    const ERASE_SIZE: usize = PAGE;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        check_erase(self, from, to)?;
        self.store(from, &vec![BLANK; (to - from) as usize])
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        check_write(self, offset, bytes.len())?;
        self.store(offset, bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_last_and_a_second_user_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        let mut flash = FileFlash::open(&path, 2 * PAGE).unwrap();
        flash.write(PAGE as u32 - 4, b"gonekept").unwrap();
        flash.erase(0, PAGE as u32).unwrap();
        assert_eq!(flash.write(2 * PAGE as u32, b"past"), Err(NorFlashErrorKind::OutOfBounds));
        let second = FileFlash::open(&path, 2 * PAGE).err().unwrap();
        assert!(second.to_string().contains("another node"));
        drop(flash);

        let mut bytes = [0; 8];
        FileFlash::open(&path, 2 * PAGE).unwrap().read(PAGE as u32 - 4, &mut bytes).unwrap();
        assert_eq!(&bytes, b"\xff\xff\xff\xffkept");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn some_other_file_is_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "my notes").unwrap();
        assert!(FileFlash::open(file.path(), PAGE).is_err());
        assert_eq!(std::fs::read(&file).unwrap(), b"my notes");
    }
}
