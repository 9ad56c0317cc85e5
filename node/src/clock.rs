//! What the node knows of the time, so that a reading keeps its own through sleep and reboots.
//!
//! The node's clock counts milliseconds through one boot, deep sleeps included. A reading's time is
//! the first of these that exists, and otherwise unknown:
//!
//! 1. its age, while the clock that it was taken on still runs;
//! 2. the date by an [`Anchor`], which that clock was given later;
//! 3. the date that the node knew when it was taken, which its entry holds.

use core::ops::Range;

use fyber_proto::Instant;
use serde::{Deserialize, Serialize};

use crate::StorageError;
use crate::context::Context;

/// Two dates that differ by more than this do not come from the same clock.
const STEP_MILLIS: u64 = 10_000;
/// A sleep may be wrong by this and by an eighth, which is more than any oscillator drifts.
const SLEEP_SLACK_MILLIS: u64 = 60_000;
const MAX_ANCHORS: usize = 4;

/// The date at which the node's clock read zero, in milliseconds since 1970.
type DateAtZero = i64;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Clock {
    /// The node's time less the application's, which may start again after each deep sleep.
    #[serde(skip)]
    offset: u64,
    /// Where in the queue the readings begin that were taken on this clock.
    first_position: u64,
    by_gateway: Option<Heard>,
    by_application: Option<DateAtZero>,
    /// Whether the anchors in RAM are ahead of those in flash.
    has_unsaved_anchors: bool,
}

/// What the gateway's last welcome says of the date.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Heard {
    date_at_zero: DateAtZero,
    /// How far that may be wrong, since the welcome was made at some time during the exchange.
    error_millis: u32,
    at: Instant,
    /// The end of the queue at that time.
    position: u64,
    /// The end of the queue when the node last woke, if it has slept since.
    position_at_waking: Option<u64>,
}

impl Heard {
    fn agrees_with(&self, other: DateAtZero, tolerance: u64) -> bool {
        self.date_at_zero.abs_diff(other) <= tolerance.saturating_add(self.error_millis.into())
    }

    /// The gateway's date when the node's clock reads `now`, in milliseconds.
    fn date(&self, now: Instant) -> u64 {
        now.as_millis().wrapping_add_signed(self.date_at_zero)
    }
}

fn date_at_zero(unix_millis: u64, now: Instant) -> DateAtZero {
    unix_millis.wrapping_sub(now.as_millis()) as DateAtZero
}

impl Clock {
    /// The clock of a boot that finds the queue ending at this position.
    pub(crate) fn new(queue_end: u64) -> Self {
        Self { first_position: queue_end, ..Self::default() }
    }

    pub(crate) fn node_time(&self, application_time: Instant) -> Instant {
        Instant::from_millis(application_time.as_millis().wrapping_add(self.offset))
    }

    pub(crate) fn application_time(&self, node_time: Instant) -> Instant {
        let millis = i128::from(node_time.as_millis()) - i128::from(self.offset as i64);
        Instant::from_millis(millis.clamp(0, u64::MAX.into()) as u64)
    }

    /// Whether the reading at `position`, if it is of this boot, was taken on this clock.
    pub(crate) fn has_run_since(&self, position: u64) -> bool {
        position >= self.first_position
    }

    /// The application's date is the finer, but the gateway's is believed where they disagree.
    pub(crate) fn date_at_zero(&self) -> Option<DateAtZero> {
        let agrees = |&own: &_| self.by_gateway.is_none_or(|it| it.agrees_with(own, STEP_MILLIS));
        self.by_application.filter(agrees).or(self.by_gateway.map(|heard| heard.date_at_zero))
    }

    pub(crate) fn gateway_seconds(&self, now: Instant) -> Option<u64> {
        Some(self.by_gateway?.date(now) / 1000)
    }

    /// Goes on after a deep sleep, so that the application's `now` is the node's `then`. If the
    /// sleep was not `timed`, no date and no age reaches across it.
    pub(crate) fn wake(&mut self, now: Instant, then: Instant, timed: bool, queue_end: u64) {
        self.offset = then.as_millis().wrapping_sub(now.as_millis());
        if !timed {
            (self.first_position, self.by_gateway, self.by_application) = (queue_end, None, None);
        }
        if let Some(heard) = &mut self.by_gateway {
            heard.position_at_waking = Some(queue_end);
        }
    }

    /// The queue is a new one, whose positions start again.
    pub(crate) fn forget_positions(&mut self) {
        self.first_position = 0;
        if let Some(heard) = &mut self.by_gateway {
            heard.position = 0;
        }
    }
}

/// The date of a clock, for the readings that were taken on it before the node knew that date.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Anchor {
    boot: u32,
    positions: Range<u64>,
    date_at_zero: DateAtZero,
}

/// What the node has learnt of the times of readings since it queued them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Anchors {
    known: heapless::Vec<Anchor, MAX_ANCHORS>,
    /// Readings whose dates rest on a sleep that proved to be mistimed.
    doubted: Range<u64>,
}

impl Anchors {
    /// The date of a reading that was taken at `millis` on a clock which no longer runs.
    pub(crate) fn date(
        &self,
        boot: u32,
        position: u64,
        millis: i64,
        own: Option<i64>,
    ) -> Option<i64> {
        let covers = |anchor: &&Anchor| anchor.boot == boot && anchor.positions.contains(&position);
        match self.known.iter().find(covers) {
            Some(anchor) => Some(anchor.date_at_zero.saturating_add(millis)),
            None => own.filter(|_| !self.doubted.contains(&position)),
        }
    }

    /// Forgets what concerns none of the readings `held`.
    pub(crate) fn keep_only(&mut self, held: &Range<u64>) {
        let is_held = |Range { end, .. }: &Range<u64>| held.start < *end && *end <= held.end;
        self.known.retain(|anchor| is_held(&anchor.positions));
        if !is_held(&self.doubted) {
            self.doubted = 0..0;
        }
    }

    /// Without room, the anchor of the fewest readings goes.
    fn add(&mut self, new: Anchor) {
        let size = |anchor: &Anchor| anchor.positions.end.saturating_sub(anchor.positions.start);
        self.known.retain(|anchor| {
            anchor.positions.end <= new.positions.start || anchor.boot != new.boot
        });
        if let Err(new) = self.known.push(new)
            && let Some(least) = self.known.iter_mut().min_by_key(|anchor| size(anchor))
            && size(least) < size(&new)
        {
            *least = new;
        }
    }

    fn doubt(&mut self, positions: Range<u64>) {
        let start = if self.doubted.is_empty() { positions.start } else { self.doubted.start };
        self.doubted = start..positions.end;
    }
}

impl Context<'_> {
    /// Takes in the time of a welcome, which is 0 if the gateway's clock is not set. The exchange
    /// began at `asked_at`.
    pub(crate) fn hear_time(&mut self, seconds: u64, asked_at: Instant) {
        let (clock, position) = (&mut self.shared.clock, self.queue.positions().end);
        let (before, old) = (clock.date_at_zero(), clock.by_gateway.take());
        if seconds == 0 {
            return;
        }
        let half_span = self.now.millis_since(asked_at) / 2;
        let mut new = Heard {
            date_at_zero: date_at_zero(
                seconds.saturating_mul(1000),
                asked_at.after_millis(half_span),
            ),
            error_millis: half_span.try_into().unwrap_or(u32::MAX),
            at: self.now,
            position,
            position_at_waking: None,
        };
        if let Some(old) = old {
            let elapsed = new.date(new.at).saturating_sub(old.date(old.at));
            let slack = SLEEP_SLACK_MILLIS + elapsed / 8 + u64::from(old.error_millis);
            if let Some(woke) = old.position_at_waking
                && !new.agrees_with(old.date_at_zero, slack)
            {
                // The clock that timed some sleep has jumped, and nothing says in which.
                self.shared.boot.anchors.doubt(old.position..woke);
                (clock.first_position, clock.has_unsaved_anchors) = (woke, true);
            }
            // A slow exchange does not spoil a date that it bears out.
            if old.error_millis < new.error_millis && new.agrees_with(old.date_at_zero, 0) {
                new.date_at_zero = old.date_at_zero;
            }
        }
        clock.by_gateway = Some(new);
        self.anchor_if_moved(before);
    }

    /// Takes in the date by the application's own clock.
    pub(crate) fn set_time(&mut self, unix_millis: u64) {
        let before = self.shared.clock.date_at_zero();
        self.shared.clock.by_application = Some(date_at_zero(unix_millis, self.now));
        self.anchor_if_moved(before);
    }

    fn anchor_if_moved(&mut self, before: Option<DateAtZero>) {
        let (clock, held) = (&mut self.shared.clock, self.queue.positions());
        let positions = clock.first_position.max(held.start)..held.end;
        if let Some(date_at_zero) = clock.date_at_zero()
            && before.is_none_or(|before| before.abs_diff(date_at_zero) > STEP_MILLIS)
            && !positions.is_empty()
        {
            let boot = &mut self.shared.boot;
            boot.anchors.keep_only(&held);
            boot.anchors.add(Anchor { boot: boot.count, positions, date_at_zero });
            clock.has_unsaved_anchors = true;
        }
    }

    /// Stores the boot's item, which holds the anchors too.
    pub(crate) fn save_boot(&mut self) -> Result<(), StorageError> {
        self.shared.clock.has_unsaved_anchors = false;
        self.shared.boot.save(self.storage)
    }

    /// Stores new anchors, unless they have gone along with another write, as they mostly do.
    pub(crate) fn save_anchors(&mut self) {
        if self.shared.clock.has_unsaved_anchors && self.queue.is_durable() {
            let saved = self.save_boot();
            self.report_failure(saved);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_anchor_is_kept_while_its_last_reading_is_held_wherever_the_queue_stands() {
        let is_kept = |held| {
            let mut anchors = Anchors::default();
            anchors.add(Anchor { boot: 0, positions: 2..5, date_at_zero: 0 });
            anchors.keep_only(&held);
            anchors.date(0, 4, 0, None).is_some()
        };
        let queues = [0..5, 4..9, 0..4, 5..9, u64::MAX..u64::MAX];
        assert_eq!(queues.map(is_kept), [true, true, false, false, false]);
    }
}
