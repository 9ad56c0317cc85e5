//! `update`: firmware updates. Signing needs no gateway.

mod images;
mod rollouts;
mod show;

use anyhow::Result;

use super::Global;
use crate::console::Console;

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Show what a package holds; needs no gateway
    Show(show::Show),
    #[command(flatten)]
    Images(images::Action),
    #[command(flatten)]
    Rollouts(rollouts::Action),
}

impl Action {
    pub(super) fn run(self, global: &Global, console: &mut Console) -> Result<()> {
        match self {
            Self::Show(show) => show.run(console),
            Self::Images(action) => action.run(global, console),
            Self::Rollouts(action) => action.run(global, console),
        }
    }
}
