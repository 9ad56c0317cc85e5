//! Tags, settings, events, tokens and a device's life.

use serde_json::{Value, json};

use crate::site::{Site, counting, eventually, objects, test_database};

const ROSTER: &str = "Name;Site;Classroom\r\na;02;x\r\nb;02;\r\nc;2;x\r\n";

fn imported() -> Site {
    let site = Site::with(&[]);
    site.write("roster.csv", ROSTER);
    site.run("device import roster.csv --out . --tag-column site --tag-column classroom");
    site
}

#[test]
fn a_column_becomes_tags_at_import_and_through_a_factory() {
    let site = imported();
    let expected = [
        json!({ "site": "02", "classroom": "x" }),
        json!({ "site": "02" }),
        json!({ "site": "2", "classroom": "x" }),
    ];
    assert_eq!(site.column("device list", "tags"), expected);
    site.start("device import roster.csv --out . --class standard --tag-column floor")
        .fails("no column is named \"floor\"");
    site.write("roster.csv", "name,site\nb,03\n");
    site.run("device import roster.csv --out . --tag-column site");
    assert_eq!(site.column("device list --tag site=03", "name"), ["b"]);

    site.write("batch.csv", "name,site\nd,007\n");
    site.run("key export --out keys.json");
    site.run("credential make batch.csv --keys keys.json --out made --manifest m.jsonl --tag-column site");
    site.run("device import-manifest m.jsonl");
    assert_eq!(site.object("device show d")["tags"], json!({ "site": "007" }));

    site.run("device rename b kitchen");
    site.run("device rename d cellar");
    for import in ["import roster.csv --out .", "import-manifest m.jsonl"] {
        assert_eq!(site.object(&format!("device {import}"))["added"], 0);
    }
}

#[test]
fn tags_select_devices_wherever_devices_are_selected() {
    let mut site = imported();
    let _server = site.serve();
    for node in ["a", "c"] {
        site.node(node, &counting(0..1)).succeeds();
    }
    assert_eq!(site.column("readings --tag site=02", "device"), ["a"]);
    assert_eq!(
        site.object("device tag --tag site=02 --tag classroom=x --set ring=beta")["changed"],
        1
    );
    assert_eq!(
        site.object("device move --tag site=02 --from-class standard --class nist")["moved"],
        2
    );
    assert_eq!(site.object("device rotate-key --tag ring=beta")["rotating"], 1);
    assert_eq!(
        site.column("events --tag ring=beta --kind moved,first_seen", "kind"),
        ["first_seen", "moved"]
    );
    site.start("device suspend --tag site=3").fails("no device matches");
    site.start("device suspend a --tag site=2").fails("cannot be used with");
    site.start("device tag a").fails("--set");
    site.start("send stop").fails("required");

    let batch = site.object("send --tag site=02 stop");
    assert_eq!((&batch["devices"], &batch["states"]["waiting"]), (&json!(2), &json!(2)));
    site.node("a", "").succeeds();
    assert_eq!(
        site.run("command batch 1 --cancel"),
        "Batch 1, for 2 devices: 1 done, 1 cancelled.\n"
    );
    site.start("send --tag site=02 stop --wait 0.2").fails("not done on 2 devices");
    let _nodes = ["a", "b"].map(|name| site.node(name, ""));
    assert_eq!(site.object("send --tag site=02 start --wait 80")["states"]["done"], 2);
}

#[test]
fn a_node_prints_its_settings_at_each_start_and_when_they_change() {
    let mut site = imported();
    let _server = site.serve();
    site.run("setting set interval 60 --all");
    site.run("setting set mode 007 --tag site=02");
    site.run("setting set offset -0.5 --device a");
    let expected = [("interval", json!(60)), ("mode", json!("007")), ("offset", json!(-0.5))];
    let expected = expected.map(|(key, value)| json!({ "setting": key, "value": value }));
    assert_eq!(objects(&site.node("a", "").succeeds()), expected);
    assert_eq!(
        site.column("setting list --tag site=02 --key mode", "state"),
        ["applied", "pending"]
    );

    let node = site.node("a", "");
    let lines = |count| eventually(|| Some(objects(&node.stdout())).filter(|it| it.len() == count));
    assert_eq!(lines(3), expected);
    site.run("device tag a --unset site");
    assert_eq!(lines(4)[3], json!({ "setting": "mode", "value": null }));
    assert_eq!(site.object("setting unset interval --device a")["removed"], false);
    site.start("setting set k 1").fails("--all");
}

#[test]
fn events_can_be_followed_and_say_who_made_each_change() {
    let mut site = Site::with(&["a"]);
    let _server = site.serve();
    let follower = site.start("events --follow --after 1 --json");
    site.node("a --interval 1", &counting(0..1)).succeeds();
    let kinds = || Vec::from_iter(objects(&follower.stdout()).iter().map(|it| it["kind"].clone()));
    eventually(|| (kinds() == ["first_seen", "overdue"]).then_some(()));
    site.node("a --interval 3600", &counting(0..1)).succeeds();
    eventually(|| (kinds().last() == Some(&json!("back"))).then_some(()));

    site.start_with("device rename a b", |it| it.env("SUDO_USER", "operator")).succeeds();
    let event = site.object("events --device b --last 1");
    assert_eq!(
        (&event["actor"], &event["data"]),
        (&json!("user:operator"), &json!({ "from": "a", "to": "b" }))
    );
    site.start("events --kind overdew").fails("expected one of");
}

#[test]
fn a_suspended_node_delivers_what_it_kept() {
    let mut site = Site::with(&["a"]);
    let server = site.serve();
    site.run("device suspend a");
    assert_eq!(site.column("device list --suspended", "suspended"), [true]);
    let node = site.node("a", &counting(0..3));
    eventually(|| server.stderr().contains("is suspended").then_some(()));
    site.run("device resume --all");
    node.succeeds();
    assert_eq!(site.values("a"), [0, 1, 2]);
}

#[test]
fn an_erasure_leaves_no_trace_in_the_files_of_a_running_gateway() {
    let mut site = Site::with(&["keeper", "witness-device --tag room=witness-tag"]);
    let server = site.serve();
    site.run("setting set k witness-setting --device witness-device");
    site.run("send witness-device witness-command");
    let reading =
        |n| format!("{}\n", json!({ "name": "witness-sensor", "value": format!("witness-{n}") }));
    let nodes = [
        site.node(
            "witness-device --firmware witness-firmware",
            &String::from_iter((0..3000).map(reading)),
        ),
        site.node("keeper", &counting(0..3000)),
    ];
    nodes.into_iter().for_each(|node| drop(node.succeeds()));
    let has_traces = || {
        let files = std::fs::read_dir(site.path("fyber-data")).unwrap();
        let mut contents =
            files.map(|file| std::fs::read(file.unwrap().path()).unwrap_or_default());
        contents.any(|bytes| memchr::memmem::find(&bytes, b"witness").is_some())
    };
    assert_eq!(has_traces(), test_database().is_none());

    site.start("device erase witness-device").fails("--yes");
    let erased = site.object("device erase --tag room=witness-tag --yes");
    assert_eq!(
        erased,
        json!({ "erased": 1, "readings": 3000, "rewritten": test_database().is_none() })
    );
    assert!(!has_traces());
    site.node("witness-device --timeout 1", &counting(0..1)).fails("gave up");
    site.node("keeper", &counting(0..1)).succeeds();
    assert_eq!(site.object("check")["readings"], 3001);
    assert!(!server.stderr().contains("ERROR"));
}

#[test]
fn a_token_is_shown_once() {
    let site = Site::with(&[]);
    let token = site.run("token add site --tag site=02 --allow erase,deploy");
    assert!(token.starts_with("fyber_") && token.trim().len() == 70);
    assert!(site.object("token add viewer --read-only")["token"].is_string());
    site.start("token add viewer").fails("already");
    site.start("token add x --allow all").fails("enrol, erase, deploy");
    site.run("token revoke viewer");
    site.start("token revoke viewer").fails("no token");
    let listed = site.object("token list");
    assert_eq!((&listed["scopes"], &listed["token"]), (&json!(["erase", "deploy"]), &Value::Null));
}
