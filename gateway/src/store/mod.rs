//! The registry and the readings, in SQLite.
//!
//! No SQL leaves this module, and no clock or random generator enters it. Each method is one
//! transaction. Other processes may use the same file at the same time.

#[cfg(feature = "http")]
mod browse;
mod commands;
mod file;
mod fleet;
mod history;
mod jobs;
#[cfg(feature = "mqtt")]
mod newest;
#[cfg(feature = "mqtt")]
mod publishing;
mod query;
mod readings;
mod registry;
mod retention;
mod sessions;
#[cfg(test)]
mod tests;

use std::fmt;

use fyber_proto::Suite;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{
    Connection, ErrorCode, OptionalExtension, Params, Row, ToSql, Transaction, TransactionBehavior,
};

#[cfg(feature = "http")]
pub(crate) use self::browse::Interrupt;
#[cfg(feature = "mqtt")]
pub(crate) use self::newest::Newest;
pub(crate) use self::registry::{Enrolment, NodeKey};
pub(crate) use self::retention::Pruned;
use crate::core::job::DeviceRow;
use crate::{Error, Result, Timestamp};

type SqlResult<T> = rusqlite::Result<T>;

/// The database behind a [`Gateway`](crate::Gateway), as the protocol core uses it.
pub struct Store {
    db: Connection,
    sensors: readings::SensorIds,
    /// The operator's changes up to this one have been reported.
    revision: i64,
    outage: Option<jobs::Outage>,
}

impl Store {
    /// Makes every write fail, or work again, as if the disk were full. For simulations.
    pub fn fail_writes(&mut self, fail: bool) -> Result<()> {
        Ok(self.db.pragma_update(None, "query_only", fail)?)
    }

    /// Runs `work` on one snapshot.
    fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let snapshot = self.db.unchecked_transaction()?;
        work(&snapshot)
    }

    /// Runs `work` durably, or not at all.
    fn write<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let transaction = begin_write(&mut self.db)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.db.path()).finish_non_exhaustive()
    }
}

/// Takes the write lock at once: a reader that upgrades fails instead of waiting its turn.
fn begin_write(db: &mut Connection) -> SqlResult<Transaction<'_>> {
    db.transaction_with_behavior(TransactionBehavior::Immediate)
}

/// Statements that are compiled once for each connection.
trait Sql {
    /// Returns how many rows changed.
    fn run(&self, sql: &str, params: impl Params) -> SqlResult<usize>;

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> SqlResult<T>,
    ) -> SqlResult<Option<T>>;

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>>;

    /// The first column of a row that must exist.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> SqlResult<T> {
        self.first(sql, params, |row| row.get(0))?.ok_or(rusqlite::Error::QueryReturnedNoRows)
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> SqlResult<usize> {
        self.prepare_cached(sql)?.execute(params)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> SqlResult<T>,
    ) -> SqlResult<Option<T>> {
        self.prepare_cached(sql)?.query_row(params, read).optional()
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>> {
        self.prepare_cached(sql)?.query_map(params, read)?.collect()
    }
}

#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let remedy = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "; free some space",
            Some(ErrorCode::SystemIoFailure) => "; check that the disk is sound and has space",
            Some(ErrorCode::DatabaseBusy) => "; another program is holding it",
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => "; check the folder's permissions",
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => "; restore a backup",
            _ => "",
        };
        Self::Store { cause: format!("{error}{remedy}") }
    }
}

/// A suite as a column.
struct SuiteId(Suite);

impl FromSql for SuiteId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let id = u8::column_result(value)?;
        Suite::from_id(id).map(Self).ok_or(FromSqlError::OutOfRange(id.into()))
    }
}

impl FromSql for DeviceRow {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

impl ToSql for DeviceRow {
    fn to_sql(&self, parameter: Assign) -> SqlResult<()> {
        self.0.to_sql(parameter)
    }
}

fn timestamp(row: &Row<'_>, column: usize) -> SqlResult<Timestamp> {
    row.get(column).map(Timestamp::from_unix_millis)
}

fn timestamp_if_any(row: &Row<'_>, column: usize) -> SqlResult<Option<Timestamp>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Timestamp::from_unix_millis))
}
