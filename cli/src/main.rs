//! `fyber`: parses arguments, calls the libraries and prints.

#![forbid(unsafe_code)]

mod commands;
mod console;

use std::io;
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let Err(error) = commands::Cli::parse().run() else { return ExitCode::SUCCESS };
    // The reader has all that it wants, as with `| head`.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if !error.is::<console::Reported>() {
        console::error(&error);
    }
    ExitCode::FAILURE
}
