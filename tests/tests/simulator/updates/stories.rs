//! What updates are for, over the life of a device.

use fyber_gateway::UpdateState::{Failed, Installed, Unsupported};
use fyber_node::update::Reason;
use fyber_node::{Suite, SuiteSet};

use super::{expect_installed, expect_running, slot_erases, thermometer};
use crate::harness::{Build, HOUR, MINUTE, Profile, Signer, World, config};

#[test]
fn a_device_without_the_reserve_gets_it_after_a_rotation_and_then_leaves_fyber() {
    let suites = Some(SuiteSet::EMPTY.with(Suite::FYBER576));
    let firmware = Some(Build { suites, ..Build::FACTORY });
    let mut world = World::connected(Profile { firmware, ..thermometer() });
    let old = world.host.gateway.status().unwrap().current_key;
    world.add_gateway_key();
    world.run_for(10 * MINUTE);
    world.manage(|gateway| gateway.retire_key(old, false)).unwrap();
    world.reload_gateway();
    let leave_fyber = |world: &mut World| {
        let moved = world.manage(|gateway| gateway.move_devices(&["device-0"], "nist", false));
        moved.is_ok()
    };
    assert!(!leave_fyber(&mut world), "a move that would strand the device is refused");

    world.deploy(&Build::rewritten(2).signed());
    expect_installed(&mut world, Build::rewritten(2));
    world.run_for(10 * MINUTE);
    assert!(leave_fyber(&mut world));
    let reserve_alone = config(|class| class.suites = vec![Suite::RESERVE]);
    world.manage(|gateway| gateway.set_config(reserve_alone)).unwrap();
    world.manage(|gateway| gateway.retire_key(old, false)).unwrap();
    assert_eq!(world.host.gateway.keys().unwrap().len(), 1);
    world.restart_gateway();

    // The last update has no Fyber in it.
    let last = Build { suites: Some(SuiteSet::EMPTY.with(Suite::RESERVE)), ..Build::rewritten(3) };
    world.deploy(&last.signed());
    expect_installed(&mut world, last);
    assert_eq!(world.devices[0].node.as_ref().unwrap().suite(), Some(Suite::RESERVE));
}

#[test]
fn the_spare_key_replaces_one_that_was_stolen() {
    let mut world = World::connected(thermometer());
    let rekeyed = |sequence| Build { has_new_keys: true, ..Build::mended(sequence) };
    world.deploy(&rekeyed(2).signed_as(Signer::Spare, |_| ()));
    expect_installed(&mut world, rekeyed(2));

    world.deploy(&rekeyed(3).signed_as(Signer::Daily, |_| ()));
    let update = world.finish_update(0);
    assert_eq!((update.state, update.reason), (Failed, Some(Reason::BadSignature.to_string())));
    world.deploy(&rekeyed(4).signed_as(Signer::Successor, |_| ()));
    expect_installed(&mut world, rekeyed(4));
}

#[test]
fn going_back_takes_a_new_sequence() {
    let mut world = World::connected(Profile { interval: None, ..thermometer() });
    world.deploy(&Build::rewritten(3).signed());
    assert_eq!(world.finish_update(0).state, Installed);
    let erases = slot_erases(&world);
    world.deploy(&Build::mended(2).signed());
    assert_eq!(world.finish_update(0).state, Unsupported);
    world.run_for(HOUR);
    expect_running(&mut world, Build::rewritten(3));
    assert_eq!(slot_erases(&world), erases);

    let again = Build { sequence: 4, ..Build::FACTORY };
    world.deploy(&again.signed());
    expect_installed(&mut world, again);
}
