//! Which reading of a sensor is its latest, whatever its device's clock says.
//!
//! The order of arrival decides, unless a reading is history that is sent after a newer one.

use crate::Timestamp;

/// A time worked out from an age includes the delay on the way.
const DELAY_MILLIS: i64 = 30_000;
/// A clock that has lost its time starts again in 1970, 1980 or 2000.
const UNSET_BEFORE: i64 = 978_307_200_000;

/// Whether a reading, given by its time and its arrival, is later than one that was stored after it.
#[cfg(feature = "http")]
pub(crate) fn outranks((time, received): (i64, Timestamp), stored_after: i64) -> bool {
    let is_future = time > received.unix_millis().saturating_add(DELAY_MILLIS);
    time > stored_after && stored_after >= UNSET_BEFORE && !is_future
}

/// What a sensor's readings so far have shown, in milliseconds since 1970.
#[cfg(feature = "mqtt")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Latest {
    /// The latest time seen. It is never in the future, so that one wrong date cannot pin a value.
    pub(crate) time: Option<i64>,
    /// The time and the arrival of the last reading, if that was left out.
    pub(crate) late: Option<(i64, i64)>,
}

#[cfg(feature = "mqtt")]
impl Latest {
    /// Takes in the next reading in the order stored, and says whether it is now the latest.
    pub(crate) fn admits(&mut self, time: Option<Timestamp>, received: Timestamp) -> bool {
        let (received, late) = (received.unix_millis(), self.late.take());
        let Some(time) = time.map(|time| time.unix_millis().min(received)) else { return true };
        // The gateway's own clock may have been set back too.
        let Some(latest) = self.time.filter(|&latest| latest <= received) else {
            self.time = Some(time);
            return true;
        };
        if time >= latest.saturating_sub(DELAY_MILLIS) {
            self.time = Some(time.max(latest));
            return true;
        }
        // History comes faster than it was measured. A clock that was set back keeps its pace.
        let keeps_pace = late.is_some_and(|(before, arrival)| {
            let passed = received.saturating_sub(arrival);
            (1..=passed.saturating_mul(2)).contains(&time.saturating_sub(before))
        });
        if keeps_pace || time < UNSET_BEFORE {
            self.time = Some(time);
            return true;
        }
        self.late = Some((time, received));
        false
    }
}

#[cfg(all(test, feature = "mqtt"))]
mod tests {
    use super::*;

    /// Each reading is its time and its arrival, in minutes from a day in 2027.
    fn admitted<const N: usize>(readings: [(i64, i64); N]) -> [bool; N] {
        let at = |minutes: i64| Timestamp::from_unix_millis(1_800_000_000_000 + minutes * 60_000);
        let mut latest = Latest::default();
        readings.map(|(time, received)| latest.admits(Some(at(time)), at(received)))
    }

    #[test]
    fn history_is_left_out_and_a_clock_that_was_set_back_is_followed() {
        assert_eq!(
            admitted([(0, 0), (-60, 1), (-50, 1), (-40, 1), (2, 2)]),
            [true, false, false, false, true]
        );
        assert_eq!(admitted([(0, 0), (-50, 10), (-40, 20), (-30, 30)]), [true, false, true, true]);
        assert_eq!(admitted([(0, 0), (-29_999_990, 0), (-29_999_980, 0), (1, 1)]), [true; 4]);
        assert_eq!(admitted([(5_000_000, 0), (1, 1)]), [true; 2]);
    }
}
