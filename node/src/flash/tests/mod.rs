mod queue;
mod storage;

use std::vec::Vec;

use embedded_storage::nor_flash::{NorFlash, ReadNorFlash};

use super::record::CRC;
use super::testing::{RamFlash, Tear};
use super::{FlashQueue, FlashStorage, OpenError};
use crate::{ItemKey, Queue, Storage};

const PAGE: u32 = 1024;
type Flash<const WORD: usize = 8> = RamFlash<WORD, { PAGE as usize }>;

/// Bytes that differ with `seed`. Every fourth value looks like erased flash.
fn bytes(seed: u64, length: usize) -> Vec<u8> {
    let byte = |index| if seed % 4 == 3 && index > 0 { 0xff } else { (seed + index * 31) as u8 };
    (0..length as u64).map(byte).collect()
}

/// Runs `step` on copies of `flash`, cut at each byte in turn, and hands each copy to `check`.
fn cut_everywhere<const WORD: usize>(
    flash: &Flash<WORD>,
    step: impl Fn(&Flash<WORD>),
    check: impl Fn(&Flash<WORD>),
) {
    for cut in 0.. {
        let copy = flash.snapshot();
        copy.cut_power_after(cut);
        step(&copy);
        if copy.is_powered() {
            return;
        }
        copy.restore_power();
        check(&copy);
    }
}

#[test]
fn the_format_is_stable() {
    let mut flash = Flash::<8>::new(5, Tear::Garbled);
    let mut storage = FlashStorage::open(flash.clone(), 0..2 * PAGE).unwrap();
    storage.write(ItemKey::TICKET, b"abc").unwrap();
    let mut queue = FlashQueue::open(flash.clone(), 2 * PAGE..5 * PAGE).unwrap();
    queue.push(b"abc").unwrap();
    queue.release(1).unwrap();

    let mut hex = |address, length| {
        let mut bytes = std::vec![0; length];
        flash.read(address, &mut bytes).unwrap();
        bytes.iter().map(|byte| std::format!("{byte:02x}")).collect::<std::string::String>()
    };
    let positions = "00".repeat(16);
    assert_eq!(hex(0, 32), std::format!("465953010100020002000000{positions}831dad10"));
    assert_eq!(hex(64, 16), "01fe03006162630000000000ec314b36");
    assert_eq!(hex(2 * PAGE, 32), std::format!("465951010100030003000000{positions}940ca620"));
    assert_eq!(hex(2 * PAGE + 64, 24), "01fe0b000000000000000000616263000000000045d41b56");
    assert_eq!(hex(2 * PAGE + 88, 16), "02fd0800010000000000000060440e62");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let mut flash = Flash::<8>::new(2, Tear::Garbled);
    let mut header = [0; 32];
    header[..4].copy_from_slice(b"FYS\x02");
    let checksum = CRC.checksum(&header[..28]);
    header[28..].copy_from_slice(&checksum.to_le_bytes());
    flash.write(PAGE, &header).unwrap();
    assert_eq!(FlashStorage::open(flash.clone(), 0..2 * PAGE).unwrap_err(), OpenError::Version(2));
    assert_eq!(flash.bytes_changed(), 32);
}

#[test]
fn a_changed_layout_is_refused() {
    let flash = Flash::<8>::new(4, Tear::Garbled);
    FlashStorage::open(flash.clone(), 0..2 * PAGE).unwrap().write(ItemKey::BOOT, b"1").unwrap();
    assert_eq!(FlashStorage::open(flash.clone(), 0..4 * PAGE).unwrap_err(), OpenError::Layout);
    assert_eq!(FlashQueue::open(flash, 0..4 * PAGE).unwrap_err(), OpenError::Layout);
}

#[test]
fn unusable_ranges_are_refused() {
    let flash = Flash::<8>::new(4, Tear::Garbled);
    for (start, end) in [(0, 0), (PAGE, 0), (0, PAGE), (8, 4 * PAGE + 8), (0, 6 * PAGE)] {
        assert!(matches!(FlashStorage::open(flash.clone(), start..end), Err(OpenError::Range(_))));
        assert!(matches!(FlashQueue::open(flash.clone(), start..end), Err(OpenError::Range(_))));
    }
}

#[test]
fn a_silent_flash_is_not_taken_for_an_empty_one() {
    let flash = Flash::<8>::new(2, Tear::Garbled);
    flash.cut_power_after(0);
    flash.clone().erase(0, PAGE).unwrap_err();
    assert_eq!(FlashStorage::open(flash, 0..2 * PAGE).unwrap_err(), OpenError::Unreadable);
}

#[test]
fn foreign_contents_count_as_empty() {
    let mut flash = Flash::<8>::new(5, Tear::Garbled);
    flash.write(0, &bytes(1, 5 * PAGE as usize)).unwrap();
    let mut storage = FlashStorage::open(flash.clone(), 0..2 * PAGE).unwrap();
    assert_eq!(storage.read(ItemKey::BOOT, &mut [0; 8]), Ok(None));
    storage.write(ItemKey::BOOT, b"1").unwrap();
    let mut queue = FlashQueue::open(flash, 2 * PAGE..5 * PAGE).unwrap();
    queue.push(b"1").unwrap();
    assert_eq!(queue.positions(), 0..1);
}
