//! A device's readings, by sensor and thinned for plotting.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Serialize;
use utoipa::ToSchema;

use super::thinning::{Point, Thinner};
use crate::latest::outranks;
use crate::store::Sample;
use crate::{Gateway, ReadingQuery, Result, StoredReading};

const MAX_SERIES: usize = 100;
/// This many readings are taken however long that takes.
const ALWAYS_TAKEN: usize = 250_000;

#[derive(Serialize, ToSchema)]
#[schema(as = SeriesList)]
pub(super) struct Summary {
    series: Vec<Series>,
    /// False if the limit of 100 series, or of the time for reading them, left out those stored first.
    complete: bool,
}

/// The readings that share a name and a unit.
#[derive(Serialize, ToSchema)]
struct Series {
    name: String,
    unit: Option<String>,
    /// Readings, text included.
    count: usize,
    latest: StoredReading,
    /// In order of time. False is 0, true is 1, and text is left out.
    points: Vec<Point>,
}

struct Gathered {
    count: usize,
    /// Its id and its time.
    latest: (u64, i64),
    thinner: Thinner,
}

pub(super) fn summarise(
    gateway: &mut Gateway,
    device: String,
    millis: Range<i64>,
    points: usize,
    patience: Duration,
) -> Result<Summary> {
    let (mut sensors, mut has_room, started) = (BTreeMap::new(), true, Instant::now());
    let mut taken = 0;
    let has_ended = gateway.store().each_sample(&device, millis, |samples| {
        taken += samples.len();
        samples.into_iter().for_each(|sample| has_room &= gather(&mut sensors, sample));
        taken < ALWAYS_TAKEN || started.elapsed() < patience
    })?;
    let mut query = ReadingQuery { device: Some(device), limit: 1, ..ReadingQuery::default() };
    let mut series = Vec::new();
    for Gathered { count, latest: (id, _), thinner } in sensors.into_values() {
        query.after = id.saturating_sub(1);
        // Retention may have been faster.
        if let Some(latest) = gateway.readings(&query)?.readings.pop().filter(|it| it.id == id) {
            let (name, unit) = (latest.name.clone(), latest.unit.clone());
            series.push(Series { name, unit, count, latest, points: thinner.finish(points) });
        }
    }
    series.sort_by(|a, b| (&a.name, &a.unit).cmp(&(&b.name, &b.unit)));
    Ok(Summary { series, complete: has_ended && has_room })
}

/// Returns false if `sample` would begin one series too many.
fn gather(sensors: &mut BTreeMap<i64, Gathered>, sample: Sample) -> bool {
    let Sample { id, sensor, millis, received, value } = sample;
    if sensors.len() == MAX_SERIES && !sensors.contains_key(&sensor) {
        return false;
    }
    let first = || Gathered { count: 0, latest: (id, millis), thinner: Thinner::default() };
    let gathered = sensors.entry(sensor).or_insert_with(first);
    gathered.count += 1;
    gathered.thinner.add(millis, value);
    if outranks((millis, received), gathered.latest.1) {
        gathered.latest = (id, millis);
    }
    true
}
