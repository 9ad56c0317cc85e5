//! `update`: firmware updates. Signing needs no gateway.

mod c_key;
mod hex;
mod images;
mod keygen;
mod rollouts;
mod show;
mod sign;

use anyhow::Result;

use super::Global;
use crate::console::Console;

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Make a pair of keys for signing firmware; needs no gateway
    Keygen(keygen::Keygen),
    /// Stamp and sign an image, as a package; needs no gateway
    Sign(sign::Sign),
    /// Show what a package holds; needs no gateway
    Show(show::Show),
    /// Give a package's stamped image as Intel HEX, for a factory's programmer; needs no gateway
    Hex(hex::Hex),
    /// Print a public key's bytes, for an array in C firmware; needs no gateway
    CKey(c_key::CKey),
    #[command(flatten)]
    Images(images::Action),
    #[command(flatten)]
    Rollouts(rollouts::Action),
}

impl Action {
    pub(super) fn run(self, global: &Global, console: &mut Console) -> Result<()> {
        match self {
            Self::Keygen(keygen) => keygen.run(console),
            Self::Sign(sign) => sign.run(console),
            Self::Show(show) => show.run(console),
            Self::Hex(hex) => hex.run(console),
            Self::CKey(key) => key.run(console),
            Self::Images(action) => action.run(global, console),
            Self::Rollouts(action) => action.run(global, console),
        }
    }
}
