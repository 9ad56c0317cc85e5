//! The operator's settings reach real nodes, and stay there.

use std::collections::BTreeMap;

use fastrand::Rng;
use fyber_gateway::{EventKind, EventQuery, SettingInfo, SettingState, Target, Value};
use fyber_node::{MAX_REJECTION, MAX_SETTINGS};

use crate::harness::{
    Build, HOUR, LinkModel, MINUTE, Profile, Retention, SECOND, World, bootloader, is_thorough,
    settings,
};

fn profile() -> Profile {
    Profile { settings: settings(|it| it.takes_settings = true), ..Profile::default() }
}

/// The smallest datagrams, of which a fifth are lost.
fn bad_link() -> Profile {
    let mut profile = Profile {
        link: LinkModel { loss: 0.2, duplication: 0.1, ..Default::default() },
        ..profile()
    };
    profile.settings.datagram_size = 64;
    profile
}

fn set(world: &mut World, key: &str, value: i64) {
    world.manage(|it| it.set_setting(&Target::All, key, &Value::Integer(value))).unwrap();
}

fn listed(world: &World) -> Vec<SettingInfo> {
    world.host.gateway.settings(&Default::default()).unwrap().settings
}

fn offered(world: &mut World) -> Vec<String> {
    std::mem::take(&mut world.devices[0].offered)
}

/// A notice may be lost, so it takes a reading to be sure.
#[track_caller]
fn expect_applied(world: &mut World) {
    world.run_for(MINUTE);
    world.deliver(0);
    let all = listed(world);
    assert!(all.iter().all(|it| it.state == SettingState::Applied), "{all:?}");
    let wanted = BTreeMap::from_iter(all.into_iter().map(|it| (it.key, format!("{:?}", it.value))));
    assert_eq!(world.devices[0].applied, wanted);
}

#[test]
fn a_node_that_is_awake_is_told_and_one_that_slept_gets_only_the_newest_value() {
    let mut world = World::connected(Profile { retention: Retention::Timed, ..profile() });
    set(&mut world, "interval", 1);
    world.run_for(SECOND);
    assert_eq!(offered(&mut world), ["interval Integer(1)"]);

    world.fall_asleep(0, HOUR);
    (2..=9).for_each(|value| set(&mut world, "interval", value));
    world.run_for(HOUR - 1);
    assert_eq!(listed(&world)[0].state, SettingState::Pending);
    expect_applied(&mut world);
    assert_eq!(offered(&mut world), ["interval Integer(1)", "interval Integer(9)"]);
}

#[test]
fn the_application_gets_each_stored_value_once_at_boot_and_hears_of_a_removal() {
    let mut world = World::connected(profile());
    set(&mut world, "a", 1);
    set(&mut world, "b", 2);
    expect_applied(&mut world);
    offered(&mut world);
    world.devices[0].profile.link.down_until = world.now + MINUTE;
    world.reboot(0);
    assert_eq!(offered(&mut world), ["a Integer(1)", "b Integer(2)"]);

    world.manage(|it| it.unset_setting(&Target::All, "a")).unwrap();
    expect_applied(&mut world);
    assert_eq!(offered(&mut world), ["a removed"]);
    world.reboot(0);
    assert_eq!(offered(&mut world), ["b Integer(2)"]);
}

#[test]
fn a_wake_up_with_nothing_new_costs_no_round_trip() {
    for retention in [Retention::None, Retention::Timed] {
        let datagrams = |profile: Profile| {
            let mut world = World::connected(Profile { retention, ..profile });
            set(&mut world, "interval", 60);
            world.run_for(MINUTE);
            world.deliver(0);
            world.record();
            world.sleep_for(0, HOUR);
            world.deliver(0);
            (world.recorded().len(), world.devices[0].applied.len())
        };
        assert_eq!(datagrams(profile()), (datagrams(Profile::default()).0, 1), "{retention:?}");
    }
}

#[test]
fn all_settings_can_be_rejected_at_once_at_64_bytes() {
    let reason = "this value is beyond what the sensor can do, whatever its data sheet may claim";
    let mut world = World::connected(bad_link());
    world.devices[0].objection = Some(reason);
    for n in 0..MAX_SETTINGS {
        let (key, value) = (format!("{n:032}"), Value::Text("x".repeat(128)));
        world.manage(|it| it.set_setting(&Target::All, &key, &value)).unwrap();
    }
    world.run_for(MINUTE);
    world.deliver(0);
    let is_explained = |it: &SettingInfo| {
        it.state == SettingState::Rejected && it.reason.as_deref() == Some(&reason[..MAX_REJECTION])
    };
    assert_eq!(listed(&world).iter().filter(|it| is_explained(it)).count(), MAX_SETTINGS);
    let mut query = EventQuery::default();
    query.kinds.push(EventKind::SettingRejected);
    assert_eq!(world.host.gateway.events(&query).unwrap().events.len(), MAX_SETTINGS);

    assert_eq!(offered(&mut world).len(), MAX_SETTINGS);
    world.reboot(0);
    world.deliver(0);
    assert_eq!(offered(&mut world), [""; 0]);
    world.audit();
}

#[test]
fn a_rejection_leaves_the_earlier_value_until_an_update_takes_the_new_one() {
    let mut world = World::connected(Profile { firmware: Some(Build::FACTORY), ..profile() });
    set(&mut world, "interval", 60);
    expect_applied(&mut world);
    world.devices[0].objection = Some("too short");
    set(&mut world, "interval", 1);
    world.run_for(MINUTE);
    world.devices[0].objection = None;
    world.reboot(0);
    world.deliver(0);
    assert_eq!(world.devices[0].applied["interval"], "Integer(60)");
    assert_eq!(listed(&world)[0].reason.as_deref(), Some("too short"));

    world.deploy(&Build::mended(2).signed());
    world.measure(0);
    world.run_for(MINUTE);
    world.deliver(0);
    world.finish_update(0);
    expect_applied(&mut world);
    assert_eq!(world.devices[0].applied["interval"], "Integer(1)");
}

#[test]
fn a_device_gets_its_settings_unasked_with_a_new_tag_a_new_board_or_wiped_flash() {
    let mut world = World::connected(profile());
    let tag = "site=02".parse::<fyber_gateway::Tag>().unwrap();
    world
        .manage(|it| it.set_setting(&Target::Tag(tag.clone()), "k", &Value::Boolean(true)))
        .unwrap();
    world.manage(|it| it.tag(&["device-0"], &[tag], &[])).unwrap();
    world.run_for(SECOND);
    assert_eq!(offered(&mut world), ["k Boolean(true)"]);

    for is_replaced in [false, true] {
        if is_replaced {
            world.devices[0].credential = world.manage(|it| it.reissue("device-0")).unwrap();
            assert_eq!(listed(&world)[0].state, SettingState::Pending);
        }
        world.devices[0].flash =
            bootloader::program(None, fyber_node::flash::testing::Tear::Garbled);
        world.reboot(0);
        expect_applied(&mut world);
        assert_eq!(offered(&mut world), ["k Boolean(true)"]);
    }
}

#[test]
fn a_restored_gateway_brings_its_node_back_to_what_it_wants() {
    let mut world = World::connected(profile());
    set(&mut world, "kept", 1);
    set(&mut world, "changed", 1);
    expect_applied(&mut world);
    world.back_up();
    set(&mut world, "changed", 2);
    set(&mut world, "added", 2);
    expect_applied(&mut world);
    offered(&mut world);

    world.restore_gateway();
    expect_applied(&mut world);
    assert_eq!(offered(&mut world), ["added removed", "changed Integer(1)"]);
}

#[test]
fn firmware_without_settings_is_shown_as_such_and_is_not_bothered() {
    let mut world = World::connected(Profile::default());
    world.record();
    set(&mut world, "interval", 60);
    world.run_for(HOUR);
    assert!(world.recorded().is_empty());
    assert_eq!(listed(&world)[0].reason.as_deref(), Some("its firmware takes no settings"));
}

#[test]
fn whatever_befalls_a_node_it_ends_with_what_the_operator_wants() {
    for seed in 0..if is_thorough() { 200 } else { 20 } {
        let (mut world, mut rng) = (World::new(seed), Rng::with_seed(seed));
        let retention = rng.choice([Retention::None, Retention::Timed]).unwrap();
        world.add(Profile { retention, durable_queue: true, ..bad_link() });
        for _ in 0..60 {
            let key = format!("k{}", rng.u8(..5));
            match rng.u8(..8) {
                0..3 => set(&mut world, &key, rng.i64(0..3)),
                3 => drop(world.manage(|it| it.unset_setting(&Target::All, &key)).unwrap()),
                4 => world.devices[0].flash.cut_power_after(rng.u64(..60) as _),
                5 => world.sleep_for(0, rng.u64(..MINUTE)),
                _ => world.measure(0),
            }
            world.run_for(rng.u64(..5 * SECOND));
        }
        // Enough is written for any cut that is still due.
        (3..9).for_each(|value| {
            set(&mut world, "last", value);
            world.run_for(MINUTE);
            world.deliver(0);
        });
        expect_applied(&mut world);
    }
}
