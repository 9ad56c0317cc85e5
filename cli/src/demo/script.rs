//! What a device of the demonstration measures.

use std::time::Duration;

use fyber_gateway::{StoredReading, Value};
use fyber_node::Time;

use crate::Sample;

/// The time between two measurements of a simulated room.
pub(super) const TICK: Duration = Duration::from_millis(500);
/// A room's sensors: name, unit, mean and swing.
const SENSORS: [(&str, &str, f64, f64); 2] =
    [("temperature", "Cel", 21.0, 2.5), ("humidity", "%RH", 45.0, 8.0)];

/// A sequence of readings, which can be gone through again to check the store.
#[derive(Debug)]
pub enum Script {
    /// Sent as fast as they are acknowledged.
    Recorded(Vec<Sample>),
    /// A room's climate, sent as it is measured.
    Simulated {
        /// Makes this room differ from the others.
        seed: u64,
        /// How many times it is measured.
        ticks: usize,
    },
}

impl Script {
    /// A simulated room that is measured for `duration`.
    pub fn simulated(seed: u64, duration: Duration) -> Self {
        Self::Simulated { seed, ticks: duration.div_duration_f64(TICK) as usize + 1 }
    }

    pub(super) fn length(&self) -> usize {
        match self {
            Self::Recorded(samples) => samples.len(),
            Self::Simulated { ticks, .. } => ticks * SENSORS.len(),
        }
    }

    /// How long after boot the reading at `index` is taken.
    pub(super) fn due(&self, index: usize) -> Duration {
        match self {
            Self::Recorded(_) => Duration::ZERO,
            Self::Simulated { .. } => TICK.mul_f64((index / SENSORS.len()) as f64),
        }
    }

    pub(super) fn sample(&self, index: usize) -> Option<Sample> {
        match *self {
            Self::Recorded(ref samples) => samples.get(index).cloned(),
            Self::Simulated { seed, .. } => (index < self.length()).then(|| {
                let (name, unit, mean, swing) = SENSORS[index % SENSORS.len()];
                let drift = (seed as f64 + self.due(index).as_secs_f64() / 20.0).sin();
                let noise = fastrand::Rng::with_seed(seed << 32 ^ index as u64).f64() - 0.5;
                let value = ((mean + swing * (drift + noise / 20.0)) * 100.0).round() / 100.0;
                let value = Value::Float(value);
                Sample { name: name.into(), value, unit: unit.into(), time: Time::Age(0) }
            }),
        }
    }

    /// Whether `stored` is the reading at `index`.
    pub(super) fn matches(&self, index: usize, stored: &StoredReading) -> bool {
        self.sample(index).is_some_and(|sent| {
            let is_on_time = match (sent.time, stored.time) {
                (Time::Unix(millis), Some(time)) => millis == time.unix_millis(),
                (Time::Age(_), Some(_)) | (Time::Unknown, None) => true,
                _ => false,
            };
            let unit = stored.unit.as_deref().unwrap_or_default();
            is_on_time
                && (&*sent.name, &sent.value, &*sent.unit) == (&stored.name, &stored.value, unit)
        })
    }
}
