//! Arithmetic modulo q, and the roots of unity of Z_q\[x\]/(x^256 + 1).

pub(crate) const N: usize = 256;
pub(crate) const Q: i32 = 8_380_417;

pub(crate) type Poly = [i32; N];

/// -1/q modulo 2^32.
pub(crate) const MINUS_Q_INVERSE: i32 = -58_728_449;
const _: () = assert!(Q.wrapping_mul(MINUS_Q_INVERSE) == -1);

/// A constant to multiply by, with what Barrett's method needs to reduce the product.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Factor {
    /// At most q/2 in size.
    pub(crate) value: i32,
    /// value 2^32 / q, rounded.
    pub(crate) quotient: i32,
}

impl Factor {
    /// Input: 0..q.
    const fn new(value: i64) -> Self {
        let q = Q as i64;
        let value = if value > q / 2 { value - q } else { value };
        Self { value: value as i32, quotient: ((value << 32) + q / 2).div_euclid(q) as i32 }
    }

    /// Input: any. Output: |x| <= 3q/4.
    #[inline(always)]
    pub(crate) fn times(self, x: i32) -> i32 {
        let multiple = ((i64::from(x) * i64::from(self.quotient) + (1 << 31)) >> 32) as i32;
        x.wrapping_mul(self.value).wrapping_sub(multiple.wrapping_mul(Q))
    }
}

/// The powers of the 512th root of unity 1753, by the bit reversal of their exponents.
pub(crate) static ZETAS: [Factor; N] = {
    let mut zetas = [Factor::new(0); N];
    let (mut exponent, mut power) = (0, 1);
    while exponent < N {
        zetas[(exponent as u8).reverse_bits() as usize] = Factor::new(power);
        (exponent, power) = (exponent + 1, power * 1753 % Q as i64);
    }
    zetas
};

/// Undoes both the 2^-32 of a Montgomery product and the 256 that the inverse NTT's layers leave.
pub(crate) const SCALE: Factor = Factor::new((1 << 32) / N as i64 % Q as i64);

/// Montgomery's product, a b / 2^32. Input: |a|, |b| <= 8q. Output: |x| <= 5q/8.
#[inline(always)]
pub(crate) fn product(a: i32, b: i32) -> i32 {
    let wide = i64::from(a) * i64::from(b);
    let multiple = (wide as i32).wrapping_mul(MINUS_Q_INVERSE);
    ((wide + i64::from(multiple) * i64::from(Q)) >> 32) as i32
}

/// The [`product`] of each pair of coefficients.
#[inline(never)]
pub(crate) fn multiply(poly: &mut Poly, factor: &Poly) {
    poly.iter_mut().zip(factor).for_each(|(x, &y)| *x = product(*x, y));
}

/// Input: |x| <= 192q. Output: 0..q.
#[inline(always)]
pub(crate) fn canonical(x: i32) -> i32 {
    // q is just below 2^23, so this leaves less than q in size.
    let x = x - ((x + (1 << 22)) >> 23) * Q;
    x + ((x >> 31) & Q)
}
