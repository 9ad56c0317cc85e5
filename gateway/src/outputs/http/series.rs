//! A device's readings, thinned for plotting. Each point keeps its extremes, so no spike is lost.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::Serialize;
use utoipa::ToSchema;

use crate::latest::outranks;
use crate::{Gateway, ReadingQuery, Result, StoredReading, Timestamp, Value};

const MAX_READINGS: usize = 200_000;
const MAX_SERIES: usize = 100;
const PAGE: usize = 10_000;

#[derive(Serialize, ToSchema)]
#[schema(as = SeriesList)]
pub(super) struct Summary {
    series: Vec<Series>,
    /// False if the limit of 200,000 readings or 100 series left out those stored first.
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

#[derive(Debug, PartialEq, Serialize, ToSchema)]
struct Point {
    time: Timestamp,
    mean: f64,
    min: f64,
    max: f64,
    count: usize,
}

struct Gathered {
    count: usize,
    latest: StoredReading,
    samples: Vec<Sample>,
}

/// Milliseconds since 1970, and a value.
type Sample = (i64, f64);

pub(super) fn summarise(gateway: &Gateway, query: ReadingQuery, points: usize) -> Result<Summary> {
    let mut query = ReadingQuery { limit: PAGE, newest_first: true, ..query };
    let mut sensors = BTreeMap::new();
    let mut taken = 0;
    let complete = 'pages: loop {
        let page = gateway.readings(&query)?;
        for reading in page.readings {
            if taken == MAX_READINGS || !gather(&mut sensors, reading) {
                break 'pages false;
            }
            taken += 1;
        }
        if !page.more {
            break true;
        }
        query.after = page.cursor;
    };
    let series = sensors.into_iter().map(|((name, unit), Gathered { count, latest, samples })| {
        Series { name, unit, count, latest, points: thin(samples, points) }
    });
    Ok(Summary { series: series.collect(), complete })
}

/// Returns false if `reading` would begin one series too many.
fn gather(
    sensors: &mut BTreeMap<(String, Option<String>), Gathered>,
    reading: StoredReading,
) -> bool {
    let time = |reading: &StoredReading| reading.time.unwrap_or(reading.received).unix_millis();
    let is_full = sensors.len() == MAX_SERIES;
    let gathered = match sensors.entry((reading.name.clone(), reading.unit.clone())) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(_) if is_full => return false,
        Entry::Vacant(entry) => {
            entry.insert(Gathered { count: 0, latest: reading.clone(), samples: Vec::new() })
        }
    };
    let number = match reading.value {
        Value::Integer(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        Value::Boolean(truth) => Some(truth.into()),
        Value::Text(_) => None,
    };
    gathered.count += 1;
    gathered.samples.extend(number.map(|number| (time(&reading), number)));
    if outranks((time(&reading), reading.received), time(&gathered.latest)) {
        gathered.latest = reading;
    }
    true
}

/// At most `points` points: the samples themselves, or one for each equal span that has any.
fn thin(mut samples: Vec<Sample>, points: usize) -> Vec<Point> {
    // They come newest first, and those with equal times are to stay in the order stored.
    samples.reverse();
    samples.sort_by_key(|&(time, _)| time);
    if samples.len() <= points {
        return samples.chunks(1).map(point).collect();
    }
    let (first, last) = (samples[0].0, samples[samples.len() - 1].0);
    let span = (last - first) / points as i64 + 1;
    samples.chunk_by(|a, b| (a.0 - first) / span == (b.0 - first) / span).map(point).collect()
}

fn point(samples: &[Sample]) -> Point {
    let count = samples.len();
    let values = || samples.iter().map(|&(_, value)| value);
    let (min, max) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
    Point {
        time: Timestamp::from_unix_millis(samples[0].0.midpoint(samples[count - 1].0)),
        // Divided first and clamped, since a sum could overflow.
        mean: values().map(|value| value / count as f64).sum::<f64>().clamp(min, max),
        min,
        max,
        count,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_every_sample_and_the_spike() {
        for points in [1, 7, 300, 9999] {
            let samples = (0..10_000).map(|n| (n * 3, if n == 4321 { 99.0 } else { 1.0 }));
            let thinned = thin(samples.collect(), points);
            assert!(thinned.len() <= points && thinned.is_sorted_by_key(|point| point.time));
            assert_eq!(thinned.iter().map(|point| point.count).sum::<usize>(), 10_000);
            assert_eq!(thinned.iter().filter(|point| point.max == 99.0).count(), 1);
        }
    }

    #[test]
    fn a_mean_is_always_a_number() {
        let mean = |values: [f64; 3]| thin(values.map(|value| (5, value)).into(), 1)[0].mean;
        assert_eq!([mean([f64::MAX; 3]), mean([3.0, 6.0, 12.0])], [f64::MAX, 7.0]);
    }
}
