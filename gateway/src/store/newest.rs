//! Each sensor's newest value, for Home Assistant. It follows the readings with a cursor of its
//! own, so that storing one costs no more, and it outlives their retention.

use std::collections::BTreeSet;

use super::readings::last_id;
use super::{Sql, Store, query, registry};
use crate::{Result, Value};

const CURSOR: &str = "home_assistant";
/// Readings in one transaction, which the nodes' readings must wait for.
const STEP: usize = 1024;
/// For each device. Those that it names first are kept.
const MAX_SENSORS: u32 = 256;
/// A time worked out from an age includes the delay on the way. So the order of arrival decides,
/// unless the later reading was measured more than this before.
const DELAY_MILLIS: i64 = 30_000;

/// `time` is the latest time seen and never in the future, so that one wrong clock cannot pin a
/// value. A gateway's clock that has been set back starts it afresh.
const UPDATE: &str = "
    INSERT INTO newest (device, name, unit, value, is_boolean, reading, time, received)
    SELECT r.device, s.name, s.unit, r.value, r.is_boolean, r.id, min(r.time, r.received), r.received
    FROM readings r JOIN sensors s ON s.id = r.sensor
    WHERE r.id = ?1 AND (EXISTS (SELECT 1 FROM newest WHERE device = r.device AND name = s.name)
        OR (SELECT count(*) FROM newest WHERE device = r.device) < ?2)
    ON CONFLICT (device, name) DO UPDATE
    SET unit = excluded.unit, value = excluded.value, is_boolean = excluded.is_boolean,
        reading = excluded.reading, received = excluded.received,
        time = CASE WHEN excluded.received < time THEN excluded.time
            ELSE coalesce(max(time, excluded.time), time, excluded.time) END
    WHERE coalesce(excluded.time >= time - ?3 OR excluded.received < time, true)";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Newest {
    /// The reading's id.
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) value: Value,
    /// Empty for none.
    pub(crate) unit: String,
}

#[derive(Default)]
pub(crate) struct NewestStep {
    /// The devices that have a new value.
    pub(crate) devices: BTreeSet<String>,
    pub(crate) more: bool,
}

impl Store {
    /// Takes in the next few readings.
    pub(crate) fn update_newest(&mut self) -> Result<NewestStep> {
        let after = self.cursor(CURSOR)?.cast_signed();
        if after >= last_id(&self.db)? {
            return Ok(NewestStep::default());
        }
        self.write(|db| {
            let readings: Vec<(i64, String, bool)> = db.all(
                "SELECT r.id, d.name, d.revoked IS NULL FROM readings r
                 CROSS JOIN devices d ON d.id = r.device WHERE r.id > ? ORDER BY r.id LIMIT ?",
                (after, STEP),
                |row| row.try_into(),
            )?;
            let mut step = NewestStep { more: readings.len() == STEP, ..NewestStep::default() };
            let position = readings.last().map_or(last_id(db)?, |&(id, ..)| id);
            for (id, device, is_unrevoked) in readings {
                if is_unrevoked && db.run(UPDATE, (id, MAX_SENSORS, DELAY_MILLIS))? > 0 {
                    step.devices.insert(device);
                }
            }
            query::save_cursor(db, CURSOR, position.cast_unsigned())?;
            Ok(step)
        })
    }

    /// By name.
    pub(crate) fn newest(&self, device: &str) -> Result<Vec<Newest>> {
        let sql = "SELECT reading, name, unit, value, is_boolean FROM newest
                   WHERE device = ? ORDER BY name";
        Ok(self.db.all(sql, [registry::row(&self.db, device)?], |row| {
            let value = query::value(row, 3)?;
            Ok(Newest { id: row.get(0)?, name: row.get(1)?, unit: row.get(2)?, value })
        })?)
    }

    pub(crate) fn forget_newest(&mut self, device: &str) -> Result<()> {
        let sql = "DELETE FROM newest WHERE device = ?";
        self.write(|db| Ok(db.run(sql, [registry::row(db, device)?]).map(drop)?))
    }
}
