//! `update`: firmware updates. Signing needs no gateway.

mod show;

use anyhow::Result;

use crate::console::Console;

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Show what a package holds; needs no gateway
    Show(show::Show),
}

impl Action {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        match self {
            Self::Show(show) => show.run(console),
        }
    }
}
