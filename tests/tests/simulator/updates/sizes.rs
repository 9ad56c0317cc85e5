//! What an update costs on the link. `docs/packages.md` has the tables that these print.

use std::cell::Cell;

use fyber_gateway::Package;
use fyber_gateway::patch::Patch;
use fyber_node::update::UpdateEvent::Marked;
use fyber_proto::wire::Writer;

use super::{expect_installed, reach, thermometer};
use crate::harness::{Build, MINUTE, Profile, World};

/// The UDP payload, both ways: of the transfer, from a Resume until the restart, and then of the
/// trial, until the gateway knows that it is installed.
fn bytes_on_the_link(old: &[u8], new: &[u8], is_old_in_store: bool) -> (u64, u64) {
    let (old, new) = (Build::of(1, old), Build::of(2, new));
    let profile = Profile { firmware: Some(old), interval: None, ..thermometer() };
    let mut world = World::connected(profile);
    if is_old_in_store {
        world.add_image(&old.signed());
    }
    world.deploy(&new.signed());
    let before = world.devices[0].bytes;
    world.reboot(0);
    reach(&mut world, Marked);
    // The step that restarts the node also sends the first half of the trial's Full.
    let transfer = Cell::new(0);
    let has_restarted = |world: &World| {
        let device = &world.devices[0];
        transfer.update(|it| if device.running == Some(old) { device.bytes - before } else { it });
        device.running != Some(old)
    };
    world.run_until(MINUTE, has_restarted).unwrap();
    let transfer = transfer.get();
    world.finish_update(0);
    let trial = world.devices[0].bytes - before - transfer;
    expect_installed(&mut world, new);
    (transfer, trial)
}

/// The bytes of the patch alone, in blocks of 1,100.
fn patch_size(old: &[u8], new: &[u8]) -> usize {
    let (patch, mut offset, mut size) = (Patch::between(old, new), 0, 0);
    while (offset as usize) < new.len() {
        let mut block = [0; 1100];
        let out = &mut Writer::new(&mut block);
        offset = patch.block(old, new, offset, out);
        size += out.length();
    }
    size
}

fn check(title: &str, old: &[u8], new: &[u8], most: u64) {
    let [(patched, trial), (whole, _)] =
        [true, false].map(|is_known| bytes_on_the_link(old, new, is_known));
    println!(
        "| {title} | {} | {patched} | {whole} | {trial} | {} |",
        new.len(),
        patch_size(old, new)
    );
    assert!(patched <= most && whole > new.len() as u64, "{title}: {patched}, {whole}");
}

#[test]
fn an_insertion_of_300_bytes_in_150_kb_takes_at_most_8000() {
    let mut new = vec![0; 150_300];
    fastrand::Rng::with_seed(1).fill(&mut new);
    check("300 bytes inserted", &[&new[..70_001], &new[70_301..]].concat(), &new, 8000);
}

#[test]
#[ignore = "needs scripts/bench-patch"]
fn a_changed_line_of_the_thermometer_takes_at_most_10_kb() {
    let folder = std::env::var("FYBER_TEST_PACKAGES").expect("scripts/bench-patch runs this");
    let image = |name: &str| {
        let file = std::fs::read(format!("{folder}/{name}.fyu")).unwrap();
        Package::parse(&file).unwrap().image().to_vec()
    };
    for change in ["constant", "formula", "command"] {
        check(change, &image("original"), &image(change), 10_000);
    }
}
