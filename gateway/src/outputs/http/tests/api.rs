use serde_json::{Value as Json, json};

use super::{NEW_YEAR, PUMP, Site, column};
use crate::{Config, Timestamp, Value};

/// One key of every entry, fetched two entries at a time.
fn paged(site: &Site, list: &str, query: &str, key: &str) -> Json {
    let (mut all, mut after) = (Vec::new(), String::new());
    loop {
        let page = site.get(&format!("/api/v1/{list}?limit=2&{query}{after}"));
        all.extend(column(&page[list], key).as_array().unwrap().iter().cloned());
        if page["more"] == false {
            return all.into();
        }
        let cursor = page["cursor"].to_string();
        let escaped = cursor.trim_matches('"').bytes().map(|byte| format!("%{byte:02x}"));
        after = format!("&after={}", escaped.collect::<String>());
    }
}

#[test]
fn devices_are_searched_filtered_and_paged() {
    let site = Site::new();
    for (query, expected) in [
        ("", json!(["Kühlraum #3", "pump", "spare", "stolen"])),
        ("search=K%C3%9CHL", json!(["Kühlraum #3"])),
        ("search=+frost", json!(["Kühlraum #3"])),
        ("search=%25", json!([])),
        ("class=NIST", json!(["pump"])),
        ("class=constrained&search=s", json!(["Kühlraum #3", "spare", "stolen"])),
        ("health=ok", json!(["pump"])),
        ("health=overdue", json!(["Kühlraum #3"])),
        ("health=never_seen", json!(["spare"])),
        ("health=revoked", json!(["stolen"])),
        ("suite=fyber768+x25519", json!([])),
        ("clone_warning=true", json!([])),
    ] {
        assert_eq!(paged(&site, "devices", query, "name"), expected, "{query}");
    }
    let page = site.get("/api/v1/devices?after=Q&limit=1");
    assert_eq!((&page["total"], &page["cursor"]), (&json!(4), &json!("spare")));
    assert_eq!(site.get("/api/v1/devices/k%C3%BChlraum%20%233")["firmware"], "Frost 1.2");
}

#[test]
fn readings_are_filtered_paged_and_followed() {
    let mut site = Site::new();
    for (query, expected) in [
        ("", json!([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, "<b>", true])),
        ("device=pump&name=level&order=newest", json!([9, 8, 7, 6, 5, 4, 3, 2, 1, 0])),
        ("since=2026-01-01T00:00:02Z&until=2026-01-01T00:00:05Z", json!([2, 3, 4])),
        ("name=level&since=2026-01-01T01:00:08+01:00", json!([8, 9])),
        ("name=level&since=2026-01-01T01:00:08%2B01:00", json!([8, 9])),
    ] {
        assert_eq!(paged(&site, "readings", query, "value"), expected, "{query}");
    }
    let cursor = site.get("/api/v1/readings")["cursor"].clone();
    let later = [Value::Float(45.93), Value::Integer(i64::MAX)].map(|value| ("x", value, None));
    site.store(PUMP, NEW_YEAR, later);
    let page = site.get(&format!("/api/v1/readings?after={cursor}"));
    assert_eq!(column(&page["readings"], "value"), json!([45.93, i64::MAX]));
}

#[test]
fn a_series_is_thinned_and_its_latest_reading_is_the_last_measured() {
    let mut site = Site::new();
    site.store(PUMP, NEW_YEAR, [("level", Value::Integer(-6), Some(NEW_YEAR))]);
    let list = site.get("/api/v1/devices/pump/series?points=2");
    let [level, note] = &list["series"].as_array().unwrap()[..] else { panic!("{list}") };
    assert_eq!(
        ["min", "max", "count"].map(|key| column(&level["points"], key)),
        [json!([-6.0, 5.0]), json!([4.0, 9.0]), json!([6, 5])]
    );
    assert_eq!([&level["latest"]["value"], &list["complete"]], [&json!(9), &json!(true)]);
    assert_eq!([&note["latest"]["value"], &note["points"]], [&json!("<b>"), &json!([])]);

    let latest = |site: &Site| {
        site.get("/api/v1/devices/pump/series")["series"][0]["latest"]["value"].clone()
    };
    let (now, ten_years) = (Timestamp::now().unix_millis(), 315_360_000_000);
    let level = |value, time| ("level", Value::Integer(value), Some(time));
    site.store(PUMP, now + 1, [level(99, now + ten_years), level(15, now)]);
    assert_eq!(latest(&site), 15);
    site.store(PUMP, now + 2, [level(25, 600_000)]);
    assert_eq!(latest(&site), 25);

    let names: Vec<_> = (0..101).map(|n| n.to_string()).collect();
    site.store(PUMP, NEW_YEAR + 1, names.iter().map(|name| (&**name, Value::Integer(0), None)));
    let list = site.get("/api/v1/devices/pump/series");
    assert_eq!((list["series"].as_array().unwrap().len(), &list["complete"]), (100, &json!(false)));
}

#[test]
fn commands_are_queued_listed_and_cancelled() {
    let site = Site::new();
    for device in ["pump", "spare", "PUMP", "pump"] {
        let body = json!({ "device": device, "command": "öffnen", "expires_seconds": 600 });
        let reply = site.call("POST /api/v1/commands", &body.to_string());
        let location = reply.header("location").unwrap();
        assert_eq!(site.get(&format!("/api/v1/{location}")), reply.json());
    }
    let stored = site.gateway.command(3).unwrap();
    assert_eq!((&*stored.device, &*stored.command), ("pump", "öffnen".as_bytes()));
    assert_eq!(stored.expires.unix_millis() - stored.created.unix_millis(), 600_000);
    assert_eq!(paged(&site, "commands", "", "id"), json!([1, 2, 3, 4]));
    assert_eq!(paged(&site, "commands", "device=pump&order=newest", "id"), json!([4, 3, 1]));

    assert_eq!(site.call("DELETE /api/v1/commands/3", "").json()["state"], "cancelled");
    site.call("DELETE /api/v1/commands/3", "").assert_problem(409, "not_waiting");
}

#[test]
fn a_bad_request_is_told_its_fault() {
    let site = Site::new();
    let post = "POST /api/v1/commands";
    for (request, body, status, code, cause) in [
        ("GET /api/v1/readings?limit=0", "", 400, "invalid", "limit: expected 1 to 10000"),
        ("GET /api/v1/devices?limit=10001", "", 400, "invalid", "limit: expected 1 to 10000"),
        ("GET /api/v1/readings?devise=pump", "", 400, "invalid", "`devise`"),
        ("GET /api/v1/readings?since=2026-01-01T00:00", "", 400, "invalid", "with its offset"),
        ("GET /api/v1/devices?suite=kyber", "", 400, "invalid", "expected a suite"),
        ("GET /api/v1/readings?after=-1", "", 400, "invalid", "after"),
        ("GET /api/v1/readings?device=x", "", 404, "unknown_device", "\"x\""),
        ("GET /api/v1/devices/%ff", "", 400, "invalid", "UTF-8"),
        ("GET /api/v1/commands/18446744073709551615", "", 404, "unknown_command", "184"),
        ("GET /page/../http.token", "", 404, "unknown_path", "no such path"),
        ("PUT /api/v1/commands", "", 405, "wrong_method", "method"),
        (post, "{", 400, "invalid", "line 1"),
        (post, r#"{"device":"pump"}"#, 400, "invalid", "`command`"),
        (post, r#"{"device":"pump","command":""}"#, 400, "invalid", "1 to 512 bytes"),
        (post, r#"{"device":"pump","command":"x","expires":1}"#, 400, "invalid", "`expires`"),
        (post, r#"{"device":"pump","command":"x","expires_seconds":0}"#, 400, "invalid", "expire"),
        (post, r#"{"device":"stolen","command":"x"}"#, 409, "revoked", "stolen"),
    ] {
        let reply = site.call(request, body);
        reply.assert_problem(status, code);
        assert!(reply.json()["error"].as_str().unwrap().contains(cause), "{}", reply.body);
    }
    site.ask(post, &[&site.bearer("http.token")], "{}").assert_problem(415, "not_json");
}

#[test]
fn the_configuration_is_off_by_default_and_strict() {
    let site = Site::new();
    let read = |text: &str| {
        let path = site.dir.path().join("other.toml");
        std::fs::write(&path, format!("[http]\n{text}")).unwrap();
        Config::read(path).map(|config| config.http.listen).map_err(|error| error.to_string())
    };
    assert_eq!(site.gateway.config().http.listen, None);
    assert_eq!(read("listen = 'localhost:80'"), Ok("127.0.0.1:80".parse().ok()));
    assert!(read("listen = '80'").unwrap_err().contains("line 2: \"80\" is not an IP address"));
    assert!(read("requiretoken = true").unwrap_err().contains("did you mean `require_token`?"));
}
