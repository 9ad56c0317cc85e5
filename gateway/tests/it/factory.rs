use std::fs;

use fyber_gateway::PublicKeys;
use fyber_proto::Credential;

use crate::{assert_refused, contents, enrolled, named, scratch};

#[test]
fn a_factory_needs_and_returns_only_public_keys() {
    let (dir, mut gateway) = scratch();
    let path = |name: &str| dir.path().join(name);
    gateway.public_keys().unwrap().write(path("keys")).unwrap();
    let keys = PublicKeys::read(path("keys")).unwrap();
    let make = |names| keys.manufacture(&named(names), &path("out"), &path("manifest"), |_, _| ());

    make(&["a"]).unwrap();
    let first = contents(&path("out"));
    assert_eq!(make(&["a", "b"]).unwrap().already_enrolled, 1);
    assert_refused(make(&["c"]), "manifest already exists");
    assert_eq!((contents(&path("out")).len(), &contents(&path("out"))[0]), (2, &first[0]));

    let manifest = fs::read_to_string(path("manifest")).unwrap();
    let credential = Credential::parse(&first[0].1).unwrap();
    assert!(!manifest.contains(&hex::encode(credential.seed().expose())));

    fs::write(path("manifest"), format!("\u{feff}{}", manifest.replace('\n', "\r\n\r\n"))).unwrap();
    for added in [2, 0] {
        assert_eq!(
            gateway.import_manifest(&path("manifest"), false, |_, _| ()).unwrap().added,
            added
        );
    }
    assert_eq!(gateway.device("a").unwrap().id, credential.device_id());

    // An old manifest does not let a replaced board back in.
    let successor = gateway.reissue("a").unwrap();
    assert_eq!(gateway.import_manifest(&path("manifest"), true, |_, _| ()).unwrap().added, 0);
    assert_eq!(gateway.device("a").unwrap().id, successor.device_id());
}

#[test]
fn a_bad_manifest_names_its_line_and_changes_nothing() {
    let (dir, mut gateway) = scratch();
    let manifest = |keys: PublicKeys, name: &str| {
        let path = dir.path().join(name);
        keys.manufacture(&named(&[name]), &dir.path().join("out"), &path, |_, _| ()).unwrap();
        fs::read_to_string(path).unwrap()
    };
    let [good, other, taken] =
        ["good", "other", "taken"].map(|name| manifest(gateway.public_keys().unwrap(), name));
    let foreign = manifest(scratch().1.public_keys().unwrap(), "foreign");
    gateway.enrol(&named(&["taken"])).unwrap();

    let path = dir.path().join("manifest");
    for (line, expected) in [
        (foreign, "line 2: the credential was made for another gateway"),
        (taken.clone(), "line 2: a device named \"taken\" is already enrolled"),
        (good.replace("good", "twin"), "the same credential"),
        (other.replace("other", "../x"), "cannot name a device"),
        (other.replace("standard", "high"), "would be locked out"),
        (other.replace("_key\":\"", "_key\":\"00"), "key is damaged"),
        (other.replace("version\":1", "version\":2"), "needs a newer fyber"),
        (other[..200].to_owned(), "this is not a line of a factory's manifest"),
    ] {
        fs::write(&path, good.clone() + &line).unwrap();
        assert_refused(gateway.import_manifest(&path, false, |_, _| ()), expected);
        assert_eq!(enrolled(&gateway), ["taken"]);
    }

    let old_board = gateway.device("taken").unwrap().id;
    fs::write(&path, taken).unwrap();
    gateway.import_manifest(&path, true, |_, _| ()).unwrap();
    assert_ne!(gateway.device("taken").unwrap().id, old_board);
}
