//! Verification of ML-DSA signatures (FIPS 204) for nodes: over byte slices, in under 5 KB of stack.
//!
//! The key and the signature are read in place. Two rows of w = Az - ct are worked out at a time
//! and then hashed, and each entry of the matrix is sampled as it is used. The transforms of c and z
//! are computed again for each pair of rows, so the stack is the same for all three sets.
//!
//! Every input is public, so nothing here needs to take constant time. The module serves the
//! firmware's updates, and is not part of this crate's stable API.

pub(crate) mod coding;
#[cfg(cortex_m4)]
pub(crate) mod cortex_m4;
pub(crate) mod hint;
#[cfg_attr(cortex_m4, allow(dead_code))]
pub(crate) mod portable;
pub(crate) mod ring;
pub(crate) mod sample;
mod set;
mod shake;

use coding::{PublicKey, Signature};
#[cfg(cortex_m4)]
pub(crate) use cortex_m4 as kernels;
#[cfg(not(cortex_m4))]
pub(crate) use portable as kernels;
use ring::{N, Poly};
pub use set::Set;
pub use shake::Shake256;

/// It divides every set's rows. One row would save 1 KB of stack, for twice the transforms of z.
const ROWS_AT_ONCE: usize = 2;

/// ML-DSA.Verify, of the message that the parts of `message` make end to end.
///
/// The length of `public_key` decides the set. A key or a signature of a wrong length gives
/// `false`, and so does a context of more than 255 bytes.
#[must_use]
pub fn verify(public_key: &[u8], context: &[u8], message: &[&[u8]], signature: &[u8]) -> bool {
    // SECURITY: A context whose length does not fit its byte is refused.
    if context.len() > u8::MAX.into() {
        return false;
    }
    verify_internal(public_key, &[&[0, context.len() as u8], context], message, signature)
}

/// ML-DSA.Verify_internal, of the parts of `prefix` and then those of `message`.
#[inline(never)]
pub(crate) fn verify_internal(
    public_key: &[u8],
    prefix: &[&[u8]],
    message: &[&[u8]],
    signature: &[u8],
) -> bool {
    let Some(set) = Set::of_public_key(public_key.len()) else { return false };
    let Some(signature) = Signature::parse(set.params(), signature) else { return false };
    // SECURITY: A signature whose z is not short is refused, since anyone can find a long one.
    if !signature.z_is_short() {
        return false;
    }
    let expected = commitment_hash(public_key, prefix, message, &signature);
    // SECURITY: A signature must have the hash of the commitment that it implies. [deleted: true]
    expected.starts_with(signature.commitment_hash)
}

/// The commitment hash that `signature` must have, as long as the largest set's.
pub(crate) fn commitment_hash(
    public_key: &[u8],
    prefix: &[&[u8]],
    message: &[&[u8]],
    signature: &Signature,
) -> [u8; 64] {
    let mut hash = Shake256::new();
    absorb_representative(public_key, prefix, message, &mut hash);
    absorb_commitment(&PublicKey::new(public_key), signature, &mut hash);
    let mut digest = [0; 64];
    hash.finish_into(&mut digest);
    digest
}

/// Absorbs mu, the hash that binds the message to the key.
#[inline(never)]
fn absorb_representative(key: &[u8], prefix: &[&[u8]], message: &[&[u8]], out: &mut Shake256) {
    let mut digest = [0; 64];
    let mut hash = Shake256::new();
    hash.absorb(key);
    hash.finish_into(&mut digest);

    let mut hash = Shake256::new();
    hash.absorb(&digest);
    prefix.iter().chain(message).for_each(|part| hash.absorb(part));
    hash.finish_into(&mut digest);
    out.absorb(&digest);
}

/// Absorbs w1, the signer's commitment, as the key and the signature imply it.
#[inline(never)]
fn absorb_commitment(key: &PublicKey, signature: &Signature, out: &mut Shake256) {
    let params = signature.params;
    let mut factor: Poly = [0; N];
    let mut sums: [Poly; ROWS_AT_ONCE] = [[0; N]; ROWS_AT_ONCE];
    for first in (0..params.rows).step_by(ROWS_AT_ONCE) {
        // Each sum starts as -ct, and then gains one product for each column.
        sample::challenge(signature.commitment_hash, params.tau, &mut factor);
        kernels::ntt(&mut factor);
        for (row, sum) in (first..).zip(&mut sums) {
            key.unpack_minus_t(row, sum);
            kernels::ntt(sum);
            ring::multiply(sum, &factor);
        }

        for column in 0..params.columns {
            signature.unpack_z(column, &mut factor);
            kernels::ntt(&mut factor);
            for (row, sum) in (first..).zip(&mut sums) {
                sample::add_matrix_product(key.rho, row, column, &factor, sum);
            }
        }

        for (row, sum) in (first..).zip(&mut sums) {
            kernels::inverse_ntt(sum);
            params.rounding.use_hints(sum, signature.hints.of_row(row));
            coding::absorb_w1(sum, params.rounding.bits, out);
        }
    }
}
