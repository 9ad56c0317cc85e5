//! Starting, steering and watching rollouts.

use std::time::Duration;

use anyhow::Result;
use fyber::input::time::parse_duration;
use fyber::output::count;
use fyber_gateway::{RolloutInfo, RolloutOptions, RolloutState, UpdateInfo};
use serde_json::json;

use crate::commands::Global;
use crate::commands::selection::{Devices, Selection, device_name};
use crate::console::{Console, ago, or_dash};

#[derive(clap::Subcommand)]
pub(in crate::commands) enum Action {
    /// Start or widen a rollout, which also takes in devices that gain its tags; safe to run again
    #[command(
        override_usage = "fyber update deploy [OPTIONS] <VERSION> <NAME...|--file <FILE>|--from-class <CLASS>|--tag <KEY=VALUE>|--all>"
    )]
    Deploy {
        /// Means each board's highest sequence of that name
        version: String,
        #[command(flatten)]
        selection: Selection,
        /// Only this share of the devices, with those that are in the rollout already
        #[arg(long, value_name = "P", default_value_t = 100)]
        #[arg(value_parser = clap::value_parser!(u8).range(1..=100))]
        percent: u8,
        #[command(flatten)]
        options: Options,
    },
    /// Offer an image again to devices that gave it up
    #[command(
        override_usage = "fyber update retry [OPTIONS] <VERSION> <NAME...|--file <FILE>|--from-class <CLASS>|--tag <KEY=VALUE>|--all>"
    )]
    Retry {
        /// The rollout's version
        version: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// Stop downloads where they are, and tell no more devices to install
    Pause {
        /// The rollout's version
        version: String,
    },
    /// Let a paused rollout go on, or change the options of one that runs
    Resume {
        /// The rollout's version
        version: String,
        #[command(flatten)]
        options: Options,
    },
    /// End a rollout; devices that have been told to install go on
    Cancel {
        /// The rollout's version
        version: String,
    },
    /// List rollouts, with how many devices are in each state
    Rollouts,
    /// Show each device that is in a rollout
    Status {
        /// Only this rollout's
        version: Option<String>,
        /// Only this device
        #[arg(long, value_name = "NAME", value_parser = device_name)]
        device: Option<String>,
    },
}

/// A rollout keeps these until they are given again.
#[derive(clap::Args)]
pub(in crate::commands) struct Options {
    /// The most devices that download or restart at once [at first: 100]
    #[arg(long, value_name = "N")]
    max_downloads: Option<u32>,
    /// Pause once this many devices have failed, reverted or fallen silent [at first: 3]
    #[arg(long, value_name = "N")]
    pause_after: Option<u32>,
    /// But only if they are this share of the devices with an outcome [at first: 10]
    #[arg(long, value_name = "P")]
    pause_percent: Option<u8>,
    /// How long a device may be silent after installing [at first: 15min]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    silence: Option<Duration>,
}

impl From<Options> for RolloutOptions {
    fn from(Options { max_downloads, pause_after, pause_percent, silence }: Options) -> Self {
        let mut options = Self::default();
        (options.max_downloads, options.silence) = (max_downloads, silence);
        (options.pause_after, options.pause_percent) = (pause_after, pause_percent);
        options
    }
}

impl Action {
    pub(super) fn run(self, global: &Global, console: &mut Console) -> Result<()> {
        // A slip in fyber.toml must not keep an operator from stopping a rollout.
        let gateway = &mut match self {
            Self::Deploy { .. } | Self::Retry { .. } => global.open()?,
            _ => global.open_store()?,
        };
        match self {
            Self::Deploy { version, selection, percent, options } => {
                let options = options.into();
                let rollout = match selection.resolve()? {
                    Devices::Named(names) => gateway.deploy(&version, &names, percent, &options),
                    Devices::Matching(it) => gateway.deploy_to(&version, &it, percent, &options),
                };
                report(&rollout?, console)
            }
            Self::Retry { version, selection } => {
                let retried = gateway.retry_update(&version, &selection.names(gateway)?)?;
                let wait = match gateway.rollout(&version)?.state {
                    RolloutState::Paused => ", once the rollout is resumed",
                    _ => "",
                };
                let devices = count(retried, "device");
                let sentence = format!("{devices} will be offered {version} again{wait}.");
                console.result(&json!({ "version": version, "retried": retried }), sentence)
            }
            Self::Pause { version } => report(&gateway.pause_rollout(&version)?, console),
            Self::Resume { version, options } => {
                report(&gateway.resume_rollout(&version, &options.into())?, console)
            }
            Self::Cancel { version } => report(&gateway.cancel_rollout(&version)?, console),
            Self::Rollouts => list_rollouts(&gateway.rollouts()?, console),
            Self::Status { version, device } => {
                let mut updates = gateway.updates(version.as_deref())?;
                if let Some(name) = device {
                    let name = gateway.device(&name)?.info.name;
                    updates.retain(|update| update.device == name);
                }
                list_updates(&updates, console)
            }
        }
    }
}

/// Such as `3 waiting, 1 failed`.
fn progress(rollout: &RolloutInfo) -> String {
    let states = rollout.devices.iter().filter(|(_, devices)| **devices > 0);
    let states: Vec<_> = states.map(|(state, devices)| format!("{devices} {state}")).collect();
    match (states.join(", "), rollout.silent) {
        (states, _) if states.is_empty() => "no devices".into(),
        (states, 0) => states,
        (states, silent) => format!("{states} ({silent} silent)"),
    }
}

fn report(rollout: &RolloutInfo, console: &mut Console) -> Result<()> {
    let RolloutInfo { version, state, reason, .. } = rollout;
    let reason = reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
    let sentence = format!("The rollout of {version} is {state}{reason}: {}.", progress(rollout));
    console.result(rollout, sentence)
}

fn list_rollouts(rollouts: &[RolloutInfo], console: &mut Console) -> Result<()> {
    console.list(rollouts, ["VERSION", "STATE", "STARTED", "CAP", "DEVICES", "REASON"], |rollout| {
        [
            rollout.version.clone(),
            rollout.state.to_string(),
            ago(rollout.started),
            rollout.max_downloads.to_string(),
            progress(rollout),
            or_dash(rollout.reason.as_ref()),
        ]
    })
}

fn list_updates(updates: &[UpdateInfo], console: &mut Console) -> Result<()> {
    console.list(updates, ["DEVICE", "VERSION", "STATE", "SINCE", "REASON"], |update| {
        [
            update.device.clone(),
            update.version.clone(),
            update.state.to_string(),
            ago(update.since),
            or_dash(update.reason.as_ref()),
        ]
    })
}
