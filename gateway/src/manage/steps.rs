//! Changing many devices without holding up the nodes, which wait for each transaction.

use std::time::{Duration, Instant};

use crate::{Error, Result};

const DEVICES_IN_A_STEP: usize = 256;
/// A server that is waiting for SQLite tries again every millisecond.
const SHORTEST_REST: Duration = Duration::from_millis(3);
const LONGEST_REST: Duration = Duration::from_millis(50);

/// Whether `devices` take more than one step, and so must be checked before the first.
pub(super) fn are_many<T>(devices: &[T]) -> bool {
    devices.len() > DEVICES_IN_A_STEP
}

/// The advice for a change that passes over the devices which it has dealt with.
pub(super) fn run_again<T>(_: &T) -> String {
    "run it again for the rest".to_owned()
}

/// Calls `change` on a few of `devices` at a time, and leaves the store to others in between. If
/// it stops partway, `advice` says how to go on from the first device that is left.
pub(super) fn in_steps<T>(
    devices: &[T],
    advice: impl Fn(&T) -> String,
    mut change: impl FnMut(&[T]) -> Result<()>,
) -> Result<()> {
    let mut done = 0;
    for some in devices.chunks(DEVICES_IN_A_STEP) {
        let start = Instant::now();
        change(some).map_err(|cause| match done {
            0 => cause,
            _ => {
                let (all, advice) = (devices.len(), advice(&some[0]));
                annotate(cause, &format!("It stopped after {done} of {all} devices; {advice}"))
            }
        })?;
        done += some.len();
        if done < devices.len() {
            rest(start);
        }
    }
    Ok(())
}

/// [`in_steps`] for a change that returns how many devices it has changed. It returns their sum.
pub(super) fn count_in_steps<T>(
    devices: &[T],
    mut change: impl FnMut(&[T]) -> Result<usize>,
) -> Result<usize> {
    let mut count = 0;
    in_steps(devices, run_again, |some| change(some).map(|changed| count += changed))?;
    Ok(count)
}

/// [`in_steps`] for a change that returns how many nodes it has told. Those answer at once, so it
/// rests for each.
pub(super) fn tell_in_steps<T>(
    devices: &[T],
    rest_per_notice: Duration,
    mut change: impl FnMut(&[T]) -> Result<u32>,
) -> Result<()> {
    in_steps(devices, run_again, |some| {
        let notices = change(some)?;
        if are_many(devices) {
            std::thread::sleep(rest_per_notice * notices);
        }
        Ok(())
    })
}

/// Runs one of many transactions, and then leaves the store to others for a moment.
pub(super) fn step<T>(change: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    change().inspect(|_| rest(start))
}

fn rest(busy_since: Instant) {
    std::thread::sleep((busy_since.elapsed() / 2).clamp(SHORTEST_REST, LONGEST_REST));
}

/// Programs match on the variant, so one that has no text for the `note` leaves it to the log.
fn annotate(mut error: Error, note: &str) -> Error {
    match &mut error {
        Error::Store { cause }
        | Error::DatabaseAway { cause }
        | Error::InDoubt { cause }
        | Error::Forbidden { cause }
        | Error::Refused { cause } => *cause = format!("{cause}. {note}"),
        other => tracing::warn!("{other}. {note}"),
    }
    error
}
