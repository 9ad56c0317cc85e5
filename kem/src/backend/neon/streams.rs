//! Two Keccak states at once.

use core::arch::aarch64::*;
use core::mem::take;

use super::Neon;
use crate::array::Aligned;
use crate::backend::keccak::{self, Word};
use crate::backend::parallel::{Parallel, States};
use crate::sample::{self, MATRIX_WORDS};

impl Parallel<2> for Neon {
    #[inline(never)]
    fn permute_all(self, states: &mut Aligned<States<2>>) {
        const { assert!(align_of::<Aligned<States<2>>>() >= align_of::<uint64x2_t>()) };
        // SAFETY: a vector is two plain words, and the states are aligned for it.
        let vectors = unsafe { &mut *core::ptr::from_mut(states).cast::<[uint64x2_t; 25]>() };
        keccak::permute(vectors, 12);
    }

    /// NEON has no wide enough multiplication to beat the scalar one here.
    fn uniform_all(self, states: &States<2>, rows: &mut [&mut [i16]; 2]) {
        for (k, row) in rows.iter_mut().enumerate() {
            let filled = sample::uniform(states[..MATRIX_WORDS].iter().map(|words| words[k]), row);
            *row = &mut take(row)[filled..];
        }
    }
}

impl Word for uint64x2_t {
    #[inline(always)]
    fn splat(word: u64) -> Self {
        neon!(vdupq_n_u64(word))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        neon!(veorq_u64(self, other))
    }

    #[inline(always)]
    fn and_not(self, other: Self) -> Self {
        neon!(vbicq_u64(other, self))
    }

    #[inline(always)]
    fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Self {
        if LEFT == 0 { self } else { neon!(vsriq_n_u64::<RIGHT>(vshlq_n_u64::<LEFT>(self), self)) }
    }
}
