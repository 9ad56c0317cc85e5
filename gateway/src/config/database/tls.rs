//! What the options for TLS mean, as libpq has it.

use std::path::{Path, PathBuf};

use tokio_postgres::config::SslMode;

use super::options::Options;

pub(crate) struct Tls {
    pub(super) mode: SslMode,
    pub(crate) trust: Trust,
    /// The system's, if there is no file.
    pub(crate) authorities: Option<PathBuf>,
    /// A client certificate and its key.
    pub(crate) identity: Option<[PathBuf; 2]>,
}

/// What the server's certificate must show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trust {
    Anyone,
    Authority,
    AuthorityAndName,
}

impl Tls {
    pub(super) fn take(options: &mut Options, home: Option<&Path>) -> Result<Self, &'static str> {
        let at_home =
            |name| Some(home?.join(".postgresql").join(name)).filter(|path| path.exists());
        let (mode, given) = (options.take("sslmode"), options.take_path("sslrootcert"));
        let is_system = given.as_deref() == Some(Path::new("system"));
        // Authorities in the URL are meant, whatever a variable says.
        let is_implied = is_system && mode.is_none()
            || given.is_some()
                && !options.is_inherited("sslrootcert")
                && (mode.is_none()
                    || options.is_inherited("sslmode") && mode.as_deref() != Some("verify-ca"));
        let mode = if is_implied { "verify-full" } else { mode.as_deref().unwrap_or("prefer") };
        let authorities = match given {
            None if mode == "require" || mode.starts_with("verify") => at_home("root.crt"),
            Some(file)
                if options.is_inherited("sslrootcert") && mode == "prefer" && !file.exists() =>
            {
                None
            }
            given => given.filter(|_| !is_system),
        };
        let (mode, trust) = match (mode, authorities.is_some()) {
            ("disable", _) => (SslMode::Disable, Trust::Anyone),
            ("verify-full", _) => (SslMode::Require, Trust::AuthorityAndName),
            ("require", _) if is_system => (SslMode::Require, Trust::AuthorityAndName),
            ("require", false) => (SslMode::Require, Trust::Anyone),
            ("require" | "verify-ca", true) => (SslMode::Require, Trust::Authority),
            // Anybody can get a certificate for some name from a public authority.
            ("verify-ca", false) => {
                return Err("has sslmode=verify-ca, which needs your own `sslrootcert`");
            }
            ("allow" | "prefer", false) if !is_system => (SslMode::Prefer, Trust::Anyone),
            ("allow" | "prefer", _) => (SslMode::Prefer, Trust::Authority),
            _ => {
                return Err(
                    "needs an sslmode of disable, prefer, require, verify-ca or verify-full",
                );
            }
        };
        if trust != Trust::Anyone && authorities.is_some() && at_home("root.crl").is_some() {
            return Err(
                "cannot be used with ~/.postgresql/root.crl, since revocation lists are not supported",
            );
        }
        let certificate = options
            .take_path("sslcert")
            .or_else(|| at_home("postgresql.key").and(at_home("postgresql.crt")));
        let identity = match (certificate, options.take_path("sslkey")) {
            (None, None) => None,
            (certificate, key) => {
                let both = certificate.zip(key.or_else(|| at_home("postgresql.key")));
                Some(both.ok_or("needs both `sslcert` and `sslkey`, or neither")?.into())
            }
        };
        Ok(Self { mode, trust, authorities, identity })
    }
}
