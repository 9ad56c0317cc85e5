//! Views of an encoded key and signature, and the encoding of the commitment.

use super::Shake256;
use super::hint::Hints;
use super::ring::{N, Poly};
use super::set::Params;
use crate::pair::each;

pub(super) const RHO_SIZE: usize = 32;
/// Bytes in one polynomial of t1.
pub(super) const T1_SIZE: usize = N / 8 * 10;
/// The low bits of t, which a public key leaves out.
const DROPPED_BITS: u32 = 13;

pub(crate) struct PublicKey<'a> {
    pub(crate) rho: &'a [u8],
    t1: &'a [[u8; T1_SIZE]],
}

impl<'a> PublicKey<'a> {
    /// Any bytes of a set's length are a key.
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let (rho, t1) = bytes.split_at(RHO_SIZE);
        Self { rho, t1: t1.as_chunks().0 }
    }

    /// A row of -t1 2^d. Output: |x| < q.
    #[inline(never)]
    pub(crate) fn unpack_minus_t(&self, row: usize, poly: &mut Poly) {
        unpack::<5>(&self.t1[row], poly, |field| -field << DROPPED_BITS);
    }
}

/// A signature of the right length, whose hints are well formed.
pub(crate) struct Signature<'a> {
    pub(crate) params: &'a Params,
    pub(crate) commitment_hash: &'a [u8],
    z: &'a [u8],
    pub(crate) hints: Hints<'a>,
}

impl<'a> Signature<'a> {
    #[inline(never)]
    pub(crate) fn parse(params: &'a Params, bytes: &'a [u8]) -> Option<Self> {
        // SECURITY: A signature of a wrong length is refused.
        if bytes.len() != params.signature_size() {
            return None;
        }
        let (commitment_hash, rest) = bytes.split_at(params.hash_size);
        let (z, hints) = rest.split_at(params.columns * params.z_size());
        let hints = Hints::parse(hints, params.omega)?;
        Some(Self { params, commitment_hash, z, hints })
    }

    /// A polynomial of z. Output: |x| <= gamma1.
    #[inline(never)]
    pub(crate) fn unpack_z(&self, column: usize, poly: &mut Poly) {
        let bytes = &self.z[column * self.params.z_size()..];
        let gamma1 = self.params.gamma1;
        if gamma1 == 1 << 17 {
            unpack::<9>(bytes, poly, |field| gamma1 - field);
        } else {
            unpack::<10>(bytes, poly, |field| gamma1 - field);
        }
    }

    /// Whether every coefficient of z is below gamma1 - beta in size.
    #[inline(never)]
    pub(crate) fn z_is_short(&self) -> bool {
        let bound = self.params.gamma1 - self.params.beta;
        let mut poly = [0; N];
        (0..self.params.columns).all(|column| {
            self.unpack_z(column, &mut poly);
            poly.iter().all(|x| x.abs() < bound)
        })
    }
}

/// Fills `poly` from fields of which four take `SIZE` bytes, lowest bit first.
#[inline(always)]
fn unpack<const SIZE: usize>(bytes: &[u8], poly: &mut Poly, decode: impl Fn(i32) -> i32) {
    let bits = 2 * SIZE;
    for (bytes, four) in bytes.as_chunks::<SIZE>().0.iter().zip(poly.as_chunks_mut::<4>().0) {
        each!(k in 0 1 2 3 => {
            // Each field lies within one word. Near the end, that word starts early.
            let at = (k * bits / 8).min(SIZE - 4);
            let word = i32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
            four[k] = decode((word >> (k * bits - 8 * at)) & ((1 << bits) - 1));
        });
    }
}

/// Absorbs w1Encode of one polynomial, whose coefficients have 4 or 6 `bits`.
#[inline(never)]
pub(crate) fn absorb_w1(poly: &Poly, bits: u32, hash: &mut Shake256) {
    // Each word overwrites the unused end of the one before, and the last needs room for its own.
    let mut bytes = [0; N / 8 * 6 + 1];
    let mut filled = 0;
    for [a, b, c, d] in poly.as_chunks().0 {
        let word = ((d << bits | c) << bits | b) << bits | a;
        bytes[filled..][..4].copy_from_slice(&word.to_le_bytes());
        filled += bits as usize / 2;
    }
    hash.absorb(&bytes[..filled]);
}
