//! Settings: the operator's rules, and what each node holds.
//!
//! What a device should have is worked out from the rules whenever it is needed. So nothing has to
//! be kept in step when a tag changes or a board is replaced, and no interruption can leave it wrong.

mod reports;
mod rules;
mod view;

use std::collections::BTreeMap;

use fyber_proto::MAX_SETTINGS;
use fyber_proto::setting::{MAX_ENCODED, Setting};
use fyber_proto::wire::Writer;

pub(super) use self::reports::{forget, note_summary, report};
use super::damaged;
use super::query::{self, VALUE_COLUMNS};
use super::sql::{Db, Row, SqlResult};
use crate::core::job::DeviceRow;
use crate::{Error, Result, Value};

/// True of a device `d` whose node should report on its settings.
macro_rules! settings_waiting {
    () => {
        "CASE WHEN d.settings_held IS NULL THEN false ELSE d.settings_held != (
             SELECT coalesce(sum(winner % 4294967296), 0) FROM (
                 SELECT max(precedence * 4294967296 + digest) AS winner FROM (
                     SELECT key, precedence, digest FROM settings
                     WHERE target IN ('', CAST(d.id AS TEXT))
                     UNION ALL SELECT s.key, precedence, digest FROM tags g CROSS JOIN settings s
                     WHERE g.device = d.id AND s.target = g.key || '=' || g.value
                 ) AS rules GROUP BY key
             ) AS winners) END"
    };
}
pub(super) use settings_waiting;

/// The precedence of a device's own rules. Those for all have 0, and those for tags lie between.
const OWN: u32 = 1 << 30;

/// A row of `settings`, without its key.
struct Rule {
    target: String,
    value: Value,
    digest: u32,
    precedence: u32,
}

/// One device's settings, by key.
type Wanted = BTreeMap<String, Rule>;

/// The rules that win for each of `rows` that has any.
fn wanted(db: &Db, rows: &[DeviceRow]) -> SqlResult<BTreeMap<DeviceRow, Wanted>> {
    let columns = format!("s.key, s.target, s.digest, s.precedence, {VALUE_COLUMNS}");
    let sql = format!(
        "SELECT d.id, {columns} FROM devices d CROSS JOIN settings s
         WHERE d.id IN (..) AND s.target IN ('', CAST(d.id AS TEXT))
         UNION ALL SELECT g.device, {columns} FROM tags g CROSS JOIN settings s
         WHERE g.device IN (..) AND s.target = g.key || '=' || g.value"
    );
    let read = |row: &dyn Row| {
        let (device, key, target, digest, precedence) = row.unpack()?;
        Ok((device, key, Rule { target, value: query::value(row, 5)?, digest, precedence }))
    };
    let mut all = BTreeMap::<DeviceRow, Wanted>::new();
    db.among(&sql, (), rows, |row| {
        if let Some((device, key, rule)) = damaged::skip(read(row), || "a setting".into()) {
            let wanted = all.entry(device).or_default();
            if wanted.get(&key).is_none_or(|other| other.precedence < rule.precedence) {
                wanted.insert(key, rule);
            }
        }
        Ok(())
    })?;
    Ok(all)
}

/// Fails if one of `rows` has more settings than a node can hold, or would have with `another`.
pub(super) fn check_room(db: &Db, rows: &[DeviceRow], another: Option<&str>) -> Result<()> {
    let is_over = |wanted: &Wanted| {
        wanted.len() + usize::from(another.is_some_and(|key| !wanted.contains_key(key)))
            > MAX_SETTINGS
    };
    let Some((row, _)) = wanted(db, rows)?.into_iter().find(|(_, wanted)| is_over(wanted)) else {
        return Ok(());
    };
    let name: String = db.value("SELECT name FROM devices WHERE id = ?", [row])?;
    Err(Error::refused(format!(
        "{name:?} would have more than {MAX_SETTINGS} settings; unset some"
    )))
}

/// As a node gets it. `None` if it is beyond the limits.
fn encode(key: &str, value: &Value) -> Option<Vec<u8>> {
    let mut buffer = [0; MAX_ENCODED];
    let mut encoded = Writer::new(&mut buffer);
    encoded.put(&Setting { key, value: value.as_wire() }).ok()?;
    Setting::parse(encoded.written())?;
    Some(encoded.written().to_vec())
}

/// A row of `setting_states`.
#[derive(Clone, PartialEq)]
struct State {
    is_rejected: bool,
    reason: Option<String>,
    since: i64,
}

/// By device and digest.
fn states(db: &Db, rows: &[DeviceRow]) -> SqlResult<BTreeMap<(DeviceRow, u32), State>> {
    let sql =
        "SELECT device, digest, rejected, reason, since FROM setting_states WHERE device IN (..)";
    let all = db.among(sql, (), rows, |row| {
        Ok(damaged::skip(row.unpack(), || "a setting's state".into()))
    })?;
    let entry = |(device, digest, is_rejected, reason, since)| {
        ((device, digest), State { is_rejected, reason, since })
    };
    Ok(all.into_iter().flatten().map(entry).collect())
}
