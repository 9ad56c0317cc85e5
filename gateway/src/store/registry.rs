//! An operator's changes to the registry.

use fyber_proto::{DeviceId, KeyId, Suite};

use super::history::{self, Event};
use super::sql::{Db, Lock, SqlResult};
use super::{Store, activity, commands, devices, next_id, rollouts, sessions};
use crate::core::job::{Device, DeviceRow};
use crate::name::fold;
use crate::{Error, Result, Timestamp};

/// The public half of a credential, and whose it is.
pub(crate) struct Enrolment {
    pub(crate) name: String,
    pub(crate) class: String,
    pub(crate) id: DeviceId,
    pub(crate) keys: Vec<NodeKey>,
}

pub(crate) struct NodeKey {
    pub(crate) suite: Suite,
    /// The gateway key for this suite that the credential holds.
    pub(crate) gateway_key: KeyId,
    pub(crate) public_key: Vec<u8>,
}

/// What holds a name.
pub(crate) struct Registration {
    pub(crate) name: String,
    pub(crate) class: String,
    pub(crate) id: DeviceId,
    pub(crate) revoked: bool,
}

impl Store {
    pub(crate) fn registration(&self, name: &str) -> Result<Option<Registration>> {
        Ok(self.db.first(
            "SELECT name, class, credential_id, revoked IS NOT NULL FROM devices
             WHERE folded_name = ?",
            [fold(name)],
            |row| {
                let (name, class, id, revoked) = row.unpack()?;
                Ok(Registration { name, class, id: DeviceId(id), revoked })
            },
        )?)
    }

    /// The name that a credential is registered under.
    pub(crate) fn holder(&self, id: DeviceId) -> Result<Option<String>> {
        let sql = "SELECT name FROM devices WHERE credential_id = ?";
        Ok(self.db.first(sql, [id.0], |row| row.get(0))?)
    }

    /// Whether another board has taken this credential's place.
    pub(crate) fn was_replaced(&self, id: DeviceId) -> Result<bool> {
        Ok(self.db.value("SELECT count(*) FROM replaced_credentials WHERE id = ?", [id.0])?)
    }

    /// Registers all of `enrolments` or none. If one's name is taken, it replaces that device's
    /// board if it `may_replace`.
    pub(crate) fn enrol(
        &mut self,
        enrolments: &[Enrolment],
        may_replace: bool,
        now: Timestamp,
    ) -> Result<()> {
        self.write(|db| {
            db.lock(Lock::Enrolment)?;
            let taken = enrolments.iter().map(|enrolment| row_if_any(db, &enrolment.name));
            let taken = taken.collect::<SqlResult<Vec<_>>>()?;
            if taken.iter().any(Option::is_some) {
                db.lock(Lock::Operator)?;
            }
            activity::lock(db, taken.iter().flatten().copied())?;
            let mut next = next_id(db, "devices")?;
            for (enrolment, taken) in enrolments.iter().zip(taken) {
                let (row, event) = match taken {
                    Some(row) if may_replace => {
                        (replace(db, row, enrolment, now)?, Event::Replaced)
                    }
                    Some(_) => return Err(Error::DeviceExists { name: enrolment.name.clone() }),
                    None => {
                        next += 1;
                        (insert(db, DeviceRow(next - 1), enrolment, now)?, Event::Enrolled)
                    }
                };
                for key in &enrolment.keys {
                    db.run(
                        "INSERT INTO node_keys (device, suite, gateway_key, generation, public_key)
                         VALUES (?, ?, ?, 0, ?)",
                        (row, key.suite.id(), key.gateway_key, &key.public_key),
                    )?;
                }
                history::record(db, row, event, &enrolment.class, now.unix_millis())?;
            }
            Ok(())
        })
    }

    pub(crate) fn revoke(&mut self, name: &str, now: Timestamp) -> Result<()> {
        let now = now.unix_millis();
        self.operate(|db| {
            let row = row(db, name)?;
            activity::lock(db, [row])?;
            let sql = "UPDATE devices SET revoked = ?, epoch = epoch + 1
                       WHERE id = ? AND revoked IS NULL";
            if db.change(sql, (now, row))? > 0 {
                sessions::remove_ticket(db, row)?;
                commands::cancel_all(db, row, now)?;
                rollouts::leave(db, row)?;
                history::record(db, row, Event::Revoked, "", now)?;
                announce(db, row)?;
            }
            Ok(())
        })
    }

    /// Fails as [`move_devices`](Self::move_devices) would, but changes and locks nothing.
    pub(crate) fn check_move(
        &self,
        names: &[&str],
        class: &str,
        can_join: impl Fn(&Device) -> bool,
    ) -> Result<()> {
        self.read(|db| {
            let rows = names.iter().map(|name| row(db, name)).collect::<Result<Vec<_>>>()?;
            each_to_move(db, &rows, class, can_join, |_| Ok(()))
        })
    }

    /// Moves all of `names`, or none if one of them fails `can_join`.
    pub(crate) fn move_devices(
        &mut self,
        names: &[&str],
        class: &str,
        can_join: impl Fn(&Device) -> bool,
        now: Timestamp,
    ) -> Result<()> {
        self.operate(|db| {
            each_to_move(db, &lock_all(db, names, row)?, class, can_join, |device| {
                db.run("UPDATE devices SET class = ? WHERE id = ?", (class, device.row))?;
                let detail = format!("from {} to {class}", device.class);
                history::record(db, device.row, Event::Moved, &detail, now.unix_millis())?;
                announce(db, device.row)
            })
        })
    }

    /// Fails unless all of `names` are enrolled and unrevoked.
    pub(crate) fn check_unrevoked(&self, names: &[&str]) -> Result<()> {
        self.read(|db| names.iter().try_for_each(|name| unrevoked_row(db, name).map(drop)))
    }

    pub(crate) fn rotate_node_keys(&mut self, names: &[&str]) -> Result<()> {
        self.operate(|db| {
            for row in lock_all(db, names, unrevoked_row)? {
                let sql =
                    "UPDATE node_keys SET rotate = true WHERE device = ? AND generation IS NOT NULL";
                db.run(sql, [row])?;
                announce(db, row)?;
            }
            Ok(())
        })
    }
}

/// Shows `visit` those of `rows` that are not in `class`, and then fails if any cannot join it.
fn each_to_move(
    db: &Db,
    rows: &[DeviceRow],
    class: &str,
    can_join: impl Fn(&Device) -> bool,
    visit: impl Fn(&Device) -> SqlResult<()>,
) -> Result<()> {
    let mut stranded = Vec::new();
    for &row in rows {
        let device = devices::load(db, row)?;
        if device.class == class {
            continue;
        }
        if !device.revoked && !can_join(&device) {
            stranded.push(device.name.to_string());
        }
        visit(&device)?;
    }
    match stranded.is_empty() {
        true => Ok(()),
        false => Err(Error::CannotJoin { class: class.to_owned(), devices: stranded }),
    }
}

fn lock_all(
    db: &Db,
    names: &[&str],
    find: fn(&Db, &str) -> Result<DeviceRow>,
) -> Result<Vec<DeviceRow>> {
    let rows = names.iter().map(|name| find(db, name)).collect::<Result<Vec<_>>>()?;
    activity::lock(db, rows.iter().copied())?;
    Ok(rows)
}

pub(super) fn row_if_any(db: &Db, name: &str) -> SqlResult<Option<DeviceRow>> {
    db.first("SELECT id FROM devices WHERE folded_name = ?", [fold(name)], |row| row.get(0))
}

pub(super) fn row(db: &Db, name: &str) -> Result<DeviceRow> {
    row_if_any(db, name)?.ok_or_else(|| Error::UnknownDevice { name: name.to_owned() })
}

pub(super) fn unrevoked_row(db: &Db, name: &str) -> Result<DeviceRow> {
    let row = row(db, name)?;
    match db.value("SELECT revoked IS NULL FROM devices WHERE id = ?", [row])? {
        true => Ok(row),
        false => Err(Error::Revoked { name: name.to_owned() }),
    }
}

pub(super) fn last_revision(db: &Db) -> SqlResult<i64> {
    db.value("SELECT coalesce(max(revision), 0) FROM devices", ())
}

/// Puts the device among the [`Store::changes`] of every running server. Only under
/// [`Lock::Operator`], or a server could see a later revision first and miss this one.
pub(super) fn announce(db: &Db, row: DeviceRow) -> SqlResult<()> {
    let sql = "UPDATE devices SET revision = (SELECT max(revision) + 1 FROM devices) WHERE id = ?";
    db.run(sql, [row])
}

fn insert(db: &Db, row: DeviceRow, new: &Enrolment, now: Timestamp) -> SqlResult<DeviceRow> {
    db.run(
        "INSERT INTO devices (id, name, folded_name, credential_id, class, enrolled)
         VALUES (?, ?, ?, ?, ?, ?)",
        (row, &new.name, fold(&new.name), new.id.0, &new.class, now.unix_millis()),
    )?;
    db.run("INSERT INTO activity (device) VALUES (?)", [row])?;
    Ok(row)
}

/// Forgets the old board. The name, readings, history and waiting commands stay.
fn replace(db: &Db, row: DeviceRow, new: &Enrolment, now: Timestamp) -> SqlResult<DeviceRow> {
    db.run(
        "INSERT INTO replaced_credentials SELECT credential_id FROM devices WHERE id = ?
         ON CONFLICT DO NOTHING",
        [row],
    )?;
    db.run(
        "UPDATE devices SET credential_id = ?, class = ?, enrolled = ?, revoked = NULL,
             epoch = epoch + 1, suite = NULL, supported_suites = 0, firmware = NULL,
             boot_count = NULL, boot_nonce = NULL, clone_warning = NULL, failure_time = NULL,
             failure = NULL, can_update = false
         WHERE id = ?",
        (new.id.0, &new.class, now.unix_millis(), row),
    )?;
    db.run("DELETE FROM node_keys WHERE device = ?", [row])?;
    db.run("DELETE FROM resets WHERE device = ?", [row])?;
    sessions::remove_ticket(db, row)?;
    commands::abandon_sent(db, row, now.unix_millis())?;
    rollouts::start_over(db, row, now)?;
    announce(db, row)?;
    Ok(row)
}
