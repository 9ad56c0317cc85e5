use serde_json::json;

use super::broker::Broker;
use super::configure;
use crate::site::{Site, counting, eventually};

#[test]
#[ignore = "needs mosquitto"]
fn events_are_published_in_order_from_the_start_of_the_log() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "#");
    let mut site = Site::with(&["a"]);
    configure(&site, &broker.url(), "");
    let _server = site.serve();
    watcher.wait_for_last("fyber/status", "online");
    broker.publish("fyber/commands/a", "stop");
    watcher.wait("fyber/events/command_queued", 1);
    site.node("a", "").succeeds();
    watcher.wait("fyber/events/command_result", 1);
    let events = watcher.json("fyber/events/");
    assert_eq!(events, site.list("events"));
    assert_eq!((events.len(), &events[1]["actor"]), (4, &json!("mqtt")));
}

#[test]
#[ignore = "needs mosquitto"]
fn the_broker_forgets_a_name_that_is_renamed_or_erased_even_while_the_gateway_is_down() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "#");
    let mut site = Site::with(&["witness", "b"]);
    configure(&site, &broker.url(), "home_assistant = true");
    let server = site.serve();
    for name in ["witness", "b"] {
        site.node(name, &counting(0..1)).succeeds();
        watcher.wait_for_last(&format!("fyber/availability/{name}"), "online");
    }
    site.run("device rename b c");
    watcher.wait_for_last("fyber/state/b/n", "");
    site.run("device suspend c");
    watcher.wait_for_last("fyber/availability/c", "offline");
    drop(server);

    site.run("device erase witness --yes");
    let _server = site.serve();
    watcher.wait_for_last("fyber/state/witness/n", "");
    let newcomer = broker.watch("newcomer", "#");
    for start in ["fyber/state/", "fyber/availability/", "homeassistant/device/fyber/"] {
        let retained = ["witness", "b", "c"]
            .map(|name| !newcomer.payloads(&format!("{start}{name}")).is_empty());
        assert_eq!(retained, [false, false, true], "{start}");
    }
    let is_clean = |file: &str| {
        let bytes = std::fs::read(site.path(file)).unwrap_or_default();
        memchr::memmem::find(&bytes, b"witness").is_none()
    };
    eventually(|| {
        (is_clean("fyber-data/fyber.db") && is_clean("fyber-data/fyber.db-wal")).then_some(())
    });
}
