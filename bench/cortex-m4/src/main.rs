//! Measures the KEMs on QEMU's Cortex-M4. `scripts/bench-kem` builds and runs it.

#![no_std]
#![no_main]

mod meter;

use bench_subjects::{
    KeyForm, Label, Operation, Platform, Record, Subject, Visitor, counter_bytes, visit_all,
};
use cortex_m_rt::{ExceptionFrame, entry, exception};
use semihosting::{experimental::env, println, process};

/// Instruction counts vary only with the key, through rejection sampling.
const KEYS: u32 = 16;

/// Prints each subject's mean instructions and greatest stack.
struct Measure(Option<Record>);

impl Visitor for Measure {
    #[inline(never)]
    fn visit(&mut self, label: Label, mut subject: impl Subject + 'static) {
        let (instructions, stack) = measure(&mut subject);
        Record::add(&mut self.0, Platform::CortexM4, label, instructions, Some(stack))
            .inspect(|record| println!("{record}"));
    }
}

#[inline(never)]
fn measure(subject: &mut dyn Subject) -> ([u32; 3], [u32; 3]) {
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

/// Runs one set over and over, for a profiler to watch.
struct Repeat<'a>(&'a str);

impl Visitor for Repeat<'_> {
    #[inline(never)]
    fn visit(&mut self, label: Label, mut subject: impl Subject + 'static) {
        if label.set == self.0 && label.form == KeyForm::Packed {
            for operation in Operation::ALL.into_iter().cycle().take(600) {
                <dyn Subject>::run(&mut subject, operation, counter_bytes);
            }
            process::exit(0);
        }
    }
}

#[entry]
fn main() -> ! {
    let arguments = env::args::<256>().expect("the command line");
    match (&arguments).nth(1).map(|set| set.expect("a set's name")) {
        Some(set) => {
            visit_all(Platform::CortexM4, &mut Repeat(set));
            panic!("no set is named {set}");
        }
        None => {
            meter::check();
            let mut visitor = Measure(None);
            visit_all(Platform::CortexM4, &mut visitor);
            visitor.0.inspect(|record| println!("{record}"));
            process::exit(0)
        }
    }
}

#[exception]
unsafe fn HardFault(frame: &ExceptionFrame) -> ! {
    panic!("hard fault at {:#x}", frame.pc());
}
