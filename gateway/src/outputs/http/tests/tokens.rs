//! Named tokens, and what the two files may still do.

use super::super::rights::Power;
use super::super::routes;
use super::{Site, concrete};
use crate::{Gateway, Rights, Scope};

const ALL: &str = r#"{"devices": {"all": true}}"#;

#[test]
fn each_token_is_kept_from_every_route_that_is_beyond_it() {
    let mut site = Site::new();
    let reader = site.gateway.add_token("reader", &Rights { read_only: true, ..Rights::default() });
    let reader = format!("Authorization: Bearer {}", *reader.unwrap());
    let plain = site.named("plain", None, &[]);
    let refused = |token: &str| {
        let mut refused = Vec::new();
        for route in routes::api() {
            // Each has something wrong with it, so that those which are let through change nothing.
            let path = concrete(&route.path.replace("{name}", "nobody"));
            if matches!(
                site.ask(&format!("{} {path}", route.method), &[token], "").status,
                401 | 403
            ) {
                refused.push(format!("{} {}", route.method, route.path.replace("/api/v1/", "")));
            }
        }
        refused
    };
    let changes = routes::api().iter().filter(|route| route.need.power > Power::Read).count();
    assert_eq!(changes, routes::api().iter().filter(|route| route.method != "GET").count());
    assert_eq!(
        [refused(&reader).len(), refused(&site.bearer("http-read.token")).len()],
        [changes; 2]
    );
    let by_file = refused(&site.bearer("http.token"));
    assert!(by_file.len() == changes - 2 && !by_file.iter().any(|it| it.contains("commands")));
    assert_eq!(
        refused(&plain).join(", ").replace("rollouts/{version}/", ""),
        "POST manifests, POST fleet/erase, POST images, DELETE images/{board}/{sequence}, \
         POST deploy, POST retry, POST pause, POST resume, POST cancel"
    );
}

#[test]
fn a_scope_opens_only_its_own_routes() {
    let mut site = Site::new();
    for (scope, expected) in [
        (Scope::Enrol, [400, 403, 403]),
        (Scope::Erase, [403, 400, 403]),
        (Scope::Deploy, [403, 403, 400]),
    ] {
        let token = site.named(scope.name(), None, &[scope]);
        let statuses = ["manifests", "fleet/erase", "images"]
            .map(|path| site.call_as(&token, &format!("POST {path}"), "{}").status);
        assert_eq!(statuses, expected, "{scope}");
    }
}

#[test]
fn tagging_or_enrolling_a_device_into_a_rollout_is_deploying() {
    let mut site = Site::new();
    site.roll_out("1");
    let (manager, deployer) =
        (site.named("m", None, &[Scope::Enrol]), site.named("d", None, Scope::ALL));
    let tag = |name: &str, value: &str| {
        format!(r#"{{"devices": {{"names": ["{name}"]}}, "set": {{"ring": "{value}"}}}}"#)
    };
    assert_eq!(site.call_as(&manager, "POST fleet/tag", &tag("pump", "beta")).status, 200);
    site.call_as(&deployer, "POST rollouts/1/deploy", r#"{"devices": {"tags": {"ring": "beta"}}}"#);

    site.call_as(&manager, "POST fleet/tag", &tag("spare", "beta"))
        .assert_problem(403, "forbidden");
    assert!(site.gateway.device("spare").unwrap().info.tags.is_empty());
    assert_eq!(site.call_as(&manager, "POST fleet/tag", &tag("spare", "stable")).status, 200);

    let manifest = site.manifest("new", &["ring=beta"]);
    // More than one transaction takes.
    let long = String::from_iter((0..256).map(|it| site.manifest(&format!("n{it}"), &[])));
    site.call_as(&manager, "POST manifests", &(long + &manifest)).assert_problem(403, "forbidden");
    assert!(site.gateway.device("n0").is_err());
    assert_eq!(site.call_as(&deployer, "POST manifests", &manifest).json()["added"], 1);
    assert_eq!(site.get("/api/v1/updates?device=new")["total"], 1);
}

#[test]
fn a_token_fails_once_it_is_revoked_and_no_backup_has_any() {
    let mut site = Site::new();
    let token = site.named("ci", None, &[]);
    assert_eq!(site.call_as(&token, "POST fleet/suspend", ALL).status, 200);
    assert_eq!(site.get("/api/v1/events?order=newest")["events"][0]["actor"], "token:ci");
    let backup = site.dir.path().join("backup");
    site.gateway.backup(&backup).unwrap();
    assert_eq!(Gateway::open(&backup).unwrap().tokens().unwrap(), []);
    let secret = token.rsplit('_').next().unwrap().as_bytes();
    for file in ["fyber.db", "fyber.db-wal"] {
        let bytes = std::fs::read(site.dir.path().join(file)).unwrap_or_default();
        assert!(!bytes.windows(secret.len()).any(|it| it == secret));
    }

    site.gateway.revoke_token("ci").unwrap();
    // Not even what a program without a token could read.
    for request in ["POST fleet/resume", "GET devices"] {
        site.call_as(&token, request, ALL).assert_problem(401, "unauthorized");
    }
    assert_eq!(site.ask("GET /health", &[&token], "").status, 200);
}

#[test]
fn a_token_is_told_what_it_may_do() {
    let mut site = Site::new();
    let named = site.named("site", Some("site=02"), &[Scope::Deploy]);
    let [reader, sender] = ["http-read.token", "http.token"].map(|file| site.bearer(file));
    let rights = [reader, sender, named].map(|token| site.call_as(&token, "GET token", "").json());
    let expected = serde_json::json!([
        { "may_command": false, "may_manage": false, "scopes": [], "tag": null },
        { "may_command": true, "may_manage": false, "scopes": [], "tag": null },
        { "may_command": true, "may_manage": true, "scopes": ["deploy"], "tag": "site=02" },
    ]);
    assert_eq!(serde_json::json!(rights), expected);
}
