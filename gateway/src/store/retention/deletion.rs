//! Deleting readings, with all that was kept for their sake.

use super::tally::{Entry, Tally};
use crate::store::activity;
use crate::store::readings::{APPEND, BLOCK, BLOCK_BITS};
use crate::store::sql::{Cell, Db, SqlResult};

/// SQLite frees a page only when two thirds of it are empty. So where this many runs of readings go
/// from among others, the rest of their block is written anew, if that is not far more than went.
const RUNS_WORTH_PACKING: usize = 32;
const MOST_PACKED_FOR_EACH: usize = 4;

/// Deletes `doomed`, which are in order and are the oldest of their devices. Returns how many.
pub(super) fn delete(db: &Db, tally: &mut Tally, doomed: &[Entry]) -> SqlResult<u64> {
    let Some(newest) = doomed.last() else { return Ok(0) };
    activity::settle_through(db, newest.id)?;
    for in_block in doomed.chunk_by(|a, b| a.id >> BLOCK_BITS == b.id >> BLOCK_BITS) {
        for (first, last) in runs(in_block) {
            db.run("DELETE FROM readings WHERE id BETWEEN ? AND ?", (first, last))?;
        }
        let (first, last) = (in_block[0].id, in_block[in_block.len() - 1].id);
        if db.as_sqlite().is_some() && runs(in_block).count() >= RUNS_WORTH_PACKING {
            pack(db, first, last, in_block.len() * MOST_PACKED_FOR_EACH)?;
        }
        forget_block_if_empty(db, first >> BLOCK_BITS)?;
        forget_empty_arrivals(db, first, last)?;
    }
    tally.subtract(db, doomed)?;
    Ok(doomed.len() as u64)
}

/// The first and last id of each run of consecutive readings.
pub(super) fn runs(entries: &[Entry]) -> impl Iterator<Item = (i64, i64)> {
    entries.chunk_by(|a, b| a.id + 1 == b.id).map(|run| (run[0].id, run[run.len() - 1].id))
}

/// Rewrites the readings in a range, unless there are more than `most`.
fn pack(db: &Db, first: i64, last: i64, most: usize) -> SqlResult<()> {
    let range = "FROM readings WHERE id BETWEEN ? AND ?";
    if db.value::<usize>(&format!("SELECT count(*) {range}"), (first, last))? > most {
        return Ok(());
    }
    let select = format!("SELECT {} {range} ORDER BY id", APPEND.columns.join(", "));
    let rows = db.all(&select, (first, last), |row| {
        Ok((0..APPEND.columns.len()).map(|at| row.cell(at).map(Cell::into_owned)).collect())
    })?;
    // A damaged reading is left as it is.
    let Some(rows) = rows.into_iter().collect::<Option<Vec<Vec<_>>>>() else { return Ok(()) };
    db.run(&format!("DELETE {range}"), (first, last))?;
    db.insert_all(&APPEND, &rows.concat())
}

/// The newest block stays, and with it the count of ids.
fn forget_block_if_empty(db: &Db, block: i64) -> SqlResult<()> {
    db.run(
        "DELETE FROM blocks WHERE id = ? AND id < (SELECT max(id) FROM blocks)
             AND NOT EXISTS (SELECT 1 FROM readings WHERE id BETWEEN ? AND ?)",
        (block, block * BLOCK, (block + 1) * BLOCK - 1),
    )
}

/// Forgets the ticks around a range of ids that no longer date any reading. The newest stays.
fn forget_empty_arrivals(db: &Db, first: i64, last: i64) -> SqlResult<()> {
    db.run(
        "DELETE FROM arrivals
         WHERE last_reading >= coalesce(
                 (SELECT max(last_reading) FROM arrivals WHERE last_reading < ?1), 0)
             AND last_reading <= coalesce(
                 (SELECT min(last_reading) FROM arrivals WHERE last_reading >= ?2), ?2)
             AND service_millis < (SELECT max(service_millis) FROM arrivals)
             AND coalesce((SELECT max(id) FROM readings WHERE id <= arrivals.last_reading), 0)
                 <= coalesce((SELECT max(earlier.last_reading) FROM arrivals earlier
                     WHERE earlier.last_reading < arrivals.last_reading), 0)",
        (first, last),
    )
}
