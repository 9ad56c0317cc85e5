//! Decoding a level of the key code, sixteen pairs at a time.
//!
//! Encoding has no division, and the compiler vectorises it well enough from the plain loop.

use core::arch::x86_64::*;

use crate::key_code::{self, Merge};

/// [`Backend::part_pairs`](crate::backend::Backend::part_pairs) for merges that wrote `BYTES`.
#[target_feature(enable = "avx2")]
pub(super) fn part_pairs<const BYTES: usize>(
    merge: Merge,
    bytes: &[u8],
    low: &mut [i16],
    high: &mut [i16],
) -> bool {
    let (lows, low_rest) = low.as_chunks_mut::<16>();
    let (highs, high_rest) = high.as_chunks_mut::<16>();
    let (bytes, bytes_rest) = bytes.split_at(16 * BYTES * lows.len());
    let mut largest = _mm256_setzero_si256();
    for (index, (low, high)) in lows.iter_mut().zip(highs).enumerate() {
        let bytes = &bytes[16 * BYTES * index..][..16 * BYTES];
        // SAFETY: `low` is 32 bytes long, and `bytes` 16 or 32 as `BYTES` says.
        let (rest, shed) = unsafe {
            let shed = match BYTES {
                1 => _mm256_slli_epi16::<8>(_mm256_cvtepu8_epi16(_mm_loadu_si128(
                    bytes.as_ptr().cast(),
                ))),
                _ => _mm256_loadu_si256(bytes.as_ptr().cast()),
            };
            (_mm256_loadu_si256(low.as_ptr().cast()), shed)
        };
        let mut values = [_mm256_unpacklo_epi16(shed, rest), _mm256_unpackhi_epi16(shed, rest)];
        if BYTES == 1 {
            values = [_mm256_srli_epi32::<8>(values[0]), _mm256_srli_epi32::<8>(values[1])];
        }
        largest = _mm256_max_epu32(largest, _mm256_max_epu32(values[0], values[1]));
        let (first, second) = (part(&merge, values[0]), part(&merge, values[1]));
        // SAFETY: both arrays are 32 bytes long.
        unsafe {
            _mm256_storeu_si256(low.as_mut_ptr().cast(), _mm256_packus_epi32(first.0, second.0));
            _mm256_storeu_si256(high.as_mut_ptr().cast(), _mm256_packus_epi32(first.1, second.1));
        }
    }
    let limit = _mm256_set1_epi32((merge.range - 1) as i32);
    let in_range = _mm256_cmpeq_epi32(_mm256_max_epu32(largest, limit), limit);
    (_mm256_movemask_epi8(in_range) == -1)
        & key_code::part_pairs::<BYTES>(merge, bytes_rest, low_rest, high_rest)
}

/// The remainders and quotients of eight values by the radix.
#[target_feature(enable = "avx2")]
#[inline]
fn part(merge: &Merge, values: __m256i) -> (__m256i, __m256i) {
    let radix = _mm256_set1_epi32(merge.radix.into());
    let reciprocal = _mm256_set1_epi32(merge.reciprocal as i32);
    let even = _mm256_srli_epi64::<32>(_mm256_mul_epu32(values, reciprocal));
    let odd = _mm256_mul_epu32(_mm256_srli_epi64::<32>(values), reciprocal);
    // The quotient, or one less.
    let high = _mm256_blend_epi32::<0xaa>(even, odd);
    let low = _mm256_sub_epi32(values, _mm256_mullo_epi32(high, radix));
    let short = _mm256_cmpgt_epi32(low, _mm256_sub_epi32(radix, _mm256_set1_epi32(1)));
    (_mm256_sub_epi32(low, _mm256_and_si256(short, radix)), _mm256_sub_epi32(high, short))
}
