//! Everything that leaves the core: datagrams, jobs, computations, counters and log lines.

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;

use tracing::Level;

use super::clock::Now;
use super::computation::{Computation, Work};
use super::datagram::{Path, SendQueue};
use super::drops::{DropReason, Tally};
use super::ids::DeviceRow;
use super::job::{Job, NoteFailure, Query};
use super::policy::Limits;

/// A core's counters since its start, and its present load.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Live sessions.
    pub sessions: usize,
    /// Exchanges that are not yet confirmed.
    pub handshakes: usize,
    /// Jobs that the store has yet to report on.
    pub jobs: usize,
    /// Confirmed Full exchanges.
    pub fulls: u64,
    /// Confirmed Resume exchanges.
    pub resumes: u64,
    /// Confirmed Rekey exchanges.
    pub rekeys: u64,
    /// Pieces of KEM work: two for a Full, and one for a Rekey.
    pub computations: u64,
    /// Datagrams received.
    pub datagrams_in: u64,
    /// Datagrams sent.
    pub datagrams_out: u64,
    /// UDP payload received.
    pub bytes_in: u64,
    /// UDP payload sent.
    pub bytes_out: u64,
    /// Devices that were told to wait, in the last minute or two, for asking more than their share.
    pub throttled_devices: usize,
    dropped: Vec<u64>,
}

impl Stats {
    /// How much was dropped for each reason.
    pub fn drops(&self) -> impl Iterator<Item = (DropReason, u64)> + '_ {
        DropReason::ALL.iter().map(|&reason| (reason, self.dropped(reason)))
    }

    /// How much was dropped for one reason.
    pub fn dropped(&self, reason: DropReason) -> u64 {
        self.dropped.get(reason as usize).copied().unwrap_or(0)
    }
}

/// The device that a drop concerns, or claims to.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) row: DeviceRow,
    pub(super) name: &'a str,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) transmits: SendQueue,
    pub(super) jobs: VecDeque<Job>,
    pub(super) computations: VecDeque<Computation>,
    pub(super) counters: Stats,
    computing: usize,
    tallies: [Tally; DropReason::ALL.len()],
}

impl Output {
    pub(super) fn count_received(&mut self, length: usize) {
        self.counters.datagrams_in += 1;
        self.counters.bytes_in += length as u64;
    }

    pub(super) fn send(&mut self, path: Path, datagram: &[u8]) {
        self.counters.datagrams_out += 1;
        self.counters.bytes_out += datagram.len() as u64;
        self.transmits.push(path, datagram);
    }

    /// Gives the store a job that no device has been proved to cause.
    pub(super) fn ask<Q: Query>(&mut self, now: Now, query: Q, waiter: Q::Waiter) {
        self.push_job(Job::new(now.unix_millis, query, waiter, None));
    }

    pub(super) fn push_job(&mut self, job: Job) {
        self.counters.jobs += 1;
        self.jobs.push_back(job);
    }

    pub(super) fn job_done(&mut self) {
        self.counters.jobs = self.counters.jobs.saturating_sub(1);
    }

    pub(super) fn compute(&mut self, work: Work) {
        self.computing += 1;
        self.counters.computations += u64::from(!matches!(work, Work::Prepare(_)));
        self.computations.push_back(Computation(Box::new(work)));
    }

    pub(super) fn computation_done(&mut self) {
        self.computing = self.computing.saturating_sub(1);
    }

    /// Half of the store's queue is kept for sessions, so that a flood of first messages cannot fill
    /// it. A source with many open handshakes leaves half of the remaining room to the others.
    pub(super) fn has_room_for_handshake(&self, limits: &Limits, is_heavy_source: bool) -> bool {
        let share = if is_heavy_source { 2 } else { 1 };
        self.counters.jobs < limits.jobs.div_ceil(2 * share)
            && self.computing < limits.computations.div_ceil(share)
    }

    pub(super) fn is_computing_too_much(&self, limits: &Limits) -> bool {
        self.computing >= limits.computations
    }

    pub(super) fn dropped(
        &mut self,
        now: Now,
        reason: DropReason,
        from: SocketAddr,
        subject: Option<Subject<'_>>,
    ) {
        self.dropped_because(now, reason, from, subject, format_args!(""));
    }

    /// Counts a drop and, within the rate limit, logs it. A warning about a device is also kept
    /// as its last failure.
    pub(super) fn dropped_because(
        &mut self,
        now: Now,
        reason: DropReason,
        from: SocketAddr,
        subject: Option<Subject<'_>>,
        detail: fmt::Arguments<'_>,
    ) {
        let line = self.tallies[reason as usize].add(now.monotonic);
        let is_failure = reason.level() == Level::WARN
            && !matches!(reason, DropReason::Overloaded | DropReason::Throttled);
        if let Some(subject) = subject.filter(|_| is_failure)
            && (line.is_some() || reason.is_verdict())
        {
            let cause = format!("{reason}{detail}");
            self.ask(now, NoteFailure { device: subject.row, cause }, ());
        }
        let Some(suppressed) = line else { return };
        let suppressed = (suppressed > 0).then_some(suppressed);
        let device = subject.map(|subject| subject.name);
        macro_rules! line {
            ($level:ident) => {
                tracing::$level!(reason = reason.name(), %from, device, suppressed, "{reason}{detail}")
            };
        }
        match reason.level() {
            Level::WARN => line!(warn),
            Level::INFO => line!(info),
            _ => line!(debug),
        }
    }

    pub(super) fn stats(&self, sessions: usize, handshakes: usize) -> Stats {
        let dropped = self.tallies.iter().map(|tally| tally.count).collect();
        Stats { sessions, handshakes, dropped, ..self.counters.clone() }
    }
}
