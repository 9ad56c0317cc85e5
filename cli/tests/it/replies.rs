//! `fyber node --replies`.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::site::{Process, Site, counting, eventually, objects};

#[track_caller]
fn printed(node: &Process, index: usize) -> Value {
    eventually(|| objects(&node.stdout()).into_iter().nth(index))
}

fn reply(node: &mut Process, to: &Value, ok: bool, result: &str) {
    node.write(&format!("{}\n", json!({ "reply": to["id"], "ok": ok, "result": result })));
}

#[track_caller]
fn outcome(site: &Site, index: usize) -> (Value, Value) {
    let command = eventually(|| {
        Some(site.list("command list").remove(index)).filter(|it| !it["finished"].is_null())
    });
    (command["state"].clone(), command["result"].clone())
}

#[test]
fn a_command_ends_as_its_program_says_and_readings_flow_meanwhile() {
    let mut site = Site::with(&["a"]);
    let _server = site.serve();
    let mut node = site.node("a --replies", "");
    for text in ["open", "close", "jam", "later"] {
        site.run(&format!("send a {text}"));
    }
    let open = printed(&node, 0);
    node.write(&counting(0..2));
    eventually(|| (site.values("a") == [0, 1]).then_some(()));
    assert_eq!(site.column("command list", "state"), ["sent", "waiting", "waiting", "waiting"]);
    reply(&mut node, &json!({ "id": 99 }), true, "");
    reply(&mut node, &open, true, "opened");
    let close = printed(&node, 1);
    reply(&mut node, &close, false, "stuck");
    assert_eq!(printed(&node, 2)["command"], "jam");
    assert!(node.stderr().contains("nothing waits for the reply 99"));
    node.succeeds();

    assert_eq!(outcome(&site, 0), (json!("done"), json!("opened")));
    assert_eq!(outcome(&site, 1), (json!("failed"), json!("stuck")));
    assert_eq!(outcome(&site, 2).1, "the program ended without a reply, so it may have run");
    assert_eq!(site.column("command list", "state")[2..], ["unknown", "waiting"]);
}

#[test]
fn a_setting_is_accepted_rejected_or_left_for_the_next_run() {
    let mut site = Site::with(&["a"]);
    let _server = site.serve();
    for key in ["a", "b", "c"] {
        site.run(&format!("setting set {key} 1 --all"));
    }
    let mut node = site.node("a --replies", "");
    for (index, ok) in [true, false].into_iter().enumerate() {
        let setting = printed(&node, index);
        reply(&mut node, &setting, ok, "too low");
    }
    assert_eq!(printed(&node, 2)["setting"], "c");
    node.succeeds();
    assert_eq!(site.column("setting list", "state"), ["applied", "rejected", "pending"]);
    assert_eq!(site.column("setting list --state rejected", "reason"), ["too low"]);
    site.node("a --replies", "").succeeds();
    assert_eq!(site.column("setting list", "state"), ["applied", "rejected", "pending"]);
    assert_eq!(site.node("a", "").succeeds().lines().count(), 2);
}

#[test]
fn a_program_that_does_not_reply_blocks_nothing_for_good() {
    let mut site = Site::with(&["a"]);
    let _server = site.serve();
    let node = site.node("a --replies --reply-timeout 0.2", "");
    site.run("send a open");
    assert_eq!(
        outcome(&site, 0),
        (json!("unknown"), json!("the program gave no reply within 0.2 s"))
    );
    site.run("setting set k 1 --all");
    eventually(|| node.stderr().contains("settings wait for its next run").then_some(()));
    node.succeeds();
    assert_eq!(site.column("setting list", "state"), ["pending"]);

    site.node("a --replies", "{\"reply\":1,\"okay\":true}\n").fails("unknown field `okay`");
    site.node("a", "{\"reply\":1,\"ok\":true}\n").fails("needs --replies");
}

#[test]
fn a_reply_that_waits_behind_readings_is_not_late() {
    let mut site = Site::with(&["a"]);
    let server = site.serve();
    let mut node = site.node("a --replies --reply-timeout 3", "");
    site.run("send a open");
    let open = printed(&node, 0);
    server.signal(Signal::STOP);
    // More than the queue takes, and less than it and the pipe do.
    let long = format!("{}\n", json!({ "name": "n", "value": "x".repeat(200) }));
    node.write(&long.repeat(550));
    reply(&mut node, &open, true, "opened");
    std::thread::sleep(Duration::from_secs(4));
    server.signal(Signal::CONT);
    assert_eq!(outcome(&site, 0), (json!("done"), json!("opened")));
}

#[test]
fn a_command_may_be_a_negative_number_or_follow_an_option() {
    let site = Site::with(&["a"]);
    for arguments in ["a -5", "a --expires 60 x", "-- a -x", "--all -6"] {
        site.run(&format!("send {arguments}"));
    }
    assert_eq!(site.column("command list", "command"), ["-5", "x", "-x", "-6"]);
}
