//! Starting, steering and watching rollouts.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Gateway;
use super::steps::tell_in_steps;
use super::tags::folded;
use crate::core::job::DeviceRow;
use crate::store::{Candidate, Store, Sweep, lot};
use crate::{Error, Result, RolloutInfo, RolloutOptions, Selector, UpdateInfo};

/// Each node that is told of a rollout reports at once, so they are told no faster than this.
const REST_PER_NOTICE: Duration = Duration::from_millis(1);

impl Gateway {
    /// Starts or widens the rollout of `version`, which installs each board's highest sequence of
    /// that name. A rollout that is paused stays so.
    ///
    /// It takes in `percent` of `names`, rounded up, and counts those that it has already. So the
    /// same call with a higher percentage adds devices, and one with a lower changes nothing. A
    /// device that joins leaves any other rollout.
    pub fn deploy(
        &mut self,
        version: &str,
        names: &[impl AsRef<str>],
        percent: u8,
        options: &RolloutOptions,
    ) -> Result<RolloutInfo> {
        self.deploy_following(version, names, None, percent, options)
    }

    /// [`deploy`](Self::deploy) to the devices that match. If `selector` has tags, a device that comes
    /// to match by gaining one joins too, with a chance of `percent`, until the rollout is cancelled.
    pub fn deploy_to(
        &mut self,
        version: &str,
        selector: &Selector,
        percent: u8,
        options: &RolloutOptions,
    ) -> Result<RolloutInfo> {
        let (names, follows) = (self.select(selector)?, folded(selector));
        let follows = Some(&follows).filter(|selector| !selector.tags.is_empty());
        self.deploy_following(version, &names, follows, percent, options)
    }

    fn deploy_following(
        &mut self,
        version: &str,
        names: &[impl AsRef<str>],
        follows: Option<&Selector>,
        percent: u8,
        options: &RolloutOptions,
    ) -> Result<RolloutInfo> {
        check("the percentage", Some(percent), 1..=100)?;
        check_options(options)?;
        let is_limited = self.store.caller().within.is_some();
        if is_limited && *options != RolloutOptions::default() {
            return Err(Error::forbidden("a rollout's options need a token for the whole fleet"));
        }
        // SECURITY: A limited token only adds its devices to a rollout that others are in.
        let steers = !(is_limited && self.store.has_rollout(version)?);
        if steers {
            // Whatever an interrupted cancel has left must not come back to life.
            self.sweep(version, Sweep::Cancel)?;
        }
        let (joining, now) =
            (choose(version, self.candidates(version, names)?, percent), self.now());
        if steers {
            let follows = follows.filter(|_| !is_limited);
            self.store.open_rollout(version, follows, percent, options, now)?;
            self.sweep(version, Sweep::Outdone)?;
        }
        self.tell(&joining, |store, some| store.join_rollout(version, some, now))?;
        self.rollout(version)
    }

    /// Offers `version` again to those of `names` that have failed or reverted in its rollout, and
    /// returns how many they are.
    pub fn retry_update(&mut self, version: &str, names: &[impl AsRef<str>]) -> Result<usize> {
        self.rollout(version)?;
        self.store.check_uncancelled(version)?;
        let (named, now) = (self.candidates(version, names)?, self.now());
        let mut rows = self.store.to_sweep(version, Sweep::Retry)?;
        rows.retain(|row| named.binary_search_by_key(row, |candidate| candidate.row).is_ok());
        self.tell(&rows, |store, some| store.sweep(version, Sweep::Retry, some, now))?;
        Ok(rows.len())
    }

    /// Stops downloads where they are, and tells no more devices to install.
    pub fn pause_rollout(&mut self, version: &str) -> Result<RolloutInfo> {
        self.store.pause_rollout(version, self.now())?;
        self.sweep(version, Sweep::Notify)?;
        self.rollout(version)
    }

    /// Applies `options`, and lets a paused rollout go on. What has gone wrong so far no longer
    /// counts towards a pause.
    pub fn resume_rollout(
        &mut self,
        version: &str,
        options: &RolloutOptions,
    ) -> Result<RolloutInfo> {
        check_options(options)?;
        self.store.resume_rollout(version, options, self.now())?;
        self.sweep(version, Sweep::Notify)?;
        self.rollout(version)
    }

    /// Ends a rollout. A device that has been told to install goes on, and its outcome is recorded.
    pub fn cancel_rollout(&mut self, version: &str) -> Result<RolloutInfo> {
        self.store.cancel_rollout(version, self.now())?;
        self.sweep(version, Sweep::Cancel)?;
        self.rollout(version)
    }

    /// Every rollout, oldest first.
    pub fn rollouts(&self) -> Result<Vec<RolloutInfo>> {
        self.store.rollouts(self.now())
    }

    /// The rollout of one version.
    pub fn rollout(&self, version: &str) -> Result<RolloutInfo> {
        self.store.rollout(version, self.now())
    }

    /// The devices in one rollout or in all, by name.
    pub fn updates(&self, version: Option<&str>) -> Result<Vec<UpdateInfo>> {
        self.store.updates(version, self.now())
    }

    /// In order, and each once.
    fn candidates(&self, version: &str, names: &[impl AsRef<str>]) -> Result<Vec<Candidate>> {
        self.store.candidates(version, &Vec::from_iter(names.iter().map(AsRef::as_ref)))
    }

    pub(super) fn sweep(&mut self, version: &str, sweep: Sweep) -> Result<()> {
        let (rows, now) = (self.store.to_sweep(version, sweep)?, self.now());
        self.tell(&rows, |store, some| store.sweep(version, sweep, some, now))
    }

    /// Calls `change` on a few of `rows` at a time. It returns how many nodes may answer.
    fn tell(
        &mut self,
        rows: &[DeviceRow],
        change: impl Fn(&mut Store, &[DeviceRow]) -> Result<u32>,
    ) -> Result<()> {
        tell_in_steps(rows, REST_PER_NOTICE, |some| change(&mut self.store, some))
    }
}

/// The devices that bring the members among `candidates` up to `percent`.
fn choose(version: &str, mut candidates: Vec<Candidate>, percent: u8) -> Vec<DeviceRow> {
    let share = (candidates.len() * usize::from(percent)).div_ceil(100);
    candidates.sort_by_cached_key(|candidate| (!candidate.is_member, lot(version, candidate.row)));
    let chosen = candidates.iter().take(share).filter(|candidate| !candidate.is_member);
    let mut rows: Vec<_> = chosen.map(|candidate| candidate.row).collect();
    rows.sort_unstable();
    rows
}

fn check_options(options: &RolloutOptions) -> Result<()> {
    check("the cap on downloads", options.max_downloads, 1..=10_000)?;
    check("the number of failures that pauses", options.pause_after, 1..=1_000_000)?;
    check("the percentage of failures that pauses", options.pause_percent, 0..=100)?;
    check("the silence, in seconds,", options.silence.map(|it| it.as_secs()), 1..=86_400)
}

fn check<T: Display + PartialOrd>(
    what: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<()> {
    match value.filter(|value| !range.contains(value)) {
        Some(value) => {
            let (least, most) = range.into_inner();
            Err(Error::refused(format!("{what} must be {least} to {most}, not {value}")))
        }
        None => Ok(()),
    }
}
