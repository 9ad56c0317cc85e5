//! Rollouts: which devices are to run which version, and how far each has come.
//!
//! A device's row in `updates` changes only under that device's lock, and a rollout's state only
//! under [`Lock::Rollouts`]. A job holds both, so no gateway acts on a state that has ended.

mod followers;
mod judge;
mod member;
mod places;
mod reports;
mod review;
mod steer;
mod view;

use std::time::Duration;

pub(super) use self::followers::Followers;
pub(crate) use self::followers::lot;
pub(super) use self::reports::{renew_place, report};
pub(super) use self::review::Watch;
pub(crate) use self::steer::{Candidate, Sweep};
pub(super) use self::steer::{leave, start_over};
pub(super) use self::view::{Progress, progress_among};
use super::sql::{Cell, Db, FromCell, Row, SqlResult};
use crate::{Error, Result, RolloutState, Timestamp, UpdateState};

/// True of a device `d` whose report would lead somewhere.
macro_rules! update_waiting {
    () => {
        "EXISTS (SELECT 1 FROM updates u JOIN rollouts r ON r.version = u.version
             WHERE u.device = d.id AND (u.state = 'installing'
                 OR u.state IN ('waiting', 'downloading') AND r.state = 'running'))"
    };
}
pub(super) use update_waiting;

/// The columns of a rollout `r` that [`Rollout::read`] takes.
const COLUMNS: &str = "r.version, r.state, r.reason, r.started, r.epoch, r.max_downloads,
    r.pause_after, r.pause_percent, r.silence_millis";
const COLUMN_COUNT: usize = 9;

struct Rollout {
    version: String,
    state: RolloutState,
    reason: Option<String>,
    started: Timestamp,
    epoch: i64,
    max_downloads: u32,
    pause_after: u32,
    pause_percent: u8,
    silence: Duration,
}

impl Rollout {
    fn read(row: &dyn Row) -> SqlResult<Self> {
        let (version, state, reason, started, epoch, max_downloads, pause_after) = row.unpack()?;
        let (pause_percent, silence) = (row.get(7)?, Duration::from_millis(row.get(8)?));
        Ok(Self {
            version,
            state,
            reason,
            started,
            epoch,
            max_downloads,
            pause_after,
            pause_percent,
            silence,
        })
    }

    fn find(db: &Db, version: &str) -> SqlResult<Option<Self>> {
        db.first(
            &format!("SELECT {COLUMNS} FROM rollouts r WHERE version = ?"),
            [version],
            Self::read,
        )
    }

    fn named(db: &Db, version: &str) -> Result<Self> {
        Self::find(db, version)?.ok_or_else(|| Error::UnknownRollout { version: version.into() })
    }

    /// Oldest first, without any that cannot be read.
    fn all(db: &Db) -> SqlResult<Vec<Self>> {
        let sql = format!("SELECT {COLUMNS} FROM rollouts r ORDER BY started, version");
        let read = |row: &dyn Row| Ok(super::damaged::skip(Self::read(row), || "a rollout".into()));
        Ok(db.all(&sql, (), read)?.into_iter().flatten().collect())
    }

    fn is_running(&self) -> bool {
        self.state == RolloutState::Running
    }
}

/// Whether any device may yet download or install `version`.
pub(super) fn has_work(db: &Db, version: &str) -> SqlResult<bool> {
    db.value(
        "SELECT EXISTS (SELECT 1 FROM rollouts r JOIN updates u ON u.version = r.version
             WHERE r.version = ? AND r.state != 'cancelled'
                 AND u.state IN ('waiting', 'downloading', 'installing'))",
        [version],
    )
}

impl FromCell for RolloutState {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Text(name) = cell { Self::named(&name) } else { None }
    }
}

impl FromCell for UpdateState {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Text(name) = cell { Self::named(&name) } else { None }
    }
}
