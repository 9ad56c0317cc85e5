use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value as Json, json};

use super::Site;

fn scrape(site: &Site) -> String {
    site.get("/health");
    site.ask("GET /metrics", &[], "").body
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap()
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("fyber_")).collect()
}

#[test]
fn the_figures_are_the_stores_and_name_no_device() {
    let text = scrape(&Site::new());
    for line in [
        r#"fyber_devices{class="nist",health="ok"} 1"#,
        r#"fyber_devices{class="constrained",health="ok"} 0"#,
        r#"fyber_devices{class="constrained",health="overdue"} 1"#,
        r#"fyber_devices{class="constrained",health="never_seen"} 1"#,
        r#"fyber_devices{class="constrained",health="revoked"} 1"#,
        r#"fyber_devices{class="high",health="ok"} 0"#,
        r#"fyber_drops_total{reason="bad_record"} 0"#,
        r#"fyber_http_responses_total{code="200"} 1"#,
        "fyber_readings_stored_total 12",
        r#"fyber_output_backlog_readings{output="a \"b\""} 7"#,
        "fyber_store_healthy 1",
    ] {
        assert!(text.lines().any(|actual| actual == line), "no {line} in\n{text}");
    }
    assert!(!text.contains("pump") && !text.contains("Frost"));
}

#[test]
fn a_broken_store_fails_the_health_check_and_leaves_the_servers_metrics() {
    let mut site = Site::new();
    site.server.handle().fail_store("the disk is full");
    let reply = site.ask("GET /health", &[], "");
    assert_eq!((reply.status, reply.json()), (503, json!({ "status": "failing" })));

    crate::store::tests::damage(site.gateway.store());
    site.ask("GET /api/v1/devices", &[], "").assert_problem(503, "store");
    let text = site.ask("GET /metrics", &[], "").body;
    assert!(text.contains("\nfyber_store_healthy 0\n") && text.contains("\nfyber_sessions 0\n"));
}

#[test]
fn the_manual_the_dashboard_and_the_rules_use_real_metrics() {
    let text = scrape(&Site::new());
    let real = metric_names(&text);
    assert_eq!(metric_names(&read("docs/http.md")), real);
    for file in ["deploy/grafana-dashboard.json", "deploy/prometheus-alerts.yml"] {
        let source = read(file).replace("\\\"", "\"");
        let used = metric_names(&source);
        assert!(used.len() > 5 && used.is_subset(&real), "{:?}", &used - &real);
        for label in ["health", "reason", "kind", "direction"] {
            let start = format!("{label}=");
            for rest in source.split(&start).skip(1) {
                for value in rest.split('"').nth(1).unwrap().split('|') {
                    assert!(text.contains(&format!("{start}\"{value}\"")), "{file}: {value}");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs promtool; scripts/test-http runs it"]
fn promtool_accepts_the_metrics_and_the_dashboards_queries() {
    let mut site = Site::new();
    site.roll_out(r#"2 "b" \"#);
    let accepts = |kind: &str, text: &str| {
        let path = site.dir.path().join("input");
        fs::write(&path, text).unwrap();
        let mut command = Command::new("promtool");
        command.args(["check", kind]).args((kind == "rules").then_some(&path));
        let output = command.stdin(File::open(&path).unwrap()).output().expect("promtool");
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success()
    };
    let metrics = scrape(&site);
    assert!(accepts("metrics", &metrics));
    assert!(!accepts("metrics", &metrics.replace("drops_total", "drops")));

    let dashboard = read("deploy/grafana-dashboard.json").replace("$__rate_interval", "5m");
    let dashboard: Json = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let targets = panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule =
        |(n, target): (_, &Json)| json!({ "record": format!("q{n}"), "expr": target["expr"] });
    let rules: Json = targets.enumerate().map(rule).collect();
    let rules = json!({ "groups": [{ "name": "dashboard", "rules": rules }] }).to_string();
    assert!(accepts("rules", &rules));
    assert!(!accepts("rules", &rules.replace("[5m]", "")));
}

/// Every gateway of a store reports all of the fleet, and only its own traffic.
#[test]
#[ignore = "needs promtool; scripts/test-http runs it"]
fn the_dashboard_counts_a_fleet_once_however_many_gateways_it_has() {
    const OWN: [&str; 6] =
        ["exchanges", "sessions", "pending_handshakes", "traffic", "drops", "send_failures"];
    let site = Site::new();
    let metrics = scrape(&site);
    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    let names = samples.map(|line| line.rsplit_once(' ').unwrap().0).chain([
        r#"fyber_suite_devices{suite="a"}"#,
        r#"fyber_output_backlog_readings{output="a"}"#,
    ]);
    let series = names.flat_map(|name| {
        let (name, labels) = name.split_once('{').unwrap_or((name, "}"));
        ["a", "b"].map(|it| json!({ "series": format!("{name}{{instance=\"{it}\",{labels}"), "values": "0+60x10" }))
    });
    let dashboard: Json = serde_json::from_str(&read("deploy/grafana-dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = panels
        .flat_map(|panel| panel["targets"].as_array().unwrap())
        .map(|it| it["expr"].as_str().unwrap());
    let tests = queries.filter(|query| query.starts_with("sum")).map(|query| {
        let [both, one] = ["a|b", "a"].map(|it| query.replace("$instance", it).replace("$__rate_interval", "5m"));
        let ratio = if OWN.iter().any(|name| query.contains(name)) { 2 } else { 1 };
        json!({ "expr": format!("sum({both}) / sum({one})"), "eval_time": "10m", "exp_samples": [{ "value": ratio }] })
    });
    let file = json!({ "tests": [{ "interval": "1m", "input_series": Json::from_iter(series), "promql_expr_test": Json::from_iter(tests) }] });
    let path = site.dir.path().join("test.yml");
    fs::write(&path, file.to_string()).unwrap();
    assert!(Command::new("promtool").args(["test", "rules"]).arg(path).status().unwrap().success());
}
