//! One connection to the server, for a thread that may block.
//!
//! Statements whose outcome nobody needs yet go out with the next one that is waited for, so a
//! transaction takes a round trip for each read, and none for a write.

use std::collections::HashMap;
use std::error::Error as _;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{io, panic, thread};

use futures_util::future::{BoxFuture, join};
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::{Handle, Runtime};
use tokio::time::timeout;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, Error, Row, Statement};

use super::connect::{connect, first_value};
use super::types::{self, Encoded};
use crate::Database;
use crate::store::sql::{Cell, Fault, Insert, SqlError, SqlResult};

/// A server that is silent for this long is given up. Its own time limits come first.
const PATIENCE: Duration = Duration::from_secs(25);
const FAREWELL: Duration = Duration::from_millis(100);
const MOST_POSTED: usize = 1024;
/// For `idle_session_timeout`.
const OLDEST_SERVER: u32 = 14;

/// The statements are written for index lookups. Left to choose, the planner would cache scans of
/// whole tables while those are new and small.
const SETTINGS: &str = "
    SET lock_timeout = '15s';
    SET statement_timeout = '20s';
    SET idle_in_transaction_session_timeout = '10min';
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 5;
    SET tcp_user_timeout = '20s';
    SET enable_seqscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub(super) struct Session {
    client: Arc<Client>,
    statements: HashMap<String, Statement>,
    posted: Vec<BoxFuture<'static, Result<(), Error>>>,
    patience: Duration,
    is_lost: bool,
    // Last, to say farewell once nothing else holds the client.
    engine: Engine,
}

impl Session {
    pub(super) fn open(database: &Database, folder: &Path) -> SqlResult<Self> {
        let mut engine = Engine::new().map_err(|cause| Fault::Store.because(cause))?;
        let (client, connection) = engine.wait(Duration::MAX, connect(database, folder))??;
        engine.connection = Some(connection);
        let (client, statements, posted) = (Arc::new(client), HashMap::new(), Vec::new());
        let mut session =
            Self { client, statements, posted, patience: PATIENCE, is_lost: false, engine };

        let unfit = session.script(&format!(
            "{SETTINGS};
             SELECT CASE WHEN current_setting('server_version_num')::integer < {OLDEST_SERVER}0000
                 THEN 'it needs PostgreSQL {OLDEST_SERVER} or later'
                 WHEN current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII')
                 THEN 'its encoding cannot hold every name; create one with `createdb -E UTF8`' END"
        ))?;
        if let Some(cause) = unfit {
            return Err(Fault::Store.because(cause));
        }
        if let Some(schema) = database.schema() {
            session.script(&format!("SET search_path = \"{schema}\""))?;
        }
        Ok(session)
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// Lifts the time limits until the transaction ends.
    pub(super) fn wait_for_ever(&mut self) -> SqlResult<()> {
        self.patience = Duration::MAX;
        self.script("SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0").map(drop)
    }

    pub(super) fn end_transaction(&mut self) {
        self.patience = PATIENCE;
    }

    pub(super) fn roll_back(&mut self) -> SqlResult<()> {
        self.end_transaction();
        match self.settle() {
            Err(error) if self.is_lost => Err(error),
            _ => self.script("ROLLBACK").map(drop),
        }
    }

    /// Returns the first value of the last row, if there is one.
    pub(super) fn script(&mut self, sql: &str) -> SqlResult<Option<String>> {
        let client = self.client.clone();
        Ok(first_value(&self.wait(client.simple_query(sql))?))
    }

    pub(super) fn query(&mut self, sql: &str, params: &[Cell<'_>]) -> SqlResult<Vec<Row>> {
        let (client, (statement, params)) = (self.client.clone(), self.bind(sql, params)?);
        self.wait(async { client.query_raw(&statement, params).await?.try_collect().await })
    }

    /// A query whose one parameter is an array.
    pub(super) fn query_ids(&mut self, sql: &str, ids: &[i64]) -> SqlResult<Vec<Row>> {
        let (client, statement) = (self.client.clone(), self.prepare(sql)?);
        self.wait(client.query(&statement, &[&ids]))
    }

    /// Its statement is not kept, since each cursor has other columns.
    pub(super) fn fetch(&mut self, cursor: &str, count: usize) -> SqlResult<Vec<Row>> {
        let client = self.client.clone();
        self.wait(client.query_typed(&format!("FETCH {count} FROM {cursor}"), &[]))
    }

    pub(super) fn execute(&mut self, sql: &str, params: &[Cell<'_>]) -> SqlResult<u64> {
        let (client, (statement, params)) = (self.client.clone(), self.bind(sql, params)?);
        self.wait(client.execute_raw(&statement, params))
    }

    pub(super) fn post(&mut self, sql: &str, params: &[Cell<'_>]) -> SqlResult<()> {
        let (statement, params) = self.bind(sql, params)?;
        if self.posted.len() >= MOST_POSTED {
            self.settle()?;
        }
        self.send(statement, params)
    }

    /// One statement, with an array for each column.
    pub(super) fn insert_all(&mut self, into: &Insert<'_>, cells: &[Cell<'_>]) -> SqlResult<()> {
        let (Insert { table, conflict, .. }, names) = (into, into.columns.join(", "));
        let shape = self.prepare(&format!("SELECT {names} FROM {table}"))?;
        let arrays: Vec<_> =
            shape.columns().iter().map(|c| format!("?::{}[]", c.type_())).collect();
        let arrays = arrays.join(", ");
        let sql =
            format!("INSERT INTO {table} ({names}) SELECT * FROM unnest({arrays}) {conflict}");
        let statement = self.prepare(&sql)?;
        let column = |(at, array)| {
            types::encode(
                &cells.iter().skip(at).step_by(into.columns.len()).collect::<Vec<_>>(),
                array,
            )
        };
        let params = statement.params().iter().enumerate().map(column).collect::<SqlResult<_>>()?;
        // A copy must not pile up in memory.
        if self.patience == Duration::MAX {
            self.settle()?;
        }
        self.send(statement, params)
    }

    fn send(&mut self, statement: Statement, params: Vec<Encoded>) -> SqlResult<()> {
        let client = self.client.clone();
        let mut outcome =
            async move { client.execute_raw(&statement, params).await.map(drop) }.boxed();
        // The first poll gives the statement its place in the order.
        match (&mut outcome).now_or_never() {
            Some(failed) => self.wait(async { failed }),
            None => {
                self.posted.push(outcome);
                Ok(())
            }
        }
    }

    fn bind(&mut self, sql: &str, params: &[Cell<'_>]) -> SqlResult<(Statement, Vec<Encoded>)> {
        let statement = self.prepare(sql)?;
        let params =
            params.iter().zip(statement.params()).map(|(cell, to)| types::encode(cell, to));
        let params = params.collect::<SqlResult<_>>()?;
        Ok((statement, params))
    }

    fn prepare(&mut self, sql: &str) -> SqlResult<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let client = self.client.clone();
        let statement = self.wait(client.prepare(&with_dollars(sql)))?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn settle(&mut self) -> SqlResult<()> {
        self.wait(async { Ok(()) })
    }

    /// The outcome of `work`, unless something that was posted before it has failed.
    fn wait<T: Send>(
        &mut self,
        work: impl Future<Output = Result<T, Error>> + Send,
    ) -> SqlResult<T> {
        let posted = std::mem::take(&mut self.posted);
        let earlier = async {
            let mut all = Ok(());
            for outcome in posted {
                all = all.and(outcome.await);
            }
            all
        };
        let is_setting_up = self.patience == Duration::MAX;
        let both = async {
            tokio::select! {
                outcomes = join(earlier, work) => outcomes,
                never = keep_noting_progress(), if is_setting_up => match never {},
            }
        };
        let outcomes = self.engine.wait(self.patience, both);
        let (earlier, outcome) = outcomes.inspect_err(|_| self.is_lost = true)?;
        self.is_lost |= earlier.as_ref().err().into_iter().chain(outcome.as_ref().err()).any(ends);
        earlier.and(outcome).map_err(explain)
    }
}

/// A statement of a migration is at work, or waits for another gateway's. Keep-alives end the wait
/// for a server that has gone.
async fn keep_noting_progress() -> std::convert::Infallible {
    loop {
        crate::sys::note_progress();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Whether the connection is of no more use. One that cannot write has met a former primary.
fn ends(error: &Error) -> bool {
    error.as_db_error().is_none_or(|error| {
        error.parsed_severity() != Some(Severity::Error)
            || *error.code() == SqlState::READ_ONLY_SQL_TRANSACTION
    })
}

pub(super) fn explain(error: Error) -> SqlError {
    // The details are left out, since they may quote a row.
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map_or(error.to_string(), |cause| format!("{error}: {cause}"));
        let io = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        return match io.map(io::Error::kind) {
            Some(io::ErrorKind::InvalidData) => {
                Fault::Store.because(format!("{cause}; check `sslrootcert` and the host's name"))
            }
            None if !error.is_closed() => Fault::Store.because(cause),
            _ => Fault::Away.because(cause),
        };
    };
    let (fault, remedy) = match refusal.code().code().as_bytes() {
        [b'2', b'2' | b'3', ..] => (Fault::Row, ""),
        [b'2', b'8', ..] => (Fault::Store, "; check the user name and the password"),
        b"3D000" => (Fault::Store, "; create it with `createdb`"),
        b"42501" | b"3F000" => (Fault::Store, "; make this user the owner of the database"),
        b"42P07" => (Fault::Store, "; give Fyber a schema of its own, with `?schema=fyber`"),
        b"53100" => (Fault::Store, "; free some space"),
        // A broken link, a deadlock, a shutdown, a time limit, a standby or too many clients.
        [b'0', b'8', ..] | [b'4', b'0', ..] | [b'5', b'7', ..] => (Fault::Away, ""),
        b"55P03" | b"25P03" | b"25006" | b"53300" => (Fault::Away, ""),
        _ => (Fault::Store, ""),
    };
    fault.because(format!("{}{remedy}", refusal.message()))
}

/// Spells parameters as PostgreSQL does.
fn with_dollars(sql: &str) -> String {
    let mut parts = sql.split('?');
    let mut spelled = parts.next().unwrap_or_default().to_owned();
    for (part, number) in parts.zip(1..) {
        match part.starts_with(|c: char| c.is_ascii_digit()) {
            true => spelled += &format!("${part}"),
            false => spelled += &format!("${number}{part}"),
        }
    }
    spelled
}

/// A runtime that runs only while somebody waits.
struct Engine {
    runtime: Option<Runtime>,
    connection: Option<tokio::task::JoinHandle<()>>,
}

impl Engine {
    fn new() -> crate::Result<Self> {
        Ok(Self { runtime: Some(crate::sys::runtime()?), connection: None })
    }

    fn wait<T: Send>(
        &self,
        patience: Duration,
        work: impl Future<Output = T> + Send,
    ) -> SqlResult<T> {
        let wait = || self.runtime.as_ref()?.block_on(async { timeout(patience, work).await.ok() });
        // Tokio panics if a thread that runs one runtime waits for another.
        let outcome = match Handle::try_current() {
            Err(_) => wait(),
            Ok(_) => thread::scope(|scope| scope.spawn(wait).join())
                .unwrap_or_else(|cause| panic::resume_unwind(cause)),
        };
        outcome.ok_or_else(|| Fault::Away.because("it does not answer"))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.connection.take().map(|connection| self.wait(FAREWELL, connection));
        // Not waiting for a name server, say.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
