//! Finding what no job tells of: devices that fall silent or come back, and commands that expire.
//!
//! It goes round the fleet a slice at a time, so storing a reading pays nothing for it.

use serde_json::json;

use super::Store;
use super::activity::{self, Tail};
use super::events::Entry;
use super::sql::{Db, SqlResult};
use crate::core::job::DeviceRow;
use crate::{EventKind, Result, Timestamp};

const PERIOD_MILLIS: u64 = 1000;
const DEVICES_IN_A_SLICE: i64 = 4096;
const CHANGES_AT_ONCE: usize = 256;

/// Where this process has come to. Losing it is safe.
#[derive(Default)]
pub(super) struct Survey {
    after: i64,
    /// When the last step ended its slice.
    rests_since: Option<i64>,
}

#[derive(PartialEq)]
struct Finding {
    device: DeviceRow,
    last_seen: i64,
    /// When it had last been seen as it fell overdue, if it is now back.
    silent_since: Option<i64>,
}

impl Store {
    pub(super) fn survey(&mut self) -> Result<()> {
        let Some((now, listening_since)) = self.watch.times() else { return Ok(()) };
        if self.survey.rests_since.is_some_and(|since| since.abs_diff(now) < PERIOD_MILLIS) {
            return Ok(());
        }
        self.survey.rests_since = Some(now);
        let closed = self.close_late_commands(Timestamp::from_unix_millis(now), CHANGES_AT_ONCE)?;

        let slice = (self.survey.after, self.survey.after + DEVICES_IN_A_SLICE);
        let known_until = Tail::complete_until(&self.db, now)?;
        let found = find(&self.db, slice, known_until, listening_since)?;
        self.survey.after = match found.get(CHANGES_AT_ONCE - 1) {
            Some(last) => last.device.0,
            None => {
                let sql = "SELECT coalesce(min(id) - 1, 0) FROM devices WHERE id > ?";
                self.db.value(sql, [slice.1])?
            }
        };
        if !found.is_empty() {
            self.write(|db| {
                activity::lock(db, found.iter().map(|it| it.device))?;
                // A node or another gateway may have been faster.
                let still = find(db, slice, known_until, listening_since)?;
                Ok(still
                    .iter()
                    .filter(|it| found.contains(it))
                    .try_for_each(|it| log(db, it, now))?)
            })?;
        }
        if closed.max(found.len()) == CHANGES_AT_ONCE {
            self.survey.rests_since = None;
        }
        Ok(())
    }
}

/// Silence counts only from `listening_since`, or each outage of the gateway would fill the log.
fn find(db: &Db, slice: (i64, i64), now: i64, listening_since: i64) -> SqlResult<Vec<Finding>> {
    let sql = "
        SELECT d.id, a.last_seen, o.last_seen
        FROM devices d JOIN activity a ON a.device = d.id LEFT JOIN overdue o ON o.device = d.id
        WHERE d.id > ?1 AND d.id <= ?2 AND a.last_seen IS NOT NULL AND CASE
            WHEN o.device IS NOT NULL THEN a.last_seen != o.last_seen
            ELSE d.revoked IS NULL AND d.suspended IS NULL AND d.interval_seconds * 1250 + 2000
                < ?3 - CASE WHEN a.last_seen > ?4 THEN a.last_seen ELSE ?4 END
        END
        ORDER BY d.id LIMIT ?5";
    db.all(sql, (slice.0, slice.1, now, listening_since, CHANGES_AT_ONCE), |row| {
        let (device, last_seen, silent_since) = row.unpack()?;
        Ok(Finding { device, last_seen, silent_since })
    })
}

fn log(db: &Db, &Finding { device, last_seen, silent_since }: &Finding, now: i64) -> SqlResult<()> {
    let since = Timestamp::from_unix_millis(silent_since.unwrap_or(last_seen));
    let entry = |kind, detail| Entry::new(kind, detail).of(device).with(json!({ "since": since }));
    if silent_since.is_some() {
        entry(EventKind::Back, format!("it had been silent since {since}")).happened(db, now);
        db.run("DELETE FROM overdue WHERE device = ?", [device])?;
    } else if entry(EventKind::Overdue, format!("silent since {since}")).rationed(db, now)? {
        db.run("INSERT INTO overdue (device, last_seen) VALUES (?, ?)", (device, last_seen))?;
    }
    Ok(())
}
