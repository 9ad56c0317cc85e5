//! Manual pages and shell completions, made from the arguments' own help.

use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::Cli;
use crate::console::Console;

pub(super) fn write_pages(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write the manual to {}", folder.display()))
}

pub(super) fn completions(shell: clap_complete::Shell, console: &mut Console) -> Result<()> {
    // The generator panics if a write fails, which one to memory cannot.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fyber", &mut script);
    console.bytes(script)
}
