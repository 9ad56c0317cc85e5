//! What each device holds in the store, and which sensors are still named.
//!
//! The tally follows the readings instead of being kept as they are stored, so a commit pays nothing
//! for it. Whatever changes it holds [`Lock::Retention`].

use std::collections::BTreeMap;

use crate::core::job::DeviceRow;
use crate::store::readings::{BLOCK, first_id, last_id};
use crate::store::sql::{Cell, Db, Insert, Lock, Params, Row, SqlResult, missing_row};
use crate::store::{events, images, sensors};

/// The tables that [`Tally::recount`] fills.
pub(in crate::store) const TABLES: [&str; 3] = ["tally", "holdings", "sensor_uses"];

/// About the bytes that SQLite takes for a reading without text, its index entry included.
const READING_WEIGHT: i64 = 56;
/// The same for the sensor `s`, whose name and unit are in a table and in an index.
const NAME_WEIGHT: &str = "40 + 2 * CAST(octet_length(s.name) + octet_length(s.unit) AS BIGINT)";

const ADD_HOLDINGS: Insert<'_> = Insert {
    table: "holdings",
    columns: &["device", "weight", "oldest"],
    conflict: "ON CONFLICT (device) DO UPDATE SET weight = holdings.weight + excluded.weight",
};
const CUT_HOLDINGS: Insert<'_> = Insert {
    conflict: "ON CONFLICT (device) DO UPDATE
        SET weight = holdings.weight + excluded.weight, oldest = excluded.oldest",
    ..ADD_HOLDINGS
};
const ADD_USES: Insert<'_> = Insert {
    table: "sensor_uses",
    columns: &["sensor", "readings", "last_reading"],
    conflict: "ON CONFLICT (sensor) DO UPDATE
        SET readings = sensor_uses.readings + excluded.readings,
            last_reading = excluded.last_reading",
};
const CUT_USES: Insert<'_> = Insert {
    conflict: "ON CONFLICT (sensor) DO UPDATE
        SET readings = sensor_uses.readings + excluded.readings",
    ..ADD_USES
};

#[derive(Clone, Copy)]
pub(in crate::store) struct Tally {
    /// The id up to which readings have been counted.
    pub(super) through: i64,
    /// The id of the last reading ever stored.
    last: i64,
    readings: i64,
    pub(super) weight: i64,
    /// How many readings lie beyond. Retention has left no gaps among those.
    pub(super) uncounted: i64,
}

/// A reading, as far as retention cares.
pub(super) struct Entry {
    pub(super) id: i64,
    pub(super) device: DeviceRow,
    sensor: i64,
    pub(super) weight: i64,
}

impl Tally {
    pub(in crate::store) fn read(db: &Db) -> SqlResult<Self> {
        let sql = "SELECT last_reading, readings, weight FROM tally";
        let found = db.first(sql, (), |row| row.unpack::<(i64, _, _)>())?;
        let (through, readings, weight) = found.ok_or_else(missing_row)?;
        let last = last_id(db)?;
        let uncounted = first_id(db)?.map_or(0, |first| (last - through.max(first - 1)).max(0));
        Ok(Self { through, last, readings, weight, uncounted })
    }

    /// Counts up to a block more. If any are left `uncounted`, there were more than that.
    pub(super) fn advance(db: &Db) -> SqlResult<Self> {
        let mut tally = Self::read(db)?;
        if tally.uncounted == 0 {
            return Ok(tally);
        }
        let sql = format!(
            "SELECT id, device, sensor, {} FROM readings r WHERE id > ? ORDER BY id LIMIT {BLOCK}",
            weight_without_name()
        );
        let entries = db.all(&sql, [tally.through], Entry::read)?;
        let is_block = entries.len() as i64 == BLOCK;
        // The last ids may have been lost with their readings, in a store that was salvaged.
        let last = entries.last().map_or(0, |entry| entry.id);
        let last = if is_block { last } else { last.max(tally.last) };

        let mut holdings = BTreeMap::<DeviceRow, (i64, i64)>::new();
        let mut uses = BTreeMap::<i64, (i64, &Entry)>::new();
        for entry in &entries {
            holdings.entry(entry.device).or_insert((0, entry.id)).0 += entry.weight;
            let (count, newest) = uses.entry(entry.sensor).or_insert((0, entry));
            (*count, *newest) = (*count + 1, entry);
        }
        // The weight of a name passes to the device that has used it last.
        let sql = format!(
            "SELECT s.id, {NAME_WEIGHT}, (SELECT device FROM readings
                 WHERE id = (SELECT last_reading FROM sensor_uses WHERE sensor = s.id))
             FROM sensors s
             WHERE s.id IN (SELECT sensor FROM readings WHERE id > ? AND id <= ?)"
        );
        let names = db.all(&sql, (tally.through, last), |row| row.unpack::<(i64, i64, _)>())?;
        for (sensor, weight, bearer) in names {
            let Some((_, newest)) = uses.get(&sensor) else { continue };
            holdings.entry(newest.device).or_default().0 += weight;
            if let Some(bearer) = bearer {
                holdings.entry(bearer).or_default().0 -= weight;
            }
        }

        tally.through = last;
        tally.readings += entries.len() as i64;
        tally.weight += holdings.values().map(|(weight, _)| weight).sum::<i64>();
        tally.uncounted = if is_block { last_id(db)? - last } else { 0 };
        let holdings = holdings.into_iter().map(|(device, (weight, id))| [device.0, weight, id]);
        upsert(db, &ADD_HOLDINGS, holdings)?;
        upsert(db, &ADD_USES, uses.into_iter().map(|(sensor, (n, last))| [sensor, n, last.id]))?;
        tally.save(db)?;
        Ok(tally)
    }

    /// Counts all that is left, however long that takes.
    pub(in crate::store) fn catch_up(db: &Db) -> SqlResult<()> {
        while Self::advance(db)?.uncounted > 0 {}
        Ok(())
    }

    /// Works all the accounts out again from the other tables.
    pub(in crate::store) fn recount(db: &Db) -> SqlResult<()> {
        start_afresh(db).and_then(|()| Self::catch_up(db))
    }

    /// Takes off `entries`, which are in order and are the oldest of their devices.
    pub(super) fn subtract(&mut self, db: &Db, entries: &[Entry]) -> SqlResult<()> {
        let mut holdings = BTreeMap::<DeviceRow, (i64, i64)>::new();
        let mut uses = BTreeMap::<i64, i64>::new();
        for entry in entries {
            let (weight, oldest) = holdings.entry(entry.device).or_default();
            (*weight, *oldest) = (*weight - entry.weight, entry.id + 1);
            *uses.entry(entry.sensor).or_default() -= 1;
            self.weight -= entry.weight;
            self.readings -= 1;
        }
        let holdings = holdings.into_iter().map(|(device, (weight, id))| [device.0, weight, id]);
        upsert(db, &CUT_HOLDINGS, holdings)?;
        upsert(db, &CUT_USES, uses.into_iter().map(|(sensor, count)| [sensor, count, 0]))?;
        self.save(db)
    }

    fn save(&self, db: &Db) -> SqlResult<()> {
        let sql = "UPDATE tally SET last_reading = ?, readings = ?, weight = ?";
        db.run(sql, (self.through, self.readings, self.weight))
    }

    /// All the readings in the store.
    pub(in crate::store) fn count(&self) -> u64 {
        (self.readings + self.uncounted).max(0).cast_unsigned()
    }

    /// Changes whenever a reading is deleted, and not when one is counted.
    pub(super) fn deleted(&self) -> i64 {
        self.through - self.readings
    }

    /// The bytes that count towards `max_size`.
    pub(in crate::store) fn used(&self, db: &Db) -> SqlResult<u64> {
        let texts_and_names = (self.weight - READING_WEIGHT * self.readings).max(0);
        let used = db.used(self.count(), texts_and_names.cast_unsigned())?;
        // Images and events have their own budgets. Only SQLite's figure is of the whole database.
        Ok(match db.as_sqlite() {
            Some(_) => used.saturating_sub(images::footprint(db)? + events::footprint(db)?),
            None => used,
        })
    }

    /// About how many of those bytes are down to this much of the weight.
    pub(super) fn bytes_for(&self, db: &Db, weight: i64) -> SqlResult<u64> {
        let scale = match db.as_sqlite() {
            Some(_) => 1.0,
            None => self.used(db)? as f64 / self.weight.max(1) as f64,
        };
        Ok((weight as f64 * scale) as u64)
    }
}

impl Entry {
    pub(super) fn read(row: &dyn Row) -> SqlResult<Self> {
        row.unpack().map(|(id, device, sensor, weight)| Self { id, device, sensor, weight })
    }
}

/// The readings that `rest` selects from the table `r`. They must have been counted.
pub(super) fn entries(db: &Db, rest: &str, params: impl Params) -> SqlResult<Vec<Entry>> {
    db.all(&select_entries(rest), params, Entry::read)
}

pub(super) fn select_entries(rest: &str) -> String {
    format!(
        "SELECT id, device, sensor, {} + coalesce(
             CASE WHEN r.id = (SELECT last_reading FROM sensor_uses WHERE sensor = r.sensor)
             THEN (SELECT {NAME_WEIGHT} FROM sensors s WHERE s.id = r.sensor) END, 0)
         FROM readings r {rest}",
        weight_without_name()
    )
}

fn weight_without_name() -> String {
    format!("{READING_WEIGHT} + coalesce(CAST(octet_length(r.text_value) AS BIGINT), 0)")
}

fn upsert(db: &Db, into: &Insert<'_>, rows: impl Iterator<Item = [i64; 3]>) -> SqlResult<()> {
    db.insert_all(into, &rows.flatten().map(Cell::Integer).collect::<Vec<_>>())
}

pub(in crate::store) fn has_unused_sensors(db: &Db) -> SqlResult<bool> {
    db.value("SELECT EXISTS (SELECT 1 FROM sensor_uses WHERE readings = 0)", ())
}

/// Deletes up to a block of the sensors that no reading names.
pub(in crate::store) fn delete_unused_sensors(db: &Db) -> SqlResult<()> {
    // From here to the commit, no gateway can store a reading that names one.
    db.lock(Lock::Readings)?;
    if Tally::advance(db)?.uncounted > 0 {
        return Ok(());
    }
    let unused =
        format!("SELECT sensor FROM sensor_uses WHERE readings = 0 ORDER BY sensor LIMIT {BLOCK}");
    let last = sensors::last_id(db)?;
    if db.change(&format!("DELETE FROM sensors WHERE id IN ({unused})"), ())? > 0 {
        db.run("UPDATE tally SET sensors_epoch = sensors_epoch + 1, last_sensor = ?", [last])?;
    }
    db.run(&format!("DELETE FROM sensor_uses WHERE sensor IN ({unused})"), ())
}

/// Has everything counted again, after readings have gone by other means than retention.
pub(super) fn start_afresh(db: &Db) -> SqlResult<()> {
    db.script(
        "DELETE FROM holdings;
         DELETE FROM sensor_uses;
         INSERT INTO sensor_uses SELECT id, 0, 0 FROM sensors;
         UPDATE tally SET last_reading = 0, readings = 0, weight = 0",
    )
}
