use serde_json::json;

use super::{Site, column};

/// A version is the operator's text, and may hold what a path or a label must escape.
const VERSION: &str = r#"2/"b"\<i>"#;
const IN_A_URL: &str = "2%2F%22b%22%5C%3Ci%3E";

fn site() -> Site {
    let mut site = Site::new();
    site.roll_out(VERSION);
    site
}

#[test]
fn a_rollout_shows_its_states_and_reasons() {
    let site = site();
    let images = &site.get("/api/v1/images")["images"];
    assert_eq!((column(images, "version"), column(images, "size")), (json!([VERSION]), json!([8])));
    let rollout = site.get(&format!("/api/v1/rollouts/{IN_A_URL}"));
    assert_eq!((&rollout["version"], &rollout["state"]), (&json!(VERSION), &json!("running")));
    assert_eq!([&rollout["devices"]["waiting"], &rollout["devices"]["reverted"]], [2, 1]);
    assert_eq!(rollout["failures"], json!({ "the new firmware crashed": 1 }));
    assert_eq!(site.get("/api/v1/rollouts")["rollouts"], json!([rollout]));
    site.ask("GET /api/v1/rollouts/3", &[], "").assert_problem(404, "unknown_rollout");
}

#[test]
fn the_devices_of_a_rollout_come_in_pages_and_can_be_filtered() {
    let site = site();
    let names =
        |query: &str| column(&site.get(&format!("/api/v1/updates?{query}"))["updates"], "device");
    assert_eq!(names(&format!("version={IN_A_URL}")), json!(["Kühlraum #3", "pump", "spare"]));
    assert_eq!(names("state=reverted"), json!(["pump"]));
    assert_eq!(names("device=SPARE"), json!(["spare"]));
    let page = site.get("/api/v1/updates?limit=2");
    assert_eq!(json!([page["total"], page["more"], page["cursor"]]), json!([3, true, "pump"]));
    assert_eq!(names("after=pump"), json!(["spare"]));
    site.ask("GET /api/v1/updates?state=stuck", &[], "").assert_problem(400, "invalid");
    site.ask("GET /api/v1/updates?version=3", &[], "").assert_problem(404, "unknown_rollout");
}

#[test]
fn the_metrics_count_a_rollouts_devices_and_escape_its_version() {
    let text = site().ask("GET /metrics", &[], "").body;
    let version = r#"version="2/\"b\"\\<i>""#;
    for line in [
        "fyber_image_bytes 8".to_owned(),
        format!(r#"fyber_rollout_state{{{version},state="running"}} 1"#),
        format!(r#"fyber_rollout_state{{{version},state="paused"}} 0"#),
        format!("fyber_rollout_paused_itself{{{version}}} 0"),
        format!(r#"fyber_rollout_devices{{{version},state="waiting"}} 2"#),
        format!(r#"fyber_rollout_failures{{{version},cause="the new firmware crashed"}} 1"#),
    ] {
        assert!(text.lines().any(|actual| actual == line), "no {line} in\n{text}");
    }
}
