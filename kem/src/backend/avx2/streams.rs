//! Four Keccak states at once, and the matrix sampler that reads them where they lie.

use core::arch::x86_64::*;
use core::mem::{take, transmute};

use super::Avx2;
use crate::backend::keccak::{self, Word};
use crate::backend::parallel::{Parallel, States};
use crate::ring::Q;
use crate::sample::{MATRIX_WORDS, REJECT_BELOW};

impl Parallel<4> for Avx2 {
    #[inline(always)]
    fn permute_all(self, states: &mut States<4>) {
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe { permute(states) }
    }

    #[inline(always)]
    fn uniform_all(self, states: &States<4>, rows: &mut [&mut [i16]; 4]) {
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe { uniform(states, rows) }
    }
}

/// A word of each state. Only `permute` computes with these, and it runs with AVX2.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Four([u64; 4]);

impl Four {
    #[inline(always)]
    fn new(vector: __m256i) -> Self {
        // SAFETY: both types are 32 bytes of plain data.
        unsafe { transmute(vector) }
    }

    #[inline(always)]
    fn get(self) -> __m256i {
        // SAFETY: both types are 32 bytes of plain data.
        unsafe { transmute(self) }
    }
}

impl Word for Four {
    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self([word; 4])
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self::new(unsafe { _mm256_xor_si256(self.get(), other.get()) })
    }

    #[inline(always)]
    fn and_not(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self::new(unsafe { _mm256_andnot_si256(self.get(), other.get()) })
    }

    /// The compiler makes a byte shuffle of this where it can.
    #[inline(always)]
    fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Self {
        let x = self.get();
        // SAFETY: see the type.
        Self::new(unsafe {
            _mm256_or_si256(_mm256_slli_epi64::<LEFT>(x), _mm256_srli_epi64::<RIGHT>(x))
        })
    }
}

#[target_feature(enable = "avx2")]
#[inline(never)]
fn permute(states: &mut States<4>) {
    // SAFETY: `Four` is a transparent wrapper of `[u64; 4]`.
    let states = unsafe { &mut *core::ptr::from_mut(states).cast::<[Four; 25]>() };
    keccak::permute(states, 12);
}

#[target_feature(enable = "avx2")]
fn uniform(states: &States<4>, rows: &mut [&mut [i16]; 4]) {
    // Each word's five digits are stored with three more lanes, which the next word overwrites.
    let mut digits = [[0; 5 * MATRIX_WORDS + 3]; 4];
    let mut filled = [0; 4];
    for words in &states[..MATRIX_WORDS] {
        let (of_state, accepted) = split(Four(*words).get());
        for k in 0..4 {
            // SAFETY: `filled[k]` grows by at most 5 a word, so eight lanes from there are in bounds.
            unsafe { _mm_storeu_si128(digits[k].as_mut_ptr().add(filled[k]).cast(), of_state[k]) };
            filled[k] += 5 * (accepted >> k & 1);
        }
    }
    for ((row, digits), filled) in rows.iter_mut().zip(&digits).zip(filled) {
        let count = filled.min(row.len());
        let (now, later) = take(row).split_at_mut(count);
        now.copy_from_slice(&digits[..count]);
        *row = later;
    }
}

/// [`crate::sample::digits`] of four words: five digits each, and a bit for each that is accepted.
#[target_feature(enable = "avx2")]
#[inline]
fn split(words: __m256i) -> ([__m128i; 4], usize) {
    let q = _mm256_set1_epi64x(Q.into());
    // The remainder is in the low 32 bits of `low` and `high`, and the digit just above in `high`.
    let (mut low, mut high) = (words, _mm256_srli_epi64::<32>(words));
    let mut steps = [words; 5];
    for step in &mut steps {
        low = _mm256_mul_epu32(low, q);
        high = _mm256_add_epi64(_mm256_mul_epu32(high, q), _mm256_srli_epi64::<32>(low));
        *step = high;
    }
    let first = _mm256_blend_epi16::<0x22>(
        _mm256_srli_epi64::<32>(steps[0]),
        _mm256_srli_epi64::<16>(steps[1]),
    );
    let second = _mm256_blend_epi16::<0x88>(steps[2], _mm256_slli_epi64::<16>(steps[3]));
    let four = _mm256_blend_epi32::<0xaa>(first, second);
    let fifth = _mm256_srli_epi64::<32>(steps[4]);
    let (even, odd) = (_mm256_unpacklo_epi64(four, fifth), _mm256_unpackhi_epi64(four, fifth));

    // The threshold is below 2^63, so a word passes if it has its top bit or the difference lacks it.
    let rest = _mm256_blend_epi32::<0xaa>(low, _mm256_slli_epi64::<32>(high));
    let difference = _mm256_sub_epi64(rest, _mm256_set1_epi64x(REJECT_BELOW as i64));
    let rejected = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_andnot_si256(rest, difference)));
    let of_state = [
        _mm256_castsi256_si128(even),
        _mm256_castsi256_si128(odd),
        _mm256_extracti128_si256::<1>(even),
        _mm256_extracti128_si256::<1>(odd),
    ];
    (of_state, !rejected as usize)
}
