//! The public-key encryption under the KEM.
//!
//! Steps that need a large buffer are never inlined, so that their buffers share stack.

use core::marker::PhantomData;
use core::slice;

use crate::array::{Aligned, Array, Zero};
use crate::backend::Backend;
use crate::error::Error;
use crate::hash::{Digest, Label, Purpose};
use crate::key_code::Plan;
use crate::params::{Params, S_BITS};
use crate::ring::Poly;
use crate::sample::Noise;
use crate::secret::{Secret, declassify};

/// The transpose of A, in the NTT domain.
#[derive(Clone, Copy)]
pub(crate) enum Matrix<'a, P: Params> {
    /// Sampled from rho as it is needed, a batch of rows at a time.
    Streamed(&'a [u8]),
    Cached(&'a P::Matrix),
}

/// One parameter set on one back end.
#[derive(Clone, Copy)]
pub(crate) struct Scheme<P, B> {
    pub(crate) backend: B,
    set: PhantomData<P>,
}

impl<P: Params, B: Backend> Scheme<P, B> {
    const KEY_CODE: &'static Plan = &Plan::new(P::N * P::RANK);

    pub(crate) fn new(backend: B) -> Self {
        Self { backend, set: PhantomData }
    }

    /// Samples rows `first..` of the transposed matrix.
    pub(crate) fn sample_rows(self, rho: &[u8], first: usize, rows: &mut [P::Vector]) {
        let label = Label::new::<P>(Purpose::Matrix).advance(first);
        for (index, batch) in rows.chunks_mut(B::WAYS).enumerate() {
            let flat = P::Poly::flatten_mut(P::Vector::flatten_mut(batch));
            self.backend.matrix_rows(label.advance(index * B::WAYS), rho, P::N * P::RANK, flat);
        }
    }

    /// Samples a matrix of fewer rows than a batch, and computes `digest` in the room that is left.
    pub(crate) fn sample_and_hash(self, rho: &[u8], rows: &mut P::Matrix, digest: Digest) {
        let flat = P::Poly::flatten_mut(P::Vector::flatten_mut(rows.as_mut()));
        let matrix = (Label::new::<P>(Purpose::Matrix), rho);
        self.backend.matrix_rows_and_hash(matrix, P::N * P::RANK, flat, digest);
    }

    /// Lends `job` the batch of rows that starts at `first`.
    #[inline(never)]
    fn with_rows(self, matrix: Matrix<P>, first: usize, job: &mut dyn FnMut(&[P::Vector])) {
        let count = B::WAYS.min(P::RANK - first);
        match matrix {
            Matrix::Cached(rows) => job(&rows.as_ref()[first..][..count]),
            Matrix::Streamed(rho) => {
                let rows = &mut Aligned(B::Batch::<P::Vector>::ZERO).0;
                let rows = &mut rows.as_mut()[..count];
                self.sample_rows(rho, first, rows);
                job(rows);
            }
        }
    }

    /// Computes s and t = A s + e, both in the NTT domain. `t` starts as zero.
    #[inline(never)]
    pub(crate) fn generate(
        self,
        matrix: Matrix<P>,
        noise_seed: &[u8; 32],
        s: &mut P::Vector,
        t: &mut P::Vector,
    ) {
        let mut noise = Noise::new(self.backend, Label::new::<P>(Purpose::KeyNoise), noise_seed);
        noise.sample(s.as_mut());
        self.backend.ntt(s.as_mut());
        for first in (0..P::RANK).step_by(B::WAYS) {
            self.with_rows(matrix, first, &mut |rows| {
                let s = &s.as_ref()[first..][..rows.len()];
                for (column, t) in t.as_mut().iter_mut().enumerate() {
                    self.backend.dot(t, &P::Vector::flatten(rows)[column..], P::RANK, s);
                }
            });
        }
        self.add_key_noise(&mut noise, t);
        // Public: t is the public key.
        declassify(t);
    }

    #[inline(never)]
    fn add_key_noise(self, noise: &mut Noise<B>, t: &mut P::Vector) {
        let mut e = Secret::<P::Vector>::zeroed();
        noise.sample(e.as_mut());
        self.backend.ntt(e.as_mut());
        for (t, e) in t.as_mut().iter_mut().zip(e.as_ref()) {
            self.backend.finish_dot(t, e);
        }
    }

    /// Encrypts `message`. Hands `sink` the ciphertext in pieces, each with its offset.
    #[inline(never)]
    pub(crate) fn encrypt(
        self,
        matrix: Matrix<P>,
        t: &P::Vector,
        message: &[u8],
        coins: &[u8; 32],
        sink: &mut dyn FnMut(usize, &[u8]),
    ) {
        let mut noise = Noise::new(self.backend, Label::new::<P>(Purpose::EncryptionNoise), coins);
        let mut r = Secret::<P::Vector>::zeroed();
        noise.sample(r.as_mut());
        self.backend.ntt(r.as_mut());
        // t serves as one more row of the matrix, and v as one more polynomial of u.
        for first in (0..P::RANK + 1).step_by(B::WAYS) {
            let mut sums = Secret::<B::Batch<P::Poly>>::zeroed();
            let sums = &mut sums.as_mut()[..B::WAYS.min(P::RANK + 1 - first)];
            if first < P::RANK {
                self.with_rows(matrix, first, &mut |rows| {
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        self.backend.dot(sum, row.as_ref(), 1, r.as_ref());
                    }
                });
            }
            if let Some(v) = sums.get_mut(P::RANK - first) {
                self.backend.dot(v, t.as_ref(), 1, r.as_ref());
            }
            self.backend.inverse_ntt(sums);
            self.emit(&mut noise, first, sums, message, sink);
        }
    }

    /// Adds noise to polynomials `first..` of (u, v), and the message to v, and compresses them.
    #[inline(never)]
    fn emit(
        self,
        noise: &mut Noise<B>,
        first: usize,
        sums: &mut [P::Poly],
        message: &[u8],
        sink: &mut dyn FnMut(usize, &[u8]),
    ) {
        let mut term = Secret::<P::Poly>::zeroed();
        let mut bytes = Secret::<<P::Poly as Poly>::Bytes>::zeroed();
        for (index, sum) in (first..).zip(sums) {
            noise.sample(slice::from_mut(&mut *term));
            self.backend.add(sum, &term);
            let (bits, size) = if index < P::RANK {
                (P::T_U, P::U_SIZE)
            } else {
                self.backend.decompress(message, 1, &mut *term);
                self.backend.add(sum, &term);
                (P::T_V, P::V_SIZE)
            };
            let bytes = &mut bytes.as_mut()[..size];
            self.backend.compress(sum, bits, bytes);
            sink(index * P::U_SIZE, bytes);
        }
    }

    #[inline(never)]
    pub(crate) fn decrypt(self, s: &P::Vector, ciphertext: &[u8], message: &mut P::Message) {
        let mut mask = Secret::<P::Poly>::zeroed();
        self.unmask(s, ciphertext, &mut mask);
        // Compression to one bit ignores the sign, so s.u - v serves as well as v - s.u.
        self.backend.compress(&*mask, 1, message.as_mut());
    }

    /// Computes s.u - v in `mask`, which starts as zero.
    #[inline(always)]
    pub(crate) fn unmask(self, s: &P::Vector, ciphertext: &[u8], mask: &mut P::Poly) {
        let (u_bytes, v_bytes) = ciphertext.split_at(P::RANK * P::U_SIZE);
        let u = &mut Aligned(P::Vector::ZERO).0;
        self.decompress_vector(u_bytes, P::T_U, u);
        self.backend.ntt(u.as_mut());
        self.backend.dot(mask, s.as_ref(), 1, u.as_ref());
        self.backend.inverse_ntt(slice::from_mut(mask));
        let v = &mut u.as_mut()[0];
        self.backend.decompress(v_bytes, P::T_V, v);
        self.backend.subtract(mask, v);
    }

    fn decompress_vector(self, bytes: &[u8], bits: u32, vector: &mut P::Vector) {
        let size = P::N / 8 * bits as usize;
        for (index, poly) in vector.as_mut().iter_mut().enumerate() {
            self.backend.decompress(&bytes[index * size..][..size], bits, poly);
        }
    }

    pub(crate) fn pack_s(self, s: &P::Vector, out: &mut [u8]) {
        let size = P::N / 8 * S_BITS as usize;
        for (index, poly) in s.as_ref().iter().enumerate() {
            self.backend.compress(poly, S_BITS, &mut out[index * size..][..size]);
        }
    }

    pub(crate) fn unpack_s(self, bytes: &[u8], s: &mut P::Vector) {
        self.decompress_vector(bytes, S_BITS, s);
    }

    #[inline(never)]
    pub(crate) fn encode_public_key(self, rho: &[u8], t: &P::Vector, out: &mut [u8]) {
        let (rho_bytes, t_bytes) = out.split_at_mut(P::MESSAGE_SIZE);
        rho_bytes.copy_from_slice(rho);
        let scratch = &mut Aligned(P::HalfVector::ZERO).0;
        let t = P::Poly::flatten(t.as_ref());
        Self::KEY_CODE.encode(self.backend, t, scratch.as_mut(), t_bytes);
    }

    /// Decodes t and returns rho.
    pub(crate) fn decode_public_key<'a>(
        self,
        public_key: &'a [u8],
        t: &mut P::Vector,
    ) -> Result<&'a [u8], Error> {
        Error::check_length("public key", public_key, P::PUBLIC_KEY_SIZE)?;
        let (rho, t_bytes) = public_key.split_at(P::MESSAGE_SIZE);
        Self::KEY_CODE.decode(self.backend, t_bytes, P::Poly::flatten_mut(t.as_mut()))?;
        Ok(rho)
    }
}
