//! A store in PostgreSQL: its schema, the move from SQLite, and the keys that belong to it.

use std::path::Path;

use fyber_proto::{DeviceId, KeyId};

use super::sql::{Access, Db, Lock, SqlResult};
use super::{Store, activity, copy, readings, registry};
use crate::folder::{Fingerprint, Seed, Seeds};
use crate::{Database, Error, Result};

/// Entry `n` takes the schema from version `n` to `n + 1`. A released entry never changes, and
/// each has its like for SQLite.
const MIGRATIONS: &[&str] = &[include_str!("postgres/v1.sql"), include_str!("postgres/v2.sql")];
pub(super) const VERSION: u32 = MIGRATIONS.len() as u32;

/// What the database knows of a gateway key.
struct KnownKey {
    fingerprint: Fingerprint,
    id: KeyId,
    retired: bool,
}

impl Store {
    /// A handle that connects when it is first used. Paths in the URL start at `folder`.
    #[cfg(feature = "postgres")]
    pub(crate) fn shared(database: &Database, folder: &Path) -> Self {
        let driver = super::postgres::Postgres::new(database, folder);
        Self::over(Db::new(driver), Some(database.clone()))
    }

    #[cfg(not(feature = "postgres"))]
    pub(crate) fn shared(_: &Database, _: &Path) -> Self {
        unreachable!("no URL parses without the feature")
    }

    fn place(&self) -> String {
        self.database.as_ref().map(Database::to_string).unwrap_or_default()
    }

    /// Whether the database holds a store. One that is older is brought up to date.
    pub(crate) fn is_installed(&self) -> Result<bool> {
        match version(&self.db)? {
            0 => return Ok(false),
            VERSION => (),
            found if found > VERSION => {
                let (path, supported) = (self.place().into(), VERSION);
                return Err(Error::NewerFormat { path, found, supported });
            }
            _ => self.db.transaction(Access::Setup, |db| migrate(db, MIGRATIONS))?,
        }
        Ok(true)
    }

    /// Creates the store, all or nothing, as a copy of `source` if there is one. Nobody can change
    /// that until `then` has run. Returns false, and does nothing, if there is a store already,
    /// unless that has these keys and no devices.
    pub(crate) fn install(
        &self,
        seeds: &Seeds,
        source: Option<&Self>,
        then: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        let install = |source: Option<&Db>| {
            let is_new = self.db.transaction(Access::Setup, |db| -> Result<_> {
                if version(db)? == 0 {
                    migrate(db, MIGRATIONS)?;
                    seeds.all().iter().try_for_each(|seed| add_key(db, seed))?;
                } else {
                    db.lock(Lock::Enrolment)?;
                    if source.is_none() || self.has_devices()? || version(db)? != VERSION {
                        return Ok(false);
                    }
                    self.check_owner(seeds)?;
                }
                if let Some(source) = source {
                    copy::rows(source, db, &copy::tables(source)?)?;
                    db.script("ANALYZE devices, activity, node_keys, tickets, commands, readings")?;
                }
                Ok(true)
            })?;
            if is_new { then().map(|()| true) } else { Ok(false) }
        };
        match source {
            Some(source) => source.write(|db| {
                activity::settle(db)?;
                let has_moved = install(Some(db))?;
                // Going back to the source must not revive a token that is revoked later.
                db.run("DELETE FROM tokens WHERE ?", [has_moved])?;
                Ok(has_moved)
            }),
            None => install(None),
        }
    }

    /// Whether `local` shows no sign of use since this store was copied from it, or from its twin.
    pub(crate) fn has_all_of(&self, local: &Self) -> Result<bool> {
        let (ours, theirs) = (&self.db, &local.db);
        let credentials = "SELECT credential_id, revoked IS NOT NULL FROM devices
                           WHERE revoked IS NOT NULL OR id = (SELECT max(id) FROM devices)";
        for (id, revoked) in theirs.all(credentials, (), |row| row.unpack::<(_, bool)>())? {
            let sql = "SELECT revoked IS NOT NULL FROM devices WHERE credential_id = ?";
            let found: Option<bool> = ours.first(sql, [id], |row| row.get(0))?;
            if !found.is_some_and(|found| found || !revoked) && !self.was_replaced(DeviceId(id))? {
                return Ok(false);
            }
        }
        let pending = "SELECT device, wire_id FROM commands WHERE finished IS NULL";
        for command in theirs.all(pending, (), |row| row.unpack::<(i64, Vec<u8>)>())? {
            // A backup closes commands that were never sent as unknown.
            let sql = "SELECT EXISTS (SELECT 1 FROM commands WHERE device = ? AND wire_id = ?
                           AND (state != 'unknown' OR sent IS NOT NULL))";
            if !ours.value::<bool>(sql, command)? {
                return Ok(false);
            }
        }
        let last = readings::last_id(theirs)?;
        let sql = "SELECT device, stream, number FROM readings WHERE id = ?";
        let reading = |db: &Db| db.first(sql, [last], |row| row.unpack::<(i64, i64, i64)>());
        Ok(last <= readings::last_id(ours)?
            && reading(ours)?.zip(reading(theirs)?).is_none_or(|(ours, theirs)| ours == theirs)
            && registry::last_revision(theirs)? <= registry::last_revision(ours)?)
    }

    pub(crate) fn has_devices(&self) -> Result<bool> {
        Ok(self.db.value("SELECT EXISTS (SELECT 1 FROM devices)", ())?)
    }

    /// Refuses the keys of another installation.
    pub(crate) fn check_owner(&self, seeds: &Seeds) -> Result<()> {
        self.known_keys(seeds).map(drop)
    }

    /// Those of a folder's `seeds` that every gateway must serve. It is an error to lack any. A key
    /// that is new to the database becomes one of them if the caller `may_add`.
    pub(crate) fn agree_on(&self, seeds: Seeds, may_add: bool) -> Result<Seeds> {
        if self.database.is_none() {
            return Ok(seeds);
        }
        let known = self.known_keys(&seeds)?;
        if let Some(key) = known.iter().find(|key| !key.retired && !key.is_among(&seeds)) {
            return Err(Error::MissingKey { database: self.place(), id: key.id });
        }
        let (mut is_newer, mut agreed) = (true, Vec::new());
        for seed in seeds.all().iter().rev() {
            let found = known.iter().find(|key| key.fingerprint == seed.fingerprint());
            // One that is old and unknown was retired before the store moved here.
            is_newer &= found.is_none();
            if is_newer && may_add && !seed.is_retired {
                self.operate(|db| Ok(add_key(db, seed)?))?;
            } else if found.is_none_or(|key| key.retired) {
                // Its reserve suite may have been kept, here or at another gateway.
                let remnant = seed.retired();
                if known.iter().any(|key| key.fingerprint == remnant.fingerprint()) {
                    agreed.insert(0, remnant);
                }
                continue;
            }
            agreed.insert(0, seed.clone());
        }
        Seeds::from_slice(&agreed).ok_or_else(|| Error::ForeignDatabase { database: self.place() })
    }

    /// Makes every gateway stop serving this key, and serve its `remnant` if there is one.
    pub(crate) fn retire_key(&self, seed: &Seed, remnant: Option<&Seed>) -> Result<()> {
        if self.database.is_none() {
            return Ok(());
        }
        let sql = match seed.is_retired {
            true => "DELETE FROM gateway_keys WHERE fingerprint = ?",
            false => "UPDATE gateway_keys SET retired = true WHERE fingerprint = ?",
        };
        self.operate(|db| {
            db.run(sql, [seed.fingerprint()])?;
            Ok(remnant.map_or(Ok(()), |remnant| add_key(db, remnant))?)
        })
    }

    fn known_keys(&self, seeds: &Seeds) -> Result<Vec<KnownKey>> {
        let known =
            self.db.all("SELECT fingerprint, id, retired FROM gateway_keys", (), |row| {
                row.unpack().map(|(fingerprint, id, retired)| KnownKey { fingerprint, id, retired })
            })?;
        match known.iter().any(|key| key.is_among(seeds)) {
            true => Ok(known),
            false => Err(Error::ForeignDatabase { database: self.place() }),
        }
    }
}

impl KnownKey {
    fn is_among(&self, seeds: &Seeds) -> bool {
        seeds.all().iter().any(|seed| seed.fingerprint() == self.fingerprint)
    }
}

/// What is kept of a retired key has a row for as long as it is served. That row says `retired`, so
/// no gateway is required to have it.
fn add_key(db: &Db, seed: &Seed) -> SqlResult<()> {
    let sql = "INSERT INTO gateway_keys (fingerprint, id, retired) VALUES (?, ?, ?)
               ON CONFLICT DO NOTHING";
    db.run(sql, (seed.fingerprint(), seed.id, seed.is_retired))
}

fn version(db: &Db) -> SqlResult<u32> {
    // Unlike a lookup by name, this sees a schema that was created while we waited for our turn.
    let sql = "SELECT EXISTS (SELECT 1 FROM pg_tables
               WHERE tablename = 'fyber_schema' AND schemaname = ANY(current_schemas(false)))";
    if db.value(sql, ())? { db.value("SELECT version FROM fyber_schema", ()) } else { Ok(0) }
}

/// Applies the missing steps, in a transaction for [`Access::Setup`].
pub(super) fn migrate(db: &Db, steps: &[&str]) -> SqlResult<()> {
    let found = version(db)?;
    if found > 0 {
        // Every transaction begins by reading this.
        db.script("LOCK TABLE fyber_schema")?;
    }
    let mut missing = steps.iter().zip(1_u32..).skip(found as usize);
    missing.try_for_each(|(step, to)| {
        db.script(&format!("{step}; UPDATE fyber_schema SET version = {to}"))
    })
}
