//! Deleting every reading of some devices, with retention's accounts kept right.

use super::deletion;
use super::tally::{self, Entry, Tally};
use crate::core::job::DeviceRow;
use crate::store::readings::{BLOCK, BLOCK_BITS};
use crate::store::sql::{Db, SqlResult};

/// A step ends once it has looked at about this many readings, or has done as much work.
const STEP: usize = 2 * BLOCK as usize;
const QUERY_COST: usize = 32;
/// For more devices than this it is quicker to read each block whole.
const MOST_LOOKED_UP: usize = 512;

/// Deletes some readings of `devices`, which are in order, from the id `next` on, and moves that on.
/// Returns how many, or `None` at the end. The caller holds retention's lock.
pub(in crate::store) fn step(
    db: &Db,
    devices: &[DeviceRow],
    next: &mut i64,
) -> SqlResult<Option<u64>> {
    let mut tally = Tally::advance(db)?;
    if tally.uncounted > 0 {
        return Ok(Some(0));
    }
    let (mut doomed, mut cost) = (Vec::new(), 0);
    while cost < STEP {
        let sql = "SELECT min(id) FROM readings WHERE id BETWEEN ? AND ?";
        let Some(first) = db.value::<Option<i64>>(sql, (*next, tally.through))? else { break };
        let last = tally.through.min(first | (BLOCK - 1));
        let mut found: Vec<Entry> = match devices.len() > MOST_LOOKED_UP {
            true => tally::entries(db, "WHERE id BETWEEN ? AND ? ORDER BY id", (first, last))?,
            false => look_up(db, devices, first, last)?,
        };
        cost += QUERY_COST + devices.len().min(MOST_LOOKED_UP) + found.len();
        found.retain(|entry| devices.binary_search(&entry.device).is_ok());
        doomed.append(&mut found);
        *next = last + 1;
    }
    let count = deletion::delete(db, &mut tally, &doomed)?;
    Ok((cost >= STEP || count > 0).then_some(count))
}

/// The readings of `devices` among some ids of one block, in order.
pub(super) fn look_up(
    db: &Db,
    devices: &[DeviceRow],
    first: i64,
    last: i64,
) -> SqlResult<Vec<Entry>> {
    let filter = format!(
        "{} WHERE r.id >> {BLOCK_BITS} = ?1 AND r.id BETWEEN ?2 AND ?3 AND r.device IN (..)",
        db.index_hint(Some("readings_by_block_and_device")),
    );
    let range = (first >> BLOCK_BITS, first, last);
    let mut found = db.among(&tally::select_entries(&filter), range, devices, Entry::read)?;
    found.sort_unstable_by_key(|entry| entry.id);
    Ok(found)
}
