//! Managing devices through the API.

use serde_json::json;

use super::{Site, column};
use crate::Scope;

#[test]
fn a_change_shows_at_once_in_the_lists() {
    let mut site = Site::new();
    let token = site.named("ci", None, Scope::ALL);
    let post = |path: &str, body: serde_json::Value| {
        site.call_as(&token, &format!("POST {path}"), &body.to_string())
    };
    let names =
        |query: &str| column(&site.get(&format!("/api/v1/devices?{query}"))["devices"], "name");
    assert_eq!(names("tag=site=02"), json!([]));
    post(
        "fleet/tag",
        json!({ "devices": { "names": ["pump", "spare"] }, "set": { "site": "02" } }),
    );
    post("fleet/tag", json!({ "devices": { "class": "nist" }, "set": { "kind": "a b" } }));
    assert_eq!(names("tag=site=02"), json!(["pump", "spare"]));
    assert_eq!(names("tag=site%3D02&tag=kind=a+b"), json!(["pump"]));
    assert_eq!(site.get("/api/v1/readings?tag=site=02")["readings"].as_array().unwrap().len(), 11);

    let selection = json!({ "class": "constrained", "tags": { "site": "02" } });
    assert_eq!(
        post("fleet/suspend", json!({ "devices": selection })).json(),
        json!({ "devices": 1 })
    );
    assert_eq!(names("health=suspended"), json!(["spare"]));
    site.call_as(&token, "PATCH devices/spare", r#"{"name": "pump"}"#)
        .assert_problem(409, "name_taken");
    post("fleet/move", json!({ "devices": { "all": true }, "class": "none" }))
        .assert_problem(400, "invalid");
    post("fleet/erase", json!({ "devices": { "tags": { "site": "2" } } }))
        .assert_problem(404, "no_match");
    for vague in [
        json!({}),
        json!({ "names": [] }),
        json!({ "tags": {} }),
        json!({ "names": ["pump"], "all": true }),
    ] {
        post("fleet/erase", json!({ "devices": vague })).assert_problem(400, "invalid");
    }
    let kinds = column(
        &site.get("/api/v1/events?device=spare&kind=tagged&kind=suspended")["events"],
        "kind",
    );
    assert_eq!(kinds, json!(["tagged", "suspended"]));
}

#[test]
fn a_command_with_a_key_is_queued_once() {
    let site = Site::new();
    let send = |header: &str, rest: &str| {
        let headers = [&site.bearer("http.token"), "Content-Type: application/json", header];
        site.ask("POST /api/v1/commands", &headers, &format!(r#"{{"device": "pump", {rest}}}"#))
    };
    let (plain, with_key) = ("Accept: */*", r#""command": "stop", "idempotency_key": "k""#);
    let replies = [
        send(plain, with_key),
        send(plain, with_key),
        send("Idempotency-Key: k", r#""command": "stop""#),
    ];
    assert!(replies.iter().all(|reply| reply.status == 201 && reply.json()["id"] == 1));
    send("Idempotency-Key: k", r#""command": "start""#).assert_problem(400, "invalid");
    send("Idempotency-Key: other", with_key).assert_problem(400, "invalid");
    assert_eq!(site.gateway.commands(None).unwrap().len(), 1);
}

#[test]
fn only_a_manifest_enrols_and_never_an_erased_credential() {
    let mut site = Site::new();
    let token = site.named("factory", None, Scope::ALL);
    let (manifest, other_board) = (site.manifest("new", &["site=02"]), site.manifest("new", &[]));
    let enrol =
        |query: &str, body: &str| site.call_as(&token, &format!("POST manifests{query}"), body);
    let damaged = enrol("", &(manifest.clone() + "{}\n"));
    assert!(
        damaged.status == 400 && damaged.body.contains("the manifest, line 2"),
        "{}",
        damaged.body
    );
    assert_eq!(enrol("", &manifest).json(), json!({ "added": 1, "already_enrolled": 0 }));
    assert_eq!(enrol("", &other_board).status, 400);
    assert_eq!(enrol("?replace=true", &other_board).json()["added"], 1);
    assert_eq!(site.get("/api/v1/devices/new")["tags"], json!({ "site": "02" }));

    site.call_as(&token, "POST fleet/erase", r#"{"devices": {"names": ["new"]}}"#);
    assert_eq!([&manifest, &other_board].map(|it| enrol("", it).json()["added"].clone()), [0, 0]);
}

#[test]
fn a_setting_keeps_its_type() {
    let mut site = Site::new();
    let token = site.named("ci", None, &[]);
    let put = |query: &str, value: &str| {
        site.call_as(
            &token,
            &format!("PUT setting-rules/k?{query}"),
            &format!(r#"{{"value": {value}}}"#),
        )
    };
    for value in ["9007199254740993", "1.0", "true", r#""60""#] {
        assert_eq!(put("device=pump", value).status, 200);
        assert_eq!(site.get("/api/v1/settings")["settings"][0]["value"].to_string(), value);
    }
    for (query, value) in [
        ("all=true", "null"),
        ("all=true", "[1]"),
        ("all=true", "9223372036854775808"),
        ("", "1"),
        ("all=true&device=pump", "1"),
    ] {
        put(query, value).assert_problem(400, "invalid");
    }
}
