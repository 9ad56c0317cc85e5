//! What the gateway takes from the operating system: threads, time, randomness and files.

pub(crate) mod files;
#[cfg(any(feature = "mqtt", feature = "postgres", feature = "webhooks"))]
pub(crate) mod tls;

use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fyber_proto::Secret;
use sd_notify::NotifyState;

use crate::{Error, Result};

/// A runtime for one thread, with I/O and timers.
pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(Error::system("start the runtime"))
}

/// Starts a thread that logs to the same place as its parent.
pub(crate) fn spawn_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let logger = tracing::dispatcher::get_default(Clone::clone);
    // The box spares the compiler a copy of the threading code for each caller.
    let work: Box<dyn FnOnce() -> T + Send> =
        Box::new(move || tracing::dispatcher::with_default(&logger, work));
    thread::Builder::new().name(name.into()).spawn(work).map_err(Error::system("start a thread"))
}

/// Tokio's `spawn_blocking` with the types erased, so that its task is compiled once and not for
/// each of twenty callers.
#[cfg(any(feature = "http", feature = "mqtt", feature = "webhooks"))]
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, tokio::task::JoinError> {
    type Outcome = Box<dyn std::any::Any + Send>;
    let work: Box<dyn FnOnce() -> Outcome + Send> = Box::new(|| Box::new(work()));
    let outcome = tokio::task::spawn_blocking(work).await?;
    Ok(*outcome.downcast().expect("`work` returns a `T`"))
}

/// Draws a secret from the system's random generator.
pub(crate) fn system_secret() -> Result<Secret> {
    let mut result = Ok(());
    let secret = Secret::filled(|bytes| result = getrandom::fill(bytes));
    result.map_err(std::io::Error::other).map_err(Error::system("draw random bytes"))?;
    Ok(secret)
}

/// Asks systemd for more time to start. Long work calls this as it goes, so that only a start that
/// is stuck runs out of time. It does nothing unless systemd started this process.
pub(crate) fn note_progress() {
    const EXTENSION: Duration = Duration::from_secs(90);
    static ASKED: Mutex<Throttle> = Mutex::new(Throttle(None));
    if ASKED.try_lock().is_ok_and(|mut asked| asked.allows(Duration::from_secs(1))) {
        let _ = sd_notify::notify(&[NotifyState::ExtendTimeoutUsec(EXTENSION.as_micros() as u32)]);
    }
}

/// A rate limit of one event in a period, which keeps a lasting fault from flooding the log.
#[derive(Debug, Default)]
pub(crate) struct Throttle(Option<Instant>);

impl Throttle {
    /// True the first time, and then whenever `period` has passed since it last was.
    pub(crate) fn allows(&mut self, period: Duration) -> bool {
        let now = Instant::now();
        let allowed = self.0.is_none_or(|last| now - last >= period);
        if allowed {
            self.0 = Some(now);
        }
        allowed
    }
}
