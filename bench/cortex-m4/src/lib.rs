//! What the programs for QEMU's Cortex-M4 and Cortex-M33 share.

#![no_std]

#[cfg(feature = "self-test")]
pub mod cases;
pub mod meter;
pub mod mldsa;
pub mod x25519;

use bench_subjects::{Operation, Subject, counter_bytes};
use cortex_m_rt::{ExceptionFrame, exception};
use semihosting::experimental::env;

pub const CORE: &str = if cfg!(an505) { "cortex-m33" } else { "cortex-m4" };

/// Instruction counts vary only with the key, through rejection sampling.
const KEYS: u32 = 16;

/// The mean instructions and the greatest stack of each operation.
#[inline(never)]
pub fn usage_of(subject: &mut dyn Subject) -> ([u32; 3], [u32; 3]) {
    let (mut instructions, mut stack) = ([0; 3], [0; 3]);
    for _ in 0..KEYS {
        for (i, operation) in Operation::ALL.into_iter().enumerate() {
            let usage = meter::measure(|| subject.run(operation, counter_bytes));
            instructions[i] += usage.instructions;
            stack[i] = usage.stack_bytes.max(stack[i]);
        }
        assert!(subject.agrees(), "encapsulation and decapsulation disagree");
    }
    (instructions.map(|sum| sum / KEYS), stack)
}

/// The number that ends QEMU's `-append`.
pub fn count_argument() -> u32 {
    let arguments = env::args::<1024>().expect("the command line");
    let count = (&arguments).last().and_then(|word| word.ok()?.parse().ok());
    count.expect("a number of cases")
}

#[exception]
unsafe fn HardFault(frame: &ExceptionFrame) -> ! {
    panic!("hard fault at {:#x}", frame.pc());
}
