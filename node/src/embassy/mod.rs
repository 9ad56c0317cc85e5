//! A [`Node`](crate::Node) under Embassy: a runner that does the work in one task, and a [`Link`]
//! for the application. On an `embassy-net` stack, that is a [`Runner`]:
//!
//! ```no_run
//! # #[cfg(feature = "embassy")] mod example {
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
//! # }
//! ```
//!
//! [`Runner::run_with`] also switches a modem's [`Power`]. Without `embassy-net`, as over Thread or
//! LoRa, implement [`Transport`] and call [`run`]; that needs only the feature `runner`.
//!
//! Like the stack's own handles, these belong to one executor. The stack needs room for one more
//! socket. KEM work and blocking flash do not yield, so urgent tasks need an interrupt executor.

#[cfg(feature = "async-flash")]
mod durable;
mod link;
#[cfg(feature = "embassy")]
mod net;
mod runner;
#[cfg(feature = "settings")]
mod setting;
mod state;
mod transport;
#[cfg(feature = "updates")]
mod update;

pub use link::{Command, Link};
#[cfg(feature = "embassy")]
pub use net::{AddressError, MAX_GATEWAYS, Runner};
pub use runner::run;
#[cfg(feature = "settings")]
pub use setting::Setting;
pub use state::State;
pub use transport::{NetworkError, Power, Timeouts, Transport};
