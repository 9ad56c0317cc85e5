//! A few handles on the store, lent to one request at a time.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;

use super::problem::Problem;
use crate::store::{Caller, Interrupt};
use crate::sys::run_blocking;
use crate::{Gateway, Result};

const HANDLES: usize = 5;

/// Changes that may take long wait for others of their own lane, and leave handles for reads.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Bulk,
    /// What stops harm, and so must not wait for a large deployment.
    Urgent,
}

const AT_ONCE_BY_LANE: [usize; 2] = [2, 1];

pub(super) struct Database {
    idle: Arc<Mutex<Vec<Gateway>>>,
    turns: Arc<Semaphore>,
    lanes: [Arc<Semaphore>; 2],
}

impl Database {
    pub(super) fn open(gateway: &Gateway) -> Result<Self> {
        let idle = (0..HANDLES).map(|_| gateway.try_clone()).collect::<Result<_>>()?;
        let turns = |count| Arc::new(Semaphore::new(count));
        let (turns, lanes) = (turns(HANDLES), AT_ONCE_BY_LANE.map(turns));
        Ok(Self { idle: Arc::new(Mutex::new(idle)), turns, lanes })
    }

    /// Runs `work` off the thread that serves. If the request is abandoned, because its time ran
    /// out or its client left, the query under way is interrupted.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        caller: Caller,
        work: impl FnOnce(&mut Gateway) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.lend(caller, true, work).await
    }

    /// Runs `work` to its end, whatever becomes of the request.
    pub(super) async fn complete<T: Send + 'static>(
        &self,
        lane: Lane,
        caller: Caller,
        work: impl FnOnce(&mut Gateway) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn =
            self.lanes[lane as usize].clone().acquire_owned().await.map_err(Problem::internal)?;
        let work = move |gateway: &mut Gateway| (work(gateway), turn).0;
        self.lend(caller, false, work).await
    }

    async fn lend<T: Send + 'static>(
        &self,
        caller: Caller,
        may_interrupt: bool,
        work: impl FnOnce(&mut Gateway) -> Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn = self.turns.clone().acquire_owned().await.map_err(Problem::internal)?;
        let mut gateway = lock(&self.idle).pop().ok_or(Problem::internal("no handle is left"))?;
        gateway.store().set_caller(caller);
        let interrupt = Some(gateway.store().interrupt()).filter(|_| may_interrupt);
        let query = Query(Arc::new(Mutex::new(interrupt)));
        let (idle, under_way) = (self.idle.clone(), query.0.clone());
        let task = run_blocking(move || {
            let result = work(&mut gateway);
            // From here on, an interrupt would hit another request's query.
            lock(&under_way).take();
            lock(&idle).push(gateway);
            drop(turn);
            result
        });
        Ok(task.await.map_err(Problem::internal)??)
    }
}

/// Interrupts its query when dropped, unless that has finished.
struct Query(Arc<Mutex<Option<Interrupt>>>);

impl Drop for Query {
    fn drop(&mut self) {
        if let Some(interrupt) = &*lock(&self.0) {
            interrupt();
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
