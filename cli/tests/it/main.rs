//! The `fyber` program as its users run it: real processes, files and loopback sockets.

mod demo;
mod disk;
mod enrolment;
mod fleet;
mod http;
mod limits;
#[cfg(target_os = "linux")]
mod load;
mod mqtt;
mod node;
mod node_updates;
mod operations;
mod packages;
mod postgres;
mod readings;
mod replies;
mod rollouts;
mod site;
mod tools;
mod webhooks;
