//! What the estimator's tests and the constant-time harness need to see. Not a stable API.

use crate::array::{Aligned, Zero};
use crate::backend::with_scheme;
use crate::params::Params;
pub use crate::params::Weak;
use crate::ring::Q;

/// The modulus of every set.
pub const MODULUS: u32 = Q as u32;

/// The type of the back end that the crate's functions use here.
pub fn backend() -> &'static str {
    with_scheme!(Weak, |scheme| core::any::type_name_of_val(&scheme.backend))
}

/// Writes v - s.u modulo q: the encoded message and the noise that decryption rounds away.
///
/// Panics unless `packed_key` and `ciphertext` have the set's sizes. Not constant-time.
pub fn noisy_message<P: Params>(packed_key: &[u8], ciphertext: &[u8], out: &mut [u32]) {
    let s = &mut Aligned(P::Vector::ZERO).0;
    let negated = &mut Aligned(P::Poly::ZERO).0;
    with_scheme!(P, |scheme| {
        scheme.unpack_s(&packed_key[..P::S_SIZE], s);
        scheme.unmask(s, ciphertext, negated);
    });
    for (out, value) in out.iter_mut().zip(negated.as_ref()) {
        *out = (-value).rem_euclid(Q) as u32;
    }
}
