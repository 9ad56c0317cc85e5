//! Arrays whose length follows from a parameter set or a back end.

// The sealed half of `Params` names these traits, so they must be `pub`.
#![allow(unreachable_pub)]

/// Plain data with an all-zero value.
pub trait Zero: Copy + Send + Sync + 'static {
    const ZERO: Self;
}

impl Zero for u8 {
    const ZERO: Self = 0;
}

impl Zero for i16 {
    const ZERO: Self = 0;
}

impl Zero for u32 {
    const ZERO: Self = 0;
}

impl Zero for u64 {
    const ZERO: Self = 0;
}

impl<T: Zero, const N: usize> Zero for [T; N] {
    const ZERO: Self = [T::ZERO; N];
}

/// A buffer that starts where the target's widest load likes it to.
#[derive(Clone, Copy)]
#[cfg_attr(any(avx2, neon), repr(C, align(32)))]
#[cfg_attr(not(any(avx2, neon)), repr(C, align(4)))]
pub(crate) struct Aligned<T>(pub(crate) T);

impl<T: Zero> Zero for Aligned<T> {
    const ZERO: Self = Self(T::ZERO);
}

/// `[T; N]` for some `N`.
pub trait Array<T>: Zero + AsRef<[T]> + AsMut<[T]> {
    const LEN: usize;

    fn flatten(arrays: &[Self]) -> &[T];
    fn flatten_mut(arrays: &mut [Self]) -> &mut [T];
}

impl<T: Zero, const N: usize> Array<T> for [T; N] {
    const LEN: usize = N;

    #[inline(always)]
    fn flatten(arrays: &[Self]) -> &[T] {
        arrays.as_flattened()
    }

    #[inline(always)]
    fn flatten_mut(arrays: &mut [Self]) -> &mut [T] {
        arrays.as_flattened_mut()
    }
}
