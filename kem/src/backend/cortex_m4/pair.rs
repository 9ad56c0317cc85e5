//! Two coefficients in one register, and the DSP instructions that work on them.
//!
//! Products are reduced by Plantard's method. The low word of `x * round(z 2^32 / q)` is the
//! fractional part of `x z / q`, so multiplying it by q and rounding gives `x z` modulo q, centred.
//! On Cortex-M4, every instruction here takes one cycle whatever its operands.

use core::arch::asm;

use crate::ring::Q;

/// Defines functions that are one instruction each. They are not marked `pure` or `nomem`, so that
/// all stays in the order written: the compiler's own order needs more registers than there are.
macro_rules! instructions {
    ($($(#[$doc:meta])* $visible:vis fn $name:ident($($argument:ident),*) = $text:literal;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        $visible fn $name($($argument: i32),*) -> i32 {
            let out;
            // SAFETY: the instruction touches only its operands and the flags, and this module is
            // built only for processors that have it.
            unsafe {
                asm!($text, $(in(reg) $argument,)* out = lateout(reg) out, options(nostack));
            }
            out
        }
    )*};
}

instructions! {
    fn sadd16(a, b) = "sadd16 {out}, {}, {}";
    fn ssub16(a, b) = "ssub16 {out}, {}, {}";
    fn low_halves(a, b) = "pkhbt {out}, {}, {}, lsl #16";
    fn high_halves(a, b) = "pkhtb {out}, {1}, {0}, asr #16";
    fn smulwb(word, pair) = "smulwb {out}, {}, {}";
    fn smulwt(word, pair) = "smulwt {out}, {}, {}";
    fn smlawb(word, pair, sum) = "smlawb {out}, {}, {}, {}";
    fn smlawt(word, pair, sum) = "smlawt {out}, {}, {}, {}";
    fn smulbb(a, b) = "smulbb {out}, {}, {}";
    fn smultt(a, b) = "smultt {out}, {}, {}";
    fn smlabb(a, b, sum) = "smlabb {out}, {}, {}, {}";
    fn smlatt(a, b, sum) = "smlatt {out}, {}, {}, {}";
    fn smmulr(a, b) = "smmulr {out}, {}, {}";
    pub(super) fn multiply(a, b) = "mul {out}, {}, {}";
    /// `a * b + sum`. The compiler cannot see into it, so cannot make a branch of a one-bit `a`.
    pub(super) fn multiply_add(a, b, sum) = "mla {out}, {}, {}, {}";
}

/// 1/q modulo 2^32.
const Q_INVERSE: i32 = 1_951_806_081;
/// What [`reduce`] divides by: -2^32 modulo q.
pub(super) const RADIX: i16 = -(((1i64 << 32) % Q as i64) as i16);

const _: () = assert!(Q_INVERSE.wrapping_mul(Q as i32) == 1);

/// `wide / RADIX` modulo q, within q/2.
#[inline(always)]
pub(super) fn reduce(wide: i32) -> i32 {
    smmulr(multiply(wide, Q_INVERSE), Q.into())
}

/// A multiplier for each half of a [`Pair`].
#[derive(Clone, Copy)]
pub(super) struct Factor([i32; 2]);

impl Factor {
    pub(super) const ONE: Self = Self::both(1);

    pub(super) const fn new(low: i16, high: i16) -> Self {
        const fn fraction(z: i16) -> i32 {
            (((z as i64) << 32) + Q as i64 / 2).div_euclid(Q as i64) as i32
        }
        Self([fraction(low), fraction(high)])
    }

    pub(super) const fn both(multiplier: i16) -> Self {
        Self::new(multiplier, multiplier)
    }
}

/// Two signed 16-bit lanes. Addition and subtraction wrap.
#[derive(Clone, Copy)]
pub(super) struct Pair(pub(super) i32);

impl Pair {
    #[inline(always)]
    pub(super) const fn both(value: i16) -> Self {
        Self((value as u16 as u32 * 0x1_0001) as i32)
    }

    /// From the low 16 bits of each.
    #[inline(always)]
    pub(super) fn new(low: i32, high: i32) -> Self {
        Self(low_halves(low, high))
    }

    /// From the high 16 bits of each.
    #[inline(always)]
    pub(super) fn from_high_halves(low: i32, high: i32) -> Self {
        Self(high_halves(low, high))
    }

    #[inline(always)]
    pub(super) fn load(from: &[i16; 2]) -> Self {
        // SAFETY: the array is four initialised bytes.
        Self(unsafe { core::ptr::from_ref(from).cast::<i32>().read_unaligned() })
    }

    #[inline(always)]
    pub(super) fn store(self, to: &mut [i16; 2]) {
        // SAFETY: the array is four bytes, and any value is valid for them.
        unsafe { core::ptr::from_mut(to).cast::<i32>().write_unaligned(self.0) }
    }

    #[inline(always)]
    pub(super) fn add(self, other: Self) -> Self {
        Self(sadd16(self.0, other.0))
    }

    #[inline(always)]
    pub(super) fn sub(self, other: Self) -> Self {
        Self(ssub16(self.0, other.0))
    }

    /// The low lanes of both, and the high lanes of both.
    #[inline(always)]
    pub(super) fn transpose(self, other: Self) -> [Self; 2] {
        [Self::new(self.0, other.0), Self::from_high_halves(self.0, other.0)]
    }

    /// The product modulo q, within q/2. Input: any.
    #[inline(always)]
    pub(super) fn times(self, Factor([low, high]): Factor) -> Self {
        Self::from_fractions([smulwb(low, self.0), smulwt(high, self.0)])
    }

    /// `self * factor + other * other_factor` modulo q, within q/2. Input: any.
    #[inline(always)]
    pub(super) fn combine(self, factor: Factor, other: Self, other_factor: Factor) -> Self {
        Self::from_fractions([
            smlawb(other_factor.0[0], other.0, smulwb(factor.0[0], self.0)),
            smlawt(other_factor.0[1], other.0, smulwt(factor.0[1], self.0)),
        ])
    }

    /// Rounds q times the low 16 bits of each. They may be up to 9 from the true fraction.
    #[inline(always)]
    fn from_fractions([low, high]: [i32; 2]) -> Self {
        Self::from_high_halves(smlabb(low, Q.into(), 1 << 15), smlabb(high, Q.into(), 1 << 15))
    }

    /// `lane * multiplier / 2^16 + offset`, rounded down, for each lane.
    #[inline(always)]
    pub(super) fn scale(self, multiplier: i32, offset: i32) -> [i32; 2] {
        [smlawb(multiplier, self.0, offset), smlawt(multiplier, self.0, offset)]
    }

    /// The lanes' full products.
    #[inline(always)]
    pub(super) fn wide_product(self, other: Self) -> [i32; 2] {
        [smulbb(self.0, other.0), smultt(self.0, other.0)]
    }

    /// Adds the lanes' full products to `sums`.
    #[inline(always)]
    pub(super) fn add_wide_product(self, other: Self, sums: [i32; 2]) -> [i32; 2] {
        [smlabb(self.0, other.0, sums[0]), smlatt(self.0, other.0, sums[1])]
    }

    /// Adds q to each negative lane.
    #[inline(always)]
    pub(super) fn lift(self) -> Self {
        let negative = (self.0 >> 15) & Self::both(1).0;
        self.add(Self(negative.wrapping_mul(Q.into())))
    }
}

/// `coefficients` two by two.
#[inline(always)]
pub(super) fn pairs(coefficients: &[i16]) -> &[[i16; 2]] {
    coefficients.as_chunks().0
}

#[inline(always)]
pub(super) fn pairs_mut(coefficients: &mut [i16]) -> &mut [[i16; 2]] {
    coefficients.as_chunks_mut().0
}

/// `[value; N]` with the index bound to each listed number in turn. At opt-level "s" the compiler
/// would not unroll a loop, and the array would live in memory.
macro_rules! each {
    ($index:ident in $($number:literal)* => $value:expr) => {
        [$({ let $index: usize = $number; $value }),*]
    };
}
pub(super) use each;
