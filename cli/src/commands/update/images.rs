//! The firmware images in a gateway's store.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use fyber::update::read_package;
use fyber_gateway::ImageInfo;

use crate::commands::Global;
use crate::console::{Console, ago};

#[derive(clap::Subcommand)]
pub(in crate::commands) enum Action {
    /// Put a package in the store; no device gets it until it is deployed
    Add {
        /// A file that `fyber update sign` wrote
        package: PathBuf,
    },
    /// List the images in the store
    List,
    /// Delete the images of a version; its rollout goes with the last
    Remove {
        /// The images' version
        version: String,
        /// Only those for this board
        #[arg(long, value_name = "NAME")]
        board: Option<String>,
        /// Only those with this sequence
        #[arg(long, value_name = "N")]
        sequence: Option<u64>,
    },
}

impl Action {
    pub(super) fn run(self, global: &Global, console: &mut Console) -> Result<()> {
        // Only the budget for images comes from fyber.toml.
        let gateway = &mut match self {
            Self::Add { .. } => global.open()?,
            _ => global.open_store()?,
        };
        match self {
            Self::Add { package: path } => {
                let image = gateway.add_image(&read_package(&path, &mut Vec::new())?)?;
                console.result(&image, format_args!("Added {}.", describe(&image)))
            }
            Self::List => list_images(&gateway.images()?, console),
            Self::Remove { version, board, sequence } => {
                let mut images = gateway.images()?;
                images.retain(|image| {
                    image.version == version
                        && board.as_ref().is_none_or(|board| *board == image.board)
                        && sequence.is_none_or(|sequence| sequence == image.sequence)
                });
                ensure!(!images.is_empty(), "no image matches; see `fyber update list`");
                // If a rollout needs any of them, it needs the highest, so that goes first.
                images.iter().rev().try_for_each(|image| {
                    gateway.remove_image(&image.board, image.sequence)?;
                    console.result(image, format_args!("Removed {}.", describe(image)))
                })
            }
        }
    }
}

fn describe(ImageInfo { version, board, sequence, .. }: &ImageInfo) -> String {
    format!("{version} for {board}, with the sequence {sequence}")
}

fn list_images(images: &[ImageInfo], console: &mut Console) -> Result<()> {
    let headings = ["VERSION", "BOARD", "SEQUENCE", "SIZE", "ADDED", "DEPLOYED"];
    console.list(images, headings, |image| {
        [
            image.version.clone(),
            image.board.clone(),
            image.sequence.to_string(),
            ByteSize(image.size).display().si().to_string(),
            ago(image.added),
            if image.deployed { "yes" } else { "no" }.into(),
        ]
    })
}
