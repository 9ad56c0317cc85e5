//! The queries, which are the contract between the core and the store.

use std::net::SocketAddr;
use std::sync::Arc;

use fyber_proto::setting::{Digest, Held, Summary};
use fyber_proto::{
    CommandId, CommandOutcome, DeviceId, KeyId, ResetCause, StreamId, Suite, SuiteSet, TicketId,
};
use smallvec::SmallVec;

use super::device::{Device, Ticket};
use crate::Value;
use crate::core::ids::{DeviceRow, SessionRef};

/// Finds the device that a Full claims to come from. It only reads.
#[derive(Debug)]
pub(crate) struct FindDevice {
    pub(crate) id: DeviceId,
    pub(crate) suite: Suite,
    pub(crate) generation: u8,
}

#[derive(Debug)]
pub(crate) struct Registration {
    pub(crate) device: Box<Device>,
    /// The node's key for the suite: the candidate or the current one, if either has the generation.
    pub(crate) public_key: Option<Vec<u8>>,
}

/// Finds the device that holds a ticket. It only reads.
#[derive(Debug)]
pub(crate) struct FindTicket(pub(crate) TicketId);

/// A node's first record, which makes an exchange count. It marks the device as seen.
///
/// The answer is the device as it is afterwards, or `None` if it is locked out or has changed.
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
    /// Becomes [`Device::can_update`]. A maintenance session does not say.
    pub(crate) can_update: Option<bool>,
    /// Likewise, becomes [`Device::settings`].
    pub(crate) settings: Option<Option<Summary>>,
}

/// What a confirmed Full has shown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FullProof {
    /// Becomes the device's suite if the confirmation has a new ticket.
    pub(crate) suite: Suite,
    /// Becomes the suite's [`gateway_key`](super::KeyState::gateway_key).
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
///
/// The answer is the next number expected: every reading below it is durable, or counted as a gap.
/// The device is marked as seen.
#[derive(Debug)]
pub(crate) struct Batch {
    pub(crate) device: DeviceRow,
    pub(crate) address: SocketAddr,
    pub(crate) stream: StreamId,
    /// The lowest number that the node still holds. All numbers are below 2^48.
    pub(crate) oldest: u64,
    pub(crate) first: u64,
    /// One is the rule, and freeing another thread's allocation is slow.
    pub(crate) readings: SmallVec<[NewReading; 1]>,
}

/// What the acknowledgement of a [`Batch`] needs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Receipt {
    pub(in crate::core) session: SessionRef,
    /// The call that brought the batch, if it did not come in a frame.
    pub(in crate::core) call: Option<u8>,
    /// The low bits of the counter of the record that brought it.
    pub(in crate::core) echo: u16,
    pub(in crate::core) is_for_earlier_stream: bool,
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

/// A node's report on its last command, and its request for the next. It marks the device as seen.
#[derive(Debug)]
pub(crate) struct Poll {
    pub(crate) device: DeviceRow,
    pub(crate) address: SocketAddr,
    /// Recorded if that command was sent to this device, and has no result of the node's yet.
    pub(crate) result: Option<CommandResult>,
    /// Whether to find the next command: the oldest that is sent but unanswered, else the oldest
    /// waiting, which becomes sent. Expired commands are closed on the way (waiting as expired, sent
    /// as unknown). One dated over a minute ahead is held back with those behind it, and if the
    /// clock is set, its lifetime counts from now. The device in the answer then has no command
    /// waiting, and the store reports a change once a job's clock has reached that date.
    pub(crate) fetch: bool,
}

/// The call that waits for a [`Poll`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PollRef {
    pub(in crate::core) session: SessionRef,
    pub(in crate::core) call: u8,
    /// Whether the node will take a step of a key update.
    pub(in crate::core) takes_keys: bool,
}

#[derive(Debug)]
pub(crate) struct Polled {
    pub(crate) device: Box<Device>,
    pub(crate) command: Option<Command>,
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

/// Keeps what a node says about itself.
#[derive(Debug)]
pub(crate) struct Describe {
    pub(crate) device: DeviceRow,
    pub(crate) firmware: String,
    pub(crate) interval_seconds: Option<u32>,
}

/// Keeps why a node has started, unless that is what it reported last.
#[derive(Debug)]
pub(crate) struct NoteReset {
    pub(crate) device: DeviceRow,
    pub(crate) boot: u32,
    pub(crate) cause: ResetCause,
}

/// All the settings that a node holds. It marks the device as seen.
#[derive(Debug)]
pub(crate) struct ReportSettings {
    pub(crate) device: DeviceRow,
    pub(crate) address: SocketAddr,
    pub(crate) held: Vec<Held>,
    /// The content of one that is rejected, and the reason.
    pub(crate) rejection: Option<(Digest, String)>,
}

/// What brings a node closer to the settings that it should have.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum SettingStep {
    Done,
    /// An encoded setting.
    Set(Vec<u8>),
    /// A key.
    Remove(Digest),
    /// The content of a setting that is rejected for a reason which the store lacks.
    Explain(Digest),
}

/// Makes `key` the suite's candidate. The answer is false, and nothing changes, if the device is
/// revoked or its epoch differs.
#[derive(Debug)]
pub(crate) struct RegisterKey {
    pub(crate) device: DeviceRow,
    pub(crate) epoch: i64,
    pub(crate) suite: Suite,
    pub(crate) generation: u8,
    pub(crate) key: Vec<u8>,
}

/// Keeps the cause as the device's last failure.
#[derive(Debug)]
pub(crate) struct NoteFailure {
    pub(crate) device: DeviceRow,
    pub(crate) cause: String,
}
