//! Tags, and the devices that they select.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::json;

use super::events::Entry;
use super::sql::{Conditions, Db, Row, SqlResult};
use super::{Store, damaged, registry, rollouts, settings};
use crate::core::job::DeviceRow;
use crate::{Error, EventKind, MAX_TAGS, Result, Selector, Tag, TagInfo, Timestamp};

pub(super) type Tags = BTreeMap<String, String>;

/// What is to become of one device's tags.
pub(super) struct Retagging<'a> {
    pub(super) row: DeviceRow,
    pub(super) name: &'a str,
    pub(super) class: &'a str,
    pub(super) set: &'a [Tag],
    pub(super) unset: &'a [String],
}

impl Store {
    /// Gives each device its tags, and takes from all the keys in `unset`. Returns how many changed.
    pub(crate) fn retag(
        &mut self,
        devices: &[(&str, &[Tag])],
        unset: &[String],
        now: Timestamp,
    ) -> Result<usize> {
        self.operate(|db| {
            let names: Vec<_> = devices.iter().map(|&(name, _)| name).collect();
            let found = registry::lock_all(db, &names)?;
            let changes: Vec<_> = (found.iter().zip(devices))
                .map(|(it, &(_, set))| Retagging {
                    row: it.row,
                    name: &it.name,
                    class: &it.class,
                    set,
                    unset,
                })
                .collect();
            let changed = apply(db, &changes, now)?;
            changed.iter().try_for_each(|&row| registry::announce(db, row))?;
            Ok(changed.len())
        })
    }

    /// Refuses a limited caller the keys by which a token or a setting selects devices.
    pub(crate) fn check_keys_are_free<'a>(
        &self,
        keys: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let Some(own) = &self.db.caller.within else { return Ok(()) };
        let sql = "SELECT EXISTS (SELECT 1 FROM tokens WHERE substr(tag, 1, length(?1)) = ?1)
                       OR EXISTS (SELECT 1 FROM settings WHERE substr(target, 1, length(?1)) = ?1)";
        for key in keys {
            // SECURITY: A limited token cannot change who sees a device, or what others set for it.
            if key == own.key() || self.db.value::<bool>(sql, [format!("{key}=")])? {
                return Err(Error::forbidden(format!(
                    "a token or a setting goes by the tag {key:?}, so a limited token cannot change it"
                )));
            }
        }
        Ok(())
    }

    /// Fails as giving these tags to devices of these names and classes would for want of a scope,
    /// but changes nothing.
    pub(crate) fn check_scope_for_tags<'a>(
        &self,
        devices: impl Iterator<Item = (&'a str, &'a str, &'a [Tag])>,
    ) -> Result<()> {
        if self.db.caller.may_deploy {
            return Ok(());
        }
        self.read(|db| {
            let followers = rollouts::Followers::load(db)?;
            for (name, class, set) in devices.filter(|(.., set)| followers.mention_any(set)) {
                let row = Vec::from_iter(registry::row_if_any(db, name)?);
                let before = of_each(db, &row)?.into_values().next().unwrap_or_default();
                let mut after = before.clone();
                after.extend(set.iter().map(|tag| (tag.key().into(), tag.value().into())));
                followers.check_scope(db, class, (&before, &after))?;
            }
            Ok(())
        })
    }

    /// The names, in order.
    pub(crate) fn select(&self, selector: &Selector) -> Result<Vec<String>> {
        self.read(|db| {
            let conditions = Conditions::after([selector.with_revoked])
                .and_if("d.class = ?", selector.class.as_ref())
                .tagged(db, "d.id", &selector.tags)?;
            let sql = format!(
                "SELECT d.name, d.folded_name FROM devices d
                 WHERE (?1 OR d.revoked IS NULL) {conditions} ORDER BY d.folded_name"
            );
            let mut names = Vec::new();
            // The folded name finds the device as well.
            db.each(&sql, &conditions, |row| {
                row.get(0).or_else(|_| row.get(1)).map(|it| names.push(it))
            })?;
            Ok(names)
        })
    }

    pub(crate) fn tags(&self) -> Result<Vec<TagInfo>> {
        self.read(|db| {
            let visible = Conditions::default().visible(db, "t.device");
            let sql = format!(
                "SELECT t.key, t.value, count(*) FROM tags t WHERE true {visible}
                 GROUP BY t.key, t.value ORDER BY t.key, t.value"
            );
            let all =
                db.all(&sql, &visible, |row| Ok(damaged::skip(row.unpack(), || "a tag".into())))?;
            let describe = |(key, value, devices)| TagInfo { key, value, devices };
            Ok(all.into_iter().flatten().map(describe).collect())
        })
    }
}

/// Changes the tags of devices that are locked, under the operator's lock. Returns those that
/// changed.
pub(super) fn apply(db: &Db, changes: &[Retagging<'_>], now: Timestamp) -> Result<Vec<DeviceRow>> {
    let mut all = of_each(db, &Vec::from_iter(changes.iter().map(|change| change.row)))?;
    let (followers, mut changed) = (rollouts::Followers::load(db)?, Vec::new());
    for &Retagging { row, name, class, set, unset } in changes {
        let tags = all.entry(row).or_default();
        let before = tags.clone();
        for (key, value) in unset.iter().filter_map(|key| tags.remove_entry(key)) {
            db.run("DELETE FROM tags WHERE device = ? AND key = ?", (row, &key))?;
            entry(EventKind::Untagged, &key, &value).of(row).done(db, now);
        }
        for (key, value) in set.iter().map(|tag| (tag.key(), tag.value())) {
            if tags.insert(key.into(), value.into()).is_none_or(|old| old != value) {
                let sql = "INSERT INTO tags (device, key, value) VALUES (?1, ?2, ?3)
                           ON CONFLICT (device, key) DO UPDATE SET value = ?3";
                db.run(sql, (row, key, value))?;
                entry(EventKind::Tagged, key, value).of(row).done(db, now);
            }
        }
        if tags.len() > MAX_TAGS {
            return Err(Error::refused(format!("{name:?} would have more than {MAX_TAGS} tags")));
        }
        if *tags != before {
            followers.check_scope(db, class, (&before, tags))?;
            followers.admit(db, row, class, (&before, tags), now)?;
            changed.push(row);
        }
    }
    settings::check_room(db, &changed, None)?;
    Ok(changed)
}

fn entry(kind: EventKind, key: &str, value: &str) -> Entry {
    Entry::new(kind, format!("{key}={value}")).with(json!({ "key": key, "value": value }))
}

pub(super) fn of_each(db: &Db, rows: &[DeviceRow]) -> SqlResult<BTreeMap<DeviceRow, Tags>> {
    let (sql, mut all) =
        ("SELECT device, key, value FROM tags WHERE device IN (..)", BTreeMap::new());
    db.among(sql, (), rows, |row| gather(&mut all, row)).map(|_| all)
}

pub(super) fn of_range(db: &Db, rows: RangeInclusive<i64>) -> SqlResult<BTreeMap<DeviceRow, Tags>> {
    let (sql, mut all) =
        ("SELECT device, key, value FROM tags WHERE device BETWEEN ? AND ?", BTreeMap::new());
    db.each(sql, [rows.start(), rows.end()], |row| gather(&mut all, row)).map(|()| all)
}

fn gather(all: &mut BTreeMap<DeviceRow, Tags>, row: &dyn Row) -> SqlResult<()> {
    if let Some((device, key, value)) = damaged::skip(row.unpack(), || "a tag".into()) {
        all.entry(device).or_default().insert(key, value);
    }
    Ok(())
}
