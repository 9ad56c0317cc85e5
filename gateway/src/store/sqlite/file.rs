//! Creating, opening and migrating the file.

use std::path::{Path, PathBuf};

use rusqlite::backup::{Backup, StepResult};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection, ErrorCode};

use super::connect::{self, Mode};
use super::identity::OpenFiles;
use crate::store::Store;
use crate::store::check::ONLY_EXAMINED;
use crate::store::sql::{Access, Db, Fault, SqlError, SqlResult};
use crate::{Error, Result};

/// Entry `n` takes the schema from version `n` to `n + 1`. A released entry never changes, and
/// each has its like for PostgreSQL.
pub(in crate::store) const MIGRATIONS: &[&str] = &[include_str!("v1.sql"), include_str!("v2.sql")];
/// Marks the file as ours.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"FYBD");

/// `secure_delete` overwrites replaced tickets. A commit is on the disk when it returns.
const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8192;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 33554432;
";
pub(super) const LOGGED: &str = "PRAGMA journal_mode = WAL";

impl Store {
    /// Writes the schema into the empty file at `path`.
    pub(crate) fn create(path: &Path) -> Result<()> {
        let db = Db::new(connect_to_new(path)?);
        initialise(&db, MIGRATIONS)?;
        Ok(db.script(LOGGED)?)
    }

    pub(crate) fn in_memory() -> Result<Self> {
        Self::over_sqlite(blank(MIGRATIONS)?)
    }

    /// Opens an existing store, and brings its schema up to date. If the store cannot be written or
    /// migrated, the handle only reads, and says why at each attempt to write.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if let Some(obstacle) = connect::write_obstacle(path) {
            return Self::open_read_only(path, obstacle)?.up_to_date();
        }
        let db = connect::open(path, Mode::Write).map_err(unreadable(path))?;
        if let Err(error) = connect::first_read(&db) {
            // On a full disk there is no room for the log's index.
            let is_disks_fault = matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::SystemIoFailure | ErrorCode::DiskFull | ErrorCode::CannotOpen)
            );
            drop(db);
            return match is_disks_fault {
                true => Self::open_read_only(path, SqlError::from(error).cause)?.up_to_date(),
                false => Err(unreadable(path)(error)),
            };
        }
        if let Some(refusal) = refusal(&db, path).map_err(unreadable(path))? {
            // Closing would otherwise fold another version's log into its file.
            if Self::log_path(path).metadata().is_ok_and(|log| log.len() > 0) {
                connect::keep_log_on_close(&db).map_err(SqlError::from)?;
            }
            return Err(refusal);
        }
        let db = Db::new(db);
        db.script(LOGGED)?;
        if let Err(error) = migrate(&db, MIGRATIONS) {
            drop(db);
            let cause = format!("it cannot be migrated to this version: {}", error.cause);
            return Self::open_read_only(path, cause)?.up_to_date();
        }
        let mut store = Self::over_sqlite(db)?;
        store.files = store.watch_files(path, Mode::Write)?;
        Ok(store)
    }

    /// Opens a store as it is, however damaged or old, and changes no file.
    pub(crate) fn open_to_examine(path: &Path) -> Result<Self> {
        Self::open_read_only(path, ONLY_EXAMINED.into())
    }

    fn open_read_only(path: &Path, cause: String) -> Result<Self> {
        let (db, mode) = connect::open_to_read(path).map_err(unreadable(path))?;
        if let Some(refusal) = refusal(&db, path).map_err(unreadable(path))? {
            return Err(refusal);
        }
        let mut store = Self::over(Db::new(db), None);
        store.files = store.watch_files(path, mode)?;
        store.read_only = Some(cause);
        Ok(store)
    }

    /// Migrates a temporary copy of an older store that was opened only to be read.
    fn up_to_date(mut self) -> Result<Self> {
        if let Some(source) = self.db.as_sqlite()
            && self.db.version()? < MIGRATIONS.len()
        {
            // Without a name, SQLite makes a file that nobody else can open, and deletes it.
            let copy = copy_pages(source, Connection::open("").map_err(SqlError::from)?)?;
            migrate_around_damage(&copy, self.db.version()?).map_err(SqlError::from)?;
            self.db = Db::new(copy);
            self.check_in_use()?;
        }
        Ok(self)
    }

    fn watch_files(&self, path: &Path, mode: Mode) -> SqlResult<Option<OpenFiles>> {
        self.db.as_sqlite().map(|db| OpenFiles::of(db, path, mode)).transpose()
    }

    /// The write-ahead log beside the store at `path`.
    pub(crate) fn log_path(path: &Path) -> PathBuf {
        super::log_path(path)
    }

    pub(super) fn over_sqlite(db: Db) -> Result<Self> {
        db.script(SETTINGS)?;
        db.as_sqlite().inspect(|db| db.set_prepared_statement_cache_capacity(192));
        let mut store = Self::over(db, None);
        store.start_watching()?;
        Ok(store)
    }
}

fn unreadable(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |error| Error::bad_file(path, None, Error::from(SqlError::from(error)))
}

/// In one step, which reads one snapshot.
pub(super) fn copy_pages(source: &Connection, mut copy: Connection) -> SqlResult<Connection> {
    let step = Backup::new(source, &mut copy)?.step(-1)?;
    match step {
        StepResult::Done => Ok(copy),
        _ => Err(Fault::Store.because("it is busy; try again")),
    }
}

pub(super) fn in_memory() -> SqlResult<Connection> {
    Ok(Connection::open_in_memory()?)
}

/// The file is discarded unless it is completed, so it needs no journal.
pub(in crate::store) fn connect_to_new(path: &Path) -> SqlResult<Connection> {
    let db = connect::open(path, Mode::Write)?;
    db.execute_batch("PRAGMA journal_mode = OFF")?;
    Ok(db)
}

pub(in crate::store) fn initialise(db: &Db, steps: &[&str]) -> SqlResult<()> {
    db.script("PRAGMA auto_vacuum = INCREMENTAL")?;
    db.script(&format!("PRAGMA application_id = {APPLICATION_ID}"))?;
    migrate(db, steps)
}

/// An empty store in memory.
pub(in crate::store) fn blank(steps: &[&str]) -> SqlResult<Db> {
    let db = Db::new(in_memory()?);
    initialise(&db, steps).map(|()| db)
}

/// The migrations that give the schema of `db`. Only a store that is merely examined lacks any.
pub(in crate::store) fn steps_taken(db: &Db) -> SqlResult<&'static [&'static str]> {
    Ok(MIGRATIONS.get(..db.version()?).unwrap_or(MIGRATIONS))
}

/// Why this file must not be touched.
fn refusal(db: &Connection, path: &Path) -> rusqlite::Result<Option<Error>> {
    let application: i32 = db.query_row("PRAGMA application_id", (), |row| row.get(0))?;
    let found: u32 = db.query_row("PRAGMA user_version", (), |row| row.get(0))?;
    let supported = MIGRATIONS.len() as u32;
    Ok(if application != APPLICATION_ID {
        Some(Error::bad_file(path, None, "this is not a Fyber store; restore a backup"))
    } else {
        (found > supported).then(|| Error::NewerFormat { path: path.into(), found, supported })
    })
}

/// Applies the missing steps, all or none.
pub(in crate::store) fn migrate(db: &Db, steps: &[&str]) -> SqlResult<()> {
    if db.version()? >= steps.len() {
        return Ok(());
    }
    db.transaction(Access::Setup, |db| {
        // Another process may have migrated while we waited for the lock.
        let mut missing = steps.iter().zip(1_u32..).skip(db.version()?);
        missing.try_for_each(|(step, to)| db.script(&format!("{step}; PRAGMA user_version = {to}")))
    })
}

/// Migrates a copy that will only be read. What a step would have worked out from a bad page, such
/// as an index, is left out, so that the sound pages can still be read.
fn migrate_around_damage(copy: &Connection, from: usize) -> rusqlite::Result<()> {
    let mut damage = None;
    for step in MIGRATIONS.iter().skip(from) {
        let mut statements = Batch::new(copy, step);
        // If a table is missing, the damage that kept it from being made is the cause.
        while let Some(mut statement) = statements.next().map_err(|e| damage.take().unwrap_or(e))? {
            match statement.execute(()) {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
                    damage = Some(error);
                }
                outcome => drop(outcome?),
            }
        }
    }
    copy.pragma_update(None, "user_version", MIGRATIONS.len())
}
