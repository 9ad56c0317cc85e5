//! `device`: enrolment and changes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fyber::input::roster::Roster;
use fyber::output::count;
use fyber_gateway::{Enrolled, Gateway, NewDevice, Tag};
use serde_json::json;

use super::selection::{Selection, device_name};
use super::{inspect, life, tags, warn_of_research};
use crate::console::{self, Console};

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Register a device and write its credential
    Add {
        /// The device's name
        #[arg(value_parser = device_name)]
        name: String,
        /// A class in fyber.toml: at first constrained (which rests on a research KEM alone),
        /// standard (the default), high or nist
        #[arg(long)]
        class: Option<String>,
        /// A tag to give it; may be repeated
        #[arg(long = "tag", value_name = "KEY=VALUE")]
        tags: Vec<Tag>,
        /// A new file for the credential, which is the device's secret
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Register the devices of a table, or none if one is refused; safe to run again
    Import {
        /// A table with the columns `name` and, optionally, `class`
        file: PathBuf,
        /// The class for rows that name none
        #[arg(long)]
        class: Option<String>,
        /// Make this column's cells tags, also of devices from an earlier run; may be repeated
        #[arg(long, value_name = "NAME")]
        tag_column: Vec<String>,
        /// The folder that gets NAME.cred for each device
        #[arg(long, value_name = "FOLDER")]
        out: PathBuf,
    },
    /// Register the devices that a factory made with `fyber credential make`
    ImportManifest {
        /// The factory's manifest of public keys
        file: PathBuf,
        /// Let a new board take over the name and history of an enrolled device
        #[arg(long)]
        replace: bool,
    },
    /// List devices
    List(inspect::Filter),
    /// Show a device's link, keys, pending commands and history
    Show {
        /// The device's name
        #[arg(value_parser = device_name)]
        name: String,
    },
    #[command(flatten)]
    Tags(tags::Action),
    #[command(flatten)]
    Life(life::Action),
    /// Lock a device's credential out for good; its readings stay
    Revoke {
        /// The device's name
        #[arg(value_parser = device_name)]
        name: String,
    },
    /// Give a new board a device's name and history, and lock the old board out
    Replace {
        /// The device's name
        #[arg(value_parser = device_name)]
        name: String,
        /// A new file for the new board's credential
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Move devices to another class, or none if one is refused; safe to run again
    Move {
        #[command(flatten)]
        selection: Selection,
        /// The new class
        #[arg(long)]
        class: String,
        /// Also move devices that could not connect in that class
        #[arg(long)]
        force: bool,
    },
    /// Have devices replace their own keys when they are next heard from
    RotateKey(Selection),
}

impl Action {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        match self {
            Self::Add { name, class, tags, out } => {
                let mut device = NewDevice::new(&name);
                (device.class, device.tags) = (class, tags);
                gateway.add_device(&device, &out)?;
                warn_of_research(gateway, [device.class.as_deref()].into_iter());
                issued(gateway, &name, &out, console)
            }
            Self::Import { file, class, tag_column, out } => {
                let roster = Roster::read_tagged(&file, class.as_deref(), &tag_column)?;
                console::remarks(&roster.remarks);
                let progress = console::progress("enrolling");
                let enrolled = gateway.import_devices(&roster.devices, &out, progress);
                let enrolled = enrolled.map_err(|error| roster.locate(error))?;
                warn_of_research(gateway, roster.devices.iter().map(|d| d.class.as_deref()));
                let credentials = format!(" Their credentials are in {}.", out.display());
                console.result(&enrolled, summary("Enrolled", &enrolled) + &credentials)
            }
            Self::ImportManifest { file, replace } => {
                let progress = console::progress("enrolling");
                let enrolled = gateway.import_manifest(&file, replace, progress)?;
                console.result(&enrolled, summary("Enrolled", &enrolled))
            }
            Self::List(filter) => filter.list(gateway, console),
            Self::Show { name } => inspect::show(&gateway.device(&name)?, console),
            Self::Tags(action) => action.run(gateway, console),
            Self::Life(action) => action.run(gateway, console),
            Self::Revoke { name } => {
                gateway.revoke(&name)?;
                let device = gateway.device(&name)?.info;
                console.result(&device, format_args!("Revoked {}. Its readings stay.", device.name))
            }
            Self::Replace { name, out } => {
                gateway.replace_device(&name, &out)?;
                issued(gateway, &name, &out, console)
            }
            Self::Move { selection, class, force } => {
                let names = selection.names(gateway)?;
                gateway.move_devices(&names, &class, force)?;
                let moved = names.len();
                warn_of_research(gateway, [Some(&*class)].into_iter());
                let sentence = format!("Moved {} to the class {class}.", count(moved, "device"));
                console.result(&json!({ "moved": moved, "class": class }), sentence)
            }
            Self::RotateKey(selection) => {
                let names = selection.names(gateway)?;
                gateway.rotate_node_keys(&names)?;
                let asked = names.len();
                let devices = count(asked, "device");
                let sentence = format!("{devices} will change keys when next heard from.");
                console.result(&json!({ "rotating": asked }), sentence)
            }
        }
    }
}

fn issued(gateway: &Gateway, name: &str, file: &Path, console: &mut Console) -> Result<()> {
    let device = gateway.device(name)?.info;
    let (name, class, file) = (&device.name, &device.class, file.display());
    console
        .result(&device, format_args!("Enrolled {name} (class {class}). Its credential is {file}."))
}

pub(super) fn summary(verb: &str, enrolled: &Enrolled) -> String {
    let added = count(enrolled.added, "device");
    match enrolled.already_enrolled {
        0 => format!("{verb} {added}."),
        earlier => format!("{verb} {added}, besides {earlier} from an earlier run."),
    }
}
