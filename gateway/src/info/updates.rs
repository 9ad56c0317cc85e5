//! Firmware images, their rollouts, and each device's part in one.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::named::named;
use crate::Timestamp;

/// A firmware image in the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Image))]
#[non_exhaustive]
pub struct ImageInfo {
    /// Its name for people, which the images of several boards may share.
    pub version: String,
    /// The hardware that it is for.
    pub board: String,
    /// With `board`, identifies it.
    pub sequence: u64,
    /// Its length in bytes.
    pub size: u64,
    /// When it was added.
    pub added: Timestamp,
    /// Whether its version has been deployed since then.
    pub deployed: bool,
}

/// How fast a rollout goes, and when it pauses itself. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RolloutOptions {
    /// The most devices that download or restart at once, over all gateways. At first 100.
    pub max_downloads: Option<u32>,
    /// It pauses once this many devices have failed, reverted or fallen silent. At first 3.
    pub pause_after: Option<u32>,
    /// But only if they are at least this share of the devices with an outcome. At first 10.
    pub pause_percent: Option<u8>,
    /// How long a device may be silent after installing. At first 15 minutes.
    pub silence: Option<Duration>,
}

/// A rollout as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Rollout))]
#[non_exhaustive]
pub struct RolloutInfo {
    /// The version that it installs.
    pub version: String,
    /// Whether it goes on.
    pub state: RolloutState,
    /// Why it has paused itself. There is none if an operator has paused it.
    pub reason: Option<String>,
    /// When it was first deployed.
    pub started: Timestamp,
    /// How many of its devices are in each state.
    pub devices: BTreeMap<UpdateState, u64>,
    /// How many of those have fallen silent after installing.
    pub silent: u64,
    /// How many have failed or reverted for each reason.
    pub failures: BTreeMap<String, u64>,
    /// The most devices that download or restart at once.
    pub max_downloads: u32,
    /// It pauses once this many devices have failed, reverted or fallen silent.
    pub pause_after: u32,
    /// But only if they are this share of the devices with an outcome.
    pub pause_percent: u8,
    /// How long a device may be silent after installing.
    pub silence_seconds: u64,
}

/// A device's part in a rollout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Update))]
#[non_exhaustive]
pub struct UpdateInfo {
    /// The device's name.
    pub device: String,
    /// The version that it is to run.
    pub version: String,
    /// How far it has come.
    pub state: UpdateState,
    /// Why it has come no further, for people.
    pub reason: Option<String>,
    /// The board that it has reported in this rollout.
    pub board: Option<String>,
    /// When it last joined, was retried or reported something new.
    pub since: Timestamp,
    /// Whether it has fallen silent after installing.
    pub silent: bool,
}

named! {
    /// Whether a rollout goes on.
    pub RolloutState {
        /// Its devices download and install.
        Running "running",
        /// None does until it is resumed.
        Paused "paused",
        /// It keeps only the devices that had been told to install, or had given up.
        Cancelled "cancelled",
    }
}

named! {
    /// How far a device has come with an update.
    pub UpdateState {
        /// It has yet to be heard from, or to get a place, or its application has put the update off.
        Waiting "waiting",
        /// It is fetching the image.
        Downloading "downloading",
        /// It has been told to restart, or runs the image on trial.
        Installing "installing",
        /// It runs the image.
        Installed "installed",
        /// It has refused the image, and waits for a retry.
        Failed "failed",
        /// It has tried the image and gone back, and waits for a retry.
        Reverted "reverted",
        /// Its firmware cannot update, or the version has no image that it could take.
        Unsupported "unsupported",
    }
}
