//! What the programs for QEMU's Cortex-M4 share.

#![no_std]

pub mod meter;

use bench_subjects::{Operation, Subject, counter_bytes};
use cortex_m_rt::{ExceptionFrame, exception};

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

#[exception]
unsafe fn HardFault(frame: &ExceptionFrame) -> ! {
    panic!("hard fault at {:#x}", frame.pc());
}
