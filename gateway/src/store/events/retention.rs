//! Deleting events that are too old, or too many. Their age goes by the same clock as a reading's.

use crate::store::sql::{Db, Lock, SqlResult};
use crate::store::{Log, Store};
use crate::time::millis;
use crate::{EventRetention, Result};

const EVENTS_IN_A_STEP: i64 = 4096;

impl Store {
    /// Deletes a few events. Returns whether there were any to delete.
    pub(crate) fn prune_events(&mut self, retention: &EventRetention) -> Result<bool> {
        let Some(last) = self.read(|db| Ok(doomed_through(db, retention)?))? else {
            return Ok(false);
        };
        self.write(|db| {
            db.lock(Lock::Retention)?;
            Ok(db.run("DELETE FROM event_log WHERE id <= ?", [last])?)
        })?;
        Ok(true)
    }
}

fn doomed_through(db: &Db, retention: &EventRetention) -> SqlResult<Option<i64>> {
    let sql = "SELECT id, (SELECT millis FROM service) - service_millis FROM event_log
               ORDER BY id LIMIT 1";
    let Some((first, age)) = db.first(sql, (), |row| row.unpack::<(i64, i64)>())? else {
        return Ok(None);
    };
    let (newest, max_age) = (super::last_id(db)?, millis(retention.max_age));
    let mut last = newest.saturating_sub_unsigned(retention.max_count);
    // The newest stays, and with it the count of ids.
    let bound = (newest - 1).min(first.saturating_add(EVENTS_IN_A_STEP - 1));
    if age >= max_age {
        let sql = "SELECT coalesce(max(id), 0) FROM event_log
                   WHERE id <= ? AND service_millis <= (SELECT millis FROM service) - ?";
        last = last.max(db.value(sql, (bound.min(Log::Events.released(db)?), max_age))?);
    }
    Ok(Some(last.min(bound)).filter(|&last| last >= first))
}

/// About the bytes that the log takes in SQLite, which must not displace readings.
pub(in crate::store) fn footprint(db: &Db) -> SqlResult<u64> {
    let sql = "SELECT coalesce((SELECT weight_so_far FROM event_log ORDER BY id DESC LIMIT 1)
                   - (SELECT weight_so_far FROM event_log ORDER BY id LIMIT 1), 0)";
    Ok(db.value::<i64>(sql, ())?.max(0).cast_unsigned())
}
