//! A node and a gateway, each of either build, on a perfect link.

use serde_json::{Value, json};

use super::peer::{Build, EPOCH, Peer, datagrams};

pub(super) const HOUR: u64 = 3_600_000;
pub(super) const STANDARD: &str = "fyber768+x25519";
pub(super) const RESERVE: &str = "mlkem768+x25519";

pub(super) struct Peers {
    pub(super) node: Peer,
    pub(super) gateway: Peer,
    credential: Value,
    datagram_size: usize,
    /// What the gateway has sent, and the node has yet to hear.
    downlink: Vec<Vec<u8>>,
    /// The readings as the gateway should store them.
    pub(super) taken: Vec<Value>,
    /// The commands that the node has run.
    pub(super) ran: Vec<String>,
    events: Vec<String>,
    /// The node's answer to its last step.
    pub(super) state: Value,
}

impl Peers {
    /// Enrols a device of this class, and boots it on blank flash.
    pub(super) fn new(node: Build, gateway: Build, class: &str, datagram_size: usize) -> Self {
        let (node, mut gateway) = (Peer::start(node, "node"), Peer::start(gateway, "gateway"));
        let credential = gateway.ask("enrol", json!({ "class": class }));
        let (downlink, taken, ran, events, state) = Default::default();
        let mut link =
            Self { node, gateway, credential, datagram_size, downlink, taken, ran, events, state };
        link.boot();
        link
    }

    /// Boots with these further entries in the queue, and returns the error if that fails.
    pub(super) fn try_boot(&mut self, entries: &[&[u8]]) -> Value {
        let entries: Vec<_> = entries.iter().map(hex::encode).collect();
        self.boot_with(json!({ "entries": entries }))
    }

    /// Boots today's node as if it had just been installed.
    #[track_caller]
    pub(super) fn begin_trial(&mut self) {
        assert_eq!(self.boot_with(json!({ "on_trial": true })), Value::Null);
    }

    fn boot_with(&mut self, mut request: Value) -> Value {
        self.downlink.clear();
        request["credential"] = self.credential.clone();
        request["datagram_size"] = self.datagram_size.into();
        self.node.ask("boot", request)["error"].take()
    }

    #[track_caller]
    pub(super) fn boot(&mut self) {
        assert_eq!(self.try_boot(&[]), Value::Null, "the node does not start");
    }

    /// Cuts the power, and boots other firmware on the same flash.
    #[track_caller]
    pub(super) fn install(&mut self, firmware: Build) {
        let image = self.node.tell("read flash");
        self.node = Peer::start(firmware, "node");
        self.node.ask("write flash", json!({ "image": image }));
        self.boot();
    }

    pub(super) fn wait(&mut self, millis: u64) {
        self.node.now += millis;
        self.gateway.now += millis;
    }

    pub(super) fn submit(&mut self, reading: Value) {
        let by_age = reading["age"].as_u64().map(|age| EPOCH + self.gateway.now - age);
        let time = reading["time"].as_u64().or(by_age);
        self.taken.push(json!([reading["name"], reading["value"], reading["unit"], time]));
        self.node.ask("submit", json!({ "reading": reading }));
    }

    /// Queues one reading that differs from all others.
    pub(super) fn measure(&mut self) {
        self.submit(json!({ "name": "count", "value": self.taken.len() }));
    }

    /// Queues a reading of each type and at each limit. None has an age, which a boot would lose.
    pub(super) fn measure_everything(&mut self) {
        let time = 1_700_000_000_123_u64;
        self.submit(json!({ "name": "temperature", "value": -0.0, "unit": "Cel", "time": time }));
        self.submit(json!({ "name": "humidity", "value": 45.93, "single": true, "unit": "%RH" }));
        self.submit(json!({ "name": "pressure", "value": 1013.2501, "time": time }));
        self.submit(json!({ "name": "least", "value": i64::MIN }));
        self.submit(json!({ "name": "open", "value": true }));
        self.submit(
            json!({ "name": "ö".repeat(32), "value": "ü".repeat(128), "unit": "u".repeat(16) }),
        );
    }

    /// Gives the node alone a turn, and returns what it sends.
    pub(super) fn step_node(&mut self) -> Vec<Vec<u8>> {
        self.state = self.node.step(&std::mem::take(&mut self.downlink));
        let events = self.state["events"].as_array().unwrap();
        self.events.extend(events.iter().map(|event| event.as_str().unwrap().to_owned()));
        self.ran.extend(self.state["command"].as_str().map(str::to_owned));
        datagrams(&self.state["datagrams"])
    }

    /// Gives each end one turn. Returns false once the node is settled and the link is silent.
    pub(super) fn round(&mut self) -> bool {
        let uplink = self.step_node();
        self.downlink = datagrams(&self.gateway.step(&uplink));
        let longest = uplink.iter().chain(&self.downlink).map(Vec::len).max();
        assert!(longest <= Some(self.datagram_size), "a datagram has {longest:?} bytes");
        if longest.is_none() {
            if self.state["settled"] == true {
                return false;
            }
            let deadline = self.state["deadline"].as_u64().expect("the node is stuck");
            self.wait(deadline.saturating_sub(self.node.now));
        }
        true
    }

    /// Runs until the node is settled or reports a failure, and returns its events meanwhile.
    #[track_caller]
    pub(super) fn converse(&mut self) -> Vec<String> {
        for _ in 0..1000 {
            if !self.round() || self.events.iter().any(|event| event.starts_with("Failed")) {
                return std::mem::take(&mut self.events);
            }
        }
        panic!("the node does not settle: {:?}", self.events);
    }

    /// Sends one more reading, checks that the gateway has them all, and returns the node's events.
    #[track_caller]
    pub(super) fn deliver(&mut self) -> Vec<String> {
        self.measure();
        let events = self.converse();
        assert_eq!(self.state["settled"], true, "the node fails: {events:?}");
        let shown = self.gateway.tell("show");
        // As text, which tells -0.0 from 0.0.
        let (stored, taken) = (shown["readings"].to_string(), json!(self.taken).to_string());
        assert_eq!(stored, taken, "the readings stored are not those taken");
        assert_eq!(shown["device"]["lost_readings"], 0);
        assert_eq!(shown["device"]["clone_warning"], Value::Null);
        events
    }

    /// For the suite, the gateway key and the generation of the node's key that are in use.
    pub(super) fn keys(&mut self, suite: &str) -> (u64, u64) {
        let shown = self.gateway.tell("show");
        let mut all = shown["device"]["keys"].as_array().unwrap().iter();
        let keys = all.find(|keys| keys["suite"] == suite).unwrap();
        assert_eq!(keys["rotating"], false, "the rotation has not ended");
        (keys["gateway_key"].as_u64().unwrap(), keys["generation"].as_u64().unwrap())
    }
}
