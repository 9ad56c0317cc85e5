//! Tests that stop the database, through the `pg_ctl` that `FYBER_TEST_PG_CTL` names.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use fyber_gateway::{Gateway, NewDevice, Server};
use fyber_node::{Event, Failure};

use crate::device::{Device, settings, settle_all};
use crate::process::Service;
use crate::site::{Site, wait_until};

fn database(arguments: &[&str]) {
    let control = env::var_os("FYBER_TEST_PG_CTL").expect("run scripts/test-postgres");
    assert!(Command::new(control).args(arguments).status().unwrap().success());
}

/// Without a checkpoint, as in a crash.
fn crash_database() {
    database(&["stop", "--mode", "immediate"]);
}

fn total(devices: &[Device], count: impl Fn(&fyber_node::Stats) -> u64) -> u64 {
    devices.iter().map(|device| count(device.node.stats())).sum()
}

#[track_caller]
fn run_until(devices: &mut [Device], mut done: impl FnMut(&[Device]) -> bool) {
    wait_until(|| {
        devices.iter_mut().for_each(Device::step);
        done(devices)
    });
}

#[test]
#[ignore = "needs scripts/test-postgres"]
fn a_thousand_nodes_outlive_a_gateway_and_then_the_database() {
    const NODES: usize = 1000;
    const BURST: usize = 40;
    let start = Instant::now();
    let mut first = Site::stopped();
    let mut second = first.twin();
    let (doomed, _survivor) = (Service::start(&mut first), Service::start(&mut second));

    let names: Vec<_> = (0..NODES).map(|n| format!("node-{n}")).collect();
    let new: Vec<_> = names.iter().map(|name| NewDevice::new(name).class("constrained")).collect();
    let mut settings = settings();
    (settings.first_timeout, settings.max_backoff) =
        (Duration::from_secs(1), Duration::from_secs(2));
    // A burst then takes several datagrams.
    settings.datagram_size = 100;
    let mut gateways = [first.address(), second.address()];
    let mut devices = Vec::new();
    for credential in first.gateway.enrol(&new).unwrap() {
        devices.push(Device::roaming(&credential, &gateways, settings));
        gateways.reverse();
    }
    devices.chunks_mut(50).for_each(settle_all);
    let acknowledged = |devices: &[Device]| total(devices, |stats| stats.acknowledged);
    let fulls = |devices: &[Device]| total(devices, |stats| stats.fulls.into());
    let (fulls_before, resumes_before) = (fulls(&devices), second.status().resumes);
    let orphans = devices.iter().filter(|device| device.last_gateway == Some(first.address()));
    assert!(orphans.count() > NODES / 4);
    eprintln!("{NODES} nodes connected at {:.1?}", start.elapsed());

    let burst = (NODES * BURST) as u64;
    devices.iter_mut().for_each(|device| device.count(BURST));
    run_until(&mut devices, |devices| acknowledged(devices) > burst / 10);
    drop(doomed);
    let is_orphan = |it: &Device| it.last_gateway == Some(first.address()) && !it.node.is_settled();
    devices.iter_mut().for_each(Device::step);
    let orphans = devices.iter().filter(|it| is_orphan(it)).count() as u64;
    assert!(orphans > 0, "the gateway was not killed in mid-stream");
    wait_until(|| {
        // Their timers have adapted to this slow loop, and would take minutes to give up.
        devices.iter_mut().filter(|it| is_orphan(it)).for_each(Device::skip_wait);
        devices.iter_mut().for_each(Device::step);
        devices.iter().all(|device| device.node.is_settled())
    });
    assert_eq!(fulls(&devices), fulls_before, "a node needed a Full to fail over");
    wait_until(|| second.status().resumes >= resumes_before + orphans);
    eprintln!("{orphans} nodes resumed at the other gateway by {:.1?}", start.elapsed());

    devices.iter_mut().for_each(|device| device.count(BURST / 2));
    run_until(&mut devices, |devices| acknowledged(devices) > burst);
    crash_database();
    devices.iter_mut().for_each(|device| device.count(BURST / 2));
    let is_told = |device: &Device| device.events.contains(&Event::Failed(Failure::GatewayBusy));
    run_until(&mut devices, |devices| devices.iter().filter(|it| is_told(it)).count() > NODES / 4);
    assert!(acknowledged(&devices) <= burst + burst / 2);
    database(&["start"]);
    settle_all(&mut devices);

    assert_eq!(second.gateway.status().unwrap().readings, 2 * burst);
    let mut query = fyber_gateway::ReadingQuery::default();
    let mut next = std::collections::HashMap::<String, i64>::new();
    query.limit = 100_000;
    while query.after < 2 * burst {
        let page = second.gateway.readings(&query).unwrap();
        for reading in page.readings {
            let next = next.entry(reading.device).or_default();
            assert_eq!(reading.value, fyber_gateway::Value::Integer(*next));
            *next += 1;
        }
        query.after = page.cursor;
    }
    assert!(names.iter().all(|name| next[name] == 2 * BURST as i64));
    eprintln!("{} readings stored once each by {:.1?}", 2 * burst, start.elapsed());
}

#[test]
#[ignore = "needs scripts/test-postgres"]
fn a_gateway_waits_for_its_database_also_when_it_starts() {
    let mut site = Site::new();
    let (mut kept, mut revoked) = (site.device("kept"), site.device("revoked"));
    crash_database();
    // With no traffic to show it.
    wait_until(|| site.status_of_server().store_error.is_some());
    let late =
        Server::bind(Gateway::open(&site.folder).unwrap(), &["127.0.0.1:0".parse().unwrap()]);
    let late = late.unwrap().spawn().unwrap();
    assert!(late.handle().status().store_error.unwrap().contains("not available"));
    assert!(site.gateway.revoke("revoked").unwrap_err().to_string().contains("not available"));
    kept.count(3);
    kept.run_until(|device| device.events.contains(&Event::Failed(Failure::GatewayBusy)));
    assert_eq!(kept.node.stats().acknowledged, 0);

    database(&["start"]);
    wait_until(|| site.gateway.revoke("revoked").is_ok());
    wait_until(|| late.handle().status().store_error.is_none());
    wait_until(|| site.status_of_server().sessions == 1);
    kept.settle();
    revoked.count(1);
    revoked.run_until(|device| device.events.contains(&Event::Failed(Failure::NotEnrolled)));
    site.assert_counted("kept", 3);
    assert!(site.log.has(&["ERROR", "not available"]) && site.log.has(&["works again"]));
}
