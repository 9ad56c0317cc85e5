//! The one type that holds key material.

use core::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroize;

/// Thirty-two secret bytes: erased on drop, never printed, and not comparable with `==`.
#[derive(Default)]
pub struct Secret(Bytes);

/// Where there is a heap the bytes stay in one place, so that moving a secret, or growing the
/// table that holds it, leaves no copy behind.
#[cfg(feature = "alloc")]
type Bytes = alloc::boxed::Box<[u8; 32]>;
#[cfg(not(feature = "alloc"))]
type Bytes = [u8; 32];

impl Secret {
    /// A copy of `bytes`; the caller erases the original.
    pub fn new(bytes: &[u8; 32]) -> Self {
        Self::filled(|place| place.copy_from_slice(bytes))
    }

    /// A secret that `fill` writes in place.
    pub fn filled(fill: impl FnOnce(&mut [u8])) -> Self {
        let mut secret = Self::default();
        fill(secret.expose_mut());
        secret
    }

    pub(crate) fn expose_mut(&mut self) -> &mut [u8] {
        &mut self.0[..]
    }

    /// The bytes.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }
}

impl Clone for Secret {
    fn clone(&self) -> Self {
        Self::new(self.expose())
    }
}

// As an array, but in loops: serde's own code for arrays is unrolled, and costs a firmware a kilobyte.
impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = serializer.serialize_tuple(32)?;
        self.expose().iter().try_for_each(|byte| bytes.serialize_element(byte))?;
        bytes.end()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_tuple(32, SecretVisitor)
    }
}

struct SecretVisitor;

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("32 bytes")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut bytes: A) -> Result<Secret, A::Error> {
        let mut secret = Secret::default();
        for (index, byte) in secret.expose_mut().iter_mut().enumerate() {
            *byte = bytes.next_element()?.ok_or_else(|| Error::invalid_length(index, &self))?;
        }
        Ok(secret)
    }
}

impl Drop for Secret {
    // Inlined at each of its many uses, it would cost a firmware a kilobyte.
    #[inline(never)]
    fn drop(&mut self) {
        self.0[..].zeroize();
    }
}

/// What a cipher is keyed with.
pub trait Key {
    /// The bytes.
    fn expose(&self) -> &[u8; 32];
}

impl Key for Secret {
    fn expose(&self) -> &[u8; 32] {
        &self.0
    }
}

/// A secret without an allocation of its own. Its owner must not move once it is set, or a copy
/// stays behind.
#[derive(Default)]
pub struct InlineSecret([u8; 32]);

impl InlineSecret {
    /// Takes over the bytes of `secret`.
    pub fn set(&mut self, secret: Secret) {
        self.0.copy_from_slice(secret.expose());
    }

    /// A copy that may move.
    pub fn to_secret(&self) -> Secret {
        Secret::new(&self.0)
    }
}

impl Key for InlineSecret {
    fn expose(&self) -> &[u8; 32] {
        &self.0
    }
}

impl Drop for InlineSecret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl fmt::Debug for InlineSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InlineSecret(..)")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
