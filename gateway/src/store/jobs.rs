//! The core's jobs, many to a transaction.
//!
//! A job that is reported as failed may have been committed all the same, if the connection broke
//! just then. That is safe, since the node asks again and every job may be repeated.

use super::activity::{self, Ledger};
use super::held::Held;
use super::readings::Appender;
use super::rollouts::Watch;
use super::sql::{Access, Db, Fault, Lock, SqlError, SqlResult};
use super::{
    Store, commands, devices, erasure, history, images, registry, rollouts, sessions, settings,
};
use crate::core::job::{Change, DeviceRow, Job, Poll, Polled, Report, Task};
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
        let error = match self.commit(jobs) {
            Ok((reports, recovery)) => {
                self.recover(recovery);
                return reports;
            }
            Err(error) => error,
        };
        self.sensors.forget();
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
        let committed = self.db.transaction(Access::Write, |db| {
            let mut ledger = activity::lock(db, jobs.iter().filter_map(changed_device))?;
            let (mut appender, mut reports) = (Appender::default(), Vec::with_capacity(jobs.len()));
            for job in jobs {
                reports.push(run(
                    db,
                    &mut ledger,
                    &mut appender,
                    &mut self.held,
                    &mut self.watch,
                    job,
                )?);
            }
            ledger.save(db)?;
            let stored = appender.finish(db, &mut self.sensors)?;
            Ok((reports, if stored { Recovery::Readings } else { Recovery::Write }))
        });
        // A commit counts only if it went to files that are still the store.
        self.check_files().and(committed)
    }

    fn execute_reads(&mut self, jobs: &[Job]) -> Vec<Report> {
        let mut failure = None;
        // Only for speed: one snapshot is cheaper than one for each statement.
        let reports = self.db.transaction(Access::Read, |db| {
            let answer = |job: &Job| {
                look_up(db, job).unwrap_or_else(|error| {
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

fn changed_device(job: &Job) -> Option<DeviceRow> {
    Some(match &job.task {
        Task::FindDevice(_) | Task::FindTicket(_) | Task::ReadImage(_) => return None,
        Task::Confirm(asked) => asked.query.device,
        Task::Readings(asked) => asked.query.device,
        Task::Poll(asked) => asked.query.device,
        Task::Describe(asked) => asked.query.device,
        Task::NodeKey(asked) => asked.query.device,
        Task::Reset(asked) => asked.query.device,
        Task::Settings(asked) => asked.query.device,
        Task::Update(asked) => asked.query.device,
        Task::Fetch(asked) => asked.query.device,
        Task::NoteFailure(asked) => asked.query.device,
    })
}

/// Answers a job that only reads, and fails any other.
fn look_up(db: &Db, job: &Job) -> SqlResult<Report> {
    match &job.task {
        Task::FindDevice(asked) => asked.answer(|query| devices::find(db, query)),
        Task::FindTicket(asked) => asked.answer(|query| devices::find_by_ticket(db, query.0)),
        Task::ReadImage(asked) => asked.answer(|query| images::read(db, query)),
        _ => Ok(job.failed()),
    }
}

fn run<'a>(
    db: &Db,
    ledger: &mut Ledger,
    appender: &mut Appender<'a>,
    held: &mut Held,
    watch: &mut Watch,
    job: &'a Job,
) -> SqlResult<Report> {
    let now = job.unix_millis;
    if let Some(device) = changed_device(job).filter(|&device| !ledger.has(device))
        && erasure::is_erased(db, device)?
    {
        return Ok(job.failed());
    }
    match &job.task {
        Task::FindDevice(_) | Task::FindTicket(_) | Task::ReadImage(_) => look_up(db, job),
        Task::Confirm(asked) => asked.answer(|query| sessions::confirm(db, ledger, query, now)),
        Task::Readings(asked) => asked.answer(|batch| {
            let activity = ledger.mark_seen(batch.device, batch.address, now)?;
            appender.store(db, activity, batch, now)
        }),
        Task::Poll(asked) => asked.answer(|query| poll(db, ledger, held, query, now)),
        Task::Describe(asked) => asked.answer(|query| {
            db.run(
                "UPDATE devices SET firmware = nullif(?, ''), interval_seconds = ? WHERE id = ?",
                (&query.firmware, query.interval_seconds, query.device),
            )
        }),
        Task::NodeKey(asked) => asked.answer(|query| sessions::register_key(db, query)),
        Task::Reset(asked) => asked.answer(|query| history::note_reset(db, query, now)),
        Task::Settings(asked) => asked.answer(|query| {
            ledger.mark_seen(query.device, query.address, now)?;
            settings::report(db, query, now)
        }),
        Task::Update(asked) => asked.answer(|query| {
            ledger.mark_seen(query.device, query.address, now)?;
            rollouts::report(db, watch, query, now)
        }),
        Task::Fetch(asked) => asked.answer(|query| {
            ledger.mark_seen(query.device, query.address, now)?;
            rollouts::renew_place(db, watch, query, now)
        }),
        Task::NoteFailure(asked) => {
            asked.answer(|query| history::note_failure(db, query.device, &query.cause, now))
        }
    }
}

fn poll(db: &Db, ledger: &mut Ledger, held: &mut Held, poll: &Poll, now: i64) -> SqlResult<Polled> {
    ledger.mark_seen(poll.device, poll.address, now)?;
    if let Some(result) = &poll.result {
        commands::record(db, poll.device, result, now)?;
    }
    let mut device = Box::new(devices::load(db, poll.device)?);
    let mut command = None;
    if poll.fetch && device.command_waiting {
        command = commands::fetch(db, held, &device, now)?;
        // If a held command counted, the node would poll after every acknowledgement.
        device.command_waiting = command.is_some();
    }
    Ok(Polled { device, command })
}
