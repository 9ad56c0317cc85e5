//! `--database`, as people come to it. `scripts/test-postgres` runs these.

mod access;
mod certificates;
mod cluster;

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::site::{Site, counting, test_database};

fn empty_database() -> String {
    test_database().expect("FYBER_TEST_DATABASE is not set")
}

/// A gateway in SQLite, with the device `a`.
pub(crate) fn local() -> Site {
    let site = Site::empty();
    site.run("init");
    site.run("device add a --out a.cred");
    site
}

/// Another machine, with a copy of the gateway's folder and of the credential of `a`.
pub(crate) fn copy_of(site: &Site) -> Site {
    let copy = Site::empty();
    fs::create_dir(copy.path("fyber-data")).unwrap();
    for file in fs::read_dir(site.path("fyber-data")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path("fyber-data").join(file.file_name())).unwrap();
    }
    copy.write("a.cred", site.read("a.cred"));
    copy
}

#[test]
#[ignore = "needs PostgreSQL"]
fn serving_from_an_empty_database_takes_the_devices_along_and_is_remembered() {
    let (mut site, url) = (local(), empty_database());
    let (mut other, before) = (copy_of(&site), site.read("fyber-data/fyber.db"));
    site.start(&format!("device list --database {url}")).fails("fyber migrate");
    let flag = format!("--database {url}");
    let servers = std::thread::scope(|scope| {
        [&mut site, &mut other].map(|it| scope.spawn(|| it.serve_with(&flag))).map(|it| it.join())
    });

    other.run("device add b --out b.cred");
    assert_eq!(site.column("device list", "name"), ["a", "b"]);
    site.run("send b open");
    assert!(other.node("b", &counting(0..2)).succeeds().contains("open"));
    assert_eq!(site.values("b"), [0, 1]);
    assert!(site.read("fyber-data/fyber.db") == before);

    // A third gateway, from the same folder as the first.
    let third = site.start("serve --listen 127.0.0.1:0");
    crate::site::eventually(|| third.stderr().contains("listening").then_some(()));
    let password = url.split([':', '@']).nth(2).unwrap();
    let logs = servers.map(|server| server.unwrap().stderr()).concat();
    let shown = [logs, site.run("status"), site.run("status --json"), site.run("config check")];
    assert!(shown[..3].iter().all(|text| text.contains("postgres://")));
    assert!(!shown.concat().contains(password));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_refuses_a_running_server_and_a_database_in_use() {
    let (mut site, url) = (local(), empty_database());
    let mut server = site.serve();
    site.node("a", &counting(0..3)).succeeds();
    site.start("migrate").fails("--database");
    site.start(&format!("migrate --database {url}")).fails("already running");
    site.start(&format!("serve --database {url}")).fails("already running");
    server.signal(Signal::TERM);
    server.exit();

    let diverged = copy_of(&site);
    diverged.run("device add b --out b.cred");
    site.run("token add ci");
    let moved = site.object(&format!("migrate --database {url}"));
    let left_behind = copy_of(&site);
    fs::remove_file(left_behind.path("fyber-data/database.url")).unwrap();
    assert_eq!([&site, &left_behind].map(|it| it.list("token list").len()), [1, 0]);
    assert_eq!([&moved["devices"], &moved["readings"]], [&json!(1), &json!(3)]);
    fs::remove_file(site.path("fyber-data/fyber.db")).unwrap();
    assert_eq!(site.values("a"), [0, 1, 2]);

    for again in [&site, &diverged] {
        again.start(&format!("migrate --database {url}")).fails("holds a store already");
    }
    diverged.start(&format!("serve --database {url}")).fails("cannot be merged");
    site.start(&format!("serve --database {}", empty_database())).fails("is empty, but");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn other_keys_and_wrong_urls_are_refused() {
    let (site, stranger, url) = (Site::empty(), local(), empty_database());
    site.start(&format!("init --database {}", url.replacen('@', "x@", 1))).fails("password");
    site.start(&format!("init --database {}", url.replace("?", "x?"))).fails("createdb");
    site.start("init --database mysql://host/name").fails("postgres://");
    site.run(&format!("init --database {url}"));
    assert!(!site.path("fyber-data/fyber.db").exists());

    for command in ["serve", "device list"] {
        stranger.start(&format!("{command} --database {url}")).fails("other keys");
    }
    stranger.start(&format!("init --dir new --database {url}")).fails("holds a store already");
    assert!(!stranger.path("new/gateway.keys").exists());
    assert_eq!(stranger.column("device list", "name"), ["a"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_url_may_be_in_the_configuration_or_the_environment_and_a_backup_needs_none() {
    let (site, url) = (Site::empty(), empty_database());
    fs::create_dir(site.path("fyber-data")).unwrap();
    site.write("fyber-data/fyber.toml", format!("database = '{url}'\ndefault_class = 'nist'"));
    site.run("init");
    site.run("device add a --out a.cred");
    site.run("backup copy");
    site.run("device add b --out b.cred");
    assert_eq!(site.column("device list --dir copy", "class"), ["nist"]);
    assert!(!String::from_utf8(site.read("copy/fyber.toml")).unwrap().contains("postgres://"));

    site.write("fyber-data/fyber.toml", format!("database = '{}'", empty_database()));
    site.start("device revoke a").fails("served last");

    let password = url.split([':', '@']).nth(2).unwrap();
    let mut list = site.command("device list --json --dir copy");
    list.env("FYBER_DATABASE", url.replace(&format!(":{password}"), ""))
        .env("PGPASSWORD", password);
    let output = list.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), 2);
    assert!(String::from_utf8_lossy(&output.stderr).contains("and not copy/fyber.db"));
    assert_eq!(site.column("device list --dir copy", "name"), ["a"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn despite_a_typo_a_revocation_reaches_the_right_store_or_none() {
    let (site, url) = (local(), empty_database());
    let stale = copy_of(&site);
    site.run(&format!("migrate --database {url}"));
    let misspell = |site: &Site, url: &str| {
        site.write("fyber-data/fyber.toml", format!("database = '{url}'\nlisen = []"));
    };
    misspell(&stale, &url);
    stale.start("device revoke a").fails("in doubt");
    misspell(&site, &empty_database());
    site.start("device revoke a").fails("in doubt");

    let is_revoked = || stale.object(&format!("device show a --database {url}"))["revoked"].clone();
    assert_eq!(is_revoked(), false);
    misspell(&site, &url);
    site.run("device revoke a");
    assert_eq!(is_revoked(), true);
}
