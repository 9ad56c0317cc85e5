//! Firmware is updated, and may be reverted, so each build must run on the other's flash.

use serde_json::json;

use super::link::{HOUR, Peers, RESERVE, STANDARD};
use super::peer::Build::{self, Released, Today};

#[test]
#[ignore = "needs scripts/check-compatibility"]
fn todays_node_runs_on_released_flash() {
    takes_over(Released, Today);
    takes_over_at_any_step(Released, Today);
}

#[test]
#[ignore = "needs scripts/check-compatibility"]
fn a_released_node_runs_on_todays_flash() {
    takes_over(Today, Released);
    takes_over_at_any_step(Today, Released);
}

#[test]
#[ignore = "needs scripts/check-compatibility"]
fn a_released_gateway_ends_a_trial_and_a_released_node_ignores_its_verdict() {
    let link = &mut Peers::new(Today, Released, "standard", 1232);
    link.deliver();
    link.begin_trial();
    link.node.tell("approve");
    // Firmware on trial is never settled, and this has no reading to send.
    link.converse();
    assert_eq!(link.state["settled"], true);

    link.begin_trial();
    let before = link.node.tell("read flash");
    link.node.tell("reject");
    assert_ne!(link.node.tell("read flash"), before);
    link.install(Released);
    assert_eq!(link.deliver(), [format!("Resume {STANDARD}")]);
}

/// Leaves something in every item of the flash. A service that stores a new item belongs here.
fn start_everything(link: &mut Peers) {
    link.gateway.ask("command", json!({ "text": "run once" }));
    link.gateway.tell("add key");
    link.gateway.tell("rotate node keys");
    link.measure_everything();
}

fn takes_over(writer: Build, reader: Build) {
    let link = &mut Peers::new(writer, Today, "standard", 1232);
    link.deliver();
    start_everything(link);
    link.deliver();
    link.gateway.tell("retire key");
    // Enough to go round the queue's pages, and then a backlog that spans several.
    for round in 0..3 {
        link.deliver();
        (0..200).for_each(|_| link.measure());
        assert!(link.round(), "round {round} sends nothing");
    }
    // The gateway has stored some of these, but its ack is lost.
    link.measure_everything();
    // An age cannot outlive the clock that it was measured by.
    link.submit(json!({ "name": "aged", "value": 21.5, "age": 0 }));
    link.taken.last_mut().unwrap()[3].take();

    link.install(reader);
    assert_eq!(link.deliver(), [format!("Resume {STANDARD}")], "the ticket is not used");
    // Only the keys in flash can make these, since the credential's are gone from the gateway.
    link.wait(31 * 24 * HOUR);
    assert_eq!(link.deliver(), [format!("Full {STANDARD}")]);
    link.gateway.ask("move", json!({ "class": "nist" }));
    assert_eq!(link.deliver().last(), Some(&format!("Full {RESERVE}")));
    assert_eq!([link.keys(STANDARD), link.keys(RESERVE)], [(2, 1); 2]);

    link.measure_everything();
    link.install(writer);
    assert_eq!(link.deliver(), [format!("Resume {RESERVE}")]);
    assert_eq!(link.ran, ["run once"]);
}

/// The firmware changes in the middle of a command, a key update or a run of readings.
fn takes_over_at_any_step(writer: Build, reader: Build) {
    for steps in 0.. {
        println!("{reader:?} takes over from {writer:?} after {steps} steps");
        let link = &mut Peers::new(writer, Today, "standard", 1232);
        link.deliver();
        start_everything(link);
        let is_cut_short = (0..steps / 2).all(|_| link.round());
        if steps % 2 == 1 {
            // The node has acted, and the gateway never hears of it.
            link.step_node();
        }
        link.install(reader);
        link.deliver();
        assert_eq!(link.ran, ["run once"], "the command does not run exactly once");
        assert_eq!(link.gateway.tell("show")["commands"][0]["state"], "done");
        for (gateway_key, generation) in [link.keys(STANDARD), link.keys(RESERVE)] {
            assert!(gateway_key == 2 && generation > 0, "the keys are not replaced");
        }
        if !is_cut_short {
            return assert!(steps > 20, "there was too little to interrupt");
        }
    }
}
