//! What the core asks of the store, and what it hears back.
//!
//! The store runs jobs in order, many to a transaction, and reports each only once that
//! transaction is durable. A job holds a query and whatever waits for it. The query's type fixes
//! the types of both the waiter and the answer, so none of the three can be mismatched.

mod device;
mod queries;
mod updates;

pub use self::device::Change;
pub(crate) use self::device::{Device, KeyState, Ticket};
pub(crate) use self::queries::*;
pub(crate) use self::updates::*;
pub(crate) use super::ids::DeviceRow;
use super::ids::{CallRef, Serial};

/// Declares [`Task`] and [`Outcome`], with one variant of each for each line.
macro_rules! jobs {
    ($($name:ident($query:ty, $waiter:ty) -> $answer:ty;)*) => {
        #[derive(Debug)]
        pub(crate) enum Task {
            $($name(Asked<$query>),)*
        }

        #[derive(Debug)]
        pub(crate) enum Outcome {
            $($name($waiter, Result<$answer, Failed>),)*
        }

        $(impl Query for $query {
            type Waiter = $waiter;
            type Answer = $answer;

            fn task(asked: Asked<Self>) -> Task {
                Task::$name(asked)
            }

            fn outcome(waiter: $waiter, answer: Result<$answer, Failed>) -> Outcome {
                Outcome::$name(waiter, answer)
            }

            #[cfg(test)]
            fn answer_in(report: Report) -> Result<$answer, Failed> {
                let Outcome::$name(_, answer) = report.outcome else { panic!("{report:?}") };
                answer
            }
        })*

        impl Job {
            /// The report on a job that had no effect.
            pub(crate) fn failed(&self) -> Report {
                match &self.task {
                    $(Task::$name(asked) => asked.report(Err(Failed)),)*
                }
            }
        }
    };
}

// The query, what waits for it, and its answer. Each query's type says what the store must do.
jobs! {
    FindDevice(FindDevice, Serial) -> Option<Registration>;
    FindTicket(FindTicket, Serial) -> Option<Box<Device>>;
    Confirm(Box<Confirmation>, Serial) -> Option<Box<Device>>;
    Readings(Batch, Receipt) -> u64;
    Poll(Poll, PollRef) -> Polled;
    Describe(Describe, CallRef) -> ();
    NodeKey(RegisterKey, CallRef) -> bool;
    Reset(NoteReset, CallRef) -> ();
    Settings(ReportSettings, CallRef) -> SettingStep;
    Update(ReportFirmware, CallRef) -> Advice;
    Fetch(RenewPlace, Fetch) -> Advice;
    ReadImage(ReadImage, Image) -> Vec<u8>;
    NoteFailure(NoteFailure, ()) -> ();
}

/// One request to the store.
#[derive(Debug)]
pub struct Job {
    /// The wall clock when the job arose, in milliseconds since 1970. The store reads no clock.
    pub(crate) unix_millis: i64,
    pub(crate) task: Task,
}

impl Job {
    pub(crate) fn new<Q: Query>(
        unix_millis: i64,
        query: Q,
        waiter: Q::Waiter,
        owner: Option<DeviceRow>,
    ) -> Self {
        Self { unix_millis, task: Q::task(Asked { query, waiter, owner }) }
    }
}

/// The store's report on one [`Job`].
#[derive(Debug)]
pub struct Report {
    pub(super) outcome: Outcome,
    pub(super) owner: Option<DeviceRow>,
}

/// The job had no effect: the disk is full, say. Jobs that only read should still succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Failed;

pub(crate) trait Query: Sized {
    /// What the core needs in order to go on once it has the answer. The store only hands it back.
    type Waiter: Copy + std::fmt::Debug;
    type Answer;

    fn task(asked: Asked<Self>) -> Task;

    fn outcome(waiter: Self::Waiter, answer: Result<Self::Answer, Failed>) -> Outcome;

    #[cfg(test)]
    fn answer_in(report: Report) -> Result<Self::Answer, Failed>;
}

#[derive(Debug)]
pub(crate) struct Asked<Q: Query> {
    pub(crate) query: Q,
    waiter: Q::Waiter,
    /// The device whose share of the store this job takes up.
    owner: Option<DeviceRow>,
}

impl<Q: Query> Asked<Q> {
    /// Reports what `run` answers to the query.
    pub(crate) fn answer<'a, E>(
        &'a self,
        run: impl FnOnce(&'a Q) -> Result<Q::Answer, E>,
    ) -> Result<Report, E> {
        Ok(self.report(Ok(run(&self.query)?)))
    }

    fn report(&self, answer: Result<Q::Answer, Failed>) -> Report {
        Report { outcome: Q::outcome(self.waiter, answer), owner: self.owner }
    }
}
