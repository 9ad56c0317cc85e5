//! Making credentials, which takes only the gateway's public keys.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use fyber_proto::hash::Generator;
use fyber_proto::kem::{PrivateKey, Role};
use fyber_proto::{DeviceId, GatewayKey, KeyId, Secret, Suite};
use zeroize::Zeroizing;

use super::Gateway;
use super::tags::check_tags;
use crate::config::find_class;
use crate::name::fold;
use crate::store::{Enrolment, NodeKey};
use crate::sys::files;
use crate::{Error, Result, Tag, check_device_name};

/// The most devices in one batch.
pub const MAX_BATCH: usize = 100_000;

/// A device's secret credential.
pub type Credential = fyber_proto::Credential<Zeroizing<Vec<u8>>>;

/// A device to enrol.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewDevice {
    /// See [`check_device_name`].
    pub name: String,
    /// In any case. Without one, the configuration's default.
    pub class: Option<String>,
    /// Its first tags.
    pub tags: Vec<Tag>,
}

impl NewDevice {
    /// A device of the default class.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), class: None, tags: Vec::new() }
    }

    /// Sets the class.
    pub fn class(self, class: impl Into<String>) -> Self {
        Self { class: Some(class.into()), ..self }
    }
}

/// All that a factory needs to make credentials: the gateway's public keys and its classes.
///
/// They are not secret, but whoever has them can make the gateway answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKeys {
    pub(super) key_id: KeyId,
    pub(super) default_class: String,
    /// The suites that each class is provisioned with, all of which are in `keys`.
    pub(super) classes: BTreeMap<String, Vec<Suite>>,
    pub(super) keys: BTreeMap<Suite, Vec<u8>>,
}

/// A [`NewDevice`] that has been checked.
#[derive(Clone, Copy)]
pub(super) struct Planned<'a> {
    pub(super) name: &'a str,
    pub(super) class: &'a str,
    pub(super) tags: &'a [Tag],
    suites: &'a [Suite],
}

impl Gateway {
    /// The current public keys, for a factory.
    pub fn public_keys(&self) -> Result<PublicKeys> {
        let keyring = self.seeds()?.keyring;
        let classes: BTreeMap<_, Vec<_>> = (self.config.classes.iter())
            .map(|(name, class)| (name.clone(), class.provisioned().collect()))
            .collect();
        let keys = classes.values().flatten().filter_map(|&suite| keyring.public_key(suite));
        Ok(PublicKeys {
            key_id: keyring.current(),
            default_class: self.config.default_class.clone(),
            keys: keys.map(|key| (key.suite, key.public_key.to_vec())).collect(),
            classes,
        })
    }
}

impl PublicKeys {
    pub(super) fn plan<'a>(&'a self, name: &'a str, class: Option<&str>) -> Result<Planned<'a>> {
        check_device_name(name)?;
        let class = class.filter(|class| !class.trim().is_empty());
        let (class, suites) = find_class(&self.classes, class.unwrap_or(&self.default_class))?;
        Ok(Planned { name, class, tags: &[], suites })
    }

    pub(super) fn plan_new<'a>(&'a self, device: &'a NewDevice) -> Result<Planned<'a>> {
        check_tags(&device.tags)?;
        Ok(Planned { tags: &device.tags, ..self.plan(&device.name, device.class.as_deref())? })
    }

    pub(super) fn plan_batch<'a>(&'a self, devices: &'a [NewDevice]) -> Result<Vec<Planned<'a>>> {
        let mut names = BatchNames::default();
        let plan = |(index, device): (usize, &'a NewDevice)| {
            self.plan_new(device)
                .and_then(|planned| names.add(planned.name).map(|()| planned))
                .map_err(Error::at(index))
        };
        devices.iter().enumerate().map(plan).collect()
    }

    pub(super) fn gateway_keys(&self, planned: Planned<'_>) -> Vec<GatewayKey<'_>> {
        let key = |&suite| {
            Some(GatewayKey { suite, id: self.key_id, public_key: self.keys.get(&suite)? })
        };
        planned.suites.iter().filter_map(key).collect()
    }

    pub(super) fn credential(&self, planned: Planned<'_>, randomness: &Secret) -> Credential {
        let mut random = Generator::new(randomness, b"credential");
        let mut id = [0; 16];
        random.draw(&[], &mut id);
        let seed = Secret::filled(|seed| random.draw(&[], seed));
        Credential::new(DeviceId(id), &seed, &self.gateway_keys(planned))
    }
}

impl Planned<'_> {
    /// What the registry keeps of `credential`.
    pub(super) fn enrolment(self, credential: &Credential) -> Result<Enrolment> {
        let seed = credential.seed();
        let key = |GatewayKey { suite, id, .. }| {
            let mut public_key = vec![0; suite.public_key_size()];
            PrivateKey::generate(suite, Role::Node.key_seed(&seed, suite), &mut public_key)
                .map_err(|cause| Error::refused(format!("cannot make a {suite} key: {cause}")))?;
            Ok(NodeKey { suite, gateway_key: id, public_key })
        };
        Ok(Enrolment {
            name: self.name.to_owned(),
            class: self.class.to_owned(),
            id: credential.device_id(),
            tags: self.tags.to_vec(),
            keys: credential.gateway_keys().map(key).collect::<Result<_>>()?,
        })
    }

    pub(super) fn file_in(self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.cred", self.name))
    }
}

/// Refuses a batch that is too large or names a device twice.
#[derive(Default)]
pub(super) struct BatchNames(HashMap<String, String>);

impl BatchNames {
    pub(super) fn add(&mut self, name: &str) -> Result<()> {
        if self.0.len() >= MAX_BATCH {
            return Err(Error::refused(format!("a batch holds {MAX_BATCH} devices; split it")));
        }
        match self.0.insert(fold(name), name.to_owned()) {
            None => Ok(()),
            Some(same) if same == name => Err(Error::refused(format!("{name:?} is listed twice"))),
            Some(other) => Err(Error::refused(format!(
                "{name:?} is listed twice, once as {other:?}; case does not distinguish names"
            ))),
        }
    }
}

/// The credential in a file, if it holds one.
pub(super) fn read_credential(path: &Path) -> Option<Credential> {
    Credential::parse(files::read(path, 1 << 20).ok()?).ok()
}
