//! The Fujisaki-Okamoto transform with implicit rejection, which makes a KEM of the encryption.

use crate::array::{Aligned, Zero};
use crate::backend::Backend;
use crate::error::Error;
use crate::hash::{self, Digest, Label, Purpose, Seeds};
use crate::params::Params;
use crate::pke::{Matrix, Scheme};
use crate::secret::{Secret, SharedSecret, declassify, difference, replace_if};

/// A public key, ready for use.
#[derive(Clone, Copy)]
pub(crate) struct Recipient<'a, P: Params> {
    pub(crate) matrix: Matrix<'a, P>,
    pub(crate) t: &'a P::Vector,
    pub(crate) hash: &'a [u8; 32],
}

impl<P: Params, B: Backend> Scheme<P, B> {
    pub(crate) fn encapsulate_to(
        self,
        key: Recipient<P>,
        message: &[u8],
        ciphertext: &mut [u8],
    ) -> Result<SharedSecret, Error> {
        Error::check_length("message", message, P::MESSAGE_SIZE)?;
        Error::check_length("ciphertext", ciphertext, P::CIPHERTEXT_SIZE)?;
        let hashed = &mut *Secret::zeroed();
        hash::message::<P, B>(self.backend, key.hash, message, hashed);
        let [secret, coins] = hashed;
        self.encrypt(key.matrix, key.t, message, coins, &mut |offset, piece| {
            ciphertext[offset..][..piece.len()].copy_from_slice(piece);
        });
        // Public: the ciphertext is sent.
        declassify(ciphertext);
        Ok(SharedSecret::new(secret))
    }

    /// The secret of `message` if it encrypts to `ciphertext`, and otherwise one that `z` decides.
    pub(crate) fn confirm(
        self,
        key: Recipient<P>,
        z: &[u8; 32],
        message: &P::Message,
        ciphertext: &[u8],
    ) -> Result<SharedSecret, Error> {
        // SECURITY: A rejection depends on the private key, so nobody else can tell it from a secret.
        // [deleted: &[0; 32]]
        let rejection_key = z;
        if const { P::RANK < B::WAYS }
            && let Matrix::Streamed(rho) = key.matrix
        {
            let (rows, out) = (&mut Aligned(P::Matrix::ZERO).0, &mut *Secret::zeroed());
            let label = Label::new::<P>(Purpose::Rejection);
            let digest = Digest { label, key: Some(rejection_key), data: ciphertext, out };
            self.sample_and_hash(rho, rows, digest);
            let key = Recipient { matrix: Matrix::Cached(rows), t: key.t, hash: key.hash };
            return self.choose(key, message, ciphertext, |rejection| *rejection = *out);
        }
        self.choose(key, message, ciphertext, |rejection| {
            hash::rejection::<P, B>(self.backend, rejection_key, ciphertext, rejection);
        })
    }

    #[inline(always)]
    fn choose(
        self,
        key: Recipient<P>,
        message: &P::Message,
        ciphertext: &[u8],
        write_rejection: impl FnOnce(&mut [u8; 32]),
    ) -> Result<SharedSecret, Error> {
        let hashed = &mut *Secret::zeroed();
        hash::message::<P, B>(self.backend, key.hash, message.as_ref(), hashed);
        let [secret, coins] = hashed;
        let mut differs = 0;
        self.encrypt(key.matrix, key.t, message.as_ref(), coins, &mut |offset, piece| {
            // SECURITY: Every piece of the ciphertext is compared, not only the last.
            // [deleted: differs = difference(&ciphertext[offset..], piece)]
            differs |= difference(&ciphertext[offset..], piece);
        });
        // The coins are spent, so their place serves again.
        let rejection = coins;
        write_rejection(rejection);
        // SECURITY: A ciphertext that does not encrypt again to itself is rejected.
        replace_if(differs, secret, rejection);
        Ok(SharedSecret::new(secret))
    }

    /// Writes the public key of `seeds`, and leaves its secret vector in `s`.
    fn key_pair(self, seeds: &Seeds, s: &mut P::Vector, public_key: &mut [u8]) {
        let t = &mut Aligned(P::Vector::ZERO).0;
        self.generate(Matrix::Streamed(seeds.rho::<P>()), seeds.noise(), s, t);
        self.encode_public_key(seeds.rho::<P>(), t, public_key);
    }

    pub(crate) fn public_key(self, seed: &[u8; 32], out: &mut [u8]) -> Result<(), Error> {
        Error::check_length("public key", out, P::PUBLIC_KEY_SIZE)?;
        let mut s = Secret::<P::Vector>::zeroed();
        let seeds = &mut Seeds::blank();
        seeds.expand::<P, B>(self.backend, seed);
        self.key_pair(seeds, &mut s, out);
        Ok(())
    }

    pub(crate) fn check_public_key(self, public_key: &[u8]) -> Result<(), Error> {
        let t = &mut Aligned(P::Vector::ZERO).0;
        self.decode_public_key(public_key, t).map(drop)
    }

    pub(crate) fn encapsulate(
        self,
        public_key: &[u8],
        message: &[u8],
        ciphertext: &mut [u8],
    ) -> Result<SharedSecret, Error> {
        let t = &mut Aligned(P::Vector::ZERO).0;
        let rho = self.decode_public_key(public_key, t)?;
        if const { P::RANK < B::WAYS } {
            let (rows, hash) = (&mut Aligned(P::Matrix::ZERO).0, &mut [0; 32]);
            let label = Label::new::<P>(Purpose::PublicKey);
            self.sample_and_hash(
                rho,
                rows,
                Digest { label, key: None, data: public_key, out: hash },
            );
            let key = Recipient { matrix: Matrix::Cached(rows), t, hash };
            return self.encapsulate_to(key, message, ciphertext);
        }
        let matrix = Matrix::Streamed(rho);
        let hash = &hash::public_key::<P, B>(self.backend, public_key);
        self.encapsulate_to(Recipient { matrix, t, hash }, message, ciphertext)
    }

    pub(crate) fn decapsulate(
        self,
        seed: &[u8; 32],
        ciphertext: &[u8],
    ) -> Result<SharedSecret, Error> {
        Error::check_length("ciphertext", ciphertext, P::CIPHERTEXT_SIZE)?;
        let seeds = &mut Seeds::blank();
        seeds.expand::<P, B>(self.backend, seed);
        let t = &mut Aligned(P::Vector::ZERO).0;
        let mut message = Secret::<P::Message>::ZERO;
        self.generate_and_decrypt(seeds, ciphertext, t, &mut message);
        let hash = &self.hash_of_key(seeds.rho::<P>(), t);
        let key = Recipient { matrix: Matrix::Streamed(seeds.rho::<P>()), t, hash };
        self.confirm(key, seeds.z(), &message, ciphertext)
    }

    /// A frame of its own, so that s is gone before encryption needs the stack.
    #[inline(never)]
    fn generate_and_decrypt(
        self,
        seeds: &Seeds,
        ciphertext: &[u8],
        t: &mut P::Vector,
        message: &mut P::Message,
    ) {
        let mut s = Secret::<P::Vector>::zeroed();
        self.generate(Matrix::Streamed(seeds.rho::<P>()), seeds.noise(), &mut s, t);
        self.decrypt(&s, ciphertext, message);
    }

    #[inline(never)]
    fn hash_of_key(self, rho: &[u8], t: &P::Vector) -> [u8; 32] {
        let mut public_key = P::PublicKeyBytes::ZERO;
        self.encode_public_key(rho, t, public_key.as_mut());
        hash::public_key::<P, B>(self.backend, public_key.as_ref())
    }

    pub(crate) fn packed_key(
        self,
        seed: &[u8; 32],
        public_key: &mut [u8],
        packed: &mut [u8],
    ) -> Result<(), Error> {
        Error::check_length("public key", public_key, P::PUBLIC_KEY_SIZE)?;
        Error::check_length("packed key", packed, P::PACKED_KEY_SIZE)?;
        let seeds = &mut Seeds::blank();
        seeds.expand::<P, B>(self.backend, seed);
        let mut s = Secret::<P::Vector>::zeroed();
        self.key_pair(seeds, &mut s, public_key);
        let (s_bytes, rest) = packed.split_at_mut(P::S_SIZE);
        let (key_bytes, rest) = rest.split_at_mut(P::PUBLIC_KEY_SIZE);
        self.pack_s(&s, s_bytes);
        key_bytes.copy_from_slice(public_key);
        rest[..32].copy_from_slice(&hash::public_key::<P, B>(self.backend, public_key));
        rest[32..].copy_from_slice(seeds.z());
        Ok(())
    }

    pub(crate) fn decapsulate_packed(
        self,
        packed: &[u8],
        ciphertext: &[u8],
    ) -> Result<SharedSecret, Error> {
        Error::check_length("packed key", packed, P::PACKED_KEY_SIZE)?;
        Error::check_length("ciphertext", ciphertext, P::CIPHERTEXT_SIZE)?;
        let (s_bytes, rest) = packed.split_at(P::S_SIZE);
        let (public_key, rest) = rest.split_at(P::PUBLIC_KEY_SIZE);
        let hash_and_z = rest.as_chunks().0;
        // Holds s, and then t.
        let mut vector = Secret::<P::Vector>::zeroed();
        let mut message = Secret::<P::Message>::ZERO;
        self.unpack_s(s_bytes, &mut vector);
        self.decrypt(&vector, ciphertext, &mut message);
        let matrix = Matrix::Streamed(self.decode_public_key(public_key, &mut vector)?);
        let key = Recipient { matrix, t: &*vector, hash: &hash_and_z[0] };
        self.confirm(key, &hash_and_z[1], &message, ciphertext)
    }
}
