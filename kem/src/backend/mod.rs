//! The kernels that take the time, and the choice among their implementations.
//!
//! Each kernel states the bounds that it needs and gives. The provided bodies are written over a
//! [`Lanes`] type, so a back end names its vector type and overrides what it can do better. All
//! back ends agree modulo q, though not always on the representative.

#[cfg(avx2)]
mod avx2;
#[cfg(cortex_m4)]
mod cortex_m4;
#[cfg_attr(cortex_m4, allow(dead_code))]
mod keccak;
mod lanes;
#[cfg(neon)]
mod neon;
#[cfg(any(avx2, neon))]
mod parallel;
#[cfg_attr(cortex_m4, allow(dead_code))]
mod portable;

use crate::array::{Array, Zero};
use crate::hash::{Digest, Label, hash};
use crate::key_code::{self, Merge};
use crate::ring::Poly;
use crate::sample::{self, MATRIX_WORDS, NoiseBlock};
use crate::sponge::TURBOSHAKE256;
use lanes::Lanes;

#[cfg(avx2)]
pub(crate) use avx2::Avx2;
#[cfg(cortex_m4)]
pub(crate) use cortex_m4::clear;
#[cfg_attr(cortex_m4, allow(unused_imports))]
pub(crate) use portable::Portable;

// `Baseline` is the best back end that needs no detection at run time.
#[cfg(not(any(cortex_m4, neon)))]
pub(crate) use Portable as Baseline;
#[cfg(cortex_m4)]
pub(crate) use cortex_m4::CortexM4 as Baseline;
#[cfg(neon)]
pub(crate) use neon::Neon as Baseline;

/// Evaluates `$body` with `$scheme` bound to the set `$set` on the best back end.
macro_rules! with_scheme {
    ($set:ty, |$scheme:ident| $body:expr) => {
        match () {
            #[cfg(avx2)]
            () if let Some(backend) = $crate::backend::Avx2::detect() => {
                let $scheme = $crate::pke::Scheme::<$set, _>::new(backend);
                $body
            }
            () => {
                let $scheme = $crate::pke::Scheme::<$set, _>::new($crate::backend::Baseline);
                $body
            }
        }
    };
}
pub(crate) use with_scheme;

/// A value of this type proves that the processor can run its kernels.
///
/// No kernel may branch on, index by or divide a coefficient or a hashed byte, except those that
/// see public data only: `uniform`, the two for matrix rows, and `part_pairs`.
pub(crate) trait Backend: Copy {
    #[cfg(any(test, feature = "self-test"))]
    const NAME: &str;
    /// The vector that the provided kernels compute with.
    type Lanes: Lanes;
    /// One Keccak state, in any representation in which the zero state is `ZERO`.
    type State: Zero;
    /// `[T; WAYS]`.
    type Batch<T: Zero>: Array<T>;
    /// Keccak states permuted at once, at most 4. As many rows of the matrix are on the stack.
    const WAYS: usize = Self::Batch::<u8>::LEN;

    /// Runs a provided kernel with this back end's processor features enabled.
    #[inline(always)]
    fn enter<T>(self, kernel: impl FnOnce() -> T) -> T {
        kernel()
    }

    /// Keccak-p\[1600\] with 12 or 24 rounds.
    fn permute(self, state: &mut Self::State, rounds: usize);

    /// XORs little-endian words into the state, starting at word `first`.
    fn xor_words(self, state: &mut Self::State, first: usize, words: &[[u8; 8]]);

    /// Reads the first words of the state.
    fn read_words(self, state: &Self::State, words: &mut [[u8; 8]]);

    /// Block i is the first of TurboSHAKE256(`label.advance(i)` || `seed`).
    fn noise_blocks(self, label: Label, seed: &[u8; 32], blocks: &mut Self::Batch<NoiseBlock>) {
        for (index, block) in blocks.as_mut().iter_mut().enumerate() {
            hash(self, TURBOSHAKE256, label.advance(index), None, seed, block);
        }
    }

    /// Samples up to `WAYS` consecutive rows of `width` coefficients. Output: 0..q.
    fn matrix_rows(self, label: Label, rho: &[u8], _width: usize, rows: &mut [i16]) {
        const { assert!(Self::WAYS == 1) };
        sample::matrix_row(self, label, rho, rows);
    }

    /// `matrix_rows` of fewer than `WAYS` rows. It also computes a digest, in a state that would be
    /// idle. That may be secret.
    fn matrix_rows_and_hash(
        self,
        (matrix_label, rho): (Label, &[u8]),
        width: usize,
        rows: &mut [i16],
        Digest { label, key, data, out }: Digest,
    ) {
        hash(self, TURBOSHAKE256, label, key, data, out);
        self.matrix_rows(matrix_label, rho, width, rows);
    }

    /// Fills `row` from the start with the digits of the accepted words of `block`, and returns
    /// how many it wrote. What follows them in `row` may be overwritten. Output: 0..q.
    fn uniform(self, block: &[[u8; 8]; MATRIX_WORDS], row: &mut [i16]) -> usize {
        sample::uniform(block.iter().map(|word| u64::from_le_bytes(*word)), row)
    }

    /// MR-BUD noise from n bytes. Output: |x| <= 3.
    #[inline(never)]
    fn noise<R: Poly>(self, bytes: &[u8], poly: &mut R) {
        self.enter(
            #[inline(always)]
            || lanes::noise::<Self::Lanes, R>(bytes, poly),
        );
    }

    /// The NTT of each polynomial, in the order that [`crate::ring`] gives.
    /// Input: |x| <= q. Output: |x| <= q.
    #[inline(never)]
    fn ntt<R: Poly>(self, polys: &mut [R]) {
        self.enter(
            #[inline(always)]
            || lanes::ntt::<Self::Lanes, R>(polys),
        );
    }

    /// Adds to `sum` the products of `a[i * stride]` and `b[i]`, for each of the one to four
    /// polynomials of `b`, all in the NTT domain. Input: |x| <= q.
    ///
    /// The scale and bound of `sum` are the back end's own. It starts as zero, and goes to
    /// `inverse_ntt` after one call, or to `finish_dot` after calls with four products in all.
    #[inline(never)]
    fn dot<R: Poly>(self, sum: &mut R, a: &[R], stride: usize, b: &[R]) {
        self.enter(
            #[inline(always)]
            || lanes::dot::<Self::Lanes, R>(sum, a, stride, b),
        );
    }

    /// Removes the scale of `dot` from `sum`, and adds `term`. Input: |term| <= q. Output: 0..q.
    #[inline(never)]
    fn finish_dot<R: Poly>(self, sum: &mut R, term: &R) {
        self.enter(
            #[inline(always)]
            || lanes::finish_dot::<Self::Lanes, R>(sum, term),
        );
    }

    /// Undoes the NTT and the scale of `dot`. Input: from one call of `dot`. Output: |x| <= q.
    #[inline(never)]
    fn inverse_ntt<R: Poly>(self, sums: &mut [R]) {
        self.enter(
            #[inline(always)]
            || lanes::inverse_ntt::<Self::Lanes, R>(sums),
        );
    }

    /// Adds without reducing. The result must fit.
    fn add<R: Poly>(self, sum: &mut R, term: &R) {
        sum.as_mut().iter_mut().zip(term.as_ref()).for_each(|(x, y)| *x = x.wrapping_add(*y));
    }

    /// Subtracts without reducing. The result must fit.
    fn subtract<R: Poly>(self, sum: &mut R, term: &R) {
        sum.as_mut().iter_mut().zip(term.as_ref()).for_each(|(x, y)| *x = x.wrapping_sub(*y));
    }

    /// Packs round(x 2^bits / q) mod 2^bits into n bits / 8 bytes, lowest bit first.
    /// `bits` is 1, 4, 5, 6, 10, 11 or 12. Input: |x| <= 2q.
    #[inline(never)]
    fn compress<R: Poly>(self, poly: &R, bits: u32, out: &mut [u8]) {
        self.enter(
            #[inline(always)]
            || lanes::compress::<Self::Lanes, R>(poly, bits, out),
        );
    }

    /// Unpacks each y and gives round(y q / 2^bits), halves up. Output: 0..q.
    #[inline(never)]
    fn decompress<R: Poly>(self, bytes: &[u8], bits: u32, poly: &mut R) {
        self.enter(
            #[inline(always)]
            || lanes::decompress::<Self::Lanes, R>(bytes, bits, poly),
        );
    }

    /// One level of the key code: merges `high[i]` into `low[i]`, both unsigned and below the
    /// radix, and writes the one or two low bytes of each result.
    fn merge_pairs(self, merge: &Merge, low: &mut [i16], high: &[i16], out: &mut [u8]) {
        self.enter(
            #[inline(always)]
            || match merge.bytes {
                1 => key_code::merge_pairs::<1>(*merge, low, high, out),
                _ => key_code::merge_pairs::<2>(*merge, low, high, out),
            },
        );
    }

    /// Undoes `merge_pairs`, and tells whether every merged value was in range. Input: any.
    fn part_pairs(self, merge: &Merge, bytes: &[u8], low: &mut [i16], high: &mut [i16]) -> bool {
        self.enter(
            #[inline(always)]
            || match merge.bytes {
                1 => key_code::part_pairs::<1>(*merge, bytes, low, high),
                _ => key_code::part_pairs::<2>(*merge, bytes, low, high),
            },
        )
    }
}
