use fyber::input::time::parse_time;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::broker::{Broker, Watcher};
use super::configure;
use crate::site::{Site, eventually, objects};

/// Waits for a result whose `key` has this `value`, in the given state.
#[track_caller]
fn result(watcher: &Watcher, (key, value): (&str, &str), state: &str) -> Value {
    let wanted = |result: &Value| {
        result[key].as_str().is_some_and(|text| text.contains(value)) && result["state"] == state
    };
    eventually(|| watcher.json("fyber/results/").into_iter().find(wanted))
}

#[test]
#[ignore = "needs mosquitto"]
fn commands_run_once_expire_or_are_refused() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["pump#2"]);
    configure(&site, &broker.url(), "");
    let _server = site.serve();
    watcher.wait_for_last("fyber/status", "online");

    let topic = "fyber/commands/PUMP%232";
    let keyed = r#"{"command":"dose","idempotency_key":"k1"}"#;
    broker.publish(topic, &"x".repeat(100_000));
    for payload in ["open", keyed, keyed, r#"{"command":"late","expires_seconds":1}"#] {
        broker.publish(topic, payload);
    }
    broker.publish_with("-V 5 -D publish message-expiry-interval 3", topic, "stale");
    for (topic, payload, cause) in [
        ("fyber/commands/nobody", "open", "no device is named"),
        (topic, r#"{"command":"other","idempotency_key":"k1"}"#, "another command"),
        (topic, r#"{"command":"x","expires":1}"#, "unknown field"),
        (topic, r#"{"command":"x","expires_seconds":0}"#, "one second to ten years"),
        (topic, &"x".repeat(513), "1 to 512 bytes"),
    ] {
        broker.publish(topic, payload);
        result(&watcher, ("error", cause), "refused");
    }
    result(&watcher, ("command", "open"), "waiting");
    result(&watcher, ("command", "late"), "expired");
    result(&watcher, ("command", "stale"), "expired");

    let received = objects(&site.node("pump#2", "").succeeds());
    assert_eq!(received, [json!({ "command": "open" }), json!({ "command": "dose" })]);
    let done = result(&watcher, ("idempotency_key", "k1"), "done");
    assert!(watcher.json("fyber/results/pump%232").contains(&done));
}

#[test]
#[ignore = "needs mosquitto"]
fn retained_commands_never_run_and_a_reconnect_subscribes_again() {
    let mut broker = Broker::started();
    let watcher = broker.watch("w", "fyber/#");
    broker.publish_with("--retain", "fyber/commands/a", "retained before");
    let mut site = Site::with(&["a"]);
    configure(&site, &broker.url(), "");
    let _server = site.serve();
    watcher.wait_for_last("fyber/status", "online");
    broker.publish_with("--retain", "fyber/commands/a", "retained while connected");
    result(&watcher, ("error", "retained"), "refused");
    broker.publish("fyber/commands/a", "first");
    result(&watcher, ("command", "first"), "waiting");
    drop(watcher);

    broker.stop();
    site.node("a", "").succeeds();
    broker.start("");
    let watcher = broker.watch("w", "fyber/#");
    result(&watcher, ("command", "first"), "done");
    broker.publish("fyber/commands/a", "second");
    result(&watcher, ("command", "second"), "waiting");
    assert_eq!(site.column("command list", "command"), ["first", "second"]);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_command_waits_for_a_gateway_that_restarts_but_not_past_its_expiry() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["a"]);
    configure(&site, &broker.url(), "");
    let mut server = site.serve();
    watcher.wait_for_last("fyber/status", "online");
    server.signal(Signal::TERM);
    server.exit();

    let topic = "fyber/commands/a";
    broker.publish(topic, r#"{"command":"stale","expires_seconds":1}"#);
    broker.publish(topic, r#"{"command":"close","expires_seconds":3600}"#);
    broker.publish_with("-V 5 -D publish message-expiry-interval 900", topic, "timed");
    broker.publish_with("--retain", topic, "retained");
    let _server = site.serve();
    watcher.wait_for_last("fyber/status", "online");
    broker.publish(topic, r#"{"command":"live","expires_seconds":600}"#);
    let lifetime = |command, state| {
        let found = result(&watcher, ("command", command), state);
        let time = |key| parse_time(found[key].as_str().unwrap(), None).unwrap();
        time("expires") - time("created")
    };
    assert_eq!(lifetime("stale", "expired"), 0);
    assert!((3_500_000..3_599_000).contains(&lifetime("close", "waiting")));
    assert!((800_000..=900_000).contains(&lifetime("timed", "waiting")));
    assert_eq!(lifetime("live", "waiting"), 600_000);
    result(&watcher, ("error", "retained"), "refused");
    assert_eq!(objects(&site.node("a", "").succeeds()).len(), 3);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_command_that_the_broker_repeats_is_queued_once() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["a"]);
    configure(&site, &broker.url(), "");
    let mut server = site.serve();
    watcher.wait_for_last("fyber/status", "online");
    server.signal(Signal::TERM);
    server.exit();
    let server = site.serve();
    watcher.wait_for_last("fyber/status", "online");

    // As if the first had been stored, and the gateway had died before it acknowledged either.
    server.signal(Signal::STOP);
    broker.publish("fyber/commands/a", "dose");
    broker.publish("fyber/commands/a", "flush");
    drop(server);
    site.run("send a dose");
    let _server = site.serve();
    result(&watcher, ("error", "is the same as command 1"), "refused");
    result(&watcher, ("command", "flush"), "waiting");
    assert_eq!(site.column("command list", "command"), ["dose", "flush"]);
}

#[test]
#[ignore = "needs mosquitto"]
fn bytes_reach_a_device_whose_dot_has_become_a_slash() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["pump.1"]);
    configure(&site, &broker.url(), "");
    let _server = site.serve();
    watcher.wait_for_last("fyber/status", "online");
    broker.publish_bytes("fyber/commands/pump/1", &[1, 0, 0xf0, 0x9c]);
    result(&watcher, ("command_hex", "0100f09c"), "waiting");
    site.run("send pump.1 --hex 0xff:00");
    let received = objects(&site.node("pump.1", "").succeeds());
    assert_eq!([0, 1].map(|at| received[at]["command_hex"].clone()), ["0100f09c", "ff00"]);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_command_ages_while_the_gateway_is_paused() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["a"]);
    configure(&site, &broker.url(), "");
    let server = site.serve();
    watcher.wait_for_last("fyber/status", "online");
    server.signal(Signal::STOP);
    broker.publish("fyber/commands/a", r#"{"command":"stale","expires_seconds":2}"#);
    std::thread::sleep(std::time::Duration::from_secs(2));
    server.signal(Signal::CONT);
    let stale = result(&watcher, ("command", "stale"), "expired");
    assert_eq!(stale["expires"], stale["created"]);
}
