//! What the core asks of the store, and what it hears back.
//!
//! The store runs jobs in order, many to a transaction, and reports each only once that
//! transaction is durable.

use std::net::SocketAddr;
use std::sync::Arc;

use fyber_proto::{
    CommandId, CommandOutcome, DeviceId, KeyId, Secret, StreamId, Suite, SuiteSet, TicketId,
};

use super::Token;
use crate::Value;

/// One request to the store.
#[derive(Debug)]
pub struct Job {
    pub(crate) token: Token,
    /// The wall clock when the job arose, in milliseconds since 1970. The store reads no clock.
    pub(crate) unix_millis: i64,
    pub(crate) query: Query,
}

/// The store's report on one [`Job`].
#[derive(Debug)]
pub struct Report {
    pub(crate) token: Token,
    pub(crate) answer: Answer,
}

impl Job {
    pub(crate) fn report(&self, answer: Answer) -> Report {
        Report { token: self.token, answer }
    }
}

/// A device's row. It outlives the device's credential, which can be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DeviceRow(pub(crate) i64);

#[derive(Debug)]
pub(crate) enum Query {
    /// Reads only. Answers [`Answer::Device`], with the node's public key for this suite and
    /// generation (the candidate or the current one, if either matches), or [`Answer::NotFound`].
    FindDevice { id: DeviceId, suite: Suite, generation: u8 },
    /// Reads only. Answers [`Answer::Device`] without a key, or [`Answer::NotFound`].
    FindTicket(TicketId),
    /// Answers [`Answer::Device`] as it is afterwards, or [`Answer::NotFound`] if the device is
    /// revoked or has changed.
    Confirm(Box<Confirmation>),
    /// Answers [`Answer::Stored`]. Marks the device as seen.
    Store(Batch),
    /// Records `result` if that command was sent to this device and has no result of the node's
    /// yet. Then, if `fetch`, finds the next command: the oldest that is sent but unanswered, else
    /// the oldest waiting, which becomes sent. Expired commands are closed on the way (waiting as
    /// expired, sent as unknown), and so are those dated over a minute ahead, unless the clock is not
    /// set, which holds them back. Answers [`Answer::Polled`]. Marks the device as
    /// seen.
    Poll { device: DeviceRow, address: SocketAddr, result: Option<CommandResult>, fetch: bool },
    /// Answers [`Answer::Done`].
    Describe { device: DeviceRow, firmware: String, interval_seconds: Option<u32> },
    /// Makes this the suite's candidate key, unless the device is revoked or its epoch differs.
    /// Answers [`Answer::Done`] or [`Answer::NotFound`].
    RegisterKey { device: DeviceRow, epoch: i64, suite: Suite, generation: u8, key: Vec<u8> },
    /// Keeps the cause as the device's last failure. Answers [`Answer::Done`].
    NoteFailure { device: DeviceRow, cause: String },
}

#[derive(Debug)]
pub(crate) enum Answer {
    Device {
        device: Box<Device>,
        public_key: Option<Vec<u8>>,
    },
    NotFound,
    /// Every reading of the stream below `next` is durable, or counted as a gap.
    Stored {
        next: u64,
    },
    Polled {
        device: Box<Device>,
        command: Option<Command>,
    },
    Done,
    /// The job had no effect: the disk is full, say. Jobs that only read should still succeed.
    Failed,
}

/// A device as the protocol needs it.
#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub(crate) row: DeviceRow,
    pub(crate) name: Arc<str>,
    pub(crate) class: String,
    pub(crate) revoked: bool,
    /// Rises when the credential is replaced or revoked, and when a node key becomes current.
    pub(crate) epoch: i64,
    pub(crate) ticket: Option<Ticket>,
    /// The suites that the firmware had code for at its last Full; empty before the first.
    pub(crate) supported: SuiteSet,
    pub(crate) keys: Vec<KeyState>,
    /// Whether any command is waiting or sent, expired or not.
    pub(crate) command_waiting: bool,
}

/// A device whose row an operator has changed: revoked, moved, given a command, and so on.
#[derive(Debug)]
pub struct Change(pub(crate) Device);

/// Where one suite's keys stand for one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyState {
    pub(crate) suite: Suite,
    /// The gateway key that the node was enrolled with, or last used in a Full. `None` while a
    /// suite that is being added has only a candidate node key.
    pub(crate) gateway_key: Option<KeyId>,
    /// The generation of the node's current key; enrolment's is 0.
    pub(crate) generation: Option<u8>,
    /// The generation of a registered key that has yet to complete a Full.
    pub(crate) candidate: Option<u8>,
    /// An operator has asked for a new node key.
    pub(crate) rotate: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    pub(crate) id: TicketId,
    pub(crate) secret: Secret,
    pub(crate) suite: Suite,
    /// The class's suites at the ticket's Full.
    pub(crate) allowed: Vec<Suite>,
    /// Wall clock of the Full, and of the last Full or Rekey.
    pub(crate) full_millis: i64,
    pub(crate) issued_millis: i64,
}

/// A node's first record, which makes an exchange count. It marks the device as seen.
#[derive(Debug)]
pub(crate) struct Confirmation {
    pub(crate) device: DeviceRow,
    pub(crate) address: SocketAddr,
    /// The epoch and the ticket must still be these.
    pub(crate) epoch: i64,
    pub(crate) ticket_seen: Option<TicketId>,
    /// Replaces the ticket. Without one the ticket stays, unless `full` changed a key (the
    /// suite's gateway key or the node's), which removes it.
    pub(crate) new_ticket: Option<Ticket>,
    pub(crate) full: Option<FullProof>,
    /// The node's boot count and a number drawn at that boot. A count below the last one, or the
    /// same count with another number, means two nodes share the identity (or one's flash was
    /// rolled back or erased): the store warns, and remembers it for the operator.
    pub(crate) boot: Option<(u32, u16)>,
}

/// What a confirmed Full has shown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FullProof {
    /// Becomes the device's suite if the confirmation has a new ticket.
    pub(crate) suite: Suite,
    /// Becomes the suite's [`KeyState::gateway_key`].
    pub(crate) gateway_key: KeyId,
    /// If it is the candidate's, that becomes current, and `rotate` is cleared if the generation
    /// thereby changes.
    pub(crate) generation: u8,
    pub(crate) supported: SuiteSet,
}

/// Consecutive readings of one stream.
///
/// The store keeps one number for each (device, stream): the next that it expects, from 0. If
/// `oldest` is above it, the difference is counted as a gap and skipped. If `first` is still above
/// it, nothing is stored: the node goes back. Otherwise the readings from that number on are
/// stored. A batch closes the device's streams that were first seen before this one, and a stream
/// is forgotten a day after it was closed.
#[derive(Debug)]
pub(crate) struct Batch {
    pub(crate) device: DeviceRow,
    pub(crate) address: SocketAddr,
    pub(crate) stream: StreamId,
    /// The lowest number that the node still holds. All numbers are below 2^48.
    pub(crate) oldest: u64,
    pub(crate) first: u64,
    pub(crate) readings: Vec<NewReading>,
}

/// A name and its unit, shared by all readings and sessions that use them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sensor {
    pub(crate) name: Box<str>,
    /// Empty for none.
    pub(crate) unit: Box<str>,
}

#[derive(Debug)]
pub(crate) struct NewReading {
    pub(crate) sensor: Arc<Sensor>,
    pub(crate) value: Value,
    pub(crate) unix_millis: Option<i64>,
}

#[derive(Debug)]
pub(crate) struct Command {
    pub(crate) id: CommandId,
    pub(crate) expires_millis: i64,
    pub(crate) payload: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct CommandResult {
    pub(crate) id: CommandId,
    pub(crate) outcome: CommandOutcome,
    pub(crate) result: Vec<u8>,
}
