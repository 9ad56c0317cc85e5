//! What an operator is told about a device's link: sightings, events and warnings.

use std::net::SocketAddr;

use rusqlite::Connection;

use super::{Sql, SqlResult, timestamp};
use crate::LinkEvent;
use crate::core::job::{Device, DeviceRow};

const EVENTS_KEPT: i64 = 50;
/// A fault that goes on is noted again after this long, so that it crowds out nothing else.
const REPEAT_MILLIS: u64 = 3_600_000;

#[derive(Clone, Copy)]
pub(super) enum Event {
    Enrolled,
    Replaced,
    Revoked,
    Moved,
    Full,
    Resume,
    Rekey,
    Failure,
    Clone,
    Gap,
}

impl Event {
    fn name(self) -> &'static str {
        match self {
            Self::Enrolled => "enrolled",
            Self::Replaced => "replaced",
            Self::Revoked => "revoked",
            Self::Moved => "moved",
            Self::Full => "full",
            Self::Resume => "resume",
            Self::Rekey => "rekey",
            Self::Failure => "failure",
            Self::Clone => "clone",
            Self::Gap => "gap",
        }
    }
}

pub(super) fn record(
    db: &Connection,
    row: DeviceRow,
    event: Event,
    detail: &str,
    now: i64,
) -> SqlResult<()> {
    let last: Option<i64> = db.value("SELECT max(number) FROM events WHERE device = ?", [row])?;
    let number = last.unwrap_or(0) + 1;
    db.run(
        "INSERT INTO events (device, number, time, kind, detail) VALUES (?, ?, ?, ?, ?)",
        (row, number, now, event.name(), detail),
    )?;
    db.run("DELETE FROM events WHERE device = ? AND number = ?", (row, number - EVENTS_KEPT))?;
    Ok(())
}

pub(super) fn events(db: &Connection, row: DeviceRow) -> SqlResult<Vec<LinkEvent>> {
    db.all("SELECT time, kind, detail FROM events WHERE device = ? ORDER BY number", [row], |row| {
        Ok(LinkEvent { time: timestamp(row, 0)?, kind: row.get(1)?, detail: row.get(2)? })
    })
}

pub(super) fn mark_seen(
    db: &Connection,
    row: DeviceRow,
    address: SocketAddr,
    now: i64,
) -> SqlResult<()> {
    let sql = "UPDATE activity SET last_seen = ?, address = ? WHERE device = ?";
    db.run(sql, (now, address.to_string(), row)).map(drop)
}

pub(super) fn note_failure(
    db: &Connection,
    row: DeviceRow,
    cause: &str,
    now: i64,
) -> SqlResult<()> {
    db.run("UPDATE devices SET failure_time = ?, failure = ? WHERE id = ?", (now, cause, row))?;
    let repeats = |last: &LinkEvent| {
        last.detail == cause && last.time.unix_millis().abs_diff(now) < REPEAT_MILLIS
    };
    if events(db, row)?.last().is_some_and(repeats) {
        return Ok(());
    }
    record(db, row, Event::Failure, cause, now)
}

/// One node's boot count only rises, and it draws one number at each boot.
pub(super) fn note_boot(
    db: &Connection,
    device: &Device,
    address: SocketAddr,
    (count, nonce): (u32, u16),
    now: i64,
) -> SqlResult<()> {
    let row = device.row;
    let contradicted: Option<(u32, Option<i64>)> = db.first(
        "SELECT boot_count, clone_warning FROM devices
         WHERE id = ?1 AND (boot_count > ?2 OR boot_count = ?2 AND boot_nonce != ?3)",
        (row, count, nonce),
        |row| row.try_into(),
    )?;
    db.run("UPDATE devices SET boot_count = ?, boot_nonce = ? WHERE id = ?", (count, nonce, row))?;

    let Some((last_count, warned)) = contradicted else { return Ok(()) };
    if warned.is_some_and(|warned| warned.abs_diff(now) < REPEAT_MILLIS) {
        return Ok(());
    }
    tracing::warn!(
        device = &*device.name,
        %address,
        "two nodes seem to share this identity, or its flash was erased or rolled back; \
         if it was cloned, replace the device"
    );
    db.run("UPDATE devices SET clone_warning = ? WHERE id = ?", (now, row))?;
    let detail = format!("boot {count} from {address}, after another boot {last_count}");
    record(db, row, Event::Clone, &detail, now)
}
