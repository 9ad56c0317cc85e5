//! Sixteen lanes in a 256-bit register, as two rows that never mix.

use core::arch::x86_64::*;

use crate::array::Zero;
use crate::backend::lanes::Lanes;

/// The methods are sound because only the kernels of [`super::Avx2`] name this type, and they take
/// the proof that the processor has AVX2.
#[derive(Clone, Copy)]
pub(crate) struct TwoRows(__m256i);

impl Zero for TwoRows {
    // SAFETY: any 32 bytes are a vector.
    const ZERO: Self = Self(unsafe { core::mem::transmute::<[u8; 32], __m256i>([0; 32]) });
}

impl Lanes for TwoRows {
    const ROWS: usize = 2;
    /// The even lanes, and the odd ones.
    type Wide = [__m256i; 2];

    #[inline(always)]
    fn splat(value: i16) -> Self {
        Self(avx2!(_mm256_set1_epi16(value)))
    }

    #[inline(always)]
    fn load(from: &[i16]) -> Self {
        // SAFETY: the slice is 32 bytes long.
        Self(unsafe { _mm256_loadu_si256(from[..16].as_ptr().cast()) })
    }

    #[inline(always)]
    fn store(self, to: &mut [i16]) {
        // SAFETY: the slice is 32 bytes long.
        unsafe { _mm256_storeu_si256(to[..16].as_mut_ptr().cast(), self.0) }
    }

    #[inline(always)]
    fn load_bytes(from: &[u8]) -> Self {
        // SAFETY: the slice is 32 bytes long.
        Self(unsafe { _mm256_loadu_si256(from[..32].as_ptr().cast()) })
    }

    #[inline(always)]
    fn load_rows(first: &[i16], second: &[i16]) -> Self {
        let (first, second) = (first[..8].as_ptr().cast(), second[..8].as_ptr().cast());
        // SAFETY: each slice is 16 bytes long.
        Self(unsafe { _mm256_loadu2_m128i(second, first) })
    }

    #[inline(always)]
    fn store_row(self, row: usize, to: &mut [i16]) {
        // SAFETY: the slice is 16 bytes long.
        unsafe { _mm_storeu_si128(to[..8].as_mut_ptr().cast(), self.row(row)) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(avx2!(_mm256_add_epi16(self.0, other.0)))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(avx2!(_mm256_sub_epi16(self.0, other.0)))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(avx2!(_mm256_and_si256(self.0, other.0)))
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self) -> Self {
        Self(avx2!(_mm256_srai_epi16::<BITS>(self.0)))
    }

    #[inline(always)]
    fn mul_low(self, other: Self) -> Self {
        Self(avx2!(_mm256_mullo_epi16(self.0, other.0)))
    }

    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        Self(avx2!(_mm256_mulhi_epi16(self.0, other.0)))
    }

    #[inline(always)]
    fn wide_zero() -> Self::Wide {
        [Self::ZERO.0; 2]
    }

    #[inline(always)]
    fn mul_add(self, other: Self, [even, odd]: Self::Wide) -> Self::Wide {
        avx2! {
            let mask = _mm256_set1_epi32(0xffff);
            [
                _mm256_add_epi32(even, _mm256_madd_epi16(self.0, _mm256_and_si256(mask, other.0))),
                _mm256_add_epi32(odd, _mm256_madd_epi16(self.0, _mm256_andnot_si256(mask, other.0))),
            ]
        }
    }

    #[inline(always)]
    fn halves([even, odd]: Self::Wide) -> (Self, Self) {
        let low = avx2!(_mm256_blend_epi16::<0xaa>(even, _mm256_slli_epi32::<16>(odd)));
        let high = avx2!(_mm256_blend_epi16::<0xaa>(_mm256_srli_epi32::<16>(even), odd));
        (Self(low), Self(high))
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.0, other.0);
        avx2!([Self(_mm256_unpacklo_epi16(a, b)), Self(_mm256_unpackhi_epi16(a, b))])
    }

    #[inline(always)]
    fn pack(self, bits: u32, to: &mut [u8]) {
        let (gap, half) = (32 - 2 * i64::from(bits), 4 * i64::from(bits));
        let packed = Self(avx2! {
            let twos = _mm256_madd_epi16(self.0, _mm256_set1_epi32(1 | 1 << (16 + bits)));
            // Pushing the even dword up against the odd one closes the gap between them.
            let gap = _mm256_set1_epi64x(gap);
            let fours = _mm256_srlv_epi64(_mm256_sllv_epi32(twos, gap), gap);
            _mm256_or_si256(
                _mm256_sllv_epi64(_mm256_bsrli_epi128::<8>(fours), _mm256_set1_epi64x(half)),
                _mm256_srlv_epi64(fours, _mm256_set_epi64x(64 - half, 0, 64 - half, 0)),
            )
        });
        for row in 0..2 {
            let to = &mut to[row * bits as usize..][..16];
            // SAFETY: the slice is 16 bytes long.
            unsafe { _mm_storeu_si128(to.as_mut_ptr().cast(), packed.row(row)) }
        }
    }

    #[inline(always)]
    fn unpack(from: &[u8], bits: u32) -> Self {
        let (first, second) = (&from[..16], &from[bits as usize..][..16]);
        // SAFETY: each slice is 16 bytes long.
        let packed = unsafe { _mm256_loadu2_m128i(second.as_ptr().cast(), first.as_ptr().cast()) };
        let half = 4 * i64::from(bits);
        Self(avx2! {
            let fours = _mm256_or_si256(
                _mm256_srlv_epi64(_mm256_bslli_epi128::<8>(packed), _mm256_set1_epi64x(half)),
                _mm256_sllv_epi64(packed, _mm256_set_epi64x(64 - half, 0, 64 - half, 0)),
            );
            let raised = _mm256_sllv_epi64(fours, _mm256_set1_epi64x(32 - 2 * i64::from(bits)));
            let twos = _mm256_blend_epi32::<0xaa>(fours, raised);
            let raised = _mm256_sllv_epi32(twos, _mm256_set1_epi32(16 - bits as i32));
            _mm256_blend_epi16::<0xaa>(twos, raised)
        })
    }
}

impl TwoRows {
    #[inline(always)]
    fn row(self, row: usize) -> __m128i {
        match row {
            0 => avx2!(_mm256_castsi256_si128(self.0)),
            _ => avx2!(_mm256_extracti128_si256::<1>(self.0)),
        }
    }
}
