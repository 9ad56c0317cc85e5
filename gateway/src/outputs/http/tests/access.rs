use std::fs;
use std::os::unix::fs::PermissionsExt;

use axum::body::Body;
use axum::extract::Request;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::super::access::Access;
use super::super::routes;
use super::super::token::Tokens;
use super::{Site, concrete};

const COMMAND: &str = r#"{"device": "pump", "command": "stop"}"#;
const JSON: &str = "Content-Type: application/json";

fn paths() -> impl Iterator<Item = String> {
    let routes = routes::api().into_iter().chain(routes::page());
    routes.filter(|route| route.method == "GET").map(|route| concrete(route.path))
}

#[test]
fn a_change_needs_the_full_token() {
    let site = Site::new();
    let token = site.token("http.token");
    for wrong in [
        "Accept: */*".to_owned(),
        "Authorization: Bearer ".to_owned(),
        "Authorization: Basic ???".to_owned(),
        format!("Authorization: Bearer {}", &token[1..]),
        format!("Authorization: Bearer {token}0"),
        format!("Authorization: Other {token}"),
        site.bearer("http-read.token"),
    ] {
        for request in ["POST /api/v1/commands", "DELETE /api/v1/commands/1"] {
            site.ask(request, &[&wrong, JSON], COMMAND).assert_problem(401, "unauthorized");
        }
    }
    assert_eq!(site.gateway.commands(None).unwrap(), []);

    let basic = format!("Authorization: basic {}", BASE64_STANDARD.encode(format!("me:{token}")));
    for right in [site.bearer("http.token"), basic] {
        assert_eq!(site.ask("POST /api/v1/commands", &[&right, JSON], COMMAND).status, 201);
    }
}

#[test]
fn where_reading_needs_a_token_only_the_health_check_is_open() {
    let mut site = Site::with(true, Site::patient_limits());
    site.roll_out("1");
    site.gateway.send_batch(&["pump"], b"stop", crate::DEFAULT_COMMAND_EXPIRY, None).unwrap();
    let (token, host) = (site.bearer("http-read.token"), "Host: gateway.example");
    for path in paths() {
        let status = |headers: &[&str]| site.ask(&format!("GET {path}"), headers, "").status;
        let bare = if path == "/health" { 200 } else { 401 };
        assert_eq!([status(&[]), status(&[host]), status(&[host, &token])], [bare, bare, 200]);
    }
}

#[test]
fn any_address_but_loopback_needs_a_token() {
    let site = Site::new();
    let request = Request::get("/metrics").header("host", "localhost").body(Body::empty()).unwrap();
    let is_open = |address: &str| {
        let tokens = Tokens::load(site.dir.path()).unwrap();
        Access::new(tokens, address.parse().unwrap(), false).check(&request).is_ok()
    };
    assert_eq!(["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].map(is_open), [true; 3]);
    assert_eq!(["0.0.0.0:1", "[::]:1", "192.0.2.1:1"].map(is_open), [false; 3]);
}

#[test]
fn a_rebound_name_and_a_proxy_are_not_local() {
    let site = Site::new();
    for header in [
        "Host: other.example:7580",
        "Host: localhost.other.example",
        "Host: 127.0.0.1.other.example",
        "Host: 0.0.0.0",
        "X-Forwarded-For: 192.0.2.1",
    ] {
        for path in paths() {
            site.ask(&format!("GET {path}"), &[header], "").assert_problem(403, "foreign_host");
        }
    }
    for host in ["Host: LocalHost", "Host: 127.0.0.1:9", "Host: [::1]:7580"] {
        assert_eq!(site.ask("GET /metrics", &[host], "").status, 200);
    }
}

#[test]
fn another_site_gets_nothing_even_with_the_password_that_the_browser_adds() {
    let site = Site::new();
    let token = site.bearer("http.token");
    for header in [
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
        "Origin: http://other.example",
        "Origin: http://localhost:81",
        "Origin: null",
    ] {
        let reads = paths().map(|path| format!("GET {path}"));
        for request in reads.chain(["POST", "OPTIONS"].map(|m| format!("{m} /api/v1/commands"))) {
            let reply = site.ask(&request, &[header, &token, JSON], COMMAND);
            reply.assert_problem(403, "cross_site");
            assert!(!reply.head.contains("access-control"));
        }
    }
    assert_eq!(site.gateway.commands(None).unwrap(), []);

    let own = ["Origin: http://localhost:80", &token, JSON];
    assert_eq!(site.ask("POST /api/v1/commands", &own, COMMAND).status, 201);
    let link = ["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"];
    assert_eq!(["GET /", "GET /metrics"].map(|get| site.ask(get, &link, "").status), [200, 403]);
}

#[test]
fn no_answer_can_be_framed_embedded_or_cached() {
    let site = Site::new();
    for request in ["GET /", "GET /api/v1/status", "GET /nothing", "POST /"] {
        let reply = site.ask(request, &[], "");
        let policy = reply.header("content-security-policy").unwrap();
        assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"));
        assert_eq!(reply.header("cross-origin-resource-policy"), Some("same-origin"));
        assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
        assert_eq!(reply.header("cache-control"), Some("no-store"));
    }
}

#[test]
fn tokens_are_private_lasting_and_replaceable() {
    let mut site = Site::new();
    let (path, token) = (site.dir.path().join("http.token"), site.token("http.token"));
    let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(), token.len()), (0o600, 32));
    assert_ne!(token, site.token("http-read.token"));

    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    site.start(true, Site::patient_limits()).unwrap();
    assert_eq!((mode(), site.token("http.token")), (0o600, token));

    fs::write(&path, "\u{feff}as-an-editor-would-save-it \r\n\r\n").unwrap();
    site.start(true, Site::patient_limits()).unwrap();
    let own = "Authorization: Bearer as-an-editor-would-save-it";
    assert_eq!(site.ask("GET /metrics", &[own], "").status, 200);

    for weak in ["", "hunter2"] {
        fs::write(&path, weak).unwrap();
        let message = site.start(true, Site::patient_limits()).unwrap_err().to_string();
        assert!(message.contains("http.token: a token is one") && !message.contains("hunter2"));
    }
}
