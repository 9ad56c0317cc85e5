use std::vec::Vec;

use super::{Flash, PAGE, bytes, cut_everywhere};
use crate::flash::FlashStorage;
use crate::flash::testing::{RamFlash, Tear};
use crate::{ItemKey, Storage, StorageError, Suite};

const KEYS: [ItemKey; 3] = [ItemKey::BOOT, ItemKey::TICKET, ItemKey::COMMAND];

fn open<const WORD: usize>(flash: &Flash<WORD>) -> FlashStorage<Flash<WORD>> {
    FlashStorage::open(flash.clone(), 0..2 * PAGE).unwrap()
}

fn contents(storage: &mut impl Storage) -> [Vec<u8>; 3] {
    KEYS.map(|key| {
        let mut buffer = [0; 512];
        let length = storage.read(key, &mut buffer).unwrap();
        assert_ne!(length, Some(0));
        buffer[..length.unwrap_or(0)].to_vec()
    })
}

fn survives_every_cut<const WORD: usize>(tear: Tear) {
    let flash = Flash::<WORD>::new(2, tear);
    let mut old = <[Vec<u8>; 3]>::default();
    // Far enough to erase a segment that has been used.
    for step in (0..).take_while(|_| flash.erase_counts()[0] < 2) {
        let (key, value) = (step % 3, bytes(step as u64, [20, 251, 0, 130, 57][step % 5]));
        let mut new = old.clone();
        new[key] = value.clone();
        cut_everywhere(
            &flash,
            |flash| _ = open(flash).write(KEYS[key], &value),
            |flash| {
                let mut storage = open(flash);
                let mut found = contents(&mut storage);
                assert!(found == old || found == new, "step {step}");
                storage.write(ItemKey::BOOT, b"next").unwrap();
                found[0] = b"next".to_vec();
                assert_eq!(contents(&mut open(flash)), found);
            },
        );
        open(&flash).write(KEYS[key], &value).unwrap();
        assert_eq!(contents(&mut open(&flash)), new);
        old = new;
    }
}

#[test]
fn a_cut_at_any_byte_leaves_the_old_value_or_the_new() {
    survives_every_cut::<4>(Tear::Garbled);
}

#[test]
fn a_cut_at_any_byte_is_survived_where_torn_words_are_unreadable() {
    survives_every_cut::<8>(Tear::Unreadable);
    survives_every_cut::<32>(Tear::Unreadable);
}

#[test]
fn a_counter_never_goes_back_through_cut_after_cut() {
    for tear in [Tear::Garbled, Tear::Unreadable] {
        let flash = Flash::<8>::new(2, tear);
        let (mut used, mut boots) = (0, 0);
        for round in 0..4000u64 {
            flash.cut_power_after(round * round % if round % 3 == 0 { 1201 } else { 23 });
            let mut storage = open(&flash);
            let mut counter = [0; 8];
            if flash.is_powered() {
                storage.read(ItemKey::BOOT, &mut counter).unwrap();
                let next = u64::from_le_bytes(counter) + 1;
                assert!(next > used);
                if storage.write(ItemKey::BOOT, &next.to_le_bytes()).is_ok() {
                    (used, boots) = (next, boots + 1);
                }
            }
            flash.restore_power();
        }
        assert!((200..3000).contains(&boots), "{boots} boots");
    }
}

#[test]
fn writing_goes_on_after_a_failure_without_a_reset() {
    let flash = Flash::<8>::new(2, Tear::Unreadable);
    while flash.erase_counts()[1] == 0 {
        for cut in 0.. {
            let flash = flash.snapshot();
            let mut storage = open(&flash);
            flash.cut_power_after(cut);
            let _ = storage.write(ItemKey::TICKET, &[1; 400]);
            if flash.is_powered() {
                break;
            }
            flash.restore_power();
            storage.write(ItemKey::BOOT, b"later").unwrap();
            assert_eq!(contents(&mut open(&flash))[0], b"later");
        }
        open(&flash).write(ItemKey::TICKET, &[2; 400]).unwrap();
    }
}

#[test]
fn one_decayed_bit_costs_at_most_the_record_that_it_is_in() {
    let flash = Flash::<8>::new(2, Tear::Garbled);
    let mut storage = open(&flash);
    for key in KEYS {
        storage.write(key, &[7; 16]).unwrap();
    }
    for bit in 0..200 * 8 {
        let flash = flash.snapshot();
        flash.decay(bit / 8, 1 << (bit % 8));
        let hit = (bit as usize / 8).checked_sub(64).map(|offset| offset / 24);
        for (index, value) in contents(&mut open(&flash)).iter().enumerate() {
            assert_eq!(value, if hit == Some(index) { &[][..] } else { &[7; 16] });
        }
    }
}

#[test]
fn what_cannot_fit_is_refused_without_wear_or_loss() {
    let flash = Flash::<8>::new(2, Tear::Garbled);
    let mut storage = open(&flash);
    storage.write(ItemKey::TICKET, &[1; 500]).unwrap();
    for length in [500, 70_000] {
        assert_eq!(storage.write(ItemKey::COMMAND, &bytes(0, length)), Err(StorageError::Full));
    }
    assert_eq!(flash.erase_counts(), [1, 0]);
    storage.write(ItemKey::TICKET, &[2; 500]).unwrap();
    assert_eq!(contents(&mut storage)[1], [2; 500]);
    assert_eq!(storage.read(ItemKey::TICKET, &mut [0; 499]), Err(StorageError::Damaged));
}

/// Erase cycles in ten years of a boot every five minutes, and a rekey and a command every day,
/// with every item at its largest and every gateway key replaced twice.
fn cycles_in_ten_years(pages: u32, suites: &[Suite]) -> u32 {
    const DAYS: u32 = 30;
    let flash = RamFlash::<4, 4096>::new(pages as usize, Tear::Garbled);
    let mut storage = FlashStorage::open(flash.clone(), 0..pages * 4096).unwrap();
    let mut write = |key, length| storage.write(key, &bytes(0, length)).unwrap();
    for &suite in suites.iter().chain([&Suite::RESERVE]) {
        write(ItemKey::suite_keys(suite), 128);
        write(ItemKey::gateway_key(suite, false), suite.public_key_size() + 16);
        write(ItemKey::gateway_key(suite, true), suite.public_key_size() + 16);
    }
    for _ in 0..DAYS {
        (0..2).for_each(|_| write(ItemKey::TICKET, 128));
        (0..2).for_each(|_| write(ItemKey::COMMAND, 160));
        (0..2 * 24 * 12).for_each(|_| write(ItemKey::BOOT, 64));
    }
    flash.erase_counts().into_iter().max().unwrap() * 3653 / DAYS
}

#[test]
fn the_stated_pages_last_ten_years() {
    let classes: [(u32, &[Suite]); 3] = [
        (8, &[Suite::FYBER768_X25519]),
        (8, &[Suite::FYBER576, Suite::FYBER648]),
        (10, &[Suite::FYBER864_X25519, Suite::FYBER1152_X25519]),
    ];
    for (pages, suites) in classes {
        let cycles = cycles_in_ten_years(pages, suites);
        std::println!("{suites:?}: {cycles} erase cycles on {pages} pages");
        assert!(cycles < 10_000);
    }
}
