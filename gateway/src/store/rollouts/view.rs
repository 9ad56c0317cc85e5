//! Rollouts as an operator sees them.

use std::collections::BTreeMap;

use super::{Rollout, places, review};
use crate::UpdateState::{Downloading, Failed, Installing, Reverted, Unsupported, Waiting};
use crate::name::fold;
use crate::store::sql::{Conditions, Db, Row, SqlResult};
use crate::store::{Store, damaged};
use crate::time::millis;
use crate::{Error, Result, RolloutInfo, RolloutState, Timestamp, UpdateInfo, UpdateState};

impl Store {
    pub(crate) fn rollouts(&self, now: Timestamp) -> Result<Vec<RolloutInfo>> {
        self.read(|db| {
            let all = Rollout::all(db)?.into_iter().map(|it| summarise(db, it, now));
            Ok(all.filter_map(Result::transpose).collect::<SqlResult<_>>()?)
        })
    }

    pub(crate) fn rollout(&self, version: &str, now: Timestamp) -> Result<RolloutInfo> {
        let found = self.read(|db| Ok(summarise(db, Rollout::named(db, version)?, now)?))?;
        found.ok_or_else(|| Error::UnknownRollout { version: version.into() })
    }

    /// The members of one rollout or of all, by name.
    pub(crate) fn updates(&self, version: Option<&str>, now: Timestamp) -> Result<Vec<UpdateInfo>> {
        self.read(|db| {
            let rollouts = match version {
                Some(version) => vec![Rollout::named(db, version)?],
                None => Rollout::all(db)?,
            };
            let mut all = Vec::new();
            for rollout in &rollouts {
                each_member(db, rollout, now, |update| all.push(update))?;
            }
            if let (Some(version), Some(_), []) = (version, &db.caller.within, &all[..]) {
                return Err(Error::UnknownRollout { version: version.into() });
            }
            all.sort_by_cached_key(|update| fold(&update.device));
            Ok(all)
        })
    }
}

/// For a limited caller, a rollout is only its own devices, and without any there is none.
fn summarise(db: &Db, rollout: Rollout, now: Timestamp) -> SqlResult<Option<RolloutInfo>> {
    let mut devices: BTreeMap<_, _> = UpdateState::ALL.iter().map(|&state| (state, 0)).collect();
    let (mut silent, mut failures) = (0, BTreeMap::new());
    each_member(db, &rollout, now, |update| {
        *devices.entry(update.state).or_default() += 1;
        silent += u64::from(update.silent);
        if let (Failed | Reverted, Some(reason)) = (update.state, update.reason) {
            *failures.entry(reason).or_default() += 1;
        }
    })?;
    let Rollout {
        version, state, reason, started, max_downloads, pause_after, pause_percent, ..
    } = rollout;
    let silence_seconds = rollout.silence.as_secs();
    let is_limited = db.caller.within.is_some();
    let is_shown = !is_limited || devices.values().any(|&count| count > 0);
    Ok(is_shown.then_some(RolloutInfo {
        version,
        state,
        // It counts the whole fleet's failures.
        reason: reason.filter(|_| !is_limited),
        started,
        devices,
        silent,
        failures,
        max_downloads,
        pause_after,
        pause_percent,
        silence_seconds,
    }))
}

fn each_member(
    db: &Db,
    rollout: &Rollout,
    now: Timestamp,
    mut visit: impl FnMut(UpdateInfo),
) -> SqlResult<()> {
    let params = (now.unix_millis() - millis(rollout.silence), &rollout.version);
    let visible = Conditions::after(params).visible(db, "d.id");
    let sql = format!(
        "SELECT d.name, u.state, u.reason, u.board, u.since, {}, u.place_until,
             d.suite IS NOT NULL AND NOT d.can_update
         FROM updates u JOIN devices d ON d.id = u.device JOIN activity a ON a.device = u.device
         WHERE u.version = ?2 {visible}",
        review::is_silent("a.last_seen")
    );
    db.each(&sql, &visible, |row| {
        let update = damaged::skip(describe(row, rollout, now), || "a device's update".into());
        update.into_iter().for_each(&mut visit);
        Ok(())
    })
}

/// The row says what the device last reported. Time, its firmware and the rollout say the rest.
fn describe(row: &dyn Row, rollout: &Rollout, now: Timestamp) -> SqlResult<UpdateInfo> {
    let (device, state, reason, board, since, silent, place_until) = row.unpack()?;
    let (has_place, cannot_update) = (places::is_held(place_until, now.unix_millis()), row.get(7)?);
    let because = |state, reason: &str| (state, Some(reason.to_owned()));
    let (state, reason) = match state {
        _ if silent => because(state, "it has fallen silent"),
        Waiting | Downloading | Installing if cannot_update => {
            because(Unsupported, "its firmware cannot update")
        }
        Waiting | Downloading if rollout.state != RolloutState::Running => {
            because(Waiting, &format!("the rollout is {}", rollout.state))
        }
        Downloading if !has_place => because(Waiting, "its download has stalled"),
        _ => (state, reason),
    };
    Ok(UpdateInfo { device, version: rollout.version.clone(), state, reason, board, since, silent })
}
