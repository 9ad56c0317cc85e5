//! The messages of calls: the node asks and the gateway responds, in as many records as it takes.
//!
//! Each message is one of these enums in postcard, and then a tail. Keys, ciphertexts and batches
//! travel in the tail, so that they can be built in place. The order of variants is the wire's.

use serde::{Deserialize, Serialize};

use super::frame::Ack;
use crate::setting::Digest;
use crate::update::{ManifestId, Part, Report};
use crate::{CommandId, CommandOutcome, KeyId, Suite};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request<'a> {
    /// The tail is a batch that does not fit one record.
    Readings,
    /// Reports on the last command, and asks for the next task of the kinds that are set.
    Poll {
        commands: bool,
        keys: bool,
        #[serde(borrow)]
        report: Option<CommandReport<'a>>,
    },
    Describe {
        firmware: &'a str,
        interval_seconds: Option<u32>,
    },
    /// The tail is an ephemeral public key.
    Rekey,
    /// The tail is a static public key.
    NodeKey {
        suite: Suite,
        generation: u8,
    },
    /// The tail is the [`ResetCause`](crate::ResetCause) of the boot with this count.
    Reset {
        boot: u32,
    },
    /// Reports on the firmware, and asks what to do.
    Update {
        #[serde(borrow)]
        report: Report<'a>,
    },
    /// Asks for a part of what was offered in this session, from `offset`, in at most `room` bytes.
    Fetch {
        manifest: ManifestId,
        part: Part,
        offset: u32,
        room: u16,
    },
    /// The tail has this many [`Held`](crate::setting::Held), and then perhaps a
    /// [`Rejection`](crate::setting::Rejection).
    Settings {
        held: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandReport<'a> {
    pub id: CommandId,
    pub outcome: CommandOutcome,
    pub result: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Response<'a> {
    /// The request is unknown, malformed or not allowed in this session.
    Refused,
    /// Done, or nothing to do. To a poll, the tail may be a [`Status`](super::frame::Status).
    Done,
    Ack(Ack),
    /// The command may run for `lifetime_millis` from the moment that the poll was first sent.
    Command {
        id: CommandId,
        lifetime_millis: u64,
        payload: &'a [u8],
    },
    /// The tail is a ciphertext and a welcome.
    Rekeyed,
    /// Run a Full for a maintenance session with this suite.
    Maintain(Suite),
    /// The tail is a static public key.
    GatewayKey {
        suite: Suite,
        id: KeyId,
    },
    /// Register a node key for this suite; one from a new seed if `fresh`.
    SendKey {
        suite: Suite,
        fresh: bool,
    },
    /// The tail is a manifest. `round` rises each time that the operator asks for a retry.
    Offer {
        round: u32,
        signature_size: u16,
    },
    /// The tail is what was fetched.
    Data,
    /// Report again after this long, and until then ignore [`Status::UPDATE`](super::frame::Status).
    Later {
        seconds: u32,
    },
    /// Install the image that was reported as downloaded.
    Install,
    /// The tail is a [`Setting`](crate::setting::Setting).
    Set,
    Remove {
        key: Digest,
    },
    /// Report again, with the reason for rejecting this value.
    Explain {
        content: Digest,
    },
}
