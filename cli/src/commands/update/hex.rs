//! `update hex`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fyber::files::{self, ORDINARY};
use fyber::firmware::intel_hex;
use fyber::update::read_package;
use serde_json::json;

use crate::console::Console;

#[derive(clap::Args)]
pub(crate) struct Hex {
    /// A file that `fyber update sign` wrote
    package: PathBuf,
    /// A new file for the result [default: print it]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Hex {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let mut buffer = Vec::new();
        let package = read_package(&self.package, &mut buffer)?;
        let address = package.address().with_context(|| {
            format!("{} was signed with --raw, so its image has no address", self.package.display())
        })?;
        let text = intel_hex(address, package.image())?;
        let Some(out) = self.out else { return console.bytes(&*text) };
        files::create(&out, ORDINARY, text.as_bytes())?;
        let (out, bytes) = (out.display().to_string(), package.image().len());
        let sentence = format!("Wrote {out}: {bytes} bytes at {address:#010x}.");
        console.result(&json!({ "file": out, "address": address, "bytes": bytes }), sentence)
    }
}
