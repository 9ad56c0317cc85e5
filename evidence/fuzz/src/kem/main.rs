//! Keys and ciphertexts of each Fyber set, through every way in, and of each suite.
//! [`signatures`] adds the verification of ML-DSA.

#![no_main]
#![forbid(unsafe_code)]

mod signatures;

use fyber_fuzz::{Input, reach};
use fyber_kem::{ExpandedKey, Params, PublicKey, raw};
use fyber_kem::{Fyber576, Fyber648, Fyber768, Fyber864, Fyber1152};
use fyber_proto::kem::{self, Decapsulate, PrivateKey};
use fyber_proto::{Secret, Suite};

const GOALS: &[&str] = &[
    "a changed key that is valid",
    "an invalid key",
    "a changed ciphertext",
    "a valid signature",
    "a changed signature that is well formed",
    "a malformed signature",
];

libfuzzer_sys::fuzz_target!(
    init: fyber_fuzz::prepare(seeds(), GOALS),
    |bytes: &[u8]| run(Input(bytes))
);

fn seeds() -> Vec<Vec<u8>> {
    // An edit for the key, one for the ciphertext and one for the packed key.
    let edits = |byte| [4, 0, 0, byte, 40, 4, 0, 0, 1, 1, 4, 0, 0, byte, 9];
    let seed = |kind, byte| [&[kind, 0, 0][..], &edits(byte)].concat();
    let kems = (0..6).flat_map(|kind| [seed(kind, 0), seed(kind, 255)]);
    // Every byte of the key is 0xff.
    let runs = (0..4_u16).flat_map(|run| [(run * 255).to_le_bytes(), [255, 255]]).flatten();
    let kems = kems.chain([[0, 0, 0, 16].into_iter().chain(runs).collect()]);
    kems.chain(signatures::seeds().map(|seed| [&[6][..], &seed].concat())).collect()
}

fn run(mut input: Input<'_>) {
    let check = input.pick(&[
        set::<Fyber576> as fn(_, &mut Input<'_>),
        set::<Fyber648>,
        set::<Fyber768>,
        set::<Fyber864>,
        set::<Fyber1152>,
        suite,
        signatures::check,
    ]);
    check(input.array(), &mut input);
}

/// `valid` with runs of its bytes overwritten, and perhaps with another length.
fn edited(valid: &[u8], input: &mut Input<'_>) -> Vec<u8> {
    let (mut bytes, mut edits) = (valid.to_vec(), Input(input.bytes()));
    while edits.0.len() >= 4 {
        let (at, byte, count) = (usize::from(edits.word()), edits.byte(), edits.byte());
        bytes[at % valid.len()..].iter_mut().take(count.into()).for_each(|place| *place = byte);
    }
    edits.damage(&mut bytes);
    bytes
}

fn set<P: Params>([seed, message]: [u8; 2], input: &mut Input<'_>) {
    let (seed, message) = ([seed; 32], vec![message; P::MESSAGE_SIZE]);
    let (mut key, mut packed) = (vec![0; P::PUBLIC_KEY_SIZE], vec![0; P::PACKED_KEY_SIZE]);
    raw::packed_key::<P>(&seed, &mut key, &mut packed).unwrap();
    let (mut ciphertext, mut again) = (vec![0; P::CIPHERTEXT_SIZE], vec![0; P::CIPHERTEXT_SIZE]);

    let other_key = edited(&key, input);
    let sent = raw::encapsulate::<P>(&other_key, &message, &mut ciphertext).ok();
    assert_eq!(raw::check_public_key::<P>(&other_key).is_ok(), sent.is_some());
    let parsed = PublicKey::<P>::from_bytes(&other_key).ok();
    assert_eq!(
        parsed.as_ref().map(|key| key.encapsulate_bytes(&message, &mut again).unwrap()),
        sent
    );
    match parsed {
        Some(parsed) if other_key != key => {
            reach("a changed key that is valid");
            assert_eq!((parsed.as_bytes(), &again), (&other_key[..], &ciphertext));
        }
        Some(_) => {}
        None => reach("an invalid key"),
    }

    let sent = raw::encapsulate::<P>(&key, &message, &mut ciphertext).unwrap();
    let other = edited(&ciphertext, input);
    let received = raw::decapsulate::<P>(&seed, &other).ok();
    assert_eq!(received.is_some(), other.len() == P::CIPHERTEXT_SIZE);
    assert_eq!(received == Some(sent), other == ciphertext, "a changed ciphertext has the secret");
    assert_eq!(ExpandedKey::<P>::from_seed(&seed).decapsulate_bytes(&other).ok(), received);
    assert_eq!(raw::decapsulate_packed::<P>(&packed, &other).ok(), received);
    if other != ciphertext {
        reach("a changed ciphertext");
    }
    // A packed key is the owner's own, so a damaged one need only be survived.
    let _ = raw::decapsulate_packed::<P>(&edited(&packed, input), &other);
}

fn suite([seed, index]: [u8; 2], input: &mut Input<'_>) {
    let (suite, seed) = (Input(&[index]).pick(Suite::ALL), Secret::new(&[seed; 32]));
    let (mut key, mut ciphertext) =
        (vec![0; suite.public_key_size()], vec![0; suite.ciphertext_size()]);
    let private = PrivateKey::generate(suite, seed.clone(), &mut key).unwrap();

    let other_key = edited(&key, input);
    let is_usable = kem::encapsulate(suite, &other_key, &seed, &mut ciphertext).is_ok();
    assert_eq!(kem::check_public_key(suite, &other_key).is_ok(), is_usable);

    let sent = kem::encapsulate(suite, &key, &seed, &mut ciphertext).unwrap();
    let other = edited(&ciphertext, input);
    let received = private.decapsulate(&other).ok().map(|secret| *secret.expose());
    assert_eq!(received.is_some(), other.len() == ciphertext.len());
    let is_same = received.as_ref() == Some(sent.expose());
    assert_eq!(is_same, other == ciphertext, "a changed ciphertext has the secret");
}
