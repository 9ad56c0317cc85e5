//! `update keygen`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use fyber::files::{self, ORDINARY, PRIVATE, with_suffix};
use fyber::update::{Algorithm, PrivateKey};
use serde_json::json;

use crate::console::Console;

#[derive(clap::Args)]
pub(crate) struct Keygen {
    /// A new file for the private key; the public one goes to FILE.pub
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The parameter set of ML-DSA
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    algorithm: Algorithm,
}

impl Keygen {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let public = with_suffix(&self.out, ".pub");
        for path in [&self.out, &public] {
            let is_free = path.symlink_metadata().is_err();
            ensure!(is_free, "{} already exists, and a key is never overwritten", path.display());
        }
        let private_pem = PrivateKey::generate(self.algorithm)?;
        let public_pem = PrivateKey::parse(private_pem.as_bytes())?.public_key().to_pem()?;
        files::create(&self.out, PRIVATE, private_pem.as_bytes())?;
        // Half a pair would only be in the way of the next try.
        files::create(&public, ORDINARY, public_pem.as_bytes())
            .inspect_err(|_| drop(std::fs::remove_file(&self.out)))?;

        let [private, public] = [self.out, public].map(|path| path.display().to_string());
        let algorithm = self.algorithm.name();
        console.result(
            &json!({ "private_key": private, "public_key": public, "algorithm": algorithm }),
            format_args!(
                "Wrote {private} and {public} ({algorithm}). Back up {private}, and keep it away \
                 from gateways."
            ),
        )
    }
}
