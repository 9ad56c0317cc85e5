//! `device list` and `device show`.

use anyhow::{Result, ensure};
use fyber::output::span;
use fyber_gateway::{DeviceDetails, DeviceInfo, Gateway, Reset, Timestamp};
use fyber_proto::{KeyId, Suite};

use super::command;
use super::selection::Tagged;
use crate::console::{Console, ago, or_dash, when};

#[derive(clap::Args)]
pub(super) struct Filter {
    /// Only this class
    #[arg(long)]
    class: Option<String>,
    #[command(flatten)]
    tagged: Tagged,
    /// Only those that last used this suite
    #[arg(long)]
    suite: Option<Suite>,
    /// Only those that use this key of the gateway's
    #[arg(long, value_name = "ID")]
    key: Option<KeyId>,
    /// Only those that have missed the interval that they declared
    #[arg(long)]
    overdue: bool,
    /// Only those that have yet to connect
    #[arg(long)]
    never_seen: bool,
    /// Only those whose identity two nodes seem to share
    #[arg(long)]
    cloned: bool,
    /// Only revoked ones
    #[arg(long)]
    revoked: bool,
    /// Only suspended ones
    #[arg(long)]
    suspended: bool,
}

/// The devices of `class`, or all. A misspelt class is an error, not an empty one.
fn members(gateway: &Gateway, class: Option<&str>) -> Result<Vec<DeviceInfo>> {
    let mut devices = gateway.devices()?;
    if let Some(class) = class.map(str::trim) {
        devices.retain(|device| device.class.eq_ignore_ascii_case(class));
        let classes: Vec<_> = gateway.config().classes.keys().map(String::as_str).collect();
        let is_known = classes.iter().any(|known| known.eq_ignore_ascii_case(class));
        ensure!(
            is_known || !devices.is_empty(),
            "no class {class:?}; there are {}",
            classes.join(", ")
        );
    }
    Ok(devices)
}

impl Filter {
    fn admits(&self, device: &DeviceInfo) -> bool {
        let demands = [
            (self.suite.is_some(), device.suite == self.suite),
            (self.key.is_some(), device.key_id == self.key),
            (self.overdue, device.overdue),
            (self.never_seen, device.last_seen.is_none() && !device.revoked && !device.suspended),
            (self.cloned, device.clone_warning.is_some()),
            (self.revoked, device.revoked),
            (self.suspended, device.suspended),
            (true, device.has_tags(&self.tagged.tags)),
        ];
        demands.iter().all(|&(demanded, met)| met || !demanded)
    }

    pub(super) fn list(&self, gateway: &Gateway, console: &mut Console) -> Result<()> {
        let mut devices = members(gateway, self.class.as_deref())?;
        devices.retain(|device| self.admits(device));
        console.list(
            &devices,
            ["NAME", "CLASS", "SUITE", "KEY", "LAST SEEN", "STATE", "TAGS"],
            |device| {
                [
                    device.name.clone(),
                    device.class.clone(),
                    or_dash(device.suite),
                    or_dash(device.key_id),
                    or_dash(device.last_seen.map(seen)),
                    state(device).to_owned(),
                    tags(device).unwrap_or_default(),
                ]
            },
        )
    }
}

/// How long ago a device was seen, unless the clock has gone back since.
fn seen(time: Timestamp) -> String {
    match (time.unix_millis() - Timestamp::now().unix_millis()) / 1000 {
        ahead @ 1.. => format!("unknown: {} ahead of the clock", span(ahead.unsigned_abs())),
        _ => ago(time),
    }
}

fn state(device: &DeviceInfo) -> &'static str {
    match device {
        DeviceInfo { revoked: true, .. } => "revoked",
        DeviceInfo { suspended: true, .. } => "suspended",
        DeviceInfo { clone_warning: Some(_), .. } => "cloned?",
        DeviceInfo { overdue: true, .. } => "overdue",
        DeviceInfo { last_seen: None, .. } => "never seen",
        _ => "ok",
    }
}

fn tags(device: &DeviceInfo) -> Option<String> {
    device
        .tags
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .reduce(|all, next| all + ", " + &next)
}

fn describe_reset(reset: &Reset) -> String {
    let at = if reset.addresses.is_empty() { "" } else { " at " };
    let (addresses, time) = (reset.addresses.join(" "), when(reset.time));
    format!("{}{at}{addresses}, before boot {}, reported {time}", reset.cause, reset.boot)
}

pub(super) fn show(details: &DeviceDetails, console: &mut Console) -> Result<()> {
    if console.json {
        return console.object(details);
    }
    let device = &details.info;
    let shared = |time| format!("two nodes seem to share this identity, {}", when(time));
    console.facts([
        ("name", Some(device.name.clone())),
        ("id", Some(details.id.to_string())),
        ("state", Some(state(device).to_owned())),
        ("WARNING", device.clone_warning.map(shared)),
        ("class", Some(device.class.clone())),
        ("tags", tags(device)),
        ("suite", Some(or_dash(device.suite))),
        ("gateway key", Some(or_dash(device.key_id))),
        ("enrolled", Some(when(device.enrolled))),
        (
            "last seen",
            Some(or_dash(device.last_seen.map(|time| format!("{time} ({})", seen(time))))),
        ),
        ("address", device.address.map(|address| address.to_string())),
        ("firmware", device.firmware.clone()),
        ("reports every", device.interval_seconds.map(|seconds| span(seconds.into()))),
        (
            "last failure",
            device.last_failure.as_ref().map(|f| format!("{}, {}", f.cause, when(f.time))),
        ),
        ("last reset", device.last_reset.as_ref().map(describe_reset)),
        ("readings", Some(format!("{} stored, {} lost", device.readings, device.lost_readings))),
        ("commands", Some(format!("{} pending", device.pending_commands))),
    ])?;
    console.line("")?;
    console.list(&details.keys, ["SUITE", "GATEWAY KEY", "NODE KEY"], |key| {
        let rotating = match (key.rotating, key.deferred) {
            (true, _) => " (to be replaced)",
            (_, true) => " (kept until the firmware and the class have this suite)",
            _ => "",
        };
        [key.suite.to_string(), or_dash(key.gateway_key), or_dash(key.generation) + rotating]
    })?;
    if !details.commands.is_empty() {
        console.line("")?;
        command::list(&details.commands, console)?;
    }
    if !details.history.is_empty() {
        console.line("")?;
        console.list(&details.history, ["TIME", "EVENT", "DETAIL"], |event| {
            [event.time.to_string(), event.kind.clone(), event.detail.clone()]
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sighting_in_the_future_gives_no_age() {
        let now = Timestamp::now().unix_millis();
        let in_days = |days: i64| seen(Timestamp::from_unix_millis(now + days * 86_400_000));
        assert_eq!(in_days(-3), "3 days ago");
        assert_eq!(in_days(365), "unknown: 365 days ahead of the clock");
    }
}
