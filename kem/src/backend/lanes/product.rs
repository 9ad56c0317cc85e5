//! Products in the NTT domain. Sums are kept in 32 bits and reduced once, which scales by 2^-16.

use super::twiddles::{ONE, Ring, Twiddle};
use super::{Lanes, RADIX};
use crate::ring::{Poly, Q};

/// Adds at most q/2 + 0.053 q a product, or q/2 + 0.16 q a product in a cubic ring.
#[inline(always)]
pub(crate) fn dot<V: Lanes, R: Poly>(sum: &mut R, a: &[R], stride: usize, b: &[R]) {
    if R::CUBIC {
        return cubic_dot::<V, R>(sum.as_mut(), a, stride, b);
    }
    // Three vectors at a time divide every ring, and pay for the inner loop.
    for index in 0..R::LEN / (3 * V::WIDTH) {
        let at = 3 * V::WIDTH * index;
        let mut wide = [V::wide_zero(); 3];
        for (i, b) in b.iter().enumerate() {
            let (a, b) = (&a[i * stride].as_ref()[at..], &b.as_ref()[at..]);
            for (k, wide) in wide.iter_mut().enumerate() {
                *wide = V::load(&a[k * V::WIDTH..]).mul_add(V::load(&b[k * V::WIDTH..]), *wide);
            }
        }
        for (k, wide) in wide.iter().enumerate() {
            let sum = &mut sum.as_mut()[at + k * V::WIDTH..];
            V::load(sum).add(V::reduce_wide(*wide)).store(sum);
        }
    }
}

/// Three rows hold eight residues modulo x^3 - root. Each row of a vector takes one such block.
#[inline(always)]
fn cubic_dot<V: Lanes, R: Poly>(sum: &mut [i16], a: &[R], stride: usize, b: &[R]) {
    let blocks = R::ROWS / 3;
    for index in 0..blocks.div_ceil(V::ROWS) {
        let first = index * V::ROWS;
        let pair = [first, (first + V::ROWS - 1).min(blocks - 1)];
        let mut wide = [V::wide_zero(); 5];
        for (i, b) in b.iter().enumerate() {
            let a = load_blocks::<V>(a[i * stride].as_ref(), pair);
            let b = load_blocks::<V>(b.as_ref(), pair);
            for j in 0..3 {
                for k in 0..3 {
                    wide[j + k] = a[j].mul_add(b[k], wide[j + k]);
                }
            }
        }
        let roots = &Ring::<R>::FORWARD.blocks;
        let root = V::load_rows(&roots[pair[0]][0].value, &roots[pair[1]][0].value);
        wide[0] = V::reduce_wide(wide[3]).mul_add(root, wide[0]);
        wide[1] = V::reduce_wide(wide[4]).mul_add(root, wide[1]);
        for (k, old) in load_blocks::<V>(sum, pair).iter().enumerate() {
            let new = old.add(V::reduce_wide(wide[k]));
            for (row, block) in pair[..V::ROWS].iter().enumerate() {
                new.store_row(row, &mut sum[24 * block + 8 * k..]);
            }
        }
    }
}

#[inline(always)]
fn load_blocks<V: Lanes>(poly: &[i16], pair: [usize; 2]) -> [V; 3] {
    let (first, second) = (&poly[24 * pair[0]..][..24], &poly[24 * pair[1]..][..24]);
    [
        V::load_rows(first, second),
        V::load_rows(&first[8..], &second[8..]),
        V::load_rows(&first[16..], &second[16..]),
    ]
}

#[inline(always)]
pub(crate) fn finish_dot<V: Lanes, R: Poly>(sum: &mut R, term: &R) {
    let (sum, term) = (sum.as_mut(), term.as_ref());
    // The last vector may overlap the one before it, so it is read before anything is written.
    let end = R::LEN - V::WIDTH;
    let last = finish(V::load(&sum[end..]), V::load(&term[end..]));
    for index in 0..end.div_ceil(V::WIDTH) {
        let at = index * V::WIDTH;
        finish(V::load(&sum[at..]), V::load(&term[at..])).store(&mut sum[at..]);
    }
    last.store(&mut sum[end..]);
}

#[inline(always)]
fn finish<V: Lanes>(sum: V, term: V) -> V {
    const UNSCALE: Twiddle = Twiddle::splat(RADIX);
    let x = ONE.times(UNSCALE.times(sum).add(term));
    x.add(x.shift_right::<15>().and(V::splat(Q)))
}
