//! What the outputs that deliver from the store have in common.

pub(super) mod lead;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::watch;

use crate::sys::{Throttle, run_blocking, runtime, spawn_thread};
use crate::{Error, Gateway, Result};

/// An output's thread. Dropping this stops it, and waits until it has saved its place.
#[derive(Debug)]
pub(super) struct Worker {
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub(super) fn start(name: &str, work: impl AsyncFnOnce(Stop) + Send + 'static) -> Result<Self> {
        let ((stop, stopped), runtime) = (watch::channel(false), runtime()?);
        let thread = spawn_thread(name, move || {
            runtime.block_on(work(Stop(stopped)));
            // A name server that does not answer must not hold up the stop.
            runtime.shutdown_timeout(Duration::from_secs(1));
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Tells a [`Worker`] to end.
pub(super) struct Stop(watch::Receiver<bool>);

/// The outcome of `work`, unless the output is stopped first.
pub(super) async fn unless_stopped<T>(stop: &Stop, work: impl Future<Output = T>) -> Option<T> {
    let mut stop = stop.0.clone();
    tokio::select! {
        biased;
        _ = stop.wait_for(|&stop| stop) => None,
        outcome = work => Some(outcome),
    }
}

/// Keeps the store's blocking calls off the thread that must answer its peers.
pub(super) struct SharedStore {
    gateway: Arc<Mutex<Gateway>>,
    /// Rises each time that this gateway stops being the leader. A call goes on even if its caller
    /// is cancelled, and one from an earlier term must not run on the new connection.
    term: Arc<AtomicU64>,
    /// Other gateways may share the store.
    pub(super) is_shared: bool,
}

impl SharedStore {
    pub(super) fn new(gateway: Gateway) -> Self {
        let is_shared = gateway.database().is_some();
        Self { gateway: Arc::new(Mutex::new(gateway)), term: Arc::default(), is_shared }
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Gateway) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (gateway, term) = (self.gateway.clone(), self.term.clone());
        let asked_in = term.load(Ordering::SeqCst);
        let work = move || {
            let mut gateway = gateway.lock().unwrap_or_else(PoisonError::into_inner);
            match term.load(Ordering::SeqCst) == asked_in {
                true => work(&mut gateway),
                false => Err(Error::refused("this gateway no longer delivers")),
            }
        };
        let outcome = run_blocking(work).await;
        outcome.map_err(|cause| Error::Store { cause: cause.to_string() })?
    }
}

/// Logs a lasting fault when it begins and every ten minutes, and spaces out the retries.
#[derive(Default)]
pub(super) struct Retries {
    pub(super) failures: u32,
    pub(super) log_throttle: Throttle,
}

impl Retries {
    const FIRST_WAIT: Duration = Duration::from_millis(250);
    const LONGEST_WAIT: Duration = Duration::from_secs(10);

    pub(super) fn report(&mut self, message: impl std::fmt::Display) {
        if self.log_throttle.allows(Duration::from_secs(600)) {
            tracing::warn!("{message}");
        }
    }

    pub(super) async fn back_off(&mut self) {
        let wait = Self::FIRST_WAIT.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(wait.min(Self::LONGEST_WAIT)).await;
    }
}
