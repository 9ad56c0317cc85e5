//! Brokers that refuse some messages, or can do less than mosquitto does by default.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::json;

use super::broker::Broker;
use super::{configure, logs};
use crate::site::{Site, counting, eventually};

fn set_aside(site: &Site, kind: &str, count: u64) {
    eventually(|| {
        let all = site.list("mqtt refused").into_iter().filter(|it| it["kind"] == kind);
        (all.map(|it| it["messages"].as_u64().unwrap()).sum::<u64>() == count).then_some(())
    });
}

#[test]
#[ignore = "needs mosquitto"]
fn a_device_that_is_denied_holds_up_no_other_and_is_replayed() {
    let mut broker = Broker::new();
    let rules = broker.folder.path().join("rules");
    let deny = |devices: &[&str]| {
        let lines = devices.iter().map(|it| format!("topic deny fyber/+/{it}/#\n"));
        fs::write(&rules, "topic readwrite #\n".to_owned() + &lines.collect::<String>()).unwrap();
    };
    deny(&["lab", "vault"]);
    broker.start("acl_file rules");
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["lab", "vault", "yard"]);
    configure(&site, &broker.url(), "");
    let server = site.serve();
    site.run("send lab open");
    site.node("lab", &counting(100..400)).succeeds();
    site.node("yard", &counting(0..5)).succeeds();
    site.node("vault", &counting([999])).succeeds();
    site.node("yard", &counting(5..10)).succeeds();
    assert_eq!(watcher.distinct_values(10), Vec::from_iter(0..10));
    logs(&server, r#"refused "fyber/readings/lab/n" (NotAuthorized)"#);
    set_aside(&site, "readings", 301);
    set_aside(&site, "results", 1);

    deny(&["vault"]);
    broker.signal(Signal::HUP);
    assert_eq!(site.object("mqtt replay")["messages"], 302);
    assert_eq!(watcher.distinct_values(310), Vec::from_iter((0..10).chain(100..400)));
    assert_eq!(watcher.payloads("fyber/readings/").len(), 310);
    set_aside(&site, "readings", 1);
    set_aside(&site, "results", 0);
    assert_eq!(watcher.json("fyber/results/lab")[0]["state"], "done");
}

/// Mosquitto announces the first limit, and ends the connection over the second.
#[test]
#[ignore = "needs mosquitto"]
fn a_message_that_is_too_large_costs_one_reconnect_at_most() {
    for (limit, connections) in [("max_packet_size 500", 1), ("message_size_limit 500", 3)] {
        let mut broker = Broker::new();
        broker.start(limit);
        let watcher = broker.watch("w", "fyber/#");
        let mut site = Site::with(&["a"]);
        configure(&site, &broker.url(), "home_assistant = true\nevents = false");
        let server = site.serve();
        let large = json!({ "name": "x".repeat(64), "value": "x".repeat(256) });
        site.node("a", &format!("{}{large}\n{}", counting(0..5), counting(5..10))).succeeds();
        assert_eq!(watcher.distinct_values(10), Vec::from_iter(0..10));
        logs(&server, r#"refused "homeassistant/device/fyber/a/config" (too large)"#);
        set_aside(&site, "readings", 1);
        broker.publish("fyber/commands/a", "open");
        watcher.wait("fyber/results/a", 1);
        assert!(server.stderr().matches("MQTT: connected").count() <= connections, "{limit}");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_broker_without_retain_or_qos_1_still_carries_readings_and_commands() {
    for (limits, cost) in
        [("retain_available false", "retains no messages"), ("max_qos 0", "only QoS 0")]
    {
        let mut broker = Broker::new();
        broker.start(limits);
        let watcher = broker.watch_at_any_qos("w", "fyber/#");
        let mut site = Site::with(&["a"]);
        configure(&site, &broker.url(), "home_assistant = true");
        let server = site.serve();
        logs(&server, cost);
        watcher.wait_for_last("fyber/status", "online");
        broker.publish("fyber/commands/a", "open");
        watcher.wait("fyber/results/a", 1);
        assert!(site.node("a", &counting(0..300)).succeeds().contains("open"));
        assert_eq!(watcher.distinct_values(300), Vec::from_iter(0..300));
        // Home Assistant subscribes only once it has had the discovery message.
        watcher.wait("fyber/availability/a", if limits.starts_with("retain") { 2 } else { 1 });
    }
}

#[test]
fn a_broker_of_the_older_protocol_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut site = Site::with(&[]);
    configure(&site, &format!("mqtt://{}", listener.local_addr().unwrap()), "");
    let server = site.serve();
    let (mut client, _) = listener.accept().unwrap();
    assert!(client.read(&mut [0; 1024]).unwrap() > 0);
    // CONNACK: unacceptable protocol version.
    client.write_all(&[0x20, 2, 0, 1]).unwrap();
    drop(client);
    logs(&server, "may speak only MQTT 3.1.1");
}

/// Relays to `broker` but, as RabbitMQ does, hangs up on a packet that has one of the `denied` texts.
fn strict_relay(broker: &Broker, denied: &'static [&str]) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), broker.port);
    let url = format!("mqtt://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)) else { return };
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                let text = String::from_utf8_lossy(&buffer[..length]);
                if denied.iter().any(|it| text.contains(it))
                    || server.write_all(&buffer[..length]).is_err()
                {
                    break;
                }
            }
            let _ = [client, server].map(|it| it.shutdown(Shutdown::Both));
        }
    });
    url
}

#[test]
#[ignore = "needs mosquitto"]
fn a_broker_that_hangs_up_on_a_subscription_and_a_device_still_serves_the_others() {
    let broker = Broker::started();
    let watcher = broker.watch("w", "fyber/#");
    let mut site = Site::with(&["lab", "yard"]);
    configure(&site, &strict_relay(&broker, &["commands/#", "readings/lab/"]), "events = false");
    let server = site.serve();
    let sensors = (0..10).map(|n| format!("{}\n", json!({ "name": n.to_string(), "value": n })));
    site.node("lab", &sensors.collect::<String>()).succeeds();
    site.node("yard", &counting(0..5)).succeeds();
    assert_eq!(watcher.distinct_values(5), Vec::from_iter(0..5));
    set_aside(&site, "readings", 10);
    broker.publish("fyber/commands/yard", "open");
    watcher.wait("fyber/results/yard", 1);
    assert!(server.stderr().matches("MQTT: connected").count() <= 8);
}
