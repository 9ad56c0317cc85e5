//! Deleting the oldest readings.
//!
//! A reading's age is the time for which a server has run since it arrived. The wall clock plays
//! no part, so a clock that starts in 1970 or leaps to 2099 deletes nothing.

use std::time::Duration;

use rusqlite::Connection;

use super::readings::{BLOCK_BITS, first_id, last_id};
use super::{Sql, SqlResult, Store};
use crate::time::millis;
use crate::{Result, Retention};

/// Free pages that go back to the file system in one step.
const PAGES_RELEASED: u64 = 256;

/// What one short step of retention did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pruned {
    /// Deleted this many readings, or released pages. There may be more to do.
    Some(usize),
    Nothing,
    /// The store is too large, but only the newest readings are left.
    Stuck,
}

impl Store {
    /// Records that a server has run for `elapsed` more.
    pub(crate) fn age(&mut self, elapsed: Duration) -> Result<()> {
        self.write(|db| {
            db.run("UPDATE service SET millis = millis + ?", [millis(elapsed)])?;
            db.run(
                "INSERT INTO arrivals (service_millis, last_reading) SELECT millis, ?1 FROM service
                 WHERE ?1 IS NOT (SELECT last_reading FROM arrivals ORDER BY service_millis DESC)
                 ON CONFLICT DO NOTHING",
                [last_id(db)?],
            )?;
            Ok(())
        })
    }

    /// Deletes at most one block, so that jobs never wait long.
    pub(crate) fn prune(&mut self, retention: &Retention) -> Result<Pruned> {
        let (pages, free, page_size) = page_counts(&self.db)?;
        let oversize = retention.max_size.is_some_and(|max| (pages - free) * page_size > max);
        if let Some(first) = first_id(&self.db)? {
            let end_of_block = first | ((1 << BLOCK_BITS) - 1);
            // Size alone never takes the newest readings, whatever else is filling the store.
            let through = if oversize && end_of_block + (1 << BLOCK_BITS) <= last_id(&self.db)? {
                end_of_block
            } else {
                last_expired(&self.db, retention.max_age)?.min(end_of_block)
            };
            if through >= first {
                return self.write(|db| Ok(Pruned::Some(delete_through(db, through)?)));
            }
        }
        if free > PAGES_RELEASED.max(pages / 20) {
            let release = format!("PRAGMA incremental_vacuum({PAGES_RELEASED})");
            self.write(|db| Ok(db.all(&release, (), |_| Ok(()))?))?;
            if page_counts(&self.db)?.1 < free {
                return Ok(Pruned::Some(0));
            }
        }
        Ok(if oversize { Pruned::Stuck } else { Pruned::Nothing })
    }

    /// The bytes in the database, without its log.
    pub(crate) fn size(&self) -> Result<u64> {
        let (pages, _, page_size) = page_counts(&self.db)?;
        Ok(pages * page_size)
    }
}

/// All pages, the free ones among them, and the bytes in each.
fn page_counts(db: &Connection) -> SqlResult<(u64, u64, u64)> {
    let sql = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    db.prepare_cached(sql)?.query_row((), |row| row.try_into())
}

fn last_expired(db: &Connection, max_age: Option<Duration>) -> SqlResult<i64> {
    let Some(max_age) = max_age else { return Ok(0) };
    let sql = "SELECT last_reading FROM arrivals
               WHERE service_millis <= (SELECT millis FROM service) - ?
               ORDER BY service_millis DESC LIMIT 1";
    let expired = db.first(sql, [millis(max_age)], |row| row.get(0))?.unwrap_or(0);
    let held = "SELECT min(position) FROM cursors WHERE held_until > (SELECT millis FROM service)";
    Ok(db.value::<Option<i64>>(held, ())?.map_or(expired, |held| held.min(expired)))
}

fn delete_through(db: &Connection, id: i64) -> SqlResult<usize> {
    db.run("DELETE FROM blocks WHERE id < ?", [id >> BLOCK_BITS])?;
    db.run(
        "DELETE FROM arrivals WHERE service_millis < (
             SELECT service_millis FROM arrivals WHERE last_reading >= ? ORDER BY service_millis)",
        [id],
    )?;
    db.run("DELETE FROM readings WHERE id <= ?", [id])
}
