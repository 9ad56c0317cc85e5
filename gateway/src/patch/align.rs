//! Finds where each part of a new image lies in the old one.
//!
//! The idea is bsdiff's: keep to one shift through scattered changes, and ask a suffix array for a
//! better one. bsdiff compares matches to their ends, which takes quadratic time on padding and
//! repeats. Here the choice rests on the next [`WINDOW`] bytes.

/// How many bytes of the new image a search compares.
const WINDOW: usize = 128;
/// How many more bytes another shift must get right, to pay for the change.
const MARGIN: usize = 6;
/// Searches thin out by a byte for each this many that have found nothing, as in compressed data.
const MISSES_PER_SKIP: usize = 64;
/// The most bytes that are passed over between searches.
const MAX_SKIP: usize = 62;
/// Images that are alike everywhere, but never for long, would otherwise take a search for each byte.
const FREE_SEARCHES: usize = 1 << 17;
/// Beyond those, each search must be earned by this many bytes of the new image.
const BYTES_PER_SEARCH: usize = 16;

/// The most searches for the first `length` bytes, and so the most stretches that they can start.
pub(super) fn search_budget(length: usize) -> usize {
    FREE_SEARCHES + length / BYTES_PER_SEARCH
}

/// From `start` up to the next stretch, byte `i` of the new image is like `i + shift` of the old.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub(super) start: u32,
    pub(super) shift: i32,
}

impl Stretch {
    pub(super) const FIRST: Self = Self { start: 0, shift: 0 };
}

/// The byte of `old` that stands for byte `at` of the new image.
pub(super) fn source(old: &[u8], at: usize, shift: i32) -> Option<u8> {
    old.get(at.checked_add_signed(shift as isize)?).copied()
}

/// Divides `new` into stretches. Both images are shorter than 2 GiB.
pub(super) fn align(old: &[u8], new: &[u8]) -> Vec<Stretch> {
    let (_, suffixes) = divsufsort::sort(old).into_parts();
    let agrees = |at: usize, shift| source(old, at, shift) == Some(new[at]);
    let mut stretches = vec![Stretch::FIRST];
    // The bytes before `settled` keep their stretch, so that no byte is weighed twice.
    let (mut at, mut settled, mut shift, mut misses, mut searches) = (0, 0, 0, 0, 0);
    while at < new.len() {
        if agrees(at, shift) || searches >= search_budget(at) {
            at += 1;
            continue;
        }
        searches += 1;
        let search = |window| longest_match(old, &suffixes, &new[at..new.len().min(at + window)]);
        let (mut found, mut length) = search(WINDOW);
        let kept = (at..at + length).filter(|&at| agrees(at, shift)).count();
        if length < kept + MARGIN {
            let is_in_step =
                (at + 1..new.len()).take(8).filter(|&at| agrees(at, shift)).count() > 3;
            misses = if is_in_step { 0 } else { misses + 1 };
            at += 1 + (misses / MISSES_PER_SKIP).min(MAX_SKIP);
            continue;
        }

        // A repeat matches in many places. Looking further is paid for by the bytes that it covers.
        let mut window = WINDOW;
        while length == window {
            window *= 4;
            (found, length) = search(window);
        }

        // The new stretch reaches back as far as it gets more right than the old one.
        let next = found as i32 - at as i32;
        let (mut start, mut lead, mut best) = (at, 0, 0);
        for before in (settled..at).rev() {
            lead += i32::from(agrees(before, next)) - i32::from(agrees(before, shift));
            if lead > best {
                (start, best) = (before, lead);
            }
        }
        stretches.pop_if(|last| last.start as usize == start);
        stretches.push(Stretch { start: start as u32, shift: next });
        (settled, at, shift, misses) = (at, at + length, next, 0);
    }
    stretches.shrink_to_fit();
    stretches
}

/// The place and the length of the longest start of `wanted` that is in `old`.
fn longest_match(old: &[u8], suffixes: &[i32], wanted: &[u8]) -> (usize, usize) {
    let next = suffixes.partition_point(|&start| &old[start as usize..] < wanted);
    let neighbours = suffixes[next.saturating_sub(1)..].iter().take(2).map(|&start| start as usize);
    let length = |start: usize| old[start..].iter().zip(wanted).take_while(|(a, b)| a == b).count();
    neighbours.map(|start| (start, length(start))).max_by_key(|found| found.1).unwrap_or((0, 0))
}
