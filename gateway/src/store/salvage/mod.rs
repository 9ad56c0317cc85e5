//! Making a sound store of what can still be read in a damaged one.
//!
//! The result is as safe as a backup: it has no tickets, tokens or pending commands. Whatever is
//! uncertain about a device locks that device out.

mod images;
mod mend;
mod rows;
mod sensors;

use std::path::Path;

use super::retention::tally::{self, Tally};
use super::sql::{Access, Db, Fault, Row, SqlResult};
use super::sqlite::backup::{finish, without_secrets};
use super::sqlite::file::{MIGRATIONS, connect_to_new, initialise, migrate, steps_taken};
use super::{Store, check, devices};
use crate::core::job::Device;
use crate::{Error, Result, Salvage, Timestamp};

impl Store {
    /// Writes the new store into the empty file at `path`. A device whose class is lost gets
    /// `default_class`, and one that fails `can_connect` is reported as locked out.
    pub(crate) fn salvage(
        &self,
        path: &Path,
        default_class: &str,
        can_connect: impl Fn(&Device) -> bool,
        now: Timestamp,
    ) -> Result<Salvage> {
        let (source, copy) = (&self.db, Db::new(connect_to_new(path)?));
        if source.as_sqlite().is_some() && !has_schema(source)? {
            let cause = "its list of tables is lost, and nothing can be found; restore a backup";
            return Err(Error::Store { cause: cause.into() });
        }
        // A damaged store cannot be migrated, so its copy is.
        initialise(&copy, steps_taken(source)?)?;
        copy.script("PRAGMA foreign_keys = OFF")?;
        let mut report = Salvage::default();
        // By name, `activity` and `blocks` come before `readings`. So if a gateway is running, no
        // stream's number is ahead of the readings that are copied.
        let mut tables = without_secrets(&copy)?;
        tables.retain(|table| !tally::TABLES.contains(&table.name.as_str()));
        tables.sort_by_key(|table| !["sensors", "unsettled"].contains(&table.name.as_str()));
        for table in tables {
            copy.transaction(Access::Setup, |copy| {
                rows::copy_readable(source, copy, &table, default_class, &mut report)
            })?;
        }
        migrate(&copy, MIGRATIONS)?;
        copy.transaction(Access::Setup, |to| {
            mend::mend(source, to, default_class, now, &mut report)?;
            Tally::recount(to)
        })?;
        self.check_in_use()?;
        let check = check::examine(&copy)?;
        if let Some(problem) = check.problems.first() {
            return Err(Error::Store { cause: format!("it is beyond salvage ({problem})") });
        }
        devices::each_unrevoked(&copy, |device| {
            if device.keys.iter().all(|keys| keys.generation.is_none()) || !can_connect(device) {
                report.locked_out.push(device.name.to_string());
            }
        })?;
        report.locked_out.sort();
        (report.devices, report.readings) = (check.devices, check.readings);
        finish(&copy, now)?;
        Ok(report)
    }
}

fn has_schema(sqlite: &Db) -> SqlResult<bool> {
    let can_be_named = |table| read(sqlite, &format!("SELECT 1 FROM {table} LIMIT 0"), |_| Ok(()));
    Ok(can_be_named("devices")? && can_be_named("readings")?)
}

/// Shows `visit` the rows up to any damage, and returns whether there was none.
fn read(source: &Db, sql: &str, visit: impl FnMut(&dyn Row) -> SqlResult<()>) -> SqlResult<bool> {
    match source.transaction(Access::Read, |db| db.each(sql, (), visit)) {
        Err(error) if error.fault == Fault::Away => Err(error),
        read => Ok(read.is_ok()),
    }
}
