//! Deleting the oldest readings.
//!
//! A reading's age is the time for which a server has run since it arrived. The wall clock plays
//! no part, so a clock that starts in 1970 or leaps to 2099 deletes nothing.

use std::time::Duration;

use super::Store;
use super::readings::{BLOCK_BITS, first_id, last_id};
use super::sql::{Db, Lock, SqlResult};
use crate::time::millis;
use crate::{Result, Retention};

/// What one short step of retention did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pruned {
    /// Deleted this many readings, or released pages. There may be more to do.
    Some(u64),
    Nothing,
    /// The store is too large, but only the newest readings are left.
    Stuck,
}

impl Store {
    /// Records that this server has run for `elapsed` since it last did so. Time that another
    /// gateway has counted meanwhile is not counted twice.
    pub(crate) fn age(&mut self, elapsed: Duration) -> Result<()> {
        let ours = self.service_millis.map(|seen| seen.saturating_add(millis(elapsed)));
        self.service_millis = Some(self.write(|db| {
            db.lock(Lock::Retention)?;
            let shared = clock(db)?;
            let Some(ours) = ours.filter(|&ours| ours > shared) else { return Ok(shared) };
            db.run("UPDATE service SET millis = ?", [ours])?;
            let sql = "SELECT last_reading FROM arrivals ORDER BY service_millis DESC LIMIT 1";
            let last = last_id(db)?;
            if db.first(sql, (), |row| row.get(0))? != Some(last) {
                db.run("INSERT INTO arrivals VALUES (?, ?)", (ours, last))?;
            }
            Ok(ours)
        })?);
        Ok(())
    }

    /// Deletes at most one block, so that jobs never wait long.
    pub(crate) fn prune(&mut self, retention: &Retention) -> Result<Pruned> {
        let mut oversize = false;
        if *retention != Retention::default()
            && let Some(first) = first_id(&self.db)?
        {
            let last = last_id(&self.db)?;
            let used = self.db.used(last.abs_diff(first) + 1)?;
            oversize = retention.max_size.is_some_and(|max| used > max);
            let end_of_block = first | ((1 << BLOCK_BITS) - 1);
            // Size alone never takes the newest readings, whatever else is filling the store.
            let through = if oversize && end_of_block + (1 << BLOCK_BITS) <= last {
                end_of_block
            } else {
                last_expired(&self.db, retention.max_age)?.min(end_of_block)
            };
            if through >= first {
                return self.write(|db| Ok(Pruned::Some(delete_through(db, through)?)));
            }
        }
        if self.db.release_space()? {
            return Ok(Pruned::Some(0));
        }
        Ok(if oversize { Pruned::Stuck } else { Pruned::Nothing })
    }

    /// The bytes in the database, without its log.
    pub(crate) fn size(&self) -> Result<u64> {
        Ok(self.db.size()?)
    }
}

pub(super) fn clock(db: &Db) -> SqlResult<i64> {
    db.value("SELECT millis FROM service", ())
}

fn last_expired(db: &Db, max_age: Option<Duration>) -> SqlResult<i64> {
    let Some(max_age) = max_age else { return Ok(0) };
    let sql = "SELECT last_reading FROM arrivals
               WHERE service_millis <= (SELECT millis FROM service) - ?
               ORDER BY service_millis DESC LIMIT 1";
    let expired = db.first(sql, [millis(max_age)], |row| row.get(0))?.unwrap_or(0);
    let held = "SELECT min(position) FROM cursors WHERE held_until > (SELECT millis FROM service)";
    Ok(db.value::<Option<i64>>(held, ())?.map_or(expired, |held| held.min(expired)))
}

fn delete_through(db: &Db, id: i64) -> SqlResult<u64> {
    db.lock(Lock::Retention)?;
    db.run("DELETE FROM blocks WHERE id < ?", [id >> BLOCK_BITS])?;
    db.run(
        "DELETE FROM arrivals WHERE service_millis < (
             SELECT service_millis FROM arrivals WHERE last_reading >= ?
             ORDER BY service_millis LIMIT 1)",
        [id],
    )?;
    db.change("DELETE FROM readings WHERE id <= ?", [id])
}
