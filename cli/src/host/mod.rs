//! The firmware's node on a host: a file for its flash, and sockets for its radio.

mod board;
mod flash;
mod image;
mod memory;
mod network;
mod retained;
mod runner;

use std::path::Path;

use anyhow::{Context, Result};
use fyber_gateway::Credential;
use fyber_node::Instant;
use rustix::time::{ClockId, clock_gettime};
use zeroize::Zeroizing;

pub(crate) use board::Board;
pub use flash::{FileFlash, open_queue, open_storage};
pub use image::{FileSlots, ImageFile, Installer};
pub(crate) use memory::Memory;
pub use network::{Endpoint, Network};
pub use retained::RetainedFile;
pub(crate) use runner::SystemEntropy;
pub use runner::{Answer, Application, Patience, Runner};

/// Reads and checks a credential's file.
pub fn read_credential(path: &Path) -> Result<Credential> {
    let bytes = Zeroizing::new(crate::input::text::read_bytes(path, 1 << 20)?);
    Credential::parse(bytes).map_err(anyhow::Error::new).with_context(|| {
        format!("cannot use {} (`fyber device replace` issues a new one)", path.display())
    })
}

/// A runtime for any number of [`Runner`]s, on the calling thread.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start the event loop")
}

/// The node's clock, which must keep counting while the machine is suspended.
pub(crate) fn now() -> Instant {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    Instant::from_millis(time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000)
}
