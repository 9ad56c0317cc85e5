//! The cap on downloads. A device holds a place from its offer until it runs the new firmware, so
//! the cap also bounds how many devices a bad image can take down before the rollout pauses.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::Rollout;
use super::member::Member;
use super::review::REVIEW_MILLIS;
use crate::store::sql::{Db, SqlResult};
use crate::time::millis;

/// The reason of a member that has asked for a place in vain.
pub(super) const QUEUED: &str = "it waits for a place under the cap";
/// How long a place lasts after its device was last heard to use it.
const PLACE_MILLIS: i64 = 300_000;
/// After a turn of this length, a device leaves the last place to others for as long again.
const TURN_MILLIS: i64 = 3_600_000;
/// The devices that wait for a place come back at about this rate, all together.
const REPORTS_PER_SECOND: u64 = 100;
const SHORTEST_WAIT_SECONDS: u64 = 4;
const LONGEST_WAIT_SECONDS: u64 = 2400;

/// The ends of places that count at `now`. One that is further ahead dates from a wrong clock.
fn held_range(now: i64) -> (i64, i64) {
    (now.saturating_add(1), now.saturating_add(2 * PLACE_MILLIS))
}

pub(super) fn is_held(place_until: Option<i64>, now: i64) -> bool {
    let (earliest, latest) = held_range(now);
    place_until.is_some_and(|until| (earliest..=latest).contains(&until))
}

/// Gives `member` a place or renews its own, and says whether that was possible.
pub(super) fn take(db: &Db, rollout: &Rollout, member: &mut Member, now: i64) -> SqlResult<bool> {
    let (earliest, latest) = held_range(now);
    // A device that does not come back from its restart keeps its place until it counts as silent.
    let lingers = (millis(rollout.silence) + 2 * REVIEW_MILLIS - PLACE_MILLIS).max(0);
    let taken: u32 = db.value(
        "SELECT count(*) FROM updates
         WHERE version = ? AND place_until BETWEEN ? AND ? AND device != ?
             AND (state = 'installing' OR place_until >= ?)",
        (&rollout.version, earliest.saturating_sub(lingers), latest, member.device, earliest),
    )?;
    let free = rollout.max_downloads.saturating_sub(taken);
    if free == 0 {
        return Ok(false);
    }
    let age = |began: i64| now.saturating_sub(began);
    let turn = member.turn.filter(|&began| age(began).abs() < 2 * TURN_MILLIS).unwrap_or(now);
    // SECURITY: A device that never finishes cannot keep the others from their downloads.
    if age(turn) >= TURN_MILLIS && free == 1 && is_another_queued(db, rollout, member)? {
        return Ok(false);
    }
    (member.place_until, member.turn) = (Some(now.saturating_add(PLACE_MILLIS)), Some(turn));
    Ok(true)
}

/// A device that is asleep, or cannot update, has not asked for a place and is owed none.
fn is_another_queued(db: &Db, rollout: &Rollout, member: &Member) -> SqlResult<bool> {
    db.value(
        "SELECT EXISTS (SELECT 1 FROM updates
             WHERE version = ? AND state = 'waiting' AND reason = ? AND device != ?)",
        (&rollout.version, QUEUED, member.device),
    )
}

/// When a device that got no place should ask again: later in a long queue, and in a slow one.
pub(super) fn wait_seconds(member: &Member, waiting: u64, now: i64) -> u32 {
    let waited = u64::try_from(now.saturating_sub(member.since) / 1000).unwrap_or(0);
    let mean = (waiting / REPORTS_PER_SECOND).max(waited / 4);
    let mean = mean.clamp(SHORTEST_WAIT_SECONDS, LONGEST_WAIT_SECONDS);
    let scatter = FixedState::default().hash_one((member.device, now));
    (mean / 2 + scatter % mean) as u32
}
