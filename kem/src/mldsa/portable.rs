//! The kernels that take the time, for any processor.

use super::ring::{N, Poly, Q, SCALE, ZETAS, product};

/// The standard's NTT. Input: |x| <= q. Output: |x| <= 7q, since each layer adds at most 3q/4.
pub(crate) fn ntt(poly: &mut Poly) {
    for layer in 0..8 {
        let distance = (N / 2) >> layer;
        for (block, zeta) in ZETAS[1 << layer..2 << layer].iter().enumerate() {
            let (low, high) = poly[2 * distance * block..][..2 * distance].split_at_mut(distance);
            for (a, b) in low.iter_mut().zip(high) {
                let turned = zeta.times(*b);
                (*a, *b) = (*a + turned, *a - turned);
            }
        }
    }
}

/// Undoes the NTT, and the 2^-32 of a product. Input: any. Output: |x| <= 192q.
pub(crate) fn inverse_ntt(poly: &mut Poly) {
    // Scaling comes first, because it also reduces, and then eight doublings fit.
    poly.iter_mut().for_each(|x| *x = SCALE.times(*x));
    for layer in (0..8).rev() {
        let distance = (N / 2) >> layer;
        for (block, zeta) in ZETAS[1 << layer..2 << layer].iter().rev().enumerate() {
            let (low, high) = poly[2 * distance * block..][..2 * distance].split_at_mut(distance);
            for (a, b) in low.iter_mut().zip(high) {
                (*a, *b) = (*a + *b, zeta.times(*b - *a));
            }
        }
    }
}

/// Takes each three bytes of `stream` whose low 23 bits are below q as a coefficient of the matrix,
/// and adds its [`product`] with the next of `factor` to the next of `sum`, as far as those reach.
/// Returns how many it took.
///
/// Input: |factor| <= 8q. Each coefficient of `sum` changes by at most 5q/8.
pub(crate) fn accumulate(stream: &[u8], factor: &[i32], sum: &mut [i32]) -> usize {
    let mut done = 0;
    for &[low, middle, high] in stream.as_chunks().0 {
        let Some(x) = sum.get_mut(done) else { break };
        let candidate = i32::from_le_bytes([low, middle, high & 0x7f, 0]);
        if candidate < Q {
            *x += product(candidate, factor[done]);
            done += 1;
        }
    }
    done
}
