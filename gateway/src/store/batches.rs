//! Queueing a command, for one device or for many.

use std::collections::BTreeMap;
use std::time::Duration;

use fyber_proto::CommandId;
use serde_json::json;

use super::events::Entry;
use super::registry::{self, Found};
use super::sql::{Conditions, Db, SqlResult};
use super::{Store, activity, commands};
use crate::core::job::DeviceRow;
use crate::{BatchInfo, CommandInfo, CommandState, Error, EventKind, Result, Timestamp};

/// For each device.
const MAX_PENDING: u32 = 1000;
const FINISHED_KEPT: u32 = 1000;

/// A command, whomever it is for.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    /// It need differ only from the device's other commands.
    pub(crate) wire_id: CommandId,
    pub(crate) payload: &'a [u8],
    pub(crate) lifetime: Duration,
    /// A device that has had a command with this idempotency key does not get it again.
    pub(crate) key: Option<&'a str>,
}

/// A command that was queued earlier with the same key.
struct Earlier {
    id: u64,
    batch: Option<u64>,
}

impl Store {
    pub(crate) fn queue_command(
        &mut self,
        device: &str,
        order: Order<'_>,
        now: Timestamp,
    ) -> Result<CommandInfo> {
        self.operate(|db| {
            let row = registry::unrevoked(registry::lock_all(db, &[device])?)?[0].row;
            commands::close_expired(db, &[row], now.unix_millis())?;
            if let Some(Earlier { id, .. }) = earlier(db, &[row], order)?.remove(&row) {
                // Whoever asks again has missed the answer, so it is published again.
                db.run("UPDATE commands SET published = NULL WHERE id = ?", [id])?;
                return commands::by_id(db, id, now);
            }
            if !full(db, &[row])?.is_empty() {
                return Err(Error::refused(format!(
                    "{device:?} has {MAX_PENDING} commands pending, which is the limit; cancel some"
                )));
            }
            let id = commands::last_id(db)? + 1;
            insert(db, id, row, order, None, now)?;
            commands::by_id(db, id, now)
        })
    }

    /// The batch that one of `devices` has had this order in. It fails if one has had the key for
    /// anything else.
    pub(crate) fn earlier_batch(&self, devices: &[Found], order: Order<'_>) -> Result<Option<u64>> {
        let rows = Vec::from_iter(devices.iter().map(|device| device.row));
        let mut batches =
            self.read(|db| earlier(db, &rows, order))?.into_values().map(|it| it.batch);
        match batches.next() {
            Some(first) if first.is_none() || batches.any(|other| other != first) => {
                Err(key_in_use())
            }
            first => Ok(first.flatten()),
        }
    }

    /// Adds `names` to `batch`, which it begins if there is none yet. Returns those that are full.
    pub(crate) fn queue_batch(
        &mut self,
        batch: &mut Option<u64>,
        names: &[&str],
        order: Order<'_>,
        now: Timestamp,
    ) -> Result<Vec<String>> {
        self.operate(|db| {
            let found = registry::unrevoked(registry::lock_all(db, names)?)?;
            let rows = Vec::from_iter(found.iter().map(|device| device.row));
            commands::close_expired(db, &rows, now.unix_millis())?;
            let (earlier, full) = (earlier(db, &rows, order)?, full(db, &rows)?);
            // The same request may be under way twice.
            *batch = batch.or(earlier.values().find_map(|it| it.batch));
            let (mut id, mut skipped) = (commands::last_id(db)?, Vec::new());
            for Found { row, name, .. } in
                found.into_iter().filter(|it| !earlier.contains_key(&it.row))
            {
                if full.contains(&row) {
                    skipped.push(name);
                } else {
                    id += 1;
                    insert(db, id, row, order, Some(*batch.get_or_insert(id)), now)?;
                }
            }
            Ok(skipped)
        })
    }

    pub(crate) fn batch(&self, id: u64, now: Timestamp) -> Result<BatchInfo> {
        self.read(|db| {
            let visible = Conditions::after((id, now)).visible(db, "c.device");
            let sql = format!(
                "SELECT CASE WHEN finished IS NOT NULL OR expires > ?2 THEN state
                     WHEN state = 'waiting' THEN 'expired' ELSE 'unknown' END, count(*), min(id)
                 FROM commands c WHERE batch = ?1 {visible} GROUP BY 1"
            );
            let counts: Vec<(CommandState, u64, u64)> =
                db.all(&sql, &visible, |row| row.unpack())?;
            let first = counts.iter().map(|it| it.2).min().ok_or(Error::UnknownBatch { id })?;
            let CommandInfo { command, command_hex, created, expires, .. } =
                commands::by_id(db, first, now)?;
            let mut states = BTreeMap::from(CommandState::ALL.map(|state| (state, 0)));
            states.extend(counts.iter().map(|&(state, count, _)| (state, count)));
            let devices = states.values().sum();
            Ok(BatchInfo { batch: id, command, command_hex, created, expires, devices, states })
        })
    }

    /// The id and the device of each command of a batch that has not been sent.
    pub(crate) fn waiting_in(&self, batch: u64) -> Result<Vec<(u64, DeviceRow)>> {
        self.read(|db| {
            let visible = Conditions::after([batch]).visible(db, "c.device");
            let sql = format!(
                "SELECT id, device FROM commands c WHERE batch = ?1 AND state = 'waiting' {visible}
                 ORDER BY id"
            );
            Ok(db.all(&sql, &visible, |row| row.unpack())?)
        })
    }

    pub(crate) fn cancel_waiting(
        &mut self,
        some: &[(u64, DeviceRow)],
        now: Timestamp,
    ) -> Result<()> {
        self.operate(|db| {
            activity::lock(db, some.iter().map(|&(_, device)| device))?;
            Ok(commands::cancel(db, &Vec::from_iter(some.iter().map(|&(id, _)| id)), now)?)
        })
    }
}

fn earlier(db: &Db, rows: &[DeviceRow], order: Order<'_>) -> Result<BTreeMap<DeviceRow, Earlier>> {
    let Some(key) = order.key else { return Ok(BTreeMap::new()) };
    let sql = "SELECT device, id, batch, payload = ?2 FROM commands
               WHERE device IN (..) AND idempotency_key = ?1";
    let found = db.among(sql, (key, order.payload), rows, |row| row.unpack::<(_, _, _, bool)>())?;
    let check = |(device, id, batch, is_same): (_, _, _, bool)| {
        is_same.then_some((device, Earlier { id, batch })).ok_or_else(key_in_use)
    };
    found.into_iter().map(check).collect()
}

fn key_in_use() -> Error {
    Error::refused("this idempotency key has been used for another command")
}

/// Those of `rows` that can take no more commands.
fn full(db: &Db, rows: &[DeviceRow]) -> SqlResult<Vec<DeviceRow>> {
    let sql = "SELECT device FROM commands WHERE device IN (..) AND finished IS NULL
               GROUP BY device HAVING count(*) >= ?1";
    db.among(sql, [MAX_PENDING], rows, |row| row.get(0))
}

fn insert(
    db: &Db,
    id: u64,
    row: DeviceRow,
    Order { wire_id, payload, lifetime, key }: Order<'_>,
    batch: Option<u64>,
    now: Timestamp,
) -> SqlResult<()> {
    db.run(
        "DELETE FROM commands WHERE device = ?1 AND finished IS NOT NULL AND id <= (
             SELECT id FROM commands WHERE device = ?1 AND finished IS NOT NULL
             ORDER BY id DESC LIMIT 1 OFFSET ?2)",
        (row, FINISHED_KEPT),
    )?;
    db.run(
        "INSERT INTO commands
             (id, device, wire_id, payload, state, created, expires, idempotency_key, batch)
         VALUES (?, ?, ?, ?, 'waiting', ?, ?, ?, ?)",
        (id, row, wire_id.0, payload, now, now.after(lifetime), key, batch),
    )?;
    let text = String::from_utf8_lossy(payload);
    Entry::new(EventKind::CommandQueued, format!("command {id}: {text}"))
        .of(row)
        .with(json!({ "command": id, "batch": batch }))
        .done(db, now);
    registry::announce(db, row)
}
