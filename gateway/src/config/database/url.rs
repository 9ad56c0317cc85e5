//! From the options to the servers that may be tried, each with all that connecting to it takes.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use zeroize::Zeroizing;

use super::options::Options;
use super::{Database, Environment, Tls, passfile};

const SOCKET_FOLDER: &str = "/var/run/postgresql";
const DEFAULT_PORT: u16 = 5432;
const MALFORMED: &str = "has a bad port or an unknown option; write it as \
                         postgres://USER:PASSWORD@HOST:PORT/NAME?sslmode=verify-full";
const DEFAULTS: [(&str, &str); 7] = [
    ("application_name", "fyber"),
    ("target_session_attrs", "read-write"),
    ("connect_timeout", "5"),
    ("keepalives_idle", "10"),
    ("keepalives_interval", "2"),
    ("keepalives_retries", "5"),
    ("tcp_user_timeout", "20"),
];

pub(super) struct Parts {
    pub(super) shown: String,
    /// In the URL itself.
    pub(super) has_password: bool,
    hosts: Vec<Host>,
    /// What is the same for every host.
    config: Config,
    password: Option<Zeroizing<Vec<u8>>>,
    passfile: Option<PathBuf>,
    schema: Option<String>,
    tls: Tls,
}

#[derive(Clone)]
pub(crate) struct Host {
    /// A name, an address, or the folder of a socket.
    pub(crate) name: String,
    /// Where the name is not to be looked up.
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
}

impl Host {
    pub(crate) fn is_socket(&self) -> bool {
        self.name.starts_with('/') && self.address.is_none()
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name.contains(':') {
            true => write!(f, "[{}]:{}", self.name, self.port),
            false => write!(f, "{}:{}", self.name.replace('/', "%2F"), self.port),
        }
    }
}

impl Database {
    pub(crate) fn hosts(&self) -> &[Host] {
        &self.parts.hosts
    }

    /// The settings for all hosts.
    pub(crate) fn common_config(&self) -> &Config {
        &self.parts.config
    }

    /// The settings for one host, and why the password file could not be read, if so. That is read
    /// afresh, so that a new password needs no restart.
    pub(crate) fn config(&self, host: &Host, folder: &Path) -> (Config, Option<crate::Error>) {
        let Parts { config, password, tls, .. } = &*self.parts;
        let mut config = config.clone();
        // A socket never leaves the machine, and the server offers no TLS on it.
        config.ssl_mode(if host.is_socket() { SslMode::Disable } else { tls.mode });
        config.host(&host.name).port(host.port);
        host.address.map(|address| config.hostaddr(address));
        let mut fault = None;
        match password {
            Some(password) => drop(config.password(password)),
            None => match self.password_in_file(host, folder) {
                Ok(found) => drop(found.map(|password| config.password(&*password))),
                Err(cause) => fault = Some(cause),
            },
        }
        (config, fault)
    }

    fn password_in_file(
        &self,
        host: &Host,
        folder: &Path,
    ) -> crate::Result<Option<Zeroizing<String>>> {
        let Parts { config, passfile: Some(file), .. } = &*self.parts else { return Ok(None) };
        let user = config
            .get_user()
            .map(str::to_owned)
            .or_else(|| whoami::username().ok())
            .unwrap_or_default();
        let name = if host.name == SOCKET_FOLDER { "localhost" } else { &host.name };
        let login = [name, &host.port.to_string(), config.get_dbname().unwrap_or(&user), &user];
        passfile::look_up(&folder.join(file), login)
    }

    /// The schema that the URL names, which is safe to put between double quotes in SQL.
    pub(crate) fn schema(&self) -> Option<&str> {
        self.parts.schema.as_deref()
    }

    pub(crate) fn tls(&self) -> &Tls {
        &self.parts.tls
    }
}

pub(super) fn parse(url: &str, environment: Environment<'_>) -> Result<Parts, String> {
    let mut options = Options::of_url(url)?;
    let has_password = options.has("password");
    options.inherit(environment)?;
    let home = environment("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
    interpret(&mut options, has_password, home.as_deref()).map_err(|cause| options.blame(cause))
}

fn interpret(
    options: &mut Options,
    has_password: bool,
    home: Option<&Path>,
) -> Result<Parts, &'static str> {
    let schema = options.take("schema");
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    if schema.as_ref().is_some_and(|it| !(1..64).contains(&it.len()) || !it.bytes().all(allowed)) {
        return Err("must name a schema with 1 to 63 of a-z, 0-9 and _");
    }
    let (tls, hosts) = (Tls::take(options, home)?, take_hosts(options)?);
    let password = options.take_bytes("password");
    let passfile = options.take_path("passfile").or(home.map(|home| home.join(".pgpass")));
    DEFAULTS.into_iter().for_each(|(name, value)| options.default_to(name, value));
    let config: Config = options.rest_as_url().parse().or(Err(MALFORMED))?;
    let shown = format!(
        "postgres://{}{}/{}{}",
        config.get_user().map(|user| format!("{user}@")).unwrap_or_default(),
        hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(","),
        config.get_dbname().unwrap_or_default(),
        schema.as_ref().map(|schema| format!("?schema={schema}")).unwrap_or_default(),
    );
    Ok(Parts { shown, has_password, hosts, config, password, passfile, schema, tls })
}

fn take_hosts(options: &mut Options) -> Result<Vec<Host>, &'static str> {
    let [names, addresses, ports] =
        ["host", "hostaddr", "port"].map(|name| options.take_list(name));
    let count = names.len().max(addresses.len()).max(1);
    if [&names, &addresses].iter().any(|list| ![0, count].contains(&list.len()))
        || ![0, 1, count].contains(&ports.len())
    {
        return Err("needs one `hostaddr` and one port for each host, if any");
    }
    let host = |at| {
        let entry = |list: &[String]| {
            list.get(at).or(list.first()).filter(|it: &&String| !it.is_empty()).cloned()
        };
        Ok(Host {
            name: entry(&names).or(entry(&addresses)).unwrap_or_else(|| SOCKET_FOLDER.to_owned()),
            address: entry(&addresses)
                .map(|it| it.parse())
                .transpose()
                .or(Err("has a `hostaddr` that is no IP address"))?,
            port: entry(&ports).map_or(Ok(DEFAULT_PORT), |port| port.parse()).or(Err(MALFORMED))?,
        })
    };
    (0..count).map(host).collect()
}
