//! The URL of a PostgreSQL database. No message quotes it, since it may hold a password.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use zeroize::Zeroizing;

#[cfg(feature = "postgres")]
pub(crate) use self::tls::{Tls, Trust};
#[cfg(feature = "postgres")]
pub(crate) use self::url::Host;
#[cfg(feature = "postgres")]
use self::url::{Parts, parse};
use crate::{Error, Result};

#[cfg(feature = "postgres")]
mod options;
#[cfg(feature = "postgres")]
mod passfile;
#[cfg(all(test, feature = "postgres"))]
mod tests;
#[cfg(feature = "postgres")]
mod tls;
#[cfg(feature = "postgres")]
mod url;

/// Looks up an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<std::ffi::OsString>;

/// Where several gateways keep one store: `postgres://[USER[:PASSWORD]@]HOST[:PORT]/NAME`.
///
/// What the URL leaves open comes from the variables that libpq reads, such as `PGSSLMODE`. It prints without its password and its options.
#[derive(Clone)]
pub struct Database {
    url: Zeroizing<String>,
    parts: Arc<Parts>,
}

#[cfg(not(feature = "postgres"))]
struct Parts {
    shown: String,
    has_password: bool,
}

#[cfg(not(feature = "postgres"))]
fn parse(_: &str, _: Environment<'_>) -> Result<Parts, String> {
    Err("cannot be used: this program was built without the feature `postgres`".to_owned())
}

impl Database {
    fn within(url: &str, environment: Environment<'_>) -> Result<Self> {
        let url = url.trim();
        let parts = parse(url, environment)
            .map_err(|why| Error::refused(format!("the database URL {why}")))?;
        Ok(Self { url: Zeroizing::new(url.to_owned()), parts: Arc::new(parts) })
    }

    /// The URL as it was given, with its password.
    pub(crate) fn expose(&self) -> &str {
        &self.url
    }

    pub(crate) fn has_password(&self) -> bool {
        self.parts.has_password
    }

    /// Whether the two differ at most in their passwords and options.
    pub(crate) fn is_same_place(&self, other: &Self) -> bool {
        self.parts.shown == other.parts.shown
    }
}

impl FromStr for Database {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        Self::within(url, &|name| std::env::var_os(name))
    }
}

impl PartialEq for Database {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url
    }
}

impl Eq for Database {}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts.shown)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
