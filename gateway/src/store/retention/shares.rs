//! Whose readings go when the store is too large.
//!
//! The devices that hold most are cut down to one level, the share, and lose their oldest readings.
//! A round lowers that level a little, and then walks through the blocks in order. So a fleet of
//! equals loses whole blocks at once, and a device that floods the store is the only one to lose any.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::tally::{self, Entry, Tally};
use super::{deletion, purge};
use crate::core::job::DeviceRow;
use crate::store::readings::BLOCK;
use crate::store::sql::{Db, SqlResult};

/// Size alone never takes this many of the newest readings, whatever else is filling the store.
const SPARED: i64 = 8192;
/// A round takes one part in this many of the weight, within the bounds below. Planning reads a row
/// for each device, so a round should last. But it overlooks a device that has grown meanwhile.
const ROUND_PART: i64 = 32;
const LEAST_ROUND: i64 = 1 << 16;
const MOST_ROUND: i64 = 1 << 23;
/// What a step may spend, where looking at one reading costs 1.
const STEP: usize = BLOCK as usize;
const QUERY_COST: usize = 64;
/// A reading that lies apart from others has a page rewritten for it alone.
const RUN_COST: usize = 8;
/// With more devices than this, reading a whole block is cheaper than looking each up.
const MOST_LOOKED_UP: usize = 1024;
const DEVICES_AT_ONCE: usize = 32;

pub(in crate::store) struct Round {
    /// The next id to look at, and the last.
    next: i64,
    last: i64,
    /// The weight that each device has yet to lose.
    due: HashMap<DeviceRow, i64>,
    /// Those whose oldest reading the walk has not reached, the nearest last.
    ahead: Vec<(i64, DeviceRow, i64)>,
    /// [`Tally::deleted`] when the round was planned, and after its last step.
    deleted: (i64, i64),
}

struct Holding {
    device: DeviceRow,
    weight: i64,
    oldest: i64,
    /// The part of the weight that is among the newest readings.
    spared: i64,
}

impl Holding {
    fn excess(&self, share: i64) -> i64 {
        (self.weight - share.max(self.spared)).max(0)
    }
}

impl Round {
    /// For a store that is `oversize` bytes too large. `None` if nothing can fairly be deleted.
    pub(super) fn plan(db: &Db, tally: &Tally, oversize: u64) -> SqlResult<Option<Self>> {
        let last = tally.through - SPARED;
        let mut spared = HashMap::<DeviceRow, i64>::new();
        for entry in tally::entries(db, "WHERE id > ? AND id <= ?", (last, tally.through))? {
            *spared.entry(entry.device).or_default() += entry.weight;
        }
        let sql = "SELECT device, weight, oldest FROM holdings WHERE weight > 0";
        let holdings = db.all(sql, (), |row| {
            let (device, weight, oldest) = row.unpack()?;
            Ok(Holding { device, weight, oldest, spared: *spared.get(&device).unwrap_or(&0) })
        })?;
        let share = share(&holdings, (tally.weight / ROUND_PART).clamp(LEAST_ROUND, MOST_ROUND));

        // Nobody else pays for what a device keeps beyond its share only because it is so new.
        let excused: i64 = holdings.iter().map(|holding| (holding.spared - share).max(0)).sum();
        let is_excused = tally.bytes_for(db, excused)? >= oversize;
        let mut ahead: Vec<_> = (holdings.iter())
            .filter(|holding| holding.excess(share) > 0 && (!is_excused || holding.spared > share))
            .map(|holding| (holding.oldest, holding.device, holding.excess(share)))
            .collect();
        ahead.sort_unstable_by_key(|&(oldest, ..)| Reverse(oldest));
        let (due, deleted) = (HashMap::new(), (tally.deleted(), tally.deleted()));
        Ok((!ahead.is_empty()).then_some(Self { next: 0, last, due, ahead, deleted }))
    }

    /// False if it is over, or if age or another gateway has deleted what it was planned for.
    pub(super) fn goes_on(&self, tally: &Tally) -> bool {
        !self.is_over() && self.deleted.1 == tally.deleted()
    }

    fn is_over(&self) -> bool {
        self.next > self.last || self.due.is_empty() && self.ahead.is_empty()
    }

    /// Walks on a little, and returns how many readings it deleted.
    pub(super) fn step(&mut self, db: &Db, tally: &mut Tally) -> SqlResult<u64> {
        let (mut doomed, mut cost) = (Vec::new(), 0);
        while cost < STEP && !self.is_over() {
            let Some((first, last)) = self.next_block(db)? else { break };
            let mut found;
            if self.due.len() > MOST_LOOKED_UP {
                found = tally::entries(db, "WHERE id BETWEEN ? AND ? ORDER BY id", (first, last))?;
                cost += QUERY_COST + found.len();
                found.retain(|entry| self.takes(entry));
            } else {
                found = purge::look_up(db, &Vec::from_iter(self.due.keys().copied()), first, last)?;
                cost += QUERY_COST * (1 + self.due.len() / DEVICES_AT_ONCE) + found.len();
                found.retain(|entry| self.takes(entry));
                cost += RUN_COST * deletion::runs(&found).count();
            }
            doomed.append(&mut found);
        }
        let count = deletion::delete(db, tally, &doomed)?;
        self.deleted.1 = tally.deleted();
        if self.is_over() && self.deleted.0 == self.deleted.1 {
            tracing::warn!("another program has deleted readings; retention counts them again");
            tally::start_afresh(db)?;
        }
        Ok(count)
    }

    /// Passes the next block that may concern it, and returns the ids to look at there.
    fn next_block(&mut self, db: &Db) -> SqlResult<Option<(i64, i64)>> {
        if let Some(&(oldest, ..)) = self.ahead.last().filter(|_| self.due.is_empty()) {
            self.next = self.next.max(oldest);
        }
        let sql = "SELECT min(id) FROM readings WHERE id >= ?";
        let first = db.value::<Option<i64>>(sql, [self.next])?.unwrap_or(i64::MAX);
        let last = self.last.min(first | (BLOCK - 1));
        self.next = last + 1;
        while let Some((_, device, excess)) = self.ahead.pop_if(|(oldest, ..)| *oldest <= last) {
            self.due.insert(device, excess);
        }
        Ok((first <= last).then_some((first, last)))
    }

    fn takes(&mut self, entry: &Entry) -> bool {
        let Some(excess) = self.due.get_mut(&entry.device) else { return false };
        *excess -= entry.weight;
        if *excess <= 0 {
            self.due.remove(&entry.device);
        }
        true
    }
}

/// The highest level such that cutting every device down to it takes `amount`, or else 0.
fn share(holdings: &[Holding], amount: i64) -> i64 {
    let (mut low, mut high) = (0, holdings.iter().map(|it| it.weight).max().unwrap_or(0));
    while high - low > 1 {
        let middle = low.midpoint(high);
        match holdings.iter().map(|holding| holding.excess(middle)).sum::<i64>() >= amount {
            true => low = middle,
            false => high = middle,
        }
    }
    low
}
