//! The files of firmware updates, and the blocks in which an image travels.

use std::sync::LazyLock;

use fyber::firmware::intel_hex;
use fyber::update::{Image, PrivateKey, PublicKey, Release};
use fyber_fuzz::{Input, reach};
use fyber_gateway::Package;
use fyber_gateway::patch::Patch;
use fyber_proto::update::Stamp;
use fyber_proto::update::patch::{Bounds, Images, MAX_SPAN, WORD, apply};
use fyber_proto::wire::{Malformed, Writer};

use crate::{Parser, scratch_file, with_crc};

pub const PACKAGE: Parser = Parser {
    name: "package",
    seeds: || {
        let public = PUBLIC.to_pem().unwrap();
        let mut changed = SIGNED.clone();
        changed[SIGNED.len() / 2] ^= 1;
        vec![SIGNED.clone(), changed, KEY_FILE.as_bytes().into(), public.into()]
    },
    goals: &["a package", "a changed package", "a private key", "a public key"],
    check: package,
};

pub const IMAGE: Parser = Parser {
    name: "image",
    seeds: || {
        let hex = intel_hex(0xfff8, &firmware()).unwrap();
        let segmented = b":020000021000EC\r\n:02FFFF000102FD\r\n:00000001FF";
        vec![hex.as_bytes().into(), segmented.into(), elf()]
    },
    goals: &["ELF", "Intel HEX", "a stamp"],
    check: image,
};

pub const PATCH: Parser = Parser {
    name: "patch",
    seeds: || vec![b"\0\0\0\0\0\x80a quick brown fox jumps, a quick brown fix jumps".into()],
    goals: &["a block", "a block that reads the old image"],
    check: patch,
};

const RELEASE: Release = Release { board: "board", version: "1.0", sequence: 7 };

/// A key whose seed is all zeros, so that a finding can be replayed.
const KEY_FILE: &str = "-----BEGIN PRIVATE KEY-----\n\
    MDQCAQAwCwYJYIZIAWUDBAMRBCKAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n\
    AAAAAAAA\n\
    -----END PRIVATE KEY-----\n";

thread_local! {
    static KEY: PrivateKey = PrivateKey::parse(KEY_FILE.as_bytes()).unwrap();
}
static PUBLIC: LazyLock<PublicKey> = LazyLock::new(|| KEY.with(PrivateKey::public_key));
static SIGNED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    KEY.with(|key| Image { address: Some(0x8000), bytes: firmware() }.sign(RELEASE, key).unwrap())
});

fn firmware() -> Vec<u8> {
    [b"code", &Stamp::unsigned(RELEASE.board, "").to_bytes()[..]].concat()
}

/// One segment with one section, which is the firmware.
fn elf() -> Vec<u8> {
    let size = firmware().len() as u32;
    let words = [
        &[0x464c_457f, 0x01_0101, 0, 0, 0x28_0002, 1, 0, 52, 84, 0, 32 << 16 | 52, 40 << 16 | 1, 2]
            [..],
        &[1, 164, 0x8000, 0x8000, size, size, 5, 4],
        &[0; 10],
        &[0, 1, 6, 0x8000, 164, size, 0, 0, 4, 0],
    ];
    words.concat().into_iter().flat_map(u32::to_le_bytes).chain(firmware()).collect()
}

fn package(bytes: &[u8]) {
    if PrivateKey::parse(bytes).is_ok() {
        reach("a private key");
    }
    if let Ok(key) = PublicKey::parse(bytes) {
        reach("a public key");
        assert_eq!(PublicKey::parse(key.to_pem().unwrap().as_bytes()).unwrap(), key);
    }
    let (head, image) = bytes.split_at(bytes.len().saturating_sub(firmware().len()));
    let mended = [&with_crc(&head[..head.len().saturating_sub(4)]), image].concat();
    for bytes in [bytes, &mended] {
        let Ok(package) = Package::parse(bytes) else { continue };
        assert_eq!(package.encode(), bytes);
        let is_signed = bytes == *SIGNED;
        reach(if is_signed { "a package" } else { "a changed package" });
        assert_eq!(PUBLIC.verify(&package).is_ok(), is_signed);
    }
}

fn image(bytes: &[u8]) {
    let mut files = vec![bytes.to_vec()];
    files.extend(str::from_utf8(bytes).map(with_checksums));
    for file in files {
        let image = match Image::read(&scratch_file("firmware", &file)) {
            Ok(image) => image,
            Err(error) => {
                assert!(error.to_string().contains("firmware"), "{error}");
                continue;
            }
        };
        reach(if file[0] == 0x7f { "ELF" } else { "Intel HEX" });
        assert!((1..=Package::MAX_IMAGE).contains(&image.bytes.len()));
        // Long gaps would only slow the rest.
        if image.bytes.len() <= 4096 {
            let hex = intel_hex(image.address.unwrap(), &image.bytes).unwrap();
            assert_eq!(Image::read(&scratch_file("copy", hex.as_bytes())).unwrap(), image);
            sign(&image);
        }
    }
}

fn sign(image: &Image) {
    let Ok(file) = KEY.with(|key| image.clone().sign(RELEASE, key)) else { return };
    let package = Package::parse(&file).unwrap();
    if package.manifest().placement.unwrap().is_stamped {
        reach("a stamp");
        let Release { board, version, sequence } = RELEASE;
        let stamp = Stamp { board, version, sequence, size: image.bytes.len() as u32 }.to_bytes();
        let at = package.image().windows(stamp.len()).position(|it| it == stamp).unwrap();
        let expected = [&image.bytes[..at], &stamp, &image.bytes[at + stamp.len()..]].concat();
        assert_eq!(package.image(), expected);
    } else {
        assert_eq!(package.image(), image.bytes);
    }
}

/// Intel HEX with the checksum of each record mended, which would otherwise keep the fuzzer out.
fn with_checksums(text: &str) -> Vec<u8> {
    let mend = |line: &str| {
        let body = line.get(1..line.len().checked_sub(2)?)?;
        let pairs = (0..body.len()).step_by(2).map(|at| body.get(at..at + 2));
        let mut bytes = pairs.map(|pair| u8::from_str_radix(pair?, 16).ok());
        let checksum = bytes.try_fold(0u8, |sum, byte| Some(sum.wrapping_sub(byte?)))?;
        Some(format!(":{body}{checksum:02X}\n"))
    };
    text.lines().filter_map(mend).collect::<String>().into()
}

/// It panics on a read outside the old image.
struct Memory<'a> {
    old: &'a [u8],
    new: Vec<u8>,
}

impl Images for Memory<'_> {
    type Error = Malformed;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Malformed> {
        reach("a block that reads the old image");
        bytes.copy_from_slice(&self.old[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        self.new.extend(bytes);
        Ok(())
    }
}

fn patch(bytes: &[u8]) {
    static OLD: [u8; 2 * MAX_SPAN as usize] = [0; _];
    let mut input = Input(bytes);
    let (offset, size) = (input.number() as u32, !(input.number() as u32));
    let old = &OLD[usize::from(input.word()) % (OLD.len() + 1)..];
    let (room, share) = (40 + usize::from(input.byte()), usize::from(input.byte()));

    // The rest is a block from anyone.
    let mut images = Memory { old, new: Vec::new() };
    if apply(input.0, Bounds { offset, size, base_size: old.len() as u32 }, &mut images).is_ok() {
        reach("a block");
    }
    assert!(images.new.len() <= MAX_SPAN.min(size.saturating_sub(offset)) as usize);

    // It is also two images, and the gateway's blocks must turn one into the other.
    let (old, new) = input.0.split_at(input.0.len() * share / 255);
    let (patch, mut buffer) = (Patch::between(old, new), vec![0; room]);
    let mut images = Memory { old, new: Vec::new() };
    while images.new.len() < new.len() {
        let (offset, mut out) = (images.new.len() as u32, Writer::new(&mut buffer));
        let end = patch.block(old, new, offset, &mut out) as usize;
        let bounds = Bounds { offset, size: new.len() as u32, base_size: old.len() as u32 };
        apply(out.written(), bounds, &mut images).unwrap();
        assert!(end > offset as usize && (end.is_multiple_of(WORD) || end == new.len()));
        assert_eq!(images.new, new[..end]);
    }
}
