//! Copies that are safe to restore: without tickets or tokens, and with no command left to fire.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::file::{LOGGED, MIGRATIONS, blank, connect_to_new, copy_pages, in_memory, initialise};
use super::identity;
use crate::store::copy::{self, Table};
use crate::store::retention::tally::Tally;
use crate::store::sql::{Access, Db, SqlResult};
use crate::store::{Store, activity, check, commands};
use crate::{Error, Result, Timestamp};

impl Store {
    /// Writes a backup into the empty file at `path`, and checks it. No ticket is ever written
    /// there, so an interruption leaves none behind.
    ///
    /// `lock` is dropped as soon as the snapshot has been taken.
    pub(crate) fn back_up(&self, path: &Path, now: Timestamp, lock: Option<File>) -> Result<()> {
        let copy = Db::new(connect_to_new(path)?);
        initialise(&copy, MIGRATIONS)?;
        match self.db.as_sqlite() {
            Some(_) => self.copy_tables(path, &without_secrets(&copy)?, lock)?,
            None => self.copy_rows(&copy, lock)?,
        }
        if let Some(problem) = check::examine(&copy)?.problems.first() {
            let cause = format!("it is damaged ({problem}); {}", super::DAMAGE_REMEDY);
            return Err(Error::Store { cause });
        }
        // Nothing is lost with these, so they are no reason to go without a backup.
        if !check::audit(&copy)?.is_empty() {
            copy.transaction(Access::Setup, Tally::recount)?;
        }
        Ok(finish(&copy, now)?)
    }

    /// What restoring a backup taken now would give.
    pub(crate) fn back_up_in_memory(&self, now: Timestamp) -> Result<Self> {
        self.check_in_use()?;
        let copy = match self.db.as_sqlite() {
            Some(source) => Db::new(copy_pages(source, in_memory()?)?),
            None => {
                let copy = blank(MIGRATIONS)?;
                self.copy_rows(&copy, None)?;
                copy
            }
        };
        copy.script("DELETE FROM tickets; DELETE FROM tokens")?;
        commands::abandon_all(&copy, now)?;
        Self::over_sqlite(copy)
    }

    /// From one snapshot, which holds up no writer. SQLite moves the records of a table and of its
    /// indexes as they are, nearly as fast as it would copy pages.
    fn copy_tables(&self, path: &Path, tables: &[Table], lock: Option<File>) -> Result<()> {
        let path = Path::new(".").join(path);
        self.db.run("ATTACH CAST(? AS TEXT) AS copy", [path.as_os_str().as_bytes()])?;
        let fill = |db: &Db, Table { name, .. }: &Table| {
            db.script(&format!(
                "DELETE FROM copy.{name}; INSERT INTO copy.{name} SELECT * FROM main.{name}"
            ))
        };
        let copy = || {
            self.db.script("PRAGMA copy.journal_mode = OFF; PRAGMA foreign_keys = OFF")?;
            self.on_snapshot(lock, |db| tables.iter().try_for_each(|table| fill(db, table)))
        };
        let copied = copy();
        let detached = self.db.script("PRAGMA foreign_keys = ON; DETACH copy");
        copied.and(self.check_in_use()).and(detached.map_err(Error::from))
    }

    fn copy_rows(&self, copy: &Db, lock: Option<File>) -> Result<()> {
        let tables = without_secrets(copy)?;
        self.on_snapshot(lock, |db| {
            copy.transaction(Access::Setup, |to| copy::rows(db, to, &tables))
        })
    }

    fn on_snapshot(
        &self,
        lock: Option<File>,
        work: impl FnOnce(&Db) -> SqlResult<()>,
    ) -> Result<()> {
        self.read(|db| {
            // The first query fixes the snapshot.
            db.value::<u64>("SELECT count(*) FROM service", ())?;
            drop(lock);
            Ok(work(db)?)
        })
    }
}

pub(in crate::store) fn without_secrets(copy: &Db) -> SqlResult<Vec<Table>> {
    let mut tables = copy::tables(copy)?;
    // SECURITY: A restore brings back no token, since any may have been revoked meanwhile.
    tables.retain(|table| table.name != "tokens");
    tables.retain(|table| table.name != "tickets");
    Ok(tables)
}

/// Makes a copy that has all its rows ready to be served.
pub(in crate::store) fn finish(copy: &Db, now: Timestamp) -> SqlResult<()> {
    copy.transaction(Access::Setup, activity::settle)?;
    commands::abandon_all(copy, now)?;
    identity::mark(copy, now)?;
    copy.script(LOGGED)
}
