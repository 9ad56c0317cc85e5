//! `init`, `serve`, `status`, `config check`, `backup`, `compact` and `migrate`.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fyber::output::count;
use fyber_gateway::outputs::mqtt::Publisher;
use fyber_gateway::outputs::webhooks::Webhooks;
use fyber_gateway::{Config, Database, Error, Gateway, Server, ServerStatus, Status};
use serde_json::json;

use super::Global;
use crate::console::{self, Console, when};

pub(super) fn init(global: &Global, console: &mut Console) -> Result<()> {
    let dir = global.dir();
    Gateway::init_on(&dir, global.database()?.as_ref())?;
    let dir = dir.display().to_string();
    let next = "Next: `fyber device add NAME --out NAME.cred`, then `fyber serve`.";
    console.result(&json!({ "dir": dir }), format_args!("Created a gateway in {dir}. {next}"))
}

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The UDP address to serve, in place of those in fyber.toml; may be repeated
    #[arg(long, value_name = "ADDR", value_delimiter = ',', value_parser = parse_listen)]
    listen: Vec<SocketAddr>,
    #[command(flatten)]
    http: super::http::Http,
    /// Publish to this broker: mqtt://[USER[:PASSWORD]@]HOST[:PORT], or mqtts:// for TLS
    // Text, since clap's errors would quote the password.
    #[arg(long, value_name = "URL")]
    mqtt: Option<String>,
}

pub(super) fn parse_listen(text: &str) -> Result<SocketAddr> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    let address = addresses.min_by_key(SocketAddr::is_ipv6);
    address.context("expected an address and a port, such as 0.0.0.0:7576 or [::]:7576")
}

impl Serve {
    pub(super) fn run(self, global: &Global) -> Result<()> {
        let gateway = open_to_serve(global)?;
        let mut config = gateway.config().clone();
        if let Some(url) = &self.mqtt {
            config.mqtt.set_url(url)?;
        }
        let server = Server::bind(gateway.try_clone()?, &self.listen)?;
        // On a full disk our own handle only reads. Binding has made room for the ones that follow.
        let _http = self.http.start(&gateway, config.http, server.handle())?;
        let publish =
            config.mqtt.is_enabled().then(|| Publisher::start(gateway.try_clone()?, config.mqtt));
        let _mqtt = publish.transpose()?;
        let _webhooks = Webhooks::start(&gateway)?;
        Ok(server.run_as_service()?)
    }
}

/// A server that is given an empty database takes its devices along.
fn open_to_serve(global: &Global) -> Result<Gateway> {
    match global.open() {
        Err(error) if matches!(error.downcast_ref(), Some(Error::NotMoved { .. })) => {
            tracing::info!("the database is empty, so the store moves there from fyber.db");
            match Gateway::migrate(global.dir(), global.database()?.as_ref()) {
                // Another gateway was quicker.
                Err(Error::DatabaseInUse { .. }) => global.open(),
                moved => Ok(moved?),
            }
        }
        opened => opened,
    }
}

pub(super) fn migrate(global: &Global, console: &mut Console) -> Result<()> {
    let gateway = Gateway::migrate(global.dir(), global.database()?.as_ref())?;
    let database = gateway.database().map(Database::to_string).unwrap_or_default();
    let Status { devices, revoked, readings, .. } = gateway.status()?;
    let sentence = format!(
        "Moved {} and {} to {database}, which this folder uses from now on. fyber.db is no longer \
         read; it holds secrets, so delete it once you are content.",
        count(devices + revoked, "device"),
        count(readings, "reading"),
    );
    let object =
        json!({ "database": database, "devices": devices + revoked, "readings": readings });
    console.result(&object, sentence)
}

pub(super) fn status(gateway: &Gateway, console: &mut Console) -> Result<()> {
    let status = gateway.status()?;
    if console.json {
        return console.object(&status);
    }
    let server = status.server.as_ref();
    let running = |server: &ServerStatus| {
        let listen: Vec<_> = server.listen.iter().map(SocketAddr::to_string).collect();
        format!("version {}, pid {}, on {}", server.version, server.pid, listen.join(", "))
    };
    let exchanges = |server: &ServerStatus| {
        format!("{} Full, {} Resume, {} Rekey", server.fulls, server.resumes, server.rekeys)
    };
    let traffic = |server: &ServerStatus| {
        let ServerStatus { datagrams_in, datagrams_out, send_failures, .. } = server;
        format!("{datagrams_in} in, {datagrams_out} out, {send_failures} not sent")
    };
    let throttled = |server: &ServerStatus| {
        format!("{} ({})", server.throttled_devices, server.throttled.join(", "))
    };
    let attention = |devices: u64, flag: &str| {
        (devices > 0).then(|| format!("{devices} (fyber device list {flag})"))
    };
    let megabytes = status.store_bytes as f64 / 1e6;
    console.facts([
        ("gateway", Some(server.map_or("not running".to_owned(), running))),
        ("database", status.database.clone()),
        ("STORE FAILING", server.and_then(|server| server.store_error.clone())),
        ("RETENTION FAILING", server.and_then(|server| server.retention_error.clone())),
        ("RELOAD REFUSED", server.and_then(|server| server.config_error.clone())),
        ("started", server.map(|server| when(server.started))),
        ("sessions", server.map(|server| server.sessions.to_string())),
        ("exchanges", server.map(exchanges)),
        ("datagrams", server.map(traffic)),
        ("dropped", server.and_then(|server| tally(&server.drops))),
        ("THROTTLED", server.filter(|server| server.throttled_devices > 0).map(throttled)),
        ("devices", Some(status.devices.to_string())),
        ("  by class", tally(&status.classes)),
        ("  by suite", tally(&status.suites)),
        ("  never seen", attention(status.never_seen, "--never-seen")),
        ("  overdue", attention(status.overdue, "--overdue")),
        ("  cloned?", attention(status.clone_warnings, "--cloned")),
        ("  suspended", attention(status.suspended, "--suspended")),
        ("revoked", attention(status.revoked, "--revoked")),
        ("readings", Some(format!("{} ({megabytes:.1} MB of store)", status.readings))),
        ("commands", Some(format!("{} pending", status.pending_commands))),
        ("current key", Some(status.current_key.to_string())),
    ])
}

fn tally(counts: &BTreeMap<String, u64>) -> Option<String> {
    let counts = counts.iter().filter(|(_, count)| **count > 0);
    counts.map(|(name, count)| format!("{name} {count}")).reduce(|all, next| all + ", " + &next)
}

#[derive(clap::Subcommand)]
pub(super) enum ConfigAction {
    /// Check a configuration, also against the enrolled devices, without applying it
    Check {
        /// The file to check [default: fyber.toml in the gateway's folder]
        #[arg(long)]
        file: Option<PathBuf>,
    },
}

impl ConfigAction {
    pub(super) fn run(self, global: &Global, console: &mut Console) -> Result<()> {
        let Self::Check { file } = self;
        let is_draft = file.is_some();
        let path = file.unwrap_or_else(|| global.config_file());
        // With the store that the folder has now, since naming a database could create one there.
        let opened = Gateway::open_with_config(global.dir(), Config::default());
        let gateway = match opened {
            Err(Error::NotInitialised { .. }) if is_draft => None,
            Err(Error::MissingFile { path, .. }) if path.ends_with("fyber.db") => None,
            opened => Some(opened?),
        };
        let config = Config::read(&path)?;
        let locked_out = gateway.as_ref().map(|it| it.locked_out_by(&config)).transpose()?;
        let locked_out: Vec<_> = locked_out.unwrap_or_default().into_values().flatten().collect();
        let mut warnings = match &gateway {
            Some(gateway) => gateway.check_config(&config)?,
            None => vec!["there is no gateway here, so its devices were not checked".to_owned()],
        };
        if let (Some(named), Some(gateway)) = (global.database()?.or(config.database), gateway) {
            let in_use = gateway.database().map_or("fyber.db".to_owned(), Database::to_string);
            if in_use != named.to_string() {
                warnings.push(format!(
                    "the devices checked are those in {in_use}, which is still in use"
                ));
            }
        }
        warnings.extend(config.mqtt.check_files(&global.dir())?);
        for webhook in config.webhooks.values() {
            warnings.extend(webhook.check_files(&global.dir())?);
        }
        if !console.json {
            console.devices(&locked_out)?;
            console.flush()?;
        }
        warnings.iter().for_each(console::warning);
        let path = path.display().to_string();
        let sentence = format!("{path} is valid, with {}.", count(warnings.len(), "warning"));
        let object = json!({ "file": path, "warnings": warnings, "locked_out": locked_out });
        console.result(&object, sentence)
    }
}

pub(super) fn backup(gateway: &Gateway, folder: &Path, console: &mut Console) -> Result<()> {
    gateway.backup(folder)?;
    let folder = folder.display().to_string();
    let sentence = format!("Backed up to {folder}. It holds the gateway's secret keys: guard it.");
    console.result(&json!({ "backup": folder }), sentence)
}

pub(super) fn compact(gateway: &mut Gateway, console: &mut Console) -> Result<()> {
    ensure!(gateway.rewrite_store()?, "this is for SQLite; in PostgreSQL, run VACUUM FULL");
    let bytes = gateway.status()?.store_bytes;
    let sentence = format!("Wrote the store anew. It has {:.1} MB.", bytes as f64 / 1e6);
    console.result(&json!({ "store_bytes": bytes }), sentence)
}
