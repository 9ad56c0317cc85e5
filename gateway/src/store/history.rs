//! The recent history of each device's link, and the warnings that come of it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde_json::json;

use super::damaged::Lenient;
use super::devices::Boots;
use super::events::Entry;
use super::sql::{Db, Insert, SqlResult, ToCell, missing_row};
use crate::core::job::{Device, DeviceRow, NoteReset};
use crate::{EventKind, LinkEvent};

/// Of handshakes, and as many again of all else, so that routine crowds out nothing.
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
    Reset,
    Update,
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
            Self::Reset => "reset",
            Self::Update => "update",
        }
    }
}

pub(super) fn record(
    db: &Db,
    row: DeviceRow,
    event: Event,
    detail: &str,
    now: i64,
) -> SqlResult<()> {
    db.run(
        "INSERT INTO events (device, number, time, kind, detail)
         VALUES (?1, (SELECT coalesce(max(number), 0) + 1 FROM events WHERE device = ?1), ?2, ?3, ?4)",
        (row, now, event.name(), detail),
    )?;
    db.run(
        "DELETE FROM events WHERE device = ?1 AND number = (
             SELECT number FROM events
             WHERE device = ?1 AND (kind IN ('full', 'resume', 'rekey')) = ?2
             ORDER BY number DESC LIMIT 1 OFFSET ?3)",
        (row, matches!(event, Event::Full | Event::Resume | Event::Rekey), EVENTS_KEPT),
    )
}

/// A transaction's handshakes, which are recorded together: after a restart they are most of its work.
#[derive(Default)]
pub(super) struct Handshakes(BTreeMap<DeviceRow, (Event, String, i64)>);

impl Handshakes {
    /// The device must have no other among them.
    pub(super) fn add(&mut self, row: DeviceRow, event: Event, detail: String, now: i64) {
        self.0.insert(row, (event, detail, now));
    }

    /// Before anything else is done for a device, so that its history stays in order.
    pub(super) fn save_if_any_of(&mut self, db: &Db, row: DeviceRow) -> SqlResult<()> {
        self.0
            .remove(&row)
            .map_or(Ok(()), |(event, detail, now)| record(db, row, event, &detail, now))
    }

    pub(super) fn save(self, db: &Db) -> SqlResult<()> {
        let sql = "SELECT id, (SELECT coalesce(max(number), 0) + 1 FROM events WHERE device = d.id)
                   FROM devices d WHERE id IN (..)";
        let rows = Vec::from_iter(self.0.keys());
        let numbers = db.among(sql, (), &rows, |row| row.unpack::<(DeviceRow, i64)>())?;
        let (mut cells, mut crowded) = (Vec::new(), Vec::<&DeviceRow>::new());
        for (row, number) in &numbers {
            let (event, detail, now) = self.0.get(row).ok_or_else(missing_row)?;
            cells.extend([
                row.cell(),
                number.cell(),
                now.cell(),
                event.name().cell(),
                detail.cell(),
            ]);
            crowded.extend((*number > EVENTS_KEPT).then_some(row));
        }
        let columns = &["device", "number", "time", "kind", "detail"];
        db.insert_all(&Insert { table: "events", columns, conflict: "" }, &cells)?;
        let sql = "DELETE FROM events WHERE (device, number) IN (
                       SELECT id, (SELECT number FROM events
                           WHERE device = d.id AND kind IN ('full', 'resume', 'rekey')
                           ORDER BY number DESC LIMIT 1 OFFSET ?1)
                       FROM devices d WHERE id IN (..))";
        db.among(sql, [EVENTS_KEPT], &crowded, |_| Ok(())).map(drop)
    }
}

pub(super) fn events(db: &Db, row: DeviceRow) -> SqlResult<Vec<LinkEvent>> {
    db.all("SELECT time, kind, detail FROM events WHERE device = ? ORDER BY number", [row], |row| {
        let row = Lenient { row, subject: || "an event".into() };
        Ok(LinkEvent { time: row.get(0), kind: row.get(1), detail: row.get(2) })
    })
}

pub(super) fn note_failure(db: &Db, row: DeviceRow, cause: &str, now: i64) -> SqlResult<()> {
    db.run("UPDATE devices SET failure_time = ?, failure = ? WHERE id = ?", (now, cause, row))?;
    let repeats = |last: &LinkEvent| {
        last.detail == cause && last.time.unix_millis().abs_diff(now) < REPEAT_MILLIS
    };
    if events(db, row)?.last().is_some_and(repeats) {
        return Ok(());
    }
    record(db, row, Event::Failure, cause, now)
}

pub(super) fn note_reset(db: &Db, reset: &NoteReset, now: i64) -> SqlResult<()> {
    let &NoteReset { device, boot, cause } = reset;
    let addresses: Vec<_> = cause.addresses().iter().map(|at| format!("{at:#x}")).collect();
    let changed = db.change(
        "INSERT INTO resets (device, time, boot, cause, addresses) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (device) DO UPDATE SET time = ?2, boot = ?3, cause = ?4, addresses = ?5
         WHERE resets.boot != ?3 OR resets.cause != ?4",
        (device, now, boot, cause.name(), &addresses.join(" ")),
    )?;
    if changed == 0 {
        return Ok(());
    }
    let detail = format!("boot {boot}: {cause}");
    let data = json!({ "boot": boot, "cause": cause.name(), "addresses": addresses.join(" ") });
    Entry::new(EventKind::Reset, &detail).of(device).with(data).rationed(db, now)?;
    record(db, device, Event::Reset, &detail, now)
}

/// One node's boot count only rises, and it draws one number at each boot.
pub(super) fn note_boot(
    db: &Db,
    handshakes: &mut Handshakes,
    device: &Device,
    Boots { last, warned }: Boots,
    address: SocketAddr,
    (count, nonce): (u32, u16),
    now: i64,
) -> SqlResult<()> {
    let row = device.row;
    if last == Some((count, nonce)) {
        return Ok(());
    }
    db.run("UPDATE devices SET boot_count = ?, boot_nonce = ? WHERE id = ?", (count, nonce, row))?;

    let Some((last_count, _)) = last.filter(|&(last, _)| last >= count) else { return Ok(()) };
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
    let data = json!({ "address": address });
    Entry::new(EventKind::CloneWarning, &detail).of(row).with(data).happened(db, now);
    handshakes.save_if_any_of(db, row)?;
    record(db, row, Event::Clone, &detail, now)
}
