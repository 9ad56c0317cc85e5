//! The one type that holds key material.

use core::fmt;

use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

/// Thirty-two secret bytes: erased on drop, never printed, and not comparable with `==`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secret([u8; 32]);

impl Secret {
    /// A copy of `bytes`; the caller erases the original.
    pub fn new(bytes: &[u8; 32]) -> Self {
        Self(*bytes)
    }

    /// A secret that `fill` writes in place.
    pub fn filled(fill: impl FnOnce(&mut [u8])) -> Self {
        let mut secret = Self::default();
        fill(&mut secret.0);
        secret
    }

    /// The bytes.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }
}

impl Drop for Secret {
    // Inlined at each of its many uses, it would cost a firmware a kilobyte.
    #[inline(never)]
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
