//! A token that is limited to a tag.

use serde_json::{Value as Json, json};

use super::super::routes;
use super::{COLD_ROOM, Site, column, concrete, package};
use crate::{DEFAULT_COMMAND_EXPIRY, NewDevice, Package, RolloutState, Scope, Target, Value};

const OTHER: &str = "Kühlraum #3";

/// The pump has the token's tag, and is in a batch and in the rollout "1" with others.
fn site() -> (Site, String) {
    let mut site = Site::new();
    site.roll_out("1");
    site.gateway.tag(&["pump"], &["site=02".parse().unwrap()], &[]).unwrap();
    site.gateway.send_batch(&["pump", OTHER], b"stop", DEFAULT_COMMAND_EXPIRY, None).unwrap();
    site.gateway.set_setting(&Target::All, "k", &Value::Integer(1)).unwrap();
    let token = site.named("site", Some("site=02"), Scope::ALL);
    (site, token)
}

#[test]
fn no_answer_depends_on_the_other_devices() {
    let (mut site, token) = site();
    let admin = site.named("admin", None, &[]);
    let read_all = |site: &Site| {
        // This also renews the copy of the fleet.
        site.call_as(&admin, "DELETE setting-rules/none?all=true", "");
        let reads = routes::api().into_iter().filter(|route| route.method == "GET");
        let answer = |path: String| (site.ask(&format!("GET {path}"), &[&token], "").body, path);
        Vec::from_iter(reads.map(|route| answer(concrete(route.path))))
    };
    let before = read_all(&site);
    assert!(before.iter().all(|(body, _)| !body.contains("hlraum") && !body.contains("spare")));
    assert_eq!(before.iter().filter(|(body, _)| body.contains("\"pump\"")).count(), 9);

    let gateway = &mut site.gateway;
    gateway.enrol(&["new", "newer"].map(NewDevice::new)).unwrap();
    gateway.tag(&["new", OTHER], &["site=03".parse().unwrap()], &[]).unwrap();
    for target in [Target::Device("new".into()), Target::Tag("site=03".parse().unwrap())] {
        gateway.set_setting(&target, "k", &Value::Integer(2)).unwrap();
    }
    gateway.cancel_command(2).unwrap();
    gateway.send_command("new", b"x", DEFAULT_COMMAND_EXPIRY).unwrap();
    // Two, so that the counts change although one is erased.
    gateway.deploy("1", &["new", "newer"], 100, &Default::default()).unwrap();
    gateway.suspend(&[OTHER]).unwrap();
    gateway.erase(&["spare"]).unwrap();
    site.store(COLD_ROOM, 2000, [("door", Value::Boolean(false), None)]);
    for (before, after) in before.iter().zip(read_all(&site)) {
        assert_eq!(*before, after);
    }
}

#[test]
fn another_device_is_refused_exactly_as_one_that_does_not_exist() {
    let (mut site, token) = site();
    site.gateway.add_image(&Package::parse(&package("2", "other", 2, b"two")).unwrap()).unwrap();
    site.gateway.deploy("2", &["spare"], 100, &Default::default()).unwrap();
    site.gateway.send_batch(&["spare"], b"x", DEFAULT_COMMAND_EXPIRY, None).unwrap();
    let refusal = |request: &str, body: &Json, name: &str| {
        let reply =
            site.call_as(&token, &request.replace('@', name), &body.to_string().replace('@', name));
        assert!(reply.status >= 400, "{request}: {}", reply.body);
        (reply.status, reply.body.replace(name, "@"))
    };
    let named = json!({ "names": ["pump", "@"] });
    let mut requests = vec![
        ("PATCH devices/pump".into(), json!({ "name": "@" })),
        ("POST commands".into(), json!({ "device": "@", "command": "x" })),
        ("POST batches".into(), json!({ "devices": named, "command": "x" })),
        ("POST fleet/tag".into(), json!({ "devices": named, "set": { "a": "b" } })),
        ("POST fleet/move".into(), json!({ "devices": named, "class": "high" })),
        ("PUT setting-rules/k?device=@".into(), json!({ "value": 1 })),
    ];
    let selecting = [
        "fleet/suspend",
        "fleet/resume",
        "fleet/rotate-key",
        "fleet/erase",
        "rollouts/1/deploy",
        "rollouts/1/retry",
    ];
    requests.extend(selecting.map(|path| (format!("POST {path}"), json!({ "devices": named }))));
    let lists = ["readings", "commands", "events", "settings", "updates"];
    requests.extend(lists.map(|list| (format!("GET {list}?device=@"), Json::Null)));
    let single = [
        "GET devices/@",
        "GET devices/@/series",
        "POST devices/@/revoke",
        "DELETE setting-rules/k?device=@",
    ];
    requests.extend(single.map(|request| (request.into(), Json::Null)));
    for (request, body) in &requests {
        for other in ["spare", "stolen"] {
            assert_eq!(
                refusal(request, body, other),
                refusal(request, body, "nobody"),
                "{request}"
            );
        }
    }
    for (request, other) in [
        ("GET commands/@", "2"),
        ("DELETE commands/@", "2"),
        ("GET batches/@", "3"),
        ("DELETE batches/@", "3"),
        ("GET rollouts/@", "2"),
        ("GET updates?version=@", "2"),
    ] {
        assert_eq!(
            refusal(request, &Json::Null, other),
            refusal(request, &Json::Null, "9"),
            "{request}"
        );
    }
}

#[test]
fn it_changes_only_its_own_devices_and_cannot_widen_itself() {
    let (mut site, token) = site();
    let manifest = site.manifest("new", &["site=02"]);
    site.named("other", Some("owner=b"), &[]);
    let acme = Target::Tag("customer=acme".parse().unwrap());
    site.gateway.set_setting(&acme, "k", &Value::Integer(3)).unwrap();
    let harmless = r#"{"devices": {"all": true}, "set": {"own": "b"}}"#;
    assert_eq!(site.call_as(&token, "POST fleet/tag", harmless).status, 200);
    for (request, body) in [
        ("POST fleet/tag", r#"{"devices": {"all": true}, "set": {"customer": "acme"}}"#),
        ("POST fleet/tag", r#"{"devices": {"all": true}, "set": {"owner": "b"}}"#),
        ("POST fleet/tag", r#"{"devices": {"all": true}, "set": {" site": "03"}}"#),
        ("POST fleet/tag", r#"{"devices": {"all": true}, "unset": ["site"]}"#),
        ("PUT setting-rules/k?all=true", r#"{"value": 2}"#),
        ("PUT setting-rules/k?tag=kind=pump", r#"{"value": 2}"#),
        ("DELETE setting-rules/k?all=true", ""),
        ("POST rollouts/1/deploy", r#"{"devices": {"all": true}, "options": {"pause_after": 9}}"#),
        ("POST rollouts/1/cancel", ""),
        ("POST manifests", &manifest),
    ] {
        site.call_as(&token, request, body).assert_problem(403, "forbidden");
    }
    site.ask("GET /metrics", &[&token], "").assert_problem(403, "forbidden");

    let all = r#"{"devices": {"all": true}}"#;
    assert_eq!(
        site.call_as(&token, "PUT setting-rules/k?tag=site=02", r#"{"value": 2}"#).status,
        200
    );
    assert_eq!(site.call_as(&token, "DELETE batches/1", "").json()["devices"], 1);
    assert_eq!(
        column(&site.get("/api/v1/commands")["commands"], "state"),
        json!(["cancelled", "waiting"])
    );
    site.gateway.cancel_rollout("1").unwrap();
    site.call_as(&token, "POST rollouts/1/deploy", all);
    assert_eq!(site.gateway.rollout("1").unwrap().state, RolloutState::Cancelled);
    assert_eq!(site.call_as(&token, "POST fleet/erase", all).json()["erased"], 1);
    assert_eq!(site.gateway.devices().unwrap().len(), 3);
}
