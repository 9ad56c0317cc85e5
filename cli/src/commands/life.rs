//! `device rename`, `suspend`, `resume` and `erase`.

use anyhow::{Result, ensure};
use fyber::output::count;
use fyber_gateway::Gateway;
use serde_json::json;

use super::selection::{Devices, Selection, device_name};
use crate::console::{self, Console};

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Give a device another name; its credential, readings and history stay
    Rename {
        /// Its name now
        #[arg(value_parser = device_name)]
        old: String,
        /// Its new name
        #[arg(value_parser = device_name)]
        new: String,
    },
    /// Lock devices out until they are resumed; their nodes keep their readings meanwhile
    Suspend(Selection),
    /// Let suspended devices connect again
    Resume(Selection),
    /// Remove devices with all their data, for good; here a selection takes in revoked ones too
    Erase {
        #[command(flatten)]
        selection: Selection,
        /// Really do it
        #[arg(long)]
        yes: bool,
    },
}

impl Action {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        match self {
            Self::Rename { old, new } => {
                gateway.rename(&old, &new)?;
                console.result(&gateway.device(&new)?.info, format_args!("Renamed {old} to {new}."))
            }
            Self::Suspend(selection) => {
                let suspended = gateway.suspend(&selection.names(gateway)?)?;
                let sentence = format!("Suspended {}.", count(suspended, "device"));
                console.result(&json!({ "suspended": suspended }), sentence)
            }
            Self::Resume(selection) => {
                let resumed = gateway.resume(&selection.names(gateway)?)?;
                let sentence = format!("Resumed {}.", count(resumed, "device"));
                console.result(&json!({ "resumed": resumed }), sentence)
            }
            Self::Erase { selection, yes } => erase(gateway, selection.resolve()?, yes, console),
        }
    }
}

fn erase(
    gateway: &mut Gateway,
    mut devices: Devices,
    yes: bool,
    console: &mut Console,
) -> Result<()> {
    if let Devices::Matching(selector) = &mut devices {
        selector.with_revoked = true;
    }
    let names = devices.names(gateway)?;
    ensure!(
        yes,
        "this would erase {} with all readings and history, and cannot be undone; add --yes",
        count(names.len(), "device")
    );
    let erased = gateway.erase(&names)?;
    if !erased.rewritten && gateway.database().is_none() {
        console::warning(
            "unused parts of the store's file may hold fragments until `fyber compact` is run",
        );
    }
    let (devices, readings) = (count(erased.erased, "device"), count(erased.readings, "reading"));
    console.result(
        &erased,
        format_args!("Erased {devices} and {readings}. Older backups and logs keep them."),
    )
}
