use fyber_proto::hash::Generator;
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

#[test]
#[cfg(feature = "alloc")]
fn an_expanded_key_gives_the_same_secrets() {
    for &suite in Suite::ALL {
        let (private, public) = key_pair(suite, 1);
        let expanded = fyber_proto::kem::ExpandedKey::new(key_pair(suite, 1).0).unwrap();
        let mut ciphertext = vec![0; suite.ciphertext_size()];
        encapsulate(suite, &public, &secret(2), &mut ciphertext).unwrap();
        for damage in [0, 1] {
            ciphertext[0] ^= damage;
            let secrets = [private.decapsulate(&ciphertext), expanded.decapsulate(&ciphertext)];
            let [plain, cached] = secrets.map(|secret| *secret.unwrap().expose());
            assert_eq!(plain, cached, "{suite}");
        }
    }
}

#[test]
fn a_draw_depends_on_the_seed_the_context_the_entropy_and_the_draws_before() {
    let mut draws = std::collections::HashSet::new();
    for (seed, context, entropy) in [(1, 1, 1), (2, 1, 1), (1, 2, 1), (1, 1, 2)] {
        let mut generator = Generator::new(&secret(seed), &[context]);
        for _ in 0..2 {
            let mut draw = [0; 16];
            generator.draw(&[entropy], &mut draw);
            draws.insert(draw);
        }
    }
    assert_eq!(draws.len(), 8);
}
