//! The procedures of `docs/operations.md`.

use rustix::process::Signal;

use crate::site::{Site, counting, eventually, objects};

const CONFIG: &str = "fyber-data/fyber.toml";

#[test]
fn a_gateway_that_cannot_start_says_why() {
    // In SQLite, since gateways on PostgreSQL may share a folder.
    let mut site = Site::empty();
    site.run("init");
    let _server = site.serve();
    site.start("serve --listen 127.0.0.1:0").fails("already");
    let other = Site::empty();
    other.start("serve --listen 127.0.0.1:0").fails("fyber init");
    other.run("init");
    other.start(&format!("serve --listen {}", site.address)).fails("in use");
    other.write(CONFIG, "\u{feff}# Mine\r\nlisen = []\r\n");
    other.start("serve --listen 127.0.0.1:0").fails("lisen");
}

#[test]
fn a_bad_configuration_is_caught_by_the_check_and_survived_on_reload() {
    let mut site = Site::with(&["a"]);
    let server = site.serve();
    let good = site.read(CONFIG);
    site.write("draft.toml", "default_clas = \"high\"\n");
    site.start("config check --file draft.toml").fails("default_clas");
    site.run("config check");

    site.write(CONFIG, site.read("draft.toml"));
    server.signal(Signal::HUP);
    eventually(|| server.stderr().contains("default_clas").then_some(()));
    site.node("a", &counting([1])).succeeds();
    eventually(|| site.run("status").contains("RELOAD REFUSED").then_some(()));

    site.run("device revoke a");
    site.start("device add b --out b.cred").fails("default_clas");
    site.write("draft.toml", &good);
    site.run("config check --file draft.toml");

    site.write(CONFIG, good);
    server.signal(Signal::HUP);
    eventually(|| (!site.run("status").contains("RELOAD REFUSED")).then_some(()));
    assert_eq!(site.values("a"), [1]);
}

#[test]
fn a_bad_configuration_that_names_a_database_lets_no_command_use_the_local_store() {
    let site = Site::empty();
    site.run("init");
    site.run("device add a --out a.cred");
    for text in ["database = 'URL'\nlisen = []", "databse = 'URL'", "database = URL"] {
        site.write(CONFIG, text.replace("URL", "postgres://fyber:hidden@127.0.0.1/fleet"));
        for command in ["device revoke a", "send a stop", "status", "backup copy"] {
            let mut refused = site.start(command);
            refused.exit();
            assert!(!refused.stderr().contains("hidden"));
            refused.fails("the store is in doubt");
        }
    }
    site.write(CONFIG, "# database = 'postgres://127.0.0.1/fleet'\nlisen = [");
    assert_eq!(site.object("device show a")["revoked"], false);
    assert_eq!(site.object("device revoke a")["revoked"], true);
}

#[test]
fn when_fyber_is_declared_weak_the_fleet_moves_unvisited_and_loses_nothing() {
    let mut site = Site::with(&["awake --class high", "asleep --class constrained", "unopened"]);
    let server = site.serve();
    site.node("asleep", &counting(0..10)).succeeds();
    let mut awake = site.node("awake", &counting([0]));
    eventually(|| site.values("awake").pop());
    assert!(site.list("device list --suite mlkem768+x25519").is_empty());

    site.run("backup first");
    site.run("backup kept");
    leave_fyber(&site, CONFIG);
    site.run("config check");
    server.signal(Signal::HUP);

    let mut sent = 1;
    eventually(|| {
        awake.write(&counting(sent..sent + 10));
        sent += 10;
        (site.object("device show awake")["suite"] == "mlkem768+x25519").then_some(())
    });
    awake.succeeds();
    site.node("asleep", &counting(10..20)).succeeds();
    site.node("unopened", &counting([0])).succeeds();

    assert_eq!(site.object("status")["suites"], serde_json::json!({ "mlkem768+x25519": 3 }));
    assert_eq!(site.values("awake"), (0..sent).collect::<Vec<_>>());
    assert_eq!(site.values("asleep"), (0..20).collect::<Vec<_>>());

    site.run("backup last");
    leave_fyber(&site, "kept/fyber.toml");
    drop(server);
    let reserve = "mlkem768+x25519";
    for (backup, suite) in [("last", reserve), ("kept", reserve), ("first", "fyber576")] {
        std::fs::remove_dir_all(site.path("fyber-data")).unwrap();
        std::fs::rename(site.path(backup), site.path("fyber-data")).unwrap();
        let _server = site.serve();
        site.node("asleep", &counting([20])).succeeds();
        assert_eq!(site.object("device show asleep")["suite"], suite, "from {backup}");
    }
}

/// Gives every class in this configuration the reserve suite alone.
fn leave_fyber(site: &Site, file: &str) {
    let config = String::from_utf8(site.read(file)).unwrap();
    let reserve = |line| {
        if str::starts_with(line, "suites") { r#"suites = ["mlkem768+x25519"]"# } else { line }
    };
    site.write(file, config.lines().map(reserve).collect::<Vec<_>>().join("\n"));
}

#[test]
fn devices_move_to_another_class_unless_that_would_lock_them_out() {
    let mut site = Site::with(&["a", "b --class high"]);
    let _server = site.serve();
    site.node("a --suites fyber768+x25519,mlkem768+x25519", "").succeeds();
    site.start("device move a nobody --class nist").fails("nobody");
    site.start("device move a --class constrained").fails("--force");
    site.run("device move --from-class Standard --class nist");
    assert_eq!(site.column("device list", "class"), ["nist", "high"]);
    site.node("a", &counting([1])).succeeds();
    assert_eq!(site.object("device show a")["suite"], "mlkem768+x25519");

    // Its credential has no keys for this class: they come over the link.
    site.write("wing.csv", "Name\nB\n");
    site.run("device move --file wing.csv --class constrained");
    site.node("b", &counting([1])).succeeds();
    assert_eq!(site.object("device show b")["suite"], "fyber576");
}

#[test]
fn the_gateways_key_is_retired_only_once_the_fleet_has_left_it() {
    let mut site = Site::with(&["early", "late --class constrained"]);
    let server = site.serve();
    let old = site.object("key list")["id"].clone();
    let new = site.object("key add --backup fresh")["id"].clone();
    let needing_old = || site.list("key list").into_iter().find(|key| key["id"] == old).unwrap();
    let wake_until = |name, left: u64| {
        eventually(|| {
            site.node(name, "").succeeds();
            (needing_old()["devices"] == left).then_some(())
        })
    };
    wake_until("early", 1);
    site.start(&format!("key retire {old}")).fails("late");
    wake_until("late", 0);
    site.run(&format!("key retire {old}"));
    site.node("early", &counting([1])).succeeds();
    assert_eq!(site.column("device list", "key_id"), [new.clone(), new]);

    // The backup that came with the key serves the nodes that have dropped the old one.
    drop(server);
    std::fs::remove_dir_all(site.path("fyber-data")).unwrap();
    std::fs::rename(site.path("fresh"), site.path("fyber-data")).unwrap();
    let _server = site.serve();
    site.node("late", &counting([2])).succeeds();
    assert_eq!(site.values("late"), [2]);
}

#[test]
fn every_device_that_stands_in_the_way_is_listed() {
    let site = Site::with(&[]);
    let names: Vec<_> = (10..35).map(|n| format!("d{n}")).collect();
    site.write("list.csv", format!("name\n{}", names.join("\n")));
    site.run("device import list.csv --class constrained --out out");
    let refuses = |arguments: &str| {
        let output = |flag| {
            let mut refused = site.start(&format!("{arguments} {flag}"));
            assert_eq!(refused.exit().code(), Some(1));
            refused.stdout()
        };
        assert_eq!(output("").lines().collect::<Vec<_>>(), names);
        let listed: Vec<_> =
            objects(&output("--json")).iter().map(|it| it["name"].clone()).collect();
        assert_eq!(listed, names);
    };
    site.write("draft.toml", "[classes.standard]\nsuites = ['fyber576']");
    refuses("config check --file draft.toml");
    site.run("key add --backup fresh");
    refuses("key retire 1");

    site.run("key retire 1 --force");
    refuses("device move --all --class high");
    assert_eq!(site.object("config check")["locked_out"], serde_json::json!(names));
    assert!(site.run("config check").starts_with(&names.join("\n")));
}

#[test]
fn the_devices_that_keep_a_retired_keys_reserve_alive_are_listed() {
    let mut site = Site::with(&["small --class constrained"]);
    let _server = site.serve();
    site.run("key add --backup fresh");
    eventually(|| {
        site.node("small --suites fyber576", "").succeeds();
        (site.column("key list", "devices")[0] == 0).then_some(())
    });
    assert_eq!(site.object("key retire 1")["awaiting_reserve"], serde_json::json!(["small"]));
    assert!(site.run("key retire 1").starts_with("small\n"));
}

#[test]
fn a_nodes_keys_are_rotated_in_place() {
    let mut site = Site::with(&["a"]);
    let _server = site.serve();
    site.node("a", "").succeeds();
    site.run("device rotate-key a");
    eventually(|| {
        site.node("a", "").succeeds();
        let keys = site.object("device show a")["keys"].as_array().cloned().unwrap();
        keys.iter().all(|key| key["generation"] == 1 && key["rotating"] == false).then_some(())
    });
    site.node("a", &counting([1])).succeeds();
    // The credential alone holds the keys that were replaced.
    site.node("a --state blank --timeout 1", &counting([2])).fails("gave up");
    assert_eq!(site.values("a"), [1]);
}

#[test]
fn after_a_restore_nodes_return_unaided_and_no_command_fires_again() {
    let mut site = Site::with(&["a"]);
    let server = site.serve();
    site.node("a", &counting([1])).succeeds();
    site.run("send a open");
    site.run("send a close");
    site.run("backup copy");
    site.start("backup copy").fails("copy");
    assert_eq!(site.node("a", &counting([2])).succeeds().lines().count(), 2);

    drop(server);
    std::fs::remove_dir_all(site.path("fyber-data")).unwrap();
    std::fs::rename(site.path("copy"), site.path("fyber-data")).unwrap();
    let _server = site.serve();
    assert_eq!(site.node("a", &counting([3])).succeeds(), "");
    assert_eq!(site.values("a"), [1, 3]);
    assert_eq!(site.column("command list", "state"), ["unknown", "unknown"]);
}

#[test]
fn checking_a_configuration_reads_the_files_that_mqtt_names() {
    let site = Site::with(&[]);
    site.write("fyber-data/fyber.toml", "[mqtt]\nurl = 'mqtts://localhost'\nca_file = 'ca.pem'");
    assert!(site.object("config check")["warnings"][0].as_str().unwrap().contains("ca.pem"));
    site.write("fyber-data/ca.pem", "not a certificate");
    site.start("config check").fails("ca.pem: expected certificates");
}

#[test]
fn a_migration_asks_systemd_for_more_time_and_an_ordinary_start_does_not() {
    let site = Site::empty();
    std::fs::create_dir(site.path("fyber-data")).unwrap();
    let released =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/v1/gateway");
    for name in ["fyber.db", "fyber.toml", "gateway.keys"] {
        std::fs::copy(released.join(name), site.path("fyber-data").join(name)).unwrap();
    }
    let first_word = |socket: &str| {
        let systemd = std::os::unix::net::UnixDatagram::bind(site.path(socket)).unwrap();
        systemd.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let _server = site.start_with("serve --listen 127.0.0.1:0", |it| {
            it.env("NOTIFY_SOCKET", site.path(socket))
        });
        let mut heard = std::iter::repeat_with(|| {
            let mut message = [0; 64];
            let length = systemd.recv(&mut message).unwrap();
            String::from_utf8_lossy(&message[..length]).trim().to_owned()
        });
        heard.by_ref().take_while(|it| it != "READY=1").last()
    };
    assert_eq!(first_word("first").as_deref(), Some("EXTEND_TIMEOUT_USEC=90000000"));
    assert_eq!(first_word("second"), None);
}
