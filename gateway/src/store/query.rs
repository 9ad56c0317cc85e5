//! Reading the readings back, a block at a time.

use fyber_proto::StreamId;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row, named_params};

use super::readings::{BLOCK_BITS, last_id};
use super::{Sql, SqlResult, Store, registry, timestamp, timestamp_if_any};
use crate::{Page, ReadingQuery, Result, StoredReading, Timestamp, Value};

const MAX_PAGE: usize = 100_000;

impl Store {
    pub(crate) fn readings(&self, query: &ReadingQuery) -> Result<Page> {
        let limit = query.limit.clamp(1, MAX_PAGE);
        let since = query.since.map_or(i64::MIN, Timestamp::unix_millis);
        let until = query.until.map_or(i64::MAX, Timestamp::unix_millis);
        let after = query.after.min(1 << 62).cast_signed();
        self.read(|db| {
            let device = query.device.as_deref().map(|name| registry::row(db, name)).transpose()?;
            let last = last_id(db)?;
            let (low, high, order, end) = match query.newest_first {
                false => (after + 1, last, "ASC", last.max(after)),
                true => (1, if after == 0 { last } else { after - 1 }, "DESC", 1),
            };
            let mut select_blocks = db.prepare_cached(&format!(
                "SELECT id FROM blocks WHERE id BETWEEN ? AND ? AND latest >= ? AND earliest < ?
                 ORDER BY id {order}"
            ))?;
            let mut select = db.prepare_cached(&select_in_block(device.is_some(), order))?;

            let mut readings = Vec::new();
            let range = (low >> BLOCK_BITS, high >> BLOCK_BITS, since, until);
            for block in select_blocks.query_map(range, |row| row.get::<_, i64>(0))? {
                let start = block? << BLOCK_BITS;
                let filter = named_params! {
                    ":low": low.max(start),
                    ":high": high.min(start + (1 << BLOCK_BITS) - 1),
                    ":device": device,
                    ":name": query.name,
                    ":since": since,
                    ":until": until,
                };
                for reading in select.query_map(filter, read)? {
                    let reading = reading?;
                    let cursor = reading.id;
                    readings.push(reading);
                    if readings.len() == limit {
                        return Ok(Page { readings, cursor, more: true });
                    }
                }
            }
            Ok(Page { readings, cursor: end.cast_unsigned(), more: false })
        })
    }

    pub(crate) fn cursor(&self, name: &str) -> Result<u64> {
        let sql = "SELECT position FROM cursors WHERE name = ?";
        Ok(self.db.first(sql, [name], |row| row.get(0))?.unwrap_or(0))
    }

    pub(crate) fn save_cursor(&mut self, name: &str, position: u64) -> Result<()> {
        self.write(|db| Ok(save_cursor(db, name, position)?))
    }
}

pub(super) fn save_cursor(db: &Connection, name: &str, position: u64) -> SqlResult<()> {
    let sql = "INSERT INTO cursors (name, position) VALUES (?1, ?2)
               ON CONFLICT (name) DO UPDATE SET position = ?2";
    db.run(sql, (name, position)).map(drop)
}

pub(super) fn select_in_block(one_device: bool, order: &str) -> String {
    let (index, device) = match one_device {
        true => (
            "INDEXED BY readings_by_block_and_device",
            "r.id >> 13 = :low >> 13 AND r.device = :device",
        ),
        false => ("NOT INDEXED", ":device IS NULL"),
    };
    format!(
        "SELECT r.id, d.name, s.name, nullif(s.unit, ''), r.value, r.is_boolean, r.time,
             r.received, r.stream, r.number
         FROM readings r {index}
         CROSS JOIN sensors s ON s.id = r.sensor CROSS JOIN devices d ON d.id = r.device
         WHERE {device} AND r.id BETWEEN :low AND :high AND (:name IS NULL OR s.name = :name)
             AND coalesce(r.time, r.received) >= :since AND coalesce(r.time, r.received) < :until
         ORDER BY r.id {order}"
    )
}

fn read(row: &Row<'_>) -> SqlResult<StoredReading> {
    Ok(StoredReading {
        id: row.get(0)?,
        device: row.get(1)?,
        name: row.get(2)?,
        unit: row.get(3)?,
        value: value(row, 4)?,
        time: timestamp_if_any(row, 6)?,
        received: timestamp(row, 7)?,
        stream: StreamId(row.get::<_, i64>(8)?.to_be_bytes()),
        number: row.get(9)?,
    })
}

/// The value in `column`, which `is_boolean` follows.
pub(super) fn value(row: &Row<'_>, column: usize) -> SqlResult<Value> {
    Ok(match row.get_ref(column)? {
        ValueRef::Integer(truth) if row.get(column + 1)? => Value::Boolean(truth != 0),
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Float(number),
        _ => Value::Text(row.get(column)?),
    })
}
