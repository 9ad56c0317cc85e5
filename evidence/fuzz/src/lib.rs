//! What the targets share. `docs/fuzzing.md` says what each one feeds and asserts.

#![forbid(unsafe_code)]

mod input;
pub mod messages;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{env, fs};

pub use input::{Input, script};

/// Writes `seeds` into the folder that `FYBER_FUZZ_CORPUS` names, and announces the `goals`.
///
/// `scripts/fuzz` fails unless the seeds [reach] every goal, so that a target cannot
/// quietly come to stop short of what it is for.
pub fn prepare(seeds: Vec<Vec<u8>>, goals: &[&str]) {
    if let Some(corpus) = env::var_os("FYBER_FUZZ_CORPUS").map(PathBuf::from) {
        for (index, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
        }
    }
    goals.iter().for_each(|goal| eprintln!("goal: {goal}"));
}

/// Says, once, that an input has got this far.
pub fn reach(goal: &'static str) {
    static REACHED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    if REACHED.lock().unwrap().insert(goal) {
        eprintln!("reached: {goal}");
    }
}
