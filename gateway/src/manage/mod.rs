//! A gateway's configuration, keys and store, and all that an operator does with them.

mod commands;
mod database;
mod enrol;
mod factory;
mod fleet;
mod images;
mod keys;
mod life;
mod mqtt;
mod provision;
mod rescue;
mod rollouts;
mod settings;
mod steps;
mod tags;
#[cfg(test)]
mod tests;
mod tokens;

use std::fmt;
use std::fs::File;
use std::path::Path;

use fyber_proto::Secret;
use fyber_proto::hash::Generator;

pub use self::commands::DEFAULT_COMMAND_EXPIRY;
#[cfg(feature = "mqtt")]
pub(crate) use self::commands::check_idempotency_key;
#[cfg(any(feature = "http", feature = "mqtt"))]
pub(crate) use self::commands::text_or_hex;
pub use self::enrol::Enrolled;
pub use self::provision::{Credential, MAX_BATCH, NewDevice, PublicKeys};
#[cfg(feature = "http")]
pub(crate) use self::tokens::hash_if_named;
use crate::core::Policy;
use crate::folder::{Folder, Seeds};
use crate::store::Caller;
use crate::sys::{files, system_secret};
use crate::{Config, Database, Error, Result, Store, Timestamp, config};

/// A gateway's state, opened for management or to be [served](crate::Server).
///
/// Any number may be open on one folder, in any processes. A running server sees each change
/// within a quarter of a second. All methods block.
pub struct Gateway {
    home: Home,
    config: Config,
    store: Store,
}

enum Home {
    Folder(Folder),
    /// Touches no file, and reads neither the system's clock nor its random generator.
    Memory {
        seeds: Seeds,
        now: Timestamp,
        random: Generator,
    },
}

impl Gateway {
    /// Creates keys, a store and a commented `fyber.toml` in `dir`. It overwrites nothing, and
    /// keeps a `fyber.toml` that is already there.
    pub fn init(dir: impl AsRef<Path>) -> Result<Self> {
        Self::init_on(dir, None)
    }

    /// [`init`](Self::init), with the store in `database`, which must be empty.
    pub fn init_on(dir: impl AsRef<Path>, database: Option<&Database>) -> Result<Self> {
        let folder = Folder(dir.as_ref().into());
        files::create_folder(&folder.0)?;
        let lock = folder.lock_for_change()?;
        if folder.is_occupied() {
            return Err(Error::AlreadyInitialised { dir: folder.0 });
        }
        let config = files::exists(&folder.config()).then(|| Config::read(folder.config()));
        let named = config.transpose()?.and_then(|config| config.database);
        let database = database.or(named.as_ref());
        let shared = database.map(|database| (database, Store::shared(database, &folder.0)));
        let in_use = |database: &Database| Error::DatabaseInUse { database: database.to_string() };
        if let Some((database, store)) = &shared
            && store.is_installed()?
        {
            return Err(in_use(database));
        }

        // The keys are written first, so that a crash cannot leave a database whose keys are lost.
        let seeds = Seeds::first(system_secret()?, Timestamp::now());
        let fill_store = shared.is_none().then_some(Store::create);
        folder.populate(config::DEFAULT_FILE.as_bytes(), &seeds, fill_store)?;
        if let Some((database, store)) = &shared {
            let installed = store.install(&seeds, None, || Ok(()));
            if let Ok(false) | Err(Error::Store { .. } | Error::DatabaseAway { .. }) = installed {
                let _ = std::fs::remove_file(folder.keys());
            }
            installed?.then_some(()).ok_or_else(|| in_use(database))?;
        }
        drop(lock);
        Self::open_on(dir, database)
    }

    /// Opens the gateway in `dir`, which may be a backup.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_on(dir, None)
    }

    /// [`open`](Self::open), with the store in `database` whatever the folder says.
    ///
    /// If the database is empty and the folder has no devices yet, the store is created there.
    pub fn open_on(dir: impl AsRef<Path>, database: Option<&Database>) -> Result<Self> {
        let folder = Folder(dir.as_ref().into());
        let config = Config::read(folder.config());
        Self::open_folder(folder, config, database)
    }

    /// Opens the gateway in `dir` with `config`, whatever its `fyber.toml` says.
    pub fn open_with_config(dir: impl AsRef<Path>, config: Config) -> Result<Self> {
        let database = config.database.clone();
        Self::open_folder(Folder(dir.as_ref().into()), Ok(config), database.as_ref())
    }

    fn open_folder(
        folder: Folder,
        config: Result<Config>,
        database: Option<&Database>,
    ) -> Result<Self> {
        folder.check_complete()?;
        let seeds = folder.read_seeds()?;
        let store = folder.store();
        for secret in [folder.keys(), folder.database(), Store::log_path(&store), store] {
            files::make_private(&secret);
        }
        let named = database.or(config.as_ref().ok().and_then(|config| config.database.as_ref()));
        if database.is_none() {
            database::check_unambiguous(&folder, named)?;
        }
        // The store's error comes first. It can say that a newer version wrote this folder, whereas
        // that version's configuration would only look misspelt.
        let store = database::open_store(&folder, &seeds, named)?;
        let config = config?;
        if config.has_password() {
            files::make_private(&folder.config());
        }
        Ok(Self { home: Home::Folder(folder), config, store })
    }

    /// Another handle on the same folder and store, for another thread.
    pub fn try_clone(&self) -> Result<Self> {
        let folder = self.folder().cloned();
        let folder = folder.ok_or_else(|| Error::refused("a gateway in memory has one handle"))?;
        let mut store = match self.database() {
            Some(database) => Store::shared(database, &folder.0),
            None => database::open_local(&folder)?,
        };
        store.set_caller(self.store.caller().clone());
        Ok(Self { home: Home::Folder(folder), config: self.config.clone(), store })
    }

    /// Names who makes the changes through this handle, for the event log. At first that is
    /// `program`.
    pub fn act_as(&mut self, actor: &str) {
        self.store.set_caller(Caller { actor: actor.into(), ..self.store.caller().clone() });
    }

    /// The configuration in force for this handle.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Makes this handle use `config`, if [`check_config`](Self::check_config) accepts it, and
    /// returns the warnings. No file changes.
    pub fn set_config(&mut self, config: Config) -> Result<Vec<String>> {
        let warnings = self.check_config(&config)?;
        self.config = config;
        Ok(warnings)
    }

    /// For a configuration that a server has checked already.
    #[cfg(feature = "http")]
    pub(crate) fn adopt_config(&mut self, config: Config) {
        self.config = config;
    }

    pub(crate) fn folder(&self) -> Option<&Folder> {
        match &self.home {
            Home::Folder(folder) => Some(folder),
            Home::Memory { .. } => None,
        }
    }

    /// Reads the seeds afresh, since another process may have changed them.
    pub(crate) fn seeds(&self) -> Result<Seeds> {
        self.agreed_seeds(false)
    }

    /// Like [`seeds`](Self::seeds), but also records a new key in a shared database, after which
    /// every gateway needs it. A command that only reads must not do that.
    pub(crate) fn announce_seeds(&self) -> Result<Seeds> {
        self.agreed_seeds(true)
    }

    fn agreed_seeds(&self, may_add: bool) -> Result<Seeds> {
        match &self.home {
            Home::Folder(folder) => self.store.agree_on(folder.read_seeds()?, may_add),
            Home::Memory { seeds, .. } => Ok(seeds.clone()),
        }
    }

    fn lock_for_change(&self) -> Result<Option<File>> {
        self.folder().map(Folder::lock_for_change).transpose()
    }

    pub(crate) fn now(&self) -> Timestamp {
        match self.home {
            Home::Folder(_) => Timestamp::now(),
            Home::Memory { now, .. } => now,
        }
    }

    fn random_secret(&mut self) -> Result<Secret> {
        match &mut self.home {
            Home::Folder(_) => system_secret(),
            Home::Memory { random, .. } => Ok(Secret::filled(|bytes| random.draw(&[], bytes))),
        }
    }
}

/// For simulations, and for drivers of the [`core`](crate::core) other than
/// [`Server`](crate::Server).
impl Gateway {
    /// A gateway without a folder. All its keys, credentials and command ids follow from `seed`,
    /// and its clock stands at 1970 until it is [set](Self::set_time).
    #[deprecated(note = "only for tests: use `testing::gateway_in_memory` (feature `testing`)")]
    pub fn in_memory(config: Config, seed: &Secret) -> Result<Self> {
        let mut random = Generator::new(seed, b"gateway in memory");
        let now = Timestamp::from_unix_millis(0);
        let seeds = Seeds::first(Secret::filled(|bytes| random.draw(&[], bytes)), now);
        Ok(Self { home: Home::Memory { seeds, now, random }, config, store: Store::in_memory()? })
    }

    /// Sets the clock of a gateway in memory. One with a folder reads the system's.
    #[deprecated(note = "only for tests: use `testing::set_time` (feature `testing`)")]
    pub fn set_time(&mut self, time: Timestamp) {
        if let Home::Memory { now, .. } = &mut self.home {
            *now = time;
        }
    }

    /// What restoring a [backup](Self::backup) taken now would give, in memory.
    #[deprecated(note = "only for tests: use `testing::backup_in_memory` (feature `testing`)")]
    pub fn backup_in_memory(&mut self) -> Result<Self> {
        let (seeds, now) = (self.seeds()?, self.now());
        let random = Generator::new(&self.random_secret()?, b"backup in memory");
        let store = self.store.back_up_in_memory(now)?;
        Ok(Self { home: Home::Memory { seeds, now, random }, config: self.config.clone(), store })
    }

    /// What the core needs to know. Fetch it again after a change of keys or configuration.
    pub fn policy(&self) -> Result<Policy> {
        Ok(self.config.policy(&self.seeds()?.keyring))
    }

    /// The store, which runs the core's jobs.
    pub fn store(&mut self) -> &mut Store {
        &mut self.store
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("folder", &self.folder()).finish_non_exhaustive()
    }
}
