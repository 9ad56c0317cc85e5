//! Which store a folder uses, and moving it to PostgreSQL.
//!
//! A folder that has been served from a database remembers it, so that no later command falls back
//! on a stale `fyber.db` for want of a flag.

use std::path::Path;

use super::Gateway;
use crate::config::may_name_another_database;
use crate::folder::{Folder, Seeds, ServerLock};
use crate::sys::files;
use crate::{Config, Database, Error, Result, Store};

impl Gateway {
    /// Copies the SQLite store in `dir` into `database`, all or nothing, and makes the folder use
    /// that from now on. `fyber.db` is left as it is. Without `database`, `fyber.toml` must name
    /// one.
    ///
    /// It refuses while a server runs on the folder, and if the database holds a store already.
    pub fn migrate(dir: impl AsRef<Path>, database: Option<&Database>) -> Result<Self> {
        let folder = Folder(dir.as_ref().into());
        folder.check_complete()?;
        let named = Config::read(folder.config())?.database;
        let database = database.or(named.as_ref()).ok_or_else(|| {
            Error::refused("name the database to move to, with --database or in fyber.toml")
        })?;
        if let Some(present) = folder.read_database()?.filter(|it| !it.is_same_place(database)) {
            return Err(Error::refused(format!("the store has been moved to {present} already")));
        }
        if !move_store(&folder, &Store::shared(database, &folder.0))? {
            return Err(Error::DatabaseInUse { database: database.to_string() });
        }
        Self::open_on(dir, Some(database))
    }

    /// [`open_on`](Self::open_on), for work that needs no configuration, such as a revocation. If
    /// `fyber.toml` has an error, that is returned beside a gateway with the default configuration.
    ///
    /// Without `database`, it refuses if the faulty file leaves in doubt where the store is.
    pub fn open_leniently(
        dir: impl AsRef<Path>,
        database: Option<&Database>,
    ) -> Result<(Self, Option<Error>)> {
        let folder = Folder(dir.as_ref().into());
        let fault = match Config::read(folder.config()) {
            Ok(config) => return Ok((Self::open_folder(folder, Ok(config), database)?, None)),
            Err(fault) => fault,
        };
        folder.check_complete()?;
        if database.is_none()
            && may_name_another_database(&folder.config(), folder.read_database()?.as_ref())
        {
            return Err(Error::refused(format!(
                "{fault}. The file may name a database that {} does not, so the store is in \
                 doubt; mend the file, or choose with --database",
                folder.database().display()
            )));
        }
        let config = Config { database: database.cloned(), ..Config::default() };
        Ok((Self::open_with_config(dir, config)?, Some(fault)))
    }

    /// The database that holds the store, unless that is in SQLite.
    pub fn database(&self) -> Option<&Database> {
        self.store.database()
    }

    /// Locks the folder for a server, and returns the seeds to serve. If the database cannot be
    /// reached, these are the folder's, and the store is suspended until the server has checked
    /// them.
    pub(crate) fn prepare_to_serve(&mut self) -> Result<(Option<ServerLock>, Seeds)> {
        if let (Err(_), Some(folder)) = (self.store.check_writable(), self.folder())
            && Store::make_room_to_open(&folder.store())
        {
            let folder = folder.clone();
            // Closing a handle that takes no locks would release those of the new one.
            self.store = Store::in_memory()?;
            self.store = open_local(&folder)?;
        }
        self.store.check_writable()?;
        let mut lock = None;
        let checked = self.check_config_at_start().and_then(|warnings| {
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            self.announce_seeds()
        });
        let seeds = match (checked, self.folder()) {
            (Err(away @ Error::DatabaseAway { .. }), Some(folder)) => {
                let seeds = folder.read_seeds()?;
                self.store.suspend(Some(&away));
                seeds
            }
            (checked, _) => checked?,
        };
        if let Some(folder) = self.folder() {
            lock = Some(match self.database() {
                Some(database) => {
                    tracing::info!("the store is in {database}");
                    join(folder, database)?
                }
                None => ServerLock::acquire(folder)?,
            });
        }
        // A move may have ended just before the lock was ours.
        self.store.check_in_use()?;
        // A full disk must not keep retention from starting.
        if let Err(cause) = self.store.raise_mark() {
            tracing::warn!(
                "an older copy that is written over the store may go unnoticed: {cause}"
            );
        }
        self.store.keep_reserve();
        Ok((lock, seeds))
    }
}

/// Opens the store in `named`, or else wherever the folder has it.
pub(super) fn open_store(
    folder: &Folder,
    seeds: &Seeds,
    named: Option<&Database>,
) -> Result<Store> {
    let remembered = folder.read_database()?;
    let Some(database) = named.or(remembered.as_ref()) else { return open_local(folder) };
    let mut store = Store::shared(database, &folder.0);
    let has_local = remembered.is_none() && files::exists(&folder.store());
    let local_has_devices = || Store::open(&folder.store())?.has_devices();
    let not_moved = || Error::NotMoved { database: database.to_string(), path: folder.store() };
    match (store.is_installed(), &remembered) {
        // This URL has worked before, so it is not mistyped, and a server can wait for the
        // database.
        (Err(Error::DatabaseAway { .. }), Some(known)) if known.is_same_place(database) => {
            return Ok(store);
        }
        (Err(error), _) => return Err(error),
        // A copy of this folder without devices created the store, so ours have not been moved.
        (Ok(true), None) if has_local && !store.has_devices()? && local_has_devices()? => {
            return store.check_owner(seeds).and(Err(not_moved()));
        }
        (Ok(true), _) => (),
        (Ok(false), Some(known)) => {
            return Err(Error::refused(format!(
                "{database} is empty, but this gateway's store was in {known}; correct the URL or \
                 restore the database, or remove {} to give that store up",
                folder.database().display()
            )));
        }
        (Ok(false), None) if !has_local => drop(store.install(seeds, None, || Ok(()))?),
        (Ok(false), None) if local_has_devices()? => return Err(not_moved()),
        (Ok(false), None) => drop(move_store(folder, &store)?),
    }
    store.check_owner(seeds)?;
    store.start_watching()?;
    match folder.read_database()? {
        Some(_) => (),
        None if has_local => check_left_behind(folder, &store, database)?,
        None => {
            let _lock = folder.lock_for_change()?;
            folder.remember(database)?;
        }
    }
    Ok(store)
}

/// Refuses to guess if `fyber.toml` names one database and the last server was given another.
pub(super) fn check_unambiguous(folder: &Folder, configured: Option<&Database>) -> Result<()> {
    match (configured, folder.read_database()?) {
        (Some(configured), Some(last)) if !configured.is_same_place(&last) => {
            Err(Error::refused(format!(
                "fyber.toml names {configured}, but {} has {last}, which was served last; correct \
                 one of the two, or choose with --database",
                folder.database().display()
            )))
        }
        _ => Ok(()),
    }
}

pub(super) fn open_local(folder: &Folder) -> Result<Store> {
    folder.check_has(folder.store())?;
    Ok(Store::open(&folder.store())?.superseded_by(folder.database()))
}

/// Refuses to ignore a `fyber.db` that has data which the database lacks. A backup has such a file,
/// and so has a copy of the folder that was made before the store moved.
fn check_left_behind(folder: &Folder, store: &Store, database: &Database) -> Result<()> {
    let path = folder.store();
    if !store.has_all_of(&Store::open(&path)?)? {
        return Err(Error::refused(format!(
            "{} has devices, readings or commands that {database} lacks, and two stores cannot be merged; \
             name an empty database to keep those, or move the file away to give them up",
            path.display()
        )));
    }
    tracing::warn!("using {database}, and not {}", path.display());
    Ok(())
}

/// Returns false if the database holds a store already.
fn move_store(folder: &Folder, target: &Store) -> Result<bool> {
    let _lock = folder.lock_for_change()?;
    let (Some(database), None) = (target.database(), folder.read_database()?) else {
        return Ok(false);
    };
    let _no_server = ServerLock::acquire(folder)?;
    folder.check_has(folder.store())?;
    let source = Store::open(&folder.store())?;
    target.install(&folder.read_seeds()?, Some(&source), || folder.remember(database))
}

/// Makes the folder remember `database`, and takes one of its server locks.
fn join(folder: &Folder, database: &Database) -> Result<ServerLock> {
    if folder.read_database()?.as_ref() != Some(database) {
        let _lock = folder.lock_for_change()?;
        // A server that is running now would be left on `fyber.db`.
        let is_first = folder.read_database()?.is_none();
        let _no_server = is_first.then(|| ServerLock::acquire(folder)).transpose()?;
        folder.remember(database)?;
    }
    ServerLock::acquire_any(folder)
}

/// `fyber.toml` for a backup, which has its store beside it. `None` if it needs no change.
pub(super) fn without_database(config: &str) -> Option<String> {
    let names_it = |line: &str| {
        let key = line.split_once('=').map(|(key, _)| key.trim().trim_matches(['"', '\'']));
        key == Some("database")
    };
    let note = "# This is a backup: its store is in fyber.db, and `database` has been left out.\n";
    let lines = config.split_inclusive('\n').map(|line| if names_it(line) { note } else { line });
    config.lines().any(names_it).then(|| lines.collect())
}
