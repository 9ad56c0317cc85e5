//! Tests the node's ML-KEM on the emulated core. `scripts/test-backends` builds and runs it.

#![no_std]
#![no_main]

use bench_cortex_m4::{CORE, cases, count_argument};
use cortex_m_rt::entry;
use fyber_kem::self_test::mlkem;
use semihosting::{println, process};

#[entry]
fn main() -> ! {
    // Each key meets two ciphertexts and two public keys, in both implementations.
    let keys = count_argument() / 4;
    mlkem::kernels();
    mlkem::agrees_with_the_crate(keys.into());
    let cases = cases::check_each(c"bench/target/mlkem-cases", |case| {
        mlkem::nist_case(&|name| case.field(name));
    });
    assert!(matches!(cases, 0 | 180), "NIST has 180 cases, not {cases}");
    println!(
        "{CORE}: ML-KEM is right in its kernels, on {keys} keys of each set and {cases} of NIST's cases"
    );
    process::exit(0)
}
