//! The little that the store needs of a database.
//!
//! Statements are written once, in the SQL that SQLite and PostgreSQL share, with parameters `?` or
//! `?1`. All that differs between the two is a method of [`Driver`].

mod cell;
mod conditions;

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) use self::cell::{Cell, FromCell, Params, Row, ToCell};
pub(super) use self::conditions::Conditions;
use super::Caller;
use crate::Error;
use crate::core::job::DeviceRow;

pub(super) type SqlResult<T> = Result<T, SqlError>;
pub(super) type Visitor<'a> = &'a mut dyn FnMut(&dyn Row) -> SqlResult<()>;
/// Makes the query under way fail, from another thread.
#[cfg(feature = "http")]
pub(crate) type Interrupt = Box<dyn Fn() + Send>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SqlError {
    pub(super) fault: Fault,
    pub(super) cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(super) enum Fault {
    /// One row is damaged or does not fit. Others may be sound.
    Row,
    /// The disk is full, say.
    Store,
    /// The database server does not answer in time.
    Away,
    /// It went away during a commit.
    InDoubt,
    /// The ids that were reserved for readings are void. It would succeed alone.
    OutOfTurn,
}

impl Fault {
    pub(super) fn because(self, cause: impl ToString) -> SqlError {
        SqlError { fault: self, cause: cause.to_string() }
    }
}

impl SqlError {
    /// The cause without the advice that follows it.
    pub(super) fn bare(&self) -> &str {
        self.cause.split_once("; ").map_or(&self.cause, |(cause, _)| cause)
    }
}

#[doc(hidden)]
impl From<SqlError> for Error {
    fn from(SqlError { fault, cause }: SqlError) -> Self {
        match fault {
            Fault::Row | Fault::Store | Fault::OutOfTurn => Self::Store { cause },
            Fault::Away => Self::DatabaseAway { cause },
            Fault::InDoubt => Self::InDoubt { cause },
        }
    }
}

/// What a transaction is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// Sees one snapshot.
    Read,
    /// Must lock what it relies on.
    Write,
    /// Creates, migrates or fills the schema, alone and for as long as that takes.
    Setup,
}

/// What writers take turns at. Each lock lasts until the transaction ends.
///
/// No transaction can wait for one that waits for it, because all take `Enrolment` and `Operator`
/// first, then their devices in order, then `Retention` or `Rollouts`, then `Readings`, and `Events`
/// last.
#[derive(Clone, Copy)]
pub(super) enum Lock {
    /// Revisions and the ids of commands, which therefore commit in order.
    Operator = 1,
    /// The ids of readings and sensors, likewise: whoever sees one reading sees all before it.
    /// Those who [reserve](Driver::reserve_readings) ids share it.
    Readings = 2,
    Retention = 3,
    /// The names and ids of devices. A long import holds up no revocation.
    Enrolment = 4,
    /// The states of rollouts, and the places under their caps.
    Rollouts = 5,
    /// The ids of events, like those of readings.
    Events = 6,
}

/// What only one of the gateways does at a time.
#[cfg(any(feature = "mqtt", feature = "webhooks"))]
#[derive(Clone, Copy)]
pub(crate) enum Role {
    #[cfg(feature = "mqtt")]
    Mqtt = 0,
    #[cfg(feature = "webhooks")]
    Webhooks = -1,
}

/// Where rows go in bulk.
pub(super) struct Insert<'a> {
    pub(super) table: &'a str,
    pub(super) columns: &'a [&'a str],
    /// Empty, or an `ON CONFLICT` clause.
    pub(super) conflict: &'a str,
}

/// One connection. Outside a transaction it may only read.
pub(super) trait Driver: Send {
    fn begin(&self, access: Access) -> SqlResult<()>;
    /// Returns once the transaction is durable.
    fn commit(&self) -> SqlResult<()>;
    fn roll_back(&self);

    /// Statements without parameters.
    fn script(&self, sql: &str) -> SqlResult<()>;
    fn query(&self, sql: &str, params: &[Cell<'_>], visit: Visitor<'_>) -> SqlResult<()>;
    /// A query in a transaction, whose rows need not all fit in memory.
    fn scan(&self, sql: &str, params: &[Cell<'_>], visit: Visitor<'_>) -> SqlResult<()>;
    /// Returns how many rows changed.
    fn execute(&self, sql: &str, params: &[Cell<'_>]) -> SqlResult<u64>;
    /// Need not wait for the outcome, so a later call in the transaction may report its failure.
    fn post(&self, sql: &str, params: &[Cell<'_>]) -> SqlResult<()>;
    /// Like `post`, for many rows whose cells follow one another.
    fn insert_all(&self, into: &Insert<'_>, cells: &[Cell<'_>]) -> SqlResult<()>;

    fn lock(&self, lock: Lock) -> SqlResult<()>;
    /// Locks `devices`, which are in order, and shows these columns of each one's `activity`.
    fn lock_activity(
        &self,
        columns: &str,
        devices: &[DeviceRow],
        visit: Visitor<'_>,
    ) -> SqlResult<()>;

    /// Takes a share of [`Lock::Readings`], and the next `count` ids that nobody has reserved.
    /// Returns the id before them, and the `sensors_epoch` of the tally.
    fn reserve_readings(&self, _count: usize) -> SqlResult<(i64, i64)> {
        Err(Fault::Store.because("this store has one writer at a time"))
    }
    /// Like `post`, waits for the end of the transaction whose reserved ids end with `last`.
    /// One that has only just reserved them may be missed, so the caller must check.
    fn await_readings(&self, _last: i64) -> SqlResult<()> {
        Ok(())
    }

    /// The version of the schema, as it is.
    fn version(&self) -> SqlResult<usize>;
    /// What follows the table `readings` in a query, for it to use this index or none.
    fn index_hint(&self, index: Option<&str>) -> String;
    /// The bytes in the database.
    fn size(&self) -> SqlResult<u64>;
    /// The bytes that count towards `max_size`, with this many readings and these bytes of texts
    /// and names.
    fn used(&self, readings: u64, texts_and_names: u64) -> SqlResult<u64>;
    /// Gives a little unused space back to the system. Returns whether it did. Some is kept for
    /// new rows, unless `all` of it is wanted.
    fn release_space(&self, all: bool) -> SqlResult<bool>;

    /// Changes when the connection is renewed, perhaps to a replica that lacks the last commits.
    fn incarnation(&self) -> u64;
    /// Tries to become the one connection with this role. Having done so, it is not renewed: if it
    /// is lost, everything fails until it resigns.
    #[cfg(any(feature = "mqtt", feature = "webhooks"))]
    fn lead(&self, role: Role) -> SqlResult<bool>;
    #[cfg(any(feature = "mqtt", feature = "webhooks"))]
    fn resign(&self);

    fn fail_writes(&self, fail: bool) -> SqlResult<()>;
    #[cfg(feature = "http")]
    fn interrupt(&self) -> Interrupt;
    /// The connection itself, if this is SQLite.
    fn as_sqlite(&self) -> Option<&rusqlite::Connection>;
}

/// A driver, with Rust's types for parameters and rows.
pub(super) struct Db {
    driver: Box<dyn Driver>,
    /// On whose behalf an operator's work is done.
    pub(super) caller: Caller,
    /// See [`Self::run_last`].
    last: RefCell<Vec<(&'static str, Conditions)>>,
    /// SQLite forgets an interrupt that comes between two statements.
    is_interrupted: Arc<AtomicBool>,
}

impl Deref for Db {
    type Target = dyn Driver;

    fn deref(&self) -> &Self::Target {
        &*self.driver
    }
}

impl Db {
    pub(super) fn new(driver: impl Driver + 'static) -> Self {
        let (caller, last, is_interrupted) = Default::default();
        Self { driver: Box::new(driver), caller, last, is_interrupted }
    }

    /// Makes the query under way fail, or else the next list that is read.
    #[cfg(feature = "http")]
    pub(super) fn interrupt(&self) -> Interrupt {
        let (flag, interrupt) = (self.is_interrupted.clone(), self.driver.interrupt());
        flag.store(false, Relaxed);
        Box::new(move || {
            flag.store(true, Relaxed);
            interrupt();
        })
    }

    /// Runs `work` wholly or not at all.
    pub(super) fn transaction<T, E: From<SqlError>>(
        &self,
        access: Access,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let undo = Undo(self);
        self.begin(access)?;
        let result = work(self)?;
        let last = self.last.take();
        if !last.is_empty() {
            self.lock(Lock::Events)?;
            last.iter().try_for_each(|(sql, params)| self.run(sql, params))?;
        }
        self.commit()?;
        std::mem::forget(undo);
        Ok(result)
    }

    /// Moves a transaction that only reads on to the present, so that a long query does not keep
    /// SQLite's log from being emptied.
    pub(super) fn renew_snapshot(&self) -> SqlResult<()> {
        match self.as_sqlite() {
            Some(_) => self.commit().and_then(|()| self.begin(Access::Read)),
            None => Ok(()),
        }
    }

    /// See [`Driver::post`].
    pub(super) fn run(&self, sql: &str, params: impl Params) -> SqlResult<()> {
        self.post(sql, params.cells().as_ref())
    }

    /// Runs `sql` just before the commit, under [`Lock::Events`], so that nobody waits long for that.
    pub(super) fn run_last(&self, sql: &'static str, params: impl Params) {
        self.last.borrow_mut().push((sql, Conditions::after(params)));
    }

    /// Returns how many rows changed.
    pub(super) fn change(&self, sql: &str, params: impl Params) -> SqlResult<u64> {
        self.execute(sql, params.cells().as_ref())
    }

    /// See [`Driver::scan`].
    pub(super) fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&dyn Row) -> SqlResult<()>,
    ) -> SqlResult<()> {
        self.scan(sql, params.cells().as_ref(), &mut visit)
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&dyn Row) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>> {
        if self.is_interrupted.swap(false, Relaxed) {
            return Err(Fault::Store.because("interrupted"));
        }
        let mut all = Vec::new();
        self.query(sql, params.cells().as_ref(), &mut |row| read(row).map(|one| all.push(one)))?;
        Ok(all)
    }

    /// Like [`all`](Self::all) for many `keys`, whose list is written `(..)`. It takes them a few at
    /// a time, since a round trip for each would be too slow.
    pub(super) fn among<T>(
        &self,
        sql: &str,
        params: impl Params,
        keys: &[impl ToCell],
        mut read: impl FnMut(&dyn Row) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let (fixed, width) = (params.cells(), if keys.len() == 1 { 1 } else { 64 });
        let list: Vec<_> =
            (1..=width).map(|at| format!("?{}", fixed.as_ref().len() + at)).collect();
        let (sql, mut all) = (sql.replace("(..)", &format!("({})", list.join(", "))), Vec::new());
        for some in keys.chunks(width) {
            let padded = some.iter().cycle().take(width).map(ToCell::cell);
            let cells: Vec<_> = fixed.as_ref().iter().cloned().chain(padded).collect();
            self.query(&sql, &cells, &mut |row| read(row).map(|one| all.push(one)))?;
        }
        Ok(all)
    }

    /// For a query that finds one row at most.
    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read: impl FnMut(&dyn Row) -> SqlResult<T>,
    ) -> SqlResult<Option<T>> {
        let mut found = None;
        self.query(sql, params.cells().as_ref(), &mut |row| read(row).map(|it| found = Some(it)))?;
        Ok(found)
    }

    /// The first column of a row that must exist.
    pub(super) fn value<T: FromCell>(&self, sql: &str, params: impl Params) -> SqlResult<T> {
        self.first(sql, params, |row| row.get(0))?.ok_or_else(missing_row)
    }
}

pub(super) fn missing_row() -> SqlError {
    Fault::Row.because("a row is missing")
}

/// Rolls back when dropped, also in a panic.
struct Undo<'a>(&'a Db);

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        self.0.last.take();
        self.0.roll_back();
    }
}
