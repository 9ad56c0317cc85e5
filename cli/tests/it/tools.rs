use std::io::Read;
use std::process::Stdio;

use crate::site::Site;

/// The estimator's tests derive each of these figures.
#[test]
fn params_prints_what_the_kem_declares() {
    let declared = fyber_kem::SETS.iter().map(|set| {
        serde_json::json!({
            "name": set.name,
            "public_key": set.public_key,
            "ciphertext": set.ciphertext,
            "failure_log2": set.failure_log2,
            "security_bits": set.security_bits,
            "quantum_bits": set.quantum_bits,
        })
    });
    assert_eq!(Site::empty().list("params"), declared.collect::<Vec<_>>());
}

#[test]
fn vectors_have_the_sizes_that_params_states() {
    let site = Site::empty();
    let sets = site.list("params");
    assert_eq!(sets.len(), 5);
    for set in sets {
        let vectors =
            site.list(&format!("vectors --set {} --count 2", set["name"].as_str().unwrap()));
        assert_ne!(vectors[0]["seed"], vectors[1]["seed"]);
        for key in ["public_key", "ciphertext"] {
            assert_eq!(set[key], hex::decode(vectors[1][key].as_str().unwrap()).unwrap().len());
        }
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let site = Site::empty();
    let mut command = site.command("vectors --set fyber576 --count 1000000000");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn hex_holds_the_credential_at_the_boards_address() {
    let site = Site::with(&["a"]);
    site.run("credential hex a.cred --board stm32f429 --out a.hex");
    let text = String::from_utf8(site.read("a.hex")).unwrap();
    assert_eq!(text, site.run("credential hex a.cred --address 0x0811_0000"));
    assert!(text.starts_with(":020000040811E1\n:10000000"));
    let data = ihex::Reader::new(&text).flat_map(|record| match record.unwrap() {
        ihex::Record::Data { value, .. } => value,
        _ => Vec::new(),
    });
    assert_eq!(data.collect::<Vec<_>>(), site.read("a.cred"));
    site.start("credential hex a.cred --board nrf52840 --out a.cred").fails("cannot create");
    assert_eq!(site.object("credential show a.cred")["id"], site.object("device show a")["id"]);
}

/// Each subcommand has a manual page, and a place in the reference.
#[test]
fn every_command_is_documented() {
    let site = Site::empty();
    assert!(site.run("completions bash").contains("rotate-key"));
    site.run("manual --out man");
    let reference = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/cli.md");
    let reference = std::fs::read_to_string(reference).unwrap().replace('-', " ");
    let pages: Vec<_> =
        site.path("man").read_dir().unwrap().map(|page| page.unwrap().path()).collect();
    assert!(pages.contains(&site.path("man/fyber-device-add.1")));
    for page in pages {
        let command = page.file_stem().unwrap().to_str().unwrap().replace('-', " ");
        assert!(reference.contains(&command), "docs/cli.md lacks `{command}`");
    }
}
