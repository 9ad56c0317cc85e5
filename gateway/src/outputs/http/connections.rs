//! Accepting connections, and bounding their number and their time.

use std::collections::HashMap;
use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Limits;

/// Accepting fails while the process is out of files, and would fail again at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub(super) async fn accept(listener: TcpListener, router: Router, limits: Limits) {
    let mut open: Vec<(IpAddr, JoinHandle<()>)> = Vec::new();
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(cause) => {
                tracing::debug!(%cause, "cannot accept an HTTP connection");
                sleep(PAUSE_AFTER_FAILURE).await;
                continue;
            }
        };
        open.retain(|(_, task)| !task.is_finished());
        // Refusing the newcomer would let one client's idle connections lock out the health check.
        if open.len() >= limits.connections {
            let (_, task) = open.remove(oldest_of_busiest(open.iter().map(|(peer, _)| *peer)));
            task.abort();
            let _ = task.await;
        }
        open.push((peer.ip(), tokio::spawn(serve(stream, router.clone(), limits))));
    }
}

/// The first position of the address that occurs most often.
fn oldest_of_busiest(peers: impl Iterator<Item = IpAddr>) -> usize {
    let mut tallies = HashMap::new();
    for (position, peer) in peers.enumerate() {
        tallies.entry(peer).or_insert((0, position)).0 -= 1;
    }
    tallies.into_values().min().map_or(0, |(_, position): (isize, _)| position)
}

async fn serve(stream: TcpStream, router: Router, limits: Limits) {
    let _ = stream.set_nodelay(true);
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(limits.head_time)
            .max_buf_size(limits.head_bytes)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
    );
    // Errors here are the client's: it hung up, dawdled, or did not speak HTTP.
    if timeout(limits.connection_time, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(limits.connection_time, connection).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_busiest_client_loses_its_oldest_connection() {
        let victim = |hosts: &[u8]| oldest_of_busiest(hosts.iter().map(|&n| [127, 0, 0, n].into()));
        assert_eq!([victim(&[1, 2, 3, 2]), victim(&[3, 2, 1]), victim(&[1, 2, 2, 1])], [1, 0, 0]);
    }
}
