//! Given the same keys, randomness and clock, both ends still say what they said in version 1. So
//! each also still understands the other end of that release.

use std::time::Duration;

use fyber_gateway::{Config, Gateway, NewDevice};
use fyber_node::{Event, Failure, Reading};
use fyber_proto::Secret;

use crate::fixture;
use crate::pair::Pair;

const EPOCH: i64 = 1_798_761_600_000;
const HOUR: Duration = Duration::from_secs(3600);

/// A node's whole life, with a heading before each part.
pub(crate) fn transcript() -> Vec<String> {
    let mut gateway = Gateway::in_memory(Config::default(), &Secret::new(&[7; 32])).unwrap();
    let credential = gateway.enrol(&[NewDevice::new("greenhouse")]).unwrap().remove(0);
    let mut pair = Pair::new(gateway, credential, &[], EPOCH);
    let mut part = |heading: &str, prepare: &dyn Fn(&mut Pair)| {
        pair.wait(HOUR);
        pair.transcript.push(format!("# {heading}"));
        prepare(&mut pair);
        pair.submit(Reading::new("battery", 3));
        pair.converse();
    };
    part("A Full, readings of every type, a description and a poll", &Pair::measure_everything);
    part("A long command and its result", &|pair| {
        pair.gateway.send_command("greenhouse", &[b'x'; 512], HOUR).unwrap();
    });
    part("A Rekey", &|pair| pair.wait(24 * HOUR));
    part("A restart under load: a hint, a cookie and a Resume", &|pair| {
        let mut config = Config::default();
        config.limits.cookie_threshold = 0;
        pair.gateway.set_config(config).unwrap();
        pair.restart_gateway();
    });
    part("New keys at both ends", &|pair| {
        pair.gateway.set_config(Config::default()).unwrap();
        pair.gateway.add_key_without_backup().unwrap();
        pair.gateway.rotate_node_keys(&["greenhouse"]).unwrap();
    });
    part("A move to the reserve suite", &|pair| {
        pair.gateway.move_devices(&["greenhouse"], "nist", false).unwrap();
    });
    part("A revocation", &|pair| pair.gateway.revoke("greenhouse").unwrap());

    let stats = pair.node.stats();
    assert_eq!((stats.acknowledged, stats.rekeys, stats.resumes), (12, 1, 1), "{:?}", pair.events);
    assert_eq!(pair.commands, [[b'x'; 512]]);
    assert!(pair.events.iter().any(|event| matches!(event, Event::KeysUpdated { .. })));
    assert_eq!(pair.events.last(), Some(&Event::Failed(Failure::NotEnrolled)));
    pair.transcript
}

#[test]
fn both_ends_speak_version_1() {
    let frozen = std::fs::read_to_string(fixture("v1/transcript.txt")).unwrap();
    let today = transcript();
    for ((frozen, today), line) in frozen.lines().zip(&today).zip(1..) {
        assert_eq!(frozen, today, "line {line} of the transcript");
    }
    assert_eq!(frozen.lines().count(), today.len());
}
