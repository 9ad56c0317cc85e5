//! Renaming a device, and locking it out for a while or for good.

use serde_json::json;

use super::events::Entry;
use super::history::{self, Event};
use super::registry::{self, Found};
use super::sql::Lock;
use super::{Store, commands, retractions, rollouts, sessions};
use crate::name::fold;
use crate::{Error, EventKind, Result, Timestamp};

impl Store {
    pub(crate) fn rename(&mut self, old: &str, new: &str, now: Timestamp) -> Result<()> {
        self.write(|db| {
            db.lock(Lock::Enrolment)?;
            db.lock(Lock::Operator)?;
            let Found { row, name: old, .. } = registry::lock_all(db, &[old])?.remove(0);
            if registry::row_if_any(db, new)?.is_some_and(|holder| holder != row) {
                return Err(Error::DeviceExists { name: new.into() });
            }
            if old == new {
                return Ok(());
            }
            // Home Assistant's values are not written meanwhile, so none of its topics is missed.
            db.lock(Lock::Retention)?;
            retractions::add(db, row)?;
            db.run(
                "UPDATE devices SET name = ?, folded_name = ? WHERE id = ?",
                (new, fold(new), row),
            )?;
            let (detail, data) =
                (format!("from {old} to {new}"), json!({ "from": old, "to": new }));
            Entry::new(EventKind::Renamed, detail).of(row).with(data).done(db, now);
            Ok(registry::announce(db, row)?)
        })
    }

    /// Suspends or resumes `names`. Returns how many were not so already.
    pub(crate) fn set_suspended(
        &mut self,
        names: &[&str],
        suspended: bool,
        now: Timestamp,
    ) -> Result<usize> {
        let kind = if suspended { EventKind::Suspended } else { EventKind::Resumed };
        self.operate(|db| {
            let mut found = registry::unrevoked(registry::lock_all(db, names)?)?;
            found.retain(|device| device.suspended != suspended);
            for &Found { row, .. } in &found {
                // The ticket may have been stolen meanwhile, and the epoch ends the session.
                let sql = "UPDATE devices SET suspended = ?, epoch = epoch + 1 WHERE id = ?";
                db.run(sql, (suspended.then_some(now), row))?;
                sessions::remove_ticket(db, row)?;
                // Its silence was not the firmware's doing, and must not pause a rollout.
                let sql = "UPDATE updates SET epoch = NULL
                           WHERE device = ? AND state IN ('installing', 'installed')";
                db.run(sql, [row])?;
                Entry::new(kind, "").of(row).done(db, now);
                registry::announce(db, row)?;
            }
            Ok(found.len())
        })
    }

    pub(crate) fn revoke(&mut self, names: &[&str], now: Timestamp) -> Result<()> {
        self.operate(|db| {
            let found = registry::lock_all(db, names)?;
            let rows = Vec::from_iter(found.iter().filter(|it| !it.revoked).map(|it| it.row));
            for &row in &rows {
                let sql = "UPDATE devices SET revoked = ?, suspended = NULL, epoch = epoch + 1 WHERE id = ?";
                db.run(sql, (now, row))?;
                sessions::remove_ticket(db, row)?;
                rollouts::leave(db, row)?;
                history::record(db, row, Event::Revoked, "", now.unix_millis())?;
                Entry::new(EventKind::Revoked, "").of(row).done(db, now);
                registry::announce(db, row)?;
            }
            Ok(commands::cancel_all(db, &rows, now.unix_millis())?)
        })
    }
}
