use core::ops::Range;
use std::vec::Vec;

use super::{Flash, PAGE, bytes, cut_everywhere};
use crate::flash::FlashQueue;
use crate::flash::ring::Ring;
use crate::flash::testing::Tear;
use crate::{MAX_ENTRY, Queue, StorageError};

fn open<const WORD: usize>(flash: &Flash<WORD>) -> FlashQueue<Flash<WORD>> {
    FlashQueue::open(flash.clone(), 0..3 * PAGE).unwrap()
}

fn entry(position: u64) -> Vec<u8> {
    bytes(position, [MAX_ENTRY, 1, 200, 37, 300][position as usize % 5])
}

fn push(queue: &mut impl Queue) -> Result<(), StorageError> {
    queue.push(&entry(queue.positions().end))
}

fn read(queue: &mut impl Queue, position: u64) -> Result<Vec<u8>, StorageError> {
    let mut buffer = [0; MAX_ENTRY];
    queue.read(position, &mut buffer).map(|length| buffer[..length].to_vec())
}

/// Checks every entry, and returns their positions.
fn verify(queue: &mut impl Queue) -> Range<u64> {
    for position in queue.positions() {
        assert_eq!(read(queue, position), Ok(entry(position)), "at {position}");
    }
    queue.positions()
}

/// Pushes while there is room, and otherwise releases two entries.
fn step(queue: &mut impl Queue) -> Result<(), StorageError> {
    match push(queue) {
        Err(StorageError::Full) => queue.release(queue.positions().start + 2),
        result => result,
    }
}

fn survives_every_cut<const WORD: usize>(tear: Tear) {
    let flash = Flash::<WORD>::new(3, tear);
    while flash.erase_counts()[0] < 2 {
        let before = flash.snapshot();
        let mut queue = open(&flash);
        let old = queue.positions();
        step(&mut queue).unwrap();
        let new = verify(&mut queue);
        cut_everywhere(
            &before,
            |flash| _ = step(&mut open(flash)),
            |flash| {
                let mut queue = open(flash);
                let found = verify(&mut queue);
                assert!(found == old || found == new, "{found:?} is neither {old:?} nor {new:?}");
                queue.release(found.end).unwrap();
                push(&mut queue).unwrap();
                assert_eq!(verify(&mut open(flash)), found.end..found.end + 1);
            },
        );
    }
}

#[test]
fn a_cut_at_any_byte_leaves_the_old_queue_or_the_new() {
    survives_every_cut::<4>(Tear::Garbled);
}

#[test]
fn a_cut_at_any_byte_is_survived_where_torn_words_are_unreadable() {
    survives_every_cut::<8>(Tear::Unreadable);
}

#[test]
fn nothing_pushed_is_lost_through_cut_after_cut() {
    for tear in [Tear::Garbled, Tear::Unreadable] {
        let flash = Flash::<16>::new(3, tear);
        let mut sure = 0..0;
        for round in 0..1500u64 {
            let mut queue = open(&flash);
            let found = verify(&mut queue);
            assert!((sure.start..=sure.start + 2).contains(&found.start));
            assert!((sure.end..=sure.end + 1).contains(&found.end));
            sure = found;
            flash.cut_power_after(round * round % if round % 2 == 0 { 2503 } else { 41 });
            while step(&mut queue).is_ok() {
                sure = queue.positions();
            }
            flash.restore_power();
        }
        assert!(sure.start > 500, "{sure:?}");
    }
}

#[test]
fn a_full_queue_can_be_released_one_entry_at_a_time() {
    let flash = Flash::<32>::new(3, Tear::Garbled);
    let mut queue = open(&flash);
    for _ in 0..5 {
        while queue.push(b"x").is_ok() {}
        assert!(queue.positions().count() >= 30);
        for position in queue.positions() {
            queue.release(position + 1).unwrap();
            assert_eq!(open(&flash).positions(), position + 1..queue.positions().end);
        }
    }
}

#[test]
fn entries_can_be_read_in_any_order_and_wear_is_even() {
    let flash = Flash::<1>::new(3, Tear::Garbled);
    let mut queue = open(&flash);
    for _ in 0..300 {
        step(&mut queue).unwrap();
        for position in verify(&mut queue).rev() {
            assert_eq!(read(&mut queue, position), Ok(entry(position)));
        }
    }
    assert_eq!(read(&mut queue, 0), Err(StorageError::Failed));
    let erases = flash.erase_counts();
    assert!(erases[2] > 10 && erases[0] - erases[2] <= 1, "{erases:?}");
}

#[test]
fn a_decayed_entry_is_reported_and_the_others_keep_their_positions() {
    let flash = Flash::<8>::new(3, Tear::Garbled);
    let mut queue = open(&flash);
    (0..3).for_each(|_| push(&mut queue).unwrap());
    flash.decay(64 + 400 + 2, 0x40);
    for mut queue in [queue, open(&flash)] {
        let found = [0, 1, 2].map(|position| read(&mut queue, position));
        assert_eq!(found, [Ok(entry(0)), Err(StorageError::Damaged), Ok(entry(2))]);
    }
}

#[test]
fn a_wild_position_claims_no_more_entries_than_would_fit() {
    let flash = Flash::<8>::new(3, Tear::Garbled);
    let (mut ring, _) = Ring::open(flash.clone(), *b"FYQ", 0..3 * PAGE, PAGE).unwrap();
    ring.advance(0..1 << 60, |_, first| Ok(first)).unwrap();
    assert_eq!(open(&flash).positions(), (1 << 60) - 192..1 << 60);
}

#[test]
fn a_failed_push_never_stands_in_for_the_next_one() {
    for cut in 0..24 {
        let flash = Flash::<1>::new(3, Tear::Garbled);
        let mut queue = open(&flash);
        push(&mut queue).unwrap();
        flash.cut_power_after(cut);
        queue.push(b"refused").unwrap_err();
        assert_eq!(read(&mut queue, 0), Err(StorageError::Failed));
        flash.restore_power();
        push(&mut queue).unwrap();
        assert_eq!(verify(&mut open(&flash)), 0..2);
    }
}
