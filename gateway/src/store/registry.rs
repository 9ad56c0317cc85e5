//! An operator's changes to the registry.

use std::collections::HashMap;

use fyber_proto::{DeviceId, KeyId, Suite};
use serde_json::json;

use super::events::Entry;
use super::history::{self, Event};
use super::sql::{Conditions, Db, Lock, SqlResult};
use super::tags::{self, Retagging};
use super::{Store, activity, commands, devices, rollouts, sessions, settings};
use crate::core::job::{Device, DeviceRow};
use crate::name::fold;
use crate::{Error, EventKind, Result, Tag, Timestamp};

/// The public half of a credential, and whose it is.
pub(crate) struct Enrolment {
    pub(crate) name: String,
    pub(crate) class: String,
    pub(crate) id: DeviceId,
    pub(crate) keys: Vec<NodeKey>,
    pub(crate) tags: Vec<Tag>,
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

/// A device that an operator has named.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) row: DeviceRow,
    pub(crate) name: String,
    pub(crate) class: String,
    pub(super) revoked: bool,
    pub(super) suspended: bool,
}

impl Found {
    pub(crate) fn names(all: &[Self]) -> Vec<&str> {
        all.iter().map(|device| device.name.as_str()).collect()
    }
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

    /// Whether another board has taken this credential's place, or its device has been erased.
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
            if taken.iter().any(Option::is_some) || enrolments.iter().any(|it| !it.tags.is_empty())
            {
                db.lock(Lock::Operator)?;
            }
            activity::lock(db, taken.iter().flatten().copied())?;
            let (mut last, mut tagged) = (last_id(db)?, Vec::new());
            for (enrolment, taken) in enrolments.iter().zip(taken) {
                let (row, event, kind) = match taken {
                    Some(row) if may_replace => {
                        (replace(db, row, enrolment, now)?, Event::Replaced, EventKind::Replaced)
                    }
                    Some(_) => return Err(Error::DeviceExists { name: enrolment.name.clone() }),
                    None => {
                        last += 1;
                        (
                            insert(db, DeviceRow(last), enrolment, now)?,
                            Event::Enrolled,
                            EventKind::Enrolled,
                        )
                    }
                };
                for key in &enrolment.keys {
                    db.run(
                        "INSERT INTO node_keys (device, suite, gateway_key, generation, public_key)
                         VALUES (?, ?, ?, 0, ?)",
                        (row, key.suite.id(), key.gateway_key, &key.public_key),
                    )?;
                }
                let Enrolment { name, class, id, tags: set, .. } = enrolment;
                history::record(db, row, event, class, now.unix_millis())?;
                let data = json!({ "class": class, "id": id.to_string() });
                Entry::new(kind, format!("in the class {class}")).of(row).with(data).done(db, now);
                tagged.extend((!set.is_empty()).then_some(Retagging {
                    row,
                    name,
                    class,
                    set,
                    unset: &[],
                }));
            }
            if !tagged.is_empty() {
                tags::apply(db, &tagged, now)?;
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
        self.read(|db| each_to_move(db, &find_all(db, names)?, class, can_join, |_| Ok(())))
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
            each_to_move(db, &lock_all(db, names)?, class, can_join, |device| {
                db.run("UPDATE devices SET class = ? WHERE id = ?", (class, device.row))?;
                let detail = format!("from {} to {class}", device.class);
                history::record(db, device.row, Event::Moved, &detail, now.unix_millis())?;
                let data = json!({ "from": device.class, "to": class });
                Entry::new(EventKind::Moved, detail).of(device.row).with(data).done(db, now);
                announce(db, device.row)
            })
        })
    }

    /// Each of `names` once, in the order of their rows. It fails unless all are enrolled, and
    /// unrevoked too unless they `may_be_revoked`.
    pub(crate) fn find(&self, names: &[&str], may_be_revoked: bool) -> Result<Vec<Found>> {
        let mut found = self.read(|db| find_all(db, names))?;
        found.sort_by_key(|device| device.row);
        found.dedup_by_key(|device| device.row);
        if may_be_revoked { Ok(found) } else { unrevoked(found) }
    }

    pub(crate) fn rotate_node_keys(&mut self, names: &[&str], now: Timestamp) -> Result<()> {
        self.operate(|db| {
            for Found { row, .. } in unrevoked(lock_all(db, names)?)? {
                let sql =
                    "UPDATE node_keys SET rotate = true WHERE device = ? AND generation IS NOT NULL";
                db.run(sql, [row])?;
                Entry::new(EventKind::KeyRotationAsked, "").of(row).done(db, now);
                announce(db, row)?;
            }
            Ok(())
        })
    }
}

/// Shows `visit` those of `found` that are not in `class`, and then fails if any cannot join it.
fn each_to_move(
    db: &Db,
    found: &[Found],
    class: &str,
    can_join: impl Fn(&Device) -> bool,
    visit: impl Fn(&Device) -> SqlResult<()>,
) -> Result<()> {
    let mut stranded = Vec::new();
    for &Found { row, .. } in found.iter().filter(|device| device.class != class) {
        let device = devices::load(db, row)?;
        // It may have been named twice.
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

/// Those of `names` that exist for the caller, in the same order. It fails if one does not.
pub(super) fn find_all(db: &Db, names: &[&str]) -> Result<Vec<Found>> {
    let visible = Conditions::default().visible(db, "d.id");
    let sql = format!(
        "SELECT folded_name, id, class, revoked IS NOT NULL, suspended IS NOT NULL, name
         FROM devices d WHERE folded_name IN (..) {visible}"
    );
    let folded: Vec<_> = names.iter().map(|name| fold(name)).collect();
    let found = db.among(&sql, &visible, &folded, |from| {
        // Damage to the rest must not keep a device from being revoked.
        let (key, row): (String, _) = from.unpack()?;
        let (name, class) = (from.get(5).unwrap_or(key.clone()), from.get(2).unwrap_or_default());
        Ok((key, Found { row, name, class, revoked: from.get(3)?, suspended: from.get(4)? }))
    })?;
    let found = HashMap::<String, Found>::from_iter(found);
    let find = |(&name, key): (&&str, _)| {
        found.get(key).cloned().ok_or_else(|| Error::UnknownDevice { name: name.to_owned() })
    };
    names.iter().zip(&folded).map(find).collect()
}

/// For a caller with [`Lock::Operator`], without which nothing that is found can change.
pub(super) fn lock_all(db: &Db, names: &[&str]) -> Result<Vec<Found>> {
    let found = find_all(db, names)?;
    activity::lock(db, found.iter().map(|device| device.row))?;
    Ok(found)
}

pub(super) fn unrevoked(found: Vec<Found>) -> Result<Vec<Found>> {
    match found.iter().find(|device| device.revoked) {
        Some(device) => Err(Error::Revoked { name: device.name.clone() }),
        None => Ok(found),
    }
}

/// Whoever the caller is.
pub(super) fn row_if_any(db: &Db, name: &str) -> SqlResult<Option<DeviceRow>> {
    db.first("SELECT id FROM devices WHERE folded_name = ?", [fold(name)], |row| row.get(0))
}

pub(super) fn row(db: &Db, name: &str) -> Result<DeviceRow> {
    Ok(find_all(db, &[name])?[0].row)
}

macro_rules! last_revision {
    () => {
        "SELECT coalesce(max(revision), 0) FROM (SELECT max(revision) AS revision FROM devices
             UNION ALL SELECT max(revision) FROM erased_devices) AS revisions"
    };
}

pub(super) fn last_revision(db: &Db) -> SqlResult<i64> {
    db.value(last_revision!(), ())
}

/// Puts the device among the [`Store::changes`] of every running server. Only under
/// [`Lock::Operator`], or a server could see a later revision first and miss this one.
pub(super) fn announce(db: &Db, row: DeviceRow) -> SqlResult<()> {
    db.run(
        concat!("UPDATE devices SET revision = (", last_revision!(), ") + 1 WHERE id = ?"),
        [row],
    )
}

/// The highest id that a device has ever had.
fn last_id(db: &Db) -> SqlResult<i64> {
    let sql = "SELECT coalesce(max(id), 0) FROM (SELECT max(id) AS id FROM devices
                   UNION ALL SELECT max(id) FROM erased_devices) AS ids";
    db.value(sql, ())
}

/// Keeps any manifest from enrolling the device's present credential again.
pub(super) fn bar_credential(db: &Db, row: DeviceRow) -> SqlResult<()> {
    let sql = "INSERT INTO replaced_credentials SELECT credential_id FROM devices WHERE id = ?
               ON CONFLICT DO NOTHING";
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

/// Forgets the old board. The name, tags, settings, readings, history and waiting commands stay.
fn replace(db: &Db, row: DeviceRow, new: &Enrolment, now: Timestamp) -> SqlResult<DeviceRow> {
    bar_credential(db, row)?;
    db.run(
        "UPDATE devices SET credential_id = ?, class = ?, enrolled = ?, revoked = NULL,
             epoch = epoch + 1, suite = NULL, supported_suites = 0, firmware = NULL,
             boot_count = NULL, boot_nonce = NULL, clone_warning = NULL, failure_time = NULL,
             failure = NULL, can_update = false, suspended = NULL
         WHERE id = ?",
        (new.id.0, &new.class, now.unix_millis(), row),
    )?;
    db.run("DELETE FROM node_keys WHERE device = ?", [row])?;
    db.run("DELETE FROM resets WHERE device = ?", [row])?;
    sessions::remove_ticket(db, row)?;
    commands::abandon_sent(db, &[row], now.unix_millis())?;
    settings::forget(db, row)?;
    rollouts::start_over(db, row, now)?;
    rollouts::Followers::readmit(db, row, &new.class, now)?;
    announce(db, row)?;
    Ok(row)
}
