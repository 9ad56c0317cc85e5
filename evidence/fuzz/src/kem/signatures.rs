//! Changed signatures, keys, contexts and messages of each set of ML-DSA, beside the `ml-dsa` crate.

use std::sync::LazyLock;

use fyber_fuzz::{Input, reach};
use fyber_kem::mldsa::{self, Set};
use ml_dsa::{ExpandedSigningKey, MlDsa44, MlDsa65, MlDsa87, MlDsaParams, Signature, VerifyingKey};

use crate::edited;

const CONTEXT: &[u8] = b"context";
const MESSAGE: &[u8] = b"a message that is longer than two words";

/// A signature that the `ml-dsa` crate has made, and the crate's verdict on any other.
struct Signed {
    key: Vec<u8>,
    signature: Vec<u8>,
    /// Of a key, a context, a message and a signature. `None` if the first or the last is malformed.
    verdict: fn([&[u8]; 4]) -> Option<bool>,
}

impl Signed {
    fn new<P: MlDsaParams>() -> Self {
        let signer = ExpandedSigningKey::<P>::from_seed(&[1; 32].into());
        Self {
            key: signer.verifying_key().encode().to_vec(),
            signature: signer.sign_deterministic(MESSAGE, CONTEXT).unwrap().encode().to_vec(),
            verdict: |[key, context, message, signature]| {
                let signature = Signature::<P>::try_from(signature).ok()?;
                let key = VerifyingKey::<P>::decode(key.try_into().ok()?);
                Some(key.verify_with_context(message, context, &signature))
            },
        }
    }
}

/// For each set: a signature as it is, with a changed hash, and with too large a count of hints.
pub fn seeds() -> impl Iterator<Item = Vec<u8>> {
    (0..).zip(Set::ALL).flat_map(|(index, set)| {
        let [low, high] = (set.signature_size() as u16 - 1).to_le_bytes();
        let edits = [[0; 4], [0, 0, 0, 8], [low, high, 255, 1]];
        edits.map(|edit| [&[index, 0, 4][..], &edit].concat())
    })
}

pub fn check([index, cut]: [u8; 2], input: &mut Input<'_>) {
    static SIGNED: LazyLock<[Signed; 3]> = LazyLock::new(|| {
        [Signed::new::<MlDsa44>(), Signed::new::<MlDsa65>(), Signed::new::<MlDsa87>()]
    });
    let signed = &SIGNED[usize::from(index) % SIGNED.len()];
    let valid = [&signed.signature, &signed.key, CONTEXT, MESSAGE];
    let other = valid.map(|bytes| edited(bytes, input));
    let [signature, key, context, message] = &other;

    let (front, back) = message.split_at(message.len().min(cut.into()));
    let is_valid = mldsa::verify(key, context, &[front, back], signature);
    assert_eq!(is_valid, other == valid, "a signature is valid unless something was changed");
    let verdict = (signed.verdict)([key, context, message, signature]);
    assert_eq!(is_valid, verdict == Some(true), "the crate's verdict differs");
    match verdict {
        Some(true) => reach("a valid signature"),
        _ if *signature == signed.signature => {}
        Some(false) => reach("a changed signature that is well formed"),
        None => reach("a malformed signature"),
    }
}
