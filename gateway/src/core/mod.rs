//! The gateway's side of the protocol, without I/O.

pub(crate) mod job;
mod keyring;
mod policy;

pub use job::{Change, Job, Report};
pub use keyring::Keyring;
pub use policy::{Class, Limits, Policy};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token(pub(crate) u64);
