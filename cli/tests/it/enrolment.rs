use std::os::unix::fs::PermissionsExt;

use crate::site::{Site, counting, eventually};

#[test]
fn nothing_is_overwritten() {
    let site = Site::with(&["a"]);
    let credential = site.read("a.cred");
    site.start("init").fails("already");
    site.start("device add a --out other.cred").fails("already");
    site.start("device add b --out a.cred").fails("a.cred");
    site.start("device add b --class gold --out b.cred").fails("gold");
    assert_eq!(site.column("device list", "name"), ["a"]);
    assert_eq!(site.read("a.cred"), credential);
    assert_eq!(site.path("a.cred").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_spreadsheets_list_is_imported_while_serving_and_again_without_harm() {
    let mut site = Site::with(&[]);
    let _server = site.serve();
    let table = "\u{feff}Plant 7\r\n\r\n Class \tNAME\r\nNIST \t00123\r\n\tKu\u{308}che\r\n";
    site.write("list.txt", table.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(site.object("device import list.txt --out out")["added"], 2);
    assert_eq!(site.column("device list", "name"), ["00123", "Küche"]);
    assert_eq!(site.column("device list --never-seen", "class"), ["nist", "standard"]);

    let credential = site.read("out/00123.cred");
    assert_eq!(site.object("device import list.txt --out out")["added"], 0);
    assert_eq!(site.read("out/00123.cred"), credential);
    site.node("out/00123", &counting([1])).succeeds();
    assert_eq!(site.column("device list --suite mlkem768+x25519", "name"), ["00123"]);
}

#[test]
fn a_bad_row_is_named_and_nothing_is_enrolled() {
    let site = Site::with(&[]);
    for row in ["../escape,", "/etc/x,", "b,gold", "A,", ",high", "3.52099E+14,", "b,high,x"] {
        site.write("list.csv", format!("name,class\na,high\n\n{row}\n"));
        site.start("device import list.csv --out out").fails("list.csv, line 4");
    }
    assert!(site.list("device list").is_empty());
    assert!(!site.path("out/a.cred").exists() && !site.path("escape.cred").exists());
}

#[test]
fn an_import_that_was_killed_is_finished_by_running_it_again() {
    let mut site = Site::with(&[]);
    site.write("list.csv", (0..300).fold("name\n".to_owned(), |list, n| list + &format!("d{n}\n")));
    let import = site.start("device import list.csv --out out");
    eventually(|| site.path("out").read_dir().ok()?.next()?.ok());
    drop(import);
    assert!(matches!(site.list("device list").len(), 0 | 300));

    site.run("device import list.csv --out out");
    assert_eq!(site.list("device list").len(), 300);
    let _server = site.serve();
    for node in ["out/d0", "out/d299"] {
        site.node(node, &counting([1])).succeeds();
    }
}

#[test]
fn a_factory_needs_only_the_public_keys() {
    let (mut site, factory) = (Site::with(&[]), Site::empty());
    site.run("key export --out keys");
    factory.write("keys", site.read("keys"));
    factory.write("batch.csv", "name;class\na;high\n");
    let _server = site.serve();
    for (board, option) in [(1, ""), (2, "--replace")] {
        factory.run(&format!(
            "credential make batch.csv --keys keys --out {board} --manifest {board}.txt"
        ));
        site.write("manifest", factory.read(&format!("{board}.txt")));
        site.write(&format!("{board}.cred"), factory.read(&format!("{board}/a.cred")));
        if board == 2 {
            site.start("device import-manifest manifest").fails("already");
        }
        site.run(&format!("device import-manifest manifest {option}"));
        site.node(&board.to_string(), &counting([board])).succeeds();
    }
    assert_eq!(site.values("a"), [1, 2]);
    assert!(!factory.path("fyber-data").exists());
}
