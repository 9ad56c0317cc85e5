//! Deleting readings that are too old, or too many.
//!
//! A reading's age is the time for which a server has run since it arrived. The wall clock plays
//! no part, so a clock that starts in 1970 or leaps to 2099 deletes nothing.

mod deletion;
pub(super) mod purge;
mod reserve;
mod shares;
pub(super) mod tally;

use std::path::Path;
use std::time::Duration;

pub(super) use self::reserve::Reserve;
pub(super) use self::shares::Round;
use self::tally::Tally;
use super::readings::{BLOCK, first_id, last_id};
use super::sql::{Db, Fault, Lock, SqlResult};
use super::{Log, Store};
use crate::time::millis;
use crate::{Error, Result, Retention};

/// What one short step of retention did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pruned {
    /// Deleted this many readings, or did other work. There may be more to do.
    Some(u64),
    Nothing,
    /// The store is too large, but only the newest readings are left.
    Stuck,
}

impl Store {
    /// Records that this server has run for `elapsed` since it last did so. Time that another
    /// gateway has counted meanwhile is not counted twice.
    pub(crate) fn age(&mut self, elapsed: Duration) -> Result<()> {
        self.with_reserve(|store| store.advance_clock(elapsed))
    }

    fn advance_clock(&mut self, elapsed: Duration) -> Result<()> {
        let ours = self.service_millis.map(|seen| seen.saturating_add(millis(elapsed)));
        self.service_millis = Some(self.write(|db| {
            db.lock(Lock::Retention)?;
            let shared = clock(db)?;
            let Some(ours) = ours.filter(|&ours| ours > shared) else { return Ok(shared) };
            db.run("UPDATE service SET millis = ?", [ours])?;
            let sql = "SELECT last_reading FROM arrivals ORDER BY service_millis DESC LIMIT 1";
            let last = last_id(db)?;
            if db.first(sql, (), |row| row.get(0))? != Some(last) {
                db.run("INSERT INTO arrivals VALUES (?, ?)", (ours, last))?;
            }
            Ok(ours)
        })?);
        Ok(())
    }

    /// Does about a block's worth of work, so that jobs never wait long.
    pub(crate) fn prune(&mut self, retention: &Retention) -> Result<Pruned> {
        let pruned = self.with_reserve(|store| store.prune_once(retention));
        if self.is_freeing_the_disk() {
            // This hands the log's space back, and lets the store's file shrink.
            let _ = self.empty_log();
        }
        if let Some(reserve) = &mut self.reserve
            && (!matches!(pruned, Ok(Pruned::Some(_))) || reserve.has_room())
        {
            reserve.fill();
        }
        pruned
    }

    /// Sets space aside for retention to work in, if the store is in a file.
    pub(crate) fn keep_reserve(&mut self) {
        let path = self.db.as_sqlite().and_then(|db| db.path()).filter(|path| !path.is_empty());
        self.reserve = path.and_then(|path| Reserve::keep(Path::new(path)));
    }

    /// Frees enough of the reserve to open the store at `path`, if that is what it lacks.
    pub(crate) fn make_room_to_open(path: &Path) -> bool {
        Reserve::open(path).is_ok_and(|reserve| reserve.spare_a_little())
    }

    /// Fails while the only space on the disk is the reserve's, which the nodes must not fill.
    pub(super) fn check_reserve(&self) -> SqlResult<()> {
        match self.is_freeing_the_disk() {
            true => Err(Fault::Store.because("the disk is full, and retention is freeing space")),
            false => Ok(()),
        }
    }

    fn is_freeing_the_disk(&self) -> bool {
        self.reserve.as_ref().is_some_and(Reserve::is_lent)
    }

    /// Tries `work` again in the reserve's space, if it has failed on a disk that is nearly full.
    fn with_reserve<T>(&mut self, work: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        match work(self) {
            Err(Error::Store { .. }) if self.reserve.as_mut().is_some_and(Reserve::lend) => {
                let _ = self.empty_log();
                work(self)
            }
            outcome => outcome,
        }
    }

    fn prune_once(&mut self, retention: &Retention) -> Result<Pruned> {
        let mut pruned = Pruned::Nothing;
        if *retention != Retention::default() && self.read(|db| Ok(has_work(db, retention)?))? {
            // A step that fails takes its round with it.
            let mut round = self.round.take();
            pruned = self.write(|db| Ok(step(db, retention, &mut round)?))?;
            self.round = round;
        }
        if !matches!(pruned, Pruned::Some(_))
            && self.db.release_space(self.is_freeing_the_disk())?
        {
            return Ok(Pruned::Some(0));
        }
        Ok(pruned)
    }

    /// The bytes in the database, without its log.
    pub(crate) fn size(&self) -> Result<u64> {
        Ok(self.db.size()?)
    }
}

pub(super) fn clock(db: &Db) -> SqlResult<i64> {
    db.value("SELECT millis FROM service", ())
}

fn last_expired(db: &Db, max_age: Option<Duration>) -> SqlResult<i64> {
    let Some(max_age) = max_age else { return Ok(0) };
    let sql = "SELECT last_reading FROM arrivals
               WHERE service_millis <= (SELECT millis FROM service) - ?
               ORDER BY service_millis DESC LIMIT 1";
    let expired = db.first(sql, [millis(max_age)], |row| row.get(0))?.unwrap_or(0);
    Ok(Log::Readings.released(db)?.min(expired))
}

/// Whether [`step`] is worth a write.
fn has_work(db: &Db, retention: &Retention) -> SqlResult<bool> {
    let tally = Tally::read(db)?;
    Ok(tally.uncounted >= BLOCK
        || tally::has_unused_sensors(db)?
        || expired_through(db, retention)?.is_some()
        || oversize(db, &tally, retention)? > 0)
}

fn step(db: &Db, retention: &Retention, round: &mut Option<Round>) -> SqlResult<Pruned> {
    db.lock(Lock::Retention)?;
    let mut tally = Tally::advance(db)?;
    if tally.uncounted > 0 {
        return Ok(Pruned::Some(0));
    }
    // These come first, since they may be all that makes the store too large.
    if tally::has_unused_sensors(db)? {
        return tally::delete_unused_sensors(db).map(|()| Pruned::Some(0));
    }
    if let Some(last) = expired_through(db, retention)? {
        let oldest = format!("WHERE id <= ? ORDER BY id LIMIT {BLOCK}");
        let doomed = tally::entries(db, &oldest, [last.min(tally.through)])?;
        return deletion::delete(db, &mut tally, &doomed).map(Pruned::Some);
    }
    let oversize @ 1.. = oversize(db, &tally, retention)? else { return Ok(Pruned::Nothing) };
    if !round.as_ref().is_some_and(|round| round.goes_on(&tally)) {
        *round = Round::plan(db, &tally, oversize)?;
    }
    round.as_mut().map_or(Ok(Pruned::Stuck), |round| round.step(db, &mut tally).map(Pruned::Some))
}

fn oversize(db: &Db, tally: &Tally, retention: &Retention) -> SqlResult<u64> {
    retention.max_size.map_or(Ok(0), |max| Ok(tally.used(db)?.saturating_sub(max)))
}

/// The id up to which readings have expired, if any of those is left.
fn expired_through(db: &Db, retention: &Retention) -> SqlResult<Option<i64>> {
    let last = last_expired(db, retention.max_age)?;
    Ok(first_id(db)?.filter(|&first| first <= last).map(|_| last))
}
