//! Opening, migrating and backing up the file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::store::sql::{Access, Db, Fault, SqlResult};
use crate::store::{Store, commands, copy};
use crate::{Error, Result, Timestamp};

/// Entry `n` takes the schema from version `n` to `n + 1`. A released entry never changes, and
/// each has its like for PostgreSQL.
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
const LOGGED: &str = "PRAGMA journal_mode = WAL";

impl Store {
    /// Writes the schema into the empty file at `path`.
    pub(crate) fn create(path: &Path) -> Result<()> {
        let db = Db::new(connect_to_new(path)?);
        initialise(&db)?;
        Ok(db.script(LOGGED)?)
    }

    pub(crate) fn in_memory() -> Result<Self> {
        let db = Db::new(in_memory()?);
        initialise(&db)?;
        Self::over_sqlite(db)
    }

    /// Opens an existing store, and brings its schema up to date.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::bad_file(path, None, Error::from(error));
        let db = Db::new(connect(path).map_err(unreadable)?);
        if let Some(refusal) = refusal(&db, path).map_err(unreadable)? {
            // Closing would otherwise fold another version's log into its file.
            let has_log = Self::log_path(path).metadata().is_ok_and(|log| log.len() > 0);
            keep_log_on_close(&db, has_log)?;
            return Err(refusal);
        }
        db.script(LOGGED)?;
        migrate(&db, MIGRATIONS)?;
        Self::over_sqlite(db)
    }

    /// The write-ahead log beside the store at `path`.
    pub(crate) fn log_path(path: &Path) -> PathBuf {
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        log.into()
    }

    fn over_sqlite(db: Db) -> Result<Self> {
        db.script(SETTINGS)?;
        db.as_sqlite().inspect(|db| db.set_prepared_statement_cache_capacity(128));
        let mut store = Self::over(db, None);
        store.start_watching()?;
        Ok(store)
    }

    /// Writes a backup into the empty file at `path`.
    pub(crate) fn back_up(&self, path: &Path, now: Timestamp) -> Result<()> {
        self.copy_into(connect_to_new(path)?, now).map(drop)
    }

    /// What restoring a backup taken now would give.
    pub(crate) fn back_up_in_memory(&self, now: Timestamp) -> Result<Self> {
        Self::over_sqlite(self.copy_into(in_memory()?, now)?)
    }

    fn copy_into(&self, mut copy: Connection, now: Timestamp) -> Result<Db> {
        self.check_in_use()?;
        let copy = match self.db.as_sqlite() {
            Some(source) => {
                copy_pages(source, &mut copy)?;
                Db::new(copy)
            }
            None => {
                let copy = Db::new(copy);
                initialise(&copy)?;
                let mut tables = copy::tables(&copy)?;
                tables.retain(|table| table.name != "tickets");
                let fill =
                    |db: &Db| copy.transaction(Access::Setup, |to| copy::rows(db, to, &tables));
                self.db.transaction(Access::Read, fill)?;
                copy
            }
        };
        // Without a journal, so that the tickets are overwritten where they lie and nowhere copied.
        copy.script("PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON; DELETE FROM tickets")?;
        commands::abandon_all(&copy, now)?;
        copy.script(LOGGED)?;
        Ok(copy)
    }
}

/// In one step: that reads one snapshot, and in WAL mode holds up no writer.
fn copy_pages(source: &Connection, copy: &mut Connection) -> SqlResult<()> {
    match Backup::new(source, copy)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err(Fault::Store.because("it is busy; try again")),
    }
}

fn in_memory() -> SqlResult<Connection> {
    Ok(Connection::open_in_memory()?)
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

fn keep_log_on_close(db: &Db, keep: bool) -> SqlResult<()> {
    let keep = |db: &Connection| db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep);
    Ok(db.as_sqlite().map(keep).transpose().map(drop)?)
}

fn initialise(db: &Db) -> SqlResult<()> {
    db.script("PRAGMA auto_vacuum = INCREMENTAL")?;
    db.script(&format!("PRAGMA application_id = {APPLICATION_ID}"))?;
    migrate(db, MIGRATIONS)
}

fn version(db: &Db) -> SqlResult<u32> {
    db.value("PRAGMA user_version", ())
}

/// Why this file must not be touched.
fn refusal(db: &Db, path: &Path) -> SqlResult<Option<Error>> {
    let (found, supported) = (version(db)?, MIGRATIONS.len() as u32);
    Ok(if db.value::<i64>("PRAGMA application_id", ())? != i64::from(APPLICATION_ID) {
        Some(Error::bad_file(path, None, "this is not a Fyber store; restore a backup"))
    } else {
        (found > supported).then(|| Error::NewerFormat { path: path.into(), found, supported })
    })
}

/// Applies the missing steps, all or none.
pub(in crate::store) fn migrate(db: &Db, steps: &[&str]) -> SqlResult<()> {
    if version(db)? as usize >= steps.len() {
        return Ok(());
    }
    db.transaction(Access::Setup, |db| {
        // Another process may have migrated while we waited for the lock.
        let mut missing = steps.iter().zip(1_u32..).skip(version(db)? as usize);
        missing.try_for_each(|(step, to)| db.script(&format!("{step}; PRAGMA user_version = {to}")))
    })
}
