//! What one transaction does for the core's jobs.

use foldhash::HashSet;

use super::activity::{self, Deferred, Ledger};
use super::held::Held;
use super::history::Handshakes;
use super::lookups::Lookups;
use super::readings::Appender;
use super::rollouts::Watch;
use super::sensors::SensorIds;
use super::sql::{Db, SqlResult};
use super::{commands, erasure, history, rollouts, sessions, settings};
use crate::core::job::{DeviceRow, Job, Poll, Polled, Report, Task};

pub(super) struct Commit<'a> {
    pub(super) db: &'a Db,
    pub(super) sensors: &'a mut SensorIds,
    pub(super) deferred: &'a mut Deferred,
    pub(super) held: &'a mut Held,
    pub(super) watch: &'a mut Watch,
}

/// What the jobs of a commit share.
struct Work<'a> {
    ledger: Ledger,
    lookups: Lookups,
    handshakes: Handshakes,
    appender: Appender<'a>,
}

impl Commit<'_> {
    /// Returns a report for each job, and whether any reading was new.
    pub(super) fn run(mut self, jobs: &[Job]) -> SqlResult<(Vec<Report>, bool)> {
        let (db, mut appender) = (self.db, Appender::default());
        let batches = jobs.iter().filter(|job| matches!(job.task, Task::Readings(_))).count();
        let is_busy = self.deferred.begin(db, batches)?;
        let done = match is_busy {
            true => self.take_plain_batches(jobs, &mut appender)?,
            false => jobs.iter().map(|_| None).collect(),
        };

        let rest = jobs.iter().zip(&done).filter(|(_, done)| done.is_none()).map(|(job, _)| job);
        let mut ledger = activity::lock(db, rest.clone().filter_map(changed_device))?;
        self.deferred.complete(&mut ledger);
        let (lookups, handshakes) = (Lookups::ahead_of(db, rest)?, Handshakes::default());
        let mut work = Work { ledger, lookups, handshakes, appender };
        let report =
            |(job, done): (_, Option<_>)| done.map_or_else(|| self.one(&mut work, job), Ok);
        let reports = jobs.iter().zip(done).map(report).collect::<SqlResult<_>>()?;
        work.handshakes.save(db)?;
        work.ledger.save(db)?;
        self.deferred.follow(&work.ledger);

        let stored = work.appender.finish(db, self.sensors)?;
        if is_busy {
            self.deferred.end(db, stored)?;
        }
        Ok((reports, stored > 0))
    }

    /// Reports on the batches that need no row of `activity`. They pass the jobs of other devices,
    /// but never one of their own.
    fn take_plain_batches<'a>(
        &mut self,
        jobs: &'a [Job],
        appender: &mut Appender<'a>,
    ) -> SqlResult<Vec<Option<Report>>> {
        let (mut reports, mut waiting) = (Vec::with_capacity(jobs.len()), HashSet::default());
        for job in jobs {
            if let Task::Readings(asked) = &job.task
                && !waiting.contains(&asked.query.device)
                && let Some(start) = self.deferred.take(self.db, &asked.query, job.unix_millis)?
            {
                let append = |batch| SqlResult::Ok(appender.append(batch, start, job.unix_millis));
                reports.push(Some(asked.answer(append)?));
            } else {
                waiting.extend(changed_device(job));
                reports.push(None);
            }
        }
        Ok(reports)
    }

    fn one<'a>(&mut self, work: &mut Work<'a>, job: &'a Job) -> SqlResult<Report> {
        let (db, now, Work { ledger, lookups, handshakes, appender }) =
            (self.db, job.unix_millis, work);
        let Some(device) = changed_device(job) else { return lookups.answer(db, job) };
        if !ledger.has(device) && erasure::is_erased(db, device)? {
            return Ok(job.failed());
        }
        handshakes.save_if_any_of(db, device)?;
        let report = match &job.task {
            Task::FindDevice(_) | Task::FindTicket(_) | Task::ReadImage(_) => Ok(job.failed()),
            Task::Readings(asked) => {
                return asked.answer(|batch| {
                    appender.store(db, ledger.mark_seen(device, batch.address, now)?, batch, now)
                });
            }
            Task::Confirm(asked) => asked
                .answer(|query| sessions::confirm(db, ledger, handshakes, lookups.take(db, device)?, query, now)),
            Task::Poll(asked) => asked.answer(|query| {
                ledger.mark_seen(device, query.address, now)?;
                self.poll(lookups, query, now)
            }),
            Task::Describe(asked) => asked.answer(|query| {
                db.run(
                    "UPDATE devices SET firmware = nullif(?, ''), interval_seconds = ? WHERE id = ?",
                    (&query.firmware, query.interval_seconds, device),
                )
            }),
            Task::NodeKey(asked) => asked.answer(|query| sessions::register_key(db, query)),
            Task::Reset(asked) => asked.answer(|query| history::note_reset(db, query, now)),
            Task::Settings(asked) => asked.answer(|query| {
                ledger.mark_seen(device, query.address, now)?;
                settings::report(db, query, now)
            }),
            Task::Update(asked) => asked.answer(|query| {
                ledger.mark_seen(device, query.address, now)?;
                rollouts::report(db, self.watch, query, now)
            }),
            Task::Fetch(asked) => asked.answer(|query| {
                ledger.mark_seen(device, query.address, now)?;
                rollouts::renew_place(db, self.watch, query, now)
            }),
            Task::NoteFailure(asked) => {
                asked.answer(|query| history::note_failure(db, device, &query.cause, now))
            }
        };
        lookups.forget(device);
        report
    }

    fn poll(&mut self, lookups: &mut Lookups, poll: &Poll, now: i64) -> SqlResult<Polled> {
        if let Some(result) = &poll.result {
            commands::record(self.db, poll.device, result, now)?;
            lookups.forget(poll.device);
        }
        let mut device = Box::new(lookups.take(self.db, poll.device)?.0);
        let mut command = None;
        if poll.fetch && device.command_waiting {
            command = commands::fetch(self.db, self.held, &device, now)?;
            // If a held command counted, the node would poll after every acknowledgement.
            device.command_waiting = command.is_some();
        }
        Ok(Polled { device, command })
    }
}

pub(super) fn changed_device(job: &Job) -> Option<DeviceRow> {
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
