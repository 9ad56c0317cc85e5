//! A health check, Prometheus metrics, a JSON API and a status page.
//!
//! It has a thread and connections to the store of its own, so no client can hold up a node.
//!
//! ```
//! use fyber_gateway::outputs::http::{HttpConfig, HttpServer};
//! use fyber_gateway::{Gateway, Server};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let dir = scratch.path();
//! let gateway = Gateway::init(dir)?;
//! let server = Server::bind(gateway.try_clone()?, &["127.0.0.1:0".parse()?])?;
//! let mut config = HttpConfig::default();
//! config.listen = Some("127.0.0.1:0".parse()?);
//! if let Some(http) = HttpServer::start(&gateway, &config, server.handle())? {
//!     println!("the status page is at http://{}/", http.local_address());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod api;
mod census;
mod connections;
mod database;
mod document;
mod extract;
mod filter;
mod fleet;
mod metrics;
mod problem;
mod rights;
mod routes;
mod series;
#[cfg(test)]
mod tests;
mod thinning;
mod token;
mod unsent;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

use self::access::Access;
use self::database::Database;
use self::fleet::FleetCache;
use self::metrics::Responses;
use self::token::Tokens;
pub use crate::config::HttpConfig;
use crate::sys::{runtime, spawn_thread};
use crate::{Error, Gateway, Handle, Result};

/// The HTTP output, running. Dropping this stops it.
#[derive(Debug)]
pub struct HttpServer {
    address: SocketAddr,
    token_file: PathBuf,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl HttpServer {
    /// Serves `gateway`, whose [`Server`](crate::Server) has the handle `server`, unless
    /// `config` names no address. It creates the token files if they are missing.
    pub fn start(gateway: &Gateway, config: &HttpConfig, server: Handle) -> Result<Option<Self>> {
        Self::start_with(gateway, config, server, Limits::default())
    }

    fn start_with(
        gateway: &Gateway,
        config: &HttpConfig,
        server: Handle,
        limits: Limits,
    ) -> Result<Option<Self>> {
        let Some(wanted) = config.listen else { return Ok(None) };
        let runtime = runtime()?;
        let bind = || {
            let listener = TcpListener::bind(wanted)?;
            listener.set_nonblocking(true)?;
            let _context = runtime.enter();
            Ok((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
        };
        let (address, listener) =
            bind().map_err(|cause| Error::Listen { address: wanted, cause })?;

        let database = Database::open(gateway)?;
        let dir = &gateway.folder().expect("only a gateway with a folder has more handles").0;
        let access = Access::new(Tokens::load(dir)?, address, config.require_token);
        let (fleet, responses) = (FleetCache::new(gateway), Responses::default());
        let uploads = Semaphore::new(limits.uploads);
        let context = Context { access, database, fleet, server, responses, uploads, limits };
        let context = Arc::new(context);
        let router = routes::router(context.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = spawn_thread("fyber-http", move || {
            runtime.spawn(connections::accept(listener, router, limits));
            runtime.spawn(async move { context.fleet.keep_counting(&context.database).await });
            let _ = runtime.block_on(stopped);
        })?;

        tracing::info!("serving HTTP at http://{address}/");
        if !access::is_loopback(address.ip()) {
            tracing::warn!("HTTP is not encrypted: whoever can watch this network sees the tokens");
        }
        let token_file = dir.join(token::FULL_FILE);
        Ok(Some(Self { address, token_file, running: Some((stop, thread)) }))
    }

    /// The address as bound, with the port that the system chose.
    pub fn local_address(&self) -> SocketAddr {
        self.address
    }

    /// The file with the token that reads everything and sends commands.
    pub fn token_file(&self) -> &Path {
        &self.token_file
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// What every request may use.
struct Context {
    access: Access,
    database: Database,
    fleet: FleetCache,
    server: Handle,
    responses: Responses,
    uploads: Semaphore,
    limits: Limits,
}

type State = axum::extract::State<Arc<Context>>;

/// What one client can tie up, and for how long.
#[derive(Clone, Copy, Debug)]
struct Limits {
    connections: usize,
    head_bytes: usize,
    /// For a route that has no limit of its own.
    body_bytes: usize,
    /// Manifests and packages that are in memory at once.
    uploads: usize,
    /// For all the large answers that their clients have yet to read.
    unsent_bytes: usize,
    /// For a request's head to arrive, which also ends an idle connection.
    head_time: Duration,
    /// From the head until the answer is ready.
    request_time: Duration,
    /// The same for a change that may concern many devices.
    change_time: Duration,
    /// After this a connection takes no new request, and after twice this it is cut.
    connection_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 128,
            head_bytes: 32 << 10,
            body_bytes: 16 << 10,
            uploads: 2,
            unsent_bytes: 32 << 20,
            head_time: Duration::from_secs(10),
            request_time: Duration::from_secs(10),
            change_time: Duration::from_secs(55),
            connection_time: Duration::from_secs(60),
        }
    }
}
