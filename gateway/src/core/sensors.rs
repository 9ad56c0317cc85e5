//! Sensor names, and how an entry of a batch becomes a reading.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use fyber_proto::wire::batch::{Entry, SensorRef};
use fyber_proto::{MAX_UNIX_MILLIS, Reading, Time};

use super::clock::Now;
use super::job::{NewReading, Sensor};
use crate::Value;

type Indexed = Vec<Option<Arc<Sensor>>>;

/// Lets the sessions of a fleet share one copy of each name, and of each table of names.
#[derive(Default)]
pub(super) struct SensorPool {
    sensors: HashSet<Arc<Sensor>>,
    tables: HashSet<Arc<Indexed>>,
}

fn intern<T: Eq + Hash>(pool: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    const CAPACITY: usize = 4096;
    if let Some(shared) = pool.get(&value) {
        return shared.clone();
    }
    if pool.len() == CAPACITY {
        pool.clear();
    }
    let shared = Arc::new(value);
    pool.insert(shared.clone());
    shared
}

/// The sensors that have an index in one session.
#[derive(Default)]
pub(super) struct SensorTable(Option<Arc<Indexed>>);

impl SensorTable {
    fn get(&self, index: usize) -> Option<&Arc<Sensor>> {
        self.0.as_ref()?.get(index)?.as_ref()
    }

    fn set(&mut self, pool: &mut SensorPool, index: usize, sensor: &Arc<Sensor>) {
        if self.get(index) != Some(sensor) {
            let mut table = self.0.take().map(Arc::unwrap_or_clone).unwrap_or_default();
            table.resize(table.len().max(index + 1), None);
            table[index] = Some(sensor.clone());
            self.0 = Some(intern(&mut pool.tables, table));
        }
    }

    /// Checks an entry and dates it, as if it had arrived `held` milliseconds before `now`.
    pub(super) fn resolve(
        &mut self,
        pool: &mut SensorPool,
        entry: Entry<'_>,
        now: Now,
        held: u32,
    ) -> Option<NewReading> {
        let check =
            |name, unit| Reading::new(name, entry.value).unit(unit).at(entry.time).check().ok();
        let sensor = match entry.sensor {
            SensorRef::Index(index) => {
                let sensor = self.get(index.into())?;
                check(&sensor.name, &sensor.unit)?;
                sensor.clone()
            }
            SensorRef::Spelled { index, name, unit } => {
                check(name, unit)?;
                let sensor =
                    intern(&mut pool.sensors, Sensor { name: name.into(), unit: unit.into() });
                if let Some(index) = index {
                    self.set(pool, index.into(), &sensor);
                }
                sensor
            }
        };
        let unix_millis = match entry.time {
            Time::Unix(millis) => Some(millis),
            Time::Age(age) => now
                .calendar_millis()
                .and_then(|millis| millis.checked_sub_unsigned(age.saturating_add(held.into())))
                .filter(|millis| (0..=MAX_UNIX_MILLIS).contains(millis)),
            _ => None,
        };
        Some(NewReading { sensor, value: Value::from_wire(entry.value)?, unix_millis })
    }
}
