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
