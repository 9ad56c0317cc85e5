//! The MQTT output against mosquitto, watched with mosquitto's own clients.
//!
//! These need `mosquitto`, `mosquitto-clients` and `openssl`, and fail without them.
//! `scripts/test-ignored mosquitto` runs them.

mod access;
mod broker;
mod commands;
mod events;
mod full_disk;
mod home_assistant;
mod limits;
mod readings;
mod several;

use std::fs;

use crate::site::{Process, Site, eventually};

/// Replaces the gateway's configuration.
fn configure(site: &Site, url: &str, rest: &str) {
    fs::write(site.path("fyber-data/fyber.toml"), format!("[mqtt]\nurl = {url:?}\n{rest}"))
        .unwrap();
}

#[track_caller]
fn logs(server: &Process, text: &str) {
    eventually(|| server.stderr().contains(text).then_some(()));
}
