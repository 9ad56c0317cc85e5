//! Storing each reading once.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection};

use super::history::{self, Event};
use super::{Sql, SqlResult};
use crate::Value;
use crate::core::job::{Batch, DeviceRow, NewReading, Sensor};

/// A reading's block is its id without these bits. The schema's index says the same.
pub(super) const BLOCK_BITS: u32 = 13;
const SENSORS_CACHED: usize = 1 << 16;

/// A closed stream is forgotten after a day. The clock may jump either way, so a device's newest
/// few are kept whatever it says, and no more than a fixed number.
const STREAM_MILLIS: i64 = 86_400_000;
const STREAMS_ALWAYS_KEPT: i64 = 8;
const MOST_STREAMS_KEPT: i64 = 512;

/// Rows of the `sensors` table. Cleared after a rollback, which may have undone some.
pub(super) type SensorIds = HashMap<Arc<Sensor>, i64>;

/// The id of the last reading ever stored, or 0.
pub(super) fn last_id(db: &Connection) -> SqlResult<i64> {
    let sql = "SELECT last_reading FROM blocks ORDER BY id DESC LIMIT 1";
    Ok(db.first(sql, (), |row| row.get(0))?.unwrap_or(0))
}

/// The id of the oldest reading still held.
pub(super) fn first_id(db: &Connection) -> SqlResult<Option<i64>> {
    db.value("SELECT min(id) FROM readings", ())
}

/// Appends readings within one transaction.
pub(super) struct Appender<'a> {
    db: &'a Connection,
    sensors: &'a mut SensorIds,
    select_activity: CachedStatement<'a>,
    update_activity: CachedStatement<'a>,
    insert: CachedStatement<'a>,
    last_id: i64,
    /// The earliest and latest times that `blocks` does not know of yet.
    span: Option<(i64, i64)>,
    appended: bool,
}

/// How far a stream has come. The ordinal counts the streams that its device has begun.
struct Stream {
    ordinal: i64,
    id: Option<i64>,
    next: u64,
}

impl<'a> Appender<'a> {
    pub(super) fn new(db: &'a Connection, sensors: &'a mut SensorIds) -> SqlResult<Self> {
        Ok(Self {
            db,
            sensors,
            select_activity: db
                .prepare_cached("SELECT streams, stream, next FROM activity WHERE device = ?")?,
            update_activity: db.prepare_cached(
                "UPDATE activity SET last_seen = ?, address = ?, stored = stored + ?,
                     lost = min(lost + ?, 1 << 62), streams = ?, stream = ?, next = ?
                 WHERE device = ?",
            )?,
            insert: db.prepare_cached(
                "INSERT INTO readings
                     (id, device, sensor, value, is_boolean, time, received, stream, number)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?,
            last_id: last_id(db)?,
            span: None,
            appended: false,
        })
    }

    /// Stores what is new in `batch`, and returns the number that its stream expects next.
    pub(super) fn store(&mut self, batch: &Batch, now: i64) -> SqlResult<u64> {
        let (db, device, stream) = (self.db, batch.device, i64::from_be_bytes(batch.stream.0));
        let (ordinal, id, next) = self.select_activity.query_row([device], |row| row.try_into())?;
        let mut open = Stream { ordinal, id, next };
        let mut closed_next = None;
        if open.id != Some(stream) {
            let sql = "SELECT next FROM closed_streams WHERE device = ? AND stream = ?";
            closed_next = db.first(sql, (device, stream), |row| row.get(0))?;
            if closed_next.is_none() {
                close(db, device, &open, now)?;
                open = Stream { ordinal: ordinal + 1, id: Some(stream), next: 0 };
            }
        }

        let expected = closed_next.unwrap_or(open.next);
        let start = expected.max(batch.oldest);
        let lost = start - expected;
        if lost > 0 {
            history::record(db, device, Event::Gap, &format!("{lost} readings"), now)?;
        }
        let mut next = start;
        if batch.first <= start {
            for (number, reading) in (batch.first..).zip(&batch.readings) {
                if number >= start {
                    self.append(device, stream, number, reading, now)?;
                    next = number + 1;
                }
            }
        }

        match closed_next {
            Some(_) => keep_closed(db, device, &Stream { id: Some(stream), next, ..open }, now)?,
            None => open.next = next,
        }
        let (address, stored) = (batch.address.to_string(), next - start);
        let activity = (now, address, stored, lost, open.ordinal, open.id, open.next, device);
        self.update_activity.execute(activity)?;
        Ok(next)
    }

    fn append(
        &mut self,
        device: DeviceRow,
        stream: i64,
        number: u64,
        reading: &NewReading,
        now: i64,
    ) -> SqlResult<()> {
        let id = self.last_id + 1;
        if id >> BLOCK_BITS != self.last_id >> BLOCK_BITS {
            self.update_block()?;
        }
        let sensor = self.sensor_id(&reading.sensor)?;
        let value = match reading.value {
            Value::Integer(number) => ValueRef::Integer(number),
            Value::Float(number) => ValueRef::Real(number),
            Value::Boolean(truth) => ValueRef::Integer(truth.into()),
            Value::Text(ref text) => ValueRef::Text(text.as_bytes()),
        };
        let (is_boolean, time) = (matches!(reading.value, Value::Boolean(_)), reading.unix_millis);
        self.insert.execute((id, device, sensor, value, is_boolean, time, now, stream, number))?;

        let time = time.unwrap_or(now);
        let (earliest, latest) = self.span.unwrap_or((time, time));
        self.span = Some((earliest.min(time), latest.max(time)));
        self.last_id = id;
        self.appended = true;
        Ok(())
    }

    fn sensor_id(&mut self, sensor: &Arc<Sensor>) -> SqlResult<i64> {
        if let Some(&id) = self.sensors.get(sensor) {
            return Ok(id);
        }
        let key = (&*sensor.name, &*sensor.unit);
        self.db
            .run("INSERT INTO sensors (name, unit) VALUES (?, ?) ON CONFLICT DO NOTHING", key)?;
        let id = self.db.value("SELECT id FROM sensors WHERE name = ? AND unit = ?", key)?;
        if self.sensors.len() >= SENSORS_CACHED {
            self.sensors.clear();
        }
        self.sensors.insert(sensor.clone(), id);
        Ok(id)
    }

    fn update_block(&mut self) -> SqlResult<()> {
        let Some((earliest, latest)) = self.span.take() else { return Ok(()) };
        self.db.run(
            "INSERT INTO blocks (id, last_reading, earliest, latest) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (id) DO UPDATE
             SET last_reading = ?2, earliest = min(earliest, ?3), latest = max(latest, ?4)",
            (self.last_id >> BLOCK_BITS, self.last_id, earliest, latest),
        )?;
        Ok(())
    }

    /// Must precede the commit. Returns whether any reading was appended.
    pub(super) fn finish(mut self) -> SqlResult<bool> {
        self.update_block()?;
        Ok(self.appended)
    }
}

fn close(db: &Connection, device: DeviceRow, open: &Stream, now: i64) -> SqlResult<()> {
    if open.id.is_none() {
        return Ok(());
    }
    keep_closed(db, device, open, now)?;
    db.run(
        "DELETE FROM closed_streams
         WHERE device = ? AND (used < ? AND ordinal <= ? OR ordinal <= ?)",
        (
            device,
            now.saturating_sub(STREAM_MILLIS),
            open.ordinal - STREAMS_ALWAYS_KEPT,
            open.ordinal - MOST_STREAMS_KEPT,
        ),
    )?;
    Ok(())
}

fn keep_closed(db: &Connection, device: DeviceRow, stream: &Stream, now: i64) -> SqlResult<()> {
    db.run(
        "INSERT INTO closed_streams (device, stream, next, used, ordinal) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (device, stream) DO UPDATE SET next = ?3, used = ?4, ordinal = ?5",
        (device, stream.id, stream.next, now, stream.ordinal),
    )?;
    Ok(())
}
