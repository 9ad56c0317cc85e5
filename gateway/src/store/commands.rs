//! Commands, from the operator's queue to the node's result.

use fyber_proto::{CommandId, CommandOutcome};
use serde_json::json;

use super::damaged::Lenient;
use super::events::Entry;
use super::held::Held;
use super::sql::{Cell, Conditions, Db, FromCell, Params, Row, SqlResult, ToCell};
use super::{Store, activity, registry};
use crate::CommandState::{self, Done, Expired, Failed, Unknown, Waiting};
use crate::core::job::{Command, CommandResult, Device, DeviceRow};
use crate::{CommandInfo, CommandQuery, Error, EventKind, Result, Timestamp};

/// True of a row whose state can be read.
pub(super) const HAS_STATE: &str =
    "state IN ('waiting', 'sent', 'done', 'failed', 'expired', 'unknown', 'cancelled')";

/// What an `UPDATE` that ends commands returns for [`log_result`].
const ENDED: &str = "RETURNING id, device, state, result, batch";

impl Store {
    pub(crate) fn cancel_command(&mut self, id: u64, now: Timestamp) -> Result<CommandInfo> {
        self.operate(|db| {
            let row = device_of(db, id)?.ok_or(Error::UnknownCommand { id })?;
            activity::lock(db, [row])?;
            let state = by_id(db, id, now)?.state;
            if state != Waiting {
                return Err(Error::NotWaiting { id, state });
            }
            cancel(db, &[id], now)?;
            by_id(db, id, now)
        })
    }

    pub(crate) fn command(&self, id: u64, now: Timestamp) -> Result<CommandInfo> {
        by_id(&self.db, id, now)
    }

    pub(crate) fn commands(
        &self,
        query: &CommandQuery,
        now: Timestamp,
    ) -> Result<Vec<CommandInfo>> {
        let after = query.after.min(1 << 62).cast_signed();
        let (low, high, order) = match query.newest_first {
            false => (after + 1, i64::MAX, "ASC"),
            true => (1, if after == 0 { i64::MAX } else { after - 1 }, "DESC"),
        };
        self.read(|db| {
            let device = query.device.as_deref().map(|name| registry::row(db, name)).transpose()?;
            let conditions = Conditions::after((low, high, query.limit.unwrap_or(usize::MAX)))
                .and_if("c.device = ?", device)
                .and_if("c.batch = ?", query.batch)
                .tagged(db, "c.device", &query.tags)?;
            let rest =
                format!("c.id BETWEEN ?1 AND ?2 {conditions} ORDER BY c.id {order} LIMIT ?3");
            Ok(select(db, &rest, &conditions, now)?)
        })
    }

    /// Makes final the expiry of up to `limit` commands, and of the others of their devices.
    /// Returns how many it found.
    pub(super) fn close_late_commands(&mut self, now: Timestamp, limit: usize) -> Result<usize> {
        let sql = "SELECT device FROM commands WHERE finished IS NULL AND expires <= ? LIMIT ?";
        let late: Vec<DeviceRow> = self.db.all(sql, (now, limit), |row| row.get(0))?;
        if !late.is_empty() {
            self.write(|db| {
                activity::lock(db, late.iter().copied())?;
                Ok(close_expired(db, &late, now.unix_millis())?)
            })?;
        }
        Ok(late.len())
    }
}

/// The highest id that a command has ever had.
pub(super) fn last_id(db: &Db) -> SqlResult<u64> {
    let sql = "SELECT coalesce(max(id), 0) FROM (SELECT max(id) AS id FROM commands UNION ALL
                   SELECT (SELECT last_command FROM erased_devices ORDER BY revision DESC LIMIT 1)
               ) AS ids";
    db.value(sql, ())
}

pub(super) fn device_of(db: &Db, id: u64) -> SqlResult<Option<DeviceRow>> {
    db.first("SELECT device FROM commands WHERE id = ?", [id], |row| row.get(0))
}

pub(super) fn of_device(db: &Db, row: DeviceRow, now: Timestamp) -> SqlResult<Vec<CommandInfo>> {
    select(db, "c.device = ? ORDER BY c.id", [row], now)
}

pub(super) fn by_id(db: &Db, id: u64, now: Timestamp) -> Result<CommandInfo> {
    let visible = Conditions::after([id]).visible(db, "c.device");
    let mut found = select(db, &format!("c.id = ?1 {visible}"), &visible, now)?;
    found.pop().ok_or(Error::UnknownCommand { id })
}

fn select(db: &Db, rest: &str, params: impl Params, now: Timestamp) -> SqlResult<Vec<CommandInfo>> {
    let sql = format!(
        "SELECT c.id, (SELECT name FROM devices WHERE id = c.device), payload, state, created,
             expires, sent, finished, result, batch
         FROM commands c WHERE {rest}"
    );
    db.all(&sql, params, |row| read(row, now))
}

fn read(row: &dyn Row, now: Timestamp) -> SqlResult<CommandInfo> {
    let id = row.get(0)?;
    let row = Lenient { row, subject: || format!("command {id}") };
    let (payload, result): (Vec<u8>, Option<Vec<u8>>) = (row.get(2), row.get(8));
    let mut command = CommandInfo {
        id,
        device: row.get(1),
        command_hex: hex::encode(&payload),
        command: payload,
        state: row.get_or(3, Unknown),
        created: row.get(4),
        expires: row.get(5),
        sent: row.get(6),
        finished: row.get(7),
        result_hex: result.as_ref().map(hex::encode),
        result,
        batch: row.get(9),
    };
    // The row itself is closed only by a running server.
    if command.state.is_pending() && command.expires <= now {
        command.state = if command.state == Waiting { Expired } else { Unknown };
        command.finished = Some(command.expires);
    }
    Ok(command)
}

impl FromCell for CommandState {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        Self::ALL.into_iter().find(|state| cell == Cell::Text(state.name().into()))
    }
}

/// Logs the outcome of a command that has just [`ENDED`].
fn log_result(db: &Db, row: &dyn Row, now: i64) -> SqlResult<()> {
    let (id, device, state, result, batch): (u64, DeviceRow, String, Option<Vec<u8>>, Option<u64>) =
        row.unpack()?;
    let result = result.as_deref().map(String::from_utf8_lossy);
    let said = result.as_ref().filter(|it| !it.is_empty()).map(|it| format!(": {it}"));
    Entry::new(
        EventKind::CommandResult,
        format!("command {id} {state}{}", said.unwrap_or_default()),
    )
    .of(device)
    .with(json!({ "command": id, "state": state, "result": result, "batch": batch }))
    .happened(db, now);
    Ok(())
}

/// Runs an `UPDATE` that ends commands for the `keys` in its list, and logs them.
fn end(db: &Db, update: &str, keys: &[impl ToCell], now: i64) -> SqlResult<()> {
    db.among(&format!("{update} {ENDED}"), [now], keys, |row| log_result(db, row, now)).map(drop)
}

pub(super) fn close_expired(db: &Db, rows: &[DeviceRow], now: i64) -> SqlResult<()> {
    let sql = "UPDATE commands
         SET state = CASE state WHEN 'waiting' THEN 'expired' ELSE 'unknown' END, finished = expires
         WHERE device IN (..) AND finished IS NULL AND expires <= ?1";
    end(db, sql, rows, now)
}

/// Ends a pending command before its time.
pub(super) fn close(db: &Db, id: i64, now: i64) -> SqlResult<()> {
    let sql = "UPDATE commands
         SET state = CASE state WHEN 'waiting' THEN 'expired' ELSE 'unknown' END, finished = ?1
         WHERE id IN (..)";
    end(db, sql, &[id], now)
}

/// Withdraws those of the commands `ids` that are still waiting. Their devices are locked.
pub(super) fn cancel(db: &Db, ids: &[u64], now: Timestamp) -> SqlResult<()> {
    let sql = "UPDATE commands SET state = 'cancelled', finished = ?1
               WHERE id IN (..) AND state = 'waiting' AND expires > ?1 RETURNING id, device";
    for (id, device) in db.among(sql, [now], ids, |row| row.unpack::<(u64, DeviceRow)>())? {
        let entry = Entry::new(EventKind::CommandCancelled, format!("command {id}"));
        entry.of(device).with(json!({ "command": id })).done(db, now);
        registry::announce(db, device)?;
    }
    Ok(())
}

/// The command that the node should run next, which counts as sent from now on. One that is held
/// back is not overtaken, since the order of commands may matter.
pub(super) fn fetch(
    db: &Db,
    held: &mut Held,
    device: &Device,
    now: i64,
) -> SqlResult<Option<Command>> {
    let row = device.row;
    close_expired(db, &[row], now)?;
    held.shorten(db, device, now)?;
    let next: Option<(i64, i64, _, _, _)> = db.first(
        "SELECT id, created, wire_id, expires, payload FROM commands
         WHERE device = ? AND finished IS NULL ORDER BY id LIMIT 1",
        [row],
        |row| row.unpack(),
    )?;
    let Some((id, created, wire_id, expires_millis, payload)) = next else { return Ok(None) };
    if held.holds(device, id, created, now) {
        return Ok(None);
    }
    db.run(
        "UPDATE commands SET state = 'sent', sent = ? WHERE id = ? AND sent IS NULL",
        (now, id),
    )?;
    Ok(Some(Command { id: CommandId(wire_id), expires_millis, payload }))
}

/// A late result replaces "unknown", also for a command that was sent after a backup was taken.
pub(super) fn record(db: &Db, row: DeviceRow, result: &CommandResult, now: i64) -> SqlResult<()> {
    let state: CommandState = match result.outcome {
        CommandOutcome::Done => Done,
        CommandOutcome::Failed => Failed,
        CommandOutcome::Expired => Expired,
        _ => Unknown,
    };
    let sql = format!(
        "UPDATE commands SET state = ?, result = ?, finished = ?
         WHERE device = ? AND wire_id = ? AND result IS NULL AND state IN ('sent', 'unknown') {ENDED}"
    );
    let params = (state.name(), &result.result, now, row, result.id.0);
    db.all(&sql, params, |row| log_result(db, row, now)).map(drop)
}

/// Closes the commands that boards which are no longer heard may or may not have run.
pub(super) fn abandon_sent(db: &Db, rows: &[DeviceRow], now: i64) -> SqlResult<()> {
    let sql = "UPDATE commands SET state = 'unknown', finished = ?1
               WHERE device IN (..) AND finished IS NULL AND state = 'sent'";
    end(db, sql, rows, now)
}

pub(super) fn cancel_all(db: &Db, rows: &[DeviceRow], now: i64) -> SqlResult<()> {
    close_expired(db, rows, now)?;
    abandon_sent(db, rows, now)?;
    let sql = "UPDATE commands SET state = 'cancelled', finished = ?1
               WHERE device IN (..) AND finished IS NULL";
    end(db, sql, rows, now)
}

/// For a backup: any pending command may have run by the time that it is restored.
pub(super) fn abandon_all(db: &Db, now: Timestamp) -> SqlResult<()> {
    db.run(
        "UPDATE commands SET finished = CASE WHEN expires < ?1 THEN expires ELSE ?1 END,
             state = CASE WHEN state = 'waiting' AND expires <= ?1 THEN 'expired' ELSE 'unknown' END
         WHERE finished IS NULL",
        [now.unix_millis()],
    )
}
