//! The back end for any processor, in safe Rust.

use core::hint::black_box;

use super::lanes::Lanes;
use super::{Backend, keccak};
use crate::array::Zero;
use crate::ring::Q;

#[derive(Clone, Copy)]
pub(crate) struct Portable;

impl Backend for Portable {
    #[cfg(any(test, feature = "self-test"))]
    const NAME: &str = "portable";
    type Lanes = Row;
    type State = [u64; 25];
    type Batch<T: Zero> = [T; 1];

    #[inline(never)]
    fn permute(self, state: &mut [u64; 25], rounds: usize) {
        keccak::permute(state, rounds);
    }

    #[inline]
    fn xor_words(self, state: &mut [u64; 25], first: usize, words: &[[u8; 8]]) {
        keccak::xor_words(state, first, words);
    }

    #[inline]
    fn read_words(self, state: &[u64; 25], words: &mut [[u8; 8]]) {
        keccak::read_words(state, words);
    }
}

/// Eight coefficients, which a compiler can keep in one vector register if the target has any.
///
/// A compiler finds vectors by following a whole row back from a store, and gives up after a few
/// steps or at a shuffle. Each `black_box` below gives it a store to start from, and serves no
/// other purpose.
#[derive(Clone, Copy)]
pub(crate) struct Row([i16; 8]);

impl Zero for Row {
    const ZERO: Self = Self([0; 8]);
}

/// An array with `$value` at each `$lane`.
macro_rules! each {
    ($lane:ident => $value:expr) => {{
        let mut out = [Default::default(); 8];
        for $lane in 0..8 {
            out[$lane] = $value;
        }
        out
    }};
}

impl Lanes for Row {
    const ROWS: usize = 1;
    type Wide = [i32; 8];

    #[inline(always)]
    fn splat(value: i16) -> Self {
        Self([value; 8])
    }

    #[inline(always)]
    fn load(from: &[i16]) -> Self {
        let from = &from[..8];
        Self(each!(i => from[i]))
    }

    #[inline(always)]
    fn store(self, to: &mut [i16]) {
        to[..8].copy_from_slice(&self.0);
    }

    #[inline(always)]
    fn load_bytes(from: &[u8]) -> Self {
        let from = from[..16].as_chunks().0;
        Self(each!(i => i16::from_le_bytes(from[i])))
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(each!(i => self.0[i].wrapping_add(other.0[i])))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(each!(i => self.0[i].wrapping_sub(other.0[i])))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(each!(i => self.0[i] & other.0[i]))
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self) -> Self {
        Self(each!(i => self.0[i] >> BITS))
    }

    #[inline(always)]
    fn mul_low(self, other: Self) -> Self {
        Self(each!(i => self.0[i].wrapping_mul(other.0[i])))
    }

    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        Self(each!(i => (i32::from(self.0[i]).wrapping_mul(other.0[i].into()) >> 16) as i16))
    }

    #[inline(always)]
    fn montgomery(self, value: Self, twisted: Self) -> Self {
        let x = black_box(self);
        black_box(x.mul_high(value).sub(x.mul_low(twisted).mul_high(Self::splat(Q))))
    }

    #[inline(always)]
    fn wide_zero() -> [i32; 8] {
        [0; 8]
    }

    #[inline(always)]
    fn mul_add(self, other: Self, sum: [i32; 8]) -> [i32; 8] {
        each!(i => sum[i].wrapping_add(i32::from(self.0[i]).wrapping_mul(other.0[i].into())))
    }

    #[inline(always)]
    fn halves(wide: [i32; 8]) -> (Self, Self) {
        (Self(each!(i => wide[i] as i16)), Self(each!(i => (wide[i] >> 16) as i16)))
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        let both = [self.0, other.0];
        [Self(each!(i => both[i % 2][i / 2])), Self(each!(i => both[i % 2][4 + i / 2]))]
    }

    #[inline(always)]
    fn settle(rows: &mut [Self]) {
        black_box(rows);
    }

    #[inline(always)]
    fn pack(self, bits: u32, to: &mut [u8]) {
        let mut bytes: [[u8; 2]; 8] = each!(i => self.0[i].to_le_bytes());
        let words = black_box(&mut bytes).as_flattened().as_chunks().0;
        let mut halves = [u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1])];
        for half in &mut halves {
            let even = *half & 0x0000_ffff_0000_ffff;
            let twos = even | (*half ^ even) >> (16 - bits);
            *half = twos & 0xffff_ffff | twos >> 32 << (2 * bits);
        }
        to[..8].copy_from_slice(&(halves[0] | halves[1] << (4 * bits)).to_le_bytes());
        to[8..16].copy_from_slice(&(halves[1] >> (64 - 4 * bits)).to_le_bytes());
    }

    #[inline(always)]
    fn unpack(from: &[u8], bits: u32) -> Self {
        let words = from[..16].as_chunks().0;
        let (low, high) = (u64::from_le_bytes(words[0]), u64::from_le_bytes(words[1]));
        let halves = [low, low >> (4 * bits) | high << (64 - 4 * bits)];
        Self(each!(i => (halves[i / 4] >> (i as u32 % 4 * bits)) as i16))
    }
}
