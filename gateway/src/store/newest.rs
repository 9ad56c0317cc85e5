//! Each sensor's newest value, for Home Assistant. It follows the readings with a cursor of its
//! own, so that storing one costs no more, and it outlives their retention.
//!
//! Readings are sifted in memory first, which is far quicker than storing them was. Only one for
//! each sensor is then written, so a device that floods the store does not leave it behind.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use super::query::VALUE_COLUMNS;
use super::readings::last_id;
use super::sql::{Db, Lock, Row, SqlResult};
use super::{Log, Store, cursors, damaged, query, registry};
use crate::core::job::DeviceRow;
use crate::latest::Latest;
use crate::{Result, Value};

const CURSOR: &str = "home_assistant";
const PAGE: usize = 1024;
/// A step ends after this many pages, or once it has this many sensors to write. The nodes' readings
/// must wait for that transaction.
const PAGES_IN_A_STEP: usize = 64;
const SENSORS_IN_A_STEP: usize = 1024;
/// For each device. Those that it names first are kept.
const MAX_SENSORS: usize = 256;

const SET_VALUE: &str = "
    INSERT INTO newest (device, name, unit, integer_value, float_value, boolean_value, text_value,
        reading, received)
    SELECT r.device, s.name, s.unit, r.integer_value, r.float_value, r.boolean_value, r.text_value,
        r.id, r.received
    FROM readings r JOIN sensors s ON s.id = r.sensor
    WHERE r.id = ? AND (SELECT revoked IS NULL FROM devices WHERE id = r.device)
    ON CONFLICT (device, name) DO UPDATE
    SET unit = excluded.unit, reading = excluded.reading, received = excluded.received,
        integer_value = excluded.integer_value, float_value = excluded.float_value,
        boolean_value = excluded.boolean_value, text_value = excluded.text_value";
const SET_TIMES: &str =
    "UPDATE newest SET time = ?, late_time = ?, late_received = ? WHERE device = ? AND name = ?";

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
    /// The id that it came to, and that of the last reading when it began.
    pub(crate) position: i64,
    pub(crate) last: i64,
}

impl Store {
    /// Takes in the next few readings.
    pub(crate) fn update_newest(&mut self) -> Result<NewestStep> {
        let after = self.cursor(Log::Readings, CURSOR)?.cast_signed();
        let last = last_id(&self.db)?;
        if after >= last {
            return Ok(NewestStep::default());
        }
        let (sieve, position) = self.read(|db| Ok(sift(db, after, last)?))?;
        self.write(|db| {
            // An erasure holds this too, and so finds every row that is added here.
            db.lock(Lock::Retention)?;
            let devices = sieve.save(db)?;
            cursors::save(db, CURSOR, position.cast_unsigned())?;
            Ok(NewestStep { devices, position, last })
        })
    }

    /// By name.
    pub(crate) fn newest(&self, device: &str) -> Result<Vec<Newest>> {
        let sql = format!(
            "SELECT reading, name, unit, {VALUE_COLUMNS} FROM newest WHERE device = ? ORDER BY name"
        );
        let read = |row: &dyn Row| {
            let value = query::value(row, 3)?;
            Ok(Newest { id: row.get(0)?, name: row.get(1)?, unit: row.get(2)?, value })
        };
        // A device whose name is damaged is not found by it.
        let all = self.db.all(&sql, [registry::row_if_any(&self.db, device)?], |row| {
            Ok(damaged::skip(read(row), || format!("a sensor of {device:?}")))
        })?;
        Ok(all.into_iter().flatten().collect())
    }

    pub(crate) fn forget_newest(&mut self, device: &str) -> Result<()> {
        let sql = "DELETE FROM newest WHERE device = ?";
        self.write(|db| Ok(db.run(sql, [registry::row_if_any(db, device)?])?))
    }
}

/// Sifts one step's readings, and returns the id that it came to.
fn sift(db: &Db, mut after: i64, last: i64) -> SqlResult<(Sieve, i64)> {
    let sql = "SELECT id, device, (SELECT name FROM sensors WHERE id = sensor), time, received
               FROM readings WHERE id > ? AND id <= ? ORDER BY id LIMIT ?";
    let mut sieve = Sieve::default();
    for _ in 0..PAGES_IN_A_STEP {
        let page = db.all(sql, (after, last, PAGE), |row| {
            let id: i64 = row.get(0)?;
            Ok((id, damaged::skip(row.unpack::<(i64, _, _, _, _)>(), || format!("reading {id}"))))
        })?;
        let is_last = page.len() < PAGE;
        after = page.last().map_or(after, |&(id, _)| id);
        sieve.load(db, page.iter().filter_map(|(_, reading)| Some(reading.as_ref()?.1)))?;
        for (id, device, name, time, received) in
            page.into_iter().filter_map(|(_, reading)| reading)
        {
            if let Some(sensor) = sieve.touch(device, name)
                && sensor.latest.admits(time, received)
            {
                sensor.winner = Some(id);
            }
        }
        if is_last {
            return Ok((sieve, last));
        }
        if sieve.touched >= SENSORS_IN_A_STEP {
            break;
        }
    }
    Ok((sieve, after))
}

#[derive(Default)]
struct Sieve {
    devices: HashMap<DeviceRow, HashMap<String, Sensor>>,
    touched: usize,
}

#[derive(Default)]
struct Sensor {
    latest: Latest,
    is_touched: bool,
    /// The id of its new value.
    winner: Option<i64>,
}

impl Sieve {
    /// Reads the sensors of those `devices` that it has not met.
    fn load(&mut self, db: &Db, devices: impl Iterator<Item = DeviceRow>) -> SqlResult<()> {
        let mut new = Vec::new();
        for device in devices {
            if let Entry::Vacant(vacancy) = self.devices.entry(device) {
                vacancy.insert(HashMap::new());
                new.push(device);
            }
        }
        let sql =
            "SELECT device, name, time, late_time, late_received FROM newest WHERE device IN (..)";
        let rows =
            db.among(sql, (), &new, |row| Ok(damaged::skip(row.unpack(), || "a sensor".into())))?;
        for (device, name, time, late_time, late_received) in rows.into_iter().flatten() {
            let latest = Latest { time, late: Option::zip(late_time, late_received) };
            self.devices
                .entry(device)
                .or_default()
                .insert(name, Sensor { latest, ..Sensor::default() });
        }
        Ok(())
    }

    /// Nothing, if the device has all the sensors that it may have and this is another.
    fn touch(&mut self, device: DeviceRow, name: String) -> Option<&mut Sensor> {
        let sensors = self.devices.get_mut(&device)?;
        let sensor = match (sensors.len() < MAX_SENSORS, sensors.entry(name)) {
            (false, Entry::Vacant(_)) => return None,
            (_, entry) => entry.or_default(),
        };
        self.touched += usize::from(!std::mem::replace(&mut sensor.is_touched, true));
        Some(sensor)
    }

    /// Returns the names of the devices that have a new value.
    fn save(&self, db: &Db) -> SqlResult<BTreeSet<String>> {
        let mut changed = Vec::new();
        for (device, sensors) in &self.devices {
            for (name, Sensor { latest, winner, .. }) in
                sensors.iter().filter(|(_, it)| it.is_touched)
            {
                winner.map(|id| db.run(SET_VALUE, [id])).transpose()?;
                let (late_time, late_received) = latest.late.unzip();
                db.run(SET_TIMES, (latest.time, late_time, late_received, device, name))?;
            }
            changed
                .extend(sensors.values().any(|sensor| sensor.winner.is_some()).then_some(*device));
        }
        let sql = "SELECT name FROM devices WHERE revoked IS NULL AND id IN (..)";
        Ok(db.among(sql, (), &changed, |row| Ok(row.get(0).ok()))?.into_iter().flatten().collect())
    }
}
