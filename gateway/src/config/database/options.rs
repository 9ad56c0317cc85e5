//! The options of a connection by libpq's names: those of the URL, and then those of the environment.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use zeroize::Zeroizing;

use super::Environment;

const MAX_URL: usize = 4096;

/// Each stands in for an option that the URL lacks.
const VARIABLES: [(&str, &str); 18] = [
    ("PGAPPNAME", "application_name"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGDATABASE", "dbname"),
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGOPTIONS", "options"),
    ("PGPASSFILE", "passfile"),
    ("PGPASSWORD", "password"),
    ("PGPORT", "port"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGUSER", "user"),
];

/// Each of these asks for a protection or a place that we would not give, unless it has one of the
/// values beside it.
const UNSUPPORTED: [(&str, &[&str]); 9] = [
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGREQUIRESSL", &["0"]),
    ("PGSERVICE", &[]),
    ("PGSSLCERTMODE", &["allow"]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

/// Options that an error may name. Any other word may be part of a password.
const UNSUPPORTED_OPTIONS: [&str; 13] = [
    "client_encoding",
    "fallback_application_name",
    "gssencmode",
    "keepalives_count",
    "krbsrvname",
    "require_auth",
    "requirepeer",
    "service",
    "ssl_min_protocol_version",
    "sslcrl",
    "sslcrldir",
    "sslpassword",
    "sslsni",
];

#[derive(Default)]
pub(super) struct Options {
    values: BTreeMap<String, Zeroizing<Vec<u8>>>,
    /// Those of [`VARIABLES`] that are in use.
    inherited: Vec<(&'static str, &'static str)>,
}

impl Options {
    pub(super) fn of_url(url: &str) -> Result<Self, String> {
        let rest = url.split_once("://").filter(|(scheme, _)| {
            ["postgres", "postgresql"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
        });
        let (_, rest) = rest.ok_or("must begin with postgres:// or postgresql://")?;
        if url.len() > MAX_URL || url.contains(char::is_control) {
            return Err("must be one line of at most 4,096 bytes".into());
        }
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        // Otherwise part of a password could pass for the host, and be shown.
        if login.contains(['@', '/', '?']) {
            return Err(
                "is ambiguous; in a name or a password write @ as %40, / as %2F and ? as %3F"
                    .into(),
            );
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, name) = place.split_once('/').unwrap_or((place, ""));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (mut hosts, mut ports): (Vec<_>, Vec<_>) =
            hosts.split(',').filter(|_| !hosts.is_empty()).map(split_port).unzip();
        let query = query
            .split('&')
            .filter(|it| !it.is_empty())
            .map(|it| it.split_once('=').unwrap_or((it, "")));
        let query: Vec<_> = query
            .map(|(name, value)| (percent_decode_str(name).decode_utf8_lossy(), value))
            .collect();
        let all =
            |wanted| query.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| *value);
        // Further hosts are added with their ports. A port by itself is for those that there are.
        if all("host").next().is_none() && all("port").next().is_some() {
            ports.clear();
        }
        hosts.extend(all("host"));
        ports.extend(all("port"));
        let ports = if ports.concat().is_empty() { String::new() } else { ports.join(",") };

        let (mut options, hosts, addresses) =
            (Self::default(), hosts.join(","), Vec::from_iter(all("hostaddr")).join(","));
        let lists = [("host", &*hosts), ("port", &ports), ("hostaddr", &addresses)];
        let place = [("user", user), ("password", password), ("dbname", name)];
        let others = query
            .iter()
            .map(|(name, value)| (&**name, *value))
            .filter(|(name, _)| lists.iter().all(|it| it.0 != *name));
        for (name, value) in
            place.into_iter().chain(lists).filter(|(_, value)| !value.is_empty()).chain(others)
        {
            if let Some(name) = UNSUPPORTED_OPTIONS.iter().find(|it| **it == name) {
                return Err(format!("has the option `{name}`, which is not supported"));
            }
            options
                .values
                .insert(name.to_owned(), Vec::from_iter(percent_decode_str(value)).into());
        }
        Ok(options)
    }

    pub(super) fn inherit(&mut self, environment: Environment<'_>) -> Result<(), String> {
        let set = |name| environment(name).filter(|value| !value.is_empty());
        for (name, harmless) in UNSUPPORTED {
            if set(name).is_some_and(|value| !harmless.iter().any(|it| value == *it)) {
                return Err(format!(
                    "cannot be used with ${name}, which is not supported; unset it"
                ));
            }
        }
        for (variable, option) in VARIABLES {
            if let (false, Some(value)) = (self.has(option), set(variable)) {
                self.values.insert(option.to_owned(), value.into_vec().into());
                self.inherited.push((variable, option));
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub(super) fn is_inherited(&self, name: &str) -> bool {
        self.inherited.iter().any(|(_, option)| *option == name)
    }

    /// Adds to an error the variables that may be its cause.
    pub(super) fn blame(&self, cause: &str) -> String {
        let variables: Vec<_> = self.inherited.iter().map(|(name, _)| format!("${name}")).collect();
        match variables.is_empty() {
            true => cause.to_owned(),
            false => format!("(with {}) {cause}", variables.join(", ")),
        }
    }

    pub(super) fn default_to(&mut self, name: &str, value: &str) {
        self.values.entry(name.to_owned()).or_insert_with(|| value.as_bytes().to_vec().into());
    }

    pub(super) fn take_bytes(&mut self, name: &str) -> Option<Zeroizing<Vec<u8>>> {
        self.values.remove(name)
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.take_bytes(name).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn take_list(&mut self, name: &str) -> Vec<String> {
        self.take(name).iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    /// A path in the URL starts at the gateway's folder, and one in a variable where we are.
    pub(super) fn take_path(&mut self, name: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.take(name)?);
        let is_here = self.is_inherited(name) && path != *"system";
        Some(is_here.then(|| std::path::absolute(&path).ok()).flatten().unwrap_or(path))
    }

    /// Those that have not been taken.
    pub(super) fn rest_as_url(&self) -> String {
        let pairs = self.values.iter().map(|(name, value)| {
            format!(
                "{}={}",
                percent_encode(name.as_bytes(), NON_ALPHANUMERIC),
                percent_encode(value, NON_ALPHANUMERIC)
            )
        });
        format!("postgres://?{}", pairs.collect::<Vec<_>>().join("&"))
    }
}

fn split_port(host: &str) -> (&str, &str) {
    match host.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => host.split_once(':').unwrap_or((host, "")),
    }
}
