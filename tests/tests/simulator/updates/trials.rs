//! New firmware on trial, and the old one's return.

use embedded_storage::nor_flash::NorFlash;
use fyber_gateway::UpdateState::{Installing, Reverted};
use fyber_node::update::Reason;
use fyber_node::update::UpdateEvent::{Downloading, GaveUp, Installed, Marked, OnTrial, Repeating};
use fyber_node::{Event, Node};
use fyber_proto::handshake::Features;
use fyber_proto::wire::packet::{Uplink, UplinkBody};

use super::{count, expect_given_up, expect_installed, reach, steps, thermometer};
use crate::harness::bootloader::{PAGE, SLOT, STATE};
use crate::harness::{Build, Conduct, DAY, HOUR, MINUTE, Profile, Retention, TRIAL, World};

fn build(conduct: Conduct) -> Build {
    Build { conduct, ..Build::mended(2) }
}

fn on_trial(conduct: Conduct) -> World {
    let mut world = World::connected(thermometer());
    world.deploy(&build(conduct).signed());
    reach(&mut world, OnTrial);
    world
}

fn approve(world: &mut World) {
    world.devices[0].node.iter_mut().for_each(Node::approve_firmware);
    world.drive_device(0);
}

#[test]
fn bad_firmware_is_reverted_and_not_fetched_again_until_the_operator_says_so() {
    for (conduct, reason, trials) in [
        (Conduct::Crashes, Reason::Crashed, 1),
        (Conduct::Hangs, Reason::Hung, 1),
        (Conduct::Rejects, Reason::Rejected, 1),
        (Conduct::Dithers, Reason::NotApproved, 1),
        (Conduct::Deaf, Reason::Unreachable, 4),
    ] {
        let mut world = World::connected(thermometer());
        world.deploy(&build(conduct).signed());
        for round in 1..=2 {
            expect_given_up(&mut world, Reverted, reason);
            world.reboot(0);
            world.restart_gateway();
            world.run_for(HOUR);
            let counts =
                [Downloading, Repeating(reason), GaveUp(reason)].map(|it| count(&world, it));
            assert_eq!(counts, [round, round * (trials - 1), round], "{conduct:?}");
            world.manage(|gateway| gateway.retry_update("2.0", &["device-0"])).unwrap();
        }
        world.deploy(&Build::mended(3).signed());
        expect_installed(&mut world, Build::mended(3));
    }
}

#[test]
fn firmware_that_cannot_complete_a_full_is_reverted_although_it_could_resume() {
    for retention in [Retention::None, Retention::Timed] {
        // A sleep that ends in the swap leaves a session in RAM, for firmware of the same name.
        let build = Build { version: Build::FACTORY.version, ..Build::mended(2) };
        let mut world = World::connected(Profile { retention, ..thermometer() });
        world.devices[0].sleeps_to_restart = true;
        world.tap = Some(Box::new(|packet| {
            !Uplink::parse(&packet.bytes).is_ok_and(|it| matches!(it.body, UplinkBody::Full(_)))
        }));
        world.deploy(&build.signed());
        expect_given_up(&mut world, Reverted, Reason::Unreachable);
    }
}

#[test]
fn firmware_that_wipes_the_state_and_fails_is_not_installed_again() {
    let mut world = on_trial(Conduct::Dithers);
    world.devices[0].flash.erase(STATE.start, STATE.end).unwrap();
    world.reboot(0);
    let update = world.finish_update(0);
    assert_eq!(update.state, Reverted);
    assert!(update.reason.unwrap().contains("lost its record"));
    world.run_for(HOUR);
    assert_eq!(count(&world, Downloading), 1);
}

#[test]
fn firmware_that_cannot_tell_that_it_is_on_trial_leaves_the_record_alone() {
    let mut world = World::connected(thermometer());
    world.deploy(&Build::mended(2).signed());
    world.devices[0].loses_its_slots = true;
    reach(&mut world, Marked);
    world.run_for(HOUR);
    assert_eq!(world.devices[0].running, Some(Build::mended(2)));
    assert_eq!(count(&world, Installed), 0);

    world.reboot(0);
    world.run_for(MINUTE);
    expect_installed(&mut world, Build::mended(2));
    assert_eq!((count(&world, Repeating(Reason::Interrupted)), count(&world, Downloading)), (1, 1));
}

#[test]
fn readings_from_before_a_trial_and_during_it_outlast_the_revert() {
    let mut world = World::connected(thermometer());
    world.deploy(&build(Conduct::Deaf).signed());
    reach(&mut world, OnTrial);
    world.run_for(TRIAL - MINUTE);
    assert!(world.devices[0].queued() >= 28);
    expect_given_up(&mut world, Reverted, Reason::Unreachable);
}

#[test]
fn a_trial_that_the_power_cuts_short_is_repeated_three_times_without_a_download() {
    for cuts in [3, 4] {
        let mut world = on_trial(Conduct::Dithers);
        for _ in 1..cuts {
            world.reboot(0);
            reach(&mut world, OnTrial);
        }
        world.reboot(0);
        if cuts == 3 {
            reach(&mut world, OnTrial);
            approve(&mut world);
            expect_installed(&mut world, build(Conduct::Dithers));
        } else {
            expect_given_up(&mut world, Reverted, Reason::Interrupted);
        }
        assert_eq!([Downloading, OnTrial].map(|step| count(&world, step)), [1, 4]);
    }
}

#[test]
fn an_outage_of_any_length_costs_one_trial() {
    let mut world = World::connected(Profile { interval: Some(HOUR), ..thermometer() });
    world.deploy(&Build::mended(2).signed());
    reach(&mut world, OnTrial);
    world.crash_gateway();
    world.run_for(3 * DAY);
    assert_eq!(world.devices[0].running, Some(Build::FACTORY));
    world.restart_gateway();
    expect_installed(&mut world, Build::mended(2));
    assert_eq!([Downloading, OnTrial].map(|step| count(&world, step)), [1, 2]);
}

#[test]
fn a_trial_leaves_the_fallback_and_the_keys_alone() {
    let mut world = on_trial(Conduct::Dithers);
    let slot = |world: &World| {
        let pages = (SLOT.start / PAGE) as usize..(SLOT.end / PAGE) as usize;
        world.devices[0].flash.erase_counts()[pages].to_vec()
    };
    let key_updates =
        |world: &World| world.devices[0].count(|it| matches!(it, Event::KeysUpdated { .. }));
    world.run_for(MINUTE);
    assert_eq!(world.update_of(0).state, Installing);
    let before = slot(&world);
    world.add_gateway_key();
    world.deploy(&Build::mended(3).signed());
    world.run_for(TRIAL - 2 * MINUTE);
    assert!(world.devices[0].is_on_trial() && !world.devices[0].is_settled());
    assert_eq!((slot(&world), key_updates(&world)), (before, 0));

    approve(&mut world);
    expect_installed(&mut world, Build::mended(3));
    assert!(key_updates(&world) > 0);
}

#[test]
fn a_gateway_that_knows_nothing_of_updates_can_end_a_trial() {
    let mut world = on_trial(Conduct::Approves);
    world.limit_features(Features::NONE);
    world.run_for(MINUTE);
    assert_eq!(steps(&world).last(), Some(&Installed));
    world.reboot(0);
    assert_eq!(world.devices[0].running, Some(Build::mended(2)));
}
