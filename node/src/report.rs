//! What a node tells its application: events, errors and counters.

use core::fmt;

use fyber_proto::wire::NoRoom;
use fyber_proto::{ReadingError, Suite};
use thiserror::Error;

use crate::StorageError;

/// The ways of making a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Exchange {
    /// From static keys.
    Full,
    /// From a ticket, without a KEM.
    Resume,
    /// From the session before, with a fresh ephemeral key.
    Rekey,
}

/// Something worth a log line. No event needs an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// The gateway has answered in a new session.
    Connected {
        /// How the session was made.
        exchange: Exchange,
        /// Its suite.
        suite: Suite,
    },
    /// The gateway prefers another suite.
    Retry {
        /// The one that the node now tries.
        suite: Suite,
    },
    /// A new gateway key or node key has completed a Full.
    KeysUpdated {
        /// The suite whose keys changed.
        suite: Suite,
    },
    /// An attempt failed. The node tries again by itself.
    Failed(Failure),
    /// An update of the firmware has taken a step.
    #[cfg(feature = "updates")]
    Update(crate::update::UpdateEvent),
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connected { exchange, suite } => {
                write!(f, "connected by {exchange:?} with {suite}")
            }
            Self::Retry { suite } => write!(f, "the gateway asks for {suite}"),
            Self::KeysUpdated { suite } => write!(f, "now using new keys for {suite}"),
            Self::Failed(failure) => failure.fmt(f),
            #[cfg(feature = "updates")]
            Self::Update(step) => step.fmt(f),
        }
    }
}

/// Why an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Failure {
    /// Silence, which is also all that a node with another gateway's credential hears.
    #[error("no answer: the gateway is out of reach, or this credential is for another gateway")]
    NoAnswer,
    /// The gateway answers, but the exchange gets nowhere.
    #[error("the link loses too much to finish an exchange")]
    NoProgress,
    /// The gateway does not know the device, or has revoked it.
    #[error("the gateway refuses this device: it is not enrolled, or is revoked")]
    NotEnrolled,
    /// The device's class allows none of the suites that it offers.
    #[error("the gateway allows none of the suites that this node offers")]
    NoCommonSuite,
    /// The registry holds another public key for the device.
    #[error("the gateway holds another key for this device: enrol it again")]
    KeyMismatch,
    /// The gateway cannot store anything at present.
    #[error("the gateway is busy or cannot write to its store")]
    GatewayBusy,
    /// The gateway sent something that this node cannot act on.
    #[error("the gateway's answer makes no sense to this node")]
    Protocol,
    /// The node's own flash failed.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The application's buffer for a datagram is shorter than any that the protocol allows.
    #[error("the buffer for datagrams has fewer than 64 bytes")]
    BufferTooShort,
}

#[doc(hidden)]
impl From<NoRoom> for Failure {
    fn from(_: NoRoom) -> Self {
        Self::Protocol
    }
}

/// Why a node cannot start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StartError {
    /// A setting breaks this rule.
    #[error("{0}")]
    Settings(&'static str),
    /// No suite has both code and a gateway key.
    #[error("the credential has no gateway key for any suite that this node may use")]
    NoSuite,
    /// The boot could not be counted, or the stored state is from newer software.
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Why a reading was not queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SubmitError {
    /// The reading can never be sent.
    #[error(transparent)]
    Invalid(#[from] ReadingError),
    /// There will be room once the gateway acknowledges earlier readings.
    #[error("the queue of readings is full")]
    QueueFull,
    /// A durable queue failed.
    #[error(transparent)]
    Storage(StorageError),
    /// [`Node::retain`](crate::Node::retain) has been called.
    #[error("the node has gone to sleep")]
    Asleep,
}

/// Why a datagram was ignored. Bad links produce all of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Dropped {
    /// It is no packet of this protocol version.
    #[error("malformed packet")]
    Malformed,
    /// Its MAC or tag is wrong.
    #[error("packet failed authentication")]
    Forged,
    /// A record that was seen before.
    #[error("replayed record")]
    Replayed,
    /// It belongs to no current session or exchange.
    #[error("packet for no current exchange")]
    Unexpected,
}

/// Counters since the node last booted or woke.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Stats {
    /// Readings that the gateway has stored.
    pub acknowledged: u64,
    /// Readings given up because the durable queue could not read them back.
    pub unreadable: u32,
    /// UDP payload sent.
    pub bytes_sent: u64,
    /// UDP payload received.
    pub bytes_received: u64,
    /// Datagrams sent.
    pub datagrams_sent: u64,
    /// Bytes of Full and Resume packets, in both directions.
    pub handshake_bytes: u64,
    /// Confirmed Full exchanges.
    pub fulls: u32,
    /// Confirmed Resume exchanges.
    pub resumes: u32,
    /// Confirmed Rekey exchanges.
    pub rekeys: u32,
    /// Rises with each step forward, so that an application can time out on a lack of them.
    pub progress: u64,
    /// Datagrams ignored.
    pub dropped: u64,
    /// Deep sleeps that the node has come through since it booted. It is 0 after
    /// [`Node::wake`](crate::Node::wake) if the image was of no use.
    pub wakes: u32,
}
