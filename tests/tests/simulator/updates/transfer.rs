//! How an image reaches a node.

use std::time::Duration;

use fyber_gateway::{CommandState, UpdateState};
use fyber_node::update::UpdateEvent::{Downloaded, Downloading, Installed, Marked, OnTrial};
use fyber_node::update::{Consent, Reason};

use super::{count, expect_given_up, expect_installed, reach, slot_erases, steps, thermometer};
use crate::harness::{
    Build, HOUR, LinkModel, MINUTE, Profile, Retention, SECOND, Signer, World, settings,
};

/// The bytes on the link, both ways, from the deployment until the image is in the slot.
fn download(world: &mut World, build: Build) -> u64 {
    let before = world.devices[0].bytes;
    world.deploy(&build.signed());
    reach(world, Downloaded);
    world.devices[0].bytes - before
}

#[test]
fn an_image_comes_as_a_patch_if_the_gateway_has_the_one_that_runs() {
    let mut world = World::connected(Profile { interval: None, ..thermometer() });
    let whole = download(&mut world, Build::mended(2));
    expect_installed(&mut world, Build::mended(2));
    assert_eq!(steps(&world), [Downloading, Downloaded, Marked, OnTrial, Installed]);

    let patched = download(&mut world, Build::mended(3));
    expect_installed(&mut world, Build::mended(3));
    // The signature has 3,309 bytes, and the image 14,003.
    assert!((17_312..19_000).contains(&whole) && patched < 4200, "{whole}, {patched}");
}

#[test]
fn it_works_with_64_byte_datagrams_and_a_fifth_of_them_lost() {
    for seed in 0..3 {
        let mut world = World::new(seed);
        let link = LinkModel { loss: 0.2, limit_up: 64, limit_down: 64, ..LinkModel::default() };
        let settings = settings(|it| it.datagram_size = 64);
        world.add(Profile { link, settings, sleeps: true, ..thermometer() });
        world.deploy(&Build::rewritten(2).signed());
        expect_installed(&mut world, Build::rewritten(2));
        assert_eq!(count(&world, Downloading), 1);
    }
}

#[test]
fn readings_and_commands_go_on_during_a_download() {
    let link = LinkModel { delay: 2 * SECOND, ..LinkModel::default() };
    let settings = settings(|it| it.datagram_size = 64);
    let mut world = World::connected(Profile { link, settings, interval: None, ..thermometer() });
    world.deploy(&Build::rewritten(2).signed());
    reach(&mut world, Downloading);
    world.measure(0);
    world.command(0, 20, HOUR);
    let is_done = |world: &World| {
        let command = world.host.gateway.commands(None).unwrap().remove(0);
        command.state == CommandState::Done && world.stored().len() == 1
    };
    world.run_until(HOUR, is_done).unwrap();
    assert_eq!(steps(&world), [Downloading]);
    expect_installed(&mut world, Build::rewritten(2));
}

#[test]
fn a_download_goes_on_from_where_it_was() {
    let interruptions: [fn(&mut World); 5] = [
        |world| {
            // The gateway at the other address has nothing in common with this one but the store.
            world.devices[0].profile.link.dead_address = Some(0);
            world.restart_gateway();
        },
        |world| world.reboot(0),
        |world| world.sleep_for(0, 10 * MINUTE),
        |world| world.restart_gateway(),
        |world| {
            world.crash_gateway();
            world.run_for(HOUR);
            world.restart_gateway();
        },
    ];
    for (case, interrupt) in interruptions.into_iter().enumerate() {
        let link = LinkModel { delay: SECOND, ..LinkModel::default() };
        let (retention, settings) = (Retention::Timed, settings(|it| it.gateways = 2));
        let mut world = World::connected(Profile { link, retention, settings, ..thermometer() });
        world.deploy(&Build::rewritten(2).signed());
        reach(&mut world, Downloading);
        world.run_for(7 * SECOND);
        assert_eq!((steps(&world), slot_erases(&world)), (vec![Downloading], 1));
        interrupt(&mut world);
        reach(&mut world, Downloaded);
        assert_eq!((count(&world, Downloading), slot_erases(&world)), (1, 1), "case {case}");
        expect_installed(&mut world, Build::rewritten(2));
    }
}

#[test]
fn a_node_that_is_mostly_in_deep_sleep_is_updated() {
    for retention in [Retention::None, Retention::Untimed, Retention::Timed, Retention::Noted] {
        // Each stretch between two sleeps is too short for the whole image.
        let link = LinkModel { delay: 3 * SECOND, ..LinkModel::default() };
        let mut world = World::new(1);
        world.add(Profile { link, retention, deep_sleep: true, sleeps: true, ..thermometer() });
        world.deploy(&Build::rewritten(2).signed());
        expect_installed(&mut world, Build::rewritten(2));
        assert_eq!(steps(&world), [Downloading, Downloaded, Marked, OnTrial, Installed]);
    }
}

#[test]
fn a_node_without_readings_hears_of_an_update_when_it_polls() {
    let settings = settings(|it| it.poll_interval = Some(Duration::from_secs(3600)));
    let profile = Profile { settings, interval: None, sleeps: true, ..thermometer() };
    let mut world = World::connected(profile);
    world.deploy(&Build::mended(2).signed());
    expect_installed(&mut world, Build::mended(2));
}

#[test]
fn the_application_puts_off_the_download_and_the_restart_at_no_cost() {
    let mut world = World::connected(thermometer());
    let bytes_in_an_hour = |world: &mut World| {
        world.run_for(HOUR);
        let before = world.devices[0].bytes;
        world.run_for(HOUR);
        world.devices[0].bytes - before
    };
    let usual = bytes_in_an_hour(&mut world);
    world.devices[0].consent = Consent::Nothing;
    world.deploy(&Build::mended(2).signed());
    for (consent, taken, reason) in [
        (Consent::Nothing, &[][..], "put off the download"),
        (Consent::Download, &[Downloading, Downloaded], "put off the restart"),
    ] {
        world.devices[0].consent = consent;
        assert!(bytes_in_an_hour(&mut world) < usual + usual / 20);
        assert_eq!(steps(&world), taken);
        assert!(world.update_of(0).reason.unwrap().ends_with(reason));
        world.reboot(0);
    }
    world.devices[0].consent = Consent::Install;
    expect_installed(&mut world, Build::mended(2));
}

#[test]
fn a_node_that_puts_off_one_restart_downloads_the_next_image() {
    let mut world = World::connected(thermometer());
    world.devices[0].consent = Consent::Download;
    for sequence in [2, 3] {
        world.deploy(&Build::mended(sequence).signed());
        world.run_for(25 * HOUR);
    }
    assert_eq!(steps(&world), [Downloading, Downloaded, Downloading, Downloaded]);
    world.devices[0].consent = Consent::Install;
    expect_installed(&mut world, Build::mended(3));
    assert_eq!(count(&world, OnTrial), 1);
}

#[test]
fn a_download_stops_where_it_is_when_the_battery_runs_low() {
    let mut world = World::connected(thermometer());
    world.deploy(&Build::rewritten(2).signed());
    reach(&mut world, Downloading);
    world.run_for(200);
    world.devices[0].consent = Consent::Nothing;
    world.run_for(HOUR);
    assert_eq!(steps(&world), [Downloading]);
    assert!(!world.devices[0].node.as_ref().unwrap().is_updating());
    world.devices[0].consent = Consent::Install;
    expect_installed(&mut world, Build::rewritten(2));
    assert_eq!(count(&world, Downloading), 1);
}

#[test]
fn the_operator_learns_why_an_image_was_refused() {
    let build = Build::mended(2);
    for (package, reason) in [
        (build.signed_as(Signer::Successor, |_| ()), Reason::BadSignature),
        (Build { size: 20_000, ..build }.signed(), Reason::TooLarge),
        (build.signed_as(Signer::Daily, |it| it.placement = None), Reason::NotStamped),
    ] {
        let mut world = World::connected(thermometer());
        world.deploy(&package);
        expect_given_up(&mut world, UpdateState::Failed, reason);
        // The refusal is not in the node's flash, so it is the gateway that must remember.
        world.reboot(0);
        world.run_for(HOUR);
        assert_eq!((steps(&world).len(), slot_erases(&world)), (1, 0));
    }
}
