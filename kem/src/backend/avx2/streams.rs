//! Four Keccak states at once, and the matrix sampler that reads them where they lie.

use core::arch::x86_64::*;
use core::mem::{MaybeUninit, take};

use super::Avx2;
use crate::array::Aligned;
use crate::backend::keccak::{self, Word};
use crate::backend::parallel::{Parallel, States};
use crate::ring::Q;
use crate::sample::{MATRIX_WORDS, REJECT_BELOW};

impl Parallel<4> for Avx2 {
    #[inline(always)]
    fn permute_all(self, states: &mut Aligned<States<4>>) {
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
struct Four(__m256i);

impl Word for Four {
    #[inline(always)]
    fn splat(word: u64) -> Self {
        Self(avx2!(_mm256_set1_epi64x(word as i64)))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(avx2!(_mm256_xor_si256(self.0, other.0)))
    }

    #[inline(always)]
    fn and_not(self, other: Self) -> Self {
        Self(avx2!(_mm256_andnot_si256(self.0, other.0)))
    }

    /// The compiler makes a byte shuffle of this where it can.
    #[inline(always)]
    fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Self {
        let x = self.0;
        Self(avx2!(_mm256_or_si256(_mm256_slli_epi64::<LEFT>(x), _mm256_srli_epi64::<RIGHT>(x))))
    }
}

#[target_feature(enable = "avx2")]
#[inline(never)]
fn permute(states: &mut Aligned<States<4>>) {
    const { assert!(align_of::<Aligned<States<4>>>() >= align_of::<Four>()) };
    // SAFETY: `Four` is four plain words, and the states are aligned for it.
    let states = unsafe { &mut *core::ptr::from_mut(states).cast::<[Four; 25]>() };
    keccak::permute(states, 12);
}

/// Lanes that a block can touch: each word's five digits are stored with three more.
const REACH: usize = 5 * MATRIX_WORDS + 3;

#[target_feature(enable = "avx2")]
fn uniform(states: &States<4>, rows: &mut [&mut [i16]; 4]) {
    // A row that is nearly full gets its digits by way of a spare buffer.
    let mut spare = [MaybeUninit::<[i16; REACH]>::uninit(); 4];
    let mut starts = [core::ptr::null_mut::<i16>(); 4];
    for ((start, row), spare) in starts.iter_mut().zip(&mut *rows).zip(&mut spare) {
        *start = if row.len() >= REACH { row.as_mut_ptr() } else { spare.as_mut_ptr().cast() };
    }
    // The state of an empty row may be secret, so its words become one that is always accepted.
    let [a, b, c, d] = rows.each_ref().map(|row| -i64::from(row.is_empty()));
    let (unwanted, mut lost) = (_mm256_setr_epi64x(a, b, c, d), [0; 4]);
    for (index, words) in states[..MATRIX_WORDS].iter().enumerate() {
        // SAFETY: `words` is 32 bytes long.
        let words = unsafe { _mm256_loadu_si256(words.as_ptr().cast()) };
        let (digits, rejected) = split(_mm256_or_si256(words, unwanted));
        for k in 0..4 {
            // SAFETY: `lost[k] <= 5 * index`, so the eight lanes lie within `REACH` of the start.
            unsafe { _mm_storeu_si128(starts[k].add(5 * index - lost[k]).cast(), digits[k]) };
        }
        if rejected != 0 {
            core::hint::cold_path();
            for (k, lost) in lost.iter_mut().enumerate() {
                *lost += 5 * (rejected >> k & 1);
            }
        }
    }
    for (k, row) in rows.iter_mut().enumerate() {
        let count = row.len().min(5 * MATRIX_WORDS - lost[k]);
        if (1..REACH).contains(&row.len()) {
            // SAFETY: the loop wrote at least `count` lanes from the start of the spare buffer.
            row[..count].copy_from_slice(unsafe { core::slice::from_raw_parts(starts[k], count) });
        }
        *row = &mut take(row)[count..];
    }
}

/// The five digits of each of four words, and a bit for each that is rejected.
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
    (of_state, rejected as usize)
}
