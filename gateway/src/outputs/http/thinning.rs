//! Any number of values as a few points, in bounded memory. Each point keeps its extremes, so no
//! spike is lost.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{Timestamp, Value};

/// Past twice this many groups, neighbours are merged until this many are left. It is well above
/// the most points that can be asked for.
const GROUPS: usize = 4096;

#[derive(Debug, PartialEq, Serialize, ToSchema)]
pub(super) struct Point {
    time: Timestamp,
    mean: f64,
    min: f64,
    max: f64,
    /// The reading of `min`, exactly as it was sent.
    #[schema(value_type = crate::info::Scalar)]
    low: Value,
    /// The reading of `max`, likewise.
    #[schema(value_type = crate::info::Scalar)]
    high: Value,
    /// The reading that was measured last, likewise.
    #[schema(value_type = crate::info::Scalar)]
    last: Value,
    count: usize,
}

/// Takes values newest first.
#[derive(Default)]
pub(super) struct Thinner(Vec<Group>);

/// Values that are near each other in time.
struct Group {
    start: i64,
    end: i64,
    count: usize,
    mean: f64,
    low: Value,
    high: Value,
    last: Value,
}

impl Thinner {
    pub(super) fn add(&mut self, millis: i64, value: Value) {
        let Some((mean, _)) = rank(&value) else { return };
        let (low, high) = (value.clone(), value.clone());
        self.0.push(Group { start: millis, end: millis, count: 1, mean, low, high, last: value });
        if self.0.len() == 2 * GROUPS {
            self.reduce(GROUPS);
        }
    }

    /// At most `points` points: the values themselves, or one for each equal span that has any.
    pub(super) fn finish(mut self, points: usize) -> Vec<Point> {
        // Those with equal times are to stay in the order stored.
        self.0.reverse();
        self.reduce(points);
        let point = |Group { start, end, count, mean, low, high, last }| {
            let [min, max] = [&low, &high].map(|value| rank(value).unwrap_or_default().0);
            let time = Timestamp::from_unix_millis(start.midpoint(end));
            Point { time, mean: mean.clamp(min, max), min, max, low, high, last, count }
        };
        self.0.into_iter().map(point).collect()
    }

    fn reduce(&mut self, most: usize) {
        self.0.sort_by_key(|group| group.start);
        let (Some(start), Some(end)) = (self.0.first(), self.0.get(most).and(self.0.last())) else {
            return;
        };
        let (start, span) = (start.start, end.start.abs_diff(start.start) / most as u64);
        let place = |group: &Group| group.start.abs_diff(start) / span.saturating_add(1);
        self.0.dedup_by(|next, kept| {
            let is_near = place(next) == place(kept);
            is_near.then(|| kept.absorb(next)).is_some()
        });
    }
}

impl Group {
    fn absorb(&mut self, other: &Self) {
        let count = self.count + other.count;
        // Weighted first, since a sum could overflow.
        let part = |group: &Self| group.mean * (group.count as f64 / count as f64);
        self.mean = (part(self) + part(other)).clamp(f64::MIN, f64::MAX);
        self.count = count;
        if other.end >= self.end {
            (self.end, self.last) = (other.end, other.last.clone());
        }
        if rank(&other.low) < rank(&self.low) {
            self.low = other.low.clone();
        }
        if rank(&other.high) > rank(&self.high) {
            self.high = other.high.clone();
        }
    }
}

/// The nearest float, and for a large integer what sets it apart from others that have the same.
fn rank(value: &Value) -> Option<(f64, i64)> {
    match *value {
        Value::Integer(number) => Some((number as f64, number)),
        Value::Float(number) => number.is_finite().then_some((number, number as i64)),
        Value::Boolean(truth) => Some((truth.into(), truth.into())),
        Value::Text(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thin(samples: impl IntoIterator<Item = (i64, Value)>, points: usize) -> Vec<Point> {
        let mut thinner = Thinner::default();
        for (millis, value) in samples {
            thinner.add(millis, value);
            assert!(thinner.0.len() < 2 * GROUPS);
        }
        thinner.finish(points)
    }

    #[test]
    fn thinning_keeps_every_sample_and_the_spike() {
        for points in [1, 7, 300, 2000] {
            let sample = |n: i64| (n * 3, Value::Float(if n == 4321 { 99.0 } else { 1.0 }));
            let thinned = thin((0..100_000).rev().map(sample), points);
            assert!((points * 3 / 4..=points).contains(&thinned.len()));
            assert!(thinned.is_sorted_by_key(|point| point.time));
            assert_eq!(thinned.iter().map(|point| point.count).sum::<usize>(), 100_000);
            assert_eq!(thinned.iter().filter(|point| point.max == 99.0).count(), 1);
        }
    }

    #[test]
    fn a_point_keeps_the_state_that_it_ends_in() {
        let door = [(3, true), (2, false), (1, false)].map(|(at, it)| (at, Value::Boolean(it)));
        assert_eq!(thin(door, 1)[0].last, Value::Boolean(true));
    }

    #[test]
    fn a_mean_is_always_a_number() {
        let mean = |values: [f64; 3]| thin(values.map(|it| (5, Value::Float(it))), 1)[0].mean;
        assert_eq!([mean([f64::MAX; 3]), mean([3.0, 6.0, 12.0])], [f64::MAX, 7.0]);
    }

    #[test]
    fn extremes_keep_the_digits_that_a_float_lacks() {
        let values = [4, 3, 5].map(|n| (0, Value::Integer((1 << 53) + n)));
        let [Point { low, high, .. }] = &thin(values.clone(), 1)[..] else { panic!() };
        assert_eq!([low, high], [&values[1].1, &values[2].1]);
    }
}
