//! The cache's bound, and what it does with a store that fails it.

use fyber_proto::update::ManifestId;

use super::*;
use crate::Package;
use crate::core::computation::Outcome;

const BYTES: &[u8] = b"the bytes of an image";

fn at(seconds: u64) -> Now {
    Now { monotonic: Instant::from_millis(seconds * 1000), unix_millis: 0 }
}

fn small() -> Image {
    Image { id: ManifestId([0; 8]), size: BYTES.len() as u32, hash: Package::hash_of(BYTES) }
}

fn largest(number: u8) -> Image {
    Image { id: ManifestId([number; 8]), size: Package::MAX_IMAGE as u32, hash: [number; 32] }
}

/// Asks for the small image, and has the store answer with `stored`.
fn load(cache: &mut Cache, now: Now, stored: Result<&[u8], Failed>) -> Result<usize, Unserved> {
    let out = &mut Output::default();
    assert_eq!(cache.image(now, out, small()), Err(Unserved::Preparing));
    cache.handle_read(now, out, small(), stored.map(Vec::from));
    if let Some(Outcome::Prepared(made)) = out.computations.pop_front().map(|work| work.run().0) {
        cache.handle_made(now, made);
    }
    cache.image(now, out, small()).map(|bytes| bytes.len())
}

#[test]
fn an_image_that_is_damaged_or_unreadable_is_not_served_and_is_read_again_later() {
    for stored in [Ok(&b"the bytes of an imagf"[..]), Ok(b""), Err(Failed)] {
        let (cache, out) = (&mut Cache::default(), &mut Output::default());
        assert_eq!(load(cache, at(0), stored), Err(Unserved::Unavailable));
        assert_eq!(cache.image(at(59), out, small()), Err(Unserved::Unavailable));
        assert_eq!(load(cache, at(60), Ok(BYTES)), Ok(BYTES.len()));
    }
}

#[test]
fn the_cache_is_bounded_and_evicts_only_what_is_idle() {
    let (cache, out) = (&mut Cache::default(), &mut Output::default());
    load(cache, at(0), Ok(BYTES)).unwrap();
    for number in 1..8 {
        assert_eq!(cache.image(at(0), out, largest(number)), Err(Unserved::Preparing));
    }
    assert_eq!(cache.image(at(119), out, largest(8)), Err(Unserved::Unavailable));
    assert_eq!(cache.image(at(120), out, largest(8)), Err(Unserved::Preparing));
    assert_eq!(cache.image(at(1000), out, small()), Err(Unserved::Unavailable));
    assert_eq!(out.jobs.len(), 8);
}

#[test]
fn an_unused_image_gives_its_memory_back() {
    let cache = &mut Cache::default();
    load(cache, at(0), Ok(BYTES)).unwrap();
    cache.sweep(at(7199));
    assert!(!cache.is_empty());
    cache.sweep(at(7200));
    assert!(cache.is_empty());
}
