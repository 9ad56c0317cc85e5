//! What a load test found.

use std::time::Duration;

use anyhow::{Result, ensure};
use fyber_gateway::{Gateway, ReadingQuery, Value};
use serde::Serialize;

use super::fleet::temperature;

/// CPU time and memory are the gateway's.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// What the nodes negotiated.
    pub suite: &'static str,
    /// Live sessions, by the gateway's own count.
    pub sessions: u64,
    /// Nodes that connected. Each also stored a reading and described itself.
    pub handshakes_per_cpu_second: f64,
    /// Stored and acknowledged, one to a datagram.
    pub readings_per_cpu_second: f64,
    /// The same by the wall clock, which the nodes' own work slows.
    pub readings_per_second: f64,
    /// All that its resident memory grew by, caches included, over the sessions.
    pub bytes_per_session: u64,
    /// The resident memory of the test itself, over the devices.
    pub bytes_per_node: u64,
    /// Readings that the nodes took.
    pub sent: u64,
    /// Those of them that are not in the store.
    pub lost: u64,
    /// Rows in the store that are not the reading taken in that place.
    pub wrong: u64,
    /// With [`Plan::update`](super::Plan::update).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<UpdateReport>,
    /// With [`Plan::restart`](super::Plan::restart).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<RestartReport>,
    /// With [`Plan::flood`](super::Plan::flood).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flood: Option<FloodReport>,
}

/// What a rollout to the whole fleet cost the gateway, and a node that had no part in it.
#[derive(Debug, Serialize)]
pub struct UpdateReport {
    /// Devices that the store shows as installed.
    pub installed: u64,
    /// From adding the image until the last node had reported from it.
    pub seconds: f64,
    /// The gateway's CPU time until then.
    pub cpu_seconds: f64,
    /// The most that the gateway's resident memory grew by.
    pub bytes: u64,
    /// How long that node's readings took to be acknowledged before the rollout.
    pub before: Delays,
    /// The same during it.
    pub during: Delays,
}

/// From taking a reading to its acknowledgement.
#[derive(Debug, PartialEq, Serialize)]
pub struct Delays {
    /// Half of the readings took no longer.
    pub median_ms: f64,
    /// All but one in a hundred took no longer.
    pub p99_ms: f64,
    /// The longest.
    pub max_ms: f64,
}

impl Delays {
    pub(super) fn of(mut delays: Vec<Duration>) -> Self {
        delays.sort_unstable();
        let [median_ms, p99_ms, max_ms] = [50, 99, 100].map(|percent| {
            let rank = (delays.len() * percent).div_ceil(100).saturating_sub(1);
            delays.get(rank).map_or(0.0, |delay| delay.as_micros() as f64 / 1000.0)
        });
        Self { median_ms, p99_ms, max_ms }
    }
}

/// How the fleet came back after the gateway was killed.
#[derive(Debug, Serialize)]
pub struct RestartReport {
    /// From the kill until every node had a new reading acknowledged.
    pub seconds: f64,
    /// Nodes that came back by a Resume alone.
    pub resumed: u64,
    /// The new gateway's CPU time until then.
    pub cpu_seconds: f64,
}

/// How the gateway served under forged first messages.
#[derive(Debug, Serialize)]
pub struct FloodReport {
    /// What the forger sent.
    pub datagrams_per_second: f64,
    /// What the established nodes had acknowledged meanwhile.
    pub readings_per_second: f64,
    /// Nodes that made their first connection during the flood.
    pub connected: u64,
    /// Until the last of them had a reading acknowledged.
    pub connect_seconds: f64,
    /// The most that the gateway's resident memory grew by.
    pub bytes: u64,
}

impl Report {
    /// Fails unless every reading was stored exactly once.
    pub fn verdict(&self) -> Result<()> {
        let Self { sent, lost, wrong, .. } = self;
        ensure!(*lost == 0 && *wrong == 0, "of {sent} readings, {lost} are lost and {wrong} wrong");
        Ok(())
    }

    /// Reads the whole store back, given how many readings each node has `measured`.
    pub(super) fn audit(&mut self, gateway: &Gateway, measured: &[u64]) -> Result<()> {
        let mut audit = Audit::new(measured);
        let mut query = ReadingQuery::default();
        query.limit = 20_000;
        loop {
            let page = gateway.readings(&query)?;
            page.readings.iter().for_each(|row| audit.see(&row.device, &row.value));
            if !page.more {
                break;
            }
            query.after = page.cursor;
        }
        self.sent = measured.iter().sum();
        (self.lost, self.wrong) = (self.sent - audit.right, audit.wrong);
        Ok(())
    }
}

pub(super) fn node_name(index: usize) -> String {
    format!("load-{index:06}")
}

struct Audit<'a> {
    measured: &'a [u64],
    next: Vec<u64>,
    right: u64,
    wrong: u64,
}

impl<'a> Audit<'a> {
    fn new(measured: &'a [u64]) -> Self {
        Self { measured, next: vec![0; measured.len()], right: 0, wrong: 0 }
    }

    fn see(&mut self, device: &str, value: &Value) {
        match self.identify(device, value) {
            Some((node, number)) => (self.next[node], self.right) = (number + 1, self.right + 1),
            None => self.wrong += 1,
        }
    }

    /// Which node's reading this is, and which of those that are still to come.
    fn identify(&self, device: &str, value: &Value) -> Option<(usize, u64)> {
        let node: usize = device.strip_prefix("load-")?.parse().ok()?;
        let mut to_come = *self.next.get(node)?..self.measured[node];
        Some((node, to_come.find(|&number| *value == Value::Float(temperature(node, number)))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_are_ranked() {
        let delays = Delays::of((1..=200).rev().map(Duration::from_millis).collect());
        assert_eq!(delays, Delays { median_ms: 100.0, p99_ms: 198.0, max_ms: 200.0 });
    }

    #[test]
    fn the_audit_finds_what_is_missing_repeated_changed_or_made_up() {
        let audit = |rows: &[(usize, f64)]| {
            let mut audit = Audit::new(&[2, 1]);
            for &(node, value) in rows {
                audit.see(&node_name(node), &Value::Float(value));
            }
            (audit.right, audit.wrong)
        };
        let [a, b, c] = [(0, 0.0), (1, 1.0), (0, 0.01)];
        assert_eq!(audit(&[a, b, c]), (3, 0));
        assert_eq!(audit(&[b, c]), (2, 0));
        assert_eq!(audit(&[a, a, b, c]), (3, 1));
        assert_eq!(audit(&[a, b, (0, 0.02)]), (2, 1));
        assert_eq!(audit(&[a, b, c, (1, 1.01), (2, 2.0)]), (3, 2));
    }
}
