//! Readings, events, commands and Home Assistant's discovery, through an MQTT 5 broker.
//!
//! A [`Publisher`] has its own thread and its own connection to the store, so a broker that is
//! slow or down never delays a node. Whatever is still to be published is in the store, and counts
//! as published only once the broker has acknowledged it: no queue can overflow or be lost.

mod broker;
mod commands;
mod connection;
mod cursor;
mod errors;
mod feed;
mod home_assistant;
mod inbox;
mod refused;
mod senml;
mod session;
mod stream;
mod suspects;
mod topics;

use std::path::Path;

#[doc(hidden)]
pub use self::commands::parse_command;
use self::cursor::Cursor;
use super::delivery::{Retries, SharedStore, Worker};
pub use crate::config::MqttConfig;
use crate::store::Log;
use crate::{Error, Gateway, Result};

/// The MQTT output at work. Dropping this stops it, and waits until its place is saved.
#[derive(Debug)]
pub struct Publisher {
    _worker: Worker,
}

impl Publisher {
    /// Starts publishing what `gateway` stores. On SQLite only one may run at a time. On
    /// PostgreSQL one does the work, and the others stand by.
    ///
    /// A missing URL or a malformed file is an error. A missing file, or a broker that cannot be
    /// reached, is not: it is logged, and tried again for ever.
    pub fn start(mut gateway: Gateway, mut settings: MqttConfig) -> Result<Self> {
        if !settings.is_enabled() {
            return Err(Error::refused("no MQTT broker is named"));
        }
        let dir = gateway.folder().map_or(Path::new(""), |folder| &folder.0);
        settings.check_files(dir)?;
        settings.find_files_in(dir);
        if settings.exposes_password() {
            tracing::warn!("the MQTT password crosses the network unencrypted; use mqtts://");
        }
        gateway.act_as("mqtt");
        Cursor::hold(&mut gateway, Log::Readings);
        if settings.events {
            Cursor::hold(&mut gateway, Log::Events);
        }
        let store = SharedStore::new(gateway);
        let work = async move |stop| session::run(&settings, &store, &stop).await;
        Ok(Self { _worker: Worker::start("fyber-mqtt", work)? })
    }
}
