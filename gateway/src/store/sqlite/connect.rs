//! Connections to a file, also where nothing can be written.

use std::cell::Cell;
use std::fmt::Write;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use rustix::fs::{Access, access};

use super::{index_path, log_path};
use crate::sys::files;

thread_local! {
    /// For about how many milliseconds this thread waits for a lock.
    static PATIENCE: Cell<i32> = const { Cell::new(20_000) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Write,
    /// Reads beside any writer, through the log and the index that exist already.
    Read,
    /// Reads the file and its log, with an index in memory.
    FileAndLog,
    /// Reads the file, and ignores any log.
    FileAlone,
}

impl Mode {
    /// Without locks, what is read is sound only for as long as the files do not change.
    pub(super) fn takes_locks(self) -> bool {
        matches!(self, Self::Write | Self::Read)
    }
}

pub(super) fn open(path: &Path, mode: Mode) -> rusqlite::Result<Connection> {
    let mut uri = String::from("file:");
    for byte in Path::new(".").join(path).as_os_str().as_bytes() {
        let _ = write!(uri, "%{byte:02x}");
    }
    uri += match mode {
        Mode::Write => "?mode=rw",
        Mode::Read => "?mode=ro",
        Mode::FileAndLog => "?mode=ro&vfs=unix-none",
        Mode::FileAlone => "?mode=ro&immutable=1",
    };
    // The URI restricts the store alone, so that a backup can be attached to any connection.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(uri, flags)?;
    db.busy_handler(Some(wait_for_lock))?;
    db.progress_handler(super::STEPS_OF_PROGRESS, Some(super::note_progress))?;
    if mode != Mode::Write {
        keep_log_on_close(&db)?;
    }
    if mode == Mode::FileAndLog {
        db.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    }
    Ok(db)
}

/// Changes and creates no file, and so works on a disk that is read-only or full.
pub(super) fn open_to_read(path: &Path) -> rusqlite::Result<(Connection, Mode)> {
    let open = |mode| {
        let db = open(path, mode)?;
        accept_short_file(&db)?;
        first_read(&db).map(|()| (db, mode))
    };
    let target = path.canonicalize().unwrap_or(path.into());
    let log = log_path(&target).metadata();
    if log.is_ok()
        && files::exists(&index_path(&target))
        && let Ok(opened) = open(Mode::Read)
    {
        return Ok(opened);
    }
    open(if log.is_ok_and(|log| log.len() > 0) { Mode::FileAndLog } else { Mode::FileAlone })
}

/// SQLite opens the log, and makes its index, only once something is read.
pub(super) fn first_read(db: &Connection) -> rusqlite::Result<()> {
    db.query_row("PRAGMA schema_version", (), |_| Ok(()))
}

/// Why this user cannot write to the store at `path`. SQLite would not say until the first write.
pub(super) fn write_obstacle(path: &Path) -> Option<String> {
    let target = path.canonicalize().ok()?;
    [target.clone(), log_path(&target), index_path(&target)].iter().find_map(|file| {
        let file = if files::exists(file) { file } else { files::parent(file) };
        let cause = io::Error::from(access(file, Access::WRITE_OK).err()?);
        let remedy = match cause.kind() {
            io::ErrorKind::ReadOnlyFilesystem => "`fyber backup` can copy it to another disk",
            _ => {
                "give the folder and all its files to this user, with `chown -R` and `chmod -R u+w`"
            }
        };
        Some(format!("cannot write to {}: {cause}; {remedy}", file.display()))
    })
}

/// Closing would otherwise fold the log into the file, and delete whatever has the log's name.
pub(super) fn keep_log_on_close(db: &Connection) -> rusqlite::Result<()> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map(drop)
}

/// SQLite otherwise reads nothing of a file that is shorter than its header says.
pub(super) fn accept_short_file(db: &Connection) -> rusqlite::Result<()> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true).map(drop)
}

/// Runs `work`, which waits for no lock for longer than about `millis`.
pub(super) fn with_patience<T>(millis: i32, work: impl FnOnce() -> T) -> T {
    let usual = PATIENCE.replace(millis);
    let result = work();
    PATIENCE.set(usual);
    result
}

/// SQLite's own handler backs off to 100 ms, and would seldom hit the gaps between a busy server's
/// transactions.
fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_millis(1));
    attempts < PATIENCE.get()
}
