//! `update sign`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fyber::files;
use fyber::update::{Image, PrivateKey, Release};
use fyber_gateway::Package;

use super::show::describe;
use crate::console::{self, Console};

#[derive(clap::Args)]
pub(crate) struct Sign {
    /// The firmware, as ELF or Intel HEX
    image: PathBuf,
    /// Take any file as it is, as for `fyber node --image` or a bootloader with its own header
    #[arg(long)]
    raw: bool,
    /// The private key that `fyber update keygen` wrote
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The hardware that the image is for, in at most 32 bytes
    #[arg(long, value_name = "NAME")]
    board: String,
    /// The image's name for people, in at most 32 bytes
    #[arg(long, value_name = "TEXT")]
    version: String,
    /// A node takes only an image whose sequence is above its own
    #[arg(long, value_name = "N")]
    sequence: u64,
    /// The package's file; it replaces only another package
    #[arg(long, value_name = "PACKAGE")]
    out: PathBuf,
}

impl Sign {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let Self { image: path, raw, key, board, version, sequence, out } = &self;
        ensure!(may_replace(out), "{} already exists, and is no package", out.display());
        let key = PrivateKey::read(key)?;
        let image = if *raw { Image::read_raw(path) } else { Image::read(path) }?;
        let file = image.sign(Release { board, version, sequence: *sequence }, &key);
        let file = file.with_context(|| format!("cannot sign {}", path.display()))?;
        let package = Package::parse(&file)?;
        files::replace(out, &file)?;

        if package.manifest().placement.is_some_and(|placement| !placement.is_stamped) {
            console::warning(
                "the image has no stamp, so a board will refuse it; build firmware with the \
                 feature `updates`, and sign a file for `fyber node` with --raw",
            );
        }
        let (out, size) = (out.display(), package.image().len());
        console.result(
            &describe(&package),
            format_args!("Wrote {out}: {version} for {board}, sequence {sequence}, {size} bytes."),
        )
    }
}

/// A slip of the hand must not cost the key, or the image.
fn may_replace(path: &Path) -> bool {
    let Ok(found) = path.symlink_metadata() else { return true };
    let mut start = [0; Package::MAGIC.len()];
    let mut read = || File::open(path)?.read_exact(&mut start);
    found.is_file() && (found.len() == 0 || (read().is_ok() && start == Package::MAGIC))
}
