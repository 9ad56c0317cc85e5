//! Putting off the rewriting of `activity` while SQLite is busy.
//!
//! Readings are appended, but their devices are scattered: in a large fleet, each would dirty a page
//! of its own. So a large commit leaves those rows alone whose change is implied by [the
//! tail](super::tail), and a sweep brings them up to date in order, many to a page.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::Ledger;
use super::address::Address;
use super::tail::{self, Advance};
use crate::Result;
use crate::core::job::{Batch, DeviceRow};
use crate::store::sql::{Db, SqlResult};
use crate::store::{Store, readings};

/// A commit with fewer batches has too few pages to save.
const BUSY: usize = 256;
/// The sweep goes round the fleet once for this many readings, or sooner.
const ROUND: usize = 160_000;
const MOST_COMMITS_IN_A_ROUND: usize = 100;
const IDLE_STEPS_IN_A_ROUND: usize = 4;

/// Losing it is safe: [`tail::settle`] then does the work, but for new addresses.
#[derive(Default)]
pub(in crate::store) struct Deferred {
    pages: BTreeMap<i64, Box<Page>>,
    /// The start of the tail, as we wrote it. There are readings beyond it, so whoever settles them
    /// and starts another tail writes another number.
    start: Option<i64>,
    round: Option<Round>,
    /// Whether a large commit has come since the last idle step.
    was_busy: bool,
}

struct Round {
    /// The last reading when it began.
    began: i64,
    /// Out of [`ROUND`].
    progress: usize,
    next_page: i64,
}

struct Page {
    /// Each device's open stream and the number expected next in it, or [`UNKNOWN`].
    streams: [(i64, u64); DeviceRow::PAGE],
    /// Since the sweep last came by, oldest first.
    sightings: Vec<Sighting>,
}

/// No batch carries on from here.
const UNKNOWN: (i64, u64) = (0, u64::MAX);

struct Sighting {
    time: i64,
    address: Address,
    place: u8,
}

impl Deferred {
    /// Begins a commit that has this many batches. Returns whether it may [`take`](Self::take) them.
    pub(in crate::store) fn begin(&mut self, db: &Db, batches: usize) -> SqlResult<bool> {
        if tail::start(db)? != self.start {
            *self = Self::default();
            tail::settle(db)?;
        }
        Ok(batches >= BUSY && db.as_sqlite().is_some())
    }

    /// If `batch` only carries on its device's open stream, takes note of that, and returns the
    /// number of its first new reading. The caller must store that one and those after it.
    pub(in crate::store) fn take(
        &mut self,
        db: &Db,
        batch: &Batch,
        time: i64,
    ) -> SqlResult<Option<u64>> {
        let (number, place) = batch.device.place();
        let page = match self.pages.entry(number) {
            Entry::Occupied(page) => page.into_mut(),
            Entry::Vacant(page) => page.insert(Page::load(db, number)?),
        };
        let (stream, next) = &mut page.streams[place];
        let end = batch.first + batch.readings.len() as u64;
        let carries_on = *stream == i64::from_be_bytes(batch.stream.0)
            && (batch.first.max(batch.oldest)..end).contains(next);
        if !carries_on {
            return Ok(None);
        }
        if self.start.is_none() {
            self.start = Some(readings::last_id(db)?);
            tail::set_start(db, self.start)?;
        }
        page.sightings.push(Sighting { time, address: batch.address.into(), place: place as u8 });
        Ok(Some(std::mem::replace(next, end)))
    }

    /// Adds what has been put off to rows that were just read.
    pub(in crate::store) fn complete(&self, ledger: &mut Ledger) {
        for activity in &mut ledger.0 {
            let (number, place) = activity.device.place();
            let known = self.pages.get(&number).map(|page| page.streams[place]);
            if let Some((_, next)) = known.filter(|&known| known != UNKNOWN) {
                activity.stored += next.saturating_sub(activity.open.next);
                activity.open.next = next;
            }
        }
    }

    /// Takes note of rows that were written in full.
    pub(in crate::store) fn follow(&mut self, ledger: &Ledger) {
        for activity in &ledger.0 {
            let (number, place) = activity.device.place();
            if let Some((page, stream)) = self.pages.get_mut(&number).zip(activity.open.id) {
                page.streams[place] = (stream, activity.open.next);
            }
        }
    }

    /// Ends a commit that might take batches, once its `readings` are stored.
    pub(in crate::store) fn end(&mut self, db: &Db, readings: usize) -> SqlResult<()> {
        self.was_busy = true;
        self.sweep(db, readings.max(ROUND / MOST_COMMITS_IN_A_ROUND))
    }

    fn sweep(&mut self, db: &Db, step: usize) -> SqlResult<()> {
        let Some((&last, _)) = self.pages.last_key_value().filter(|_| self.start.is_some()) else {
            *self = Self::default();
            return Ok(());
        };
        let round = match &mut self.round {
            Some(round) => round,
            None => {
                let began = readings::last_id(db)?;
                self.round.insert(Round { began, progress: 0, next_page: i64::MIN })
            }
        };
        round.progress = ROUND.min(round.progress + step);
        let end = (i128::from(last + 1) * round.progress as i128 / ROUND as i128) as i64;
        for (&number, page) in self.pages.range_mut(round.next_page.min(end)..end) {
            page.save(db, number)?;
        }
        round.next_page = end;
        let Some(Round { began, .. }) = self.round.take_if(|it| it.progress == ROUND) else {
            return Ok(());
        };
        match self.pages.values().all(|page| page.sightings.is_empty()) {
            true => *self = Self::default(),
            false => self.start = Some(began),
        }
        tail::set_start(db, self.start)
    }
}

impl Page {
    fn load(db: &Db, number: i64) -> SqlResult<Box<Self>> {
        let mut page = Box::new(Self { streams: [UNKNOWN; _], sightings: Vec::new() });
        let first = number * DeviceRow::PAGE as i64;
        // A damaged row is left to the ordinary way, which fails only its own jobs.
        let sql = "SELECT device, stream, next FROM activity
                   WHERE device BETWEEN ? AND ? AND stream IS NOT NULL
                       AND next >= 0 AND lost >= 0 AND stored BETWEEN 0 AND 1 << 62";
        db.each(sql, (first, first + (DeviceRow::PAGE as i64 - 1)), |row| {
            if let Ok((device, stream, next)) = row.unpack() {
                page.streams[DeviceRow::place(device).1] = (stream, next);
            }
            Ok(())
        })?;
        Ok(page)
    }

    fn save(&mut self, db: &Db, number: i64) -> SqlResult<()> {
        let (sightings, mut latest) =
            (std::mem::take(&mut self.sightings), [None; DeviceRow::PAGE]);
        sightings.iter().for_each(|it| latest[usize::from(it.place)] = Some(it));
        for &Sighting { time, ref address, place } in latest.into_iter().flatten() {
            let (stream, next) = self.streams[usize::from(place)];
            let device = DeviceRow(number * DeviceRow::PAGE as i64 + i64::from(place));
            Advance { stream, next, time }.save(db, device, Some(address))?;
        }
        Ok(())
    }
}

impl Store {
    /// Carries the sweep on if no large commit has since the last call, and settles what a crash
    /// has left.
    pub(in crate::store) fn sweep_if_idle(&mut self) -> Result<()> {
        match std::mem::take(&mut self.deferred.was_busy) {
            true => Ok(()),
            false => self.sweep_activity(&[ROUND / IDLE_STEPS_IN_A_ROUND]),
        }
    }

    /// Leaves nothing put off.
    pub(crate) fn settle(&mut self) -> Result<()> {
        // The rest of this round, and then one more for the pages that it had passed.
        self.sweep_activity(&[ROUND, ROUND])
    }

    fn sweep_activity(&mut self, steps: &[usize]) -> Result<()> {
        let mut deferred = std::mem::take(&mut self.deferred);
        if tail::start(&self.db)?.is_some() {
            self.write(|db| {
                deferred.begin(db, 0)?;
                Ok(steps.iter().try_for_each(|&step| deferred.sweep(db, step))?)
            })?;
            self.deferred = deferred;
        }
        Ok(())
    }
}
