//! The devices that a command is for.

use std::path::PathBuf;

use anyhow::Result;
use fyber::input::roster::Roster;
use fyber::input::text;
use fyber_gateway::{Gateway, Selector, Tag};

use crate::console;

/// A name as a table's would be read, so that both find the same device.
pub(super) fn device_name(text: &str) -> Result<String> {
    Ok(text::device_name(text))
}

/// Ways to select devices other than by their names.
#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Criteria {
    /// The devices in the `name` column of this table
    #[arg(long, group = "devices", conflicts_with_all = ["from_class", "tag", "all"])]
    file: Option<PathBuf>,
    /// Every unrevoked device of this class
    #[arg(long, group = "devices", value_name = "CLASS", conflicts_with = "all")]
    from_class: Option<String>,
    /// Every unrevoked device with this tag; may be repeated, and then all must match
    #[arg(long, group = "devices", value_name = "KEY=VALUE")]
    tag: Vec<Tag>,
    /// Every unrevoked device
    #[arg(long, group = "devices")]
    all: bool,
}

/// What conflicts with naming devices.
pub(super) const CRITERIA: [&str; 4] = ["file", "from_class", "tag", "all"];

/// One of the names and the criteria is needed.
pub(super) fn group() -> clap::ArgGroup {
    clap::ArgGroup::new("devices").required(true).multiple(true)
}

impl Criteria {
    pub(super) fn resolve(self) -> Result<Devices> {
        if let Some(file) = self.file {
            let Roster { devices, remarks, .. } = Roster::read_selection(&file)?;
            console::remarks(&remarks);
            return Ok(Devices::Named(devices.into_iter().map(|device| device.name).collect()));
        }
        let mut selector = Selector::default();
        (selector.class, selector.tags) = (self.from_class, self.tag);
        Ok(Devices::Matching(selector))
    }
}

#[derive(clap::Args)]
#[group(skip)]
#[command(group = group())]
pub(super) struct Selection {
    /// The devices' names
    #[arg(value_name = "NAME", group = "devices", value_parser = device_name)]
    #[arg(conflicts_with_all = CRITERIA)]
    names: Vec<String>,
    #[command(flatten)]
    criteria: Criteria,
}

impl Selection {
    pub(super) fn resolve(self) -> Result<Devices> {
        if self.names.is_empty() { self.criteria.resolve() } else { Ok(Devices::Named(self.names)) }
    }

    pub(super) fn names(self, gateway: &Gateway) -> Result<Vec<String>> {
        self.resolve()?.names(gateway)
    }
}

pub(super) enum Devices {
    Named(Vec<String>),
    Matching(Selector),
}

impl Devices {
    pub(super) fn names(self, gateway: &Gateway) -> Result<Vec<String>> {
        match self {
            Self::Named(names) => Ok(names),
            Self::Matching(selector) => Ok(gateway.select(&selector)?),
        }
    }
}

/// For lists.
#[derive(clap::Args)]
pub(super) struct Tagged {
    /// Only for devices with this tag; may be repeated, and then all must match
    #[arg(long = "tag", value_name = "KEY=VALUE")]
    pub(super) tags: Vec<Tag>,
}
