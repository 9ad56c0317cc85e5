use fyber_proto::update::{STAMP_MAGIC, STAMP_SIZE, Stamp};
use ihex::Record;

use super::*;
use crate::update::Algorithm;

const RELEASE: Release = Release { board: "nrf52840", version: "1.1", sequence: 7 };

fn parse(file: impl AsRef<[u8]>) -> Result<Image, String> {
    Image::parse(Path::new("f"), file.as_ref()).map_err(|error| format!("{error:#}"))
}

fn placed(address: u32, bytes: &[u8]) -> Image {
    Image { address: Some(address), bytes: bytes.to_vec() }
}

/// Intel HEX with a record for each part.
fn hex(parts: &[(u32, &[u8])]) -> String {
    let records = parts.iter().flat_map(|&(address, bytes)| {
        let data = Record::Data { offset: address as u16, value: bytes.to_vec() };
        [Record::ExtendedLinearAddress((address >> 16) as u16), data]
    });
    let records: Vec<_> = records.chain([Record::EndOfFile]).collect();
    ihex::create_object_file_representation(&records).unwrap()
}

/// As GNU ld links for 0x8000: the first segment starts with the file's headers, and the second
/// runs in RAM but is loaded behind the code. It ends in variables that take no room in the file.
fn elf(sections: u32) -> Vec<u8> {
    let words = [
        &[0x464c_457f, 0x01_0101, 0, 0, 0x28_0002, 1, 0x8000, 52][..],
        &[if sections > 0 { 128 } else { 0 }, 0, 32 << 16 | 52, 40 << 16 | 2, sections],
        &[1, 0, 0x8000 - 116, 0x8000 - 116, 120, 120, 5, 4],
        &[1, 120, 0x2000_0000, 0x8008, 4, 64, 6, 4],
        &[b"code", b"data", b"note"].map(|text| u32::from_le_bytes(*text)),
        &[0; 10],
        &[0, 1, 6, 0x8000, 116, 4, 0, 0, 4, 0],
        &[0, 1, 3, 0x2000_0000, 120, 4, 0, 0, 4, 0],
        &[0, 8, 3, 0x2000_0004, 124, 60, 0, 0, 4, 0],
        &[0, 1, 0, 0, 124, 4, 0, 0, 1, 0],
    ];
    words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
}

#[test]
fn elf_gives_its_sections_where_they_are_loaded_or_else_its_segments() {
    assert_eq!(parse(elf(5)), Ok(placed(0x8000, b"code\xff\xff\xff\xffdata")));
    let bytes = [&elf(0)[..120], b"\xff\xff\xff\xffdata"].concat();
    assert_eq!(parse(elf(0)), Ok(placed(0x8000 - 116, &bytes)));
}

#[test]
fn hex_gives_the_same_image_however_it_was_saved() {
    let text = hex(&[(0x801_0004, b"end"), (0x800_fffe, b"over")]);
    for text in [
        text.to_lowercase(),
        format!("\u{feff}{}\x1a", text.replace('\n', "\r\n")),
        format!("\n {}", text.replace('\n', " \r\r")),
    ] {
        assert_eq!(parse(text), Ok(placed(0x800_fffe, b"over\xff\xffend")));
    }
}

#[test]
fn the_offsets_of_a_segment_wrap_around() {
    let image = parse(":020000021000EC\n:02FFFF000102FD\n:00000001FF").unwrap();
    assert_eq!(image, placed(0x1_0000, &[&[2][..], &[0xff; 0xfffe], &[1]].concat()));
}

#[test]
fn every_cut_is_noticed() {
    for file in [elf(5), hex(&[(0, b"one"), (3, b"two")]).trim().into()] {
        (0..file.len()).for_each(|length| drop(parse(&file[..length]).unwrap_err()));
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let good = hex(&[(0x8000, b"code")]);
    let spread: Vec<_> = (0..=128).map(|index| (index << 18, &b"x"[..])).collect();
    for (file, cause) in [
        (hex(&[]), "nothing to put into flash"),
        (hex(&[(0, b"one"), (2, b"two")]), "overlap at 0x2"),
        (hex(&[(0, b"a"), (0x4_0002, b"b")]), "nothing from 0x1 to 0x40002"),
        (hex(&[(u32::MAX, b"ab")]), "line 2: the part at 0xffffffff does not fit"),
        (hex(&spread), "limit of 32 MiB"),
        (good.repeat(2), "line 4: the file goes on"),
        (good.replace("636F", "646F"), "line 2: the record is damaged: invalid checksum"),
        ("#!/bin/sh\n".into(), "--raw"),
        ("FYBU".into(), "it is a package"),
    ] {
        let refusal = parse(file).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(parse(hex(&spread[..128])).unwrap().bytes.len(), (127 << 18) + 1);
    // A shared object, and a segment that names an interpreter.
    for at in [16, 84] {
        let mut file = elf(5);
        file[at] = 3;
        assert!(parse(file).unwrap_err().contains("--raw signs a program for Linux"));
    }
}

fn key() -> PrivateKey {
    PrivateKey::parse(PrivateKey::generate(Algorithm::MlDsa44).unwrap().as_bytes()).unwrap()
}

#[test]
fn signing_fills_in_the_stamp_and_changes_nothing_else() {
    let firmware = |stamp: Stamp| [b"front", &stamp.to_bytes()[..], b"back"].concat();
    let (built, key) = (firmware(Stamp::unsigned("nrf52840", "a longer version")), key());
    let size = built.len() as u32;
    let stamp = Stamp { board: "nrf52840", version: "1.1", sequence: 7, size };
    let signed_before = firmware(Stamp { sequence: 99, ..stamp });
    let placement = |is_stamped| Some(Placement { address: 0x8000, is_stamped });
    for (image, expected) in [
        (placed(0x8000, &built), (placement(true), firmware(stamp))),
        (placed(0x8000, &signed_before), (placement(true), firmware(stamp))),
        (placed(0x8000, b"no stamp"), (placement(false), b"no stamp".into())),
        (Image { address: None, bytes: built.clone() }, (None, built.clone())),
    ] {
        let file = image.sign(RELEASE, &key).unwrap();
        let package = Package::parse(&file).unwrap();
        assert_eq!((package.manifest().placement, package.image().to_vec()), expected);
        key.public_key().verify(&package).unwrap();
    }
}

#[test]
fn an_image_whose_stamp_is_in_doubt_is_not_signed() {
    let (stamp, key) = (Stamp::unsigned("nrf52840", "").to_bytes(), key());
    let changed = |at: usize, byte| [&stamp[..at], &[byte], &stamp[at + 1..]].concat();
    for (bytes, cause) in [
        (Stamp::unsigned("stm32f429", "").to_bytes().into(), "the board \"stm32f429\""),
        (stamp.repeat(2), "two stamps, at 0x8000 and 0x805c"),
        (stamp[..STAMP_SIZE - 1].into(), "cut short"),
        (changed(STAMP_MAGIC.len() - 1, 2), "another format"),
        (changed(30, 0xff), "damaged"),
    ] {
        let refusal = placed(0x8000, &bytes).sign(RELEASE, &key).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let release = Release { version: &"9".repeat(33), ..RELEASE };
    assert!(placed(0, &stamp).sign(release, &key).unwrap_err().to_string().contains("1 to 32"));
}
