//! The KEM over byte slices, in the least stack.
//!
//! Nothing is cached, and the matrix is sampled as it is used. A slice of the wrong length is an
//! [`Error::Length`]; the right lengths are the constants of [`Params`].

// None of these is inlined: its buffers would stay in the caller's frame while the next one runs.

use crate::backend::with_scheme;
use crate::{Error, Params, SharedSecret};

/// Writes the public key of the private key `seed`, which must be secret and uniformly random.
#[inline(never)]
pub fn public_key<P: Params>(seed: &[u8; 32], out: &mut [u8]) -> Result<(), Error> {
    with_scheme!(P, |scheme| scheme.public_key(seed, out))
}

/// Checks that `public_key` is the one encoding of some key. [`encapsulate`] checks this too.
#[inline(never)]
pub fn check_public_key<P: Params>(public_key: &[u8]) -> Result<(), Error> {
    with_scheme!(P, |scheme| scheme.check_public_key(public_key))
}

/// Writes a ciphertext for the owner of `public_key`, and returns the secret that it carries.
///
/// `message` must be [`Params::MESSAGE_SIZE`] secret, uniformly random bytes, never used before.
#[inline(never)]
pub fn encapsulate<P: Params>(
    public_key: &[u8],
    message: &[u8],
    ciphertext: &mut [u8],
) -> Result<SharedSecret, Error> {
    with_scheme!(P, |scheme| scheme.encapsulate(public_key, message, ciphertext))
}

/// Recovers the secret in `ciphertext` with the private key `seed`.
///
/// A forged or damaged ciphertext is not an error: it gives a secret that nobody else knows.
#[inline(never)]
pub fn decapsulate<P: Params>(seed: &[u8; 32], ciphertext: &[u8]) -> Result<SharedSecret, Error> {
    with_scheme!(P, |scheme| scheme.decapsulate(seed, ciphertext))
}

/// Writes the public key of `seed`, and its private key in the form (s, public key, H(pk), z).
///
/// [`decapsulate_packed`] then need not generate the key again, which saves about two fifths of
/// [`decapsulate`]. `packed` is as secret as the seed, and the caller must wipe it.
#[inline(never)]
pub fn packed_key<P: Params>(
    seed: &[u8; 32],
    public_key: &mut [u8],
    packed: &mut [u8],
) -> Result<(), Error> {
    with_scheme!(P, |scheme| scheme.packed_key(seed, public_key, packed))
}

/// [`decapsulate`] with a key that [`packed_key`] wrote.
///
/// The parts of the key are trusted to belong together: store and exchange seeds instead.
#[inline(never)]
pub fn decapsulate_packed<P: Params>(
    packed: &[u8],
    ciphertext: &[u8],
) -> Result<SharedSecret, Error> {
    with_scheme!(P, |scheme| scheme.decapsulate_packed(packed, ciphertext))
}
