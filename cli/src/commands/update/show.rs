//! `update show`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use fyber::update::{PublicKey, read_package};
use fyber_gateway::Package;
use fyber_proto::update::CONTEXT;
use serde_json::{Value, json};

use crate::console::Console;

#[derive(clap::Args)]
pub(crate) struct Show {
    /// A file that `fyber update sign` wrote
    package: PathBuf,
    /// Fail unless this public key verifies the package
    #[arg(long, value_name = "FILE.pub")]
    key: Option<PathBuf>,
}

impl Show {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let mut buffer = Vec::new();
        let package = read_package(&self.package, &mut buffer)?;
        if let Some(key) = &self.key {
            PublicKey::read(key)?.verify(&package).with_context(|| {
                format!("{} does not verify with {}", self.package.display(), key.display())
            })?;
        }
        if console.json {
            let mut object = describe(&package);
            object["verified"] = self.key.is_some().into();
            object["message"] = hex::encode(package.manifest_bytes()).into();
            object["context"] = hex::encode(CONTEXT).into();
            object["signature"] = hex::encode(package.signature()).into();
            return console.object(&object);
        }
        let placement = package.manifest().placement.map(|placement| {
            let stamp = if placement.is_stamped { "stamped" } else { "without a stamp" };
            format!("{:#010x}, {stamp}", placement.address)
        });
        let verdict = if self.key.is_some() { "verified" } else { "not checked without --key" };
        console.facts([
            ("board", Some(package.board().to_owned())),
            ("version", Some(package.version().to_owned())),
            ("sequence", Some(package.sequence().to_string())),
            ("size", Some(format!("{} bytes", package.image().len()))),
            ("address", placement),
            ("hash", Some(hex::encode(package.hash()))),
            ("signature", Some(format!("{}, {verdict}", package.algorithm()))),
        ])
    }
}

/// The manifest, and the algorithm of its signature.
pub(super) fn describe(package: &Package<'_>) -> Value {
    json!({
        "board": package.board(),
        "version": package.version(),
        "sequence": package.sequence(),
        "size": package.image().len(),
        "hash": hex::encode(package.hash()),
        "address": package.address(),
        "stamped": package.manifest().placement.is_some_and(|placement| placement.is_stamped),
        "algorithm": package.algorithm(),
    })
}
