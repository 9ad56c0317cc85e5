//! The node for C firmware. The comments of public items go into `include/fyber.h`.
//!
//! Every exported function has the same contract, which the header's preamble gives: a pointer is
//! null or valid for what it names, and one node is used by one thread at a time.

#![no_std]
#![expect(non_camel_case_types, reason = "the header takes its names from here")]
#![expect(clippy::missing_safety_doc, reason = "all share the contract above")]

mod argument;
pub mod commands;
pub mod config;
pub mod error;
pub mod flash;
pub mod handle;
pub mod link;
pub mod panic;
pub mod readings;
pub mod settings;
pub mod sleep;
pub mod start;
pub mod status;
pub mod updates;
