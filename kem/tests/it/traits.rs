//! The RustCrypto traits, with their padded keys and ciphertexts.

use std::convert::Infallible;

use fyber_kem::Params;
use kem::common::rand_core::{TryCryptoRng, TryRng, utils};
use kem::{Decapsulate, Encapsulate, Kem, KeyExport, TryKeyInit};

use crate::vector;

for_each_set!(the_traits_give_the_vectors_padded);

/// A generator that replays a test vector's randomness.
struct Replay<'a>(&'a [u8]);

impl TryRng for Replay<'_> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, out: &mut [u8]) -> Result<(), Infallible> {
        out.copy_from_slice(self.0.split_off(..out.len()).unwrap());
        Ok(())
    }
}

impl TryCryptoRng for Replay<'_> {}

fn padded(bytes: &[u8]) -> Vec<u8> {
    let mut padded = bytes.to_vec();
    padded.resize(bytes.len().next_multiple_of(16), 0);
    padded
}

fn the_traits_give_the_vectors_padded<
    P: Params + Kem<DecapsulationKey: Decapsulate + KeyExport>,
>() {
    let vector = vector::<P>(0);
    let (private, public) = P::generate_keypair_from_rng(&mut Replay(vector.seed()));
    assert_eq!(private.to_bytes()[..], vector.seed()[..]);

    let mut key = public.to_bytes();
    assert_eq!(key[..], padded(vector.public_key()));
    assert_eq!(P::EncapsulationKey::new(&key).unwrap(), public);
    *key.last_mut().unwrap() = 1;
    assert!(P::EncapsulationKey::new(&key).is_err());

    let (mut ciphertext, secret) = public.encapsulate_with_rng(&mut Replay(vector.message()));
    assert_eq!(ciphertext[..], padded(vector.ciphertext()));
    assert_eq!(secret[..], vector.shared_secret()[..]);
    assert_eq!(private.decapsulate(&ciphertext), secret);
    *ciphertext.last_mut().unwrap() ^= 1;
    assert_ne!(private.decapsulate(&ciphertext), secret);

    let rejected = private.decapsulate_slice(&padded(vector.bad_ciphertext())).unwrap();
    assert_eq!(rejected[..], vector.rejected_secret()[..]);
}
