//! The table `[mqtt]` of `fyber.toml`.

mod prefix;
mod sensor;
mod url;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use rustls::ClientConfig;
use serde::Deserialize;
use zeroize::Zeroizing;

pub(crate) use self::prefix::{Prefix, is_forbidden_in_topics};
pub(crate) use self::sensor::{SensorClasses, StateClass};
use self::url::{Password, Url};
use crate::sys::{files, tls};
use crate::{Error, Result};

const MAX_PASSWORD_FILE: u64 = 16 << 10;

/// Where and how to publish: the table `[mqtt]` of `fyber.toml`. By default, nowhere.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the table [mqtt]")]
pub struct MqttConfig {
    pub(crate) url: Option<Url>,
    pub(crate) username: Option<String>,
    pub(crate) password: Option<Password>,
    pub(crate) password_file: Option<PathBuf>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) certificate_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
    pub(crate) prefix: Prefix,
    pub(crate) client_id: Option<String>,
    /// The most readings to publish in a second.
    pub(crate) max_rate: Option<NonZeroU32>,
    pub(crate) events: bool,
    pub(crate) home_assistant: bool,
    pub(crate) discovery_prefix: Prefix,
    pub(crate) birth_topic: Option<Prefix>,
    pub(crate) birth_payload: String,
    /// By a sensor's name.
    pub(crate) sensors: BTreeMap<String, SensorClasses>,
}

impl Default for MqttConfig {
    fn default() -> Self {
        Self {
            url: None,
            username: None,
            password: None,
            password_file: None,
            ca_file: None,
            certificate_file: None,
            key_file: None,
            prefix: Prefix::of_readings(),
            client_id: None,
            max_rate: None,
            events: true,
            home_assistant: false,
            discovery_prefix: Prefix::of_discovery(),
            birth_topic: None,
            birth_payload: "online".to_owned(),
            sensors: BTreeMap::new(),
        }
    }
}

impl MqttConfig {
    /// Names the broker: `mqtt://[USER[:PASSWORD]@]HOST[:PORT]`, or `mqtts://` for TLS.
    pub fn set_url(&mut self, url: &str) -> Result<()> {
        self.url = Some(url.parse::<Url>().map_err(Error::refused)?);
        self.check().map_err(Error::refused)
    }

    /// Whether a broker is named.
    pub fn is_enabled(&self) -> bool {
        self.url.is_some()
    }

    /// Reads the files that the settings name, starting at the gateway's folder. One that is
    /// malformed is an error, and one that cannot be read gives a warning: a backup lacks these
    /// files, and a restored gateway must serve its nodes all the same.
    pub fn check_files(&self, dir: &Path) -> Result<Option<String>> {
        let mut settings = self.clone();
        settings.find_files_in(dir);
        match self.is_enabled().then(|| settings.load_password().and_then(|_| settings.load_tls()))
        {
            Some(Err(cause @ Error::Io { .. })) => {
                Ok(Some(format!("MQTT cannot connect: {cause}")))
            }
            outcome => outcome.transpose().map(|_| None),
        }
    }

    /// The password in the URL, or else in `password`, or else in `password_file`.
    pub(crate) fn load_password(&self) -> Result<Option<Password>> {
        let in_url = self.url.as_ref().and_then(|url| url.password.as_ref());
        let given = in_url.or(self.password.as_ref());
        let (None, Some(path)) = (given, &self.password_file) else { return Ok(given.cloned()) };
        let text = Zeroizing::new(files::read_text(path, MAX_PASSWORD_FILE)?);
        match text.trim_matches('\n') {
            line if line.is_empty() || line.contains('\n') => {
                Err(Error::bad_file(path, None, "expected the password alone, on one line"))
            }
            line => Ok(Some(Password(Zeroizing::new(line.into())))),
        }
    }

    /// Reads the certificates, if the URL asks for TLS.
    pub(crate) fn load_tls(&self) -> Result<Option<ClientConfig>> {
        if !self.url.as_ref().is_some_and(|url| url.tls) {
            return Ok(None);
        }
        let roots = tls::authorities(self.ca_file.as_deref(), "`ca_file` in [mqtt]")?;
        let identity = self.certificate_file.as_deref().zip(self.key_file.as_deref());
        tls::with_identity(tls::builder()?.with_root_certificates(roots), identity).map(Some)
    }

    /// Refuses settings that contradict each other.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let wants_tls = self.ca_file.is_some() || self.certificate_file.is_some();
        if wants_tls && self.url.as_ref().is_some_and(|url| !url.tls) {
            Err("[mqtt] names certificates, which mqtt:// would not use; write mqtts://")
        } else if self.certificate_file.is_some() != self.key_file.is_some() {
            Err("[mqtt] needs both `certificate_file` and `key_file`, or neither")
        } else if self.password.is_some() && self.password_file.is_some() {
            Err("[mqtt] has both `password` and `password_file`; remove one")
        } else if self.client_id.as_ref().is_some_and(|id| !(1..=128).contains(&id.len())) {
            Err("`client_id` in [mqtt] must have 1 to 128 bytes")
        } else {
            Ok(())
        }
    }

    /// Makes relative paths start at `folder`.
    pub(crate) fn find_files_in(&mut self, folder: &Path) {
        let Self { password_file, ca_file, certificate_file, key_file, .. } = self;
        for path in [password_file, ca_file, certificate_file, key_file].into_iter().flatten() {
            *path = folder.join(&path);
        }
    }

    /// Whether the configuration file itself holds a password.
    pub(crate) fn has_password(&self) -> bool {
        self.password.is_some() || self.url.as_ref().is_some_and(|url| url.password.is_some())
    }

    /// True if a password would leave this machine unencrypted.
    pub(crate) fn exposes_password(&self) -> bool {
        let configured = self.password.is_some() || self.password_file.is_some();
        let exposes =
            |url: &Url| (configured || url.password.is_some()) && !url.tls && !url.is_loopback();
        self.url.as_ref().is_some_and(exposes)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::Config;

    fn parse(table: &str) -> crate::Result<Config> {
        crate::config::file::parse(&format!("\n[mqtt]\n{table}"), Path::new("fyber.toml"))
    }

    #[test]
    fn errors_give_line_and_cause_but_no_password() {
        for (table, expected) in [
            ("home_assistent = true", "line 3: unknown key `home_assistent`; did you mean"),
            ("url = \"http://ann:73519@host\"", "line 3: the MQTT URL has an unknown scheme"),
            ("password = 73519", "line 3: expected text in quotes"),
            ("password = x73519", "line 3: "),
            ("password = \"73519\"\npassword_file = \"p\"", "line 2: [mqtt] has both"),
            ("url = \"mqtt://host\"\nca_file = \"ca\"", "write mqtts://"),
            ("key_file = \"key\"", "needs both"),
            ("prefix = \"site/#\"", "line 3: a prefix"),
            ("max_rate = 0", "line 3: "),
            ("sensors.a.state_class = \"totl\"", "line 3: unknown variant `totl`"),
            ("sensors.a.device_class = \"Water meter\"", "line 3: a device class"),
        ] {
            let message = parse(table).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("73519"), "{message}");
        }
    }

    #[test]
    fn the_default_file_s_example_is_valid() {
        let (_, example) = crate::config::DEFAULT_FILE.split_once("[mqtt]").unwrap();
        assert!(!parse(example).unwrap().mqtt.is_enabled());
        assert!(parse(&example.replace("# ", "")).unwrap().mqtt.is_enabled());
    }

    #[test]
    fn debugging_shows_no_password() {
        let config = parse("url = \"mqtt://ann:zzz@host\"\npassword = \"zzz\"").unwrap();
        let shown = format!("{:?}", config.mqtt);
        assert!(!shown.contains("zzz") && !shown.contains("122"), "{shown}");
        assert!(config.mqtt.exposes_password());
        assert!(!parse("url = \"mqtts://ann:zzz@host\"").unwrap().mqtt.exposes_password());
    }
}
