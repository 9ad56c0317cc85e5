//! Opening, migrating and copying the database.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::{Sql, SqlResult, Store, begin_write, commands};
use crate::{Error, Result, Timestamp};

/// Entry `n` takes the schema from version `n` to `n + 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql")];
/// Marks the file as ours.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"FYBD");

/// `secure_delete` overwrites replaced tickets. A commit is on the disk when it returns.
const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -16384;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 33554432;
";

impl Store {
    /// Writes the schema into the empty file at `path`.
    pub(crate) fn create(path: &Path) -> Result<()> {
        Ok(initialise(&mut connect_to_new(path)?)?)
    }

    pub(crate) fn in_memory() -> Result<Self> {
        let mut db = Connection::open_in_memory()?;
        initialise(&mut db)?;
        Self::over(db)
    }

    /// Opens an existing store, and brings its schema up to date.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::bad_file(path, None, Error::from(error));
        let mut db = connect(path).map_err(unreadable)?;
        if let Some(refusal) = refusal(&db, path).map_err(unreadable)? {
            // Closing would otherwise fold another version's log into its file.
            let has_log = Self::log_path(path).metadata().is_ok_and(|log| log.len() > 0);
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
            return Err(refusal);
        }
        db.pragma_update(None, "journal_mode", "WAL")?;
        migrate(&mut db, MIGRATIONS)?;
        Self::over(db)
    }

    /// The write-ahead log beside the store at `path`.
    pub(crate) fn log_path(path: &Path) -> PathBuf {
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        log.into()
    }

    fn over(db: Connection) -> Result<Self> {
        db.execute_batch(SETTINGS)?;
        db.set_prepared_statement_cache_capacity(128);
        let revision = db.value("SELECT coalesce(max(revision), 0) FROM devices", ())?;
        Ok(Self { db, sensors: Default::default(), revision, outage: None })
    }

    /// Writes a backup into the empty file at `path`.
    pub(crate) fn back_up(&self, path: &Path, now: Timestamp) -> Result<()> {
        self.copy_into(&mut connect_to_new(path)?, now)
    }

    /// What restoring a backup taken now would give.
    pub(crate) fn back_up_in_memory(&self, now: Timestamp) -> Result<Self> {
        let mut copy = Connection::open_in_memory()?;
        self.copy_into(&mut copy, now)?;
        Self::over(copy)
    }

    fn copy_into(&self, copy: &mut Connection, now: Timestamp) -> Result<()> {
        // In one step: that reads one snapshot, and in WAL mode holds up no writer.
        if Backup::new(&self.db, copy)?.step(-1)? != StepResult::Done {
            return Err(Error::Store { cause: "it is busy; try again".to_owned() });
        }
        // Without a journal, so that the tickets are overwritten where they lie and nowhere copied.
        copy.execute_batch("PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON")?;
        copy.execute_batch("DELETE FROM tickets")?;
        commands::abandon_all(copy, now)?;
        Ok(copy.execute_batch("PRAGMA journal_mode = WAL")?)
    }
}

fn connect(path: &Path) -> SqlResult<Connection> {
    // A relative path that begins with "file:" would be taken for a URI.
    let path = Path::new(".").join(path);
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(path, flags)?;
    db.busy_handler(Some(wait_for_lock))?;
    Ok(db)
}

/// The file is discarded unless it is completed, so it needs no journal.
fn connect_to_new(path: &Path) -> SqlResult<Connection> {
    let db = connect(path)?;
    db.execute_batch("PRAGMA journal_mode = OFF")?;
    Ok(db)
}

/// Waits for about 20 seconds. SQLite's own handler backs off to 100 ms, and would seldom hit the
/// gaps between a busy server's transactions.
fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(Duration::from_millis(1));
    attempts < 20_000
}

fn initialise(db: &mut Connection) -> SqlResult<()> {
    db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    migrate(db, MIGRATIONS)?;
    db.pragma_update(None, "journal_mode", "WAL")
}

fn version(db: &Connection) -> SqlResult<u32> {
    db.value("PRAGMA user_version", ())
}

/// Why this file must not be touched.
fn refusal(db: &Connection, path: &Path) -> SqlResult<Option<Error>> {
    let (found, supported) = (version(db)?, MIGRATIONS.len() as u32);
    Ok(if db.value::<i32>("PRAGMA application_id", ())? != APPLICATION_ID {
        Some(Error::bad_file(path, None, "this is not a Fyber store; restore a backup"))
    } else {
        (found > supported).then(|| Error::NewerFormat { path: path.into(), found, supported })
    })
}

/// Applies the missing steps, all or none.
pub(super) fn migrate(db: &mut Connection, steps: &[&str]) -> SqlResult<()> {
    if version(db)? as usize >= steps.len() {
        return Ok(());
    }
    let transaction = begin_write(db)?;
    // Another process may have migrated while we waited for the lock.
    for (step, reached) in steps.iter().zip(1_u32..).skip(version(&transaction)? as usize) {
        transaction.execute_batch(step)?;
        transaction.pragma_update(None, "user_version", reached)?;
    }
    transaction.commit()
}
