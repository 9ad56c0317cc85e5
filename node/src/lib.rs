//! The sensor's end of a Fyber link: `no_std`, no heap.
//!
//! [`Node`] is the state machine. It takes readings, datagrams and the time, and returns what to
//! send and when to wake, so it runs over any datagram link: a modem, a Thread stack or a socket.
//!
//! Each suite is a Cargo feature of the same name, such as `fyber576` or `mlkem768+x25519`.
//! Fyber is a research KEM: not standardised, and without independent cryptanalysis.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(test)]
extern crate std;

mod any_node;
mod clock;
mod connection;
mod context;
#[cfg(feature = "runner")]
pub mod embassy;
pub mod flash;
mod keys;
mod link;
mod node;
mod outbox;
mod path;
mod queue;
mod report;
mod saved;
mod services;
#[cfg(feature = "settings")]
mod setting;
mod settings;
mod sleep;
mod storage;
mod transfer;
#[cfg(feature = "updates")]
pub mod update;

pub use context::Entropy;
pub use fyber_proto::{
    Credential, CredentialError, Instant, MAX_COMMAND, MAX_DATAGRAM, MAX_RESULT, MIN_DATAGRAM,
    Reading, ReadingError, ResetCause, Suite, SuiteSet, Time, Value,
};
#[cfg(feature = "settings")]
pub use fyber_proto::{MAX_REJECTION, MAX_SETTING_KEY, MAX_SETTING_TEXT, MAX_SETTINGS};
pub use node::{Node, Transmit};
pub use queue::{MAX_ENTRY, Queue, RamQueue};
pub use report::{Dropped, Event, Exchange, Failure, StartError, Stats, SubmitError};
#[cfg(feature = "settings")]
pub use setting::Setting;
pub use settings::{Pacing, Settings};
pub use sleep::{RETAINED_SIZE, Wake};
pub use storage::{ItemKey, Storage, StorageError};
