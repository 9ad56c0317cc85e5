use crate::site::Site;

#[test]
fn a_fleet_loses_nothing_through_a_restart_and_a_flood() {
    let site = Site::empty();
    // An unoptimised gateway cannot even read an unlimited flood, so the nodes would wait on luck.
    // `scripts/bench-gateway` gives a release build one.
    let report = site.object(
        "load --devices 50 --seconds 1 --class constrained --restart --flood --flood-rate 4000",
    );
    assert_eq!(report["suite"], "fyber576");
    assert_eq!([&report["sessions"], &report["lost"], &report["wrong"]], [50, 0, 0]);
    assert_eq!([&report["restart"]["resumed"], &report["flood"]["connected"]], [50, 50]);
    assert!(report["sent"].as_u64() >= Some(200));
    for figure in ["handshakes_per_cpu_second", "readings_per_cpu_second", "bytes_per_session"] {
        assert!(report[figure].as_f64() > Some(0.0), "{report}");
    }
    assert_eq!(site.path("").read_dir().unwrap().count(), 0, "a folder was left behind");
}

#[test]
fn a_fleet_that_is_larger_than_the_cap_updates_and_loses_nothing() {
    let report =
        Site::empty().object("load --devices 120 --seconds 0.1 --class constrained --update");
    assert_eq!([&report["update"]["installed"], &report["lost"], &report["wrong"]], [120, 0, 0]);
    assert!(report["update"]["during"]["median_ms"].as_f64() > Some(0.0), "{report}");
}

#[test]
fn a_gateway_in_service_is_left_alone() {
    let site = Site::with(&["greenhouse"]);
    site.start("load --devices 1 --seconds 0.1 --dir fyber-data").fails("already");
    assert!(site.run("load --devices 1 --seconds 0.1 --dir kept").contains("0 lost"));
    assert_eq!(site.list("device list").len(), 1);
    assert!(site.list("readings --dir kept").len() >= 2);
}

#[test]
fn a_fleet_that_memory_cannot_hold_is_refused_before_anything_is_made() {
    let site = Site::empty();
    let output = std::process::Command::new("sh")
        .args([
            "-c",
            r#"ulimit -d 500000 && exec "$0" load --devices 1000000 --dir big --database "$1""#,
        ])
        .args([env!("CARGO_BIN_EXE_fyber"), "postgres://127.0.0.1:1/unused"])
        .current_dir(site.path(""))
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("needs about 2.0 GiB of memory, and may take 488.3 MiB"), "{message}");
    assert!(!site.path("big").exists());
}
