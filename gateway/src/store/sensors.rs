//! The rows of `sensors`, which every reading refers to.

use std::collections::HashMap;
use std::sync::Arc;

use super::sql::{Cell, Db, Insert, SqlResult, ToCell, missing_row};
use crate::core::job::Sensor;

/// The cache starts afresh with the first transaction that finds this many in it.
const CACHED: usize = 1 << 16;
/// A flood of new names must not cost PostgreSQL a round trip for each.
const LOOKED_UP_AT_ONCE: usize = 64;

const ADD: Insert<'_> = Insert { table: "sensors", columns: &["id", "name", "unit"], conflict: "" };

/// Ids that are known to hold, for a caller whose [turn](super::turn) it is.
#[derive(Default)]
pub(super) struct SensorIds {
    known: HashMap<Arc<Sensor>, i64>,
    /// The connection's incarnation, and the `sensors_epoch` of the tally.
    valid_for: (u64, i64),
}

impl SensorIds {
    /// After a rollback, which may have undone some.
    pub(super) fn forget(&mut self) {
        self.known.clear();
    }

    /// Whether the cached ids hold. Retention raises the `epoch` whenever it deletes any.
    pub(super) fn hold_in(&self, db: &Db, epoch: i64) -> bool {
        self.valid_for == (db.incarnation(), epoch)
    }

    /// The id of each of `sensors`, if all are cached.
    pub(super) fn cached<'a>(
        &self,
        sensors: impl ExactSizeIterator<Item = &'a Arc<Sensor>>,
    ) -> Option<Vec<i64>> {
        let mut ids = Vec::with_capacity(sensors.len());
        // Spares the hash where a fleet reports one thing.
        let mut last: Option<(&Arc<Sensor>, i64)> = None;
        for sensor in sensors {
            if last.is_none_or(|(last, _)| !Arc::ptr_eq(last, sensor)) {
                last = Some((sensor, *self.known.get(sensor)?));
            }
            ids.push(last?.1);
        }
        Some(ids)
    }

    /// The id of each of `sensors`, which is added if it is new.
    pub(super) fn resolve<'a>(
        &mut self,
        db: &Db,
        epoch: i64,
        sensors: impl ExactSizeIterator<Item = &'a Arc<Sensor>> + Clone,
    ) -> SqlResult<Vec<i64>> {
        if !self.hold_in(db, epoch) || self.known.len() >= CACHED {
            self.valid_for = (db.incarnation(), epoch);
            self.forget();
        }
        if let Some(ids) = self.cached(sensors.clone()) {
            return Ok(ids);
        }
        self.learn(db, sensors.clone())?;
        self.cached(sensors).ok_or_else(missing_row)
    }

    fn learn<'a>(
        &mut self,
        db: &Db,
        sensors: impl Iterator<Item = &'a Arc<Sensor>>,
    ) -> SqlResult<()> {
        let mut seen = std::collections::HashSet::new();
        let unknown: Vec<_> =
            sensors.filter(|&it| !self.known.contains_key(it) && seen.insert(it)).collect();
        let rows: Vec<_> = (0..LOOKED_UP_AT_ONCE).map(|at| format!("({at}, ?, ?)")).collect();
        let sql = format!(
            "SELECT (SELECT id FROM sensors WHERE name = column2 AND unit = column3)
             FROM (VALUES {}) AS wanted ORDER BY column1",
            rows.join(", ")
        );
        let (mut next, mut new) = (last_id(db)? + 1, Vec::new());
        for some in unknown.chunks(LOOKED_UP_AT_ONCE) {
            let mut params = [None; 2 * LOOKED_UP_AT_ONCE];
            for (pair, sensor) in params.chunks_mut(2).zip(some) {
                pair.copy_from_slice(&[Some(&*sensor.name), Some(&*sensor.unit)]);
            }
            let found: Vec<Option<i64>> = db.all(&sql, params, |row| row.get(0))?;
            for (&sensor, found) in some.iter().zip(found) {
                self.known.insert(sensor.clone(), found.unwrap_or(next));
                if found.is_none() {
                    new.extend([Cell::Integer(next), sensor.name.cell(), sensor.unit.cell()]);
                    next += 1;
                }
            }
        }
        db.insert_all(&ADD, &new)
    }
}

/// The highest id that a sensor has ever had. Retention may have deleted that one.
pub(super) fn last_id(db: &Db) -> SqlResult<i64> {
    let sql = "SELECT max(id) FROM (SELECT max(id) AS id FROM sensors
                   UNION ALL SELECT last_sensor FROM tally) AS ids";
    db.value(sql, ())
}
