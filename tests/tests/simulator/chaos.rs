//! Every fault at once, at random; then calm, in which everything must come right.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use fyber_gateway::{CommandState, RolloutOptions, UpdateState, testing};
use fyber_node::Pacing;
use fyber_node::update::Consent;

use crate::harness::{
    Build, CLASSES, Conduct, DAY, Device, EPOCH, HOUR, LinkModel, MINUTE, Profile, Retention,
    SECOND, World, config, settings,
};

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a whole number"))
}

fn seeds() -> Range<u64> {
    match number("FYBER_SIM_SEED") {
        Some(seed) => seed..seed + 1,
        None => {
            let first = number("FYBER_SIM_FIRST").unwrap_or(0);
            first..first + number("FYBER_SIM_SEEDS").unwrap_or(50)
        }
    }
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

fn any_profile(rng: &mut Rng, interval: u64, max_backoff: u64) -> Profile {
    let delay = pick(rng, [2, 50, 50, 300, 2 * SECOND, 14 * SECOND]);
    let gateways = pick(rng, [1, 1, 1, 2, 3]);
    let link = LinkModel {
        delay,
        jitter: pick(rng, [0, delay / 20, delay.min(SECOND)]),
        loss: pick(rng, [0.0, 0.02, 0.1, 0.3]),
        burst_loss: pick(rng, [0.0, 0.01]),
        duplication: pick(rng, [0.0, 0.1]),
        corruption: pick(rng, [0.0, 0.03]),
        limit_up: pick(rng, [1232, 1232, 1232, 576, 64]),
        limit_down: pick(rng, [1232, 1232, 1232, 200, 64]),
        nat_timeout: pick(rng, [u64::MAX, 2 * MINUTE]),
        dead_address: (gateways > 1).then(|| rng.u8(..gateways)),
        down_until: 0,
    };
    let pacing = Pacing { burst: rng.u8(1..9), interval: Duration::from_millis(rng.u64(10..500)) };
    let settings = settings(|settings| {
        settings.datagram_size = pick(rng, [1232, 1232, 512, 127, 64]);
        settings.pacing = pick(rng, [None, None, Some(pacing)]);
        settings.gateways = gateways;
        settings.max_backoff = Duration::from_millis(max_backoff);
    });
    Profile {
        class: pick(rng, CLASSES),
        settings,
        link,
        interval: Some(rng.u64(interval / 4..interval)),
        varied: true,
        durable_queue: rng.bool(),
        long_queue: false,
        sleeps: rng.bool(),
        deep_sleep: rng.u8(..5) == 0,
        retention: pick(
            rng,
            [Retention::None, Retention::Untimed, Retention::Timed, Retention::Noted],
        ),
        stuck_generator: rng.u8(..4) == 0,
        clock_at_boot: pick(rng, [0, (1 << 32) - 20 * SECOND]),
        firmware: rng.bool().then_some(Build::FACTORY),
    }
}

/// Limits the faults that a restore is not promised to survive without end.
#[derive(Default)]
struct Budget {
    node_rotations: u8,
    gateway_rotations: u8,
    /// The sequences so far, beyond the factory's.
    images: u64,
}

fn strike_device(world: &mut World, device: usize) {
    let name = world.devices[device].name.clone();
    match world.rng.u8(..14) {
        12 | 13 => {
            // In the middle of an exchange, as often as not.
            world.measure(device);
            let [awake, asleep] = [300, 5 * SECOND].map(|most| world.rng.u64(..most));
            world.run_for(awake);
            world.fall_asleep(device, asleep);
        }
        0 => world.reboot(device),
        1 | 2 => world.devices[device].flash.cut_power_after(world.rng.u64(..300)),
        3 => world.devices[device].rebind(),
        4 => {
            world.devices[device].profile.link.down_until = world.now + world.rng.u64(..3 * MINUTE)
        }
        5 => (0..world.rng.u8(..80)).for_each(|_| world.measure(device)),
        6 => {
            let class = pick(&mut world.rng, CLASSES);
            world.manage(|gateway| gateway.move_devices(&[name], class, false)).unwrap();
        }
        7..10 => {
            let size = pick(&mut world.rng, [1, 40, 512]);
            let lifetime = pick(&mut world.rng, [5 * SECOND, 2 * MINUTE, DAY]);
            world.command(device, size, lifetime);
        }
        _ => {
            world.measure(device);
            for _ in 0..world.rng.u8(..30) {
                world.attack();
                let pause = world.rng.u64(..200);
                world.run_for(pause);
            }
        }
    }
}

fn strike_gateway(world: &mut World, budget: &mut Budget) {
    let span = world.rng.u64(..2 * MINUTE);
    match world.rng.u8(..12) {
        0..3 => {
            // Between a commit and its acknowledgement, as often as not.
            let device = world.rng.usize(..world.devices.len());
            world.measure(device);
            let flight = world.devices[device].profile.link.delay + world.rng.u64(3..6);
            world.run_for(flight);
            world.restart_gateway();
        }
        3 => {
            world.crash_gateway();
            world.run_for(span);
            world.restart_gateway();
        }
        4 => {
            testing::fail_writes(&mut world.host.gateway, true).unwrap();
            world.run_for(span);
            testing::fail_writes(&mut world.host.gateway, false).unwrap();
        }
        5 | 6 => world.back_up(),
        7 => world.restore_gateway(),
        8 => {
            world.host.epoch =
                pick(&mut world.rng, [0, EPOCH - 40 * DAY as i64, EPOCH + 40 * DAY as i64]);
            let device = world.rng.usize(..world.devices.len());
            world.command(device, 1, DAY);
            world.ledger.excuse_lateness();
            world.run_for(span);
            world.host.epoch = EPOCH;
        }
        9 if budget.gateway_rotations < 3 => {
            budget.gateway_rotations += 1;
            world.add_gateway_key();
        }
        10 if budget.node_rotations < 2 => {
            budget.node_rotations += 1;
            let names: Vec<_> = world.devices.iter().map(|device| device.name.clone()).collect();
            world.manage(|gateway| gateway.rotate_node_keys(&names)).unwrap();
        }
        _ => retire_unused_keys(world),
    }
}

/// Steers one device's update. The gateway may well refuse, as when a restore has taken the rollout.
fn strike_update(world: &mut World, budget: &mut Budget) {
    let device = world.rng.usize(..world.devices.len());
    let (names, options) = ([world.devices[device].name.clone()], RolloutOptions::default());
    let version = Build::mended(budget.images + 1).version;
    match world.rng.u8(..12) {
        0..4 if budget.images < 20 => {
            use Conduct::{Approves, Crashes, Deaf, Dithers, Hangs};
            budget.images += 1;
            let build = pick(&mut world.rng, [Build::mended, Build::rewritten])(budget.images + 1);
            let conduct = pick(&mut world.rng, [Approves, Approves, Crashes, Deaf, Dithers, Hangs]);
            world.deploy(&Build { conduct, ..build }.signed());
        }
        4 => drop(world.manage(|gateway| gateway.pause_rollout(version))),
        5 => drop(world.manage(|gateway| gateway.resume_rollout(version, &options))),
        6 => drop(world.manage(|gateway| gateway.cancel_rollout(version))),
        7 => drop(world.manage(|gateway| gateway.retry_update(version, &names))),
        8 => drop(world.manage(|gateway| gateway.deploy(version, &names, 100, &options))),
        9 => {
            let consents = [Consent::Nothing, Consent::Download, Consent::Install];
            world.devices[device].consent = pick(&mut world.rng, consents);
        }
        _ => world.devices[device].flash.cut_power_after(world.rng.u64(..80_000)),
    }
}

/// Whatever state the faults have left, a good image must reach every device that has slots.
fn update_everything(world: &mut World) {
    let last = Build::mended(100);
    world.deploy(&last.signed());
    let is_behind = |device: &Device| device.running.is_some_and(|build| build != last);
    for _ in 0..24 {
        world.run_for(SECOND);
        (0..world.devices.len()).for_each(|device| world.measure(device));
        world.run_for(HOUR);
        world.settle_within(DAY);
        if !world.devices.iter().any(is_behind) {
            break;
        }
    }
    for update in world.host.gateway.updates(None).unwrap() {
        let device = world.devices.iter().find(|device| device.name == update.device).unwrap();
        let has_slots = device.running.is_some();
        let expected = if has_slots { UpdateState::Installed } else { UpdateState::Unsupported };
        assert!(update.state == expected && !is_behind(device), "{update:?}\n{device:?}");
    }
}

fn retire_unused_keys(world: &mut World) {
    for key in world.host.gateway.keys().unwrap() {
        if !key.current && key.devices == 0 {
            world.manage(|gateway| gateway.retire_key(key.id, false)).unwrap();
            world.reload_gateway();
        }
    }
}

/// Ends all faults, and checks that every device delivers, obeys and ends up on the right keys.
fn recover(world: &mut World) {
    assert!(world.host.is_up());
    for device in &mut world.devices {
        device.profile.link = device.profile.link.calm();
        device.profile.interval = None;
        device.consent = Consent::Install;
        device.flash.restore_power();
    }
    world.run_for(10 * SECOND);
    world.settle_within(DAY);
    world.audit();
    update_everything(world);

    // Key updates rest for six hours after a failure, and a key that the faults have left in doubt
    // may cost each suite one more.
    for _ in 0..4 {
        world.run_for(6 * HOUR);
        retire_unused_keys(world);
        if world.host.gateway.keys().unwrap().len() == 1 {
            break;
        }
        (0..world.devices.len()).for_each(|device| world.measure(device));
        world.settle_within(DAY);
    }
    let commands: Vec<_> =
        (0..world.devices.len()).map(|device| world.command(device, 300, 2 * DAY)).collect();
    world.run_for(SECOND);
    (0..world.devices.len()).for_each(|device| world.measure(device));
    world.settle_within(DAY);
    world.audit();

    let gateway = &world.host.gateway;
    for command in
        gateway.commands(None).unwrap().iter().filter(|command| commands.contains(&command.id))
    {
        assert_eq!(command.state, CommandState::Done, "{command:?}");
    }
    for key in gateway.keys().unwrap() {
        assert!(
            key.current || key.devices == 0,
            "left on an old key: {key:?} {:#?}",
            world.devices
        );
    }
    for device in gateway.devices().unwrap() {
        assert_eq!(
            device.suite,
            Some(gateway.config().classes[&device.class].suites[0]),
            "{device:?}"
        );
        assert_eq!(device.clone_warning, None, "{device:?}");
    }
}

fn short_run(seed: u64) -> World {
    let mut config = config(|class| {
        class.rekey_interval = Duration::from_secs(300);
        class.full_interval = Duration::from_secs(1500);
    });
    if seed.is_multiple_of(3) {
        (config.limits.cookie_threshold, config.limits.handshakes) = (2, 16);
    }
    let mut world = World::with_config(seed, config);
    for _ in 0..2 {
        let profile = any_profile(&mut world.rng, 3 * MINUTE, 2 * MINUTE);
        world.add(profile);
    }
    let mut budget = Budget::default();
    while world.now < 12 * MINUTE {
        if world.rng.u8(..4) == 0 {
            strike_gateway(&mut world, &mut budget);
        } else if world.rng.u8(..6) == 0 {
            strike_update(&mut world, &mut budget);
        } else {
            let device = world.rng.usize(..world.devices.len());
            strike_device(&mut world, device);
        }
        let longest = pick(&mut world.rng, [200, 5 * SECOND, MINUTE]);
        let pause = world.rng.u64(..longest);
        world.run_for(pause);
    }
    recover(&mut world);
    world
}

#[test]
fn short_runs() {
    let fails = |&seed: &u64| std::panic::catch_unwind(|| drop(short_run(seed))).is_err();
    let failed: Vec<_> = seeds().filter(fails).take(10).collect();
    assert!(failed.is_empty(), "replay one of {failed:?} with FYBER_SIM_SEED");
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |world: World| (world.now, world.stored(), world.devices[0].events.clone());
    assert_eq!(trace(short_run(7)), trace(short_run(7)));
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_nodes_for_forty_days() {
    let mut world = World::new(number("FYBER_SIM_SEED").unwrap_or(0));
    for _ in 0..1000 {
        let profile = any_profile(&mut world.rng, 8 * HOUR, HOUR);
        world.add(profile);
    }
    let mut budget = Budget::default();
    while world.now < 40 * DAY {
        let device = world.rng.usize(..world.devices.len());
        strike_device(&mut world, device);
        if world.rng.u16(..300) == 0 {
            strike_gateway(&mut world, &mut budget);
            strike_update(&mut world, &mut budget);
        }
        let pause = world.rng.u64(..6 * MINUTE);
        world.run_for(pause);
    }
    recover(&mut world);
    let connections: usize = world.devices.iter().map(|device| device.events.len()).sum();
    let (readings, commands) = (world.stored().len(), world.ledger.commands_run());
    println!("{readings} readings stored, {commands} commands run, {connections} node events");
}
