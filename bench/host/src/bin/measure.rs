//! Measures the KEMs on Linux. `scripts/bench-kem` builds and runs it.

#![forbid(unsafe_code)]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::{env, thread};

use bench_subjects::{
    KeyForm, Label, Operation, Platform, Random, Record, Subject, Visitor, counter_bytes,
};
use rustix::time::{ClockId, clock_gettime};

/// Each round gives every subject a batch, so that all meet the same load from other processes.
const TIMED_ROUNDS: usize = 300;
const BATCH: u64 = 16;
/// Instruction counts vary only with the key, through rejection sampling.
const COUNTED_KEYS: u64 = 16;

#[derive(Default)]
struct Subjects(Vec<(Label, Box<dyn Subject>)>);

impl Visitor for Subjects {
    fn visit(&mut self, label: Label, subject: impl Subject + 'static) {
        self.0.push((label, Box::new(subject)));
    }
}

/// Two peers can only draw their own randomness, so wherever time is measured everyone pays for it.
fn system_bytes(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the system's random generator");
}

fn thread_nanoseconds() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The QEMU plugin writes its count to `file` whenever the guest yields.
fn instructions(file: &File) -> u64 {
    thread::yield_now();
    let mut count = [0; 8];
    file.read_exact_at(&mut count, 0).expect("a count from the QEMU plugin");
    u64::from_le_bytes(count)
}

/// What each operation costs by `meter`, as the mean of `repeats` calls.
fn measure(
    subject: &mut dyn Subject,
    random: Random,
    repeats: u64,
    meter: impl Fn() -> u64,
) -> [u64; 3] {
    let costs = Operation::ALL.map(|operation| {
        let (before, start) = (meter(), meter());
        (0..repeats).for_each(|_| subject.run(operation, random));
        (meter() - start).saturating_sub(start - before) / repeats
    });
    assert!(subject.agrees(), "encapsulation and decapsulation disagree");
    costs
}

/// The tenth percentile of each subject's batches, in nanoseconds.
fn time(subjects: &mut Subjects) -> Vec<[u32; 3]> {
    let mut batches = vec![Vec::new(); subjects.0.len()];
    for _ in 0..TIMED_ROUNDS {
        for ((_, subject), batches) in subjects.0.iter_mut().zip(&mut batches) {
            batches.push(measure(subject.as_mut(), system_bytes, BATCH, thread_nanoseconds));
        }
    }
    let percentile = |mut batches: Vec<[u64; 3]>| {
        [0, 1, 2].map(|i| {
            batches.sort_by_key(|costs| costs[i]);
            batches[TIMED_ROUNDS / 10][i] as u32
        })
    };
    batches.into_iter().map(percentile).collect()
}

/// The mean of each subject's instructions over several keys.
fn count(subjects: &mut Subjects, file: &File) -> Vec<[u32; 3]> {
    let mean = |subject: &mut dyn Subject| {
        let counts: Vec<_> = (0..COUNTED_KEYS)
            .map(|_| measure(subject, counter_bytes, 1, || instructions(file)))
            .collect();
        [0, 1, 2].map(|i| (counts.iter().map(|costs| costs[i]).sum::<u64>() / COUNTED_KEYS) as u32)
    };
    subjects.0.iter_mut().map(|(_, subject)| mean(subject.as_mut())).collect()
}

/// Runs one set of Fyber over and over, for a profiler to watch.
fn repeat(subjects: &mut Subjects, set: &str, rounds: u32) {
    let wanted = |label: &Label| label.set == set && label.form == KeyForm::Packed;
    let (_, subject) = subjects.0.iter_mut().find(|(label, _)| wanted(label)).expect("a known set");
    for _ in 0..rounds {
        Operation::ALL.into_iter().for_each(|operation| subject.run(operation, counter_bytes));
    }
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let platform = [Platform::Avx2, Platform::Portable, Platform::Neon]
        .into_iter()
        .find(|platform| arguments.first() == Some(&platform.name()))
        .expect("the first argument is avx2, portable or neon");
    let mut subjects = Subjects::default();
    bench_subjects::visit_all(platform, &mut subjects);

    let costs = match arguments[1..] {
        ["time"] => time(&mut subjects),
        ["count", path] => count(&mut subjects, &File::open(path).expect("the plugin's file")),
        ["repeat", set] => {
            return repeat(&mut subjects, set, if platform.is_emulated() { 200 } else { 20_000 });
        }
        _ => panic!("after the platform comes `time`, `count FILE` or `repeat SET`"),
    };
    let mut current = None;
    for ((label, _), cost) in subjects.0.iter().zip(costs) {
        if let Some(record) = Record::add(&mut current, platform, *label, cost, None) {
            println!("{record}");
        }
    }
    current.inspect(|record| println!("{record}"));
}
