//! Measures the KEMs, X25519 and ML-DSA on QEMU's Cortex-M4. `scripts/bench-kem` builds and runs it.

#![no_std]
#![no_main]

use bench_cortex_m4::{meter, mldsa, usage_of, x25519};
use bench_subjects::{
    KeyForm, Label, Operation, Platform, Record, Subject, Visitor, counter_bytes, visit_all,
};
use cortex_m_rt::entry;
use semihosting::{experimental::env, println, process};

/// Prints each subject's mean instructions and greatest stack.
struct Measure(Option<Record>);

impl Visitor for Measure {
    #[inline(never)]
    fn visit(&mut self, label: Label, mut subject: impl Subject + 'static) {
        let (instructions, stack) = usage_of(&mut subject);
        Record::add(&mut self.0, Platform::CortexM4, label, instructions, Some(stack))
            .inspect(|record| println!("{record}"));
    }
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

fn measure_x25519(subject: &x25519::Subject) {
    let [public_key, agree] = subject.usage();
    println!(
        concat!(
            r#"{{"platform":"cortex-m4","implementation":"{}","set":"x25519","#,
            r#""public_key":{},"public_key_stack":{},"agree":{},"agree_stack":{},"#,
            r#""unit":"instructions"}}"#
        ),
        subject.implementation,
        public_key.instructions,
        public_key.stack_bytes,
        agree.instructions,
        agree.stack_bytes
    );
}

fn measure_mldsa() {
    for (set, name) in mldsa::SETS {
        let (instructions, stack) = mldsa::usage(set);
        println!(
            concat!(
                r#"{{"platform":"cortex-m4","implementation":"fyber","set":"{}","#,
                r#""verify":{},"verify_stack":{},"unit":"instructions"}}"#
            ),
            name, instructions, stack
        );
    }
}

#[entry]
fn main() -> ! {
    let arguments = env::args::<1024>().expect("the command line");
    match (&arguments).nth(1).map(|set| set.expect("a set's name")) {
        Some("x25519") => {
            for _ in 0..20 {
                x25519::OWN.run();
            }
            process::exit(0)
        }
        Some(name) if let Some(&(set, _)) = mldsa::SETS.iter().find(|set| set.1 == name) => {
            mldsa::repeat(set);
            process::exit(0)
        }
        Some(set) => {
            visit_all(Platform::CortexM4, &mut Repeat(set));
            panic!("no set is named {set}");
        }
        None => {
            meter::check();
            let mut visitor = Measure(None);
            visit_all(Platform::CortexM4, &mut visitor);
            visitor.0.inspect(|record| println!("{record}"));
            measure_x25519(&x25519::OWN);
            #[cfg(feature = "peers")]
            measure_x25519(&x25519::DALEK);
            measure_mldsa();
            process::exit(0)
        }
    }
}
