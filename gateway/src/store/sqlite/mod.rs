//! The driver for SQLite. It lets one transaction write at a time, and so needs no other lock.

pub(super) mod backup;
mod connect;
pub(super) mod file;
mod identity;
mod log;
mod rewrite;

use std::path::{Path, PathBuf};

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode};

#[cfg(test)]
pub(super) use self::file::migrate;
pub(super) use self::identity::OpenFiles;
use super::sql::{Access, Cell, Driver, Fault, Insert, Lock, Row, SqlError, SqlResult, Visitor};
use crate::core::job::DeviceRow;

/// Starting a statement costs about as much as a row does.
const ROWS_AT_ONCE: usize = 32;
/// Free pages that go back to the file system in one step.
const PAGES_RELEASED: u64 = 256;
/// Free pages that stay for new rows, or a twentieth of the store if that is more.
const PAGES_KEPT: u64 = 64;

/// Steps of SQLite's virtual machine.
const STEPS_OF_PROGRESS: i32 = 100;

thread_local! {
    /// Whether the last transaction that this thread began was for [`Access::Setup`].
    static IS_SETTING_UP: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// SQLite calls this while a statement runs. It never interrupts that.
fn note_progress() -> bool {
    IS_SETTING_UP.get().then(crate::sys::note_progress);
    false
}

const DAMAGE_REMEDY: &str = "run `fyber check`, and then `fyber salvage` or restore a backup";

fn log_path(store: &Path) -> PathBuf {
    with_suffix(store, "-wal")
}

/// The log's index, which connections share.
fn index_path(store: &Path) -> PathBuf {
    with_suffix(store, "-shm")
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

impl Driver for Connection {
    fn begin(&self, access: Access) -> SqlResult<()> {
        IS_SETTING_UP.set(access == Access::Setup);
        // Takes the write lock at once: a reader that upgrades fails instead of waiting its turn.
        self.post(if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, &[])
    }

    fn commit(&self) -> SqlResult<()> {
        self.post("COMMIT", &[])
    }

    fn roll_back(&self) {
        // Some failures have done so already.
        let _ = self.execute_batch("ROLLBACK");
    }

    fn script(&self, sql: &str) -> SqlResult<()> {
        Ok(self.execute_batch(sql)?)
    }

    fn query(&self, sql: &str, params: &[Cell<'_>], visit: Visitor<'_>) -> SqlResult<()> {
        query(&mut self.prepare_cached(sql)?, params, visit)
    }

    fn scan(&self, sql: &str, params: &[Cell<'_>], visit: Visitor<'_>) -> SqlResult<()> {
        self.query(sql, params, visit)
    }

    fn execute(&self, sql: &str, params: &[Cell<'_>]) -> SqlResult<u64> {
        let mut statement = self.prepare_cached(sql)?;
        bind(&mut statement, params)?;
        Ok(statement.raw_execute()? as u64)
    }

    fn post(&self, sql: &str, params: &[Cell<'_>]) -> SqlResult<()> {
        Driver::execute(self, sql, params).map(drop)
    }

    fn insert_all(&self, into: &Insert<'_>, cells: &[Cell<'_>]) -> SqlResult<()> {
        let Insert { table, columns, conflict } = into;
        // A statement that can only fail as a whole would keep a journal of its own.
        let sql = |values| {
            format!("INSERT OR FAIL INTO {table} ({}) {values} {conflict}", columns.join(", "))
        };
        in_bulk(self, sql, columns.len(), cells, &mut |_| Ok(()))
    }

    fn lock(&self, _: Lock) -> SqlResult<()> {
        Ok(())
    }

    fn lock_activity(
        &self,
        columns: &str,
        devices: &[DeviceRow],
        visit: Visitor<'_>,
    ) -> SqlResult<()> {
        let sql = |values| {
            format!("SELECT {columns} FROM ({values}) CROSS JOIN activity ON device = column1")
        };
        let cells: Vec<_> = devices.iter().map(|device| Cell::Integer(device.0)).collect();
        in_bulk(self, sql, 1, &cells, visit)
    }

    fn version(&self) -> SqlResult<usize> {
        Ok(self.query_row("PRAGMA user_version", (), |row| row.get(0))?)
    }

    fn index_hint(&self, index: Option<&str>) -> String {
        index.map_or("NOT INDEXED".to_owned(), |index| format!("INDEXED BY {index}"))
    }

    fn size(&self) -> SqlResult<u64> {
        page_counts(self).map(|(pages, _, page_size)| pages * page_size)
    }

    fn used(&self, _: u64, _: u64) -> SqlResult<u64> {
        page_counts(self).map(|(pages, free, page_size)| (pages - free) * page_size)
    }

    fn release_space(&self, all: bool) -> SqlResult<bool> {
        let (pages, free, page_size) = page_counts(self)?;
        if free <= if all { 0 } else { PAGES_KEPT.max(pages / 20) } {
            // The file shrinks only with a checkpoint, which a quiet store may not reach for days.
            let file = self.path().and_then(|path| std::fs::metadata(path).ok());
            if file.is_some_and(|file| file.len() > pages * page_size) {
                self.query("PRAGMA wal_checkpoint(PASSIVE)", &[], &mut |_| Ok(()))?;
            }
            return Ok(false);
        }
        self.query(&format!("PRAGMA incremental_vacuum({PAGES_RELEASED})"), &[], &mut |_| Ok(()))?;
        Ok(page_counts(self)?.1 < free)
    }

    fn incarnation(&self) -> u64 {
        0
    }

    #[cfg(any(feature = "mqtt", feature = "webhooks"))]
    fn lead(&self, _: super::Role) -> SqlResult<bool> {
        Ok(true)
    }

    #[cfg(any(feature = "mqtt", feature = "webhooks"))]
    fn resign(&self) {}

    fn fail_writes(&self, fail: bool) -> SqlResult<()> {
        Ok(self.pragma_update(None, "query_only", fail)?)
    }

    #[cfg(feature = "http")]
    fn interrupt(&self) -> super::Interrupt {
        let handle = self.get_interrupt_handle();
        Box::new(move || handle.interrupt())
    }

    fn as_sqlite(&self) -> Option<&Connection> {
        Some(self)
    }
}

/// Runs the statement that `sql` makes of a `VALUES` clause on all of `cells`, `width` to a row.
fn in_bulk(
    db: &Connection,
    sql: impl Fn(String) -> String,
    width: usize,
    cells: &[Cell<'_>],
    visit: Visitor<'_>,
) -> SqlResult<()> {
    let row = format!("({}?)", "?,".repeat(width - 1));
    let (many, rest) = cells.split_at(cells.len() - cells.len() % (ROWS_AT_ONCE * width));
    for (cells, rows) in [(many, ROWS_AT_ONCE), (rest, 1)] {
        if !cells.is_empty() {
            let values = format!("VALUES {}", vec![row.as_str(); rows].join(","));
            let mut statement = db.prepare_cached(&sql(values))?;
            cells.chunks(rows * width).try_for_each(|cells| query(&mut statement, cells, visit))?;
        }
    }
    Ok(())
}

fn bind(statement: &mut CachedStatement<'_>, params: &[Cell<'_>]) -> SqlResult<()> {
    debug_assert_eq!(params.len(), statement.parameter_count());
    for (cell, index) in params.iter().zip(1_usize..) {
        let value = match cell {
            Cell::Null => ValueRef::Null,
            Cell::Integer(number) => ValueRef::Integer(*number),
            Cell::Real(number) => ValueRef::Real(*number),
            Cell::Text(text) => ValueRef::Text(text.as_bytes()),
            Cell::Blob(bytes) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(index, value)?;
    }
    Ok(())
}

fn query(
    statement: &mut CachedStatement<'_>,
    params: &[Cell<'_>],
    visit: Visitor<'_>,
) -> SqlResult<()> {
    bind(statement, params)?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

/// All pages, the free ones among them, and the bytes in each.
fn page_counts(db: &Connection) -> SqlResult<(u64, u64, u64)> {
    let sql = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(db.prepare_cached(sql)?.query_row((), |row| row.try_into())?)
}

impl Row for rusqlite::Row<'_> {
    fn cell(&self, column: usize) -> Option<Cell<'_>> {
        Some(match self.get_ref(column).ok()? {
            ValueRef::Null => Cell::Null,
            ValueRef::Integer(number) => Cell::Integer(number),
            ValueRef::Real(number) => Cell::Real(number),
            ValueRef::Text(text) => Cell::Text(str::from_utf8(text).ok()?.into()),
            ValueRef::Blob(bytes) => Cell::Blob(bytes.into()),
        })
    }

    fn name(&self, column: usize) -> &str {
        self.as_ref().column_name(column).unwrap_or_default()
    }
}

impl From<rusqlite::Error> for SqlError {
    fn from(error: rusqlite::Error) -> Self {
        let remedy = match error.sqlite_error_code() {
            None | Some(ErrorCode::ConstraintViolation) => return Fault::Row.because(error),
            Some(ErrorCode::DiskFull) => "; free some space",
            Some(ErrorCode::SystemIoFailure) => "; check that the disk is sound and has space",
            Some(ErrorCode::DatabaseBusy) => "; another program is holding it",
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => "; check the folder's permissions",
            Some(ErrorCode::DatabaseCorrupt) => &format!("; {DAMAGE_REMEDY}"),
            Some(ErrorCode::NotADatabase) => "; restore a backup",
            _ => "",
        };
        Fault::Store.because(format!("{error}{remedy}"))
    }
}
