//! Reading the readings back, a block at a time.

use fyber_proto::StreamId;

use super::damaged::{self, Lenient};
use super::readings::{BLOCK_BITS, last_id};
use super::sql::{Conditions, Db, Fault, Row, SqlResult};
use super::{Store, registry};
use crate::{Page, ReadingQuery, Result, StoredReading, Tag, Timestamp, Value};

const MAX_PAGE: usize = 100_000;
const BLOCKS_AT_ONCE: usize = 256;
/// The readings of a tag with more devices are found more quickly by reading each block whole.
const MOST_LOOKED_UP: usize = 512;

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
            let select_blocks = format!(
                "SELECT id FROM blocks WHERE id BETWEEN ? AND ? AND latest >= ? AND earliest < ?
                 ORDER BY id {order} LIMIT {BLOCKS_AT_ONCE}"
            );
            let rare = rare_tag(db, query.tags.iter().chain(&db.caller.within))?;
            let mut filter = Conditions::after((low, high, limit, &query.name, since, until))
                .and_if("r.device = ?", device)
                .tagged(db, "r.device", &query.tags)?;
            if let Some(tag) = rare {
                let sql = "r.device IN (SELECT device FROM tags WHERE key = ? AND value = ?)";
                filter = filter.and(sql, [tag.key(), tag.value()]);
            }
            let select = select_in_block(db, device.is_some() || rare.is_some(), order, &filter);

            let (mut readings, mut room) = (Vec::new(), limit);
            let (mut first_block, mut last_block) = (low >> BLOCK_BITS, high >> BLOCK_BITS);
            while low <= high && first_block <= last_block {
                let range = (first_block, last_block, since, until);
                let blocks: Vec<i64> = db.all(&select_blocks, range, |row| row.get(0))?;
                for block in &blocks {
                    let start = block << BLOCK_BITS;
                    let (low, high) = (low.max(start), high.min(start + (1 << BLOCK_BITS) - 1));
                    filter.rebind((low, high, room));
                    let found = db.all(&select, &filter, |row| {
                        let id: u64 = row.get(0)?;
                        readings.extend(damaged::skip(read(db, row), || format!("reading {id}")));
                        Ok(id)
                    })?;
                    room = room.saturating_sub(found.len());
                    if let (0, Some(&cursor)) = (room, found.last()) {
                        return Ok(Page { readings, cursor, more: true });
                    }
                    // Readings never change, and those that arrive meanwhile are beyond `last`.
                    db.renew_snapshot()?;
                }
                match blocks.get(BLOCKS_AT_ONCE - 1) {
                    Some(block) if query.newest_first => last_block = block - 1,
                    Some(block) => first_block = block + 1,
                    None => break,
                }
            }
            // The last id would tell a limited caller how busy the other devices are.
            let cursor = match db.caller.within {
                Some(_) => readings.last().map_or(query.after, |reading| reading.id),
                None => end.cast_unsigned(),
            };
            Ok(Page { readings, cursor, more: false })
        })
    }
}

/// One of `tags` that few devices have.
fn rare_tag<'a>(db: &Db, tags: impl Iterator<Item = &'a Tag>) -> SqlResult<Option<&'a Tag>> {
    let sql =
        "SELECT count(*) FROM (SELECT 1 FROM tags WHERE key = ? AND value = ? LIMIT ?) AS few";
    for tag in tags {
        if db.value::<usize>(sql, (tag.key(), tag.value(), MOST_LOOKED_UP))? < MOST_LOOKED_UP {
            return Ok(Some(tag));
        }
    }
    Ok(None)
}

pub(super) fn select_in_block(
    db: &Db,
    by_device: bool,
    order: &str,
    filter: &Conditions,
) -> String {
    let index = db.index_hint(by_device.then_some("readings_by_block_and_device"));
    let block = if by_device { "r.id >> 13 = CAST(?1 AS BIGINT) >> 13 AND" } else { "" };
    // Subqueries, since a planner might begin a join at the wrong end.
    format!(
        "SELECT r.id, (SELECT name FROM devices WHERE id = r.device),
             (SELECT name FROM sensors WHERE id = r.sensor),
             (SELECT nullif(unit, '') FROM sensors WHERE id = r.sensor),
             r.time, r.received, r.stream, r.number, {VALUE_COLUMNS}, r.device, r.sensor
         FROM readings r {index}
         WHERE {block} r.id BETWEEN ?1 AND ?2 {filter}
             AND (CAST(?4 AS TEXT) IS NULL OR (SELECT name FROM sensors WHERE id = r.sensor) = ?4)
             AND coalesce(r.time, r.received) >= ?5 AND coalesce(r.time, r.received) < ?6
         ORDER BY r.id {order} LIMIT ?3"
    )
}

/// A damaged name must not take all its readings with it, so another stands in.
fn read(db: &Db, row: &dyn Row) -> SqlResult<StoredReading> {
    let (device, sensor): (i64, i64) = (row.get(12)?, row.get(13)?);
    let names = Lenient { row, subject: || format!("a reading of sensor {sensor}") };
    let folded_name = |_| db.value("SELECT folded_name FROM devices WHERE id = ?", [device]);
    Ok(StoredReading {
        id: row.get(0)?,
        device: row.get(1).or_else(folded_name)?,
        name: row.get(2).unwrap_or_else(|_| names.get_or(2, format!("lost-{sensor}"))),
        unit: names.get(3),
        time: row.get(4)?,
        received: row.get(5)?,
        stream: StreamId(row.get::<i64>(6)?.to_be_bytes()),
        number: row.get(7)?,
        value: value(row, 8)?,
    })
}

pub(super) const VALUE_COLUMNS: &str = "integer_value, float_value, boolean_value, text_value";

/// The value in the [`VALUE_COLUMNS`], which begin at `column`.
pub(super) fn value(row: &dyn Row, column: usize) -> SqlResult<Value> {
    (Option::map(row.get(column)?, Value::Integer))
        .or(Option::map(row.get(column + 1)?, Value::Float))
        .or(Option::map(row.get(column + 2)?, Value::Boolean))
        .or(Option::map(row.get(column + 3)?, Value::Text))
        .ok_or_else(|| Fault::Row.because("a reading has no value"))
}
