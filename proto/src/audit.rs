//! Lets a simulation check that no key and nonce pair is ever used twice. For tests only.

extern crate std;

use core::cell::RefCell;
use std::collections::HashSet;
use std::hash::BuildHasher;

#[derive(Default)]
struct Uses {
    /// Randomly keyed digests, so that no key is kept.
    seen: HashSet<(u64, u64)>,
    repeats: u64,
}

std::thread_local! {
    static USES: RefCell<Option<Uses>> = const { RefCell::new(None) };
}

/// Starts watching this thread's encryptions afresh.
pub fn start() {
    USES.set(Some(Uses::default()));
}

/// How many encryptions since then have repeated an earlier key and nonce.
pub fn repeats() -> u64 {
    USES.with_borrow(|uses| uses.as_ref().map_or(0, |uses| uses.repeats))
}

pub(crate) fn observe(key: &[u8; 32], nonce: u64) {
    USES.with_borrow_mut(|uses| {
        if let Some(Uses { seen, repeats }) = uses {
            let digest = seen.hasher().hash_one(key);
            *repeats += u64::from(!seen.insert((digest, nonce)));
        }
    });
}
