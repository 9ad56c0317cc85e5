//! The power fails at points throughout the download, the swap, the trial and the revert.
//!
//! At each boot, the harness requires that the active slot is exactly one of the two images.

use fyber_gateway::UpdateState;
use fyber_node::update::Reason;

use super::{expect_installed, expect_running, thermometer};
use crate::harness::{Build, Conduct, HOUR, Profile, Signed, World, is_thorough};

fn deployed(seed: u64, package: &Signed) -> World {
    let mut world = World::new(seed);
    world.add(Profile { interval: Some(HOUR / 6), ..thermometer() });
    world.settle();
    world.deploy(package);
    world
}

/// Runs the update once for each cut, and lets `check` see it through.
fn sweep(seed: u64, build: Build, check: impl Fn(&mut World)) {
    let package = build.signed();
    let mut world = deployed(seed, &package);
    let start = world.devices[0].flash.bytes_changed();
    world.finish_update(0);
    let length = world.devices[0].flash.bytes_changed() - start;
    // Nearly all bytes are whole pages, so the short writes between them get their own cuts.
    let mut short_writes = Vec::new();
    let mut world = deployed(seed, &package);
    while world.devices[0].flash.bytes_changed() - start < length {
        let before = world.devices[0].flash.bytes_changed();
        world.run_until(HOUR, |world| world.devices[0].flash.bytes_changed() > before).unwrap();
        let after = world.devices[0].flash.bytes_changed();
        short_writes.extend((after.saturating_sub(160).max(before)..after).map(|at| at - start));
        short_writes.extend((before..after.min(before + 160)).map(|at| at - start));
    }
    let cuts = if is_thorough() { 400 } else { 15 };
    let evenly = (0..length).step_by((length / cuts) as usize | 1);
    let closely = short_writes.iter().copied().step_by((short_writes.len() / cuts as usize) | 1);
    for cut in evenly.chain(closely) {
        eprintln!("cut after {cut} of {length} bytes");
        let mut world = deployed(seed, &package);
        world.devices[0].flash.cut_power_after(cut);
        world.run_until(HOUR, |world| !world.devices[0].flash.is_powered()).expect("no cut");
        world.finish_update(0);
        check(&mut world);
    }
}

#[test]
fn good_firmware_is_installed_wherever_the_power_fails() {
    let build = Build::rewritten(2);
    sweep(0, build, |world| expect_installed(world, build));
}

#[test]
fn bad_firmware_is_reverted_wherever_the_power_fails() {
    sweep(1, Build { conduct: Conduct::Crashes, ..Build::rewritten(2) }, |world| {
        let update = world.update_of(0);
        let crashed = Some(Reason::Crashed.to_string());
        assert_eq!((update.state, update.reason), (UpdateState::Reverted, crashed));
        expect_running(world, Build::FACTORY);
    });
}

#[test]
fn a_supply_that_fails_again_and_again_leaves_one_image_or_the_other() {
    let package = Build::rewritten(2).signed();
    let mut installed = 0;
    let seeds = if is_thorough() { 100 } else { 6 };
    for seed in 0..seeds {
        let mut world = deployed(seed, &package);
        for _ in 0..30 {
            world.devices[0].flash.cut_power_after(world.rng.u64(..12_000));
            world.run_until(HOUR, |world| !world.devices[0].flash.is_powered());
            world.run_until(HOUR, |world| world.devices[0].flash.is_powered());
        }
        world.devices[0].flash.restore_power();
        if world.finish_update(0).state == UpdateState::Installed {
            installed += 1;
        } else {
            expect_running(&mut world, Build::FACTORY);
            world.manage(|gateway| gateway.retry_update("2.0", &["device-0"])).unwrap();
        }
        expect_installed(&mut world, package.build);
    }
    assert!(installed > seeds / 2, "{installed} of {seeds} needed no retry");
}
