//! The options with which `node` takes updates.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use fyber::host::{ImageFile, Installer};
use fyber::input::time::parse_duration;
use fyber::update::PublicKey;

#[derive(clap::Args)]
#[command(next_help_heading = "Updates")]
pub(super) struct ImageOptions {
    /// The firmware that this node runs, which a verified update replaces
    #[arg(long, value_name = "FILE", requires_all = ["board", "update_key"])]
    image: Option<PathBuf>,
    /// The board that an update must be signed for
    #[arg(long, value_name = "NAME", requires = "image")]
    board: Option<String>,
    /// A public key that may sign updates; give two, so that a lost one can be replaced
    #[arg(long, value_name = "FILE.pub", requires = "image")]
    update_key: Vec<PathBuf>,
    /// The image's sequence, until an update records a higher one beside it
    #[arg(long, value_name = "N", default_value_t = 0, requires = "image")]
    sequence: u64,
    /// Run this with the path of a verified update; the image is replaced only if it succeeds
    #[arg(long, value_name = "PROGRAM", requires = "image")]
    on_update: Option<PathBuf>,
    /// Kill that program after this long, and count it as failed
    #[arg(long, value_name = "S", default_value = "600", requires = "on_update")]
    #[arg(value_parser = parse_duration)]
    on_update_timeout: Duration,
}

impl ImageOptions {
    pub(super) fn read(&self) -> Result<Option<ImageFile<'_>>> {
        let (Some(path), Some(board)) = (&self.image, &self.board) else { return Ok(None) };
        let keys =
            self.update_key.iter().map(|key| Ok(&*PublicKey::read(key)?.into_bytes().leak()));
        let keys = keys.collect::<Result<Vec<_>>>()?.leak();
        let patience = self.on_update_timeout;
        let installer = self.on_update.clone().map(|program| Installer { program, patience });
        let (board, sequence) = (board.clone().leak(), self.sequence);
        Ok(Some(ImageFile { path, board, sequence, keys, installer }))
    }
}
