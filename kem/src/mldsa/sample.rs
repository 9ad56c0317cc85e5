//! The polynomials that are drawn from SHAKE: the matrix and the challenge.

use super::kernels;
use super::ring::{N, Poly};
use crate::backend::Baseline;
use crate::sponge::{SHAKE128, SHAKE256, Sponge};

/// Adds to `sum` the product of `factor` and an entry of the matrix (RejNTTPoly), which is never
/// stored. The bounds are those of `kernels::accumulate`.
#[inline(never)]
pub(crate) fn add_matrix_product(
    rho: &[u8],
    row: usize,
    column: usize,
    factor: &Poly,
    sum: &mut Poly,
) {
    let mut sponge = Sponge::new(Baseline, SHAKE128);
    sponge.absorb(rho.as_chunks().0);
    sponge.finish(&[column as u8, row as u8]);
    let mut block = [0; SHAKE128.rate];
    let mut done = 0;
    while done < N {
        sponge.squeeze(block.as_chunks_mut().0);
        done += kernels::accumulate(&block, &factor[done..], &mut sum[done..]);
    }
}

/// SampleInBall: sets `tau` coefficients of `poly` to 1 or -1, and the others to 0.
#[inline(never)]
pub(crate) fn challenge(seed: &[u8], tau: usize, poly: &mut Poly) {
    poly.fill(0);
    let mut sponge = Sponge::new(Baseline, SHAKE256);
    sponge.finish(seed);
    let mut block = [[0; 8]; SHAKE256.rate / 8];
    sponge.squeeze(&mut block);
    let mut signs = u64::from_le_bytes(block[0]);
    let mut spent = 8;
    let mut last = N - tau;
    while last < N {
        if spent == SHAKE256.rate {
            sponge.squeeze(&mut block);
            spent = 0;
        }
        let chosen = usize::from(block.as_flattened()[spent]);
        spent += 1;
        if chosen <= last {
            poly[last] = poly[chosen];
            poly[chosen] = if signs & 1 == 0 { 1 } else { -1 };
            (last, signs) = (last + 1, signs >> 1);
        }
    }
}
