//! A node that cannot connect leaves a line from which an operator can tell why.

use fyber_node::{Event, Failure, Suite, SuiteSet};

use crate::device::{Device, Flash, settings};
use crate::site::Site;

#[test]
fn a_node_with_another_gateways_key_hears_nothing() {
    let credential = Site::new().enrol("a", "standard");
    let site = Site::new();
    let mut device = Device::new(&credential, site.address());
    device.run_until(|_| site.log.count(&["WARN", "127.0.0.1", "wrong gateway key"]) > 5);
    assert_eq!(site.status().datagrams_out, 0);
    assert_eq!(device.node.stats().bytes_received, 0);
}

#[test]
fn an_unknown_node_is_refused() {
    let mut site = Site::new();
    site.gateway.backup(&site.path("backup")).unwrap();
    let credential = site.enrol("too late", "standard");
    site.restore(site.path("backup"));

    let mut device = Device::new(&credential, site.address());
    device.run_until(|device| device.events.contains(&Event::Failed(Failure::NotEnrolled)));
    assert!(site.log.has(&["WARN", "not enrolled", &credential.device_id().to_string()]));
}

#[test]
fn with_no_suite_in_common_both_lists_are_logged() {
    let mut site = Site::new();
    let mut settings = settings();
    settings.suites = SuiteSet::EMPTY.with(Suite::FYBER576);
    let credential = site.enrol("small", "constrained");
    site.gateway.move_devices(&["small"], "nist", false).unwrap();

    let mut device = Device::boot(&credential, site.address(), settings, Flash::default());
    device.run_until(|device| device.events.contains(&Event::Failed(Failure::NoCommonSuite)));
    assert!(site.log.has(&["WARN", "small", "no suite in common", "fyber576", "mlkem768+x25519"]));
    device.run_until(|_| site.gateway.device("small").unwrap().info.last_failure.is_some());
    assert_eq!(site.gateway.device("small").unwrap().info.last_seen, None);
}

#[test]
fn a_tampered_record_is_dropped_and_the_session_goes_on() {
    let mut site = Site::new();
    let mut device = site.device("a");
    let fulls = device.node.stats().fulls;
    device.tamper = true;
    device.count(1);
    device.settle();
    assert!(site.log.has(&["WARN", "127.0.0.1", "authentication"]));
    site.assert_counted("a", 1);
    assert_eq!(device.node.stats().fulls, fulls);
}

#[test]
fn revocation_ends_the_session_and_keeps_the_readings() {
    let mut site = Site::new();
    let mut device = site.device("a");
    device.count(2);
    device.settle();
    device.run_until(|_| site.status().sessions == 1);
    site.gateway.revoke("a").unwrap();
    device.run_until(|_| site.status().sessions == 0);

    device.count(1);
    device.run_until(|device| device.events.contains(&Event::Failed(Failure::NotEnrolled)));
    assert!(site.log.has(&["revoked"]));
    site.assert_counted("a", 2);
}
