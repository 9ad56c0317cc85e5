//! Every use of a hash function, and the labels that keep them apart.

use crate::backend::Backend;
use crate::params::Params;
use crate::secret::Secret;
use crate::sponge::{Function, SHA3_512, Sponge, TURBOSHAKE256};

const VERSION: u8 = 1;

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Seed = 1,
    Matrix = 2,
    KeyNoise = 3,
    EncryptionNoise = 4,
    PublicKey = 5,
    Message = 6,
    Rejection = 7,
    TestVector = 8,
}

/// The eight bytes that start every hash input.
#[derive(Clone, Copy)]
pub(crate) struct Label(pub(crate) [u8; 8]);

impl Label {
    #[inline(always)]
    pub(crate) fn new<P: Params>(purpose: Purpose) -> Self {
        let [n_low, n_high] = (P::N as u16).to_le_bytes();
        Self([VERSION, purpose as u8, n_low, n_high, P::RANK as u8, P::T_U as u8, P::T_V as u8, 0])
    }

    /// The label of a later row of the matrix, or a later block of noise.
    #[inline(always)]
    pub(crate) fn advance(mut self, count: usize) -> Self {
        self.0[7] += count as u8;
        self
    }
}

/// TurboSHAKE256 of `label || key || data`, and where it goes.
pub(crate) struct Digest<'a> {
    pub(crate) label: Label,
    pub(crate) key: Option<&'a [u8; 32]>,
    pub(crate) data: &'a [u8],
    pub(crate) out: &'a mut [u8; 32],
}

/// Hashes `label || key || data` into `out`, which is whole words and at most a block.
#[inline(never)]
pub(crate) fn hash<B: Backend>(
    backend: B,
    function: Function,
    label: Label,
    key: Option<&[u8; 32]>,
    data: &[u8],
    out: &mut [u8],
) {
    let mut sponge = Sponge::new(backend, function);
    sponge.absorb(&[label.0]);
    if let Some(key) = key {
        sponge.absorb(key.as_chunks().0);
    }
    sponge.finish(data);
    sponge.squeeze(out.as_chunks_mut().0);
}

/// What a private key's seed expands to.
pub(crate) struct Seeds(Secret<[[u8; 32]; 4]>);

impl Seeds {
    pub(crate) fn blank() -> Self {
        Self(Secret::ZERO)
    }

    pub(crate) fn expand<P: Params, B: Backend>(&mut self, backend: B, seed: &[u8; 32]) {
        let out = self.0.as_flattened_mut();
        hash(backend, TURBOSHAKE256, Label::new::<P>(Purpose::Seed), None, seed, out);
        // Public: rho is part of the public key. The matrix sampler branches on its stream.
        crate::secret::declassify(&mut out[64..][..P::MESSAGE_SIZE]);
    }

    pub(crate) fn noise(&self) -> &[u8; 32] {
        &self.0[0]
    }

    pub(crate) fn z(&self) -> &[u8; 32] {
        &self.0[1]
    }

    pub(crate) fn rho<P: Params>(&self) -> &[u8] {
        &self.0.as_flattened()[64..][..P::MESSAGE_SIZE]
    }
}

/// H(pk).
pub(crate) fn public_key<P: Params, B: Backend>(backend: B, public_key: &[u8]) -> [u8; 32] {
    let mut out = [0; 32];
    hash(backend, TURBOSHAKE256, Label::new::<P>(Purpose::PublicKey), None, public_key, &mut out);
    out
}

/// The shared secret and the coins of encryption.
pub(crate) fn message<P: Params, B: Backend>(
    backend: B,
    key_hash: &[u8; 32],
    message: &[u8],
    out: &mut [[u8; 32]; 2],
) {
    let label = Label::new::<P>(Purpose::Message);
    hash(backend, SHA3_512, label, Some(key_hash), message, out.as_flattened_mut());
}

/// The secret that a ciphertext gives if it is not a true one.
pub(crate) fn rejection<P: Params, B: Backend>(
    backend: B,
    z: &[u8; 32],
    ciphertext: &[u8],
    out: &mut [u8; 32],
) {
    let label = Label::new::<P>(Purpose::Rejection);
    hash(backend, TURBOSHAKE256, label, Some(z), ciphertext, out);
}
