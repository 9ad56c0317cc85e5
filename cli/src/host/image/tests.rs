use std::fs;

use super::*;

fn entry(sequence: u64, image: &str) -> String {
    let hash = hex::encode(Package::hash_of(image.as_bytes()));
    format!(r#"{{"sequence":{sequence},"version":"v{sequence}","hash":"{hash}"}}"#)
}

/// The sequence and the version that a node starts with.
fn start(path: &Path, sequence: u64) -> Result<(u64, &'static str), String> {
    let mut settings = Settings::default();
    settings.firmware = "given";
    let file = ImageFile { path, board: "pi", sequence, keys: &[], installer: None };
    let (firmware, _) = file.open(&mut settings).map_err(|error| format!("{error:#}"))?;
    Ok((firmware.sequence, settings.firmware))
}

#[test]
fn a_node_that_was_killed_on_either_side_of_the_rename_knows_which_image_it_has() {
    let folder = tempfile::tempdir().unwrap();
    let [image, record] = ["app", "app.sequence"].map(|name| folder.path().join(name));
    let (installed, pending) = (entry(3, "old"), entry(5, "new"));
    for (contents, expected) in [("old", (3, "v3")), ("new", (5, "v5"))] {
        fs::write(&image, contents).unwrap();
        let text = format!(r#"{{"format":1,"installed":{installed},"pending":{pending}}}"#);
        fs::write(&record, text).unwrap();
        assert_eq!(start(&image, 1), Ok(expected));
        // Putting an old file back by hand lowers no floor.
        fs::write(&image, "older").unwrap();
        assert_eq!(start(&image, 1), Ok(expected));
    }
    assert_eq!(start(&image, 6), Ok((6, "given")));
}

#[test]
fn a_record_that_cannot_be_read_stops_the_node_and_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [image, record] = ["app", "app.sequence"].map(|name| folder.path().join(name));
    fs::write(&image, "").unwrap();
    assert_eq!(start(&image, 2), Ok((2, "given")));
    let misspelt = format!(r#"{{"format":1,"instalked":{},"pending":null}}"#, entry(3, ""));
    for (text, cause) in [("", "damaged"), (&misspelt, "damaged"), (r#"{"format":2}"#, "newer")] {
        fs::write(&record, text).unwrap();
        assert!(start(&image, 0).unwrap_err().contains(cause), "{text}");
        assert_eq!(fs::read_to_string(&record).unwrap(), text);
    }
}

#[test]
fn two_nodes_cannot_update_one_file() {
    let image = tempfile::NamedTempFile::new().unwrap();
    let path = image.path();
    let file = ImageFile { path, board: "pi", sequence: 0, keys: &[], installer: None };
    let _first = file.open(&mut Settings::default()).unwrap();
    assert!(start(path, 0).unwrap_err().contains("another node"));
}
