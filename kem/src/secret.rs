//! Holding, comparing and choosing secrets in constant time.

use core::fmt;
use core::ops::{Deref, DerefMut};

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::{ZeroizeOnDrop, Zeroizing};

use crate::array::{Aligned, Zero};

/// A buffer that is wiped when dropped.
///
/// `Zeroizing` would write it one element at a time, which costs as much as an NTT. A move leaves a
/// copy that nothing wipes, so functions fill their caller's buffer rather than return one.
#[derive(Clone)]
#[repr(transparent)]
pub(crate) struct Secret<T: Zero>(Aligned<T>);

impl<T: Zero> Secret<T> {
    pub(crate) const ZERO: Self = Self(Zero::ZERO);

    /// `ZERO`, but quicker for a large local. As a field of a value, it may be built aside and copied.
    #[inline(always)]
    pub(crate) fn zeroed() -> Self {
        cfg_select! {
            cortex_m4 => { crate::backend::clear::zeroed() }
            _ => { Self::ZERO }
        }
    }
}

impl<T: Zero> Deref for Secret<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T: Zero> DerefMut for Secret<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.0
    }
}

impl<T: Zero> Drop for Secret<T> {
    #[inline(always)]
    fn drop(&mut self) {
        cfg_select! {
            cortex_m4 => { crate::backend::clear::wipe(&mut self.0) }
            _ => { self.0.0 = T::ZERO }
        }
        zeroize::optimization_barrier(&self.0);
    }
}

/// The 32 bytes that both sides of an encapsulation learn.
///
/// Zeroized on drop, compared in constant time and hidden from `Debug`.
#[derive(Clone)]
pub struct SharedSecret(Zeroizing<[u8; 32]>);

impl SharedSecret {
    pub(crate) fn new(bytes: &[u8; 32]) -> Self {
        Self(Zeroizing::new(*bytes))
    }

    /// The secret itself.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl ConstantTimeEq for SharedSecret {
    fn ct_eq(&self, other: &Self) -> Choice {
        difference(self.as_bytes(), other.as_bytes()).ct_eq(&0)
    }
}

impl PartialEq for SharedSecret {
    fn eq(&self, other: &Self) -> bool {
        self.ct_eq(other).into()
    }
}

impl Eq for SharedSecret {}

impl ZeroizeOnDrop for SharedSecret {}

impl fmt::Debug for SharedSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedSecret(..)")
    }
}

/// Zero exactly if the slices agree, over the length of the shorter.
pub(crate) fn difference(a: &[u8], b: &[u8]) -> u8 {
    let length = a.len().min(b.len());
    let ((a_words, a), (b_words, b)) = (a[..length].as_chunks(), b[..length].as_chunks());
    let words = a_words.iter().zip(b_words);
    let words =
        words.fold(0, |sum, (a, b)| sum | (u32::from_ne_bytes(*a) ^ u32::from_ne_bytes(*b)));
    let difference = words.to_ne_bytes().into_iter().fold(0, |sum, byte| sum | byte);
    let difference = a.iter().zip(b).fold(difference, |sum, (a, b)| sum | (a ^ b));
    // A compiler that saw only a test for zero would be free to leave the loop early.
    zeroize::optimization_barrier(&difference);
    difference
}

/// Overwrites `secret` with `other` unless `difference` is zero.
pub(crate) fn replace_if(difference: u8, secret: &mut [u8; 32], other: &[u8; 32]) {
    let differs = difference.ct_ne(&0);
    for (byte, other) in secret.iter_mut().zip(other) {
        byte.conditional_assign(other, differs);
    }
}

/// Marks a value that was computed from secrets as public from here on.
///
/// Every such point calls this and says why, so that a constant-time checker has one place to hook.
#[inline(always)]
pub(crate) fn declassify<T: ?Sized>(_value: &mut T) {
    #[cfg(fyber_valgrind)]
    {
        // SAFETY: only `scripts/check-constant-time` sets the cfg. Its harness defines the function
        // with this signature, and passes the address to valgrind without touching the memory.
        #[allow(unsafe_code)]
        unsafe extern "C" {
            safe fn fyber_declassify(start: *mut u8, length: usize);
        }
        let length = size_of_val(_value);
        fyber_declassify(core::ptr::from_mut(_value).cast(), length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(unsafe_code)]
    fn a_buffer_is_wiped_when_it_is_dropped() {
        let mut buffer = core::mem::ManuallyDrop::new(Secret::<[u8; 32]>::ZERO);
        buffer.fill(7);
        // SAFETY: It is dropped only once, and what it leaves in its place is plain bytes.
        unsafe { core::mem::ManuallyDrop::drop(&mut buffer) };
        assert_eq!(buffer.0.0, [0; 32]);
    }

    #[test]
    fn two_like_changes_do_not_cancel_at_any_length() {
        for length in 1..12 {
            for (first, second) in (0..length).flat_map(|at| (0..length).map(move |to| (at, to))) {
                let mut other = [7; 12];
                (other[first], other[second]) = (6, 6);
                assert_ne!(difference(&[7; 12][..length], &other), 0, "{first}, {second}");
            }
        }
    }

    #[test]
    fn secrets_that_differ_in_one_byte_or_alike_in_two_are_unequal() {
        let secret = SharedSecret::new(&[7; 32]);
        assert_eq!(secret, secret.clone());
        for (first, second) in (0..32).flat_map(|first| (0..32).map(move |next| (first, next))) {
            let mut other = [7; 32];
            (other[first], other[second]) = (6, 6);
            assert_ne!(secret, SharedSecret::new(&other));
        }
    }
}
