//! Eight lanes in a 128-bit register.

use core::arch::aarch64::*;

use crate::array::Zero;
use crate::backend::lanes::{Lanes, Q_INVERSE};
use crate::ring::Q;

#[derive(Clone, Copy)]
pub(crate) struct Row(int16x8_t);

impl Zero for Row {
    // SAFETY: any 16 bytes are a vector.
    const ZERO: Self = Self(unsafe { core::mem::transmute::<[u8; 16], int16x8_t>([0; 16]) });
}

impl Lanes for Row {
    const ROWS: usize = 1;
    /// The first four lanes, and the last four.
    type Wide = [int32x4_t; 2];

    #[inline(always)]
    fn splat(value: i16) -> Self {
        Self(neon!(vdupq_n_s16(value)))
    }

    #[inline(always)]
    fn load(from: &[i16]) -> Self {
        // SAFETY: the slice holds the eight lanes that are read.
        Self(unsafe { vld1q_s16(from[..8].as_ptr()) })
    }

    #[inline(always)]
    fn store(self, to: &mut [i16]) {
        // SAFETY: the slice holds the eight lanes that are written.
        unsafe { vst1q_s16(to[..8].as_mut_ptr(), self.0) }
    }

    #[inline(always)]
    fn load_bytes(from: &[u8]) -> Self {
        // SAFETY: the slice holds the 16 bytes that are read.
        Self(unsafe { vreinterpretq_s16_u8(vld1q_u8(from[..16].as_ptr())) })
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(neon!(vaddq_s16(self.0, other.0)))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(neon!(vsubq_s16(self.0, other.0)))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(neon!(vandq_s16(self.0, other.0)))
    }

    #[inline(always)]
    fn shift_right<const BITS: i32>(self) -> Self {
        Self(neon!(vshrq_n_s16::<BITS>(self.0)))
    }

    #[inline(always)]
    fn mul_low(self, other: Self) -> Self {
        Self(neon!(vmulq_s16(self.0, other.0)))
    }

    #[inline(always)]
    fn mul_high(self, other: Self) -> Self {
        Self(neon!(vshrq_n_s16::<1>(vqdmulhq_s16(self.0, other.0))))
    }

    /// Both products come doubled. They agree in their low halves, so halving once is exact.
    #[inline(always)]
    fn montgomery(self, value: Self, twisted: Self) -> Self {
        Self(neon! {
            let multiple = vqdmulhq_n_s16(vmulq_s16(self.0, twisted.0), Q);
            vhsubq_s16(vqdmulhq_s16(self.0, value.0), multiple)
        })
    }

    #[inline(always)]
    fn wide_zero() -> Self::Wide {
        [neon!(vdupq_n_s32(0)); 2]
    }

    #[inline(always)]
    fn mul_add(self, other: Self, [first, last]: Self::Wide) -> Self::Wide {
        let (a, b) = (self.0, other.0);
        neon!([vmlal_s16(first, vget_low_s16(a), vget_low_s16(b)), vmlal_high_s16(last, a, b)])
    }

    #[inline(always)]
    fn halves([first, last]: Self::Wide) -> (Self, Self) {
        neon! {
            let (first, last) = (vreinterpretq_s16_s32(first), vreinterpretq_s16_s32(last));
            (Self(vuzp1q_s16(first, last)), Self(vuzp2q_s16(first, last)))
        }
    }

    #[inline(always)]
    fn reduce_wide(wide: Self::Wide) -> Self {
        let multiple = Self::halves(wide).0.mul_low(Self::splat(Q_INVERSE));
        Self::halves(multiple.mul_add(Self::splat(-Q), wide)).1
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        neon!([Self(vzip1q_s16(self.0, other.0)), Self(vzip2q_s16(self.0, other.0))])
    }

    #[inline(always)]
    fn pack(self, bits: u32, to: &mut [u8]) {
        let (gap, half) = (32 - 2 * i64::from(bits), 4 * i64::from(bits));
        let packed = neon! {
            // Pushing each even lane up against the odd one closes the gap between them.
            let raised = vshlq_s16(self.0, vreinterpretq_s16_u32(vdupq_n_u32(16 - bits)));
            let twos = vshlq_u32(vreinterpretq_u32_s16(raised), vdupq_n_s32(bits as i32 - 16));
            let raised = vshlq_u32(twos, vreinterpretq_s32_s64(vdupq_n_s64(gap)));
            let fours = vshlq_u64(vreinterpretq_u64_u32(raised), vdupq_n_s64(-gap));
            vorrq_u64(
                vshlq_u64(vextq_u64::<1>(fours, vdupq_n_u64(0)), vdupq_n_s64(half)),
                vshlq_u64(fours, vcombine_s64(vdup_n_s64(0), vdup_n_s64(half - 64))),
            )
        };
        // SAFETY: the slice holds the 16 bytes that are written.
        unsafe { vst1q_u8(to[..16].as_mut_ptr(), vreinterpretq_u8_u64(packed)) }
    }

    #[inline(always)]
    fn unpack(from: &[u8], bits: u32) -> Self {
        let (packed, half) = (Self::load_bytes(from), 4 * i64::from(bits));
        Self(neon! {
            let packed = vreinterpretq_u64_s16(packed.0);
            let fours = vorrq_u64(
                vshlq_u64(vextq_u64::<1>(vdupq_n_u64(0), packed), vdupq_n_s64(-half)),
                vshlq_u64(packed, vcombine_s64(vdup_n_s64(0), vdup_n_s64(64 - half))),
            );
            let lowered = vshlq_u64(fours, vdupq_n_s64(-2 * i64::from(bits)));
            let twos = vtrn1q_u32(vreinterpretq_u32_u64(fours), vreinterpretq_u32_u64(lowered));
            let lowered = vshlq_u32(twos, vdupq_n_s32(-(bits as i32)));
            vtrn1q_s16(vreinterpretq_s16_u32(twos), vreinterpretq_s16_u32(lowered))
        })
    }
}
