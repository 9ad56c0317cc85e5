//! The constants of the NTT, computed at compile time.

use core::marker::PhantomData;

use super::{Lanes, Q_INVERSE, RADIX};
use crate::ring::{ORDER, Poly, factor_log, invert, lane_log, product, radices, root};

/// A multiplier for each of eight lanes, prepared for Montgomery multiplication.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub(super) struct Twiddle {
    /// The multiplier times 2^16, modulo q.
    pub(super) value: [i16; 8],
    twisted: [i16; 8],
}

impl Twiddle {
    pub(super) const fn splat(multiplier: i16) -> Self {
        let value = product(multiplier, RADIX);
        Self { value: [value; 8], twisted: [value.wrapping_mul(Q_INVERSE); 8] }
    }

    /// The root of factor `index` at `depth` in each lane, to the power `exponent`.
    const fn of_factor(n: usize, depth: usize, index: usize, exponent: usize) -> Self {
        let mut twiddle = Self::splat(0);
        let mut lane = 0;
        while lane < 8 {
            let one = Self::splat(root(factor_log(n, lane, depth, index) * exponent));
            twiddle.value[lane] = one.value[0];
            twiddle.twisted[lane] = one.twisted[0];
            lane += 1;
        }
        twiddle
    }

    /// Multiplies modulo q. The result is within q/2 + q |x| / 2^17.
    #[inline(always)]
    pub(super) fn times<V: Lanes>(&self, x: V) -> V {
        x.montgomery(self.scaled(), V::load_rows(&self.twisted, &self.twisted))
    }

    /// The multiplier times 2^16.
    #[inline(always)]
    pub(super) fn scaled<V: Lanes>(&self) -> V {
        V::load_rows(&self.value, &self.value)
    }
}

/// Multiplying by this reduces any lane to within 0.53 q, because 2^16 modulo q is small.
pub(super) const ONE: Twiddle = Twiddle::splat(1);
/// A cube root of one.
pub(super) const OMEGA: Twiddle = Twiddle::splat(root(ORDER / 3));
/// z, the value of x^(n/2) in lanes 0 to 3. In the others it is 1 - z.
const SIXTH_ROOT: i16 = root(ORDER / 6);
pub(super) const ZETA: Twiddle = Twiddle::splat(SIXTH_ROOT);
/// With u = a + zb and v = a + (1 - z)b, b is (u - v) times this, and a is u - zb.
const SPREAD_INVERSE: i16 = invert(2 * SIXTH_ROOT - 1);
/// Takes u - v to zb.
pub(super) const LOW_OF_DIFFERENCE: Twiddle = Twiddle::splat(product(SIXTH_ROOT, SPREAD_INVERSE));

/// The twiddles of one ring in one direction.
///
/// A split multiplies by the root of its first part, and if of radix 3 by the square of that too.
pub(super) struct Twiddles {
    /// For the two splits of each half of the ring into four lanes.
    pub(super) lanes: [[Twiddle; 3]; 2],
    /// For the first split of each lane.
    pub(super) first: [Twiddle; 2],
    /// For the second split, of radix 3.
    pub(super) second: [[Twiddle; 2]; 3],
    /// For the last two splits of each block of four rows. If blocks are cubic factors instead,
    /// the first entry is the factor's root.
    pub(super) blocks: [[Twiddle; 3]; 9],
}

impl Twiddles {
    /// `sign` is 1 for the roots and `ORDER - 1` for their inverses.
    const fn new(n: usize, sign: usize) -> Self {
        let blank = Twiddle::splat(0);
        let mut table = Self {
            lanes: [Self::of_half(0, sign), Self::of_half(4, sign)],
            first: [Twiddle::of_factor(n, 1, 0, sign), Twiddle::of_factor(n, 1, 0, 2 * sign)],
            second: [[blank; 2]; 3],
            blocks: [[blank; 3]; 9],
        };
        let mut i = 0;
        while i < 3 * radices(n)[0] {
            if i % 3 == 0 {
                table.second[i / 3] =
                    [Twiddle::of_factor(n, 2, i, sign), Twiddle::of_factor(n, 2, i, 2 * sign)];
            }
            table.blocks[i] = match radices(n).len() {
                2 => [Twiddle::of_factor(n, 2, i, sign), blank, blank],
                _ => [
                    Twiddle::of_factor(n, 3, 2 * i, sign),
                    Twiddle::of_factor(n, 4, 4 * i, sign),
                    Twiddle::of_factor(n, 4, 4 * i + 2, sign),
                ],
            };
            i += 1;
        }
        table
    }

    const fn of_half(lane: usize, sign: usize) -> [Twiddle; 3] {
        [
            Twiddle::splat(root(2 * lane_log(lane) * sign)),
            Twiddle::splat(root(lane_log(lane) * sign)),
            Twiddle::splat(root(lane_log(lane + 2) * sign)),
        ]
    }
}

/// The constants of the ring of `R`.
pub(super) struct Ring<R>(PhantomData<R>);

impl<R: Poly> Ring<R> {
    pub(super) const FIRST_RADIX: usize = radices(R::LEN)[0];
    pub(super) const FORWARD: &'static Twiddles = &Twiddles::new(R::LEN, 1);
    pub(super) const INVERSE: &'static Twiddles = &Twiddles::new(R::LEN, ORDER - 1);

    /// Undoes the 2^-16 of a product, and the growth of every inverse split but the trinomial one.
    const SCALE: i16 = {
        let factors = if R::CUBIC { R::LEN / 3 } else { R::LEN };
        product(RADIX, invert(factors as i16 / 2))
    };
    /// Takes u - v to b, times `SCALE`.
    pub(super) const HIGH_OF_DIFFERENCE: &'static Twiddle =
        &Twiddle::splat(product(Self::SCALE, SPREAD_INVERSE));
    pub(super) const UNSCALE: &'static Twiddle = &Twiddle::splat(Self::SCALE);
}
