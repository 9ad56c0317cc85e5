//! Which servers run on a folder, and how other processes learn of them.
//!
//! The server holds a lock on a file, which the system releases however the process ends. It keeps
//! its status in that file, as JSON, overwriting in place so that a full disk does not silence it.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use crate::folder::{Folder, open_lock};
use crate::{Error, Result, ServerStatus, files};

/// A reader holds the lock for an instant, and a writer tears the text for one.
const ATTEMPTS: u32 = 25;
const PAUSE: Duration = Duration::from_millis(10);
const PADDED_SIZE: usize = 4096;
/// On one folder whose store is in PostgreSQL.
const MAX_SERVERS: u32 = 64;

pub(crate) struct ServerLock {
    file: File,
    written: Vec<u8>,
}

impl ServerLock {
    /// The only place on a folder whose store is in SQLite.
    pub(crate) fn acquire(folder: &Folder) -> Result<Self> {
        Self::acquire_one(folder, 1)
    }

    pub(crate) fn acquire_any(folder: &Folder) -> Result<Self> {
        let mut attempts = (1..=MAX_SERVERS).map(|number| Self::acquire_one(folder, number));
        let found = attempts.find(|it| !matches!(it, Err(Error::AlreadyRunning { .. })));
        found.unwrap_or_else(|| Err(Error::AlreadyRunning { dir: folder.0.clone() }))
    }

    fn acquire_one(folder: &Folder, number: u32) -> Result<Self> {
        let path = folder.server_lock(number);
        let file = open_lock(&path)?;
        for _ in 0..ATTEMPTS {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, written: Vec::new() }),
                Err(TryLockError::WouldBlock) => sleep(PAUSE),
                Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path)(cause)),
            }
        }
        Err(Error::AlreadyRunning { dir: folder.0.clone() })
    }

    pub(super) fn publish(&mut self, status: &ServerStatus) -> io::Result<()> {
        let mut text = serde_json::to_vec(status)?;
        text.resize(text.len().next_multiple_of(PADDED_SIZE), b' ');
        if text != self.written {
            self.file.write_all_at(&text, 0)?;
            if text.len() != self.written.len() {
                self.file.set_len(text.len() as u64)?;
            }
            self.written = text;
        }
        Ok(())
    }
}

/// The status of the first server that is running on `folder`, if any.
pub(crate) fn read_status(folder: &Folder) -> Result<Option<ServerStatus>> {
    let paths = (1..=MAX_SERVERS).map(|number| folder.server_lock(number));
    let mut paths = paths.take_while(|path| files::exists(path));
    paths.find_map(|path| read_one(path).transpose()).transpose()
}

fn read_one(path: PathBuf) -> Result<Option<ServerStatus>> {
    for _ in 0..ATTEMPTS {
        let is_held = match File::open(&path) {
            Ok(file) => matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => false,
            Err(cause) => return Err(Error::io("read", &path)(cause)),
        };
        if !is_held {
            return Ok(None);
        }
        if let Ok(status) = serde_json::from_slice(&files::read(&path, 1 << 22)?) {
            return Ok(Some(status));
        }
        sleep(PAUSE);
    }
    Err(Error::bad_file(&path, None, "a gateway is running, but has not reported yet; try again"))
}
