//! The newest readings, which `activity` may not count yet.
//!
//! While the table `unsettled` has a row, a reading with a higher id may have been stored without a
//! change to its device's row. Such a reading carries on the device's open stream without a gap, so
//! it implies that change, all but the address.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::address::Address;
use crate::Timestamp;
use crate::core::job::DeviceRow;
use crate::store::damaged;
use crate::store::readings::BLOCK_BITS;
use crate::store::sql::{Db, SqlResult};

/// How far a device's open stream had come when it was seen.
#[derive(Clone, Copy)]
pub(in crate::store) struct Advance {
    pub(super) stream: i64,
    pub(super) next: u64,
    pub(super) time: i64,
}

impl Advance {
    /// Does nothing to a row that has come as far, or has gone on to another stream.
    pub(super) fn save(&self, db: &Db, device: DeviceRow, at: Option<&Address>) -> SqlResult<()> {
        db.run(
            "UPDATE activity SET stored = min(stored, 1 << 62) + (?3 - next), next = ?3, last_seen = ?4,
                 address = coalesce(?5, address)
             WHERE device = ?1 AND stream = ?2 AND next >= 0 AND next < ?3",
            (device, self.stream, self.next, self.time, at),
        )
    }
}

/// What the last reading of each device in the tail implies.
#[derive(Default)]
pub(in crate::store) struct Tail(BTreeMap<DeviceRow, Advance>);

impl Tail {
    pub(in crate::store) fn of(db: &Db, devices: RangeInclusive<i64>) -> SqlResult<Self> {
        Self::read(db, [devices])
    }

    pub(in crate::store) fn of_each(db: &Db, devices: &[DeviceRow]) -> SqlResult<Self> {
        Self::read(db, devices.iter().map(|device| device.0..=device.0))
    }

    fn read(db: &Db, ranges: impl IntoIterator<Item = RangeInclusive<i64>>) -> SqlResult<Self> {
        let mut tail = Self::default();
        let Some(after) = start(db)? else { return Ok(tail) };
        let sql = format!(
            "SELECT r.device, r.stream, r.number + 1, r.received
             FROM blocks b CROSS JOIN readings r INDEXED BY readings_by_block_and_device
                 ON r.id >> {BLOCK_BITS} = +b.id AND r.device BETWEEN ?2 AND ?3
             WHERE b.id >= ?1 >> {BLOCK_BITS} AND r.id > ?1 AND r.number < 1 << 48"
        );
        for devices in ranges {
            // The index gives each device's readings in the order stored.
            db.each(&sql, (after, devices.start(), devices.end()), |row| {
                let read = damaged::skip(row.unpack(), || "a recent reading".into());
                if let Some((device, stream, next, time)) = read {
                    tail.0.insert(device, Advance { stream, next, time });
                }
                Ok(())
            })?;
        }
        Ok(tail)
    }

    /// The time up to which `activity` has every sighting.
    pub(in crate::store) fn complete_until(db: &Db, now: i64) -> SqlResult<i64> {
        let Some(after) = start(db)? else { return Ok(now) };
        let sql = "SELECT received FROM readings WHERE id > ? ORDER BY id LIMIT 1";
        let first = db.first(sql, [after], |row| Ok(row.get(0).unwrap_or(now)))?;
        Ok(first.map_or(now, |received| now.min(received)))
    }

    /// When a device was last seen and how many readings it has had, given what its row says.
    pub(in crate::store) fn complete(
        &self,
        device: DeviceRow,
        last_seen: Option<Timestamp>,
        stored: u64,
        (stream, next): (Option<i64>, u64),
    ) -> (Option<Timestamp>, u64) {
        match self.0.get(&device).filter(|it| Some(it.stream) == stream && it.next > next) {
            Some(last) => {
                (Some(Timestamp::from_unix_millis(last.time)), stored + (last.next - next))
            }
            None => (last_seen, stored),
        }
    }
}

/// The id after which the tail begins, if there is one.
pub(super) fn start(db: &Db) -> SqlResult<Option<i64>> {
    match db.as_sqlite() {
        Some(_) => db.value("SELECT min(last_counted) FROM unsettled", ()),
        None => Ok(None),
    }
}

pub(super) fn set_start(db: &Db, start: Option<i64>) -> SqlResult<()> {
    db.run("DELETE FROM unsettled", ())?;
    start.map_or(Ok(()), |id| db.run("INSERT INTO unsettled (last_counted) VALUES (?)", [id]))
}

/// Makes `activity` count every reading. Any writer may do so at any time.
pub(in crate::store) fn settle(db: &Db) -> SqlResult<()> {
    settle_through(db, i64::MAX)
}

/// Likewise, unless it already counts those up to the id `last`.
pub(in crate::store) fn settle_through(db: &Db, last: i64) -> SqlResult<()> {
    if start(db)?.is_none_or(|after| last <= after) {
        return Ok(());
    }
    for (device, advance) in Tail::of(db, DeviceRow::ALL)?.0 {
        advance.save(db, device, None)?;
    }
    set_start(db, None)
}
