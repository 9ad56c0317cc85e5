//! An operator's changes to rollouts.
//!
//! A change of state is one transaction, and holds from then on. The members follow in steps.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::places::QUEUED;
use super::{Rollout, followers};
use crate::core::job::DeviceRow;
use crate::store::events::Entry;
use crate::store::sql::{Db, Lock, SqlResult};
use crate::store::{Store, activity, registry};
use crate::time::millis;
use crate::{Error, EventKind, Result, RolloutOptions, RolloutState, Selector, Timestamp};

const MAX_DOWNLOADS: u32 = 100;
const PAUSE_AFTER: u32 = 3;
const PAUSE_PERCENT: u8 = 10;
const SILENCE: Duration = Duration::from_secs(15 * 60);

/// The assignments that make a member wait, from the time `?1`, as one that has yet to report.
const AFRESH: &str = "state = 'waiting', reason = NULL, since = ?1, board = NULL, sequence = NULL,
    epoch = NULL, base = NULL, place_until = NULL, lapsed = NULL";

/// A device that an operator has named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Candidate {
    pub(crate) row: DeviceRow,
    pub(crate) is_member: bool,
}

/// A change to those members of a rollout that it applies to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sweep {
    /// Tells the nodes that wait of a pause or a resume.
    Notify,
    /// Offers the image again to the devices that gave it up.
    Retry,
    /// Starts afresh with the devices for whose board there is a newer image.
    Outdone,
    /// Drops the devices that a cancelled rollout has no more to do with.
    Cancel,
    /// Drops all devices of a cancelled rollout.
    Clear,
}

impl Sweep {
    /// A condition on a row of `updates`.
    fn applies(self) -> String {
        let is_cancelled =
            "(SELECT state FROM rollouts r WHERE r.version = updates.version) = 'cancelled'";
        match self {
            Self::Notify => "state IN ('waiting', 'downloading')".into(),
            Self::Retry => "state IN ('failed', 'reverted')".into(),
            Self::Outdone => "EXISTS (SELECT 1 FROM images i
                WHERE i.board = updates.board AND i.version = updates.version AND i.deployed
                    AND coalesce(i.sequence > updates.sequence, true))"
                .into(),
            Self::Cancel => {
                format!("state IN ('waiting', 'downloading', 'unsupported') AND {is_cancelled}")
            }
            Self::Clear => is_cancelled.into(),
        }
    }

    /// A statement without its condition. `?1` is the time.
    fn statement(self) -> String {
        match self {
            // The wait for a place begins again, or a long pause would pass for a slow queue.
            Self::Notify => format!(
                "UPDATE updates SET since = CASE reason WHEN '{QUEUED}' THEN ?1 ELSE since END WHERE"
            ),
            Self::Retry => format!(
                "UPDATE updates SET {AFRESH}, round = round + CASE WHEN round < {} THEN 1 ELSE 0 END WHERE",
                u32::MAX
            ),
            Self::Outdone => format!("UPDATE updates SET {AFRESH} WHERE"),
            Self::Cancel | Self::Clear => {
                "DELETE FROM updates WHERE CAST(?1 AS BIGINT) IS NOT NULL AND".into()
            }
        }
    }
}

impl Store {
    /// In order, and each once. It fails unless all of `names` are enrolled and unrevoked.
    pub(crate) fn candidates(&self, version: &str, names: &[&str]) -> Result<Vec<Candidate>> {
        let rows = Vec::from_iter(self.find(names, false)?.iter().map(|device| device.row));
        let sql = "SELECT device FROM updates WHERE device IN (..) AND version = ?1";
        let members = self.read(|db| Ok(db.among(sql, [version], &rows, |row| row.get(0))?))?;
        let members = BTreeSet::<DeviceRow>::from_iter(members);
        Ok(rows
            .into_iter()
            .map(|row| Candidate { row, is_member: members.contains(&row) })
            .collect())
    }

    pub(crate) fn has_rollout(&self, version: &str) -> Result<bool> {
        self.read(|db| Ok(Rollout::find(db, version)?.is_some()))
    }

    /// Makes the version's images those of its rollout, and starts that unless it is paused. Devices
    /// that come to match what it `follows` join it later.
    pub(crate) fn open_rollout(
        &mut self,
        version: &str,
        follows: Option<&Selector>,
        percent: u8,
        options: &RolloutOptions,
        now: Timestamp,
    ) -> Result<()> {
        self.operate(|db| {
            db.lock(Lock::Rollouts)?;
            let sql = "UPDATE images SET deployed = true WHERE version = ? AND added IS NOT NULL";
            if db.change(sql, [version])? == 0 {
                return Err(Error::UnknownVersion { version: version.into() });
            }
            db.run(
                "INSERT INTO rollouts (version, state, started, epoch, max_downloads, pause_after,
                     pause_percent, silence_millis)
                 VALUES (?, 'running', ?, 0, ?, ?, ?, ?) ON CONFLICT (version)
                 DO UPDATE SET started = excluded.started WHERE rollouts.state = 'cancelled'",
                (version, now, MAX_DOWNLOADS, PAUSE_AFTER, PAUSE_PERCENT, millis(SILENCE)),
            )?;
            follows.map(|selector| followers::add(db, version, selector, percent)).transpose()?;
            let entry = Entry::new(EventKind::RolloutDeployed, format!("{version}, to {percent}%"));
            entry.with(json!({ "version": version, "percent": percent })).done(db, now);
            Ok(run(db, version, RolloutState::Cancelled, options)?)
        })
    }

    pub(crate) fn resume_rollout(
        &mut self,
        version: &str,
        options: &RolloutOptions,
        now: Timestamp,
    ) -> Result<()> {
        self.operate(|db| {
            entry(EventKind::RolloutResumed, version).done(db, now);
            check_uncancelled(db, version)?;
            db.lock(Lock::Rollouts)?;
            Ok(run(db, version, RolloutState::Paused, options)?)
        })
    }

    pub(crate) fn pause_rollout(&mut self, version: &str, now: Timestamp) -> Result<()> {
        self.operate(|db| {
            entry(EventKind::RolloutPaused, version).done(db, now);
            check_uncancelled(db, version)?;
            Ok(halt(db, version, RolloutState::Paused, None)?)
        })
    }

    pub(crate) fn cancel_rollout(&mut self, version: &str, now: Timestamp) -> Result<()> {
        self.operate(|db| {
            if Rollout::named(db, version)?.state != RolloutState::Cancelled {
                entry(EventKind::RolloutCancelled, version).done(db, now);
            }
            db.run("DELETE FROM rollout_tags WHERE version = ?", [version])?;
            Ok(halt(db, version, RolloutState::Cancelled, None)?)
        })
    }

    pub(crate) fn check_uncancelled(&self, version: &str) -> Result<()> {
        self.read(|db| check_uncancelled(db, version))
    }

    /// The rollouts whose images have all been removed.
    pub(crate) fn rollouts_without_images(&self) -> Result<Vec<String>> {
        let sql = "SELECT version FROM rollouts
                   WHERE version NOT IN (SELECT version FROM images WHERE added IS NOT NULL)";
        self.read(|db| Ok(db.all(sql, (), |row| row.get(0))?))
    }

    /// Deletes a cancelled rollout that has no members.
    pub(crate) fn delete_rollout(&mut self, version: &str) -> Result<()> {
        let sql = "DELETE FROM rollouts WHERE version = ?1 AND state = 'cancelled'
                   AND NOT EXISTS (SELECT 1 FROM updates WHERE version = ?1)";
        self.operate(|db| Ok(db.run(sql, [version])?))
    }

    /// Takes `rows` out of any other rollout and into this one. Returns how many nodes may answer.
    pub(crate) fn join_rollout(
        &mut self,
        version: &str,
        rows: &[DeviceRow],
        now: Timestamp,
    ) -> Result<u32> {
        self.operate(|db| {
            check_uncancelled(db, version)?;
            activity::lock(db, rows.iter().copied())?;
            Ok(tell(db, &join(db, version, rows, now)?)?)
        })
    }

    /// The members that `sweep` applies to.
    pub(crate) fn to_sweep(&self, version: &str, sweep: Sweep) -> Result<Vec<DeviceRow>> {
        let sql = format!(
            "SELECT device FROM updates WHERE version = ? AND {} ORDER BY device",
            sweep.applies()
        );
        self.read(|db| Ok(db.all(&sql, [version], |row| row.get(0))?))
    }

    /// Changes those of `rows` that `sweep` still applies to. Returns how many nodes may answer.
    pub(crate) fn sweep(
        &mut self,
        version: &str,
        sweep: Sweep,
        rows: &[DeviceRow],
        now: Timestamp,
    ) -> Result<u32> {
        let (statement, applies) = (sweep.statement(), sweep.applies());
        let sql =
            format!("{statement} device IN (..) AND version = ?2 AND {applies} RETURNING device");
        self.operate(|db| {
            activity::lock(db, rows.iter().copied())?;
            let changed = db.among(&sql, (now, version), rows, |row| row.get(0))?;
            for &row in changed.iter().filter(|_| matches!(sweep, Sweep::Retry)) {
                entry(EventKind::RolloutRetried, version).of(row).done(db, now);
            }
            Ok(tell(db, &changed)?)
        })
    }
}

fn check_uncancelled(db: &Db, version: &str) -> Result<()> {
    match Rollout::named(db, version)?.state {
        RolloutState::Cancelled => Err(Error::refused(format!(
            "the rollout of {version:?} is cancelled; deploy it to start again"
        ))),
        _ => Ok(()),
    }
}

/// Applies `options`, and starts a new epoch if the rollout is in the state `from`.
fn run(db: &Db, version: &str, from: RolloutState, options: &RolloutOptions) -> SqlResult<()> {
    let &RolloutOptions { max_downloads, pause_after, pause_percent, silence } = options;
    db.run(
        "UPDATE rollouts SET max_downloads = coalesce(?, max_downloads),
             pause_after = coalesce(?, pause_after), pause_percent = coalesce(?, pause_percent),
             silence_millis = coalesce(?, silence_millis)
         WHERE version = ?",
        (max_downloads, pause_after, pause_percent, silence.map(millis), version),
    )?;
    db.run(
        "UPDATE rollouts SET state = 'running', reason = NULL, epoch = epoch + 1
         WHERE version = ? AND state = ?",
        (version, from.name()),
    )
}

/// Stops a rollout, and makes every gateway ask before it serves more of it.
pub(super) fn halt(
    db: &Db,
    version: &str,
    state: RolloutState,
    reason: Option<&str>,
) -> SqlResult<()> {
    announce_downloads(db, version)?;
    db.lock(Lock::Rollouts)?;
    let sql = "UPDATE rollouts SET state = ?, reason = ? WHERE version = ?";
    db.run(sql, (state.name(), reason, version))
}

pub(super) fn announce_downloads(db: &Db, version: &str) -> SqlResult<()> {
    let sql = "SELECT device FROM updates WHERE version = ? AND state = 'downloading'";
    let downloading: Vec<DeviceRow> = db.all(sql, [version], |row| row.get(0))?;
    activity::lock(db, downloading.iter().copied())?;
    downloading.into_iter().try_for_each(|row| registry::announce(db, row))
}

/// Takes `rows`, which are locked, out of any other rollout. Returns those that were not in this.
pub(super) fn join(
    db: &Db,
    version: &str,
    rows: &[DeviceRow],
    now: Timestamp,
) -> SqlResult<Vec<DeviceRow>> {
    let sql = format!(
        "INSERT INTO updates (device, version, state, since)
         SELECT id, ?2, 'waiting', ?1 FROM devices WHERE id IN (..) AND revoked IS NULL
         ON CONFLICT (device) DO UPDATE SET {AFRESH}, version = ?2, round = 0, turn = NULL
         WHERE updates.version != ?2 RETURNING device"
    );
    let joined = db.among(&sql, (now, version), rows, |row| row.get(0))?;
    joined.iter().for_each(|&row| entry(EventKind::RolloutJoined, version).of(row).done(db, now));
    Ok(joined)
}

/// Announces `rows`, and returns how many of them have firmware that would answer a notice.
fn tell(db: &Db, rows: &[DeviceRow]) -> SqlResult<u32> {
    rows.iter().try_for_each(|&row| registry::announce(db, row))?;
    let sql = "SELECT count(*) FROM devices WHERE id IN (..) AND can_update";
    Ok(db.among(sql, (), rows, |row| row.get::<u32>(0))?.into_iter().sum())
}

fn entry(kind: EventKind, version: &str) -> Entry {
    Entry::new(kind, version).with(json!({ "version": version }))
}

/// Takes a device out of its rollout.
pub(in crate::store) fn leave(db: &Db, device: DeviceRow) -> SqlResult<()> {
    db.run("DELETE FROM updates WHERE device = ?", [device])
}

/// Gives a new board the place of the old one in its rollout, unless that is cancelled.
pub(in crate::store) fn start_over(db: &Db, device: DeviceRow, now: Timestamp) -> SqlResult<()> {
    let sql = format!("UPDATE updates SET {AFRESH}, round = 0, turn = NULL WHERE device = ?2");
    db.run(&sql, (now, device))?;
    db.run(
        &format!("DELETE FROM updates WHERE device = ? AND {}", Sweep::Cancel.applies()),
        [device],
    )
}
