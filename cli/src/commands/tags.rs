//! `device tag` and `device tags`.

use anyhow::Result;
use fyber::output::count;
use fyber_gateway::{Gateway, Tag};
use serde_json::json;

use super::selection::Selection;
use crate::console::Console;

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Set and remove tags; safe to run again
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Tag {
        #[command(flatten)]
        selection: Selection,
        /// A tag to give them; may be repeated
        #[arg(long, value_name = "KEY=VALUE", group = "change")]
        set: Vec<Tag>,
        /// The key of a tag to take from them; may be repeated
        #[arg(long, value_name = "KEY", group = "change")]
        unset: Vec<String>,
    },
    /// List the tags that are in use
    Tags,
}

impl Action {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        match self {
            Self::Tag { selection, set, unset } => {
                let (names, unset) = (selection.names(gateway)?, unset.iter().map(String::as_str));
                let changed = gateway.tag(&names, &set, &Vec::from_iter(unset))?;
                let sentence =
                    format!("Changed the tags of {changed} of {}.", count(names.len(), "device"));
                console.result(&json!({ "devices": names.len(), "changed": changed }), sentence)
            }
            Self::Tags => console.list(&gateway.tags()?, ["KEY", "VALUE", "DEVICES"], |tag| {
                [tag.key.clone(), tag.value.clone(), tag.devices.to_string()]
            }),
        }
    }
}
