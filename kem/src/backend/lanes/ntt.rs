//! The NTT and its inverse, in three passes of merged layers.
//!
//! The first pass splits the ring into its eight lanes and transposes; the others then work on
//! whole rows. A vector of two rows transforms two polynomials at once.
//!
//! A lane holds 9.47 q. The bounds in the comments are in units of q, and the test in
//! `bounds.rs` proves that none is passed.

use super::Lanes;
use super::twiddles::{LOW_OF_DIFFERENCE, OMEGA, ONE, Ring, Twiddle, Twiddles, ZETA};
use crate::ring::{MAX_N, Poly};
use crate::secret::Secret;

type Rows<V> = [V; MAX_N / 8];

#[inline(always)]
pub(crate) fn ntt<V: Lanes, R: Poly>(polys: &mut [R]) {
    let twiddles = Ring::<R>::FORWARD;
    let mut rows = Secret::<Rows<V>>::ZERO;
    for polys in polys.chunks_mut(V::ROWS) {
        // From 1 to 2.53, then 3.1 and 3.7.
        for column in super::covering(R::ROWS, 8) {
            let mut x = [V::ZERO; 8];
            for (k, x) in x.iter_mut().enumerate() {
                *x = load(polys, column + k * R::ROWS);
            }
            rows[column..][..8].copy_from_slice(&transpose(split_into_lanes(x, twiddles)));
        }
        // To at most 4.9, then 6.2.
        for start in 0..block::<R>() {
            split_into_blocks::<V, R>(&mut rows[start..], twiddles);
        }
        // To 6.9 and 7.6, and back to 0.53.
        for index in 0..R::ROWS / block::<R>() {
            let start = index * block::<R>();
            let mut x = [V::ZERO; 4];
            x[..block::<R>()].copy_from_slice(&rows[start..][..block::<R>()]);
            if !R::CUBIC {
                x = split4(x, &twiddles.blocks[index]);
            }
            for (k, x) in x[..block::<R>()].iter().enumerate() {
                store(ONE.times(*x), polys, 8 * (start + k));
            }
        }
    }
}

/// Input: within 0.75 q, or 3 q in a cubic ring.
#[inline(always)]
pub(crate) fn inverse_ntt<V: Lanes, R: Poly>(polys: &mut [R]) {
    let twiddles = Ring::<R>::INVERSE;
    let mut rows = Secret::<Rows<V>>::ZERO;
    for polys in polys.chunks_mut(V::ROWS) {
        // To 3.
        for index in 0..R::ROWS / block::<R>() {
            let start = index * block::<R>();
            let mut x = [V::ZERO; 4];
            for (k, x) in x[..block::<R>()].iter_mut().enumerate() {
                *x = load(polys, 8 * (start + k));
            }
            if !R::CUBIC {
                x = join4(x, &twiddles.blocks[index]);
            }
            rows[start..][..block::<R>()].copy_from_slice(&x[..block::<R>()]);
        }
        // To 0.75, then at most 1.5.
        for start in 0..block::<R>() {
            join_blocks::<V, R>(&mut rows[start..], twiddles);
        }
        for column in super::covering(R::ROWS, 8) {
            let mut x = [V::ZERO; 8];
            x.copy_from_slice(&rows[column..][..8]);
            for (k, x) in join_lanes::<V, R>(transpose(x), twiddles).iter().enumerate() {
                store(*x, polys, column + k * R::ROWS);
            }
        }
    }
}

/// Rows in a block, which is what the second pass splits a lane into.
#[inline(always)]
const fn block<R: Poly>() -> usize {
    if R::CUBIC { 3 } else { 4 }
}

/// Eight coefficients from each polynomial. One on its own fills both rows.
#[inline(always)]
fn load<V: Lanes, R: Poly>(polys: &[R], at: usize) -> V {
    V::load_rows(&polys[0].as_ref()[at..], &polys[last::<V, R>(polys)].as_ref()[at..])
}

#[inline(always)]
fn store<V: Lanes, R: Poly>(x: V, polys: &mut [R], at: usize) {
    x.store_row(0, &mut polys[0].as_mut()[at..]);
    if V::ROWS == 2 {
        x.store_row(1, &mut polys[last::<V, R>(polys)].as_mut()[at..]);
    }
}

#[inline(always)]
fn last<V: Lanes, R>(polys: &[R]) -> usize {
    if V::ROWS == 1 { 0 } else { polys.len() - 1 }
}

/// Transposes the 8 by 8 matrix in each row, by three perfect shuffles.
#[inline(always)]
fn transpose<V: Lanes>(mut x: [V; 8]) -> [V; 8] {
    V::settle(&mut x);
    for _ in 0..3 {
        let old = x;
        for k in 0..4 {
            [x[2 * k], x[2 * k + 1]] = old[k].interleave(old[k + 4]);
        }
    }
    V::settle(&mut x);
    x
}

#[inline(always)]
fn split_into_lanes<V: Lanes>(x: [V; 8], twiddles: &Twiddles) -> [V; 8] {
    let (mut u, mut v) = ([V::ZERO; 4], [V::ZERO; 4]);
    for k in 0..4 {
        let product = ZETA.times(x[k + 4]);
        u[k] = x[k].add(product);
        v[k] = x[k].add(x[k + 4]).sub(product);
    }
    let (u, v) = (split4(u, &twiddles.lanes[0]), split4(v, &twiddles.lanes[1]));
    [u[0], u[1], u[2], u[3], v[0], v[1], v[2], v[3]]
}

/// From 1.5 to 0.75.
#[inline(always)]
fn join_lanes<V: Lanes, R: Poly>(x: [V; 8], twiddles: &Twiddles) -> [V; 8] {
    let mut u = join4([x[0], x[1], x[2], x[3]], &twiddles.lanes[0]);
    let mut v = join4([x[4], x[5], x[6], x[7]], &twiddles.lanes[1]);
    // These reach 6 each, and the others 1.2.
    (u[0], v[0]) = (ONE.times(u[0]), ONE.times(v[0]));
    let mut out = x;
    for k in 0..4 {
        let difference = u[k].sub(v[k]);
        out[k] = Ring::<R>::UNSCALE.times(u[k].sub(LOW_OF_DIFFERENCE.times(difference)));
        out[k + 4] = Ring::<R>::HIGH_OF_DIFFERENCE.times(difference);
    }
    out
}

/// The first two splits of each lane, on the first row of every block.
#[inline(always)]
fn split_into_blocks<V: Lanes, R: Poly>(rows: &mut [V], twiddles: &Twiddles) {
    let mut parts = [[V::ZERO; 3]; 3];
    for k in 0..3 {
        let (a, b) = (rows[k * block::<R>()], rows[(k + 3) * block::<R>()]);
        if Ring::<R>::FIRST_RADIX == 2 {
            [parts[0][k], parts[1][k]] = split2(a, b, &twiddles.first[0]);
        } else {
            [parts[0][k], parts[1][k], parts[2][k]] =
                split3([a, b, rows[(k + 6) * block::<R>()]], &twiddles.first);
        }
    }
    for i in 0..Ring::<R>::FIRST_RADIX {
        for (k, x) in split3(parts[i], &twiddles.second[i]).iter().enumerate() {
            rows[(3 * i + k) * block::<R>()] = *x;
        }
    }
}

#[inline(always)]
fn join_blocks<V: Lanes, R: Poly>(rows: &mut [V], twiddles: &Twiddles) {
    let step = block::<R>();
    let mut parts = [[V::ZERO; 3]; 3];
    for (i, part) in parts[..Ring::<R>::FIRST_RADIX].iter_mut().enumerate() {
        let x = [rows[3 * i * step], rows[(3 * i + 1) * step], rows[(3 * i + 2) * step]];
        *part = join3(x, &twiddles.second[i]);
    }
    for k in 0..3 {
        if Ring::<R>::FIRST_RADIX == 2 {
            [rows[k * step], rows[(k + 3) * step]] =
                join2(parts[0][k], parts[1][k], &twiddles.first[0]);
        } else {
            [rows[k * step], rows[(k + 3) * step], rows[(k + 6) * step]] =
                join3([parts[0][k], parts[1][k], parts[2][k]], &twiddles.first);
        }
    }
}

/// Adds at most 0.75 to the bound.
#[inline(always)]
fn split2<V: Lanes>(a: V, b: V, twiddle: &Twiddle) -> [V; 2] {
    let b = twiddle.times(b);
    [a.add(b), a.sub(b)]
}

/// Twice the inverse of `split2`. Doubles the bound of the first result.
#[inline(always)]
fn join2<V: Lanes>(a: V, b: V, twiddle: &Twiddle) -> [V; 2] {
    [a.add(b), twiddle.times(a.sub(b))]
}

/// Adds at most 1.5 to the bound. One product with omega serves twice, as 1 + w + w^2 = 0.
#[inline(always)]
fn split3<V: Lanes>([a, b, c]: [V; 3], twiddles: &[Twiddle; 2]) -> [V; 3] {
    let (b, c) = (twiddles[0].times(b), twiddles[1].times(c));
    let turned = OMEGA.times(b.sub(c));
    [a.add(b).add(c), a.sub(c).add(turned), a.sub(b).sub(turned)]
}

/// Three times the inverse of `split3`. From 3 to 0.75.
#[inline(always)]
fn join3<V: Lanes>([a, b, c]: [V; 3], twiddles: &[Twiddle; 2]) -> [V; 3] {
    let turned = OMEGA.times(b.sub(c));
    [
        ONE.times(a.add(b).add(c)),
        twiddles[0].times(a.sub(b).sub(turned)),
        twiddles[1].times(a.sub(c).add(turned)),
    ]
}

#[inline(always)]
fn split4<V: Lanes>(x: [V; 4], twiddles: &[Twiddle; 3]) -> [V; 4] {
    let ([a, c], [b, d]) = (split2(x[0], x[2], &twiddles[0]), split2(x[1], x[3], &twiddles[0]));
    let ([a, b], [c, d]) = (split2(a, b, &twiddles[1]), split2(c, d, &twiddles[2]));
    [a, b, c, d]
}

#[inline(always)]
fn join4<V: Lanes>(x: [V; 4], twiddles: &[Twiddle; 3]) -> [V; 4] {
    let ([a, b], [c, d]) = (join2(x[0], x[1], &twiddles[1]), join2(x[2], x[3], &twiddles[2]));
    let ([a, c], [b, d]) = (join2(a, c, &twiddles[0]), join2(b, d, &twiddles[0]));
    [a, b, c, d]
}
