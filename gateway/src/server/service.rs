//! Signals, and systemd's readiness and watchdog.

use std::pin::pin;

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use super::Server;
use crate::{Error, Result};

pub(super) async fn run(mut server: Server) -> Result<()> {
    let listen = |kind| signal(kind).map_err(Error::system("handle signals"));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut hang_up = listen(SignalKind::hangup())?;

    server.keeper.feeds_watchdog = sd_notify::watchdog_enabled().is_some();
    let handle = server.handle();
    let mut serving = pin!(server.start()?.run());
    notify(NotifyState::Ready);
    let stop = || {
        notify(NotifyState::Stopping);
        handle.stop();
    };
    loop {
        tokio::select! {
            result = &mut serving => return result,
            _ = terminate.recv() => stop(),
            _ = interrupt.recv() => stop(),
            _ = hang_up.recv() => handle.reload(),
        }
    }
}

/// Called by the keeper at the network task's bidding, so that it stops if either hangs.
pub(super) fn feed_watchdog() {
    notify(NotifyState::Watchdog);
}

/// Does nothing unless systemd started this process.
fn notify(state: NotifyState<'_>) {
    if let Err(cause) = sd_notify::notify(&[state]) {
        tracing::debug!(%cause, "cannot notify systemd");
    }
}
