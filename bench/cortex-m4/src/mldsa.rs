//! What the node's verification of ML-DSA takes, on signatures that the `ml-dsa` crate makes.

use core::hint::black_box;

use fyber_kem::mldsa::{self, Set};
use ml_dsa::{ExpandedSigningKey, MlDsa44, MlDsa65, MlDsa87, MlDsaParams};

use crate::{KEYS, meter};

/// Each set, with its name in the output.
pub const SETS: [(Set, &str); 3] =
    [(Set::MlDsa44, "mldsa44"), (Set::MlDsa65, "mldsa65"), (Set::MlDsa87, "mldsa87")];

const MESSAGE: [u8; 59] = [7; 59];

/// The mean instructions and the greatest stack of a verification.
pub fn usage(set: Set) -> (u32, u32) {
    let (mut instructions, mut stack) = (0, 0);
    for seed in 0..KEYS as u8 {
        with_signature(set, seed, &mut |key, signature| {
            let mut valid = false;
            let usage = meter::measure(|| valid = verify(key, signature));
            assert!(valid, "a valid signature is refused");
            instructions += usage.instructions;
            stack = usage.stack_bytes.max(stack);
        });
    }
    (instructions / KEYS, stack)
}

/// Verifies one signature so often that a profiler hardly sees it being made.
pub fn repeat(set: Set) {
    with_signature(set, 0, &mut |key, signature| {
        for _ in 0..2000 {
            assert!(verify(key, signature));
        }
    });
}

#[inline(never)]
fn verify(key: &[u8], signature: &[u8]) -> bool {
    mldsa::verify(black_box(key), black_box(&[]), black_box(&[&MESSAGE]), black_box(signature))
}

fn with_signature(set: Set, seed: u8, work: &mut dyn FnMut(&[u8], &[u8])) {
    #[inline(never)]
    fn sign<P: MlDsaParams>(seed: u8, work: &mut dyn FnMut(&[u8], &[u8])) {
        let signer = ExpandedSigningKey::<P>::from_seed(&[seed; 32].into());
        let signature = signer.sign_deterministic(&MESSAGE, &[]).expect("a short context");
        work(&signer.verifying_key().encode(), &signature.encode());
    }
    match set {
        Set::MlDsa44 => sign::<MlDsa44>(seed, work),
        Set::MlDsa65 => sign::<MlDsa65>(seed, work),
        Set::MlDsa87 => sign::<MlDsa87>(seed, work),
    }
}
