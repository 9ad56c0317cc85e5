//! A [`Node`](crate::Node) on an `embassy-net` stack: a [`Runner`] that does the work in one task,
//! and a [`Link`] for the application.
//!
//! ```no_run
//! use fyber_node::embassy::{Link, Runner};
//! use fyber_node::Reading;
//!
//! // The node and `State::new(node)` each go into a `StaticCell`; `state.link()` is the handle.
//! async fn link_task(link: Link<'static>, stack: embassy_net::Stack<'static>) -> ! {
//!     Runner::new(link, stack, ["gateway.example.com", "192.0.2.7:7576"]).unwrap().run().await
//! }
//!
//! async fn application(link: Link<'static>) {
//!     link.send(&Reading::new("temperature", 21.5).unit("Cel")).await.unwrap();
//!     let command = link.command().await;
//!     match &*command {
//!         b"ping" => command.finish(Ok(b"pong")),
//!         _ => command.finish(Err(b"unknown command")),
//!     }
//! }
//! ```
//!
//! Like the stack's own handles, these belong to one executor. The stack needs room for one more
//! socket. KEM work and flash erases do not yield, so urgent tasks need an interrupt executor.

mod address;
mod link;
mod runner;
mod state;

pub use address::{AddressError, MAX_GATEWAYS};
pub use link::{Command, Link};
pub use runner::{NetworkError, Runner};
pub use state::State;
