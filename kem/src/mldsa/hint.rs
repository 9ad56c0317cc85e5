//! The high bits of a coefficient, and the hints with which a signature corrects them.

use super::ring::{Poly, Q, canonical};

/// A signature's hints: the positions for each row in turn, and where each row's positions end.
pub(crate) struct Hints<'a> {
    positions: &'a [u8],
    ends: &'a [u8],
}

impl<'a> Hints<'a> {
    /// The checks of HintBitUnpack, which leave each set of hints only one encoding.
    pub(crate) fn parse(bytes: &'a [u8], omega: usize) -> Option<Self> {
        let (positions, ends) = bytes.split_at(omega);
        let mut start = 0;
        for end in ends.iter().map(|&end| usize::from(end)) {
            // SECURITY: A count of hints that falls, or that is above omega, is refused.
            // [deleted: positions.get(start..end).unwrap_or_default()]
            let row = positions.get(start..end)?;
            // SECURITY: Hints out of order or repeated are refused.
            if !row.is_sorted_by(|a, b| a < b) {
                return None;
            }
            start = end;
        }
        // SECURITY: The bytes after the last hint must be zero.
        if positions[start..].iter().any(|&byte| byte != 0) {
            return None;
        }
        Some(Self { positions, ends })
    }

    /// The row's positions, in rising order.
    pub(crate) fn of_row(&self, row: usize) -> &'a [u8] {
        let start = self.ends[..row].last().map_or(0, |&end| end.into());
        &self.positions[start..self.ends[row].into()]
    }
}

/// Rounding to the multiples of 2 gamma2, which divides q - 1.
#[derive(Clone, Copy)]
pub(crate) struct Rounding {
    /// How many values the high bits take.
    steps: u32,
    gamma2: u32,
    /// 2^48 / (2 gamma2), rounded up. It divides exactly below 2^24.
    reciprocal: u32,
    /// Bits in the encoding of a result.
    pub(crate) bits: u32,
}

impl Rounding {
    pub(crate) const fn new(steps: u32) -> Self {
        let step = (Q as u32 - 1) / steps;
        let reciprocal = (1u64 << 48).div_ceil(step as u64) as u32;
        Self { steps, gamma2: step / 2, reciprocal, bits: (steps - 1).ilog2() + 1 }
    }

    /// UseHint of each coefficient, with a hint at each of the rising `positions`.
    /// Input: |x| <= 192q. Output: 0..steps.
    #[inline(never)]
    pub(crate) fn use_hints(self, poly: &mut Poly, positions: &[u8]) {
        // A hint moves a coefficient into the nearer of the neighbouring steps.
        for &position in positions {
            let x = &mut poly[usize::from(position)];
            let value = canonical(*x) as u32;
            let (high, step) = (self.nearest(value), 2 * self.gamma2);
            let moved = match (value > high * step, high) {
                (true, _) => high + 1,
                (false, 0) => self.steps - 1,
                (false, _) => high - 1,
            };
            *x = (moved * step) as i32;
        }
        for x in poly {
            let high = self.nearest(canonical(*x) as u32);
            *x = if high == self.steps { 0 } else { high as i32 };
        }
    }

    /// The nearest multiple of 2 gamma2, halves down. Input: 0..q. Output: 0..=steps.
    #[inline(always)]
    fn nearest(self, value: u32) -> u32 {
        ((u64::from(value + self.gamma2 - 1) * u64::from(self.reciprocal)) >> 48) as u32
    }
}
