use std::time::Duration;

use super::*;
use crate::core::job::{Job, Poll};
use crate::{Erased, ReadingQuery, Target, Value};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_renamed_device_keeps_all_that_it_had() {
    let mut fleet = Fleet::deployed(2, Default::default());
    fleet.measure(0, 2);
    fleet.tag(0..1, "site=02");
    fleet.gateway.set_setting(&Target::Device("0".into()), "k", &Value::Integer(1)).unwrap();
    let gateway = &mut fleet.gateway;
    let mut expected = gateway.device("0").unwrap();
    assert_refused(gateway.rename("0", "1"), "already enrolled");
    assert_refused(gateway.rename("0", "../x"), "cannot name");
    gateway.rename("0", "pump").unwrap();
    gateway.rename("pump", "Pump").unwrap();

    expected.info.name = "Pump".into();
    assert_eq!(gateway.device("PUMP").unwrap(), expected);
    assert_refused(gateway.device("0"), "no device");
    assert_eq!(gateway.readings(&ReadingQuery::default()).unwrap().readings[0].device, "Pump");
    assert_eq!(gateway.setting_rules().unwrap()[0].device.as_deref(), Some("Pump"));
    assert_eq!(gateway.updates(None).unwrap()[1].device, "Pump");
}

#[test]
fn a_suspension_keeps_commands_and_ends_with_a_revocation_or_a_new_board() {
    let mut fleet = Fleet::new(3);
    let gateway = &mut fleet.gateway;
    gateway.send_command("0", b"x", HOUR).unwrap();
    assert_eq!(gateway.suspend(&["0", "0"]).unwrap(), 1);
    assert_eq!(gateway.suspend(&names(0..3)).unwrap(), 2);
    let status = gateway.status().unwrap();
    assert_eq!((status.suspended, status.never_seen, status.pending_commands), (3, 0, 1));

    gateway.revoke("1").unwrap();
    gateway.reissue("2").unwrap();
    assert_refused(gateway.resume(&names(0..3)), "is revoked");
    assert_eq!(gateway.resume(&["0", "2"]).unwrap(), 1);
    assert_eq!(gateway.status().unwrap().suspended, 0);
}

#[test]
fn an_erasure_takes_all_of_its_devices_and_nothing_of_the_others() {
    for doomed in [1..2, 1..600] {
        let mut fleet = Fleet::deployed(601, Default::default());
        for device in [0, 1, 600, 1, 0] {
            fleet.measure(device, 5000);
        }
        fleet.tag(0..601, "site=02");
        fleet.gateway.send_batch(&names(0..2), b"x", HOUR, None).unwrap();
        fleet.gateway.set_setting(&Target::Device("1".into()), "k", &Value::Integer(1)).unwrap();
        let kept = fleet.gateway.device("0").unwrap();

        let erased = fleet.gateway.erase(&names(doomed.clone())).unwrap();
        assert_eq!(erased, Erased { erased: doomed.len(), readings: 10_000, rewritten: false });
        let gateway = &fleet.gateway;
        let check = gateway.store.examine().unwrap();
        assert_eq!((check.problems, check.readings), (vec![], 15_000));
        assert_eq!(check.devices as usize, 601 - doomed.len());
        assert_eq!(gateway.device("0").unwrap(), kept);
        assert_eq!(
            (gateway.commands(None).unwrap().len(), gateway.setting_rules().unwrap()),
            (1, vec![])
        );
        assert_eq!(
            crate::store::tests::texts(&gateway.store, "SELECT name FROM sensors ORDER BY 1"),
            ["sensor-0", "sensor-600"]
        );
        assert_eq!(fleet.events(&[EventKind::Erased]).len(), doomed.len());
        assert_eq!(fleet.events(&[EventKind::Tagged]).len(), 601 - doomed.len());
    }
}

#[test]
fn nothing_of_an_erased_device_passes_to_the_next() {
    let mut fleet = Fleet::new(2);
    let command = fleet.gateway.send_command("1", b"x", HOUR).unwrap().id;
    let credential = fleet.gateway.device("1").unwrap().id;
    fleet.gateway.store.changes().unwrap();
    fleet.gateway.erase(&["1"]).unwrap();
    assert!(fleet.gateway.store.was_replaced(credential).unwrap());

    // A server that has missed the revocation still ends the session.
    let changes = fleet.gateway.store.changes().unwrap();
    assert_eq!(Vec::from_iter(changes.iter().map(|it| (it.0.row, it.0.revoked))), [(row(1), true)]);
    fleet.gateway.enrol(&[NewDevice::new("1")]).unwrap();
    assert_eq!(fleet.gateway.send_command("1", b"x", HOUR).unwrap().id, command + 1);
    assert_eq!(fleet.gateway.store.changes().unwrap()[0].0.row, row(2));

    // Its last jobs fail, and take no others with them.
    let poll = |device| Poll { device: row(device), address: ADDRESS, result: None, fetch: false };
    let jobs = [1, 0].map(|device| Job::new(0, poll(device), Default::default(), None));
    let reports = fleet.gateway.store.execute(&jobs).into_iter();
    assert_eq!(Vec::from_iter(reports.map(|it| Poll::answer_in(it).is_ok())), [false, true]);
    assert_eq!(fleet.gateway.store.outage(), None);
}
