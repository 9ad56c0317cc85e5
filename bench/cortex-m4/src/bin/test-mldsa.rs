//! Tests the node's ML-DSA on the emulated core. `scripts/test-backends` builds and runs it.

#![no_std]
#![no_main]

use bench_cortex_m4::mldsa::{SETS, usage};
use bench_cortex_m4::{CORE, cases, count_argument, meter};
use cortex_m_rt::entry;
use fyber_kem::self_test::mldsa;
use semihosting::{println, process};

/// What pqm4 takes for each set, as docs/performance.md gives it.
const INSTRUCTION_LIMITS: [u32; 3] = [1_262_000, 2_153_000, 3_751_000];
const STACK_LIMIT: u32 = 4_800;

#[entry]
fn main() -> ! {
    // Each key meets its signature and eight damaged inputs, in both implementations.
    let keys = count_argument() / 25;
    mldsa::kernels();
    mldsa::agrees_with_the_crate(keys.into());
    let cases = cases::check_each(c"bench/target/mldsa-cases", |case| {
        mldsa::nist_case(&|name| case.field(name), case.field("invalid").is_none());
    });
    assert!(matches!(cases, 0 | 105), "NIST has 105 cases, not {cases}");
    println!(
        "{CORE}: ML-DSA is right in its kernels, on {keys} keys of each set and {cases} of NIST's cases"
    );

    meter::check();
    for ((set, name), limit) in SETS.into_iter().zip(INSTRUCTION_LIMITS) {
        let (instructions, stack) = usage(set);
        println!("{CORE}: {name} takes {instructions} instructions and {stack} bytes of stack");
        assert!(instructions <= limit, "more than {limit} instructions");
        assert!(stack <= STACK_LIMIT, "more than {STACK_LIMIT} bytes of stack");
    }
    process::exit(0)
}
