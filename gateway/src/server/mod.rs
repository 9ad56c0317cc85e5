//! The daemon: sockets, threads and clocks around the [`core`](crate::core).
//!
//! The network task owns the core and the sockets, and never blocks. The store thread owns the
//! store and the folder, and a pool does the KEM work. The core bounds the work in flight to
//! either.

mod clock;
#[cfg(target_os = "linux")]
mod linux;
mod network;
mod pool;
mod service;
mod socket;
mod stall;
mod store_thread;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::{fmt, io};

use tokio::sync::Notify;

use self::network::Network;
use self::store_thread::{Request, StoreThread};
use crate::core::Core;
use crate::sys::{runtime, spawn_thread, system_secret};
use crate::{Config, Error, Gateway, Result, ServerStatus, Timestamp};

/// A gateway that is bound to its addresses, and ready to run.
pub struct Server {
    core: Core,
    store_thread: StoreThread,
    sockets: Vec<std::net::UdpSocket>,
    addresses: Vec<SocketAddr>,
    handle: Handle,
}

impl Server {
    /// Locks the gateway's folder, and binds to `listen`, or if that is empty to the configured
    /// addresses. Datagrams queue up from now on.
    pub fn bind(mut gateway: Gateway, listen: &[SocketAddr]) -> Result<Self> {
        let (lock, seeds) = gateway.prepare_to_serve()?;
        gateway.act_as("gateway");
        let config = gateway.config();
        let (sockets, addresses) =
            socket::bind_all(if listen.is_empty() { &config.listen } else { listen })?;

        let mut core = Core::new(config.policy(&seeds.keyring), system_secret()?);
        core.set_entropy(clock::system_entropy);
        let (requests, inbox) = mpsc::channel();
        let status = Mutex::new(initial_status(&addresses));
        let shared = Arc::new(Shared {
            status,
            config: Mutex::new(config.clone()),
            stop: Notify::new(),
            store_is_alive: true.into(),
            #[cfg(feature = "testing")]
            clock_shift: 0.into(),
        });
        let store_thread = StoreThread::new(gateway, lock, seeds, inbox, shared.clone());
        Ok(Self { core, store_thread, sockets, addresses, handle: Handle { shared, requests } })
    }

    /// The addresses as bound, with the ports that the system chose.
    pub fn local_addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Controls the server while it runs.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Serves until [`Handle::stop`]. It needs a tokio runtime with I/O and time enabled.
    pub async fn run(self) -> Result<()> {
        self.start()?.run().await
    }

    /// Serves on a thread of its own.
    pub fn spawn(self) -> Result<Running> {
        let handle = self.handle();
        let serve = async { self.start_on_own_thread()?.run().await };
        let thread = spawn_thread("fyber-network", || runtime()?.block_on(serve))?;
        Ok(Running { handle, thread: Some(thread) })
    }

    /// Serves as the process's main job, and blocks. SIGTERM and SIGINT stop the server, SIGHUP
    /// reloads its configuration, and systemd hears of its readiness and health.
    pub fn run_as_service(self) -> Result<()> {
        runtime()?.block_on(service::run(self))
    }

    fn start_on_own_thread(self) -> Result<Network> {
        let mut network = self.start()?;
        network.owns_thread = true;
        Ok(network)
    }

    fn start(self) -> Result<Network> {
        let network = Network::start(self.core, self.sockets, self.store_thread, self.handle)?;
        self.addresses.iter().for_each(|address| tracing::info!("listening on {address}"));
        Ok(network)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}

/// Controls a [`Server`] from any thread. No method waits for it.
#[derive(Clone, Debug)]
pub struct Handle {
    shared: Arc<Shared>,
    requests: mpsc::Sender<Request>,
}

impl Handle {
    /// Makes the server store and acknowledge what it has received, and stop.
    pub fn stop(&self) {
        self.shared.stop.notify_one();
    }

    /// Makes the server read `fyber.toml` again. If that is bad, it keeps the configuration that
    /// it has, and says why in its log and its status.
    pub fn reload(&self) {
        self.ask(Request::Reload);
    }

    /// The server's figures, at most a quarter of a second old.
    pub fn status(&self) -> ServerStatus {
        self.shared.status().clone()
    }

    #[cfg(feature = "http")]
    pub(crate) fn config(&self) -> Config {
        self.shared.config().clone()
    }

    #[cfg(feature = "testing")]
    pub(crate) fn shift_clock(&self, millis: i64) {
        self.shared.clock_shift.store(millis, Ordering::Relaxed);
    }

    #[cfg(all(test, feature = "http"))]
    pub(crate) fn fail_store(&self, cause: &str) {
        self.shared.status().store_error = Some(cause.to_owned());
    }

    /// Sending fails only if the store thread has ended, which the network task notices by itself.
    fn ask(&self, request: Request) {
        let _ = self.requests.send(request);
    }
}

#[derive(Debug)]
struct Shared {
    status: Mutex<ServerStatus>,
    /// The configuration in force.
    config: Mutex<Config>,
    stop: Notify,
    store_is_alive: AtomicBool,
    #[cfg(feature = "testing")]
    clock_shift: std::sync::atomic::AtomicI64,
}

impl Shared {
    fn give_sign_of_life(&self) {
        self.store_is_alive.store(true, Ordering::Relaxed);
    }

    /// Whether the store thread has reported since the last call.
    fn take_sign_of_life(&self) -> bool {
        self.store_is_alive.swap(false, Ordering::Relaxed)
    }

    fn config(&self) -> MutexGuard<'_, Config> {
        self.config.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn status(&self) -> MutexGuard<'_, ServerStatus> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A [`Server`] on its own thread. Dropping this stops it.
#[derive(Debug)]
pub struct Running {
    handle: Handle,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Running {
    /// Controls the server.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Stops the server, and waits until its folder and addresses are free.
    pub fn stop(mut self) -> Result<()> {
        self.join()
    }

    fn join(&mut self) -> Result<()> {
        self.handle.stop();
        self.thread.take().map_or(Ok(()), |thread| thread.join().map_err(|_| thread_died())?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

fn initial_status(listen: &[SocketAddr]) -> ServerStatus {
    ServerStatus {
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        started: Timestamp::now(),
        listen: listen.to_vec(),
        ..ServerStatus::default()
    }
}

fn thread_died() -> Error {
    Error::system("go on serving")(io::Error::other("a thread has panicked"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_does_not_repeat_its_draws_when_its_generator_does() {
        let dir = tempfile::tempdir().unwrap();
        let gateway = Gateway::init(dir.path().join("gateway")).unwrap();
        let mut core = Server::bind(gateway, &[([127, 0, 0, 1], 0).into()]).unwrap().core;
        assert_ne!(core.draw_after_restore(), core.draw_after_restore());
        core.set_entropy(|_| ());
        assert_eq!(core.draw_after_restore(), core.draw_after_restore());
    }
}
