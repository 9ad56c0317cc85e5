//! A device's row in `updates`.

use super::{COLUMN_COUNT, COLUMNS, Rollout};
use crate::UpdateState::{self, Downloading, Failed, Installed, Installing, Reverted, Waiting};
use crate::core::job::DeviceRow;
use crate::store::sql::{Db, Lock, SqlResult};

/// The schema explains the fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Member {
    pub(super) device: DeviceRow,
    pub(super) state: UpdateState,
    pub(super) reason: Option<String>,
    pub(super) since: i64,
    pub(super) round: u32,
    pub(super) board: Option<String>,
    pub(super) sequence: Option<u64>,
    pub(super) epoch: Option<i64>,
    pub(super) base: Option<[u8; 8]>,
    pub(super) place_until: Option<i64>,
    pub(super) turn: Option<i64>,
    pub(super) lapsed: Option<i64>,
}

impl Member {
    /// The device's row and its rollout, which stays as it is until the transaction ends.
    pub(super) fn lock(db: &Db, device: DeviceRow) -> SqlResult<Option<(Self, Rollout)>> {
        db.lock(Lock::Rollouts)?;
        let sql = format!(
            "SELECT {COLUMNS}, u.state, u.reason, u.since, u.round, u.board, u.sequence, u.epoch,
                 u.base, u.place_until, u.turn, u.lapsed
             FROM updates u JOIN rollouts r ON r.version = u.version WHERE u.device = ?"
        );
        db.first(&sql, [device], |row| {
            let member = Self {
                device,
                state: row.get(COLUMN_COUNT)?,
                reason: row.get(COLUMN_COUNT + 1)?,
                since: row.get(COLUMN_COUNT + 2)?,
                round: row.get(COLUMN_COUNT + 3)?,
                board: row.get(COLUMN_COUNT + 4)?,
                sequence: row.get::<Option<_>>(COLUMN_COUNT + 5)?.map(u64::from_be_bytes),
                epoch: row.get(COLUMN_COUNT + 6)?,
                base: row.get(COLUMN_COUNT + 7)?,
                place_until: row.get(COLUMN_COUNT + 8)?,
                turn: row.get(COLUMN_COUNT + 9)?,
                lapsed: row.get(COLUMN_COUNT + 10)?,
            };
            Ok((member, Rollout::read(row)?))
        })
    }

    pub(super) fn save(&self, db: &Db) -> SqlResult<()> {
        let Self {
            device,
            state,
            reason,
            since,
            round,
            board,
            sequence,
            epoch,
            base,
            place_until,
            turn,
            lapsed,
        } = self;
        let sequence = sequence.map(u64::to_be_bytes);
        let lapsed = lapsed.filter(|_| !self.has_outcome());
        db.run(
            "UPDATE updates SET state = ?, reason = ?, since = ?, round = ?, board = ?, sequence = ?,
                 epoch = ?, base = ?, place_until = ?, turn = ?, lapsed = ?
             WHERE device = ?",
            (state.name(), reason, since, round, board, sequence, epoch, base, place_until, turn, lapsed, device),
        )
    }

    pub(super) fn enter(&mut self, state: UpdateState, reason: Option<String>, now: i64) {
        if (self.state, &self.reason) != (state, &reason) {
            (self.state, self.reason, self.since) = (state, reason, now);
        }
    }

    pub(super) fn has_outcome(&self) -> bool {
        matches!(self.state, Installed | Failed | Reverted)
    }

    /// The same as `update_waiting!`.
    pub(super) fn is_due_to_report(&self, rollout: &Rollout) -> bool {
        self.state == Installing
            || matches!(self.state, Waiting | Downloading) && rollout.is_running()
    }
}
