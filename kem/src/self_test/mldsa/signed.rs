//! The crate's own signatures, whole and damaged.

use ml_dsa::{ExpandedSigningKey, MlDsaParams};

use super::{ROOM, verdict};
use crate::mldsa::{Set, verify};
use crate::self_test::reference::Random;

#[inline(never)]
pub(super) fn compare<P: MlDsaParams>(set: Set, count: u64) {
    let (mut random, mut seed, mut text) = (Random::new(), [0; 32], [0; 600]);
    for round in 0..count {
        random.fill(&mut seed);
        random.fill(&mut text);
        let any = random.next() as usize;
        let (context, rest) = text.split_at([any % 256, 255, 0][round as usize % 3]);
        let message = &rest[..random.next() as usize % rest.len()];
        let signer = ExpandedSigningKey::<P>::from_seed(&seed.into());
        let key = signer.verifying_key().encode();
        let signature = signer.sign_deterministic(message, context).unwrap().encode();
        assert_eq!((key.len(), signature.len()), (set.public_key_size(), set.signature_size()));
        whole_and_damaged(&mut random, set, [&key, context, message, &signature]);
    }
}

fn whole_and_damaged(random: &mut Random, set: Set, inputs: [&[u8]; 4]) {
    let [key, context, message, signature] = inputs;
    assert!(verdict(key, context, message, signature));
    let (front, back) = message.split_at(random.next() as usize % (message.len() + 1));
    assert!(verify(key, context, &[front, &[], back], signature));
    if let Some((last, shorter)) = context.split_last() {
        assert!(!verify(key, shorter, &[&[*last], message], signature));
    }

    let params = set.params();
    let hints = signature.len() - params.omega - params.rows;
    let counts = hints + params.omega;
    // Which input, and which of its bytes: rho, t1, the context, the message and each part of the
    // signature.
    let places = [
        (0, 0..32),
        (0, 32..key.len()),
        (1, 0..context.len()),
        (2, 0..message.len()),
        (3, 0..params.hash_size),
        (3, params.hash_size..hints),
        (3, hints..counts),
        (3, counts..signature.len()),
    ];
    for (input, place) in places.into_iter().filter(|(_, place)| !place.is_empty()) {
        let damaged = &mut [0; ROOM][..inputs[input].len()];
        damaged.copy_from_slice(inputs[input]);
        damaged[place.start + random.next() as usize % place.len()] ^= 1 << (random.next() % 8);
        let mut inputs = inputs;
        inputs[input] = damaged;
        let [key, context, message, signature] = inputs;
        assert!(!verdict(key, context, message, signature));
    }
}
