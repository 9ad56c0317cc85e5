//! The registry as an operator sees it.

use std::collections::BTreeMap;
use std::time::Duration;

use fyber_proto::DeviceId;

use super::activity::Tail;
use super::damaged::{self, Lenient};
use super::retention::tally::Tally;
use super::sql::{Row, SqlResult, missing_row};
use super::{Store, commands, devices, history, registry, tags};
use crate::core::CLOCK_SLACK_MILLIS;
use crate::core::job::{Device, DeviceRow, KeyState};
use crate::core::keys::may_support;
use crate::{DeviceDetails, DeviceInfo, DeviceKey, Failure, Reset, Result, Timestamp};

const CLONE_WARNING_LASTS: Duration = Duration::from_secs(30 * 86_400);

const SELECT: &str = "
    SELECT d.name, d.class, d.suite, a.last_seen, d.revoked IS NOT NULL, a.address, k.gateway_key,
        d.firmware, d.interval_seconds, d.enrolled, d.clone_warning, d.failure_time, d.failure,
        a.stored, a.lost,
        (SELECT count(*) FROM commands WHERE device = d.id AND finished IS NULL AND expires > ?1),
        d.credential_id, d.folded_name, r.time, r.boot, r.cause, r.addresses,
        d.suspended IS NOT NULL, d.id, a.stream, a.next
    FROM devices d JOIN activity a ON a.device = d.id
    LEFT JOIN node_keys k ON k.device = d.id AND k.suite = d.suite
    LEFT JOIN resets r ON r.device = d.id";

impl Store {
    pub(crate) fn devices(&self, now: Timestamp) -> Result<Vec<DeviceInfo>> {
        let sql = format!("{SELECT} ORDER BY d.folded_name");
        let mut all = Vec::new();
        self.read(|db| {
            let (mut tags, tail) =
                (tags::of_range(db, DeviceRow::ALL)?, Tail::of(db, DeviceRow::ALL)?);
            Ok(db.each(&sql, [now], |row| {
                all.extend(damaged::skip(read(row, &mut tags, &tail, now), || "a device".into()));
                Ok(())
            })?)
        })?;
        all.retain(|device| device.has_tags(&self.caller().within));
        Ok(all)
    }

    /// Those of `rows` that exist for the caller, in the same order.
    #[cfg(feature = "http")]
    pub(crate) fn devices_at(&self, rows: &[DeviceRow], now: Timestamp) -> Result<Vec<DeviceInfo>> {
        let found = self.read(|db| {
            let (mut tags, tail) = (tags::of_each(db, rows)?, Tail::of_each(db, rows)?);
            Ok(db.among(&format!("{SELECT} WHERE d.id IN (..)"), [now], rows, |row| {
                let device = damaged::skip(read(row, &mut tags, &tail, now), || "a device".into());
                Ok((row.get::<DeviceRow>(23)?, device))
            })?)
        })?;
        let mut found = BTreeMap::from_iter(found);
        let found = rows.iter().filter_map(|row| found.remove(row)?);
        Ok(found.filter(|device| device.has_tags(&self.caller().within)).collect())
    }

    pub(crate) fn device(&self, name: &str, now: Timestamp) -> Result<DeviceDetails> {
        self.read(|db| {
            let row = registry::row(db, name)?;
            let (mut tags, tail) = (tags::of_each(db, &[row])?, Tail::of_each(db, &[row])?);
            let found = db.first(&format!("{SELECT} WHERE d.id = ?2"), (now, row), |row| {
                Ok((read(row, &mut tags, &tail, now)?, DeviceId(row.get(16)?)))
            })?;
            let (info, id) = found.ok_or_else(missing_row)?;
            let device = devices::load(db, row)?;
            let keys = device.keys.iter().map(|keys| describe_keys(&device, keys)).collect();
            let mut commands = commands::of_device(db, row, now)?;
            commands.retain(|command| command.state.is_pending());
            Ok(DeviceDetails { info, id, keys, commands, history: history::events(db, row)? })
        })
    }

    /// Shows `visit` each unrevoked device, by name.
    pub(crate) fn for_each_device(&self, visit: impl FnMut(&Device)) -> Result<()> {
        self.read(|db| Ok(devices::each_unrevoked(db, visit)?))
    }

    /// The classes of the unrevoked devices, if more than this many have been enrolled.
    pub(crate) fn classes_if_over(&self, devices: i64) -> Result<Option<Vec<String>>> {
        self.read(|db| {
            let is_large =
                db.value::<Option<i64>>("SELECT max(id) FROM devices", ())? > Some(devices);
            let sql = "SELECT DISTINCT class FROM devices WHERE revoked IS NULL";
            Ok(is_large.then(|| db.all(sql, (), |row| row.get(0))).transpose()?)
        })
    }

    pub(crate) fn reading_count(&self) -> Result<u64> {
        self.read(|db| Ok(Tally::read(db)?.count()))
    }
}

fn read(
    row: &dyn Row,
    tags: &mut BTreeMap<DeviceRow, tags::Tags>,
    tail: &Tail,
    now: Timestamp,
) -> SqlResult<DeviceInfo> {
    // The folded name finds the device as well.
    let name: String = row.get(0).or_else(|_| row.get(17))?;
    let device = row.get(23)?;
    let tags = tags.remove(&device).unwrap_or_default();
    let row = Lenient { row, subject: || format!("the device {name:?}") };
    let (last_seen, readings) =
        tail.complete(device, row.get(3), row.get(13), (row.get(24), row.get(25)));
    let revoked: bool = row.get(4);
    let suspended: bool = row.get(22);
    let interval_seconds: Option<u32> = row.get(8);
    let failure = Option::zip(row.get(11), row.get(12));
    Ok(DeviceInfo {
        name: row.get_or(0, name.clone()),
        class: row.get(1),
        tags,
        suite: row.get(2),
        last_seen,
        revoked,
        suspended,
        overdue: !(revoked || suspended) && is_overdue(last_seen, interval_seconds, now),
        address: row.get(5),
        key_id: row.get(6),
        firmware: row.get(7),
        interval_seconds,
        enrolled: row.get(9),
        clone_warning: recent_clone_warning(row.get(10), now),
        last_failure: failure.map(|(time, cause)| Failure { time, cause }),
        last_reset: row.get::<Option<Timestamp>>(18).map(|time| Reset {
            time,
            boot: row.get(19),
            cause: row.get(20),
            addresses: row.get::<String>(21).split_whitespace().map(str::to_owned).collect(),
        }),
        readings,
        lost_readings: row.get(14),
        pending_commands: row.get(15),
    })
}

/// A time far ahead is from before the clock went back. Nobody knows how long the device has been
/// silent since, and it must not pass for healthy until the clock has caught up.
pub(super) fn is_overdue(
    last_seen: Option<Timestamp>,
    interval_seconds: Option<u32>,
    now: Timestamp,
) -> bool {
    let Some((last_seen, interval_seconds)) = last_seen.zip(interval_seconds) else { return false };
    // The grace covers a drifting timer and a few retries.
    let allowed = i64::from(interval_seconds) * 1250 + 2000;
    let silence = now.unix_millis() - last_seen.unix_millis();
    silence > allowed || -silence > allowed.max(CLOCK_SLACK_MILLIS)
}

pub(super) fn recent_clone_warning(time: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
    time.filter(|time| time.after(CLONE_WARNING_LASTS) > now)
}

fn describe_keys(device: &Device, keys: &KeyState) -> DeviceKey {
    let &KeyState { suite, gateway_key, generation, candidate, rotate } = keys;
    let (is_asked, has_code) = (rotate || candidate.is_some(), may_support(device, suite));
    let (rotating, deferred) = (is_asked && has_code, is_asked && !has_code);
    DeviceKey { suite, gateway_key, generation, rotating, deferred }
}
