//! `fyber node --image`, updated by a real gateway.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::site::{Process, Site, counting, eventually};

const NODE: &str = "pump --image app --board pi --update-key spare.pub --update-key key.pub";

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(|| rng.u8(..)).take(length).collect()
}

/// A running gateway, two keys, and a device whose image is `app`.
fn fleet() -> (Site, Process) {
    let mut site = Site::with(&["pump"]);
    site.run("update keygen --out key");
    site.run("update keygen --out spare --algorithm ml-dsa-44");
    site.write("app", "old");
    let server = site.serve();
    (site, server)
}

fn add(site: &Site, key: &str, sequence: u64, image: &[u8]) {
    site.write("image", image);
    let release = format!("--board pi --version v{sequence} --sequence {sequence}");
    site.run(&format!("update sign image --raw --key {key} {release} --out package"));
    site.run("update add package");
}

fn deploy(site: &Site, key: &str, sequence: u64, image: &[u8]) {
    add(site, key, sequence, image);
    site.run(&format!("update deploy v{sequence} pump"));
}

fn status(site: &Site) -> Value {
    site.object("update status --device pump")
}

fn program(site: &Site, script: &str) {
    site.write("script", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(site.path("script"), Permissions::from_mode(0o755)).unwrap();
}

fn leftovers(site: &Site) -> bool {
    ["app.download", "app.new"].iter().any(|name| site.path(name).exists())
}

#[test]
fn an_update_replaces_the_file_and_is_reported_before_the_node_exits() {
    let (site, _server) = fleet();
    fs::set_permissions(site.path("app"), Permissions::from_mode(0o751)).unwrap();
    let first = noise(1, 50_001);
    // The second is a patch, is shorter, and has the other key's signature.
    let second = [&first[..9000], b"changed", &first[20_000..]].concat();
    for (key, sequence, image) in [("key", 1, &first), ("spare", 2, &second)] {
        deploy(&site, key, sequence, image);
        assert_eq!(site.node(&format!("{NODE} --retain ram"), "").succeeds(), "");
        assert!(site.read("app") == *image);
        assert_eq!(status(&site)["state"], "installed");
        assert_eq!(site.object("device show pump")["firmware"], format!("v{sequence}"));
    }
    assert_eq!(site.path("app").metadata().unwrap().permissions().mode() & 0o7777, 0o751);
    assert!(!leftovers(&site));
}

#[test]
fn steady_readings_arrive_once_each_across_the_restart() {
    let (site, _server) = fleet();
    deploy(&site, "key", 1, &noise(1, 20_000));
    let (mut node, mut sent) = (site.node(NODE, ""), 0);
    eventually(|| {
        node.write(&counting(sent..sent + 200));
        sent += 200;
        (status(&site)["state"] == "installed").then_some(())
    });
    node.succeeds();
    assert_eq!(json!(site.values("pump")), json!((0..sent).collect::<Vec<_>>()));
}

#[test]
fn a_download_goes_on_after_a_kill_or_a_stop() {
    let (site, _server) = fleet();
    let image = noise(1, 500_000);
    deploy(&site, "key", 1, &image);
    let downloaded = || site.path("app.download").metadata().map_or(0, |file| file.len());
    let starts = |node: &Process| node.stderr().matches("downloading an update").count();
    for (signal, reach, expected) in [(Signal::KILL, 10_000, 1), (Signal::TERM, 30_000, 0)] {
        let mut node = site.node(&format!("{NODE} --pace 0.1 --log info"), "");
        node.end_input();
        eventually(|| (downloaded() > reach).then_some(()));
        node.signal(signal);
        assert_eq!(node.exit().success(), signal == Signal::TERM);
        assert_eq!((starts(&node), site.read("app")), (expected, b"old".into()));
    }
    let mut node = site.node(&format!("{NODE} --log info"), "");
    node.end_input();
    assert!(node.exit().success() && starts(&node) == 0);
    assert!(site.read("app") == image);
    assert_eq!(status(&site)["state"], "installed");
}

#[test]
fn the_program_gets_a_copy_and_only_its_success_replaces_the_file() {
    let (site, _server) = fleet();
    fs::rename(site.path("app"), site.path("target")).unwrap();
    symlink("target", site.path("app")).unwrap();
    deploy(&site, "key", 4, b"new");
    for (script, options, cause) in [
        ("exit 3", "./script", "./script failed (exit status: 3)"),
        ("sleep 1000; true", "./script --on-update-timeout 0.1", "./script was killed"),
        ("", "./missing", "cannot run ./missing"),
    ] {
        program(&site, script);
        let mut node = site.node(&format!("{NODE} --on-update {options}"), "");
        node.end_input();
        assert!(node.exit().success() && node.stderr().contains(cause), "{cause}");
        let status = status(&site);
        assert_eq!(status["state"], "failed");
        assert!(status["reason"].as_str().unwrap().contains("installer"));
        assert!(site.read("app") == b"old" && !site.path("target.download").exists());
        site.run("update retry v4 pump");
        site.run("update resume v4");
    }

    let seen = "echo $FYBER_UPDATE_VERSION $FYBER_UPDATE_SEQUENCE $(cat \"$1\") $(cat app) >> seen";
    program(&site, &format!("{seen}; echo noise; echo spoilt > \"$1\""));
    assert_eq!(site.node(&format!("{NODE} --on-update ./script"), "").succeeds(), "");
    assert_eq!((site.read("seen"), site.read("target")), (b"v4 4 new old\n".into(), b"new".into()));
    assert!(site.path("app").is_symlink() && !site.path("target.new").exists());
    assert_eq!(status(&site)["state"], "installed");
}

#[test]
fn a_node_that_is_killed_during_its_program_runs_that_again() {
    let (site, _server) = fleet();
    deploy(&site, "key", 1, b"new");
    program(&site, "[ -e ran ] || kill -KILL $PPID; echo >> ran");
    let node = format!("{NODE} --on-update ./script");
    assert_eq!(site.node(&node, "").exit().code(), None);
    eventually(|| site.path("ran").exists().then_some(()));
    assert_eq!(site.read("app"), b"old");
    site.node(&node, "").succeeds();
    assert_eq!((site.read("app"), site.read("ran")), (b"new".into(), b"\n\n".into()));
    assert!(status(&site)["state"] == "installed" && !leftovers(&site));
}

#[test]
fn a_strangers_image_is_refused_and_an_older_one_also_without_the_state() {
    let (site, _server) = fleet();
    site.run("update keygen --out stranger");
    deploy(&site, "stranger", 9, b"bad");
    site.node(NODE, "").succeeds();
    assert!(status(&site)["reason"].as_str().unwrap().contains("signature"));
    assert!(site.read("app") == b"old" && !leftovers(&site));

    deploy(&site, "key", 5, b"five");
    site.node(NODE, "").succeeds();
    fs::remove_file(site.path("pump.cred.state")).unwrap();
    deploy(&site, "key", 3, b"three");
    site.node(NODE, "").succeeds();
    assert_eq!(site.read("app"), b"five");
    assert!(status(&site)["reason"].as_str().unwrap().contains("sequence"));
}

#[test]
fn bad_options_are_refused_with_their_cause() {
    let (site, _server) = fleet();
    for (options, cause) in [
        ("--image app --board pi", "--update-key"),
        ("--sequence 3", "--image"),
        ("--image gone --board pi --update-key key.pub", "cannot update gone"),
        ("--image . --board pi --update-key key.pub", "not a regular file"),
        ("--image app --board pi --update-key key", "it is a private key"),
        ("--image app --board= --update-key key.pub", "1 to 32 bytes"),
    ] {
        site.node(&format!("pump {options}"), "").fails(cause);
    }
}
