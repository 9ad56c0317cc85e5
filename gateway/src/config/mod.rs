//! The gateway's settings, with those of the outputs and the URL of its database.

mod database;
mod faulty;
mod file;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "mqtt")]
pub(crate) mod mqtt;
#[cfg(feature = "webhooks")]
pub(crate) mod webhook;

use std::collections::BTreeMap;
use std::net::{Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use self::database::Database;
#[cfg(feature = "postgres")]
pub(crate) use self::database::{Host, Tls, Trust};
pub(crate) use self::faulty::may_name_another_database;
#[cfg(feature = "http")]
pub use self::http::HttpConfig;
#[cfg(feature = "mqtt")]
pub use self::mqtt::MqttConfig;
#[cfg(feature = "webhooks")]
pub use self::webhook::WebhookConfig;
use crate::core::{Class, Keyring, Limits, Policy};
use crate::error::closest;
use crate::sys::files;
use crate::{Error, Result};

/// The UDP port that a gateway listens on unless told otherwise.
pub const DEFAULT_PORT: u16 = 7576;
pub(crate) const DEFAULT_FILE: &str = include_str!("default.toml");
pub(crate) const MAX_FILE_SIZE: u64 = 1 << 20;
pub(crate) const MAX_ADDRESSES: usize = 64;

/// A gateway's settings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The UDP addresses for the nodes.
    pub listen: Vec<SocketAddr>,
    /// The PostgreSQL database that holds the store. With `None`, the store stays where it was.
    pub database: Option<Database>,
    /// The class of a device that is enrolled without one.
    pub default_class: String,
    /// The classes by name, in lower case.
    pub classes: BTreeMap<String, Arc<Class>>,
    /// When readings are deleted.
    pub retention: Retention,
    /// When events are.
    pub events: EventRetention,
    /// What firmware images may take of the store.
    pub updates: UpdateConfig,
    /// The webhooks by name.
    #[cfg(feature = "webhooks")]
    pub webhooks: BTreeMap<String, WebhookConfig>,
    /// The MQTT output.
    #[cfg(feature = "mqtt")]
    pub mqtt: MqttConfig,
    /// Bounds on the state that traffic can create.
    pub limits: Limits,
    /// The HTTP output.
    #[cfg(feature = "http")]
    pub http: HttpConfig,
}

/// When a running gateway deletes readings. By default, never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// How long the gateway must have run since a reading arrived. No wall clock is involved.
    pub max_age: Option<Duration>,
    /// The bytes that the store may occupy. The devices that hold most lose their oldest readings.
    pub max_size: Option<u64>,
}

/// When a running gateway deletes events. They do not count towards [`Retention::max_size`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventRetention {
    /// How long the gateway must have run since an event. By default, a year.
    pub max_age: Duration,
    /// The most events in the log. By default, a million.
    pub max_count: u64,
}

impl Default for EventRetention {
    fn default() -> Self {
        Self { max_age: Duration::from_secs(365 * 86_400), max_count: 1_000_000 }
    }
}

/// What firmware images may take of the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpdateConfig {
    /// The bytes of all images together. They do not count towards [`Retention::max_size`].
    pub max_size: u64,
}

impl Default for UpdateConfig {
    fn default() -> Self {
        Self { max_size: 1_000_000_000 }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: vec![(Ipv6Addr::UNSPECIFIED, DEFAULT_PORT).into()],
            database: None,
            default_class: "standard".to_owned(),
            classes: Policy::default_classes(),
            retention: Retention::default(),
            events: EventRetention::default(),
            updates: UpdateConfig::default(),
            #[cfg(feature = "webhooks")]
            webhooks: BTreeMap::new(),
            #[cfg(feature = "mqtt")]
            mqtt: Default::default(),
            limits: Limits::default(),
            #[cfg(feature = "http")]
            http: Default::default(),
        }
    }
}

impl Config {
    /// Reads and checks a configuration file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        file::parse(&files::read_text(path, MAX_FILE_SIZE)?, path)
    }

    /// Whether the file itself holds a password.
    pub(crate) fn has_password(&self) -> bool {
        #[cfg(feature = "mqtt")]
        if self.mqtt.has_password() {
            return true;
        }
        #[cfg(feature = "webhooks")]
        if self.webhooks.values().any(WebhookConfig::has_secret) {
            return true;
        }
        self.database.as_ref().is_some_and(Database::has_password)
    }

    /// What the core needs of these settings, with the keys that it is to serve.
    pub(crate) fn policy(&self, keyring: &Arc<Keyring>) -> Policy {
        let (classes, limits) = (self.classes.clone(), self.limits.clone());
        Policy { classes, limits, ..Policy::new(keyring.clone()) }
    }
}

/// Finds a class by name, ignoring case and surrounding spaces.
pub(crate) fn find_class<'a, T>(
    classes: &'a BTreeMap<String, T>,
    typed: &str,
) -> Result<(&'a str, &'a T)> {
    let found = classes.get_key_value(&typed.trim().to_lowercase());
    found.map(|(name, class)| (name.as_str(), class)).ok_or_else(|| Error::UnknownClass {
        class: typed.chars().take(64).collect(),
        hint: hint(typed, &classes.keys().map(String::as_str).collect::<Vec<_>>()),
    })
}

fn hint(typed: &str, choices: &[&str]) -> String {
    match closest(typed, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("expected one of {}", choices.join(", ")),
    }
}
