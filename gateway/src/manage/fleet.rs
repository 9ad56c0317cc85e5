//! Watching and steering the fleet.

use std::collections::BTreeMap;

use super::Gateway;
use super::steps::{are_many, in_steps, run_again};
use crate::config::find_class;
use crate::core::keys::can_join;
use crate::error::sample;
use crate::folder::Folder;
use crate::store::{Edition, Log};
use crate::{
    Config, DeviceDetails, DeviceInfo, Error, EventPage, EventQuery, Page, ReadingQuery, Result,
    Status,
};

const MOST_CHECKED_AT_START: i64 = 20_000;

impl Gateway {
    /// The fleet, the store and the running server in figures.
    pub fn status(&self) -> Result<Status> {
        let server = self.folder().map(Folder::server_status).transpose()?.flatten();
        let mut status = Status { server, ..self.status_of_store()? };
        for number in self.store.changed_slices(Edition::default())?.0 {
            self.store.slice(number, self.now())?.groups.iter().for_each(|it| status.count(it));
        }
        Ok(status.keep_commonest_firmware())
    }

    /// The status without the server's part or the devices'.
    pub(crate) fn status_of_store(&self) -> Result<Status> {
        Ok(Status {
            database: self.database().map(ToString::to_string),
            readings: self.store.reading_count()?,
            store_bytes: self.store.size()?,
            current_key: self.seeds()?.keyring.current(),
            ..Status::default()
        })
    }

    /// Every device, by name.
    pub fn devices(&self) -> Result<Vec<DeviceInfo>> {
        self.store.devices(self.now())
    }

    /// One device. Here as everywhere, its name may be given in any case.
    pub fn device(&self, name: &str) -> Result<DeviceDetails> {
        let mut device = self.store.device(name, self.now())?;
        if let Some(class) = self.config.classes.get(&device.info.class) {
            // The gateway leaves alone the keys of a suite that the class has dropped.
            for key in
                device.keys.iter_mut().filter(|key| !class.provisioned().any(|it| it == key.suite))
            {
                key.deferred |= std::mem::take(&mut key.rotating);
            }
        }
        Ok(device)
    }

    /// Moves `names` to `class`, or none if one is refused. Unless `force`d, it refuses if one of
    /// them could no longer connect. An interruption may leave some of over 256 moved, and calling
    /// it again moves the rest.
    pub fn move_devices(
        &mut self,
        names: &[impl AsRef<str>],
        class: &str,
        force: bool,
    ) -> Result<()> {
        let (policy, now) = (self.policy()?, self.now());
        let (name, class) = find_class(&policy.classes, class)?;
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        let may_join = |device: &_| force || can_join(&policy, device, class);
        if are_many(&names) {
            self.store.check_move(&names, name, may_join)?;
        }
        in_steps(&names, run_again, |some| self.store.move_devices(some, name, may_join, now))
    }

    /// Has each of `names` replace its own keys when it is next heard from. After a theft this is
    /// not enough: [replace](Self::replace_device) the device.
    ///
    /// An interruption may leave the first of over 256 asked. Calling it again asks those again, so
    /// one that has changed its keys meanwhile does so twice.
    pub fn rotate_node_keys(&mut self, names: &[impl AsRef<str>]) -> Result<()> {
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        if are_many(&names) {
            self.store.find(&names, false)?;
        }
        let advice = |next: &&str| {
            format!("name only those from {next:?} on, or the others may change their keys twice")
        };
        let now = self.now();
        in_steps(&names, advice, |some| self.store.rotate_node_keys(some, now))
    }

    /// One page of readings.
    pub fn readings(&self, query: &ReadingQuery) -> Result<Page> {
        self.store.readings(query)
    }

    /// One page of the event log.
    pub fn events(&self, query: &EventQuery) -> Result<EventPage> {
        self.store.events(query)
    }

    /// The [`Page::cursor`] that the consumer called `name` last saved, or 0.
    pub fn cursor(&self, name: &str) -> Result<u64> {
        self.store.cursor(Log::Readings, name)
    }

    /// Saves a consumer's place durably. Retention does not wait for it.
    pub fn save_cursor(&mut self, name: &str, cursor: u64) -> Result<()> {
        self.store.save_cursor(name, cursor)
    }

    /// Checks `config` against the registry, and applies nothing. It is an error to drop a class
    /// that has members. Locking members out may be intended, and gives a warning.
    pub fn check_config(&self, config: &Config) -> Result<Vec<String>> {
        let judge = |(class, devices): (String, Vec<String>)| {
            if !config.classes.contains_key(&class) {
                return Err(Error::ClassInUse { class, devices });
            }
            Ok(format!(
                "these members of {class:?} lack the keys or the code for its suites, and cannot \
                 connect: {}",
                sample(&devices)
            ))
        };
        self.locked_out_by(config)?.into_iter().map(judge).collect()
    }

    /// In a large fleet it looks only for the error, since every node would wait for the warnings.
    pub(super) fn check_config_at_start(&self) -> Result<Vec<String>> {
        let is_known = |class: &String| self.config.classes.contains_key(class);
        match self.store.classes_if_over(MOST_CHECKED_AT_START) {
            Ok(Some(classes)) if classes.iter().all(is_known) => Ok(Vec::new()),
            _ => self.check_config(&self.config),
        }
    }

    /// The names of all the devices that could not connect under `config`, by class.
    pub fn locked_out_by(&self, config: &Config) -> Result<BTreeMap<String, Vec<String>>> {
        let policy = config.policy(&self.seeds()?.keyring);
        let mut stranded = BTreeMap::<String, Vec<String>>::new();
        self.store.for_each_device(|device| {
            let class = policy.classes.get(&device.class);
            if !class.is_some_and(|class| can_join(&policy, device, class)) {
                stranded.entry(device.class.clone()).or_default().push(device.name.to_string());
            }
        })?;
        Ok(stranded)
    }
}
