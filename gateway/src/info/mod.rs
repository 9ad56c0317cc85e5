//! What a gateway tells of its fleet. Field names are also the JSON keys.

mod events;
mod groups;
mod named;
mod settings;
mod tokens;
mod updates;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use fyber_proto::{DeviceId, KeyId, StreamId, Suite};
use serde::{Deserialize, Serialize, Serializer};

pub use self::events::{Event, EventKind, EventPage, EventQuery};
pub use self::groups::{BatchInfo, CommandQuery, Erased, Selector, SentBatch, TagInfo};
pub use self::settings::{
    SettingInfo, SettingPage, SettingQuery, SettingRule, SettingState, Target,
};
pub use self::tokens::{Rights, Scope, TokenInfo};
pub use self::updates::{
    ImageInfo, RolloutInfo, RolloutOptions, RolloutState, UpdateInfo, UpdateState,
};
use crate::{Tag, Timestamp, Value};

/// utoipa takes any type that is written `Value` for JSON of any shape.
#[cfg(feature = "http")]
pub(crate) type Scalar = Value;

/// One reading in the store.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Reading))]
#[non_exhaustive]
pub struct StoredReading {
    /// The device's name.
    pub device: String,
    /// What was measured.
    pub name: String,
    /// The value, exactly as it was sent.
    #[cfg_attr(feature = "http", schema(value_type = Scalar))]
    pub value: Value,
    /// Its SenML unit.
    pub unit: Option<String>,
    /// When it was measured, if the node knew.
    pub time: Option<Timestamp>,
    /// When it arrived, by the gateway's clock.
    pub received: Timestamp,
    /// Its place in the order stored, from 1. Ids are not used again after retention.
    pub id: u64,
    /// With `device` and `number`, identifies the reading even across a restored backup.
    #[serde(serialize_with = "displayed")]
    #[cfg_attr(feature = "http", schema(value_type = String))]
    pub stream: StreamId,
    /// Its place in the stream, from 0.
    pub number: u64,
}

/// Which readings to fetch. The default is the first page of all of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadingQuery {
    /// Only this device's.
    pub device: Option<String>,
    /// Only those of devices that now have all of these.
    pub tags: Vec<Tag>,
    /// Only those with this name.
    pub name: Option<String>,
    /// Only those measured at or after this time. Arrival stands in for an unknown time.
    pub since: Option<Timestamp>,
    /// Only those measured before this time.
    pub until: Option<Timestamp>,
    /// Where to continue: [`Page::cursor`] or a reading's id. 0 is the start, in either order.
    pub after: u64,
    /// The most readings in a page: 1 to 100,000, and 1,000 by default.
    pub limit: usize,
    /// Reverses the order stored.
    pub newest_first: bool,
}

impl Default for ReadingQuery {
    fn default() -> Self {
        Self {
            device: None,
            tags: Vec::new(),
            name: None,
            since: None,
            until: None,
            after: 0,
            limit: 1000,
            newest_first: false,
        }
    }
}

/// Part of the answer to a [`ReadingQuery`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The readings.
    pub readings: Vec<StoredReading>,
    /// Continues the query. After the last page it finds the readings that arrive later.
    pub cursor: u64,
    /// Whether the page is full, so that another may follow at once.
    pub more: bool,
}

/// A device at a glance.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Device))]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its name.
    pub name: String,
    /// Its class.
    pub class: String,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    /// The suite of its session, once it has connected.
    #[serde(serialize_with = "displayed_if_any")]
    #[cfg_attr(feature = "http", schema(value_type = Option<String>))]
    pub suite: Option<Suite>,
    /// When it last proved itself.
    pub last_seen: Option<Timestamp>,
    /// Whether it is locked out.
    pub revoked: bool,
    /// Whether it is locked out until it is resumed.
    pub suspended: bool,
    /// Whether it has been silent for its declared interval, a quarter more and two seconds, or
    /// `last_seen` is ahead of the clock by that much and by over a minute.
    pub overdue: bool,
    /// Where it was last seen.
    #[cfg_attr(feature = "http", schema(value_type = Option<String>))]
    pub address: Option<SocketAddr>,
    /// The gateway key that it uses with `suite`.
    #[cfg_attr(feature = "http", schema(value_type = Option<u8>))]
    pub key_id: Option<KeyId>,
    /// The version that its firmware declared.
    pub firmware: Option<String>,
    /// How often it declared that it reports.
    pub interval_seconds: Option<u32>,
    /// When its credential was registered.
    pub enrolled: Timestamp,
    /// When two nodes last seemed to share its identity, if in the past 30 days.
    pub clone_warning: Option<Timestamp>,
    /// Why it last failed to connect.
    pub last_failure: Option<Failure>,
    /// Why it last started, if its firmware says.
    pub last_reset: Option<Reset>,
    /// The readings ever stored for it.
    pub readings: u64,
    /// The readings that it numbered and no longer held: the gaps in its streams.
    pub lost_readings: u64,
    /// Its commands that are waiting, or sent and unanswered.
    pub pending_commands: u64,
}

impl DeviceInfo {
    /// Whether it has all of `tags`.
    pub fn has_tags<'a>(&self, tags: impl IntoIterator<Item = &'a Tag>) -> bool {
        tags.into_iter().all(|tag| self.tags.get(tag.key()).is_some_and(|it| it == tag.value()))
    }
}

/// A failed attempt to connect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Failure {
    /// When.
    pub time: Timestamp,
    /// Why.
    pub cause: String,
}

/// A start of a device, as it has reported it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Reset {
    /// When the report arrived.
    pub time: Timestamp,
    /// How often the device had then booted.
    pub boot: u32,
    /// `power-on`, `brown-out`, `pin`, `software`, `watchdog`, `lock-up`, `wake-up`, `panic`, `fault`
    /// or `unknown`. Later versions may add causes.
    pub cause: String,
    /// For a panic or a fault, where in the firmware it was: in hexadecimal, innermost first.
    pub addresses: Vec<String>,
}

/// All that is known of a device.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct DeviceDetails {
    /// The summary.
    #[serde(flatten)]
    pub info: DeviceInfo,
    /// The id in its credential.
    #[serde(serialize_with = "displayed")]
    #[cfg_attr(feature = "http", schema(value_type = String))]
    pub id: DeviceId,
    /// The suites that it has keys for.
    pub keys: Vec<DeviceKey>,
    /// Its pending commands, oldest first.
    pub commands: Vec<CommandInfo>,
    /// Its last 50 handshakes and the last 50 other events of its link, oldest first.
    pub history: Vec<LinkEvent>,
}

/// Where one suite's keys stand for a device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct DeviceKey {
    /// The suite.
    #[serde(serialize_with = "displayed")]
    #[cfg_attr(feature = "http", schema(value_type = String))]
    pub suite: Suite,
    /// The gateway key that the node holds; none while the suite is being added.
    #[cfg_attr(feature = "http", schema(value_type = Option<u8>))]
    pub gateway_key: Option<KeyId>,
    /// The generation of the node's own key, from 0; none while the suite is being added.
    pub generation: Option<u8>,
    /// Whether a new node key has been asked for, or has yet to be proved.
    pub rotating: bool,
    /// Whether a new node key has been asked for, but must wait until the device's firmware and class
    /// both have the suite. It is then not `rotating`, and the old key still works.
    pub deferred: bool,
}

/// One event in a device's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LinkEvent {
    /// When.
    pub time: Timestamp,
    /// `enrolled`, `replaced`, `revoked`, `moved`, `full`, `resume`, `rekey`, `failure`, `clone`,
    /// `gap`, `reset` or `update`. Later versions may add kinds.
    pub kind: String,
    /// For people.
    pub detail: String,
}

/// A command and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Command))]
#[non_exhaustive]
pub struct CommandInfo {
    /// Its number at this gateway.
    pub id: u64,
    /// The device's name.
    pub device: String,
    /// What the node receives. JSON shows it as text.
    #[serde(serialize_with = "text")]
    #[cfg_attr(feature = "http", schema(value_type = String))]
    pub command: Vec<u8>,
    /// The same in hexadecimal, which keeps bytes that are not text.
    pub command_hex: String,
    /// How far it has come.
    pub state: CommandState,
    /// When it was queued.
    pub created: Timestamp,
    /// When it can no longer start.
    pub expires: Timestamp,
    /// When it first left for the node.
    pub sent: Option<Timestamp>,
    /// When it reached its final state.
    pub finished: Option<Timestamp>,
    /// What the node answered. JSON shows it as text.
    #[serde(serialize_with = "text_if_any")]
    #[cfg_attr(feature = "http", schema(value_type = Option<String>))]
    pub result: Option<Vec<u8>>,
    /// The same in hexadecimal.
    pub result_hex: Option<String>,
    /// The batch that it is part of, if it was sent to many devices.
    pub batch: Option<u64>,
}

/// Messages that the MQTT broker has refused, and that are kept for another try.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RefusedMessages {
    /// `readings`, `events` or `results`.
    pub kind: String,
    /// What the broker gave as its reason.
    pub reason: String,
    /// How many they are.
    pub messages: u64,
}

/// How far a command has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub enum CommandState {
    /// It waits for the node to be heard from.
    Waiting,
    /// It has been sent, and not answered.
    Sent,
    /// It ran and succeeded.
    Done,
    /// It ran and failed.
    Failed,
    /// Its time ran out, and it did not run.
    Expired,
    /// It may or may not have run, and will not be sent again.
    Unknown,
    /// It was withdrawn before it was sent.
    Cancelled,
}

impl CommandState {
    pub(crate) const ALL: [Self; 7] = [
        Self::Waiting,
        Self::Sent,
        Self::Done,
        Self::Failed,
        Self::Expired,
        Self::Unknown,
        Self::Cancelled,
    ];

    /// Whether the command may still run.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Waiting | Self::Sent)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Sent => "sent",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Expired => "expired",
            Self::Unknown => "unknown",
            Self::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for CommandState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One of the gateway's keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KeyInfo {
    /// Its id.
    pub id: KeyId,
    /// Whether devices are enrolled with it and moved to it.
    pub current: bool,
    /// Whether all of it has been erased but its reserve suite, which serves only for key updates.
    pub retired: bool,
    /// When it was made.
    pub created: Timestamp,
    /// The devices that need it.
    pub devices: u64,
    /// The devices whose reserve keys rest on it, and whose firmware lacks that suite.
    pub reserve_devices: u64,
}

/// The fleet and the store in figures. Only `revoked` counts revoked devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Status {
    /// The server on this folder, if one is running.
    pub server: Option<ServerStatus>,
    /// Where the store is, without any password, unless it is in SQLite.
    pub database: Option<String>,
    /// Devices that are not revoked.
    pub devices: u64,
    /// Devices that are.
    pub revoked: u64,
    /// Devices that are locked out until they are resumed.
    pub suspended: u64,
    /// Devices that may connect, and have yet to.
    pub never_seen: u64,
    /// Devices that have missed their declared interval.
    pub overdue: u64,
    /// Devices with a clone warning.
    pub clone_warnings: u64,
    /// Devices by class.
    pub classes: BTreeMap<String, u64>,
    /// Devices by the suite of their session.
    pub suites: BTreeMap<String, u64>,
    /// Devices by the version that their firmware declares, for the 100 commonest.
    pub firmware: BTreeMap<String, u64>,
    /// Readings in the store.
    pub readings: u64,
    /// Commands that are waiting, or sent and unanswered.
    pub pending_commands: u64,
    /// The size of the database, without its log.
    pub store_bytes: u64,
    /// The key that devices are enrolled with and moved to.
    #[cfg_attr(feature = "http", schema(value_type = u8))]
    pub current_key: KeyId,
}

/// A running server. Counts are since its start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Server))]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its process id.
    pub pid: u32,
    /// Its version.
    pub version: String,
    /// When it started.
    pub started: Timestamp,
    /// The addresses that it is bound to.
    #[cfg_attr(feature = "http", schema(value_type = Vec<String>))]
    pub listen: Vec<SocketAddr>,
    /// Sessions in memory.
    pub sessions: u64,
    /// Unconfirmed handshakes in memory.
    pub handshakes: u64,
    /// Full exchanges confirmed.
    pub fulls: u64,
    /// Resume exchanges confirmed.
    pub resumes: u64,
    /// Rekey exchanges confirmed.
    pub rekeys: u64,
    /// Datagrams received.
    pub datagrams_in: u64,
    /// Datagrams sent.
    pub datagrams_out: u64,
    /// Bytes received, without IP and UDP headers.
    pub bytes_in: u64,
    /// Bytes sent.
    pub bytes_out: u64,
    /// Datagrams that the system would not send.
    pub send_failures: u64,
    /// Datagrams dropped, by reason.
    pub drops: BTreeMap<String, u64>,
    /// Devices that were told to wait, in the last minute or two, for asking more than their share.
    pub throttled_devices: u64,
    /// The names of the first hundred of those. Each also has it as its last failure.
    pub throttled: Vec<String>,
    /// Why the store cannot be written at present.
    pub store_error: Option<String>,
    /// Why old readings cannot be deleted at present.
    pub retention_error: Option<String>,
    /// Why the last reload was refused.
    pub config_error: Option<String>,
}

/// What [`Gateway::check`](crate::Gateway::check) found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// All that is wrong, for people. Empty if all is sound.
    pub problems: Vec<String>,
    /// The devices, revoked or not. 0 if their table cannot be read to its end.
    pub devices: u64,
    /// The readings, likewise.
    pub readings: u64,
}

/// What [`Gateway::salvage`](crate::Gateway::salvage) saved, and what it could not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Salvage {
    /// The devices in the new store, revoked or not.
    pub devices: u64,
    /// The readings in it.
    pub readings: u64,
    /// What it lacks, for people.
    pub missing: Vec<String>,
    /// The devices whose row was lost, or that lack the keys for their class. They cannot connect
    /// until they are replaced.
    pub locked_out: Vec<String>,
    /// Whether a server was running on the folder, and so may have stored more since.
    pub was_served: bool,
}

fn displayed<S: Serializer>(value: &impl fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn displayed_if_any<S: Serializer>(
    suite: &Option<Suite>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    suite.map(Suite::name).serialize(serializer)
}

fn text<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    String::from_utf8_lossy(bytes).serialize(serializer)
}

fn text_if_any<S: Serializer>(bytes: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    bytes.as_deref().map(String::from_utf8_lossy).serialize(serializer)
}
