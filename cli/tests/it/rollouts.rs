//! The gateway's side of `fyber update`.

use fyber_gateway::{BadPackage, Package};
use fyber_proto::update::Manifest;
use serde_json::json;

use crate::postgres::copy_of;
use crate::site::{Site, counting, eventually};

/// Writes `VERSION-BOARD.fyu`, with a signature that only a node would find fault with.
fn package(site: &Site, version: &str, board: &str, sequence: u64, size: u32) -> String {
    let image = vec![7; size as usize];
    let hash = Package::hash_of(&image);
    let manifest = Manifest { board, version, sequence, size, hash, placement: None };
    let bytes = Package::build(&manifest, &image, |_| Ok::<_, BadPackage>(vec![0; 3309]));
    let name = format!("{version}-{board}.fyu");
    site.write(&name, bytes.unwrap());
    name
}

fn add(site: &Site, version: &str, board: &str, sequence: u64) {
    site.run(&format!("update add {}", package(site, version, board, sequence, 100)));
}

#[test]
fn images_are_added_listed_and_removed() {
    let site = Site::with(&["a"]);
    add(&site, "2", "nrf", 2);
    add(&site, "2", "stm", 7);
    let image = site.object("update add 2-nrf.fyu");
    assert_eq!(json!([image["version"], image["sequence"], image["size"]]), json!(["2", 2, 100]));
    assert_eq!(site.column("update list", "board"), ["nrf", "stm"]);
    site.run("update deploy 2 a");
    site.start("update remove 2").fails("cancel its rollout first");
    site.run("update cancel 2");
    site.run("update remove 2 --board stm");
    assert_eq!(site.column("update list", "board"), ["nrf"]);
    site.run("update remove 2");
    assert!(site.list("update list").is_empty() && site.list("update rollouts").is_empty());
    site.start("update remove 2").fails("no image matches");
}

#[test]
fn a_bad_package_or_request_is_refused_with_its_cause() {
    let site = Site::with(&["a"]);
    add(&site, "2", "nrf", 2);
    let whole = site.read("2-nrf.fyu");
    site.write("short.fyu", &whole[..whole.len() - 1]);
    site.write("firmware.elf", b"\x7fELF\x01");
    package(&site, "3", "nrf", 2, 100);
    package(&site, "4", "nrf", 4, 1_000_000);
    site.write("fyber-data/fyber.toml", "[updates]\nmax_size = \"1MB\"");
    for (arguments, cause) in [
        ("add short.fyu", "short.fyu: the package is cut short"),
        ("add firmware.elf", "an ELF file"),
        ("add absent.fyu", "absent.fyu"),
        ("add 3-nrf.fyu", "has the sequence 2"),
        ("add 4-nrf.fyu", "updates.max_size"),
        ("deploy 3 a", "no image has the version \"3\""),
        ("deploy 2 a nobody", "nobody"),
        ("deploy 2", "required"),
        ("deploy 2 --all --percent 0", "--percent"),
        ("deploy 2 --all --max-downloads 0", "1 to 10000"),
        ("pause 2", "has no rollout"),
        ("status --device nobody", "nobody"),
    ] {
        site.start(&format!("update {arguments}")).fails(cause);
    }
    assert!(site.list("update status").is_empty());
}

#[test]
fn a_rollout_is_widened_paused_and_cancelled() {
    let site = Site::with(&["a --class nist", "b --class nist", "c", "d"]);
    add(&site, "2", "nrf", 2);
    let rollout = site.object("update deploy 2 --from-class nist --percent 50 --max-downloads 7");
    assert_eq!([&rollout["devices"]["waiting"], &rollout["max_downloads"]], [1, 7]);
    site.run("update deploy 2 --from-class nist");
    assert_eq!(site.column("update status", "device"), ["a", "b"]);
    assert!(site.run("update deploy 2 --all").contains("is running: 4 waiting"));

    // A slip in the configuration is no reason to let a rollout run on.
    site.write("fyber-data/fyber.toml", "lisen = 1");
    assert_eq!(site.object("update pause 2")["state"], "paused");
    let update = site.object("update status 2 --device C");
    assert_eq!(
        ["device", "version", "state", "reason"].map(|key| &update[key]),
        ["c", "2", "waiting", "the rollout is paused"]
    );
    let rollout = site.object("update resume 2 --silence 1h");
    assert_eq!([&rollout["silence_seconds"], &rollout["max_downloads"]], [3600, 7]);
    assert_eq!(site.object("update cancel 2")["state"], "cancelled");
    assert!(site.list("update status").is_empty());
}

#[test]
fn a_node_that_cannot_update_is_shown_so_and_goes_on_delivering() {
    let mut site = Site::with(&["a", "b"]);
    add(&site, "2", "nrf", 2);
    site.run("update deploy 2 --all");
    let _server = site.serve();
    site.node("a", &counting(0..3)).succeeds();
    assert_eq!(site.values("a"), [0, 1, 2]);
    assert_eq!(site.column("update status", "state"), ["unsupported", "waiting"]);
    assert!(site.run("update status").contains("its firmware cannot update"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_gateways_share_the_cap_and_one_finishes_what_the_other_began() {
    let mut site = Site::with(&["a", "b"]);
    let image: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(400_000).collect();
    site.write("new", &image);
    site.run("update keygen --out key");
    site.run("update sign new --raw --key key --board pi --version 2 --sequence 2 --out 2.fyu");
    site.run("update add 2.fyu");
    site.run("update deploy 2 --all --max-downloads 1");
    let mut other = copy_of(&site);
    let (first, _second) = (site.serve(), other.serve());
    let start = |site: &Site, name: &str, flags: &str| {
        site.write(name, "old");
        site.node(&format!("{name} --image {name} --board pi --update-key key.pub {flags}"), "")
    };

    // At this pace the download would take minutes.
    let slow = start(&site, "a", "--pace 0.5");
    eventually(|| {
        (other.object("update status --device a")["state"] == "downloading").then_some(())
    });
    site.address = other.address.clone();
    let queued = start(&site, "b", "");
    eventually(|| site.run("update status --device b").contains("waits for a place").then_some(()));
    drop((first, slow));
    start(&site, "a", "").succeeds();
    eventually(|| (site.column("update status", "state") == ["installed"; 2]).then_some(()));
    queued.succeeds();
    assert!(site.read("a") == image && site.read("b") == image);
}
