//! Rollouts as an operator sees them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::{Rollout, places, review};
use crate::UpdateState::{Downloading, Failed, Installing, Reverted, Unsupported, Waiting};
use crate::name::fold;
use crate::store::activity::Tail;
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

    /// As [`rollouts`](Self::rollouts), with the devices as a census has counted them.
    #[cfg(feature = "http")]
    pub(crate) fn rollouts_in(
        &self,
        census: &[std::sync::Arc<crate::store::Slice>],
    ) -> Result<Vec<RolloutInfo>> {
        self.read(|db| {
            let describe = |rollout: Rollout| {
                let parts = census.iter().filter_map(|slice| slice.rollouts.get(&rollout.version));
                let progress = parts.fold(Progress::default(), Progress::plus);
                describe_rollout(db, rollout, progress)
            };
            Ok(Rollout::all(db)?.into_iter().filter_map(describe).collect())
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
                each_member(db, rollout, None, now, |update| all.push(update))?;
            }
            if let (Some(version), Some(_), []) = (version, &db.caller.within, &all[..]) {
                return Err(Error::UnknownRollout { version: version.into() });
            }
            all.sort_by_cached_key(|update| fold(&update.device));
            Ok(all)
        })
    }
}

/// How far some members of a rollout have come.
#[derive(Default)]
pub(crate) struct Progress {
    devices: BTreeMap<UpdateState, u64>,
    silent: u64,
    failures: BTreeMap<String, u64>,
}

impl Progress {
    fn of(db: &Db, rollout: &Rollout, among: Among, now: Timestamp) -> SqlResult<Self> {
        let mut progress = Self::default();
        each_member(db, rollout, among, now, |update| {
            *progress.devices.entry(update.state).or_default() += 1;
            progress.silent += u64::from(update.silent);
            if let (Failed | Reverted, Some(reason)) = (update.state, update.reason) {
                *progress.failures.entry(reason).or_default() += 1;
            }
        })?;
        Ok(progress)
    }

    #[cfg(feature = "http")]
    fn plus(mut self, other: &Self) -> Self {
        for (&state, count) in &other.devices {
            *self.devices.entry(state).or_default() += count;
        }
        for (reason, count) in &other.failures {
            *self.failures.entry(reason.clone()).or_default() += count;
        }
        Self { silent: self.silent + other.silent, ..self }
    }
}

/// Only the devices in a range of rows, or all.
type Among = Option<RangeInclusive<i64>>;

/// The part of the devices in `rows` in each rollout, by version.
pub(in crate::store) fn progress_among(
    db: &Db,
    rows: RangeInclusive<i64>,
    now: Timestamp,
) -> SqlResult<BTreeMap<String, Progress>> {
    let sql = "SELECT DISTINCT version || '' FROM updates WHERE device BETWEEN ? AND ?";
    let mut all = BTreeMap::new();
    for version in db.all(sql, [rows.start(), rows.end()], |row| Ok(row.get::<String>(0).ok()))? {
        let found = version.map(|version| Rollout::find(db, &version)).transpose();
        if let Some(rollout) = damaged::skip(found, || "a rollout".into()).flatten().flatten() {
            let progress = Progress::of(db, &rollout, Some(rows.clone()), now)?;
            all.insert(rollout.version, progress);
        }
    }
    Ok(all)
}

fn summarise(db: &Db, rollout: Rollout, now: Timestamp) -> SqlResult<Option<RolloutInfo>> {
    Progress::of(db, &rollout, None, now).map(|progress| describe_rollout(db, rollout, progress))
}

/// For a limited caller, a rollout is only its own devices, and without any there is none.
fn describe_rollout(db: &Db, rollout: Rollout, progress: Progress) -> Option<RolloutInfo> {
    let Progress { mut devices, silent, failures } = progress;
    for &state in UpdateState::ALL {
        devices.entry(state).or_default();
    }
    let Rollout {
        version, state, reason, started, max_downloads, pause_after, pause_percent, ..
    } = rollout;
    let silence_seconds = rollout.silence.as_secs();
    let is_limited = db.caller.within.is_some();
    let is_shown = !is_limited || devices.values().any(|&count| count > 0);
    is_shown.then_some(RolloutInfo {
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
    })
}

fn each_member(
    db: &Db,
    rollout: &Rollout,
    among: Among,
    now: Timestamp,
    mut visit: impl FnMut(UpdateInfo),
) -> SqlResult<()> {
    let known_until = Tail::complete_until(db, now.unix_millis())?;
    let params = (known_until.saturating_sub(millis(rollout.silence)), &rollout.version);
    let visible = Conditions::after(params).visible(db, "d.id");
    // Hiding the version from its index makes the range lead.
    let (version, visible) = match among {
        Some(rows) => {
            ("u.version || ''", visible.and("u.device BETWEEN ? AND ?", [rows.start(), rows.end()]))
        }
        None => ("u.version", visible),
    };
    let sql = format!(
        "SELECT d.name, u.state, u.reason, u.board, u.since, {}, u.place_until,
             d.suite IS NOT NULL AND NOT d.can_update
         FROM updates u JOIN devices d ON d.id = u.device JOIN activity a ON a.device = u.device
         WHERE {version} = ?2 {visible}",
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
