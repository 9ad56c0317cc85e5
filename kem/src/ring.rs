//! The rings Z_q\[x\]/(x^n - x^(n/2) + 1), and the order of their factors.
//!
//! Every ring splits the same way at first. With m = n/8 and z = x^m, the modulus is
//! z^8 - z^4 + 1, which has eight roots: so there are eight factors x^m - root, one for each
//! *lane*. Each lane then splits on its own, by the radices in [`radices`]:
//!
//! | n | m | radices | what is left |
//! |---|---|---|---|
//! | 192 | 24 | 2, 3, 2, 2 | 24 values |
//! | 216 | 27 | 3, 3 | 9 residues of three coefficients |
//! | 288 | 36 | 3, 3, 2, 2 | 36 values |
//!
//! Number `row` of a lane, in the order that an in-place transform leaves, is stored at
//! `8 * row + lane`. The functions on roots are for building tables at compile time.

use crate::array::Array;

/// The modulus.
pub(crate) const Q: i16 = 3457;
/// The largest degree of any ring.
pub(crate) const MAX_N: usize = 288;
/// The order of the multiplicative group, which 7 generates. Roots are named by their logarithms.
pub(crate) const ORDER: usize = Q as usize - 1;

/// The coefficients of a ring element, lowest first, or its NTT.
#[allow(unreachable_pub)] // The sealed half of `Params` names it.
pub trait Poly: Array<i16> {
    /// Rows of eight coefficients.
    const ROWS: usize = Self::LEN / 8;
    /// Whether the NTT stops at factors of degree three.
    const CUBIC: bool = Self::LEN == 216;
    /// Room for two bytes a coefficient.
    type Bytes: Array<u8>;
}

impl Poly for [i16; 192] {
    type Bytes = [u8; 2 * 192];
}

impl Poly for [i16; 216] {
    type Bytes = [u8; 2 * 216];
}

impl Poly for [i16; 288] {
    type Bytes = [u8; 2 * 288];
}

/// How each lane splits, from the top.
pub(crate) const fn radices(n: usize) -> &'static [usize] {
    match n {
        192 => &[2, 3, 2, 2],
        216 => &[3, 3],
        288 => &[3, 3, 2, 2],
        _ => panic!("no such ring"),
    }
}

/// The logarithm of the root of part `index`, when x^k - 7^`log` splits in `radix` parts.
pub(crate) const fn split(log: usize, radix: usize, index: usize) -> usize {
    assert!(log.is_multiple_of(radix));
    (log + index * ORDER) / radix
}

/// The logarithm of the root of a lane: a trinomial split, then two of radix 2.
pub(crate) const fn lane_log(lane: usize) -> usize {
    let half = if lane < 4 { ORDER / 6 } else { 5 * ORDER / 6 };
    split(split(half, 2, lane / 2 % 2), 2, lane % 2)
}

/// The logarithm of the root of factor `index` of a lane, once the lane has split `depth` times.
pub(crate) const fn factor_log(n: usize, lane: usize, depth: usize, index: usize) -> usize {
    if depth == 0 {
        return lane_log(lane);
    }
    let radix = radices(n)[depth - 1];
    split(factor_log(n, lane, depth - 1, index / radix), radix, index % radix)
}

/// 7^`log` modulo q, centred.
pub(crate) const fn root(log: usize) -> i16 {
    power(7, log % ORDER)
}

/// 1/`value` modulo q, centred.
pub(crate) const fn invert(value: i16) -> i16 {
    power(value, ORDER - 1)
}

/// `a * b` modulo q, centred.
pub(crate) const fn product(a: i16, b: i16) -> i16 {
    let value = (a as i32 * b as i32).rem_euclid(Q as i32) as i16;
    if value > Q / 2 { value - Q } else { value }
}

const fn power(base: i16, exponent: usize) -> i16 {
    if exponent == 0 {
        return 1;
    }
    let even = power(product(base, base), exponent / 2);
    if exponent % 2 == 1 { product(even, base) } else { even }
}
