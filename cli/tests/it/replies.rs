//! `fyber node --replies`.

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
    for text in ["open", "close", "jam"] {
        site.run(&format!("send a {text}"));
    }
    let open = printed(&node, 0);
    node.write(&counting(0..2));
    eventually(|| (site.values("a") == [0, 1]).then_some(()));
    assert_eq!(site.column("command list", "state"), ["sent", "waiting", "waiting"]);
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
        (json!("failed"), json!("the program gave no reply within 0.2 s"))
    );
    node.succeeds();

    site.node("a --replies", "{\"reply\":1,\"okay\":true}\n").fails("unknown field `okay`");
    site.node("a", "{\"reply\":1,\"ok\":true}\n").fails("needs --replies");
}
