use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::broker::Broker;
use super::{configure, logs};
use crate::site::{Site, counting};

const CONFIG: &str = "homeassistant/device/fyber/a/config";
const STATE: &str = "fyber/state/a/n";
const AVAILABILITY: &str = "fyber/availability/a";

#[test]
#[ignore = "needs mosquitto"]
fn a_device_is_announced_with_its_newest_values_and_removed_when_revoked() {
    let mut broker = Broker::started();
    let watcher = broker.watch("w", "#");
    let mut site = Site::with(&["a", "silent"]);
    let server = site.serve();
    let late = r#"{"name":"n","value":-1,"time":"2020-01-01T00:00:00Z"}"#;
    let input = counting(0..2500) + late + "\n" + r#"{"name":"t","value":21.5,"unit":"Cel"}"#;
    site.node("a --firmware v1 --interval 3600", &input).succeeds();
    drop(server);

    configure(&site, &broker.url(), "home_assistant = true");
    let server = site.serve();
    watcher.wait_for_last(AVAILABILITY, "online");
    assert_eq!(watcher.payloads("fyber/state/"), ["2499", "21.5"]);
    let [config] = &watcher.json("homeassistant/device/")[..] else { panic!("not one device") };
    assert_eq!(config["components"]["t"]["unit_of_measurement"], "°C");
    assert_eq!(config["components"]["n"]["state_topic"], STATE);
    assert_eq!(config["device"]["sw_version"], "v1");
    assert_eq!(
        config["availability"],
        json!([{ "topic": "fyber/status" }, { "topic": AVAILABILITY }])
    );

    broker.publish("homeassistant/status", "online");
    assert_eq!(watcher.wait(STATE, 2), ["2499", "2499"]);
    assert_eq!(watcher.json(CONFIG), [config.clone(), config.clone()]);

    // A broker that has forgotten everything.
    drop(watcher);
    broker.kill();
    broker.start("");
    let watcher = broker.watch("w", "#");
    watcher.wait_for_last(STATE, "2499");
    watcher.wait(CONFIG, 1);

    drop(server);
    site.run("device revoke a");
    let _server = site.serve();
    for topic in [CONFIG, AVAILABILITY, STATE, "fyber/state/a/t"] {
        watcher.wait_for_last(topic, "");
    }
    let newcomer = broker.watch("newcomer", "#");
    assert_eq!(newcomer.payloads("fyber/status"), ["online"]);
    for gone in ["homeassistant/", "fyber/state/", AVAILABILITY] {
        assert!(newcomer.payloads(gone).is_empty(), "{gone}");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn availability_follows_the_declared_interval() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "#");
    let mut site = Site::with(&["a", "sleeper"]);
    configure(&site, &broker.url(), "home_assistant = true");
    let _server = site.serve();
    site.node("sleeper --interval 3600", &counting([1])).succeeds();
    site.node("a --interval 1", &counting([1])).succeeds();
    watcher.wait_for_last(AVAILABILITY, "offline");

    site.node("a --interval 3600", &counting([2])).succeeds();
    watcher.wait_for_last(AVAILABILITY, "online");
    watcher.wait_for_last(STATE, "2");
    assert_eq!(watcher.payloads("fyber/availability/sleeper"), ["online"]);

    site.run("device revoke sleeper");
    watcher.wait_for_last("homeassistant/device/fyber/sleeper/config", "");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_device_that_the_broker_refuses_holds_up_no_other() {
    let mut broker = Broker::new();
    broker.start("max_packet_size 4000");
    let watcher = broker.watch("w", "#");
    let mut site = Site::with(&["a", "wordy"]);
    configure(&site, &broker.url(), "home_assistant = true");
    let _server = site.serve();
    let names = (0..100).map(|n| json!({ "name": format!("n{n}"), "value": 1 }).to_string() + "\n");
    site.node("wordy", &names.collect::<String>()).succeeds();
    for value in 1..=3 {
        site.node("a", &counting([value])).succeeds();
        watcher.wait_for_last(STATE, &value.to_string());
    }
    assert_eq!(watcher.payloads(STATE), ["1", "2", "3"]);
    assert_eq!(watcher.payloads(AVAILABILITY), ["online"]);

    // Its own states go on too, and each is published once.
    site.node("wordy", r#"{"name":"n99","value":2}"#).succeeds();
    watcher.wait_for_last("fyber/state/wordy/n99", "2");
    assert_eq!(watcher.payloads("fyber/state/wordy/").len(), 101);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_refused_announcement_is_repeated_without_the_states_that_were_accepted() {
    let mut broker = Broker::new();
    let rules = broker.folder.path().join("rules");
    fs::write(&rules, "topic fyber/#\ntopic read homeassistant/#\n").unwrap();
    broker.start("acl_file rules");
    let watcher = broker.watch("w", "#");
    let mut site = Site::with(&["a"]);
    configure(&site, &broker.url(), "home_assistant = true");
    let server = site.serve();
    site.node("a", &counting([1])).succeeds();
    logs(&server, "cannot update Home Assistant");

    fs::write(&rules, "topic fyber/#\ntopic homeassistant/#\n").unwrap();
    broker.signal(Signal::HUP);
    watcher.wait(CONFIG, 1);
    // Whatever came with the announcement is ahead of this.
    site.node("a", &counting([2])).succeeds();
    watcher.wait_for_last(STATE, "2");
    assert_eq!(watcher.payloads(STATE), ["1", "2"]);
    assert_eq!(watcher.payloads(AVAILABILITY), ["online"]);
}

#[test]
#[ignore = "needs mosquitto"]
fn the_birth_topic_and_the_classes_are_the_operators_and_a_lost_clock_is_followed() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "#");
    let mut site = Site::with(&["a"]);
    let settings = "home_assistant = true\ndiscovery_prefix = 'ha'\nbirth_topic = 'hass/up'\n\
                    sensors.n = { device_class = 'water', state_class = 'total' }";
    configure(&site, &broker.url(), settings);
    let _server = site.serve();
    site.node("a", &(counting([1]) + r#"{"name":"n","value":2,"time":"1970-01-01T00:10:00Z"}"#))
        .succeeds();
    watcher.wait_for_last(STATE, "2");
    let component = &watcher.json("ha/device/")[0]["components"]["n"];
    assert_eq!([&component["device_class"], &component["state_class"]], ["water", "total"]);
    broker.publish("hass/up", "online");
    watcher.wait("ha/device/", 2);
}
