//! `params` and `vectors`.

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use fyber_kem::SETS;
use serde::{Serialize, Serializer};

use super::RESEARCH;
use crate::console::Console;

#[derive(Serialize)]
struct Set {
    name: &'static str,
    public_key: usize,
    ciphertext: usize,
    failure_log2: f64,
    security_bits: u32,
    quantum_bits: u32,
}

pub(super) fn params(console: &mut Console) -> Result<()> {
    let sets = SETS.iter().map(|set| Set {
        name: set.name,
        public_key: set.public_key,
        ciphertext: set.ciphertext,
        failure_log2: set.failure_log2,
        security_bits: set.security_bits,
        quantum_bits: set.quantum_bits,
    });
    let headings = ["SET", "PUBLIC KEY", "CIPHERTEXT", "FAILURE RATE", "CORE-SVP BITS (QUANTUM)"];
    console.list(&sets.collect::<Vec<_>>(), headings, |set| {
        [
            set.name.to_owned(),
            format!("{} B", set.public_key),
            format!("{} B", set.ciphertext),
            format!("2^{:.1}", set.failure_log2),
            format!("{} ({})", set.security_bits, set.quantum_bits),
        ]
    })?;
    if !console.json {
        console.line("")?;
        console.line("The bits are those of the lattice attack alone; see docs/fyber.md.")?;
        console.line(RESEARCH)?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub(super) struct Vectors {
    /// The parameter set
    #[arg(long, value_name = "NAME", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(SETS.iter().map(|set| set.name)))]
    set: String,
    /// How many vectors, from the first on
    #[arg(long, value_name = "N", default_value_t = 1)]
    count: u64,
}

impl Vectors {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let set = self.set.to_ascii_lowercase();
        for index in 0..self.count {
            let vector = fyber_kem::vectors::generate(&set, index).context("unknown set")?;
            let mut line = serde_json::Serializer::new(Vec::new());
            line.collect_map(vector.fields().map(|(key, bytes)| (key, hex::encode(bytes))))?;
            console.bytes(line.into_inner())?;
            console.bytes("\n")?;
        }
        Ok(())
    }
}
