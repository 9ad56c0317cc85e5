//! Storing each reading once.

use super::activity::{Activity, Stream};
use super::history::{self, Event};
use super::sensors::SensorIds;
use super::sql::{Cell, Db, Insert, SqlResult, ToCell};
use super::turn::Turn;
use crate::Value;
use crate::core::job::{Batch, DeviceRow, NewReading};

/// A reading's block is its id without these bits. The schema's index says the same.
pub(super) const BLOCK_BITS: u32 = 13;
pub(super) const BLOCK: i64 = 1 << BLOCK_BITS;
/// Bounds the memory for one transaction's cells.
const ROWS_AT_ONCE: usize = 4096;

/// A closed stream is forgotten after a day. The clock may jump either way, so a device's newest
/// few are kept whatever it says, and no more than a fixed number.
const STREAM_MILLIS: i64 = 86_400_000;
const STREAMS_ALWAYS_KEPT: i64 = 8;
pub(super) const MOST_STREAMS_KEPT: i64 = 512;
/// A closed stream that is used again counts as new, so now and then they are counted as well.
const STREAMS_BETWEEN_COUNTS: i64 = 64;

pub(super) const APPEND: Insert<'_> = Insert {
    table: "readings",
    columns: &[
        "id",
        "device",
        "sensor",
        "time",
        "received",
        "stream",
        "number",
        "integer_value",
        "float_value",
        "boolean_value",
        "text_value",
    ],
    conflict: "",
};

/// The id of the last reading ever stored, or 0.
pub(super) fn last_id(db: &Db) -> SqlResult<i64> {
    let sql = "SELECT last_reading FROM blocks ORDER BY id DESC LIMIT 1";
    Ok(db.first(sql, (), |row| row.get(0))?.unwrap_or(0))
}

/// The id of the oldest reading still held.
pub(super) fn first_id(db: &Db) -> SqlResult<Option<i64>> {
    db.value("SELECT min(id) FROM readings", ())
}

/// Gathers one transaction's new readings.
#[derive(Default)]
pub(super) struct Appender<'a>(Vec<Arrival<'a>>);

struct Arrival<'a> {
    device: DeviceRow,
    stream: i64,
    number: u64,
    received: i64,
    reading: &'a NewReading,
}

impl<'a> Appender<'a> {
    /// Takes what is new in `batch`, and returns the number that its stream expects next.
    pub(super) fn store(
        &mut self,
        db: &Db,
        activity: &mut Activity,
        batch: &'a Batch,
        now: i64,
    ) -> SqlResult<u64> {
        let (device, stream) = (batch.device, i64::from_be_bytes(batch.stream.0));
        let open = &mut activity.open;
        let mut closed_next = None;
        if open.id != Some(stream) {
            if open.id.is_some() {
                let sql = "SELECT next FROM closed_streams WHERE device = ? AND stream = ?";
                closed_next = db.first(sql, (device, stream), |row| row.get(0))?;
            }
            if closed_next.is_none() {
                close(db, device, open, now)?;
                *open = Stream { ordinal: open.ordinal + 1, id: Some(stream), next: 0 };
            }
        }

        let expected = closed_next.unwrap_or(open.next);
        let start = expected.max(batch.oldest);
        let lost = start - expected;
        if lost > 0 {
            history::record(db, device, Event::Gap, &format!("{lost} readings"), now)?;
        }
        let next = if batch.first <= start { self.append(batch, start, now) } else { start };

        match closed_next {
            Some(_) => keep_closed(db, device, &Stream { id: Some(stream), next, ..*open }, now)?,
            None => open.next = next,
        }
        activity.stored += next - start;
        activity.lost = (activity.lost + lost).min(1 << 62);
        Ok(next)
    }

    /// Takes the readings of `batch` from the number `start` on, and returns the next number.
    pub(super) fn append(&mut self, batch: &'a Batch, start: u64, received: i64) -> u64 {
        let (device, stream) = (batch.device, i64::from_be_bytes(batch.stream.0));
        let new = (batch.first..).zip(&batch.readings).filter(|&(number, _)| number >= start);
        self.0.extend(new.map(|(number, reading)| Arrival {
            device,
            stream,
            number,
            received,
            reading,
        }));
        start.max(batch.first + batch.readings.len() as u64)
    }

    /// Numbers the readings and writes them. Other gateways wait from the end of this to the
    /// commit, so it must come last. Returns how many there were.
    pub(super) fn finish(self, db: &Db, sensors: &mut SensorIds) -> SqlResult<usize> {
        if self.0.is_empty() {
            return Ok(0);
        }
        let named = self.0.iter().map(|arrival| &arrival.reading.sensor);
        let (turn, sensors) = Turn::take(db, sensors, named)?;
        let (mut last, mut sensors, mut rest) = (turn.after, sensors.into_iter(), &self.0[..]);
        let mut cells = Vec::with_capacity(rest.len().min(ROWS_AT_ONCE) * APPEND.columns.len());
        let mut spans = Vec::new();
        while !rest.is_empty() {
            let room_in_block = (1 << BLOCK_BITS) - (last + 1) as usize % (1 << BLOCK_BITS);
            let (some, others) = rest.split_at(rest.len().min(room_in_block).min(ROWS_AT_ONCE));
            let (mut earliest, mut latest) = (i64::MAX, i64::MIN);
            for (arrival, sensor) in some.iter().zip(&mut sensors) {
                let Arrival { device, stream, number, received, reading } = arrival;
                last += 1;
                cells.extend([Cell::Integer(last), device.cell(), Cell::Integer(sensor)]);
                cells.extend([reading.unix_millis.cell(), received.cell()]);
                cells.extend([stream.cell(), number.cell()]);
                cells.extend(value_cells(&reading.value));
                let time = reading.unix_millis.unwrap_or(*received);
                (earliest, latest) = (earliest.min(time), latest.max(time));
            }
            db.insert_all(&APPEND, &cells)?;
            spans.push((last >> BLOCK_BITS, last, earliest, latest));
            cells.clear();
            rest = others;
        }
        turn.wait(db)?;
        for span in spans {
            db.run(
                "INSERT INTO blocks (id, last_reading, earliest, latest) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (id) DO UPDATE SET last_reading = ?2,
                     earliest = CASE WHEN blocks.earliest < ?3 THEN blocks.earliest ELSE ?3 END,
                     latest = CASE WHEN blocks.latest > ?4 THEN blocks.latest ELSE ?4 END",
                span,
            )?;
        }
        Ok(self.0.len())
    }
}

pub(super) fn value_cells(value: &Value) -> [Cell<'_>; 4] {
    use Cell::Null;
    match value {
        Value::Integer(number) => [number.cell(), Null, Null, Null],
        Value::Float(number) => [Null, number.cell(), Null, Null],
        Value::Boolean(truth) => [Null, Null, truth.cell(), Null],
        Value::Text(text) => [Null, Null, Null, text.cell()],
    }
}

fn close(db: &Db, device: DeviceRow, open: &Stream, now: i64) -> SqlResult<()> {
    if open.id.is_none() {
        return Ok(());
    }
    keep_closed(db, device, open, now)?;
    if open.ordinal % STREAMS_BETWEEN_COUNTS == 0 {
        db.run(
            "DELETE FROM closed_streams WHERE device = ?1 AND stream NOT IN (
                 SELECT stream FROM closed_streams WHERE device = ?1
                 ORDER BY ordinal DESC, stream = ?2 DESC, used DESC LIMIT ?3)",
            (device, open.id, MOST_STREAMS_KEPT),
        )?;
    }
    db.run(
        "DELETE FROM closed_streams
         WHERE device = ? AND (used < ? AND ordinal <= ? OR ordinal <= ?)",
        (
            device,
            now.saturating_sub(STREAM_MILLIS),
            open.ordinal - STREAMS_ALWAYS_KEPT,
            open.ordinal - MOST_STREAMS_KEPT,
        ),
    )
}

fn keep_closed(db: &Db, device: DeviceRow, stream: &Stream, now: i64) -> SqlResult<()> {
    db.run(
        "INSERT INTO closed_streams (device, stream, next, used, ordinal) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (device, stream) DO UPDATE SET next = ?3, used = ?4, ordinal = ?5",
        (device, stream.id, stream.next, now, stream.ordinal),
    )
}
