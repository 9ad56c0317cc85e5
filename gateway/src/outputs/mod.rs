//! Where readings go from the store. Each output is a Cargo feature, and on by default.

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "mqtt")]
pub mod mqtt;
