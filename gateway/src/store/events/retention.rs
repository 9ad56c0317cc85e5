//! Deleting events that are too old, or too many. Their age goes by the same clock as a reading's.

use crate::store::sql::{Db, Lock, SqlResult};
use crate::store::{Log, Store};
use crate::time::millis;
use crate::{EventRetention, Result};

const EVENTS_IN_A_STEP: i64 = 4096;
/// The log may grow to this many times `max_count` while an output has yet to deliver it.
const ROOM_FOR_OUTPUTS: u64 = 4;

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

    /// How many events after the id `after` are no longer at the start of the log.
    #[cfg(feature = "webhooks")]
    pub(crate) fn events_deleted_after(&self, after: u64) -> Result<u64> {
        let sql = "SELECT coalesce(min(id), 0) FROM event_log";
        let first: u64 = self.read(|db| Ok(db.value(sql, ())?))?;
        Ok(first.saturating_sub(after).saturating_sub(1))
    }
}

fn doomed_through(db: &Db, retention: &EventRetention) -> SqlResult<Option<i64>> {
    let sql = "SELECT id, (SELECT millis FROM service) - service_millis FROM event_log
               ORDER BY id LIMIT 1";
    let Some((first, age)) = db.first(sql, (), |row| row.unpack::<(i64, i64)>())? else {
        return Ok(None);
    };
    let (newest, max_age) = (super::last_id(db)?, millis(retention.max_age));
    let released = Log::Events.released(db)?;
    let beyond =
        |times: u64| newest.saturating_sub_unsigned(retention.max_count.saturating_mul(times));
    let mut last = beyond(1).min(released).max(beyond(ROOM_FOR_OUTPUTS));
    // The newest stays, and with it the count of ids.
    let bound = (newest - 1).min(first.saturating_add(EVENTS_IN_A_STEP - 1));
    if age >= max_age {
        let sql = "SELECT coalesce(max(id), 0) FROM event_log
                   WHERE id <= ? AND service_millis <= (SELECT millis FROM service) - ?";
        last = last.max(db.value(sql, (bound.min(released), max_age))?);
    }
    Ok(Some(last.min(bound)).filter(|&last| last >= first))
}

/// About the bytes that the log takes in SQLite, which must not displace readings.
pub(in crate::store) fn footprint(db: &Db) -> SqlResult<u64> {
    let sql = "SELECT coalesce((SELECT weight_so_far FROM event_log ORDER BY id DESC LIMIT 1)
                   - (SELECT weight_so_far FROM event_log ORDER BY id LIMIT 1), 0)";
    Ok(db.value::<i64>(sql, ())?.max(0).cast_unsigned())
}
