//! Proves that no input makes the NTTs overflow, by running them on bounds instead of values.

use super::{Lanes, inverse_ntt, ntt};
use crate::array::Zero;
use crate::ring::{Poly, Q};

/// The largest magnitude that each lane can have.
#[derive(Clone, Copy)]
struct Bound([i16; 8]);

impl Zero for Bound {
    const ZERO: Self = Self([0; 8]);
}

impl Bound {
    fn combine(self, other: Self, rule: impl Fn(i32, i32) -> i32) -> Self {
        let lane = |i: usize| rule(self.0[i].into(), other.0[i].into()).try_into();
        Self(core::array::from_fn(|i| lane(i).expect("a lane can overflow")))
    }
}

macro_rules! unused {
    ($(fn $name:ident$(<const $constant:ident: i32>)?($($argument:tt)*) $(-> $result:ty)?;)*) => {$(
        fn $name$(<const $constant: i32>)?($($argument)*) $(-> $result)? {
            unreachable!("the NTTs do not use this")
        }
    )*};
}

impl Lanes for Bound {
    const ROWS: usize = 1;
    type Wide = ();

    fn load(from: &[i16]) -> Self {
        Self(core::array::from_fn(|i| from[i].wrapping_abs()))
    }

    fn store(self, to: &mut [i16]) {
        to[..8].copy_from_slice(&self.0);
    }

    fn add(self, other: Self) -> Self {
        self.combine(other, |a, b| a + b)
    }

    fn sub(self, other: Self) -> Self {
        self.add(other)
    }

    fn montgomery(self, value: Self, _twisted: Self) -> Self {
        self.combine(value, |a, b| (a * b + (i32::from(Q) << 15)) >> 16)
    }

    fn interleave(self, other: Self) -> [Self; 2] {
        [0, 4].map(|first| Self(core::array::from_fn(|i| [self, other][i % 2].0[first + i / 2])))
    }

    unused! {
        fn splat(_: i16) -> Self;
        fn load_bytes(_: &[u8]) -> Self;
        fn and(self, _: Self) -> Self;
        fn shift_right<const BITS: i32>(self) -> Self;
        fn mul_low(self, _: Self) -> Self;
        fn mul_high(self, _: Self) -> Self;
        fn wide_zero();
        fn mul_add(self, _: Self, _: ());
        fn halves(_: ()) -> (Self, Self);
        fn pack(self, _: u32, _: &mut [u8]);
        fn unpack(_: &[u8], _: u32) -> Self;
    }
}

/// The largest output that `transform` can give for inputs within `input`.
fn worst<R: Poly>(transform: fn(&mut [R]), input: i32) -> i16 {
    let mut polys = [R::ZERO];
    polys[0].as_mut().fill(input.try_into().unwrap());
    transform(&mut polys);
    *polys[0].as_ref().iter().max().unwrap()
}

fn check<R: Poly>() {
    let q = i32::from(Q);
    assert!(worst::<R>(ntt::<Bound, R>, q) <= Q);
    // What `dot` reduces: four products, of three terms each in a cubic ring.
    let terms = if R::CUBIC { 12 } else { 4 };
    let sum = (terms * q * q + (q << 15)) >> 16;
    assert!(worst::<R>(inverse_ntt::<Bound, R>, sum) <= Q);
}

#[test]
fn no_input_within_bounds_overflows() {
    check::<[i16; 192]>();
    check::<[i16; 216]>();
    check::<[i16; 288]>();
}

#[test]
#[should_panic = "a lane can overflow"]
fn a_larger_input_could() {
    worst::<[i16; 288]>(inverse_ntt::<Bound, _>, 2 * i32::from(Q));
}
