use fastrand::Rng;
use fyber_proto::update::patch::{Bounds, Images, apply};
use fyber_proto::wire::Malformed;

use super::*;

struct Memory<'a> {
    old: &'a [u8],
    new: Vec<u8>,
}

impl Images for Memory<'_> {
    type Error = Malformed;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Malformed> {
        bytes.copy_from_slice(&self.old[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        self.new.extend(bytes);
        Ok(())
    }
}

/// Holds one block to every rule, and returns its end and its length.
fn check_block(
    (old, new): (&[u8], &[u8]),
    (offset, room): (u32, usize),
    make: impl FnOnce(&mut Writer) -> u32,
) -> (u32, usize) {
    let mut buffer = vec![0; room];
    let mut out = Writer::new(&mut buffer);
    let end = make(&mut out);
    let mut images = Memory { old, new: Vec::new() };
    let bounds = Bounds { offset, size: new.len() as u32, base_size: old.len() as u32 };
    apply(out.written(), bounds, &mut images).unwrap();
    assert!(images.new == new[offset as usize..end as usize], "the block at {offset} is wrong");
    assert!(end > offset && end - offset <= MAX_SPAN);
    assert!((end as usize).is_multiple_of(WORD) || end as usize == new.len());
    (end, out.length())
}

/// The bytes in all the blocks of a download.
fn download(old: &[u8], new: &[u8], room: usize) -> usize {
    let (patch, mut offset, mut total) = (Patch::between(old, new), 0, 0);
    while (offset as usize) < new.len() {
        let (end, length) =
            check_block((old, new), (offset, room), |out| patch.block(old, new, offset, out));
        (offset, total) = (end, total + length);
    }
    total
}

fn noise(rng: &mut Rng, length: usize) -> Vec<u8> {
    std::iter::repeat_with(|| rng.u8(..)).take(length).collect()
}

/// Noise, padding and repeats.
fn image(rng: &mut Rng, parts: usize) -> Vec<u8> {
    let part = |_| {
        let (length, period) = (1 << rng.u32(..14), rng.usize(1..40));
        match rng.u8(..5) {
            0 => vec![0; length],
            1 => vec![0xff; length],
            2 => noise(rng, period).repeat(length / period + 1),
            _ => noise(rng, length + period),
        }
    };
    (0..parts).flat_map(part).collect()
}

/// Inserts, removes or moves a part, or changes numbers in it as a linker would.
fn edit(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let start = rng.usize(..bytes.len());
    let end = (bytes.len() - 1).min(start + (1 << rng.u32(..13)));
    match rng.u8(..4) {
        0 => drop(bytes.splice(start..start, image(rng, 1))),
        1 => drop(bytes.drain(start..end)),
        2 => bytes[..end].rotate_left(start),
        _ => {
            let addends = [rng.u16(..), rng.u16(..64), rng.u16(..64).wrapping_neg()];
            for at in (start..end).step_by(rng.usize(1..40)) {
                let number = u16::from_le_bytes([bytes[at], bytes[at + 1]]);
                let moved = number.wrapping_add(addends[rng.usize(..3)]);
                bytes[at..at + 2].copy_from_slice(&moved.to_le_bytes());
            }
        }
    }
}

#[test]
fn a_block_from_any_offset_gives_the_new_image_and_is_no_worse_than_a_plain_one() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let old = image(rng, seed as usize % 20);
        let mut new = if old.is_empty() || seed % 7 == 0 { image(rng, 5) } else { old.clone() };
        (0..rng.u8(..12)).for_each(|_| edit(rng, &mut new));
        download(&old, &new, rng.usize(256..1500));

        let patch = Patch::between(&old, &new);
        for _ in 0..20 {
            let (offset, room) = (rng.u32(..new.len() as u32), 256 + rng.usize(..1 << (seed % 16)));
            let at = (offset, room);
            let plain = check_block((&[], &new), at, |out| plain_block(&new, offset, out));
            let block = check_block((&old, &new), at, |out| patch.block(&old, &new, offset, out));
            assert!(block.0 > plain.0 || (block.0 == plain.0 && block.1 <= plain.1), "{seed}");
        }
    }
}

#[test]
fn an_offset_past_the_image_or_a_full_buffer_gives_an_empty_block() {
    let (old, new) = ([1; 100], [2; 100]);
    let patch = Patch::between(&old, &new);
    for (offset, room) in [(100, 256), (101, 256), (u32::MAX, 256), (0, 0), (40, 1)] {
        let mut buffer = vec![0; room];
        let mut out = Writer::new(&mut buffer);
        assert_eq!(patch.block(&old, &new, offset, &mut out), offset);
        assert_eq!(plain_block(&new, offset, &mut out), offset);
        assert_eq!(out.length(), 0);
    }
}

#[test]
fn an_insertion_costs_little_more_than_its_bytes() {
    let rng = &mut Rng::with_seed(1);
    let old = noise(rng, 150_000);
    let new = [&old[..70_001], &noise(rng, 300), &old[70_001..]].concat();
    assert!(download(&old, &new, 1024) < 400);
}

/// A quadratic search would not finish these.
#[test]
fn padding_and_repeats_give_small_patches() {
    let rng = &mut Rng::with_seed(2);
    for unit in [vec![0], vec![0xff], noise(rng, 2), noise(rng, 7), noise(rng, 1000)] {
        let old = [noise(rng, 100), unit.repeat((1 << 20) / unit.len()), noise(rng, 100)].concat();
        let mut new = [&old[..50], b"moved", &old[50..]].concat();
        new[500_000] ^= 0x55;
        new.splice(700_000..700_000, unit.repeat(3));
        let bytes = download(&old, &new, 1024);
        assert!(bytes < 1000 + 3 * unit.len(), "{bytes} bytes for a period of {}", unit.len());
    }
}

#[test]
fn searches_are_rationed_but_never_run_out() {
    let rng = &mut Rng::with_seed(3);
    let old = noise(rng, 20_000);
    let scraps = (0..400_000).flat_map(|_| &old[rng.usize(..old.len() - 8)..][..8]);
    let new: Vec<u8> = scraps.chain(&old).copied().collect();
    let stretches = Patch::between(&old, &new).stretches;
    assert!(stretches.len() <= 1 + align::search_budget(new.len()));
    assert_eq!(stretches.last().unwrap().shift, -3_200_000);
}

#[test]
fn an_image_too_large_to_search_is_compared_in_place() {
    let old = vec![7; MAX_SEARCHED + 1];
    let new = [&[7; 5000][..], b"changed", &[7; 5000]].concat();
    assert!(download(&old, &new, 256) < 20);
}
