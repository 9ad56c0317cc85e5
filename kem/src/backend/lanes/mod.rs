//! The polynomial kernels, written once over a vector of 16-bit lanes.
//!
//! Whatever touches a vector is `inline(always)`, and not in a closure: it must end up inside the
//! function that enables the processor's features, or each operation would be a call.

#[cfg(test)]
mod bounds;
mod coding;
mod ntt;
mod product;
mod twiddles;

pub(super) use coding::{compress, decompress, noise};
pub(super) use ntt::{inverse_ntt, ntt};
pub(super) use product::{dot, finish_dot};

use crate::array::Zero;
use crate::ring::Q;

/// 1/q modulo 2^16.
pub(super) const Q_INVERSE: i16 = 12929;
/// The Montgomery radix 2^16, modulo q.
const RADIX: i16 = -147;

const _: () = assert!(Q.wrapping_mul(Q_INVERSE) == 1 && ((1 << 16) - RADIX as i32) % Q as i32 == 0);

/// One or two rows of eight signed 16-bit lanes. Arithmetic wraps; loads and stores use the start
/// of their slice.
pub(crate) trait Lanes: Zero {
    const ROWS: usize;
    const WIDTH: usize = 8 * Self::ROWS;
    /// 32 bits for each lane.
    type Wide: Copy;

    fn splat(value: i16) -> Self;
    fn load(from: &[i16]) -> Self;
    fn store(self, to: &mut [i16]);
    /// Loads little-endian pairs of bytes.
    fn load_bytes(from: &[u8]) -> Self;

    /// Loads each row from a place of its own. With one row, `second` is not used.
    #[inline(always)]
    fn load_rows(first: &[i16], _second: &[i16]) -> Self {
        Self::load(first)
    }

    /// Stores row number `row` alone.
    #[inline(always)]
    fn store_row(self, _row: usize, to: &mut [i16]) {
        self.store(to);
    }

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    /// Shifts the sign in.
    fn shift_right<const BITS: i32>(self) -> Self;
    fn mul_low(self, other: Self) -> Self;
    /// floor(self * other / 2^16). `other` is never -2^15.
    fn mul_high(self, other: Self) -> Self;

    fn wide_zero() -> Self::Wide;
    /// `sum + self * other`.
    fn mul_add(self, other: Self, sum: Self::Wide) -> Self::Wide;
    /// The low and the high 16 bits.
    fn halves(wide: Self::Wide) -> (Self, Self);

    /// In each row, lanes of `self` and `other` by turns: from their first halves, then the rest.
    fn interleave(self, other: Self) -> [Self; 2];

    /// Changes nothing, but marks where code that works lane by lane meets code that moves lanes.
    #[inline(always)]
    fn settle(_vectors: &mut [Self]) {}

    /// Packs lanes of `bits` bits, at most 12, into `bits` bytes a row. Up to 16 bytes from the
    /// start of each row's place may be overwritten.
    fn pack(self, bits: u32, to: &mut [u8]);
    /// Undoes `pack`, reading as far as it writes. Each lane's higher bits are arbitrary.
    fn unpack(from: &[u8], bits: u32) -> Self;

    /// Montgomery multiplication: self * value / 2^16 modulo q, where `twisted` is value / q modulo
    /// 2^16. For |value| <= q/2 the result is within q/2 + q |self| / 2^17, so within 0.75 q.
    #[inline(always)]
    fn montgomery(self, value: Self, twisted: Self) -> Self {
        self.mul_high(value).sub(self.mul_low(twisted).mul_high(Self::splat(Q)))
    }

    /// wide / 2^16 modulo q, within q/2 + |wide| / 2^16.
    #[inline(always)]
    fn reduce_wide(wide: Self::Wide) -> Self {
        let (low, high) = Self::halves(wide);
        high.sub(low.mul_low(Self::splat(Q_INVERSE)).mul_high(Self::splat(Q)))
    }
}

/// Offsets of vectors that cover `0..len`. The last overlaps its neighbour if it must.
#[inline(always)]
fn covering(len: usize, width: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(width)).map(move |index| (index * width).min(len - width))
}
