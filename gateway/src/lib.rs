//! The gateway of a Fyber sensor fleet, as a library.
//!
//! A [`Gateway`] is a folder with a configuration, keys and a store, and offers all that an
//! operator does. A [`Server`] serves it over UDP. The protocol itself is in [`core`], which does
//! no I/O.
//!
//! ```
//! use fyber_gateway::{Gateway, NewDevice, ReadingQuery, Server};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let dir = scratch.path();
//! let mut gateway = Gateway::init(dir)?;
//! gateway.add_device(&NewDevice::new("greenhouse"), &dir.join("greenhouse.cred"))?;
//!
//! let server = Server::bind(Gateway::open(dir)?, &["127.0.0.1:0".parse()?])?.spawn()?;
//! for reading in gateway.readings(&ReadingQuery::default())?.readings {
//!     println!("{} {} {:?}", reading.device, reading.name, reading.value);
//! }
//! server.stop()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod config;
pub mod core;
mod error;
mod folder;
mod info;
#[cfg(any(feature = "http", feature = "mqtt"))]
mod latest;
mod manage;
mod name;
pub mod outputs;
mod package;
#[doc(hidden)]
pub mod patch;
mod server;
mod store;
mod sys;
mod tag;
#[cfg(feature = "testing")]
pub mod testing;
mod time;
mod value;

pub use config::{Config, DEFAULT_PORT, Database, EventRetention, Retention, UpdateConfig};
pub use error::{Error, Result};
pub use fyber_proto::{KeyId, Suite};
pub use info::{
    BatchInfo, Check, CommandInfo, CommandQuery, CommandState, DeviceDetails, DeviceInfo,
    DeviceKey, Erased, Event, EventKind, EventPage, EventQuery, Failure, ImageInfo, KeyInfo,
    LinkEvent, Page, ReadingQuery, RefusedMessages, Reset, Rights, RolloutInfo, RolloutOptions,
    RolloutState, Salvage, Scope, Selector, SentBatch, ServerStatus, SettingInfo, SettingPage,
    SettingQuery, SettingRule, SettingState, Status, StoredReading, TagInfo, Target, TokenInfo,
    UpdateInfo, UpdateState,
};
pub use manage::{
    Credential, DEFAULT_COMMAND_EXPIRY, Enrolled, Gateway, MAX_BATCH, NewDevice, PublicKeys,
};
pub use name::{MAX_DEVICE_NAME, check_device_name};
pub use package::{BadPackage, Package};
pub use server::{Handle, Running, Server};
pub use store::Store;
pub use tag::{BadTag, MAX_TAGS, Tag};
pub use time::Timestamp;
pub use value::Value;
