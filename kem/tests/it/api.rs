//! Honest use.

use fyber_kem::{ExpandedKey, Params, PublicKey, SETS, raw, vectors};

use crate::{packed, vector};

for_each_set!(every_form_of_key_agrees, debug_shows_no_secret);

fn every_form_of_key_agrees<P: Params>() {
    for vector in (0..50).map(vector::<P>) {
        let expanded = ExpandedKey::<P>::from_seed(vector.seed());
        let public = PublicKey::<P>::from_bytes(vector.public_key()).unwrap();
        let (public_key, packed) = packed::<P>(vector.seed());
        assert_eq!(public_key, vector.public_key());
        assert_eq!(*expanded.public_key(), public);
        assert_eq!(expanded.seed(), vector.seed());

        let mut ciphertext = vec![0xff; P::CIPHERTEXT_SIZE];
        let secret = public.encapsulate_bytes(vector.message(), &mut ciphertext).unwrap();
        assert_eq!(ciphertext, vector.ciphertext());
        assert_eq!(secret.as_bytes(), vector.shared_secret());

        for (ciphertext, expected) in [
            (vector.ciphertext(), vector.shared_secret()),
            (vector.bad_ciphertext(), vector.rejected_secret()),
        ] {
            for secret in [
                raw::decapsulate::<P>(vector.seed(), ciphertext),
                raw::decapsulate_packed::<P>(&packed, ciphertext),
                expanded.decapsulate_bytes(ciphertext),
            ] {
                assert_eq!(secret.unwrap().as_bytes(), expected);
            }
        }
    }
}

fn debug_shows_no_secret<P: Params>() {
    let vector = vector::<P>(0);
    let key = ExpandedKey::<P>::from_seed(vector.seed());
    assert_eq!(format!("{key:?}"), format!("ExpandedKey {{ public: {:?}, .. }}", key.public_key()));
    let secret = key.decapsulate_bytes(vector.ciphertext()).unwrap();
    assert_eq!(format!("{secret:?}"), "SharedSecret(..)");
}

#[test]
fn sizes_are_the_information_bound() {
    let sizes: Vec<_> = SETS.iter().map(|set| (set.public_key, set.ciphertext)).collect();
    assert_eq!(sizes, [(871, 816), (980, 918), (1153, 1176), (1297, 1350), (1729, 1800)]);
    for set in SETS {
        let bits = (set.n * set.rank) as f64 * 3457f64.log2();
        assert_eq!(set.public_key, set.n / 8 + (bits / 8.0).ceil() as usize);
    }
}

#[test]
fn one_seed_gives_unrelated_keys_in_different_sets() {
    // These two share a ring, so the same rho would mean the same matrix entries.
    let small = packed::<fyber_kem::Fyber576>(&[7; 32]).0;
    let large = packed::<fyber_kem::Fyber768>(&[7; 32]).0;
    assert_ne!(small[..24], large[..24]);
}

#[test]
fn an_unknown_set_has_no_vectors() {
    assert!(vectors::generate("fyber512", 0).is_none());
}

#[test]
fn keys_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync>(value: T) -> T {
        value
    }
    fn check<P: Params>() {
        let (key, vector) = (shareable(ExpandedKey::<P>::from_seed(&[1; 32])), vector::<P>(0));
        let here = key.decapsulate_bytes(vector.ciphertext());
        let there = std::thread::spawn(move || key.decapsulate_bytes(vector.ciphertext()));
        assert_eq!(there.join().unwrap(), here);
    }
    check::<fyber_kem::Fyber1152>();
}
