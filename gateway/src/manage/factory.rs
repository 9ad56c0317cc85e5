//! Enrolment by a factory that has no route to the gateway.
//!
//! Public keys go out as one JSON document. A manifest comes back, with a line of JSON for each
//! device. Neither holds a secret.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use fyber_proto::kem::check_public_key;
use fyber_proto::{DeviceId, KeyId, Suite};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::provision::{BatchNames, read_credential};
use super::steps::{in_steps, run_again};
use super::tags::check_tags;
use super::{Enrolled, Gateway, NewDevice, PublicKeys, system_secret};
use crate::config::find_class;
use crate::core::Keyring;
use crate::store::{Enrolment, NodeKey};
use crate::sys::files;
use crate::{Error, Result, Tag, check_device_name};

const VERSION: u32 = 1;
const MAX_MANIFEST_SIZE: u64 = 1 << 30;
/// Finds keys that were damaged or mixed up on the way. It is no defence against tampering.
static CRC: crc::Crc<u64> = crc::Crc::<u64>::new(&crc::CRC_64_XZ);

#[derive(Serialize, Deserialize)]
struct KeysFile {
    version: u32,
    key_id: KeyId,
    default_class: String,
    classes: BTreeMap<String, Vec<String>>,
    keys: Vec<KeyText>,
}

#[derive(Serialize, Deserialize)]
struct ManifestLine {
    version: u32,
    name: String,
    class: String,
    id: String,
    keys: Vec<ManifestKey>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct ManifestKey {
    #[serde(flatten)]
    node: KeyText,
    gateway_key: KeyId,
    gateway_checksum: String,
}

#[derive(Serialize, Deserialize)]
struct KeyText {
    suite: String,
    public_key: String,
    checksum: String,
}

impl KeyText {
    fn new(suite: Suite, key: &[u8]) -> Self {
        Self { suite: suite.to_string(), public_key: hex::encode(key), checksum: checksum(key) }
    }

    fn decode(&self) -> Result<(Suite, Vec<u8>)> {
        let suite = parse_suite(&self.suite)?;
        match hex::decode(&self.public_key) {
            Ok(key) if checksum(&key) == self.checksum && check_public_key(suite, &key).is_ok() => {
                Ok((suite, key))
            }
            _ => Err(Error::refused(format!("the {suite} key is damaged; copy the file again"))),
        }
    }
}

impl PublicKeys {
    /// Writes the keys to `path`, which must not exist.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let names = |suites: &[Suite]| suites.iter().map(Suite::to_string).collect();
        let file = KeysFile {
            version: VERSION,
            key_id: self.key_id,
            default_class: self.default_class.clone(),
            classes: self.classes.iter().map(|(name, s)| (name.clone(), names(s))).collect(),
            keys: self.keys.iter().map(|(&suite, key)| KeyText::new(suite, key)).collect(),
        };
        files::must_be_absent(path.as_ref())?;
        files::write(path.as_ref(), to_line(&file)?.as_bytes())
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let text = files::read_text(path.as_ref(), 1 << 22)?;
        Self::parse(&text).map_err(|cause| Error::bad_file(path.as_ref(), None, cause))
    }

    fn parse(text: &str) -> Result<Self> {
        let file: KeysFile = from_json(text, "a gateway's public keys")?;
        let keys = file.keys.iter().map(KeyText::decode).collect::<Result<BTreeMap<_, _>>>()?;
        let mut classes = BTreeMap::new();
        for (class, names) in file.classes {
            let suites = names.iter().map(|name| parse_suite(name)).collect::<Result<Vec<_>>>()?;
            if suites.is_empty() || !suites.iter().all(|suite| keys.contains_key(suite)) {
                return Err(Error::refused(format!("keys for the class {class:?} are missing")));
            }
            classes.insert(class, suites);
        }
        Ok(Self { key_id: file.key_id, default_class: file.default_class, classes, keys })
    }

    /// Writes `folder/NAME.cred` for each of `devices`, and a `manifest` for
    /// [`Gateway::import_manifest`]. Running it again keeps the credentials that it finds there.
    ///
    /// `progress` is told how many devices are done, and of how many.
    pub fn manufacture(
        &self,
        devices: &[NewDevice],
        folder: &Path,
        manifest: &Path,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Enrolled> {
        let (mut lines, mut new) = (String::new(), Vec::new());
        for (index, planned) in self.plan_batch(devices)?.into_iter().enumerate() {
            let path = planned.file_in(folder);
            let credential = match read_credential(&path) {
                Some(earlier) if earlier.gateway_keys().eq(self.gateway_keys(planned)) => earlier,
                _ => {
                    files::must_be_absent(&path).map_err(Error::at(index))?;
                    let credential = self.credential(planned, &system_secret()?);
                    new.push((path, credential.clone()));
                    credential
                }
            };
            lines += &to_line(&self.manifest_line(planned.enrolment(&credential)?))?;
            progress(index + 1, devices.len());
        }
        // An earlier manifest is replaced only by one that says all that it said.
        if files::exists(manifest) {
            let current: HashSet<&str> = lines.lines().collect();
            let earlier = files::read_text(manifest, MAX_MANIFEST_SIZE)?;
            if !earlier.lines().all(|line| current.contains(line)) {
                return Err(Error::FileExists { path: manifest.into() });
            }
        }

        files::create_folder(folder)?;
        let paths: Vec<&Path> = new.iter().map(|(path, _)| path.as_path()).collect();
        let stage = || {
            files::stage(manifest, lines.as_bytes())?;
            new.iter().try_for_each(|(path, new)| files::stage(path, new.as_bytes()).map(drop))?;
            files::sync_staged(&paths)?;
            files::sync_staged(&[manifest])
        };
        stage().inspect_err(|_| paths.iter().chain([&manifest]).for_each(|p| files::discard(p)))?;
        files::publish(&paths)?;
        files::publish(&[manifest])?;
        Ok(Enrolled { added: new.len(), already_enrolled: devices.len() - new.len() })
    }

    fn manifest_line(&self, Enrolment { name, class, id, keys, tags }: Enrolment) -> ManifestLine {
        let key = |key: &NodeKey| ManifestKey {
            node: KeyText::new(key.suite, &key.public_key),
            gateway_key: key.gateway_key,
            gateway_checksum: self.keys.get(&key.suite).map(|k| checksum(k)).unwrap_or_default(),
        };
        let (id, keys) = (id.to_string(), keys.iter().map(key).collect());
        let tags = tags.iter().map(|tag| (tag.key().into(), tag.value().into())).collect();
        ManifestLine { version: VERSION, name, class, id, keys, tags }
    }
}

impl Gateway {
    /// Registers the devices in a factory's manifest, or none if one is refused. Those that are
    /// registered already, or were and have been replaced or erased, are skipped, so running it again
    /// completes a run that was interrupted.
    /// With `replace`, one whose name is taken replaces that device's board.
    ///
    /// `progress` is told how many lines are done, and of how many.
    pub fn import_manifest(
        &mut self,
        manifest: &Path,
        replace: bool,
        progress: impl FnMut(usize, usize),
    ) -> Result<Enrolled> {
        self.import_lines(
            &files::read_text(manifest, MAX_MANIFEST_SIZE)?,
            manifest,
            replace,
            progress,
        )
    }

    /// The same for the `text` of a manifest, which errors call `manifest`.
    pub(crate) fn import_lines(
        &mut self,
        text: &str,
        manifest: &Path,
        replace: bool,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Enrolled> {
        let _lock = self.lock_for_change()?;
        let keyring = self.seeds()?.keyring;
        let (mut names, mut ids) = (BatchNames::default(), HashSet::new());
        let (mut new, mut already_enrolled) = (Vec::new(), 0);
        let total = text.lines().count();
        for (line, number) in text.lines().zip(1..) {
            // Manifests may have been joined, each with its byte order mark.
            let line = line.trim_start_matches('\u{feff}').trim();
            let mut take = || {
                let enrolment = self.parse_manifest_line(line, &keyring)?;
                names.add(&enrolment.name)?;
                if !ids.insert(enrolment.id) {
                    return Err(Error::refused("an earlier line has the same credential"));
                }
                match self.is_registered(&enrolment, replace)? {
                    true => already_enrolled += 1,
                    false => new.push(enrolment),
                }
                Ok(())
            };
            if !line.is_empty() {
                take().map_err(|cause| Error::bad_file(manifest, Some(number), cause))?;
            }
            progress(number, total);
        }
        if ids.is_empty() {
            return Err(Error::bad_file(manifest, None, "it lists no devices"));
        }
        self.store.check_scope_for_tags(new.iter().map(|it| (&*it.name, &*it.class, &*it.tags)))?;
        in_steps(&new, run_again, |some| self.store.enrol(some, replace, self.now()))?;
        Ok(Enrolled { added: new.len(), already_enrolled })
    }

    fn parse_manifest_line(&self, line: &str, keyring: &Keyring) -> Result<Enrolment> {
        let line: ManifestLine = from_json(line, "a line of a factory's manifest")?;
        check_device_name(&line.name)?;
        let mut id = DeviceId([0; 16]);
        hex::decode_to_slice(&line.id, &mut id.0)
            .map_err(|_| Error::refused("the id must have 32 hexadecimal digits"))?;

        let mut keys = BTreeMap::new();
        for ManifestKey { node, gateway_key, gateway_checksum } in line.keys {
            let (suite, public_key) = node.decode()?;
            let ours = keyring.key(gateway_key, suite).map(|key| checksum(&key.public));
            if ours != Some(gateway_checksum) {
                return Err(Error::refused(format!(
                    "the credential was made for another gateway, or for a key ({gateway_key}) \
                     that has been retired; make it again from the current public keys"
                )));
            }
            keys.insert(suite, NodeKey { suite, gateway_key, public_key });
        }
        let (class, settings) = find_class(&self.config.classes, &line.class)?;
        if !settings.suites.iter().any(|suite| keys.contains_key(suite)) {
            return Err(Error::CannotJoin { class: class.to_owned(), devices: vec![line.name] });
        }
        let keys = keys.into_values().collect();
        let tags = line.tags.iter().map(|(key, value)| Tag::new(key, value));
        let tags = tags.collect::<Result<Vec<_>, _>>()?;
        check_tags(&tags)?;
        Ok(Enrolment { name: line.name, class: class.to_owned(), id, keys, tags })
    }

    fn is_registered(&self, enrolment: &Enrolment, replace: bool) -> Result<bool> {
        match (self.store.registration(&enrolment.name)?, self.store.holder(enrolment.id)?) {
            (Some(found), _) if found.id == enrolment.id => Ok(true),
            _ if self.store.was_replaced(enrolment.id)? => Ok(true),
            (_, Some(holder)) => {
                tracing::warn!("{:?} is enrolled under the name {holder:?}", enrolment.name);
                Ok(true)
            }
            (Some(found), _) if !replace => Err(Error::DeviceExists { name: found.name }),
            _ => Ok(false),
        }
    }
}

fn checksum(key: &[u8]) -> String {
    format!("{:016x}", CRC.checksum(key))
}

fn parse_suite(name: &str) -> Result<Suite> {
    name.parse().map_err(|cause| Error::refused(format!("{name:?}: {cause}")))
}

fn to_line(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).map_err(|cause| Error::refused(cause.to_string()))? + "\n")
}

fn from_json<T: DeserializeOwned>(text: &str, what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    // The parser counts from the start of `text`, which may be a later line of its file.
    let malformed = |cause| {
        Error::refused(format!("this is not {what}: {cause}").replace("line 1 column", "column"))
    };
    match serde_json::from_str::<Versioned>(text).map_err(malformed)?.version {
        VERSION => serde_json::from_str(text).map_err(malformed),
        other => Err(Error::refused(format!("format version {other} needs a newer fyber"))),
    }
}
