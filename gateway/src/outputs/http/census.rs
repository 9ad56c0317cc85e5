//! A recent copy of every slice of the fleet.
//!
//! A request reads a small fleet afresh. Of a large one it reads only what an operator has changed,
//! and a task of its own goes round the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::store::{Edition, Slice};
use crate::{Gateway, Result};

pub(super) const MAX_AGE: Duration = Duration::from_secs(1);
/// In slices, so 32,767 devices.
const SMALL: usize = 8;
/// The round rests this many times as long as it works: while somebody is watching, and otherwise.
const REST_IF_WATCHED: u32 = 9;
const REST: u32 = 39;
const WATCHED_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Census {
    slices: BTreeMap<i64, (Instant, Arc<Slice>)>,
    edition: Edition,
    /// Those that are missing, or that an operator has changed.
    outdated: BTreeSet<i64>,
    looked: Option<Instant>,
    asked: Option<Instant>,
}

impl Census {
    pub(super) fn slices(&mut self, gateway: &mut Gateway) -> Result<Vec<Arc<Slice>>> {
        self.asked = Some(Instant::now());
        self.look_for_changes(gateway)?;
        if self.slices.len() <= SMALL {
            self.outdated.extend(self.slices.keys());
        }
        while let Some(&number) = self.outdated.first() {
            self.read(gateway, number)?;
        }
        Ok(self.slices.values().map(|(_, slice)| slice.clone()).collect())
    }

    /// One step of the round. Returns how long to rest.
    pub(super) fn advance(&mut self, gateway: &mut Gateway) -> Result<Duration> {
        let started = Instant::now();
        if self.looked.is_none_or(|at| at.elapsed() >= MAX_AGE / 2) {
            self.look_for_changes(gateway)?;
        }
        if self.slices.len() + self.outdated.len() <= SMALL {
            return Ok(MAX_AGE);
        }
        if let Some(&number) = self.outdated.iter().find(|it| !self.slices.contains_key(it)) {
            // The next request would have to wait for all of these.
            return self.read(gateway, number).map(|()| Duration::ZERO);
        }
        let oldest = self.slices.iter().map(|(&number, &(read, _))| (read, number)).min();
        if let Some((_, number)) = oldest.filter(|(read, _)| read.elapsed() >= MAX_AGE / 2) {
            self.read(gateway, number)?;
            let is_watched = self.asked.is_some_and(|at| at.elapsed() < WATCHED_FOR);
            return Ok(started.elapsed() * if is_watched { REST_IF_WATCHED } else { REST });
        }
        Ok(MAX_AGE / 4)
    }

    fn look_for_changes(&mut self, gateway: &mut Gateway) -> Result<()> {
        let (changed, edition) = gateway.store().changed_slices(self.edition)?;
        self.outdated.extend(changed);
        (self.edition, self.looked) = (edition, Some(Instant::now()));
        Ok(())
    }

    fn read(&mut self, gateway: &mut Gateway, number: i64) -> Result<()> {
        // If this fails, the next request must not be answered from the old copy.
        self.outdated.insert(number);
        let now = gateway.now();
        self.slices.insert(number, (Instant::now(), Arc::new(gateway.store().slice(number, now)?)));
        self.outdated.remove(&number);
        Ok(())
    }
}
