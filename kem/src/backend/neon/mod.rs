//! The back end for little-endian AArch64, where NEON is part of the target.

#![allow(unsafe_code)]

/// Evaluates intrinsics that touch no memory.
macro_rules! neon {
    ($($code:tt)*) => {{
        // SAFETY: this module is compiled only for targets that have NEON.
        unsafe { $($code)* }
    }};
}

mod streams;
mod vector;

use super::{Backend, Portable, parallel};
use crate::array::Zero;
use crate::hash::Label;
use crate::sample::{self, NoiseBlock};

#[derive(Clone, Copy)]
pub(crate) struct Neon;

impl Backend for Neon {
    #[cfg(any(test, feature = "self-test"))]
    const NAME: &str = "neon";
    type Lanes = vector::Row;
    type State = [u64; 25];
    type Batch<T: Zero> = [T; 2];

    #[inline]
    fn permute(self, state: &mut [u64; 25], rounds: usize) {
        Portable.permute(state, rounds);
    }

    #[inline]
    fn xor_words(self, state: &mut [u64; 25], first: usize, words: &[[u8; 8]]) {
        Portable.xor_words(state, first, words);
    }

    #[inline]
    fn read_words(self, state: &[u64; 25], words: &mut [[u8; 8]]) {
        Portable.read_words(state, words);
    }

    fn noise_blocks(self, label: Label, seed: &[u8; 32], blocks: &mut [NoiseBlock; 2]) {
        parallel::noise_blocks(self, label, seed, blocks);
    }

    fn matrix_rows(self, label: Label, rho: &[u8], width: usize, rows: &mut [i16]) {
        if rows.len() == width {
            sample::matrix_row(self, label, rho, rows);
        } else {
            parallel::matrix_rows(self, label, rho, width, rows);
        }
    }
}
