//! The parts of the `fyber` program that do more than parse arguments and print.
//!
//! The command line is this package's stable interface. This library is not: to embed a gateway or
//! a node, use `fyber-gateway` or `fyber-node`.

#![forbid(unsafe_code)]

pub mod demo;
pub mod files;
pub mod firmware;
pub mod host;
pub mod input;
#[cfg(target_os = "linux")]
pub mod load;
pub mod output;
mod sample;
pub mod update;

pub use sample::Sample;
