//! The Fyber link protocol, without I/O: wire format, key schedule, handshakes and records.
//!
//! `docs/protocol.md` is the specification. This crate holds what both ends share; their state
//! machines are in `fyber-node` and `fyber-gateway`, which re-export what applications need. The
//! modules hidden from this documentation serve those two crates, and may change in any release.
//!
//! Fyber is a research KEM: not standardised, and without independent cryptanalysis.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(test)]
extern crate std;

mod aead;
mod assembly;
mod command;
mod credential;
mod id;
mod lattice;
mod reading;
mod reset;
mod secret;
mod suite;
mod time;
mod turboshake;
mod x25519;

#[cfg(feature = "audit")]
#[doc(hidden)]
pub mod audit;
#[doc(hidden)]
pub mod handshake;
#[doc(hidden)]
pub mod hash;
pub mod kem;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod setting;
#[doc(hidden)]
pub mod transfer;
#[doc(hidden)]
pub mod update;
#[doc(hidden)]
pub mod wire;

pub use command::{CommandOutcome, MAX_COMMAND, MAX_RESULT};
pub use credential::{Credential, CredentialError, GatewayKey};
pub use id::{CommandId, ConnectionId, Cookie, DeviceId, HandshakeId, KeyId, StreamId, TicketId};
#[doc(hidden)]
pub use reading::is_label;
pub use reading::{
    MAX_NAME, MAX_TEXT, MAX_UNIT, MAX_UNIX_MILLIS, Reading, ReadingError, Time, Value,
};
pub use reset::ResetCause;
pub use secret::Secret;
#[doc(hidden)]
pub use secret::{InlineSecret, Key};
pub use setting::{MAX_REJECTION, MAX_SETTING_KEY, MAX_SETTING_TEXT, MAX_SETTINGS};
pub use suite::{Suite, SuiteSet, UnknownSuite};
pub use time::Instant;

/// The version of the protocol, in the high half of every packet's first byte.
pub const VERSION: u8 = 1;
/// The smallest datagram that a link must carry.
pub const MIN_DATAGRAM: usize = 64;
/// The largest datagram sent: IPv6's minimum MTU less its headers.
pub const MAX_DATAGRAM: usize = 1232;
/// The most bytes in a node's firmware version.
pub const MAX_FIRMWARE: usize = 32;
