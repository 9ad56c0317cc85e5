//! Making the rows that were saved agree with one another.

use std::collections::{BTreeMap, BTreeSet};

use crate::name::fold;
use crate::store::check::{self, Rule};
use crate::store::readings::{BLOCK_BITS, MOST_STREAMS_KEPT, last_id};
use crate::store::sql::{Db, FromCell, SqlResult};
use crate::{Salvage, Timestamp, check_device_name};

const OLD_MANIFEST: &str = "so an old manifest could enrol such a board again";

pub(super) fn mend(
    source: &Db,
    copy: &Db,
    default_class: &str,
    now: Timestamp,
    report: &mut Salvage,
) -> SqlResult<()> {
    let last = last_id(copy)?;
    enforce(copy, check::value_rules(), report)?;
    mend_names(copy, report)?;
    stand_in_for_devices(source, copy, default_class, now, report)?;
    super::sensors::complete(source, copy, report)?;
    super::images::drop_damaged(copy, report)?;
    rebuild_blocks(copy, last)?;
    rebuild_streams(copy)?;
    copy.script(
        "DELETE FROM resets WHERE device NOT IN (SELECT id FROM devices);
         UPDATE event_cursors
         SET position = min(position, (SELECT coalesce(max(id), 0) FROM event_log));
         DELETE FROM service WHERE rowid > (SELECT min(rowid) FROM service);
         INSERT INTO service SELECT (SELECT coalesce(max(service_millis), 0) FROM arrivals)
         WHERE NOT EXISTS (SELECT 1 FROM service)",
    )?;
    enforce(copy, check::reference_rules(), report)?;

    if !has_all_replaced_credentials(source, copy)? {
        report.missing.push(format!("the credentials of some replaced boards, {OLD_MANIFEST}"));
    }
    Ok(())
}

fn has_all_replaced_credentials(source: &Db, copy: &Db) -> SqlResult<bool> {
    let sql = "SELECT count(*) FROM replaced_credentials";
    let saved: u64 = copy.value(sql, ())?;
    let mut is_whole = true;
    let is_counted =
        super::read(source, sql, |row| row.get(0).map(|all: u64| is_whole &= saved == all))?;
    // The table has no index to count by, so only its pages show whether they hide rows.
    let sql = "PRAGMA integrity_check(replaced_credentials)";
    let is_checked = source.as_sqlite().is_none()
        || super::read(source, sql, |row| row.get(0).map(|said: String| is_whole &= said == "ok"))?;
    Ok(is_counted && is_checked && is_whole)
}

fn enforce(copy: &Db, rules: Vec<Rule>, report: &mut Salvage) -> SqlResult<()> {
    for Rule { table, holds, breach, repair } in rules {
        let (action, outcome) = match repair {
            Some(repair) => (format!("UPDATE {table} SET {repair}"), "were reset"),
            None => (format!("DELETE FROM {table}"), "were left out"),
        };
        let rows = copy.change(&format!("{action} WHERE NOT ({holds})"), ())?;
        if rows > 0 {
            report.missing.push(format!("`{table}`: rows that {breach} {outcome}: {rows}"));
        }
    }
    Ok(())
}

/// A device is found by its folded name. If the two names differ, nobody knows which is damaged.
fn mend_names(copy: &Db, report: &mut Salvage) -> SqlResult<()> {
    let sql = "SELECT id, name, folded_name FROM devices";
    for (id, name, folded) in copy.all(sql, (), |row| row.unpack::<(i64, String, String)>())? {
        if fold(&name) != folded {
            let chosen = free_name(copy, id, [&folded, &name])?;
            let sql = "UPDATE devices SET name = ?, folded_name = ? WHERE id = ?";
            copy.run(sql, (&chosen, fold(&chosen), id))?;
            report.missing.push(format!("the name of {chosen:?}, which may have been {name:?}"));
        }
    }
    Ok(())
}

/// The first of `wishes` that the device `id` can have, or else a name that says what it is.
fn free_name<'a>(
    copy: &Db,
    id: i64,
    wishes: impl IntoIterator<Item = &'a String>,
) -> SqlResult<String> {
    let wishes = wishes.into_iter().filter(|name| check_device_name(name).is_ok()).cloned();
    let mut names = wishes.chain([format!("lost-{id}")]);
    let mut attempt = 1;
    loop {
        let name = names.next().unwrap_or_else(|| format!("lost-{id}-{attempt}"));
        let sql = "SELECT EXISTS (SELECT 1 FROM devices WHERE folded_name = ? AND id != ?)";
        if !copy.value::<bool>(sql, (fold(&name), id))? {
            return Ok(name);
        }
        attempt += 1;
    }
}

/// One column of `devices` by id. SQLite reads it from that column's index, and not from the table.
fn from_index<T: FromCell>(source: &Db, column: &str) -> SqlResult<BTreeMap<i64, T>> {
    let mut found = BTreeMap::new();
    for order in ["ASC", "DESC"] {
        let sql = format!("SELECT id, {column} FROM devices ORDER BY {column} {order}");
        super::read(source, &sql, |row| {
            found.extend(row.unpack().ok());
            Ok(())
        })?;
    }
    Ok(found)
}

/// A device whose own row is lost keeps its readings and history. It comes back revoked, since it
/// may have been.
fn stand_in_for_devices(
    source: &Db,
    copy: &Db,
    class: &str,
    now: Timestamp,
    report: &mut Salvage,
) -> SqlResult<()> {
    let mut lost = BTreeSet::<i64>::new();
    for table in ["activity", "node_keys", "readings"] {
        let sql = format!(
            "SELECT DISTINCT device FROM {table} WHERE device NOT IN (SELECT id FROM devices)"
        );
        lost.extend(copy.all(&sql, (), |row| row.get::<i64>(0))?);
    }
    if lost.is_empty() {
        return Ok(());
    }
    let names = from_index::<String>(source, "folded_name")?;
    let credentials = from_index::<[u8; 16]>(source, "credential_id")?;
    let made_up = lost.iter().filter(|id| !credentials.contains_key(id)).count();
    if made_up > 0 {
        let lost = "the credentials of devices that are locked out";
        report.missing.push(format!("{lost}, {OLD_MANIFEST}: {made_up}"));
    }
    for id in lost {
        let name = free_name(copy, id, names.get(&id))?;
        // With its own credential's id, no old manifest can enrol it afresh.
        let credential = credentials.get(&id).copied().unwrap_or(i128::from(id).to_be_bytes());
        copy.run(
            "INSERT OR IGNORE INTO devices
                 (id, name, folded_name, credential_id, class, enrolled, revoked)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)",
            (id, &name, fold(&name), credential, class, now),
        )?;
        report.locked_out.push(name);
    }
    Ok(())
}

/// Ids go on from the highest that anything remembers, since `last` or a cursor may be past the
/// readings that were saved, and a consumer would miss an id that was used again.
fn rebuild_blocks(copy: &Db, last: i64) -> SqlResult<()> {
    copy.script(&format!(
        "DELETE FROM blocks;
         INSERT INTO blocks (id, last_reading, earliest, latest)
         SELECT id >> {BLOCK_BITS}, max(id), min(coalesce(time, received)),
             max(coalesce(time, received))
         FROM readings GROUP BY id >> {BLOCK_BITS}"
    ))?;
    let remembered =
        "SELECT max((SELECT coalesce(max(position), 0) FROM cursors WHERE position < 1 << 48),
                          (SELECT coalesce(max(last_reading), 0) FROM arrivals))";
    let last = last.max(copy.value(remembered, ())?);
    if last <= last_id(copy)? {
        return Ok(());
    }
    copy.run(
        "INSERT INTO blocks (id, last_reading, earliest, latest) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (id) DO UPDATE SET last_reading = ?2",
        (last >> BLOCK_BITS, last, i64::MAX, i64::MIN),
    )
}

/// Makes every stream expect a number past its last reading, so that a node which missed an
/// acknowledgement has nothing stored twice. No number goes back: the node no longer holds the
/// readings that were lost.
fn rebuild_streams(copy: &Db) -> SqlResult<()> {
    crate::store::activity::settle(copy)?;
    copy.script(&format!(
        "CREATE TEMP TABLE seen AS
         SELECT device, stream, max(number) + 1 AS next, max(received) AS used, count(*) AS stored,
             row_number() OVER (PARTITION BY device ORDER BY max(id) DESC) AS age
         FROM readings GROUP BY device, stream;
         CREATE INDEX temp.seen_by_stream ON seen (device, stream);

         INSERT INTO activity (device, last_seen, stored, streams)
         SELECT d.id, max(used), coalesce(sum(stored), 0), count(stream)
         FROM devices d LEFT JOIN seen ON device = d.id
         WHERE d.id NOT IN (SELECT device FROM activity) GROUP BY d.id;

         UPDATE activity SET stream = seen.stream FROM seen
         WHERE seen.device = activity.device AND age = 1 AND activity.stream IS NULL;
         UPDATE activity SET next = max(activity.next, seen.next) FROM seen
         WHERE seen.device = activity.device AND seen.stream = activity.stream;

         INSERT INTO closed_streams (device, stream, next, used, ordinal)
         SELECT device, seen.stream, seen.next, used, streams - age + 1
         FROM seen JOIN activity USING (device)
         WHERE seen.stream != activity.stream AND age <= {MOST_STREAMS_KEPT}
         ON CONFLICT (device, stream) DO UPDATE SET next = max(next, excluded.next);
         DROP TABLE seen"
    ))
}
