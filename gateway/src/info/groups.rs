//! Many devices at once.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{CommandState, text};
use crate::{Tag, Timestamp};

/// The devices that meet all of its conditions. The default is every unrevoked one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selector {
    /// Their class, in any case.
    pub class: Option<String>,
    /// The tags that they all have.
    pub tags: Vec<Tag>,
    /// Whether revoked devices count too.
    pub with_revoked: bool,
}

/// A tag that is in use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = TagInUse))]
#[non_exhaustive]
pub struct TagInfo {
    /// Its key.
    pub key: String,
    /// Its value.
    pub value: String,
    /// The devices that have it, revoked or not.
    pub devices: u64,
}

/// One command that was sent to many devices, and how it has gone for them as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Batch))]
#[non_exhaustive]
pub struct BatchInfo {
    /// Its number, which is that of its first command.
    pub batch: u64,
    /// What the nodes receive. JSON shows it as text.
    #[serde(serialize_with = "text")]
    #[cfg_attr(feature = "http", schema(value_type = String))]
    pub command: Vec<u8>,
    /// The same in hexadecimal, which keeps bytes that are not text.
    pub command_hex: String,
    /// When it was queued.
    pub created: Timestamp,
    /// When it can no longer start.
    pub expires: Timestamp,
    /// The devices that it was queued for.
    pub devices: u64,
    /// How many of their commands are in each state.
    pub states: BTreeMap<CommandState, u64>,
}

impl BatchInfo {
    /// How many of its commands may still run.
    pub fn pending(&self) -> u64 {
        self.states.iter().filter(|(state, _)| state.is_pending()).map(|(_, count)| count).sum()
    }
}

/// A batch that has just been queued.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SentBatch {
    /// The batch.
    #[serde(flatten)]
    pub info: BatchInfo,
    /// The devices that were left out, since they have as many pending commands as they may.
    pub skipped: Vec<String>,
}

/// Which commands to fetch. The default is all of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CommandQuery {
    /// Only this device's.
    pub device: Option<String>,
    /// Only those of devices that have all of these.
    pub tags: Vec<Tag>,
    /// Only those of this batch.
    pub batch: Option<u64>,
    /// Only those past this id. 0 is the start, in either order.
    pub after: u64,
    /// The most to fetch.
    pub limit: Option<usize>,
    /// Reverses the order.
    pub newest_first: bool,
}

/// What an erasure removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Erased {
    /// The devices.
    pub erased: usize,
    /// Their readings.
    pub readings: u64,
    /// Whether SQLite's files have been written anew, so that no unused part holds a fragment.
    pub rewritten: bool,
}
