//! Real nodes whose devices are renamed, suspended or erased.

use fyber_gateway::{EventKind, EventQuery};

use crate::harness::{HOUR, MINUTE, Profile, SECOND, World};

const NAME: [&str; 1] = ["device-0"];

fn stored(world: &World) -> u64 {
    world.host.gateway.status().unwrap().readings
}

#[test]
fn a_suspended_node_keeps_its_readings_and_delivers_them_once_it_is_resumed() {
    let mut world = World::connected(Profile::default());
    world.deliver(0);
    world.manage(|it| it.suspend(&NAME)).unwrap();
    let command = world.command(0, 8, 24 * HOUR);
    world.run_for(SECOND);
    (0..20).for_each(|_| world.measure(0));
    world.run_for(3 * HOUR);
    assert_eq!((stored(&world), world.devices[0].queued()), (1, 20));
    assert!(world.host.gateway.command(command).unwrap().state.is_pending());

    world.manage(|it| it.resume(&NAME)).unwrap();
    world.settle();
    assert_eq!(stored(&world), 21);
    assert!(!world.host.gateway.command(command).unwrap().state.is_pending());
    world.audit();
}

#[test]
fn a_renamed_node_goes_on_in_its_session() {
    let mut world = World::connected(Profile::default());
    world.manage(|it| it.rename(NAME[0], "pump")).unwrap();
    world.devices[0].name = "pump".into();
    world.run_for(SECOND);
    world.record();
    world.deliver(0);
    assert_eq!(world.recorded().len(), 2);
    world.audit();
}

#[test]
fn an_erased_node_is_locked_out_whatever_it_was_doing() {
    for delay in (0..400).step_by(25) {
        let mut world = World::connected(Profile::default());
        world.measure(0);
        world.run_for(delay);
        world.manage(|it| it.erase(&NAME)).unwrap();
        world.run_for(SECOND);
        assert_eq!(world.host.stats().sessions, 0);
        world.measure(0);
        world.run_for(MINUTE);
        assert!(stored(&world) == 0 && world.devices[0].queued() > 0);
    }
}

#[test]
fn routine_resumes_wipe_no_history() {
    let mut world = World::connected(Profile::default());
    for _ in 0..60 {
        world.reboot(0);
        world.settle();
    }
    let history = world.host.gateway.device(NAME[0]).unwrap().history;
    assert_eq!((history.len(), &*history[0].kind), (51, "enrolled"));
    let events = world.host.gateway.events(&EventQuery::default()).unwrap().events;
    assert!(events.iter().map(|it| it.kind).eq([EventKind::Enrolled, EventKind::FirstSeen]));
}
