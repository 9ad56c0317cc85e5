//! The core's jobs, many to a transaction.

use rusqlite::{Connection, ErrorCode};

use super::readings::Appender;
use super::{Sql, SqlResult, Store, begin_write, commands, history, sessions};
use crate::core::job::{Answer, Change, DeviceRow, Job, Query, Report};
use crate::{Error, Result};

/// Jobs are failing.
pub(super) struct Outage {
    cause: String,
    /// A full disk may still take writes that need no new page, so only stored readings show
    /// that it takes readings again.
    hit_readings: bool,
}

impl Store {
    /// Runs `jobs` in one transaction, and reports on each, in order, once that is durable.
    ///
    /// If the store cannot be written, the jobs that only read still succeed.
    pub fn execute(&mut self, jobs: &[Job]) -> Vec<Report> {
        if jobs.iter().all(only_reads) {
            return self.execute_reads(jobs);
        }
        match self.commit(jobs) {
            Ok((reports, stored_readings)) => {
                self.outage.take_if(|outage| stored_readings || !outage.hit_readings);
                reports
            }
            // One job's fault, such as a damaged row, must not fail its neighbours for ever.
            Err(error) if jobs.len() > 1 && !affects_every_job(&error) => {
                self.sensors.clear();
                jobs.chunks(1).flat_map(|job| self.execute(job)).collect()
            }
            Err(error) => {
                self.sensors.clear();
                self.note_outage(error, jobs);
                self.execute_reads(jobs)
            }
        }
    }

    /// The devices that operators have changed since the last call, or since the store was opened.
    pub fn changes(&mut self) -> Result<Vec<Change>> {
        let (revision, changes) = self.read(|db| {
            let changed: Vec<(DeviceRow, i64)> = db.all(
                "SELECT id, revision FROM devices WHERE revision > ? ORDER BY revision, id",
                [self.revision],
                |row| row.try_into(),
            )?;
            let changes = changed.iter().map(|&(row, _)| sessions::load(db, row).map(Change));
            let revision = changed.last().map_or(self.revision, |&(_, revision)| revision);
            Ok((revision, changes.collect::<SqlResult<_>>()?))
        })?;
        self.revision = revision;
        Ok(changes)
    }

    /// Why jobs are failing, until one succeeds that shows the cause to be gone.
    pub(crate) fn outage(&self) -> Option<&str> {
        self.outage.as_ref().map(|outage| outage.cause.as_str())
    }

    /// Also returns whether any reading was stored.
    fn commit(&mut self, jobs: &[Job]) -> SqlResult<(Vec<Report>, bool)> {
        let transaction = begin_write(&mut self.db)?;
        let mut appender = Appender::new(&transaction, &mut self.sensors)?;
        let reports = jobs.iter().map(|job| Ok(job.report(run(&transaction, &mut appender, job)?)));
        let reports = reports.collect::<SqlResult<_>>()?;
        let stored_readings = appender.finish()?;
        transaction.commit()?;
        Ok((reports, stored_readings))
    }

    fn execute_reads(&mut self, jobs: &[Job]) -> Vec<Report> {
        let mut failure = None;
        // Only for speed: one snapshot is cheaper than one for each statement.
        let snapshot = self.db.unchecked_transaction();
        let mut answer = |job: &Job| {
            look_up(&self.db, &job.query).unwrap_or_else(|error| {
                failure = Some(error);
                Answer::Failed
            })
        };
        let reports = jobs.iter().map(|job| job.report(answer(job))).collect();
        drop(snapshot);
        if let Some(error) = failure {
            self.note_outage(error, jobs);
        }
        reports
    }

    fn note_outage(&mut self, error: rusqlite::Error, jobs: &[Job]) {
        let hit_readings = jobs.iter().any(|job| matches!(job.query, Query::Store(_)))
            || self.outage.as_ref().is_some_and(|outage| outage.hit_readings);
        self.outage = Some(Outage { cause: Error::from(error).to_string(), hit_readings });
    }
}

fn only_reads(job: &Job) -> bool {
    matches!(job.query, Query::FindDevice { .. } | Query::FindTicket(_))
}

fn affects_every_job(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code().is_some_and(|code| code != ErrorCode::ConstraintViolation)
}

/// Answers a job that only reads, and fails any other.
fn look_up(db: &Connection, query: &Query) -> SqlResult<Answer> {
    match *query {
        Query::FindDevice { id, suite, generation } => sessions::find(db, id, suite, generation),
        Query::FindTicket(id) => sessions::find_by_ticket(db, id),
        _ => Ok(Answer::Failed),
    }
}

fn run(db: &Connection, appender: &mut Appender<'_>, job: &Job) -> SqlResult<Answer> {
    let now = job.unix_millis;
    match &job.query {
        Query::FindDevice { .. } | Query::FindTicket(_) => look_up(db, &job.query),
        Query::Confirm(confirmation) => sessions::confirm(db, confirmation, now),
        Query::Store(batch) => Ok(Answer::Stored { next: appender.store(batch, now)? }),
        &Query::Poll { device, address, ref result, fetch } => {
            history::mark_seen(db, device, address, now)?;
            if let Some(result) = result {
                commands::record(db, device, result, now)?;
            }
            let command = if fetch { commands::fetch(db, device, now)? } else { None };
            Ok(Answer::Polled { device: Box::new(sessions::load(db, device)?), command })
        }
        Query::Describe { device, firmware, interval_seconds } => {
            db.run(
                "UPDATE devices SET firmware = nullif(?, ''), interval_seconds = ? WHERE id = ?",
                (firmware, interval_seconds, device),
            )?;
            Ok(Answer::Done)
        }
        &Query::RegisterKey { device, epoch, suite, generation, ref key } => {
            sessions::register_key(db, device, epoch, suite, generation, key)
        }
        Query::NoteFailure { device, cause } => {
            history::note_failure(db, *device, cause, now)?;
            Ok(Answer::Done)
        }
    }
}
