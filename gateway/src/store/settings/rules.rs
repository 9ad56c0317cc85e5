//! An operator's changes to the rules.

use fyber_proto::setting::{Digest, is_key};
use fyber_proto::{MAX_SETTING_KEY, MAX_SETTING_TEXT, MAX_SETTINGS};
use serde_json::json;

use super::{OWN, check_room, encode};
use crate::core::job::DeviceRow;
use crate::store::events::Entry;
use crate::store::query::VALUE_COLUMNS;
use crate::store::readings::value_cells;
use crate::store::sql::{Conditions, Db};
use crate::store::{Store, activity, registry};
use crate::{Error, EventKind, Result, Target, Timestamp, Value};

/// Bounds the memory for a check of many devices.
const CHECKED_AT_ONCE: usize = 1024;

impl Store {
    pub(crate) fn set(
        &mut self,
        target: &Target,
        key: &str,
        value: &Value,
        now: Timestamp,
    ) -> Result<()> {
        check_key(key)?;
        let encoded = encode(key, value).ok_or_else(|| {
            Error::refused(format!(
                "a setting is a finite number, a boolean, or text of at most {MAX_SETTING_TEXT} \
                 bytes without control characters"
            ))
        })?;
        let [key_digest, digest] = [key.as_bytes(), &encoded].map(|it| Digest::of(it).to_number());
        // This may take seconds, and so holds no lock.
        self.read(|db| check_room_of_all(db, target, key))?;
        self.operate(|db| {
            let (name, device) = resolve(db, target)?;
            check_distinct(db, key, key_digest)?;
            let precedence = match target {
                Target::All => 0,
                Target::Device(_) => OWN,
                Target::Tag(_) => {
                    let sql = "SELECT coalesce(max(precedence), 0) + 1 FROM settings WHERE precedence < ?";
                    db.value(sql, [OWN])?
                }
            };
            let [integer, float, boolean, text] = value_cells(value);
            db.run("DELETE FROM settings WHERE target = ? AND key = ?", (&name, key))?;
            db.run(
                &format!(
                    "INSERT INTO settings (target, key, {VALUE_COLUMNS}, key_digest, digest, precedence)
                     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
                ),
                (&name, key, integer, float, boolean, text, key_digest, digest, precedence),
            )?;
            if db.value::<usize>("SELECT count(*) FROM settings WHERE target = ?", [&name])? > MAX_SETTINGS {
                let cause = format!("{target} would have more than {MAX_SETTINGS} settings");
                return Err(Error::refused(format!("{cause}; unset some")));
            }
            entry(EventKind::SettingSet, target, key, Some(value)).of(device).done(db, now);
            Ok(())
        })
    }

    /// Returns whether there was such a rule.
    pub(crate) fn unset(&mut self, target: &Target, key: &str, now: Timestamp) -> Result<bool> {
        check_key(key)?;
        self.operate(|db| {
            let (name, device) = resolve(db, target)?;
            let had =
                db.change("DELETE FROM settings WHERE target = ? AND key = ?", (name, key))? > 0;
            if had {
                entry(EventKind::SettingUnset, target, key, None).of(device).done(db, now);
            }
            Ok(had)
        })
    }

    /// Those of the target's devices whose nodes take settings.
    pub(crate) fn takers_of_settings(&self, target: &Target) -> Result<Vec<DeviceRow>> {
        self.read(|db| members(db, target, "d.settings_held IS NOT NULL"))
    }

    /// Has running servers look at these devices again.
    pub(crate) fn announce(&mut self, rows: &[DeviceRow]) -> Result<()> {
        self.operate(|db| {
            activity::lock(db, rows.iter().copied())?;
            Ok(rows.iter().try_for_each(|&row| registry::announce(db, row))?)
        })
    }
}

/// The target as the schema spells it, and its device.
fn resolve(db: &Db, target: &Target) -> Result<(String, Option<DeviceRow>)> {
    let (name, tag) = match target {
        Target::Device(name) => {
            return registry::row(db, name).map(|row| (row.0.to_string(), Some(row)));
        }
        Target::Tag(tag) => (tag.to_string(), Some(tag)),
        Target::All => (String::new(), None),
    };
    // SECURITY: A limited token sets nothing for a device that lacks its tag.
    if db.caller.within.as_ref().is_some_and(|own| tag != Some(own)) {
        return Err(Error::forbidden("this token can set only for its own tag, or for one device"));
    }
    Ok((name, None))
}

fn members(db: &Db, target: &Target, condition: &str) -> Result<Vec<DeviceRow>> {
    let tags = if let Target::Tag(tag) = target { std::slice::from_ref(tag) } else { &[] };
    let (_, device) = resolve(db, target)?;
    let conditions = Conditions::default().and_if("d.id = ?", device).tagged(db, "d.id", tags)?;
    let sql = format!("SELECT d.id FROM devices d WHERE {condition} {conditions} ORDER BY d.id");
    Ok(db.all(&sql, &conditions, |row| row.get(0))?)
}

fn check_room_of_all(db: &Db, target: &Target, key: &str) -> Result<()> {
    let others =
        "SELECT count(*) FROM (SELECT DISTINCT key FROM settings WHERE key != ? LIMIT ?) AS others";
    if !matches!(target, Target::Device(_))
        && db.value::<usize>(others, (key, MAX_SETTINGS))? < MAX_SETTINGS
    {
        return Ok(());
    }
    let rows = members(db, target, "true")?;
    rows.chunks(CHECKED_AT_ONCE).try_for_each(|some| check_room(db, some, Some(key)))
}

fn check_key(key: &str) -> Result<()> {
    is_key(key).then_some(()).ok_or_else(|| {
        Error::refused(format!(
            "a setting's key has 1 to {MAX_SETTING_KEY} ASCII letters, digits, `_`, `-` and `.`"
        ))
    })
}

/// A node knows a key by its digest, and would keep replacing one of two that share it.
fn check_distinct(db: &Db, key: &str, digest: u32) -> Result<()> {
    let sql = "SELECT key FROM settings WHERE key_digest = ? LIMIT 1";
    match db.first(sql, [digest], |row| row.get::<String>(0))? {
        Some(other) if other != key => Err(Error::refused(format!(
            "by chance, nodes cannot tell {key:?} from a key that is in use; choose another"
        ))),
        _ => Ok(()),
    }
}

/// A device's name stays out of it, since that may change.
fn entry(kind: EventKind, target: &Target, key: &str, value: Option<&Value>) -> Entry {
    let change = value.map_or(key.to_owned(), |value| format!("{key} = {}", json!(value)));
    let detail = match target {
        Target::Device(_) => change,
        _ => format!("{change}, for {target}"),
    };
    let tag = if let Target::Tag(tag) = target { Some(tag) } else { None };
    Entry::new(kind, detail).with(json!({ "key": key, "value": value, "tag": tag }))
}
