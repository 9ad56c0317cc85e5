//! The driver for PostgreSQL, which several gateways may use at once.
//!
//! It connects when it is first used, and again whenever it must.

mod certificate;
mod connect;
mod session;
mod tls;
mod types;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use self::session::Session;
use super::check::ONLY_EXAMINED;
use super::shared::VERSION;
use super::sql::{Access, Cell, Driver, Fault, Insert, Lock, SqlError, SqlResult, Visitor};
use crate::Database;
use crate::core::job::DeviceRow;

/// After a connection has failed, everything fails at once for this long.
const HOLD_OFF: Duration = Duration::from_millis(250);
const ROWS_FETCHED: usize = 4096;
/// A row and its two index entries. PostgreSQL's files do not shrink when rows are deleted, so
/// their size cannot tell retention when to stop.
const BYTES_PER_READING: u64 = 180;

/// The half of an advisory lock's key that tells our schema from others in the database.
const OUR_LOCKS: &str = "'fyber_schema'::regclass::oid::integer";
/// Held for the moment in which ids are reserved. It lies above every [`Lock`].
const RESERVING: u8 = 100;
/// For a schema that may not exist yet: "FYBD".
const SETUP_LOCK: &str = "SELECT pg_advisory_xact_lock(1180254788, 0)";

/// The key of the lock on the reserved ids that end with `last`.
fn range_lock(last: &str) -> String {
    format!("{OUR_LOCKS}, ((1 << 30) + {last} % (1 << 30))::integer")
}

pub(super) struct Postgres {
    database: Database,
    /// Where relative paths in the URL start.
    folder: PathBuf,
    /// It writes nothing, and so can take an older schema as it is.
    only_examines: bool,
    state: RefCell<State>,
    interrupted: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    incarnation: u64,
    refused: Option<(Instant, SqlError)>,
    transaction: Option<Access>,
    leads: bool,
    fails_writes: bool,
}

impl Postgres {
    pub(super) fn new(database: &Database, folder: &Path) -> Self {
        let (state, interrupted) = Default::default();
        Self {
            database: database.clone(),
            folder: folder.into(),
            only_examines: false,
            state,
            interrupted,
        }
    }

    pub(super) fn to_examine(database: &Database, folder: &Path) -> Self {
        Self { only_examines: true, ..Self::new(database, folder) }
    }

    fn with_session<T>(&self, work: impl Fn(&mut Session) -> SqlResult<T>) -> SqlResult<T> {
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Fault::Store.because("interrupted"));
        }
        let state = &mut *self.state.borrow_mut();
        // A new connection would lack the locks.
        let may_renew = state.transaction.is_none() && !state.leads;
        // An idle connection may have died long ago, and a read is safe to repeat.
        let mut may_repeat = may_renew && state.session.is_some();
        loop {
            let session = match &mut state.session {
                Some(session) => session,
                None if may_renew => self.connect(state)?,
                None => return Err(self.blame(Fault::Away.because("the connection was lost"))),
            };
            let outcome = work(session);
            let is_lost = state.session.take_if(|session| session.is_lost()).is_some();
            if !(outcome.is_err() && is_lost && std::mem::take(&mut may_repeat)) {
                return outcome.map_err(|error| self.blame(error));
            }
        }
    }

    fn connect<'a>(&self, state: &'a mut State) -> SqlResult<&'a mut Session> {
        if let Some((_, error)) = state.refused.as_ref().filter(|(at, _)| at.elapsed() < HOLD_OFF) {
            return Err(error.clone());
        }
        let session = Session::open(&self.database, &self.folder).map_err(|e| self.blame(e));
        let session = session.inspect_err(|e| state.refused = Some((Instant::now(), e.clone())))?;
        state.incarnation += 1;
        Ok(state.session.insert(session))
    }

    fn blame(&self, error: SqlError) -> SqlError {
        error.fault.because(format!("{}: {}", self.database, error.cause))
    }

    fn number(&self, sql: &str) -> SqlResult<u64> {
        let mut number = 0;
        self.query(sql, &[], &mut |row| row.get(0).map(|found| number = found))?;
        Ok(number)
    }

    fn begin_setup(&self) -> SqlResult<()> {
        self.script("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        self.state.borrow_mut().transaction = Some(Access::Setup);
        self.with_session(Session::wait_for_ever)?;
        self.script(SETUP_LOCK)?;
        // Even with IF NOT EXISTS, creating a schema takes a right that using one does not.
        match self.database.schema() {
            Some(name) if self.number("SELECT current_schema() IS NULL")? == 1 => {
                self.script(&format!("CREATE SCHEMA \"{name}\""))
            }
            _ => Ok(()),
        }
    }
}

impl Driver for Postgres {
    fn begin(&self, access: Access) -> SqlResult<()> {
        let begin = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            _ if self.only_examines => return Err(Fault::Store.because(ONLY_EXAMINED)),
            _ if self.state.borrow().fails_writes => {
                return Err(Fault::Store.because("writes are made to fail"));
            }
            // A gateway that freezes with locks in hand loses its connection, and them with it.
            Access::Write => {
                "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL idle_in_transaction_session_timeout = '5s'"
            }
            Access::Setup => return self.begin_setup(),
        };
        // Another gateway may have migrated the schema. Having read this, we hold off the next.
        let sql = format!("{begin}; SELECT version FROM fyber_schema");
        let version = self.with_session(|session| session.script(&sql))?;
        self.state.borrow_mut().transaction = Some(access);
        match version.and_then(|version| version.parse().ok()) {
            Some(VERSION) => Ok(()),
            Some(1..VERSION) if self.only_examines => Ok(()),
            _ => Err(self.blame(Fault::Store.because(
                "its format has changed while this program ran; upgrade fyber, and start it again",
            ))),
        }
    }

    fn commit(&self) -> SqlResult<()> {
        let writes = self.state.borrow().transaction != Some(Access::Read);
        self.with_session(|session| match session.script("COMMIT") {
            Err(error) if writes && session.is_lost() => Err(Fault::InDoubt.because(error.cause)),
            outcome => outcome.map(|_| session.end_transaction()),
        })?;
        self.state.borrow_mut().transaction = None;
        Ok(())
    }

    fn roll_back(&self) {
        let state = &mut *self.state.borrow_mut();
        state.transaction = None;
        state.session.take_if(|session| session.roll_back().is_err());
    }

    fn script(&self, sql: &str) -> SqlResult<()> {
        self.with_session(|session| session.script(sql)).map(drop)
    }

    fn query(&self, sql: &str, params: &[Cell<'_>], visit: Visitor<'_>) -> SqlResult<()> {
        self.with_session(|session| session.query(sql, params))?.iter().try_for_each(|r| visit(r))
    }

    fn scan(&self, sql: &str, params: &[Cell<'_>], visit: Visitor<'_>) -> SqlResult<()> {
        self.post(&format!("DECLARE scan NO SCROLL CURSOR FOR {sql}"), params)?;
        loop {
            let rows = self.with_session(|session| session.fetch("scan", ROWS_FETCHED))?;
            rows.iter().try_for_each(|row| visit(row))?;
            if rows.len() < ROWS_FETCHED {
                return self.post("CLOSE scan", &[]);
            }
        }
    }

    fn execute(&self, sql: &str, params: &[Cell<'_>]) -> SqlResult<u64> {
        self.with_session(|session| session.execute(sql, params))
    }

    fn post(&self, sql: &str, params: &[Cell<'_>]) -> SqlResult<()> {
        debug_assert!(self.state.borrow().transaction.is_some());
        self.with_session(|session| session.post(sql, params))
    }

    fn insert_all(&self, into: &Insert<'_>, cells: &[Cell<'_>]) -> SqlResult<()> {
        if cells.is_empty() {
            return Ok(());
        }
        self.with_session(|session| session.insert_all(into, cells))
    }

    fn lock(&self, lock: Lock) -> SqlResult<()> {
        let sql = format!("SELECT pg_advisory_xact_lock({OUR_LOCKS}, {})", lock as u8);
        self.post(&sql, &[])?;
        match lock {
            // No reservation is in use now, and any that were given up must not leave a gap.
            Lock::Readings => self.post("SELECT setval('reserved_readings', 0)", &[]),
            _ => Ok(()),
        }
    }

    fn reserve_readings(&self, count: usize) -> SqlResult<(i64, i64)> {
        let share = Lock::Readings as u8;
        self.post(&format!("SELECT pg_advisory_xact_lock_shared({OUR_LOCKS}, {share})"), &[])?;
        // Going back to the savepoint gives up the lock, but a sequence keeps its value.
        self.post("SAVEPOINT reserving", &[])?;
        self.post(&format!("SELECT pg_advisory_xact_lock({OUR_LOCKS}, {RESERVING})"), &[])?;
        self.post(
            "SELECT setval('reserved_readings', ? + greatest(last_value,
                 (SELECT last_reading FROM blocks ORDER BY id DESC LIMIT 1))) FROM reserved_readings",
            &[Cell::Integer(count as i64)],
        )?;
        self.post("ROLLBACK TO reserving", &[])?;
        self.post("RELEASE reserving", &[])?;
        let (last, mut found) = ("currval('reserved_readings')", (0, 0));
        let sql = format!(
            "SELECT {last}, sensors_epoch, pg_advisory_xact_lock({}) FROM tally",
            range_lock(last)
        );
        self.query(&sql, &[], &mut |row| row.unpack::<(i64, i64)>().map(|it| found = it))?;
        Ok((found.0 - count as i64, found.1))
    }

    fn await_readings(&self, last: i64) -> SqlResult<()> {
        let sql = format!("SELECT pg_advisory_xact_lock_shared({})", range_lock("?::bigint"));
        self.post(&sql, &[Cell::Integer(last)])
    }

    fn lock_activity(
        &self,
        columns: &str,
        devices: &[DeviceRow],
        visit: Visitor<'_>,
    ) -> SqlResult<()> {
        let sql = format!(
            "SELECT {columns} FROM activity WHERE device = ANY(?) ORDER BY device FOR NO KEY UPDATE"
        );
        let ids: Vec<_> = devices.iter().map(|device| device.0).collect();
        self.with_session(|session| session.query_ids(&sql, &ids))?
            .iter()
            .try_for_each(|r| visit(r))
    }

    fn version(&self) -> SqlResult<usize> {
        Ok(match self.number("SELECT to_regclass('fyber_schema') IS NULL")? {
            0 => self.number("SELECT version FROM fyber_schema")? as usize,
            _ => 0,
        })
    }

    fn index_hint(&self, _: Option<&str>) -> String {
        String::new()
    }

    fn size(&self) -> SqlResult<u64> {
        self.number(
            "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relkind = 'r' AND
                 relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'readings'::regclass)",
        )
    }

    fn used(&self, readings: u64, texts_and_names: u64) -> SqlResult<u64> {
        Ok(readings.saturating_mul(BYTES_PER_READING).saturating_add(texts_and_names))
    }

    fn release_space(&self, _: bool) -> SqlResult<bool> {
        Ok(false)
    }

    fn incarnation(&self) -> u64 {
        self.state.borrow().incarnation
    }

    #[cfg(any(feature = "mqtt", feature = "webhooks"))]
    fn lead(&self, role: super::Role) -> SqlResult<bool> {
        let sql = format!("SELECT pg_try_advisory_lock({OUR_LOCKS}, {})", role as i8);
        let leads = self.number(&sql)? == 1;
        if leads {
            self.state.borrow_mut().leads = true;
            // A leader that freezes falls silent, and so loses its connection.
            let limits = "SET idle_session_timeout = '10s';
                          SET idle_in_transaction_session_timeout = '10s'";
            self.script(limits).inspect_err(|_| self.resign())?;
        }
        Ok(leads)
    }

    #[cfg(any(feature = "mqtt", feature = "webhooks"))]
    fn resign(&self) {
        let state = &mut *self.state.borrow_mut();
        (state.session, state.leads) = (None, false);
    }

    fn fail_writes(&self, fail: bool) -> SqlResult<()> {
        self.state.borrow_mut().fails_writes = fail;
        Ok(())
    }

    /// Statements are short, so it is enough that the next one fails.
    #[cfg(feature = "http")]
    fn interrupt(&self) -> super::Interrupt {
        let interrupted = self.interrupted.clone();
        interrupted.store(false, Ordering::Relaxed);
        Box::new(move || interrupted.store(true, Ordering::Relaxed))
    }

    fn as_sqlite(&self) -> Option<&rusqlite::Connection> {
        None
    }
}
