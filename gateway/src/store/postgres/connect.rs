//! Finding a server that takes writes, and making sure that the connection is ours alone.

use std::path::Path;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::config::LoadBalanceHosts;
use tokio_postgres::{Client, Config, Error, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::session::explain;
use super::tls;
use crate::Database;
use crate::config::Host;
use crate::store::sql::{Fault, SqlError, SqlResult};

/// For `connect_timeout=0`, since a gateway must not wait for ever.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(60);
const SHARED: &str = "it is behind a pooler in transaction or statement mode, where the gateways' locks \
                      would mean nothing; connect directly, or set `pool_mode = session`";
const UNTESTED: &str = "its pooler has no room for the second connection that would show its mode";

/// The time limit holds for each address by itself, up to the end of the login.
pub(super) async fn connect(
    database: &Database,
    folder: &Path,
) -> SqlResult<(Client, JoinHandle<()>)> {
    let tls = tls::connector(database, folder).map_err(|cause| Fault::Store.because(cause))?;
    let (common, mut hosts) = (database.common_config(), database.hosts().to_vec());
    let patience = common.get_connect_timeout().copied().unwrap_or(LONGEST_ATTEMPT);
    if common.get_load_balance_hosts() == LoadBalanceHosts::Random {
        hosts.sort_by_cached_key(|_| getrandom::u32().unwrap_or(0));
    }
    let mut failures = Vec::new();
    for host in &hosts {
        let addresses = resolve(host, patience).await.map_err(|error| failures.push((host, error)));
        for address in addresses.unwrap_or_default() {
            let (config, unread) = database.config(&address, folder);
            match attempt(&config, &tls, patience).await {
                Ok(connected) => return Ok(connected),
                Err(error)
                    if error.fault == Fault::Store
                        && let Some(unread) = unread =>
                {
                    failures
                        .push((host, error.fault.because(format!("{}; {unread}", error.cause))));
                }
                Err(error) => failures.push((host, error)),
            }
        }
    }
    // One that is away may come back, whatever is wrong with the others.
    let is_away = |host: &Host| {
        failures.iter().filter(|it| std::ptr::eq(it.0, host)).all(|it| it.1.fault == Fault::Away)
    };
    let fault = if hosts.iter().any(is_away) { Fault::Away } else { Fault::Store };
    let mut causes: Vec<_> = failures
        .iter()
        .map(|(host, error)| match hosts.len() {
            1 => error.cause.clone(),
            _ => format!("{host}: {}", error.cause),
        })
        .collect();
    causes.dedup();
    Err(fault.because(causes.join(", and ")))
}

fn silence<T>(_: T) -> SqlError {
    Fault::Away.because("it does not answer")
}

async fn resolve(host: &Host, patience: Duration) -> SqlResult<Vec<Host>> {
    if host.is_socket() || host.address.is_some() {
        return Ok(vec![host.clone()]);
    }
    let found = timeout(patience, tokio::net::lookup_host((&*host.name, host.port))).await;
    let found = found.map_err(silence)?.map_err(|cause| Fault::Away.because(cause))?;
    Ok(found.map(|it| Host { address: Some(it.ip()), ..host.clone() }).collect())
}

async fn attempt(
    config: &Config,
    tls: &MakeRustlsConnect,
    patience: Duration,
) -> SqlResult<(Client, JoinHandle<()>)> {
    let log_in = async || {
        let (client, connection) = config.connect(tls.clone()).await?;
        Ok::<_, Error>((client, tokio::spawn(async { drop(connection.await) })))
    };
    // A pooler does not pass the name on as it logs in, and sets it afterwards.
    let is_direct = "SELECT source = 'client' FROM pg_settings WHERE name = 'application_name'";
    let first = async {
        let (client, connection) = log_in().await?;
        Ok((value(&client, is_direct).await? == "t", client, connection))
    };
    let (is_direct, client, connection) =
        timeout(patience, first).await.map_err(silence)?.map_err(explain)?;
    if !is_direct {
        let probe = async { shares_backends(&client, &log_in().await?.0).await };
        match timeout(patience, probe).await {
            Ok(Ok(false)) => (),
            Ok(Ok(true)) => return Err(Fault::Store.because(SHARED)),
            _ => return Err(Fault::Away.because(UNTESTED)),
        }
    }
    Ok((client, connection))
}

/// Two sessions have a backend each, and keep it. This leaves nothing behind for other clients.
async fn shares_backends(ours: &Client, other: &Client) -> Result<bool, Error> {
    const BACKEND: &str = "SELECT pg_backend_pid()";
    let first = value(ours, BACKEND).await?;
    for _ in 0..3 {
        if value(ours, BACKEND).await? != first || value(other, BACKEND).await? == first {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn value(client: &Client, sql: &str) -> Result<String, Error> {
    Ok(first_value(&client.simple_query(sql).await?).unwrap_or_default())
}

/// The first value of the last row, if there is one.
pub(super) fn first_value(messages: &[SimpleQueryMessage]) -> Option<String> {
    let last = messages.iter().rev().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(row),
        _ => None,
    });
    last.and_then(|row| row.try_get(0).ok()?).map(str::to_owned)
}
