//! Settings as an operator sees them.

use super::{OWN, Rule, State};
use crate::core::job::DeviceRow;
use crate::name::fold;
use crate::store::query::{self, VALUE_COLUMNS};
use crate::store::sql::{Conditions, Row};
use crate::store::{Store, damaged, registry};
use crate::{Result, SettingInfo, SettingPage, SettingQuery, SettingRule, SettingState, Timestamp};

const DEVICES_AT_ONCE: usize = 1024;

/// What the gateway knows of a device's firmware.
#[derive(Clone, Copy)]
struct Firmware {
    has_connected: bool,
    takes_settings: bool,
}

impl Store {
    /// By key, and then from the rule that loses to the one that wins.
    pub(crate) fn setting_rules(&self) -> Result<Vec<SettingRule>> {
        let read = |row: &dyn Row| {
            let (key, target, device): (_, String, Option<String>) = row.unpack()?;
            Ok(SettingRule { key, value: query::value(row, 3)?, device, tag: target.parse().ok() })
        };
        self.read(|db| {
            let own_tag = db.caller.within.as_ref();
            let visible = Conditions::after((OWN, own_tag)).visible(db, "d.id");
            let sql = format!(
                "SELECT s.key, s.target, d.name, {VALUE_COLUMNS} FROM settings s
                 LEFT JOIN devices d
                     ON d.id = CASE WHEN s.precedence = ?1 THEN CAST(s.target AS BIGINT) END
                 WHERE s.precedence < ?1 AND (CAST(?2 AS TEXT) IS NULL OR s.target IN ('', ?2))
                     OR d.id IS NOT NULL {visible}
                 ORDER BY s.key, s.precedence, d.folded_name"
            );
            let all =
                db.all(&sql, &visible, |row| Ok(damaged::skip(read(row), || "a setting".into())))?;
            Ok(all.into_iter().flatten().collect())
        })
    }

    pub(crate) fn settings(&self, query: &SettingQuery) -> Result<SettingPage> {
        let is_asked_for = |setting: &SettingInfo| {
            query.key.as_ref().is_none_or(|key| *key == setting.key)
                && query.state.is_none_or(|state| state == setting.state)
        };
        self.read(|db| {
            let device = query.device.as_deref().map(|name| registry::row(db, name)).transpose()?;
            let after = query.after.as_deref().map(fold).unwrap_or_default();
            let mut conditions = Conditions::after([after])
                .and_if("d.id = ?", device)
                .tagged(db, "d.id", &query.tags)?;
            let sql = format!(
                "SELECT d.id, d.name, d.folded_name, d.suite IS NOT NULL, d.settings_held IS NOT NULL
                 FROM devices d WHERE d.folded_name > ?1 AND d.revoked IS NULL {conditions}
                 ORDER BY d.folded_name LIMIT {DEVICES_AT_ONCE}"
            );
            let mut page = SettingPage { settings: Vec::new(), cursor: query.after.clone(), more: false };
            let mut room = query.limit.max(1);
            loop {
                let devices: Vec<(DeviceRow, String, String, _, _)> =
                    db.all(&sql, &conditions, |row| row.unpack())?;
                let Some((_, _, last, ..)) = devices.last() else { return Ok(page) };
                conditions.rebind([last]);
                let rows = Vec::from_iter(devices.iter().map(|device| device.0));
                let (mut wanted, states) = (super::wanted(db, &rows)?, super::states(db, &rows)?);
                for (row, name, _, has_connected, takes_settings) in devices {
                    let firmware = Firmware { has_connected, takes_settings };
                    let before = page.settings.len();
                    let all = wanted.remove(&row).into_iter().flatten().map(|(key, rule)| {
                        describe(&name, key, states.get(&(row, rule.digest)), rule, firmware)
                    });
                    page.settings.extend(all.filter(is_asked_for));
                    room -= usize::from(page.settings.len() > before);
                    (page.cursor, page.more) = (Some(name), room == 0);
                    if page.more {
                        return Ok(page);
                    }
                }
                db.renew_snapshot()?;
            }
        })
    }
}

fn describe(
    device: &str,
    key: String,
    held: Option<&State>,
    rule: Rule,
    firmware: Firmware,
) -> SettingInfo {
    let held = held.filter(|_| firmware.takes_settings);
    let (state, reason) = match held {
        Some(State { is_rejected: true, reason, .. }) => (SettingState::Rejected, reason.clone()),
        Some(_) => (SettingState::Applied, None),
        None if firmware.has_connected && !firmware.takes_settings => {
            (SettingState::Pending, Some("its firmware takes no settings".into()))
        }
        None => (SettingState::Pending, None),
    };
    let source = match rule.precedence {
        0 => "all".into(),
        OWN => "device".into(),
        _ => rule.target,
    };
    let since = held.map(|held| Timestamp::from_unix_millis(held.since));
    SettingInfo { device: device.into(), key, value: rule.value, state, reason, source, since }
}
