//! Between bytes and coefficients: noise, the matrix, compression and decompression.

use core::arch::asm;

use super::pair::{Pair, each, multiply_add, pairs, pairs_mut};
use crate::ring::{Poly, Q};
use crate::sample::{self, REJECT_BELOW};

/// The same sums as the other back ends', kept from going negative so that no lane borrows.
#[inline(always)]
pub(super) fn noise<R: Poly>(bytes: &[u8], poly: &mut R) {
    const fn both(value: i16) -> i32 {
        Pair::both(value).0
    }
    let words = bytes[..R::LEN].as_chunks().0;
    let (low, high) = pairs_mut(poly.as_mut()).split_at_mut(R::LEN / 4);
    for at in 0..R::LEN / 4 {
        let word = i32::from_le_bytes(words[at]);
        let word = word.wrapping_sub((word >> 1) & both(1 << 4 | 1 << 9 | 1 << 14));
        let (c, a, b) = (word & both(63), (word >> 5) & both(62), (word >> 10) & both(62));
        let sums = [
            a.wrapping_add(both(64 + 8)).wrapping_sub(c),
            b.wrapping_add(c).wrapping_add(both(64 - 39)),
        ];
        let [first, second] = each!(k in 0 1 => Pair((sums[k] >> 4) & both(15)).sub(Pair::both(4)));
        first.store(&mut low[at]);
        second.store(&mut high[at]);
    }
}

#[inline(always)]
pub(super) fn uniform(mut words: &[[u8; 8]], row: &mut [i16]) -> usize {
    let mut filled = 0;
    loop {
        let rest = &mut row[filled..];
        let (now, later) = words.split_at(words.len().min(rest.len() / 5));
        if now.is_empty() {
            return filled + sample::uniform(later.iter().map(|w| u64::from_le_bytes(*w)), rest);
        }
        filled += write_digits(now, rest);
        words = later;
    }
}

/// Writes the five digits of each accepted word, and returns how many that makes. Those of a
/// refused word are written too, and the next word's replace them.
#[inline(always)]
fn write_digits(words: &[[u8; 8]], digits: &mut [i16]) -> usize {
    /// Multiplies (`low`, `$high`) by q, giving (`low`, `$next_high`) and a digit above them.
    macro_rules! digit {
        ($offset:literal, $high:literal, $next_high:literal) => {
            concat!(
                concat!("umull {low}, ", $next_high, ", {low}, {q}\n"),
                "movs {digit}, #0\n",
                concat!("umlal ", $next_high, ", {digit}, ", $high, ", {q}\n"),
                concat!("strh {digit}, [{next}, #", $offset, "]"),
            )
        };
    }
    assert!(!words.is_empty() && words.len() <= digits.len() / 5);
    let (words, start) = (words.as_ptr_range(), digits.as_mut_ptr());
    let mut next = start;
    // SAFETY: the loop reads each word once, and writes at most five digits further on for each.
    unsafe {
        asm!(
            "2: ldr {high}, [{word}, #4]",
            "ldr {low}, [{word}], #8",
            digit!(0, "{high}", "{other}"),
            digit!(2, "{other}", "{high}"),
            digit!(4, "{high}", "{other}"),
            digit!(6, "{other}", "{high}"),
            digit!(8, "{high}", "{other}"),
            "cmp {low}, {least_low}",
            "sbcs {other}, {other}, {least_high}",
            "it hs",
            "addhs {next}, #10",
            "cmp {word}, {end}",
            "bne 2b",
            word = inout(reg) words.start => _,
            end = in(reg) words.end,
            next = inout(reg) next,
            q = in(reg) Q as u32,
            least_low = in(reg) REJECT_BELOW as u32,
            least_high = in(reg) (REJECT_BELOW >> 32) as u32,
            low = out(reg) _,
            high = out(reg) _,
            other = out(reg) _,
            digit = out(reg) _,
            options(nostack),
        );
    }
    (next.addr() - start.addr()) / size_of::<i16>()
}

/// Calls `$kernel` with `$bits` as a constant. Inlined, so that only the widths in use take flash.
macro_rules! with_bits {
    ($bits:expr, $kernel:ident $arguments:tt) => {
        with_bits!($bits, $kernel $arguments, 1 4 5 6 10 11 12)
    };
    ($bits:expr, $kernel:ident $arguments:tt, $($width:literal)*) => {
        match $bits {
            $($width => $kernel::<$width> $arguments,)*
            _ => unreachable!(),
        }
    };
}

#[inline(always)]
pub(super) fn compress<R: Poly>(poly: &R, bits: u32, out: &mut [u8]) {
    with_bits!(bits, compress_rows(poly.as_ref(), out));
}

#[inline(always)]
pub(super) fn decompress<R: Poly>(bytes: &[u8], bits: u32, poly: &mut R) {
    with_bits!(bits, decompress_rows(bytes, poly.as_mut()));
}

/// x / q is computed to 26 binary places, with an error below 1.1 in the last. At 12 bits, the
/// nearest that x 2^26 / q comes to a tie is 2.3.
#[inline(never)]
fn compress_rows<const BITS: usize>(coefficients: &[i16], out: &mut [u8]) {
    const RECIPROCAL: i32 = (((1 << (26 + 16)) + Q as i64 / 2) / Q as i64) as i32;
    for (row, out) in coefficients.as_chunks::<8>().0.iter().zip(out.as_chunks_mut::<BITS>().0) {
        let mut packed = 0u128;
        each!(pair in 0 1 2 3 => {
            let scaled = Pair::load(&pairs(row)[pair]).scale(RECIPROCAL, 1 << (25 - BITS));
            each!(k in 0 1 => {
                let rounded = (scaled[k] as u32 >> (26 - BITS)) & ((1 << BITS) - 1);
                packed |= u128::from(rounded) << (BITS * (2 * pair + k));
            })
        });
        // By words, because a copy of an odd length would be a call.
        let (words, rest) = out.as_chunks_mut();
        each!(k in 0 1 2 => if k < BITS / 4 {
            words[k] = ((packed >> (32 * k)) as u32).to_le_bytes();
        });
        each!(k in 0 1 2 => if k < BITS % 4 {
            rest[k] = (packed >> (32 * (BITS / 4) + 8 * k)) as u8;
        });
    }
}

#[inline(never)]
fn decompress_rows<const BITS: usize>(bytes: &[u8], coefficients: &mut [i16]) {
    for (bytes, row) in bytes.as_chunks::<BITS>().0.iter().zip(coefficients.as_chunks_mut::<8>().0)
    {
        let mut packed = 0u128;
        let (words, rest) = bytes.as_chunks();
        each!(k in 0 1 2 => if k < BITS / 4 {
            packed |= u128::from(u32::from_le_bytes(words[k])) << (32 * k);
        });
        each!(k in 0 1 2 => if k < BITS % 4 {
            packed |= u128::from(rest[k]) << (32 * (BITS / 4) + 8 * k);
        });
        each!(pair in 0 1 2 3 => {
            let [low, high] = each!(k in 0 1 => {
                let y = (packed >> (BITS * (2 * pair + k))) as i32 & ((1 << BITS) - 1);
                multiply_add(y, i32::from(Q) << (16 - BITS), 1 << 15)
            });
            Pair::from_high_halves(low, high).store(&mut pairs_mut(row)[pair]);
        });
    }
}
