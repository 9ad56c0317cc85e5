use std::time::Duration;

use fyber_proto::{CommandOutcome, ResetCause};

use super::*;
use crate::EventKind::{Back, CommandResult, Overdue};
use crate::core::job::{Describe, NoteReset};
use crate::store::Pruned;
use crate::{EventRetention, Retention, Rights, Target, Value};

const HOUR: Duration = Duration::from_secs(3600);

fn summary(events: &[Event]) -> Vec<String> {
    let line = |it: &Event| format!("{} {}", it.kind, it.device.as_deref().unwrap_or("-"));
    events.iter().map(line).collect()
}

#[test]
fn every_change_is_logged_in_order_with_who_made_it() {
    let mut fleet = Fleet::new(2);
    let after = fleet.events(&[]).last().unwrap().id;
    let gateway = &mut fleet.gateway;
    gateway.act_as("user:test");
    gateway.tag(&["0"], &[tag("a=b")], &[]).unwrap();
    gateway.tag(&["0"], &[], &["a"]).unwrap();
    gateway.move_devices(&["0"], "high", true).unwrap();
    gateway.rotate_node_keys(&["0"]).unwrap();
    gateway.suspend(&["0"]).unwrap();
    gateway.resume(&["0"]).unwrap();
    gateway.send_command("0", b"x", HOUR).unwrap();
    gateway.cancel_command(1).unwrap();
    gateway.set_setting(&Target::All, "k", &Value::Integer(1)).unwrap();
    gateway.unset_setting(&Target::All, "k").unwrap();
    gateway.deploy("2", &["0"], 100, &Default::default()).unwrap();
    gateway.pause_rollout("2").unwrap();
    gateway.resume_rollout("2", &Default::default()).unwrap();
    gateway.cancel_rollout("2").unwrap();
    gateway.remove_image(BOARD, 2).unwrap();
    gateway.add_token("ci", &Rights::default()).unwrap();
    gateway.revoke_token("ci").unwrap();
    gateway.reissue("0").unwrap();
    gateway.revoke("0").unwrap();
    gateway.rename("0", "zero").unwrap();
    gateway.erase(&["1"]).unwrap();
    assert_refused(gateway.rename("nobody", "x"), "no device");
    assert_refused(gateway.pause_rollout("2"), "no rollout");

    let page = gateway.events(&EventQuery { after, ..EventQuery::default() }).unwrap();
    assert_eq!(
        summary(&page.events).join(", "),
        "tagged zero, untagged zero, moved zero, key_rotation_asked zero, suspended zero, \
         resumed zero, command_queued zero, command_cancelled zero, setting_set -, setting_unset -, \
         rollout_deployed -, rollout_joined zero, rollout_paused -, rollout_resumed -, \
         rollout_cancelled -, image_removed -, token_added -, token_revoked -, replaced zero, \
         revoked zero, renamed zero, erased -"
    );
    assert!(page.events.iter().all(|event| event.actor.as_deref() == Some("user:test")));
    assert_eq!(page.cursor, page.events.last().unwrap().id);
}

#[test]
fn a_device_is_overdue_once_and_back_once_but_not_for_the_gateways_own_absence() {
    let mut fleet = Fleet::new(3);
    for device in 0..3 {
        fleet.ask(Describe {
            device: row(device),
            firmware: "".into(),
            interval_seconds: Some(60),
        });
        fleet.measure(device, 1);
    }
    fleet.gateway.suspend(&["2"]).unwrap();
    let watch = |fleet: &mut Fleet, millis| {
        fleet.wait(millis);
        summary(&fleet.events(&[Overdue, Back]))
    };
    assert_eq!(watch(&mut fleet, 70_000), [""; 0]);
    fleet.measure(1, 1);
    assert_eq!(watch(&mut fleet, 10_000), ["overdue 0"]);
    assert_eq!(watch(&mut fleet, 10_000), ["overdue 0"]);
    fleet.measure(0, 1);
    assert_eq!(watch(&mut fleet, 1000), ["overdue 0", "back 0"]);

    fleet.gateway.store.suspend(Some(&Error::refused("away")));
    assert_eq!(watch(&mut fleet, 60 * MINUTE).len(), 2);
    fleet.gateway.store.suspend(None);
    assert_eq!(watch(&mut fleet, MINUTE).len(), 2);
    assert_eq!(watch(&mut fleet, MINUTE)[2..], ["overdue 0", "overdue 1"]);
}

#[test]
fn each_command_has_one_result_even_if_its_device_never_comes() {
    let mut fleet = Fleet::new(3);
    fleet.gateway.send_batch(&names(0..3), b"open", HOUR, None).unwrap();
    fleet.run_command(0, CommandOutcome::Failed);
    fleet.gateway.revoke("1").unwrap();
    fleet.wait(61 * MINUTE);
    fleet.wait(MINUTE);
    let results = fleet.events(&[CommandResult]);
    let details = Vec::from_iter(results.iter().map(|event| &event.detail));
    assert_eq!(details, ["command 1 failed: said", "command 2 cancelled", "command 3 expired"]);
    assert_eq!(results[0].data["batch"], Value::Integer(1));
    assert_eq!(results[0].actor, None);
}

#[test]
fn an_update_ends_in_an_event() {
    let mut fleet = Fleet::deployed(3, Default::default());
    for (device, state) in [Installed, Failed, Reverted].into_iter().enumerate() {
        fleet.bring(device, state);
    }
    fleet.gateway.retry_update("2", &names(0..3)).unwrap();
    assert_eq!(
        summary(&fleet.events(&[])).last_chunk::<5>().unwrap().join(", "),
        "update_installed 0, update_failed 1, update_reverted 2, rollout_retried 1, rollout_retried 2"
    );
}

#[test]
fn a_device_that_keeps_resetting_gets_a_ration_of_the_log() {
    let mut fleet = Fleet::new(1);
    let mut reset_often = |boots: Range<u32>| {
        boots
            .for_each(|boot| fleet.ask(NoteReset { device: row(0), boot, cause: ResetCause::Pin }));
        fleet.wait(61 * MINUTE);
        fleet.events(&[EventKind::Reset]).len()
    };
    assert_eq!([reset_often(0..80), reset_often(80..90)], [50, 60]);
}

#[test]
fn the_log_has_its_own_retention_and_never_uses_an_id_again() {
    let mut fleet = Fleet::new(50);
    let prune = |fleet: &mut Fleet, retention| {
        while fleet.gateway.store.prune_events(&retention).unwrap() {}
        Vec::from_iter(fleet.events(&[]).iter().map(|event| event.id))
    };
    let (by_count, by_age) = (
        EventRetention { max_count: 40, ..Default::default() },
        EventRetention { max_age: HOUR, ..Default::default() },
    );
    assert_eq!(prune(&mut fleet, by_count), Vec::from_iter(12..=51));
    fleet.gateway.store.age(HOUR).unwrap();
    fleet.tag(0..2, "a=b");
    #[cfg(feature = "webhooks")]
    {
        fleet.gateway.store.hold_cursor(crate::store::Log::Events, "slow", 49, HOUR / 2).unwrap();
        assert_eq!(prune(&mut fleet, by_age), [50, 51, 52, 53]);
    }
    fleet.gateway.store.age(HOUR / 2).unwrap();
    assert_eq!(prune(&mut fleet, by_age), [52, 53]);
    fleet.gateway.store.age(HOUR).unwrap();
    assert_eq!(prune(&mut fleet, by_age), [53]);
    fleet.gateway.erase(&["1"]).unwrap();
    assert_eq!(prune(&mut fleet, by_age), [55]);
}

#[test]
#[cfg(feature = "webhooks")]
fn a_slow_output_gets_four_times_the_count() {
    let store = &mut Fleet::new(50).gateway.store;
    let retention = EventRetention { max_count: 10, ..Default::default() };
    for (position, deleted) in [(5, 11), (20, 20), (51, 41)] {
        store.hold_cursor(crate::store::Log::Events, "slow", position, HOUR).unwrap();
        while store.prune_events(&retention).unwrap() {}
        assert_eq!(store.events_deleted_after(0).unwrap(), deleted);
    }
}

#[test]
fn events_displace_no_readings() {
    let mut fleet = Fleet::new(100);
    fleet.measure(0, 10_000);
    for round in 0..100 {
        fleet.tag(0..100, &format!("note={round:0100}"));
    }
    let retention = Retention { max_size: Some(2_000_000), max_age: None };
    while matches!(fleet.gateway.store.prune(&retention).unwrap(), Pruned::Some(_)) {}
    assert!(fleet.gateway.store.size().unwrap() > 3_000_000);
    assert_eq!(fleet.gateway.store.reading_count().unwrap(), 10_000);
}

#[test]
#[expect(deprecated)]
fn after_a_restore_ids_come_again_and_uids_do_not() {
    let mut fleet = Fleet::new(1);
    let mut restored = Fleet { gateway: fleet.gateway.backup_in_memory().unwrap(), ..fleet };
    fleet.tag(0..1, "a=b");
    restored.wait(1);
    restored.tag(0..1, "a=b");
    restored.gateway.rename("0", "zero").unwrap();
    let [ours, theirs] = [&fleet, &restored].map(|fleet| fleet.events(&[]));
    assert_eq!((ours[1].id, &ours[1].uid), (theirs[1].id, &theirs[1].uid));
    assert!(ours[2].id == theirs[2].id && ours[2].uid != theirs[2].uid);
}
