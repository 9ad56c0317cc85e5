//! The back end for x86-64 processors with AVX2, BMI1 and BMI2, detected at run time.

#![allow(unsafe_code)]

/// Evaluates intrinsics that touch no memory, in a method of one of this module's vector types.
macro_rules! avx2 {
    ($($code:tt)*) => {{
        // SAFETY: only kernels that were given an `Avx2` compute with those types.
        unsafe { $($code)* }
    }};
}

mod key_code;
mod streams;
mod vector;

use super::{Backend, keccak, parallel};
use crate::array::Zero;
use crate::hash::{Digest, Label};
use crate::key_code::Merge;
use crate::sample::NoiseBlock;

cpufeatures::new!(features, "avx2", "bmi1", "bmi2");

/// Proof that the processor has the features.
#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        features::get().then_some(Self(()))
    }
}

impl Backend for Avx2 {
    #[cfg(any(test, feature = "self-test"))]
    const NAME: &str = "avx2";
    type Lanes = vector::TwoRows;
    type State = [u64; 25];
    type Batch<T: Zero> = [T; 4];

    #[inline(always)]
    fn enter<T>(self, kernel: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        fn with_features<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: `self` comes from `detect`, which found these features.
        unsafe { with_features(kernel) }
    }

    #[inline]
    fn permute(self, state: &mut [u64; 25], rounds: usize) {
        // Not through `enter`, so that a profile can tell Keccak from the other kernels.
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        #[inline(never)]
        fn permute_one(state: &mut [u64; 25], rounds: usize) {
            keccak::permute(state, rounds);
        }
        // SAFETY: `self` comes from `detect`, which found these features.
        unsafe { permute_one(state, rounds) }
    }

    #[inline]
    fn xor_words(self, state: &mut [u64; 25], first: usize, words: &[[u8; 8]]) {
        keccak::xor_words(state, first, words);
    }

    #[inline]
    fn read_words(self, state: &[u64; 25], words: &mut [[u8; 8]]) {
        keccak::read_words(state, words);
    }

    fn noise_blocks(self, label: Label, seed: &[u8; 32], blocks: &mut [NoiseBlock; 4]) {
        self.enter(
            #[inline(always)]
            || parallel::noise_blocks(self, label, seed, blocks),
        );
    }

    fn matrix_rows(self, label: Label, rho: &[u8], width: usize, rows: &mut [i16]) {
        self.enter(
            #[inline(always)]
            || parallel::matrix_rows(self, label, rho, width, rows),
        );
    }

    fn matrix_rows_and_hash(
        self,
        matrix: (Label, &[u8]),
        width: usize,
        rows: &mut [i16],
        digest: Digest,
    ) {
        self.enter(
            #[inline(always)]
            || parallel::matrix_rows_and_hash(self, matrix, width, rows, digest),
        );
    }

    fn part_pairs(self, merge: &Merge, bytes: &[u8], low: &mut [i16], high: &mut [i16]) -> bool {
        // SAFETY: `self` proves that the processor has AVX2.
        unsafe {
            match merge.bytes {
                1 => key_code::part_pairs::<1>(*merge, bytes, low, high),
                _ => key_code::part_pairs::<2>(*merge, bytes, low, high),
            }
        }
    }
}
