//! The registry and the readings, in SQLite or PostgreSQL.
//!
//! No SQL leaves this module, and no clock or random generator enters its logic. Each method is one
//! transaction. Other processes may use the same database at the same time.

mod activity;
mod batches;
#[cfg(feature = "http")]
mod browse;
mod caller;
#[cfg_attr(not(feature = "http"), expect(dead_code))]
mod census;
mod check;
mod commands;
mod commit;
mod copy;
mod cursors;
mod damaged;
mod devices;
mod erasure;
mod events;
mod fleet;
mod held;
mod history;
mod images;
mod jobs;
mod life;
mod lookups;
#[cfg(feature = "mqtt")]
mod newest;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "mqtt")]
mod publishing;
mod query;
mod readings;
mod refused;
mod registry;
mod retention;
mod retractions;
mod rollouts;
mod salvage;
mod sensors;
mod sessions;
mod settings;
mod shared;
mod sql;
mod sqlite;
mod survey;
mod tags;
#[cfg(test)]
pub(crate) mod tests;
mod tokens;
mod turn;

use std::fmt;
use std::path::PathBuf;

pub(crate) use self::batches::Order;
#[cfg(feature = "http")]
pub(crate) use self::browse::{Delivery, Sample};
pub(crate) use self::caller::Caller;
pub(crate) use self::census::Edition;
#[cfg(feature = "http")]
pub(crate) use self::census::{Group, Health, Slice, Traits};
pub(crate) use self::cursors::Log;
pub(crate) use self::images::IMAGE_STEP;
#[cfg(feature = "mqtt")]
pub(crate) use self::newest::Newest;
#[cfg(feature = "mqtt")]
pub(crate) use self::refused::Feed;
pub(crate) use self::registry::{Enrolment, Found, NodeKey};
pub(crate) use self::retention::Pruned;
pub(crate) use self::rollouts::{Candidate, Sweep, lot};
#[cfg(feature = "http")]
pub(crate) use self::sql::Interrupt;
#[cfg(any(feature = "mqtt", feature = "webhooks"))]
pub(crate) use self::sql::Role;
use self::sql::{Access, Db, Lock, SqlResult};
use crate::sys::files;
use crate::{Database, Error, Result};

/// The database behind a [`Gateway`](crate::Gateway), as the protocol core uses it.
pub struct Store {
    db: Db,
    /// `None` for SQLite.
    database: Option<Database>,
    /// Once this file exists, the store has moved elsewhere.
    forwarding: Option<PathBuf>,
    /// `None` unless the store is in a file.
    files: Option<sqlite::OpenFiles>,
    /// Why this handle cannot write.
    read_only: Option<String>,
    /// How far the log had been copied when a reader last kept it from being emptied.
    log_held_at: Option<i64>,
    sensors: sensors::SensorIds,
    /// The last revision that [`changes`](Self::changes) has reported. `None` until the database
    /// has first answered.
    revision: Option<i64>,
    /// Retention's clock, as this handle last saw it.
    service_millis: Option<i64>,
    deferred: activity::Deferred,
    held: held::Held,
    watch: rollouts::Watch,
    survey: survey::Survey,
    /// The readings that `max_size` takes next.
    round: Option<retention::Round>,
    /// Only a server keeps one.
    reserve: Option<retention::Reserve>,
    outage: Option<jobs::Outage>,
    /// While this is set, every job fails, and it says why.
    suspension: Option<String>,
}

impl Store {
    /// Makes every write fail, or work again, as if the disk were full.
    #[deprecated(note = "only for tests: use `testing::fail_writes` (feature `testing`)")]
    pub fn fail_writes(&mut self, fail: bool) -> Result<()> {
        Ok(self.db.fail_writes(fail)?)
    }

    fn over(db: Db, database: Option<Database>) -> Self {
        Self {
            db,
            database,
            forwarding: None,
            files: None,
            read_only: None,
            log_held_at: None,
            sensors: Default::default(),
            revision: None,
            service_millis: None,
            deferred: Default::default(),
            held: Default::default(),
            watch: Default::default(),
            survey: Default::default(),
            round: None,
            reserve: None,
            outage: None,
            suspension: None,
        }
    }

    /// The PostgreSQL database, or `None` for SQLite.
    pub(crate) fn database(&self) -> Option<&Database> {
        self.database.as_ref()
    }

    /// Makes this handle fail from the moment that the file `forwarding` exists.
    pub(crate) fn superseded_by(mut self, forwarding: PathBuf) -> Self {
        self.forwarding = Some(forwarding);
        self
    }

    /// Fails if the store's files have been deleted, moved or replaced since they were opened.
    fn check_files(&self) -> SqlResult<()> {
        self.files.as_ref().map_or(Ok(()), |files| files.check(&self.db))
    }

    /// True once that has been noticed. The handle is then of no more use.
    pub(crate) fn has_lost_its_files(&self) -> bool {
        self.files.as_ref().is_some_and(sqlite::OpenFiles::are_lost)
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.read_only.clone().map_or(Ok(()), |cause| Err(Error::Store { cause }))
    }

    pub(crate) fn check_in_use(&self) -> Result<()> {
        self.check_files()?;
        match self.forwarding.as_deref().is_some_and(files::exists) {
            true => Err(Error::refused("the store has just moved to PostgreSQL; run this again")),
            false => Ok(()),
        }
    }

    /// Notes the latest revision and retention's clock, to measure later changes against.
    pub(crate) fn start_watching(&mut self) -> Result<()> {
        self.service_millis = Some(retention::clock(&self.db)?);
        self.revision = Some(registry::last_revision(&self.db)?);
        Ok(())
    }

    /// Runs `work` on one snapshot.
    fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.check_in_use()?;
        let result = self.db.transaction(Access::Read, work);
        // If the files were lost meanwhile, neither a result nor an error can be believed.
        self.check_files()?;
        result
    }

    /// Runs `work` durably, or not at all. It must lock the devices that it changes.
    fn write<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.check_writable()?;
        self.check_files()?;
        self.check_room_for_upkeep()?;
        let work = |db: &Db| self.check_in_use().and_then(|()| work(db));
        let result = self.db.transaction(Access::Write, work);
        self.check_files()?;
        result
    }

    /// A write for an operator. These hold one lock, and so run one at a time.
    fn operate<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.write(|db| {
            db.lock(Lock::Operator)?;
            work(db)
        })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.files.as_ref().inspect(|files| files.before_close(&self.db));
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("database", &self.database).finish_non_exhaustive()
    }
}
