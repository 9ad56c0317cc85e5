use fyber_proto::kem::{Decapsulate, KemError, PrivateKey, Role, check_public_key, encapsulate};
use fyber_proto::{Suite, SuiteSet};

use crate::secret;

pub(crate) fn key_pair(suite: Suite, seed: u8) -> (PrivateKey, Vec<u8>) {
    let mut public = vec![0; suite.public_key_size()];
    (PrivateKey::generate(suite, secret(seed), &mut public).unwrap(), public)
}

#[test]
fn every_suite_agrees_on_a_secret_that_depends_on_both_halves() {
    for &suite in Suite::ALL {
        let (private, public) = key_pair(suite, 1);
        let mut ciphertext = vec![0; suite.ciphertext_size()];
        let sent = encapsulate(suite, &public, &secret(2), &mut ciphertext).unwrap();
        assert_eq!(private.decapsulate(&ciphertext).unwrap().expose(), sent.expose(), "{suite}");
        // The last bit of an X25519 point is ignored by the curve, but not by the combiner.
        for (at, bit) in [(0, 1), (ciphertext.len() - 20, 1), (ciphertext.len() - 1, 0x80)] {
            let mut tampered = ciphertext.clone();
            tampered[at] ^= bit;
            assert_ne!(private.decapsulate(&tampered).unwrap().expose(), sent.expose(), "{suite}");
        }
    }
}

#[test]
fn wrong_lengths_and_keys_out_of_range_are_refused() {
    for &suite in Suite::ALL {
        let (private, public) = key_pair(suite, 1);
        let mut ciphertext = vec![0; suite.ciphertext_size()];
        assert_eq!(check_public_key(suite, &public), Ok(()));
        for bad in [&public[1..], &[], &vec![0xff; public.len()]] {
            assert_eq!(check_public_key(suite, bad), Err(KemError::Malformed), "{suite}");
            assert!(encapsulate(suite, bad, &secret(2), &mut ciphertext).is_err());
        }
        assert!(encapsulate(suite, &public, &secret(2), &mut ciphertext[1..]).is_err());
        assert!(private.decapsulate(&ciphertext[1..]).is_err());
        assert!(PrivateKey::generate(suite, secret(1), &mut [0; 10]).is_err());
    }
}

#[test]
fn no_two_roles_or_suites_share_a_key() {
    let seeds =
        |&suite| [Role::Node, Role::Gateway].map(|role| *role.key_seed(&secret(1), suite).expose());
    let distinct: std::collections::HashSet<_> = Suite::ALL.iter().flat_map(seeds).collect();
    assert_eq!(distinct.len(), 32);
}

#[test]
fn suites_keep_their_names_and_ids() {
    let ids: Vec<_> = Suite::ALL.iter().map(|suite| suite.id()).collect();
    assert_eq!(ids, (0x01..=0x08).chain(0x11..=0x18).collect::<Vec<_>>());
    assert_eq!(" MLKEM768+x25519 ".parse(), Ok(Suite::RESERVE));
    assert_eq!((Suite::RESERVE.id(), Suite::from_id(9)), (0x17, None));
    assert!("fyber".parse::<Suite>().is_err());
    assert_eq!(SuiteSet::from_bits(u32::MAX).iter().count(), 16);
}
