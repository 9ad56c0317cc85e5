//! What an operator does while the gateway runs.

use std::time::Duration;

use fyber_gateway::{CommandState, DEFAULT_COMMAND_EXPIRY, NewDevice, Suite};
use fyber_node::{Event, Failure};

use crate::device::{Device, Flash, settings, settle_all};
use crate::site::{Site, wait_until};

/// Keeps a device reporting until `done`. Returns how many readings that took.
#[track_caller]
fn report_until(device: &mut Device, mut done: impl FnMut(&Device) -> bool) -> i64 {
    let mut count = 0;
    wait_until(|| {
        device.count(1);
        device.settle();
        count += 1;
        done(device)
    });
    count
}

#[test]
fn commands_wait_for_their_node_and_run_once_in_order() {
    let mut site = Site::new();
    let credential = site.enrol("a", "standard");
    let mut send = |text: &str| {
        site.gateway.send_command("a", text.as_bytes(), DEFAULT_COMMAND_EXPIRY).unwrap().id
    };
    let (long, withdrawn) = ("x".repeat(512), send("withdrawn"));
    send("first");
    send(&long);
    site.gateway.cancel_command(withdrawn).unwrap();

    let mut device = Device::new(&credential, site.address());
    device.settle();
    assert_eq!(device.commands, ["first", &long]);

    site.gateway.send_command("a", b"pushed", DEFAULT_COMMAND_EXPIRY).unwrap();
    report_until(&mut device, |device| device.commands.len() == 3);
    for command in &site.gateway.commands(Some("a")).unwrap()[1..] {
        assert_eq!(
            (command.state, command.result.as_deref()),
            (CommandState::Done, Some(&b"ok"[..]))
        );
    }
}

#[test]
fn a_device_declares_its_firmware_and_interval() {
    let mut site = Site::new();
    let mut settings = settings();
    settings.firmware = "1.4.2";
    settings.report_interval = Some(Duration::from_secs(600));
    let credential = site.enrol("a", "nist");
    let mut device = Device::boot(&credential, site.address(), settings, Flash::default());
    device.run_until(|_| site.gateway.device("a").unwrap().info.firmware.is_some());
    let info = site.gateway.device("a").unwrap().info;
    assert_eq!((info.firmware.as_deref(), info.interval_seconds), (Some("1.4.2"), Some(600)));
    assert_eq!((info.key_id, info.overdue), (Some(1), false));
}

#[test]
fn two_nodes_with_one_credential_raise_a_warning_and_a_reboot_does_not() {
    let mut site = Site::new();
    let credential = site.enrol("a", "standard");
    let boot = |flash| {
        let mut device = Device::boot(&credential, site.address(), settings(), flash);
        device.settle();
        device.power_off()
    };
    boot(boot(Flash::default()));
    assert_eq!(site.gateway.status().unwrap().clone_warnings, 0);
    boot(Flash::default());
    assert_eq!(site.gateway.status().unwrap().clone_warnings, 1);
    assert!(site.log.has(&["WARN", "share this identity"]));
}

#[test]
fn a_board_from_the_factory_replaces_one_and_keeps_its_history() {
    let mut site = Site::new();
    let mut old = site.device("a");
    old.count(2);
    old.settle();

    let (out, manifest) = (site.path("out"), site.path("manifest"));
    let keys = site.gateway.public_keys().unwrap();
    keys.manufacture(&[NewDevice::new("a")], &out, &manifest, |_, _| ()).unwrap();
    site.gateway.import_manifest(&manifest, true, |_, _| ()).unwrap();
    let bytes = std::fs::read(out.join("a.cred")).unwrap();
    let mut new =
        Device::new(&fyber_node::Credential::parse(bytes.into()).unwrap(), site.address());
    new.count(1);
    new.settle();

    old.count(1);
    old.run_until(|old| old.events.contains(&Event::Failed(Failure::NotEnrolled)));
    assert_eq!(site.readings("a").len(), 3);
}

#[test]
fn a_fleet_leaves_fyber_without_a_visit_or_a_lost_reading() {
    let mut site = Site::new();
    let mut by_reload = site.device("by reload");
    let mut by_move = Device::new(&site.enrol("by move", "constrained"), site.address());
    by_move.settle();

    site.configure(r#"["fyber768+x25519"]"#, r#"["mlkem768+x25519"]"#);
    site.gateway.move_devices(&["by move"], "nist", false).unwrap();
    for (name, device) in [("by reload", &mut by_reload), ("by move", &mut by_move)] {
        let count = report_until(device, |device| device.node.suite() == Some(Suite::RESERVE));
        site.assert_counted(name, count);
    }
    assert_eq!(site.gateway.status().unwrap().suites, [("mlkem768+x25519".into(), 2)].into());
}

#[test]
fn a_bad_configuration_is_refused_and_the_old_one_kept() {
    let mut site = Site::new();
    let mut device = site.device("a");
    site.configure("default_class", "defualt_class");
    wait_until(|| site.status().config_error.is_some());
    assert!(site.log.has(&["ERROR", "keeping the old", "line 8", "did you mean `default_class`"]));
    device.count(1);
    device.settle();

    site.configure("defualt_class", "default_class");
    wait_until(|| site.status().config_error.is_none());
}

#[test]
fn keys_rotate_and_the_rotations_backup_still_serves() {
    let mut site = Site::new();
    let credential = site.enrol("a", "constrained");
    let mut device = Device::new(&credential, site.address());
    device.settle();

    site.gateway.add_key(&site.path("backup")).unwrap();
    report_until(&mut device, |_| site.gateway.keys().unwrap()[0].devices == 0);
    site.gateway.retire_key(1, false).unwrap();
    wait_until(|| site.log.has(&["keys have changed", "serving=[2]"]));

    site.restore(site.path("backup"));
    let mut device = Device::boot(&credential, site.address(), settings(), device.power_off());
    report_until(&mut device, |_| site.gateway.keys().unwrap()[0].devices == 0);
}

#[test]
fn a_nodes_keys_rotate() {
    let mut site = Site::new();
    let mut device = site.device("a");
    site.gateway.rotate_node_keys(&["a"]).unwrap();
    let keys = || site.gateway.device("a").unwrap().keys;
    let count = report_until(&mut device, |_| keys().iter().all(|key| !key.rotating));
    assert!(keys().iter().all(|key| key.generation == Some(1)));
    site.assert_counted("a", count);
}

#[test]
fn after_a_restore_nodes_return_and_no_command_fires_again() {
    let mut site = Site::new();
    let mut devices = [site.device("a")];
    for text in ["one", "two"] {
        site.gateway.send_command("a", text.as_bytes(), DEFAULT_COMMAND_EXPIRY).unwrap();
    }
    site.gateway.backup(&site.path("backup")).unwrap();
    report_until(&mut devices[0], |device| device.commands.len() == 2);

    site.restore(site.path("backup"));
    devices[0].count(1);
    settle_all(&mut devices);
    assert_eq!(devices[0].commands, ["one", "two"]);
    assert_eq!(site.readings("a").len(), 1);
    assert_eq!(site.gateway.commands(None).unwrap()[0].state, CommandState::Unknown);
}

#[test]
fn retention_deletes_old_readings_while_serving() {
    let mut site = Site::new();
    let mut device = site.device("a");
    device.count(5);
    device.settle();
    site.assert_counted("a", 5);
    site.configure(r#"# max_age = "365d""#, r#"max_age = "1s""#);
    wait_until(|| site.readings("a").is_empty());
}
