//! The list and the figures of a fleet that is too large to read for each request.

use serde_json::json;

use super::*;
use crate::store::tests::spoil;

/// Spreads devices over more slices than a small fleet has, with names against the order of rows.
fn spread(site: &mut Site) -> Vec<String> {
    let names = Vec::from_iter((0..36).map(|index| format!("far-{:02}", index * 7 % 36)));
    for (three, slice) in names.chunks(3).zip(1..) {
        let gap = format!("INSERT INTO erased_devices VALUES ({}, 0, 0)", slice * 4096 - 2);
        spoil(site.gateway.store(), &gap);
        let devices =
            Vec::from_iter(three.iter().map(|it| NewDevice::new(it).class("constrained")));
        site.gateway.enrol(&devices).unwrap();
    }
    names
}

#[test]
fn pages_run_by_name_through_every_slice() {
    let mut site = Site::new();
    let (mut names, mut listed, mut after) = (spread(&mut site), Vec::new(), String::new());
    names.sort();
    loop {
        let page = site.get(&format!("/api/v1/devices?search=FAR&limit=5&after={after}"));
        assert_eq!(page["total"], 36);
        listed.extend(column(&page["devices"], "name").as_array().unwrap().clone());
        after = page["cursor"].as_str().unwrap().to_owned();
        if page["more"] == false {
            break;
        }
    }
    assert_eq!(listed, names);
    assert_eq!(site.gateway.status().unwrap().devices, 39);
}

#[test]
fn an_operators_change_shows_at_once_and_a_nodes_in_time() {
    let mut site = Site::new();
    spread(&mut site);
    site.roll_out("2.0");
    site.gateway.deploy("2.0", &["far-00", "far-35"], 100, &Default::default()).unwrap();
    assert_eq!(site.get("/api/v1/status")["never_seen"], 37);
    assert_eq!(site.get("/api/v1/rollouts")["rollouts"], json!(site.gateway.rollouts().unwrap()));

    let token = site.named("operator", None, Scope::ALL);
    assert_eq!(site.call_as(&token, "POST devices/far-07/revoke", "").status, 200);
    let revoked = site.get("/api/v1/devices?revoked=true");
    assert_eq!(column(&revoked["devices"], "name"), json!(["far-07", "stolen"]));
    assert_eq!(site.get("/api/v1/status")["revoked"], 2);

    site.store(DeviceRow(4095), Timestamp::now().unix_millis(), [("x", Value::Integer(1), None)]);
    let started = std::time::Instant::now();
    while site.get("/api/v1/status")["never_seen"] != 35 {
        assert!(started.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn filters_and_searches_find_what_an_operator_means() {
    let mut site = Site::new();
    site.gateway.enrol(&["Café", "O'Brien", "कक्ष"].map(NewDevice::new)).unwrap();
    site.gateway.send_command("spare", b"open", Duration::from_secs(600)).unwrap();
    for (query, names) in [
        ("search=cafe", json!(["Café"])),
        ("search=CAF%C3%89", json!(["Café"])),
        ("search=o%E2%80%99brien", json!(["O'Brien"])),
        ("search=kuhl", json!(["Kühlraum #3"])),
        ("search=%E0%A4%95%E0%A4%B7", json!([])),
        ("firmware=Frost+1.2", json!(["Kühlraum #3"])),
        ("firmware=Frost+1", json!([])),
        ("pending=true", json!(["spare"])),
        ("class=constrained&revoked=false", json!(["Kühlraum #3", "spare"])),
    ] {
        let page = site.get(&format!("/api/v1/devices?{query}"));
        assert_eq!(column(&page["devices"], "name"), names, "{query}");
    }
}

#[test]
fn a_page_says_where_it_is_and_the_status_counts_firmware() {
    let site = Site::new();
    let page = site.get("/api/v1/devices?after=PUMP");
    assert_eq!([&page["skipped"], &page["total"]], [2, 4]);
    assert_eq!(site.get("/api/v1/status")["firmware"], json!({ "Frost 1.2": 1 }));
}
