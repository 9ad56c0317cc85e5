//! Giving readings their ids, which must be consecutive and become visible in order.
//!
//! Gateways that share a store insert side by side: each reserves a range of ids, and commits once
//! the range before it is stored. If that one never is, the ranges after it are given up too. Their
//! gateways then store alone, as one does that has a sensor's name to add.

use std::sync::Arc;

use super::readings;
use super::sensors::SensorIds;
use super::sql::{Db, Fault, Lock, SqlError, SqlResult, missing_row};
use crate::core::job::Sensor;

pub(super) struct Turn {
    /// The id before the first.
    pub(super) after: i64,
    is_alone: bool,
}

impl Turn {
    /// A turn for one reading of each of `named`, and the ids of those sensors.
    pub(super) fn take<'a>(
        db: &Db,
        sensors: &mut SensorIds,
        named: impl ExactSizeIterator<Item = &'a Arc<Sensor>> + Clone,
    ) -> SqlResult<(Self, Vec<i64>)> {
        if db.as_sqlite().is_none()
            && let Some(ids) = sensors.cached(named.clone())
        {
            let (after, epoch) = db.reserve_readings(ids.len())?;
            return match sensors.hold_in(db, epoch) {
                true => Ok((Self { after, is_alone: false }, ids)),
                false => Err(out_of_turn()),
            };
        }
        db.lock(Lock::Readings)?;
        let sql = "SELECT coalesce((SELECT last_reading FROM blocks ORDER BY id DESC LIMIT 1), 0),
                       sensors_epoch FROM tally";
        let found = db.first(sql, (), |row| row.unpack())?;
        let (after, epoch) = found.ok_or_else(missing_row)?;
        Ok((Self { after, is_alone: true }, sensors.resolve(db, epoch, named)?))
    }

    /// Returns once all earlier ids are stored.
    pub(super) fn wait(self, db: &Db) -> SqlResult<()> {
        if self.is_alone {
            return Ok(());
        }
        db.await_readings(self.after)?;
        if readings::last_id(db)? == self.after { Ok(()) } else { Err(out_of_turn()) }
    }
}

fn out_of_turn() -> SqlError {
    Fault::OutOfTurn.because("another gateway's commit has failed, or names have been deleted")
}
