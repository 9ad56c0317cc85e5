//! `update c-key`.

use std::path::PathBuf;

use anyhow::Result;
use fyber::update::PublicKey;

use crate::console::Console;

const BYTES_IN_A_LINE: usize = 16;

#[derive(clap::Args)]
pub(crate) struct CKey {
    /// The file ending in .pub that `fyber update keygen` wrote
    key: PathBuf,
}

impl CKey {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let key = PublicKey::read(&self.key)?.into_bytes();
        let line =
            |bytes: &[u8]| String::from_iter(bytes.iter().map(|it| format!("{it:#04x},"))) + "\n";
        console.bytes(String::from_iter(key.chunks(BYTES_IN_A_LINE).map(line)).as_bytes())
    }
}
