//! The gateway of a Fyber sensor fleet, as a library.

#![forbid(unsafe_code)]

pub mod core;
mod value;

pub use value::Value;
