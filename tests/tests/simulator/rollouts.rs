//! Real nodes in a rollout. The gateway's own tests have each state against each command.

use fyber_gateway::UpdateState::{self, *};
use fyber_gateway::{Gateway, RolloutOptions, RolloutState};
use fyber_node::Event;
use fyber_node::update::{Consent, UpdateEvent};

use crate::harness::{
    Build, Conduct, HOUR, LinkModel, MINUTE, Profile, Retention, SECOND, World, settings,
};

/// Slow enough that an operator can step into a download.
fn profile() -> Profile {
    let link = LinkModel { delay: 500, ..LinkModel::default() };
    Profile { firmware: Some(Build::FACTORY), interval: Some(MINUTE), link, ..Profile::default() }
}

fn fleet(size: usize, profile: Profile) -> World {
    let mut world = World::new(1);
    (0..size).for_each(|_| _ = world.add(profile));
    world.settle();
    world
}

fn names(world: &World) -> Vec<String> {
    world.devices.iter().map(|device| device.name.clone()).collect()
}

/// To every device.
fn deploy(world: &mut World, build: Build, max_downloads: u32) {
    world.add_image(&build.signed());
    let (names, mut options) = (names(world), RolloutOptions::default());
    options.max_downloads = Some(max_downloads);
    world.manage(|gateway| gateway.deploy(build.version, &names, 100, &options)).unwrap();
}

fn count(world: &World, state: UpdateState) -> usize {
    world.host.gateway.updates(None).unwrap().iter().filter(|it| it.state == state).count()
}

fn reason(world: &mut World) -> String {
    world.manage(|gateway| gateway.updates(None)).unwrap().remove(0).reason.unwrap()
}

/// Runs a second at a time, with the operator's clock kept right.
#[track_caller]
fn run_until(world: &mut World, limit: u64, is_done: impl Fn(&World) -> bool) {
    let end = world.now + limit;
    while !is_done(world) {
        assert!(world.now < end, "{:#?}", world.host.gateway.updates(None));
        world.run_for(SECOND);
        world.manage(|_| ());
    }
}

#[track_caller]
fn finish(world: &mut World, build: Build) {
    run_until(world, 3 * HOUR, |world| count(world, Installed) == world.devices.len());
    assert!(world.devices.iter().all(|device| device.running == Some(build)));
    world.settle();
    world.audit();
}

/// One device that has fetched the signature and about half of `build`.
fn halfway(build: Build) -> World {
    let mut world = fleet(1, profile());
    let start = world.devices[0].bytes;
    deploy(&mut world, build, 1);
    world.run_until(HOUR, |world| world.devices[0].bytes > start + 12_000).unwrap();
    assert_eq!(count(&world, Downloading), 1);
    world
}

fn bytes_in(world: &mut World, work: impl FnOnce(&mut World)) -> u64 {
    let before = world.devices[0].bytes;
    work(world);
    world.devices[0].bytes - before
}

/// What is left of a download that goes on from [`halfway`], with the restart. All of it takes 20 KB.
const THE_REST: u64 = 13_000;
const A_FULL: u64 = 4000;

#[test]
fn a_fleet_on_bad_links_updates_under_its_cap() {
    let link = LinkModel { loss: 0.2, duplication: 0.1, jitter: 200, ..profile().link };
    let settings = settings(|settings| settings.datagram_size = 128);
    let (mut world, build) =
        (fleet(8, Profile { link, settings, ..profile() }), Build::rewritten(2));
    deploy(&mut world, build, 3);
    let most = std::cell::Cell::new(0);
    run_until(&mut world, 3 * HOUR, |world| {
        most.set(most.get().max(count(world, Downloading)));
        count(world, Installed) == 8
    });
    assert_eq!(most.get(), 3);
    finish(&mut world, build);
}

#[test]
fn a_download_goes_on_at_another_gateway() {
    let build = Build::rewritten(2);
    let mut world = halfway(build);
    // A new core on the same store knows as little as another gateway would.
    world.restart_gateway();
    assert!(bytes_in(&mut world, |world| finish(world, build)) < THE_REST);
}

#[test]
fn a_download_goes_on_after_a_restore_from_before_it_began() {
    let (mut world, build) = (fleet(1, profile()), Build::rewritten(2));
    deploy(&mut world, build, 1);
    world.back_up();
    let start = world.devices[0].bytes;
    world.run_until(HOUR, |world| world.devices[0].bytes > start + 12_000).unwrap();
    assert_eq!(count(&world, Downloading), 1);
    world.restore_gateway();
    assert!(bytes_in(&mut world, |world| finish(world, build)) < THE_REST + A_FULL);
}

#[test]
fn a_paused_or_cancelled_download_is_quiet_and_later_goes_on_from_where_it_was() {
    for is_cancelled in [false, true] {
        let build = Build::rewritten(2);
        let mut world = halfway(build);
        let stop = if is_cancelled { Gateway::cancel_rollout } else { Gateway::pause_rollout };
        world.manage(|gateway| stop(gateway, "2.0")).unwrap();
        world.run_for(3 * SECOND);
        // Ten readings and their acknowledgements.
        assert!(bytes_in(&mut world, |world| world.run_for(10 * MINUTE)) < 1500);
        world.reboot(0);
        world.settle();
        assert_eq!(world.devices[0].running, Some(Build::FACTORY));

        deploy(&mut world, build, 1);
        world.manage(|gateway| gateway.resume_rollout("2.0", &RolloutOptions::default())).unwrap();
        assert!(bytes_in(&mut world, |world| finish(world, build)) < THE_REST);
    }
}

#[test]
fn a_second_rollout_overtakes_a_download() {
    let mut world = halfway(Build::rewritten(2));
    deploy(&mut world, Build::rewritten(3), 1);
    run_until(&mut world, HOUR, |world| world.devices[0].running != Some(Build::FACTORY));
    assert_eq!(world.devices[0].running, Some(Build::rewritten(3)));
    finish(&mut world, Build::rewritten(3));
}

#[test]
fn a_second_rollout_waits_for_the_end_of_a_trial() {
    let mut world = fleet(1, profile());
    deploy(&mut world, Build { conduct: Conduct::Dithers, ..Build::mended(2) }, 1);
    run_until(&mut world, HOUR, |world| world.devices[0].is_on_trial());
    deploy(&mut world, Build::mended(3), 1);
    world.run_for(5 * MINUTE);
    assert_eq!(reason(&mut world), "other firmware is on trial");
    finish(&mut world, Build::mended(3));
}

#[test]
fn an_image_that_was_put_off_is_installed_only_while_its_rollout_runs() {
    let (mut world, build) = (fleet(1, profile()), Build::mended(2));
    for (consent, what) in [(Consent::Nothing, "the download"), (Consent::Download, "the restart")]
    {
        world.devices[0].consent = consent;
        deploy(&mut world, build, 1);
        world.run_for(5 * MINUTE);
        assert!(reason(&mut world).ends_with(&format!("has put off {what}")));
        assert!(bytes_in(&mut world, |world| world.run_for(10 * MINUTE)) < 1500);
    }
    world.manage(|gateway| gateway.cancel_rollout("2.0")).unwrap();
    world.devices[0].consent = Consent::Install;
    world.run_for(10 * MINUTE);
    assert_eq!(world.devices[0].running, Some(Build::FACTORY));
    deploy(&mut world, build, 1);
    finish(&mut world, build);
}

#[test]
fn a_bad_image_pauses_its_rollout_before_it_has_reached_the_fleet() {
    for (conduct, cause) in
        [(Conduct::Crashes, "3 failed or reverted"), (Conduct::Deaf, "fell silent")]
    {
        let mut world = fleet(12, profile());
        deploy(&mut world, Build { conduct, ..Build::mended(2) }, 1);
        let rollout = |world: &World| world.host.gateway.rollout("2.0").unwrap();
        run_until(&mut world, 3 * HOUR, |world| rollout(world).state == RolloutState::Paused);
        assert!(rollout(&world).reason.unwrap().contains(cause), "{:?}", rollout(&world));
        run_until(&mut world, 6 * HOUR, |world| count(world, Installing) == 0);
        world.run_for(HOUR);
        // One more may take the place of the third, just as that falls silent.
        let on_trial = |event| event == Event::Update(UpdateEvent::OnTrial);
        let tried = world.devices.iter().filter(|device| device.count(on_trial) > 0).count();
        assert!(tried <= 4, "{tried} have run it: {:?}", rollout(&world));
        assert!(world.devices.iter().all(|device| device.running == Some(Build::FACTORY)));

        deploy(&mut world, Build::mended(3), 100);
        finish(&mut world, Build::mended(3));
    }
}

#[test]
fn a_reverted_device_rests_until_a_retry() {
    let mut world = fleet(1, profile());
    deploy(&mut world, Build { conduct: Conduct::Rejects, ..Build::mended(2) }, 1);
    for _ in 0..2 {
        run_until(&mut world, HOUR, |world| count(world, Reverted) == 1);
        assert_eq!(reason(&mut world), "the application rejected the new firmware");
        world.settle();
        assert!(bytes_in(&mut world, |world| world.run_for(10 * MINUTE)) < 1500);
        let names = names(&world);
        assert_eq!(world.manage(|gateway| gateway.retry_update("2.0", &names)).unwrap(), 1);
        run_until(&mut world, HOUR, |world| count(world, Installing) == 1);
    }
}

#[test]
fn sleepers_update_one_after_another_and_old_firmware_is_unsupported() {
    let sleeper =
        Profile { interval: Some(10 * MINUTE), sleeps: true, deep_sleep: true, ..profile() };
    let mut world = World::new(1);
    for retention in [Retention::None, Retention::Untimed, Retention::Timed] {
        world.add(Profile { retention, durable_queue: true, ..sleeper });
    }
    world.add(Profile { firmware: None, ..sleeper });
    world.settle();
    deploy(&mut world, Build::rewritten(2), 1);
    run_until(&mut world, 2 * HOUR, |world| count(world, Installed) == 3);
    assert_eq!(count(&world, Unsupported), 1);
    world.settle();
    world.audit();
}
