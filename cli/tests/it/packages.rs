//! Keys and packages, away from any gateway.

use std::os::unix::fs::PermissionsExt;

use fyber::firmware::intel_hex;
use fyber_proto::update::Stamp;
use ml_dsa::{MlDsa65, Signature, VerifyingKey};
use pkcs8::DecodePublicKey;
use serde_json::json;

use crate::site::Site;

const SIGN: &str = "update sign --key key --board pi --version 1.10 --sequence 7";

fn laptop() -> Site {
    let site = Site::empty();
    site.run("update keygen --out key");
    site.write("app", "#!/bin/sh\n");
    site
}

#[test]
fn only_a_public_key_is_printed_for_c() {
    let site = laptop();
    let text = site.run("update c-key key.pub");
    let byte = |cell: &str| u8::from_str_radix(cell.trim().strip_prefix("0x")?, 16).ok();
    let pem = String::from_utf8(site.read("key.pub")).unwrap();
    let key = VerifyingKey::<MlDsa65>::from_public_key_pem(&pem).unwrap();
    assert_eq!(Vec::from_iter(text.split(',').filter_map(byte)), key.encode()[..]);
    site.start("update c-key key").fails("private");
}

#[test]
fn a_key_is_private_and_is_never_overwritten() {
    let site = laptop();
    assert_eq!(site.path("key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let keys = || ["key", "key.pub"].map(|name| site.read(name));
    let before = keys();
    site.start("update keygen --out key").fails("key already exists");
    for out in ["key", "key.pub", "app"] {
        site.start(&format!("{SIGN} app --raw --out {out}")).fails("is no package");
    }
    assert_eq!(keys(), before);

    site.write("half.pub", "mine");
    site.start("update keygen --out half").fails("half.pub already exists");
    assert!(!site.path("half").exists());
    site.start("update keygen --out no/key").fails("cannot create no/key: No such file");
}

#[test]
fn show_gives_what_another_verifier_needs() {
    let site = laptop();
    site.run(&format!("{SIGN} app --raw --out app.fyu"));
    let shown = site.object("update show app.fyu --key key.pub");
    let fields = ["board", "version", "sequence", "size", "algorithm", "verified"];
    assert_eq!(json!(fields.map(|it| &shown[it])), json!(["pi", "1.10", 7, 10, "ml-dsa-65", true]));

    let [message, context, signature] = ["message", "context", "signature"]
        .map(|field| hex::decode(shown[field].as_str().unwrap()).unwrap());
    let key = String::from_utf8(site.read("key.pub")).unwrap();
    let key = VerifyingKey::<MlDsa65>::from_public_key_pem(&key).unwrap();
    assert!(key.verify_with_context(
        &message,
        &context,
        &Signature::try_from(&*signature).unwrap()
    ));

    let first = site.read("app.fyu");
    site.run(&format!("{SIGN} app --raw --out app.fyu"));
    assert_eq!(site.read("app.fyu"), first);
    assert!(!site.path("fyber-data").exists());
}

#[test]
fn only_the_signers_key_verifies_a_package() {
    let site = laptop();
    for set in ["ml-dsa-44", "ml-dsa-65", "ml-dsa-87"] {
        site.run(&format!("update keygen --out {set} --algorithm {set}"));
        site.run(&format!(
            "{} app --raw --out p",
            SIGN.replace("--key key", &format!("--key {set}"))
        ));
        assert_eq!(site.object(&format!("update show p --key {set}.pub"))["algorithm"], set);
        let cause = if set == "ml-dsa-65" { "another key has made" } else { "is for ml-dsa-65" };
        site.start("update show p --key key.pub").fails(cause);
    }
    assert_eq!(site.object("update show p")["verified"], false);
    site.start("update show p --key key").fails("it is a private key");
    site.start(&format!("{} app --raw --out p", SIGN.replace("--key key", "--key key.pub")))
        .fails("it is a public key");
}

#[test]
fn the_factory_gets_the_stamped_image() {
    let site = laptop();
    let hex = |stamp: Stamp| intel_hex(0xfff0, &[&[7; 8], &stamp.to_bytes()[..]].concat()).unwrap();
    site.write("app.hex", hex(Stamp::unsigned("pi", "")));
    assert_eq!(site.object(&format!("{SIGN} app.hex --out app.fyu"))["stamped"], true);
    let stamped = hex(Stamp { board: "pi", version: "1.10", sequence: 7, size: 100 });
    assert_eq!(site.run("update hex app.fyu"), *stamped);
    site.run("update hex app.fyu --out factory.hex");
    assert_eq!(site.read("factory.hex"), stamped.as_bytes());
    site.start("update hex app.fyu --out key").fails("cannot create key");

    site.run(&format!("{SIGN} app --raw --out app.fyu"));
    site.start("update hex app.fyu").fails("no address");
}

#[test]
fn what_is_no_image_leaves_no_package() {
    let site = laptop();
    site.write("empty", "");
    std::os::unix::fs::symlink("/bin/sh", site.path("program")).unwrap();
    std::fs::File::create(site.path("huge")).unwrap().set_len((32 << 20) + 1).unwrap();
    for (image, cause) in [
        ("app", "neither ELF nor Intel HEX"),
        ("program", "--raw"),
        ("empty --raw", "empty"),
        ("huge --raw", "limit"),
    ] {
        site.start(&format!("{SIGN} {image} --out p")).fails(cause);
        assert!(!site.path("p").exists());
    }
}
