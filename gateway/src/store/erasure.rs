//! Removing revoked devices, with all their data.

use serde_json::json;

use super::events::Entry;
use super::retention::{purge, tally};
use super::sql::{Db, Lock, SqlResult};
use super::{Store, activity, commands, registry, retractions};
use crate::core::job::DeviceRow;
use crate::{Error, EventKind, Result, Timestamp};

/// The tables with a column `device`, but for the readings and the event log.
const TABLES: [&str; 13] = [
    "activity",
    "closed_streams",
    "commands",
    "events",
    "holdings",
    "newest",
    "node_keys",
    "overdue",
    "resets",
    "setting_states",
    "tags",
    "tickets",
    "updates",
];

impl Store {
    /// Deletes some readings of `rows`, which are in order, from the id `next` on, and moves that
    /// on. Returns how many, or `None` once it has come to the end.
    pub(crate) fn erase_readings(
        &mut self,
        rows: &[DeviceRow],
        next: &mut i64,
    ) -> Result<Option<u64>> {
        self.write(|db| {
            db.lock(Lock::Retention)?;
            Ok(purge::step(db, rows, next)?)
        })
    }

    /// Deletes all else of `rows`, and those of their readings that have arrived from the id `next`
    /// on. Returns how many of those there were.
    pub(crate) fn erase(
        &mut self,
        rows: &[DeviceRow],
        mut next: i64,
        now: Timestamp,
    ) -> Result<u64> {
        self.write(|db| {
            db.lock(Lock::Enrolment)?;
            db.lock(Lock::Operator)?;
            activity::lock(db, rows.iter().copied())?;
            // So that a busy gateway reads their rows again, and finds them gone.
            activity::settle(db)?;
            db.lock(Lock::Retention)?;
            let mut readings = 0;
            while let Some(count) = purge::step(db, rows, &mut next)? {
                readings += count;
            }
            let sql =
                "SELECT id, credential_id, name, revoked IS NULL FROM devices WHERE id IN (..)";
            let found =
                db.among(sql, (), rows, |row| row.unpack::<(_, [u8; 16], String, bool)>())?;
            let marks = (registry::last_revision(db)? + 1, commands::last_id(db)?);
            for (row, credential, name, is_in_use) in found {
                if is_in_use {
                    let cause =
                        format!("{name:?} has been replaced while its readings were erased");
                    return Err(Error::refused(cause));
                }
                remove(db, row, marks)?;
                let id = hex::encode(credential);
                let detail = format!("the device whose credential had the id {id}");
                Entry::new(EventKind::Erased, detail).with(json!({ "id": id })).done(db, now);
                // Only after that, so that the id of the newest event stays taken.
                db.run_last("DELETE FROM event_log WHERE device = ?", [row]);
            }
            Ok(readings)
        })
    }

    /// Deletes some of the sensors' names that no reading has. Returns false if there are none.
    pub(crate) fn erase_unused_sensors(&mut self) -> Result<bool> {
        self.write(|db| {
            db.lock(Lock::Retention)?;
            let has_some = tally::has_unused_sensors(db)?;
            has_some.then(|| tally::delete_unused_sensors(db)).transpose()?;
            Ok(has_some)
        })
    }
}

fn remove(db: &Db, row: DeviceRow, (revision, last_command): (i64, u64)) -> SqlResult<()> {
    retractions::add(db, row)?;
    // SECURITY: No manifest can enrol an erased device's credential again.
    registry::bar_credential(db, row)?;
    let sql = "INSERT INTO erased_devices (id, revision, last_command) VALUES (?, ?, ?)";
    db.run(sql, (row, revision, last_command))?;
    for table in TABLES {
        db.run(&format!("DELETE FROM {table} WHERE device = ?"), [row])?;
    }
    db.run("DELETE FROM settings WHERE target = ?", [row.0.to_string()])?;
    db.run("DELETE FROM devices WHERE id = ?", [row])
}

pub(super) fn is_erased(db: &Db, row: DeviceRow) -> SqlResult<bool> {
    db.value("SELECT count(*) FROM erased_devices WHERE id = ?", [row])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::copy;

    #[test]
    fn no_table_of_devices_is_forgotten() {
        let mut tables = copy::tables(&Store::in_memory().unwrap().db).unwrap();
        tables.retain(|table| table.columns.iter().any(|column| column == "device"));
        tables.retain(|table| !["readings", "event_log"].contains(&table.name.as_str()));
        assert_eq!(Vec::from_iter(tables.iter().map(|table| &table.name)), TABLES);
    }
}
