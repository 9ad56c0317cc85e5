//! Pausing a rollout in which too many devices fail or fall silent.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Rollout, steer};
use crate::store::Store;
use crate::store::activity::Tail;
use crate::store::events::Entry;
use crate::store::sql::{Db, SqlResult};
use crate::time::millis;
use crate::{EventKind, Result, RolloutState, Timestamp};

/// How often silence is looked for. A failure is looked at straight away.
pub(super) const REVIEW_MILLIS: i64 = 30_000;
/// How long a count of waiting devices is relied on.
const COUNT_MILLIS: u64 = 5000;
const DAY_MILLIS: i64 = 86_400_000;
/// For how long after installing a device can still pause its rollout.
const WATCHED_MILLIS: i64 = 7 * DAY_MILLIS;

/// What this process knows of rollouts. Losing it is safe.
#[derive(Default)]
pub(in crate::store) struct Watch {
    pub(super) has_new_failure: bool,
    /// The wall clock as it was last told, and at the last review.
    now: i64,
    reviewed: Option<i64>,
    /// Since when devices could have been heard. An outage of the gateway is not their silence.
    listening_since: Option<i64>,
    /// For each rollout, when its waiting devices were counted, and how many they were.
    waiting: BTreeMap<String, (i64, u64)>,
}

impl Watch {
    /// The time, and since when devices could have been heard, once it has been told.
    pub(in crate::store) fn times(&self) -> Option<(i64, i64)> {
        Some((self.now, self.listening_since?))
    }

    /// About how many devices wait. Counting them for each would take quadratic time.
    pub(super) fn waiting(&mut self, db: &Db, rollout: &Rollout, now: i64) -> SqlResult<u64> {
        self.waiting.retain(|_, (counted, _)| counted.abs_diff(now) < COUNT_MILLIS);
        if let Some(&(_, count)) = self.waiting.get(&rollout.version) {
            return Ok(count);
        }
        let sql = "SELECT count(*) FROM updates WHERE version = ? AND state = 'waiting'";
        let count = db.value(sql, [&rollout.version])?;
        self.waiting.insert(rollout.version.clone(), (now, count));
        Ok(count)
    }
}

/// True of a member `u`, with its `devices` `d` and `activity` `a`, that has not been heard from
/// since the time `?1`. One that has passed its trial may sleep, so it must also have missed two
/// reports, and within a day of installing. Its silence counts from the time `heard`.
pub(super) fn is_silent(heard: &str) -> String {
    format!(
        "coalesce(CASE u.state
             WHEN 'installing' THEN {heard} < ?1
             WHEN 'installed' THEN u.epoch IS NOT NULL AND a.last_seen < u.since + {DAY_MILLIS}
                 AND {heard} < ?1 - 2000 * d.interval_seconds
         END AND d.suspended IS NULL, false)"
    )
}

impl Store {
    /// Tells the store the time by which it judges silence.
    pub(crate) fn note_time(&mut self, now: Timestamp) {
        let (now, is_serving) = (now.unix_millis(), self.outage().is_none());
        let since = self.watch.listening_since.filter(|&since| is_serving && since <= now);
        (self.watch.now, self.watch.listening_since) = (now, since.or(Some(now)));
    }

    /// Pauses the rollouts that are in trouble, unless they have just been looked at.
    pub(in crate::store) fn review_rollouts(&mut self) -> Result<()> {
        let now = self.watch.now;
        let is_due = self.watch.reviewed.is_none_or(|last| (now - last).abs() >= REVIEW_MILLIS);
        if !(is_due || self.watch.has_new_failure) {
            return Ok(());
        }
        (self.watch.reviewed, self.watch.has_new_failure) = (Some(now), false);
        let listening_since = self.watch.listening_since.unwrap_or(now);
        for rollout in Rollout::all(&self.db)?.iter().filter(|rollout| rollout.is_running()) {
            let known_until = Tail::complete_until(&self.db, now)?;
            let found = trouble(&self.db, rollout, listening_since, known_until)?;
            let Some(reason) = found else { continue };
            let version = &rollout.version;
            let has_paused = self.operate(|db| {
                // An operator or another gateway may have been faster.
                let is_same = |it: &Rollout| it.is_running() && it.epoch == rollout.epoch;
                if !Rollout::find(db, version)?.as_ref().is_some_and(is_same) {
                    return Ok(false);
                }
                steer::halt(db, version, RolloutState::Paused, Some(&reason))?;
                let data = json!({ "version": version, "reason": reason });
                let entry = Entry::new(EventKind::RolloutPaused, format!("{version}: {reason}"));
                entry.with(data).happened(db, now);
                Ok(true)
            })?;
            if has_paused {
                tracing::warn!(version, "a rollout has paused itself: {reason}");
                // Another gateway may have given out a place while the pause waited for its lock.
                self.operate(|db| Ok(steer::announce_downloads(db, version)?))?;
            }
        }
        Ok(())
    }
}

/// Why the rollout should pause, if it should.
fn trouble(
    db: &Db,
    rollout: &Rollout,
    listening_since: i64,
    now: i64,
) -> SqlResult<Option<String>> {
    let Rollout { version, epoch, .. } = rollout;
    let count = |state: &str| {
        let sql = "SELECT count(*) FROM updates WHERE version = ? AND state = ? AND epoch = ?";
        db.value::<u64>(sql, (version, state, epoch))
    };
    let sql = format!(
        "SELECT count(*) FROM updates u
         JOIN devices d ON d.id = u.device JOIN activity a ON a.device = u.device
         WHERE u.version = ?2 AND u.state = ?3 AND u.epoch = ?4 AND u.since > ?5
             AND (u.lapsed IS NULL OR u.lapsed != ?4) AND {}",
        is_silent("CASE WHEN a.last_seen > ?6 THEN a.last_seen ELSE ?6 END")
    );
    let (heard_by, since) = (now.saturating_sub(millis(rollout.silence)), now - WATCHED_MILLIS);
    let count_silent = |state: &str| {
        db.value::<u64>(&sql, (heard_by, version, state, epoch, since, listening_since))
    };

    let sql = "SELECT count(*) FROM updates WHERE version = ? AND lapsed = ?";
    let missing = count_silent("installing")? + db.value::<u64>(sql, (version, epoch))?;
    let failed = count("failed")? + count("reverted")?;
    let silent = missing + count_silent("installed")?;
    // SECURITY: A few devices cannot pause a rollout, whatever they report.
    if failed + silent < rollout.pause_after.into() {
        return Ok(None);
    }
    let all = failed + missing + count("installed")?;
    let is_common = 100 * (failed + silent) >= u64::from(rollout.pause_percent) * all;
    Ok(is_common.then(|| {
        format!("of {all} devices, {failed} failed or reverted and {silent} fell silent after installing")
    }))
}
