//! The core's jobs, many to a transaction.
//!
//! A job that is reported as failed may have been committed all the same, if the connection broke
//! just then. That is safe, since the node asks again and every job may be repeated.

use super::commit::{Commit, changed_device};
use super::lookups::Lookups;
use super::sql::{Access, Db, Fault, Lock, SqlError, SqlResult};
use super::{Store, devices, registry};
use crate::core::job::{Change, Job, Report, Task};
use crate::{Error, Result, Timestamp};

/// Jobs are failing.
pub(super) struct Outage {
    cause: String,
    ends_with: Recovery,
}

/// What shows that the store works, from the weakest sign to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Recovery {
    /// A write of our own, since the nodes may all have left for another gateway.
    Probe,
    Write,
    /// A full disk may still take writes that need no new page.
    Readings,
}

impl Store {
    /// Runs `jobs` in one transaction, and reports on each, in order, once that is durable.
    ///
    /// If the store cannot be written, the jobs that only read still succeed.
    pub fn execute(&mut self, jobs: &[Job]) -> Vec<Report> {
        if self.suspension.is_some() {
            return fail(jobs);
        }
        if let Err(error) = self.check_files() {
            self.note_outage(error, jobs);
            return fail(jobs);
        }
        self.held.now = jobs.last().map_or(self.held.now, |job| job.unix_millis);
        self.note_time(Timestamp::from_unix_millis(self.held.now));
        if jobs.iter().all(|job| changed_device(job).is_none()) {
            return self.execute_reads(jobs);
        }
        let mut committed = self.commit(jobs);
        if committed.as_ref().is_err_and(|error| error.fault == Fault::OutOfTurn) {
            // Having forgotten its sensors, it now stores alone.
            committed = self.commit(jobs);
        }
        let error = match committed {
            Ok((reports, recovery)) => {
                self.recover(recovery);
                return reports;
            }
            Err(error) => error,
        };
        let fault = error.fault;
        // One job's fault, such as a damaged row, must not fail its neighbours for ever.
        if fault == Fault::Row && jobs.len() > 1 {
            return jobs.chunks(jobs.len() / 2).flat_map(|half| self.execute(half)).collect();
        }
        self.note_outage(error, jobs);
        if matches!(fault, Fault::Row | Fault::Store) {
            self.execute_reads(jobs)
        } else {
            fail(jobs)
        }
    }

    /// The devices that operators have changed since the last call, or since the store was opened,
    /// and those with a command that is no longer held back for the clock. This is also when a
    /// rollout pauses itself, and when a device is found to be overdue.
    pub fn changes(&mut self) -> Result<Vec<Change>> {
        self.check_files()?;
        // Whatever makes these fail also fails jobs, and is reported then.
        let _ = self.sweep_if_idle();
        let _ = self.review_rollouts();
        let _ = self.survey();
        let Some(reported) = self.revision else {
            return self.start_watching().map(|()| Vec::new());
        };
        let last = registry::last_revision(&self.db)?;
        if self.outage.as_ref().is_some_and(|outage| outage.ends_with == Recovery::Probe) {
            self.write(|db| Ok(probe(db)?))?;
            self.recover(Recovery::Probe);
        }
        if last == reported {
            return Ok(self.release_held());
        }
        let (last, changed) = self.read(|db| {
            let last = registry::last_revision(db)?;
            // A database that has been put back numbers its changes anew.
            Ok((last, devices::changed(db, if last < reported { 0 } else { reported })?))
        })?;
        self.revision = Some(last);
        Ok(changed.into_iter().map(Change).chain(self.release_held()).collect())
    }

    /// Why jobs are failing, until something shows the cause to be gone.
    pub(crate) fn outage(&self) -> Option<&str> {
        self.suspension.as_deref().or(self.outage.as_ref().map(|outage| outage.cause.as_str()))
    }

    /// Fails every job for this cause, or no longer.
    pub(crate) fn suspend(&mut self, cause: Option<&Error>) {
        self.suspension = cause.map(Error::to_string);
    }

    fn commit(&mut self, jobs: &[Job]) -> SqlResult<(Vec<Report>, Recovery)> {
        self.read_only.as_ref().map_or(Ok(()), |cause| Err(Fault::Store.because(cause)))?;
        self.check_reserve()?;
        self.check_room_for_jobs()?;
        let Self { db, sensors, deferred, held, watch, .. } = self;
        let commit = Commit { db, sensors, deferred, held, watch };
        let committed = db.transaction(Access::Write, |_| commit.run(jobs));
        // A commit counts only if it went to files that are still the store.
        let outcome = self.check_files().and(committed).inspect_err(|_| {
            self.sensors.forget();
            self.deferred = Default::default();
        });
        let (reports, has_stored) = outcome?;
        Ok((reports, if has_stored { Recovery::Readings } else { Recovery::Write }))
    }

    fn execute_reads(&mut self, jobs: &[Job]) -> Vec<Report> {
        let mut failure = None;
        // Only for speed: one snapshot is cheaper than one for each statement.
        let reports = self.db.transaction(Access::Read, |db| {
            // If this fails, so does each job for which it matters.
            let mut lookups = Lookups::ahead_of(db, jobs.iter()).unwrap_or_default();
            let answer = |job: &Job| {
                lookups.answer(db, job).unwrap_or_else(|error| {
                    failure.get_or_insert(error);
                    job.failed()
                })
            };
            Ok(jobs.iter().map(answer).collect())
        });
        if let Some(error) = failure.or(reports.as_ref().err().cloned()) {
            self.note_outage(error, jobs);
        }
        reports.unwrap_or_else(|_| fail(jobs))
    }

    fn recover(&mut self, sign: Recovery) {
        self.outage.take_if(|outage| sign >= outage.ends_with);
    }

    fn note_outage(&mut self, error: SqlError, jobs: &[Job]) {
        let (ends_with, fault) = match error.fault {
            Fault::Away | Fault::InDoubt => (Recovery::Probe, Fault::Away),
            fault if jobs.iter().any(|job| matches!(job.task, Task::Readings(_))) => {
                (Recovery::Readings, fault)
            }
            fault => (Recovery::Write, fault),
        };
        let ends_with = self.outage.as_ref().map_or(ends_with, |it| it.ends_with.max(ends_with));
        let cause = Error::from(SqlError { fault, ..error }).to_string();
        self.outage = Some(Outage { cause, ends_with });
    }
}

/// Changes nothing, but waits for all that storing a reading would, a standby included.
fn probe(db: &Db) -> SqlResult<()> {
    db.run("DELETE FROM activity WHERE device < 0", ())?;
    db.lock(Lock::Readings)?;
    db.run("DELETE FROM readings WHERE id < 0", ())?;
    db.run("UPDATE service SET millis = millis", ())
}

fn fail(jobs: &[Job]) -> Vec<Report> {
    jobs.iter().map(Job::failed).collect()
}
