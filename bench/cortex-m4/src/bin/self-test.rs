//! Runs the KEM's own checks on QEMU's Cortex-M4, and those that need its meter.
//! `scripts/test-backends` builds and runs it.

#![no_std]
#![no_main]

use core::hint::black_box;

use bench_cortex_m4::{meter, usage_of};
use bench_subjects::{KeyForm, Label, Platform, Subject, Visitor, visit_all};
use cortex_m_rt::entry;
use fyber_kem::{Fyber576, Fyber648, Fyber768, Fyber864, Fyber1152, Params, raw, self_test};
use semihosting::{experimental::env, println, process};

/// Holds each set, from a seed key, to the stack that docs/performance.md promises.
struct StackLimits {
    checked: usize,
}

impl Visitor for StackLimits {
    #[inline(never)]
    fn visit(&mut self, label: Label, mut subject: impl Subject + 'static) {
        if label.form == KeyForm::Seed {
            let limit = if label.set == Fyber576::NAME { 6_000 } else { 12_000 };
            let peak = usage_of(&mut subject).1.into_iter().fold(0, u32::max);
            println!("cortex-m4: {} takes {peak} bytes of stack, of {limit} allowed", label.set);
            assert!(peak <= limit, "too much stack");
            self.checked += 1;
        }
    }
}

/// With the public key fixed, no message, private key or forged ciphertext may change the number
/// of instructions. That shows a branch on a secret, but not a table that one indexes.
#[inline(never)]
fn secrets_leave_the_count_alone<P: Params>() {
    let [mut public, mut packed, mut ciphertext] = [[0; Fyber1152::PACKED_KEY_SIZE]; 3];
    let public = &mut public[..P::PUBLIC_KEY_SIZE];
    let packed = &mut packed[..P::PACKED_KEY_SIZE];
    let ciphertext = &mut ciphertext[..P::CIPHERTEXT_SIZE];
    raw::packed_key::<P>(&[1; 32], public, packed).unwrap();

    let mut first = None;
    for round in 0..black_box(24u8) {
        let message = &[round.wrapping_mul(85); Fyber1152::MESSAGE_SIZE][..P::MESSAGE_SIZE];
        let encaps =
            count(&mut || drop(raw::encapsulate::<P>(public, message, ciphertext).unwrap()));
        match round {
            0..8 => {}
            8..16 => ciphertext[usize::from(round - 8) * (P::CIPHERTEXT_SIZE - 1) / 7] ^= 1,
            // The private vector comes first.
            _ => packed[..P::PACKED_KEY_SIZE - P::PUBLIC_KEY_SIZE - 64].fill(message[0]),
        }
        let decaps = count(&mut || drop(raw::decapsulate_packed::<P>(packed, ciphertext).unwrap()));
        let counts = [encaps, decaps];
        assert_eq!(counts, *first.get_or_insert(counts), "{}, round {round}", P::NAME);
    }
}

#[inline(never)]
fn count(work: &mut dyn FnMut()) -> u32 {
    meter::measure(black_box(work)).instructions
}

#[entry]
fn main() -> ! {
    let arguments = env::args::<1024>().expect("the command line");
    let vectors = (&arguments).last().and_then(|word| word.ok()?.parse().ok());
    let vectors = vectors.expect("a number of vectors");
    assert_eq!(self_test::backend_name(), "cortex-m4", "this build chose another back end");
    self_test::kernels();
    self_test::accumulated(vectors);
    println!("cortex-m4: the kernels and {vectors} vectors of each set are right");

    meter::check();
    secrets_leave_the_count_alone::<Fyber576>();
    secrets_leave_the_count_alone::<Fyber648>();
    secrets_leave_the_count_alone::<Fyber768>();
    secrets_leave_the_count_alone::<Fyber864>();
    secrets_leave_the_count_alone::<Fyber1152>();
    println!("cortex-m4: secrets do not change the number of instructions");

    let mut limits = StackLimits { checked: 0 };
    visit_all(Platform::CortexM4, &mut limits);
    assert_eq!(limits.checked, fyber_kem::SETS.len());
    process::exit(0)
}
