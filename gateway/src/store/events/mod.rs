//! The event log. An event is committed together with what it tells of.

mod pages;
mod retention;

use serde_json::Value as Json;

pub(super) use self::retention::footprint;
use super::Store;
use super::sql::{Db, SqlResult};
use crate::core::job::DeviceRow;
use crate::{EventKind, Result, Timestamp};

/// A device that can cause events of some kind at will gets this many of them in an hour.
const RATION: u32 = 50;
/// Among this many of its events there is a ration of each such kind.
const RECENT: u32 = 8 * RATION;
const HOUR_MILLIS: i64 = 3_600_000;
/// About the bytes that SQLite takes for an event beside its texts, its index entry included.
const WEIGHT: usize = 52;

const APPEND: &str = "
    INSERT INTO event_log (id, time, kind, device, actor, detail, data, service_millis, weight_so_far)
    VALUES ((SELECT coalesce(max(id), 0) + 1 FROM event_log), ?, ?, ?, ?, ?, ?,
        (SELECT coalesce(max(millis), 0) FROM service),
        coalesce((SELECT weight_so_far FROM event_log ORDER BY id DESC LIMIT 1), 0) + ?)";

/// An event on its way into the log.
#[must_use]
pub(super) struct Entry {
    kind: EventKind,
    device: Option<DeviceRow>,
    detail: String,
    data: String,
}

impl Entry {
    pub(super) fn new(kind: EventKind, detail: impl Into<String>) -> Self {
        Self { kind, device: None, detail: detail.into(), data: "{}".into() }
    }

    pub(super) fn of(self, device: impl Into<Option<DeviceRow>>) -> Self {
        Self { device: device.into(), ..self }
    }

    /// `data` is an object of single values.
    pub(super) fn with(self, data: Json) -> Self {
        Self { data: data.to_string(), ..self }
    }

    /// Logs what the caller has done.
    pub(super) fn done(self, db: &Db, now: Timestamp) {
        self.append(db, Some(&db.caller.actor), now.unix_millis());
    }

    /// Logs what nobody has done.
    pub(super) fn happened(self, db: &Db, now: i64) {
        self.append(db, None, now);
    }

    /// Logs what a device has caused, and returns true, unless it has had its ration.
    pub(super) fn rationed(self, db: &Db, now: i64) -> SqlResult<bool> {
        let sql = "SELECT count(*) FROM (
                       SELECT kind, time FROM event_log WHERE device = ? ORDER BY id DESC LIMIT ?
                   ) AS recent WHERE kind = ? AND time BETWEEN ? AND ?";
        let hour_ago = now.saturating_sub(HOUR_MILLIS);
        let had: u32 = db.value(sql, (self.device, RECENT, self.kind.name(), hour_ago, now))?;
        // SECURITY: No device can push the others' events out of the log.
        if had >= RATION {
            return Ok(false);
        }
        self.happened(db, now);
        Ok(true)
    }

    fn append(self, db: &Db, actor: Option<&str>, now: i64) {
        let (Self { device, detail, data, .. }, kind) = (&self, self.kind.name());
        let weight = WEIGHT + kind.len() + actor.map_or(0, str::len) + detail.len() + data.len();
        db.run_last(APPEND, (now, kind, device, actor, detail, data, weight));
    }
}

impl Store {
    /// Logs a change that was made outside the store. If that fails, the change still stands.
    pub(crate) fn log_change(&mut self, kind: EventKind, detail: &str, data: Json, now: Timestamp) {
        let logged: Result<()> = self.write(|db| {
            Entry::new(kind, detail).with(data).done(db, now);
            Ok(())
        });
        if let Err(cause) = logged {
            tracing::warn!("the event log lacks `{kind}`: {cause}");
        }
    }
}

/// The id of the last event ever logged, or 0.
pub(super) fn last_id(db: &Db) -> SqlResult<i64> {
    db.value("SELECT coalesce(max(id), 0) FROM event_log", ())
}
