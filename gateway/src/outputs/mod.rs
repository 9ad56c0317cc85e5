//! Where readings and events go from the store. Each output is a Cargo feature, and on by default.

#[cfg(any(feature = "mqtt", feature = "webhooks"))]
mod delivery;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "mqtt")]
pub mod mqtt;
#[cfg(feature = "webhooks")]
pub mod webhooks;
