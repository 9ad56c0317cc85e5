//! `update show`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fyber::input::text::read_bytes;
use fyber_gateway::Package;
use fyber_proto::update::CONTEXT;
use serde_json::json;

use crate::console::Console;

#[derive(clap::Args)]
pub(crate) struct Show {
    /// A file that `fyber update sign` wrote
    package: PathBuf,
}

impl Show {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let bytes = read_bytes(&self.package, Package::MAX_SIZE as u64)?;
        let package = Package::parse(&bytes).with_context(|| self.package.display().to_string())?;
        if console.json {
            return console.object(&json!({
                "board": package.board(),
                "version": package.version(),
                "sequence": package.sequence(),
                "size": package.image().len(),
                "algorithm": package.algorithm(),
                "message": hex::encode(package.manifest_bytes()),
                "context": hex::encode(CONTEXT),
                "signature": hex::encode(package.signature()),
            }));
        }
        console.facts([
            ("board", Some(package.board().to_owned())),
            ("version", Some(package.version().to_owned())),
            ("sequence", Some(package.sequence().to_string())),
            ("size", Some(format!("{} bytes", package.image().len()))),
            ("algorithm", Some(package.algorithm().to_owned())),
        ])
    }
}
