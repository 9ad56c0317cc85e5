//! graviola's primitives, in the shapes of ours. Each panics unless [`can_run`].

use graviola::aead::ChaCha20Poly1305;
use graviola::key_agreement::x25519::{PublicKey, StaticPrivateKey};
pub(crate) use graviola::util::is_cpu_supported as can_run;

use crate::Secret;
use crate::aead::{Cipher, Tag};
use crate::x25519::Point;

pub(crate) fn x25519_public_key(scalar: &Secret) -> Point {
    StaticPrivateKey::from_array(scalar.expose()).public_key().as_bytes()
}

pub(crate) fn x25519_agree(scalar: &Secret, theirs: &Point) -> Secret {
    let shared = StaticPrivateKey::from_array(scalar.expose())
        .diffie_hellman(&PublicKey::from_array(theirs));
    // It fails where the result is zero, which the public point alone decides.
    shared.map_or_else(|_| Secret::default(), |shared| Secret::new(&shared.0))
}

pub(crate) fn encrypt(Cipher { key, nonce, header }: Cipher<'_>, text: &mut [u8]) -> Option<Tag> {
    let mut tag = Tag::default();
    ChaCha20Poly1305::new(*key).encrypt(&nonce, header, text, &mut tag);
    Some(tag)
}

pub(crate) fn decrypt(cipher: Cipher<'_>, text: &mut [u8], tag: &Tag) -> Option<()> {
    let Cipher { key, nonce, header } = cipher;
    ChaCha20Poly1305::new(*key).decrypt(&nonce, header, text, tag).ok()
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::x25519;

    fn secret(random: &mut fastrand::Rng) -> Secret {
        Secret::filled(|bytes| random.fill(bytes))
    }

    #[test]
    #[ignore = "needs a processor that graviola supports"]
    fn x25519_is_the_nodes_also_on_odd_points() {
        assert!(can_run(), "this processor lacks the instructions that graviola needs");
        let random = &mut fastrand::Rng::with_seed(1);
        let with_ends = |first: u8, middle: u8, last: u8| {
            let mut point = [middle; 32];
            (point[0], point[31]) = (first, last);
            point
        };
        // 0, 1, p - 1, p and p + 1 have small order; the top bit is ignored.
        let mut points: Vec<Point> = [0, 0x80]
            .into_iter()
            .flat_map(|top| {
                let near_p = [0xec, 0xed, 0xee, 0xff].map(|low| with_ends(low, 0xff, 0x7f | top));
                near_p.into_iter().chain([0, 1, 9].map(|low| with_ends(low, 0, top)))
            })
            .collect();
        points.extend((0..50).map(|_| *secret(random).expose()));
        for point in points {
            let scalar = secret(random);
            assert_eq!(x25519_public_key(&scalar), x25519::portable_public_key(&scalar));
            let portable = x25519::portable_agree(&scalar, &point);
            assert_eq!(x25519_agree(&scalar, &point).expose(), portable.expose(), "{point:?}");
        }
    }

    #[test]
    #[ignore = "needs a processor that graviola supports"]
    fn the_cipher_is_the_nodes_at_every_length() {
        assert!(can_run(), "this processor lacks the instructions that graviola needs");
        let random = &mut fastrand::Rng::with_seed(2);
        for length in 0..=2100 {
            let (key, header) = (secret(random), [random.u8(..); 7]);
            let cipher = Cipher::new(key.expose(), random.u64(..), &header[..length % 2 * 7]);
            let plain: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
            let (mut ours, mut portable) = (plain.clone(), plain.clone());
            let tag = encrypt(cipher, &mut ours).unwrap();
            assert_eq!((cipher.portable_encrypt(&mut portable), &portable), (Some(tag), &ours));

            let mut forged = tag;
            forged[length % 16] ^= 1;
            assert_eq!(decrypt(cipher, &mut ours.clone(), &forged), None);
            assert_eq!(cipher.portable_decrypt(&mut ours.clone(), &forged), None);
            decrypt(cipher, &mut ours, &tag).unwrap();
            cipher.portable_decrypt(&mut portable, &tag).unwrap();
            assert_eq!([ours, portable], [plain.clone(), plain]);
        }
    }
}
