//! What really happened, to hold the store and the nodes against.

use std::collections::{HashMap, HashSet};

use fyber_gateway::{CommandState, Gateway, ReadingQuery, StoredReading, Value};
use fyber_node::Reading;

use super::Device;

/// A reading whose every part follows from its serial number, which its value holds.
pub(crate) struct Sample {
    serial: usize,
    name: String,
    unit: &'static str,
    text: Option<String>,
}

impl Sample {
    fn new(serial: usize, varied: bool) -> Self {
        let (name, unit, text) = match if varied { serial % 11 } else { 0 } {
            0..4 => ("temperature".into(), "Cel", None),
            4..6 => ("humidity".into(), "%RH", None),
            // More names than a session has indices.
            6..8 => (format!("channel-{}", serial % 47), "", None),
            8 => ("n".repeat(64), "kWh", None),
            9 => ("note".into(), "", Some(format!("{serial} é"))),
            _ => ("log".into(), "", Some(format!("{serial:<256}"))),
        };
        Self { serial, name, unit, text }
    }

    pub(super) fn reading(&self) -> Reading<'_> {
        let value = self
            .text
            .as_deref()
            .map_or((self.serial as f64 + 0.25).into(), fyber_node::Value::Text);
        Reading::new(&self.name, value).unit(self.unit)
    }

    fn matches(&self, stored: &StoredReading) -> bool {
        let value = self.text.clone().map_or(Value::Float(self.serial as f64 + 0.25), Value::Text);
        (&self.name, self.unit, &value)
            == (&stored.name, stored.unit.as_deref().unwrap_or(""), &stored.value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expected {
    Never,
    Once,
    /// Lost with a node's RAM or a restored store, unless it had arrived.
    AtMostOnce,
}

struct Entry {
    device: usize,
    varied: bool,
    expected: Expected,
}

#[derive(Default)]
pub(crate) struct Ledger {
    readings: Vec<Entry>,
    /// Each device's accepted readings, in order.
    accepted: HashMap<usize, Vec<usize>>,
    /// Each command's deadline, and whether it has run.
    commands: HashMap<Vec<u8>, (u64, bool)>,
}

impl Ledger {
    pub(super) fn next_sample(&mut self, varied: bool) -> Sample {
        self.readings.push(Entry { device: 0, varied, expected: Expected::Never });
        Sample::new(self.readings.len() - 1, varied)
    }

    pub(super) fn note_sample(&mut self, device: usize, accepted: bool, in_doubt: bool) {
        let serial = self.readings.len() - 1;
        let entry = &mut self.readings[serial];
        entry.device = device;
        if accepted {
            entry.expected = Expected::Once;
            self.accepted.entry(device).or_default().push(serial);
        } else if in_doubt {
            entry.expected = Expected::AtMostOnce;
        }
    }

    pub(super) fn excuse_unacknowledged(&mut self, device: usize, count: u64) {
        for &serial in self.accepted.entry(device).or_default().iter().rev().take(count as usize) {
            self.readings[serial].expected = Expected::AtMostOnce;
        }
    }

    pub(super) fn excuse_what_is_lost(&mut self, before: &Gateway, restored: &Gateway) {
        let kept = self.stored(restored);
        for serial in self.stored(before).difference(&kept) {
            self.readings[*serial].expected = Expected::AtMostOnce;
        }
    }

    pub(super) fn new_command(&mut self, size: usize, deadline: u64) -> Vec<u8> {
        let payload = format!("{:<size$}", self.commands.len()).into_bytes();
        self.commands.insert(payload.clone(), (deadline, false));
        payload
    }

    pub(crate) fn note_run(&mut self, payload: &[u8], now: u64) {
        let (deadline, has_run) =
            self.commands.get_mut(payload).expect("a command that nobody sent");
        assert!(!std::mem::replace(has_run, true), "a command ran twice");
        assert!(now <= *deadline, "a command ran after it expired");
    }

    /// With a wrong wall clock, nobody can tell that the commands so far have expired.
    pub(crate) fn excuse_lateness(&mut self) {
        self.commands.values_mut().for_each(|(deadline, _)| *deadline = u64::MAX);
    }

    pub(crate) fn commands_run(&self) -> usize {
        self.commands.values().filter(|(_, has_run)| *has_run).count()
    }

    /// The serial numbers in a store, each of which must be there once and intact.
    fn stored(&self, gateway: &Gateway) -> HashSet<usize> {
        let mut serials = HashSet::new();
        for_each_reading(gateway, |reading| {
            let serial = match &reading.value {
                Value::Float(number) => *number as usize,
                Value::Text(text) => text.split(' ').next().unwrap().parse().unwrap(),
                other => panic!("a value that nobody sent: {other:?}"),
            };
            let entry = &self.readings[serial];
            assert!(entry.expected != Expected::Never, "a refused reading was stored: {reading:?}");
            assert!(
                Sample::new(serial, entry.varied).matches(&reading),
                "changed on the way: {reading:?}"
            );
            assert!(serials.insert(serial), "stored twice: {reading:?}");
        });
        serials
    }

    /// Everything that a device no longer holds must be in the store, under its name.
    #[track_caller]
    pub(super) fn check(&self, gateway: &Gateway, devices: &[Device]) {
        let stored = self.stored(gateway);
        for (&index, accepted) in &self.accepted {
            let device = &devices[index];
            if device.node.is_none() {
                continue;
            }
            for serial in &accepted[..accepted.len().saturating_sub(device.queued() as usize)] {
                let is_owed = self.readings[*serial].expected == Expected::Once;
                assert!(
                    !is_owed || stored.contains(serial),
                    "reading {serial} is lost: {device:?}"
                );
            }
        }
        let mut counts = HashMap::<&str, u64>::new();
        for serial in stored {
            *counts.entry(&devices[self.readings[serial].device].name).or_default() += 1;
        }
        for device in gateway.devices().unwrap() {
            let sent = counts.get(&*device.name).copied().unwrap_or(0);
            assert_eq!(device.readings, sent, "readings under the wrong device: {device:?}");
        }
        for command in gateway.commands(None).unwrap() {
            let has_run = self.commands[&command.command].1;
            match command.state {
                CommandState::Done => assert!(has_run, "done without running: {command:?}"),
                CommandState::Waiting | CommandState::Expired | CommandState::Cancelled => {
                    assert!(!has_run, "ran, but the operator is told otherwise: {command:?}");
                }
                _ => {}
            }
        }
    }
}

fn for_each_reading(gateway: &Gateway, mut visit: impl FnMut(StoredReading)) {
    let mut query = ReadingQuery::default();
    loop {
        let page = gateway.readings(&query).unwrap();
        page.readings.into_iter().for_each(&mut visit);
        query.after = page.cursor;
        if !page.more {
            return;
        }
    }
}

impl super::World {
    pub(crate) fn stored(&self) -> Vec<StoredReading> {
        let mut readings = Vec::new();
        for_each_reading(&self.host.gateway, |reading| readings.push(reading));
        readings
    }
}
