//! The kernels for Cortex-M4 and M33. Each gives exactly the numbers that its portable form does,
//! and so has the same bounds. They use no floating-point register.

#![allow(unsafe_code)]

use core::arch::{asm, naked_asm};

use super::portable;
use super::ring::{Factor, MINUS_Q_INVERSE, Poly, Q, SCALE, ZETAS};

/// The transforms take two layers at a time, over 1 + 4 + 16 + 64 blocks.
const BLOCKS: usize = 85;

/// For each block in turn, its zeta and those of its two halves.
static TWIDDLES: [[Factor; 3]; BLOCKS] = {
    let mut twiddles = [[ZETAS[0]; 3]; BLOCKS];
    let (mut block, mut index) = (0, 1usize);
    while block < BLOCKS {
        twiddles[block] = [ZETAS[index], ZETAS[2 * index], ZETAS[2 * index + 1]];
        (block, index) = (block + 1, index + 1);
        // The next layer's zetas are in already, as those of the halves.
        if index.is_power_of_two() {
            index *= 2;
        }
    }
    twiddles
};

#[inline]
pub(crate) fn ntt(poly: &mut Poly) {
    // SAFETY: it reads one entry for each block, from the table's start to its end.
    unsafe { forward(poly, TWIDDLES.as_ptr(), Q) }
}

#[inline]
pub(crate) fn inverse_ntt(poly: &mut Poly) {
    // SAFETY: it reads one entry for each block, from the table's end to its start.
    unsafe { backward(poly, TWIDDLES.as_ptr_range().end, Q, &SCALE) }
}

/// The body of a naked function: the passes of a transform, after a line that says which.
macro_rules! transform {
    ($direction:literal) => {
        naked_asm!(env!("FYBER_ASSEMBLER_CPU"), $direction, include_str!("ntt.s"), options(raw))
    };
}

#[unsafe(naked)]
unsafe extern "C" fn forward(poly: &mut Poly, first: *const [Factor; 3], q: i32) {
    transform!(".set .Linverse, 0")
}

#[unsafe(naked)]
unsafe extern "C" fn backward(poly: &mut Poly, end: *const [Factor; 3], q: i32, scale: &Factor) {
    transform!(".set .Linverse, 1")
}

#[inline(always)]
pub(crate) fn accumulate(stream: &[u8], factor: &[i32], sum: &mut [i32]) -> usize {
    let groups = stream.as_chunks().0;
    let groups = &groups[..groups.len().min(sum.len() / 4)];
    let done = accumulate_groups(groups, factor, sum);
    done + portable::accumulate(&stream[size_of_val(groups)..], &factor[done..], &mut sum[done..])
}

/// `accumulate` of groups of four candidates, where there is room for all of them.
#[inline(always)]
fn accumulate_groups(groups: &[[u8; 12]], factor: &[i32], sum: &mut [i32]) -> usize {
    /// Takes the candidate that starts at bit `$bit` of the word at `$address`. The reduction
    /// leaves `low` zero, so the next product is added straight onto its coefficient in `high`.
    macro_rules! candidate {
        ($address:literal, $bit:literal) => {
            concat!(
                concat!("ldr {a}, ", $address, "\n"),
                concat!("ubfx {a}, {a}, #", $bit, ", #23\n"),
                "cmp {a}, {q}\n",
                "bhs 3f\n",
                "ldr {b}, [{factor}], #4\n",
                "ldr {high}, [{next}]\n",
                "smlal {low}, {high}, {a}, {b}\n",
                "mul {a}, {low}, {minus_q_inverse}\n",
                "smlal {low}, {high}, {a}, {q}\n",
                "str {high}, [{next}], #4\n",
                "3:",
            )
        };
    }
    assert!(4 * groups.len() <= factor.len().min(sum.len()));
    if groups.is_empty() {
        return 0;
    }
    let (groups, start) = (groups.as_ptr_range(), sum.as_mut_ptr());
    let mut next = start;
    // SAFETY: the loop reads within each group once, and for each it moves at most four
    // coefficients on in `factor` and `sum`.
    unsafe {
        asm!(
            "2:",
            candidate!("[{group}], #12", 0),
            candidate!("[{group}, #-9]", 0),
            candidate!("[{group}, #-6]", 0),
            candidate!("[{group}, #-4]", 8),
            "cmp {group}, {end}",
            "bne 2b",
            group = inout(reg) groups.start => _,
            end = in(reg) groups.end,
            factor = inout(reg) factor.as_ptr() => _,
            next = inout(reg) next,
            q = in(reg) Q,
            minus_q_inverse = in(reg) MINUS_Q_INVERSE,
            low = inout(reg) 0 => _,
            high = out(reg) _,
            a = out(reg) _,
            b = out(reg) _,
            options(nostack),
        );
    }
    (next.addr() - start.addr()) / size_of::<i32>()
}
