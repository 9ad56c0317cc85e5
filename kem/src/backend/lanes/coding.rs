//! Between bytes and coefficients: noise, compression and decompression.

use super::{Lanes, covering};
use crate::ring::{Poly, Q};
use crate::secret::Secret;

/// Word i of `bytes` gives coefficients i and i + n/2 as round(a - c) and round(b + c).
///
/// From the lowest bit, the word holds c, a and b: each is a uniform part, then two coins.
#[inline(always)]
pub(crate) fn noise<V: Lanes, R: Poly>(bytes: &[u8], poly: &mut R) {
    let bytes = &bytes[..R::LEN];
    let (low, high) = poly.as_mut().split_at_mut(R::LEN / 2);
    for at in covering(R::LEN / 2, V::WIDTH) {
        let word = V::load_bytes(&bytes[2 * at..]);
        // Each second coin now weighs as much as the first, so the fields count sixteenths.
        let word = word.sub(word.shift_right::<1>().and(V::splat(1 << 4 | 1 << 9 | 1 << 14)));
        let c = word.and(V::splat(63));
        let a = word.shift_right::<5>().and(V::splat(62));
        let b = word.shift_right::<10>().and(V::splat(62));
        a.sub(c).add(V::splat(8)).shift_right::<4>().store(&mut low[at..]);
        b.add(c).sub(V::splat(39)).shift_right::<4>().store(&mut high[at..]);
    }
}

/// round(2^(14 + bits) / q), for each number of bits.
const SCALES: [i16; 13] = {
    let mut scales = [0; 13];
    let mut bits = 0;
    while bits < scales.len() {
        scales[bits] = (((1 << (14 + bits)) + Q as i32 / 2) / Q as i32) as i16;
        bits += 1;
    }
    scales
};

#[inline(always)]
pub(crate) fn compress<V: Lanes, R: Poly>(poly: &R, bits: u32, out: &mut [u8]) {
    let scale = V::splat(SCALES[bits as usize]);
    let mut padded = Secret::<R::Bytes>::ZERO;
    for row in covering(R::ROWS, V::ROWS) {
        let x = V::load(&poly.as_ref()[8 * row..]);
        // The floor of a number within 1/4 of x 2^bits / q: the rounded value, or one less.
        let guess = x.mul_low(V::splat(4)).mul_high(scale);
        let excess = x.mul_low(V::splat(1 << bits)).sub(guess.mul_low(V::splat(Q)));
        let rounded = guess.sub(V::splat(Q / 2).sub(excess).shift_right::<15>());
        let to = &mut padded.as_mut()[row * bits as usize..];
        rounded.and(V::splat((1 << bits) - 1)).pack(bits, to);
    }
    out.copy_from_slice(&padded.as_ref()[..out.len()]);
}

#[inline(always)]
pub(crate) fn decompress<V: Lanes, R: Poly>(bytes: &[u8], bits: u32, poly: &mut R) {
    let mut padded = Secret::<R::Bytes>::ZERO;
    padded.as_mut()[..bytes.len()].copy_from_slice(bytes);
    for row in covering(R::ROWS, V::ROWS) {
        let y = V::unpack(&padded.as_ref()[row * bits as usize..], bits);
        let fraction = y.mul_low(V::splat(1 << (15 - bits))).and(V::splat(i16::MAX));
        let doubled = fraction.mul_high(V::splat(4 * Q));
        doubled.add(V::splat(1)).shift_right::<1>().store(&mut poly.as_mut()[8 * row..]);
    }
}
