//! Each sensor's newest value, for Home Assistant. It follows the readings with a cursor of its
//! own, so that storing one costs no more, and it outlives their retention.
//!
//! Readings are sifted in memory first, which is far quicker than storing them was. Only a few for
//! each sensor are then written, so a device that floods the store does not leave it behind.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::query::VALUE_COLUMNS;
use super::readings::last_id;
use super::sql::{Db, Lock, Row, SqlResult};
use super::{Log, Store, cursors, damaged, query, registry};
use crate::core::job::DeviceRow;
use crate::{Result, Value};

const CURSOR: &str = "home_assistant";
const PAGE: usize = 1024;
/// A step ends after this many pages, or once it has this many sensors to write. The nodes' readings
/// must wait for that transaction.
const PAGES_IN_A_STEP: usize = 64;
const SENSORS_IN_A_STEP: usize = 1024;
/// For each device. Those that it names first are kept.
const MAX_SENSORS: usize = 256;
/// A time worked out from an age includes the delay on the way. So the order of arrival decides,
/// unless the later reading was measured more than this before.
const DELAY_MILLIS: i64 = 30_000;

/// `time` is the latest time seen and never in the future, so that one wrong clock cannot pin a
/// value. A gateway's clock that has been set back starts it afresh.
const UPDATE: &str = "
    INSERT INTO newest (device, name, unit, integer_value, float_value, boolean_value, text_value,
        reading, time, received)
    SELECT r.device, s.name, s.unit, r.integer_value, r.float_value, r.boolean_value, r.text_value,
        r.id, CASE WHEN r.time > r.received THEN r.received ELSE r.time END, r.received
    FROM readings r JOIN sensors s ON s.id = r.sensor
    WHERE r.id = ?1 AND (SELECT revoked IS NULL FROM devices WHERE id = r.device)
        AND (EXISTS (SELECT 1 FROM newest WHERE device = r.device AND name = s.name)
            OR (SELECT count(*) FROM newest WHERE device = r.device) < ?2)
    ON CONFLICT (device, name) DO UPDATE
    SET unit = excluded.unit, reading = excluded.reading, received = excluded.received,
        integer_value = excluded.integer_value, float_value = excluded.float_value,
        boolean_value = excluded.boolean_value, text_value = excluded.text_value,
        time = CASE WHEN excluded.received < newest.time OR excluded.time > newest.time
            THEN excluded.time ELSE coalesce(newest.time, excluded.time) END
    WHERE coalesce(excluded.time >= newest.time - ?3 OR excluded.received < newest.time, true)";

/// The devices that have a newest value from this range of readings, among those that follow.
const WINNERS: &str = "
    SELECT name FROM devices d
    WHERE EXISTS (SELECT 1 FROM newest WHERE device = d.id AND reading > ?) AND id IN";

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
            for id in sieve.ids() {
                db.run(UPDATE, (id, MAX_SENSORS, DELAY_MILLIS))?;
            }
            cursors::save(db, CURSOR, position.cast_unsigned())?;
            Ok(NewestStep { devices: winners(db, &sieve, after)?, position, last })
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
    let sql = "SELECT id, device, sensor, CASE WHEN time > received THEN received ELSE time END,
                   received
               FROM readings WHERE id > ? AND id <= ? ORDER BY id LIMIT ?";
    let mut sieve = Sieve::default();
    for _ in 0..PAGES_IN_A_STEP {
        let page = db.all(sql, (after, last, PAGE), |row| row.unpack())?;
        for &(id, device, sensor, time, received) in &page {
            if let Some(contenders) = sieve.admit(db, device, sensor)? {
                contenders.enter(id, time, received);
            }
            after = id;
        }
        if page.len() < PAGE {
            return Ok((sieve, last));
        }
        if sieve.sensors.len() >= SENSORS_IN_A_STEP {
            break;
        }
    }
    Ok((sieve, after))
}

fn winners(db: &Db, sieve: &Sieve, after: i64) -> SqlResult<BTreeSet<String>> {
    const AT_ONCE: usize = 64;
    let sql = format!("{WINNERS} ({}?)", "?, ".repeat(AT_ONCE - 1));
    let mut names = BTreeSet::new();
    for some in Vec::from_iter(sieve.devices.keys().map(|device| device.0)).chunks(AT_ONCE) {
        // No device has the row 0.
        let mut params = [0; 1 + AT_ONCE];
        params[0] = after;
        params[1..][..some.len()].copy_from_slice(some);
        names.extend(db.all(&sql, params, |row| Ok(row.get(0).ok()))?.into_iter().flatten());
    }
    Ok(names)
}

#[derive(Default)]
struct Sieve {
    sensors: HashMap<(DeviceRow, i64), Contenders>,
    devices: HashMap<DeviceRow, Allowance>,
}

#[derive(Default)]
struct Allowance {
    admitted: usize,
    /// Once it has named more sensors than it may have: those that it has.
    kept: Option<HashSet<i64>>,
}

impl Sieve {
    fn admit(
        &mut self,
        db: &Db,
        device: DeviceRow,
        sensor: i64,
    ) -> SqlResult<Option<&mut Contenders>> {
        let vacancy = match self.sensors.entry((device, sensor)) {
            Entry::Occupied(entry) => return Ok(Some(entry.into_mut())),
            Entry::Vacant(vacancy) => vacancy,
        };
        let allowance = self.devices.entry(device).or_default();
        allowance.admitted += 1;
        if allowance.admitted == MAX_SENSORS + 1 {
            let sql = "SELECT (SELECT id FROM sensors WHERE name = n.name AND unit = n.unit)
                       FROM newest n WHERE device = ?";
            let kept: Vec<Option<i64>> = db.all(sql, [device], |row| row.get(0))?;
            allowance.kept = Some(kept.into_iter().flatten().collect());
        }
        let is_admitted = allowance.kept.as_ref().is_none_or(|kept| kept.contains(&sensor));
        Ok(is_admitted.then(|| vacancy.insert(Contenders::default())))
    }

    /// In the order stored.
    fn ids(&self) -> BTreeSet<i64> {
        let ids = |it: &Contenders| [it.first, it.latest.map(|(id, _)| id), it.untimed, it.winner];
        self.sensors.values().flat_map(ids).flatten().collect()
    }
}

/// Those readings of one sensor that [`UPDATE`] has to see.
#[derive(Default)]
struct Contenders {
    /// Decides which sensors a device has named first.
    first: Option<i64>,
    /// The one with the latest time, and that time.
    latest: Option<(i64, i64)>,
    /// The last one without a time, which wins whatever came before.
    untimed: Option<i64>,
    /// The one that wins among these.
    winner: Option<i64>,
}

impl Contenders {
    fn enter(&mut self, id: i64, time: Option<i64>, received: i64) {
        self.first.get_or_insert(id);
        match (time, self.latest) {
            (None, _) => self.untimed = Some(id),
            (Some(time), Some((_, latest))) if time < latest && received >= latest => {
                if time < latest.saturating_sub(DELAY_MILLIS) {
                    return;
                }
            }
            (Some(time), _) => self.latest = Some((id, time)),
        }
        self.winner = Some(id);
    }
}
