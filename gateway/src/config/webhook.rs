//! The tables `[webhooks.NAME]` of `fyber.toml`.

use std::fmt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use zeroize::Zeroizing;

use crate::sys::{files, tls};
use crate::{Error, EventKind, Result};

const MAX_SECRET_FILE: u64 = 4096;
const SECRET_FORM: &str = "a webhook's secret is `whsec_` and 24 to 64 random bytes in base64, as \
                           `echo whsec_$(openssl rand -base64 32)` prints";

/// A receiver of events or readings.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [webhooks.alerts]")]
pub struct WebhookConfig {
    pub(crate) url: Url,
    secret: Option<SigningKey>,
    secret_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    #[serde(default = "yes")]
    pub(crate) events: bool,
    /// Only events of these kinds, unless there are none.
    #[serde(default)]
    pub(crate) kinds: Vec<EventKind>,
    #[serde(default)]
    pub(crate) readings: bool,
}

fn yes() -> bool {
    true
}

impl WebhookConfig {
    /// Reads the files that the settings name, starting at the gateway's folder. One that is
    /// malformed is an error, and one that cannot be read gives a warning, as for MQTT.
    pub fn check_files(&self, dir: &Path) -> Result<Option<String>> {
        match self.load_keys(dir).and_then(|_| self.load_tls(dir)) {
            Err(cause @ Error::Io { .. }) => Ok(Some(format!("a webhook cannot deliver: {cause}"))),
            outcome => outcome.map(|_| None),
        }
    }

    /// A file may have several, one on each line, while the receiver changes over to a new one.
    pub(crate) fn load_keys(&self, dir: &Path) -> Result<Vec<SigningKey>> {
        let Some(path) = self.secret_file.as_ref().map(|path| dir.join(path)) else {
            return Ok(self.secret.iter().cloned().collect());
        };
        let text = Zeroizing::new(files::read_text(&path, MAX_SECRET_FILE)?);
        let keys: Option<Vec<_>> = text.split_whitespace().map(SigningKey::parse).collect();
        keys.filter(|keys| !keys.is_empty())
            .ok_or_else(|| Error::bad_file(&path, None, SECRET_FORM))
    }

    pub(crate) fn load_tls(&self, dir: &Path) -> Result<ClientConfig> {
        let file = self.ca_file.as_ref().map(|path| dir.join(path));
        let roots = match self.url.is_encrypted() {
            true => tls::authorities(file.as_deref(), "the webhook's `ca_file`")?,
            false => RootCertStore::empty(),
        };
        tls::with_identity(tls::builder()?.with_root_certificates(roots), None)
    }

    /// Refuses settings that contradict each other.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.secret.is_some() == self.secret_file.is_some() {
            Err("a webhook needs either `secret` or `secret_file`, to sign with")
        } else if self.ca_file.is_some() && !self.url.is_encrypted() {
            Err("this webhook names `ca_file`, which http:// would not use; write https://")
        } else if !self.events && !self.readings {
            Err("this webhook takes neither events nor readings")
        } else if !self.events && !self.kinds.is_empty() {
            Err("this webhook names `kinds`, but takes no events")
        } else {
            Ok(())
        }
    }

    /// Whether the configuration file itself holds the secret.
    pub(super) fn has_secret(&self) -> bool {
        self.secret.is_some()
    }
}

#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct SigningKey(pub(crate) Zeroizing<Vec<u8>>);

impl SigningKey {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let encoded = text.strip_prefix("whsec_").unwrap_or(text);
        let key = Zeroizing::new(BASE64_STANDARD.decode(encoded).ok()?);
        (24..=64).contains(&key.len()).then_some(Self(key))
    }
}

impl TryFrom<String> for SigningKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(Zeroizing::new(text).trim()).ok_or(SECRET_FORM)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}

/// Its path may be a secret of the receiver's, so it is never shown.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Url(pub(crate) Uri);

impl Url {
    fn is_encrypted(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }
}

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_whole = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|it| !it.is_empty())
        };
        let url = text.trim().parse().ok().filter(is_whole);
        let url = url.ok_or("expected a URL such as \"https://example.com/fyber\"")?;
        let (authority, host) =
            (url.authority().map_or("", |it| it.as_str()), url.host().unwrap_or(""));
        match authority {
            _ if authority.contains('@') => Err("a webhook's URL takes no user name or password"),
            _ if url.port().is_none() && authority != host => Err("the URL's port is not one"),
            _ => Ok(Self(url)),
        }
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.host().unwrap_or_default())
    }
}
