extern crate std;

use std::collections::HashMap;
use std::vec::Vec;
use std::{env, format, fs, vec};

use serde_json::Value;

use super::forged::Forgery;
use super::*;

#[test]
fn kernels_hold_within_their_bounds() {
    kernels();
}

#[test]
fn whole_and_damaged_signatures_get_the_crates_verdict() {
    agrees_with_the_crate(30);
}

#[test]
fn a_wrong_length_is_refused() {
    for set in Set::ALL {
        let mut forgery = Forgery::new(set);
        let (key, signature) = forgery.seal(&[&[0, 0]]);
        assert!(verify(key, &[], &[], signature));
        let resized = |bytes: &[u8], length| {
            // Repeating the last count would give hints for one more row.
            let mut bytes = bytes.to_vec();
            bytes.resize(length, bytes[bytes.len() - 1]);
            bytes
        };
        for length in 0..ROOM + 2 {
            assert_eq!(verify(&resized(key, length), &[], &[], signature), length == key.len());
            assert_eq!(
                verify(key, &[], &[], &resized(signature, length)),
                length == signature.len()
            );
        }
    }
}

#[test]
fn a_context_whose_length_would_wrap_is_refused() {
    for length in [255, 256, 257] {
        let (mut forgery, context) = (Forgery::new(Set::MlDsa65), vec![7; length]);
        let (key, signature) = forgery.seal(&[&[0, length as u8], &context]);
        assert_eq!(verify(key, &context, &[], signature), length == 255);
    }
}

#[test]
fn every_byte_of_the_commitment_hash_is_compared() {
    for set in Set::ALL {
        let mut forgery = Forgery::new(set);
        let (key, signature) = forgery.seal(&[&[0, 0]]);
        for at in 0..set.params().hash_size {
            for valid in [false, true] {
                signature[at] ^= 1;
                assert_eq!(verify(key, &[], &[], signature), valid, "{set:?}, byte {at}");
            }
        }
    }
}

#[test]
#[ignore = "needs FYBER_TEST_DATA"]
fn nists_cases_of_ml_dsa_pass() {
    let folder = env::var("FYBER_TEST_DATA").expect("the folder of outside data");
    let (mut refused, mut accepted) = (0, 0);
    for file in ["sigVer", "sigGen"] {
        let text = fs::read(format!("{folder}/vectors/ML-DSA-{file}-FIPS204.json")).unwrap();
        let document: Value = serde_json::from_slice(&text).unwrap();
        for group in document["testGroups"].as_array().unwrap() {
            for case in group["tests"].as_array().unwrap() {
                let fields: HashMap<&str, Vec<u8>> = [group, case]
                    .into_iter()
                    .flat_map(|object| object.as_object().unwrap())
                    .filter_map(|(name, value)| Some((&**name, hex::decode(value.as_str()?).ok()?)))
                    .collect();
                let valid = case["testPassed"] != false;
                nist_case(&|name| fields.get(name).map(Vec::as_slice), valid);
                *if valid { &mut accepted } else { &mut refused } += 1;
            }
        }
    }
    assert_eq!((refused, accepted), (36, 69));
}
