//! Firmware updates from end to end: the real gateway, the real node and embassy-boot.

mod forged;
mod power_cuts;
mod sizes;
mod stories;
mod transfer;
mod trials;

use fyber_gateway::UpdateState;
use fyber_node::Event;
use fyber_node::update::{Reason, UpdateEvent};

use crate::harness::bootloader::{PAGE, SLOT};
use crate::harness::{Build, MINUTE, Profile, World};

/// A device with a bootloader, which takes a reading every minute.
fn thermometer() -> Profile {
    Profile {
        firmware: Some(Build::FACTORY),
        interval: Some(MINUTE),
        durable_queue: true,
        ..Profile::default()
    }
}

fn steps(world: &World) -> Vec<UpdateEvent> {
    let step = |&(_, event)| if let Event::Update(step) = event { Some(step) } else { None };
    world.devices[0].events.iter().filter_map(step).collect()
}

fn count(world: &World, step: UpdateEvent) -> usize {
    world.devices[0].count(|event| event == Event::Update(step))
}

/// Runs until the device has taken this step once more.
#[track_caller]
fn reach(world: &mut World, step: UpdateEvent) {
    let before = count(world, step);
    let took = world.run_until(300 * MINUTE, |world| count(world, step) > before);
    assert!(took.is_some(), "no {step:?}: {:?}", world.devices[0]);
}

/// How often the first page of the slot has been erased.
fn slot_erases(world: &World) -> u32 {
    world.devices[0].flash.erase_counts()[(SLOT.start / PAGE) as usize]
}

/// Requires that the device comes to run `build`, that the gateway knows, and that nothing is lost.
#[track_caller]
fn expect_installed(world: &mut World, build: Build) {
    let update = world.finish_update(0);
    assert_eq!((update.state, update.reason), (UpdateState::Installed, None), "{:?}", steps(world));
    expect_running(world, build);
}

/// The same, for a device that gives up an image and stays with the factory's.
#[track_caller]
fn expect_given_up(world: &mut World, state: UpdateState, reason: Reason) {
    let update = world.finish_update(0);
    assert_eq!((update.state, update.reason), (state, Some(reason.to_string())));
    expect_running(world, Build::FACTORY);
}

#[track_caller]
fn expect_running(world: &mut World, build: Build) {
    world.deliver(0);
    world.audit();
    assert_eq!(world.devices[0].running, Some(build));
    let described = world.host.gateway.device("device-0").unwrap().info.firmware;
    assert_eq!(described.as_deref(), Some(build.version));
}
