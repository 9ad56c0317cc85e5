//! The matrix and noise streams, for back ends that permute `W` Keccak states at once.

use crate::array::{Aligned, Zero};
use crate::hash::Label;
use crate::sample::NoiseBlock;
use crate::secret::Secret;
use crate::sponge::{END_OF_BLOCK, Function, TURBOSHAKE128, TURBOSHAKE256, last_word};

/// Word i of state k is at `[i][k]`.
pub(super) type States<const W: usize> = [[u64; W]; 25];

pub(super) trait Parallel<const W: usize>: Copy {
    /// Twelve rounds on each state.
    fn permute_all(self, states: &mut Aligned<States<W>>);

    /// Fills each row from the start with the digits of its state's block, and leaves in its place
    /// the part that is still empty. On AVX2, the state of an empty row may be secret.
    fn uniform_all(self, states: &States<W>, rows: &mut [&mut [i16]; W]);
}

/// Absorbs `label.advance(k) || seed`, which is less than a block, into zero state k.
#[inline(always)]
fn absorb<const W: usize>(states: &mut States<W>, function: Function, label: Label, seed: &[u8]) {
    states[0] = core::array::from_fn(|k| u64::from_le_bytes(label.advance(k).0));
    let (words, rest) = seed.as_chunks();
    for (state, word) in states[1..].iter_mut().zip(words) {
        *state = [u64::from_le_bytes(*word); W];
    }
    states[1 + words.len()] = [last_word(rest, function.suffix); W];
    states[function.rate / 8 - 1] = [END_OF_BLOCK; W];
}

#[inline(always)]
pub(super) fn noise_blocks<const W: usize>(
    backend: impl Parallel<W>,
    label: Label,
    seed: &[u8; 32],
    blocks: &mut [NoiseBlock; W],
) {
    let mut states = Secret::<Aligned<States<W>>>::ZERO;
    absorb(&mut states.0, TURBOSHAKE256, label, seed);
    backend.permute_all(&mut states);
    for (k, block) in blocks.iter_mut().enumerate() {
        for (word, state) in block.as_chunks_mut().0.iter_mut().zip(&states.0) {
            *word = state[k].to_le_bytes();
        }
    }
}

#[inline(always)]
pub(super) fn matrix_rows<const W: usize>(
    backend: impl Parallel<W>,
    label: Label,
    rho: &[u8],
    width: usize,
    mut all: &mut [i16],
) {
    let mut rows = core::array::from_fn(|_| all.split_off_mut(..width).unwrap_or_default());
    let states = &mut Aligned(States::<W>::ZERO);
    absorb(&mut states.0, TURBOSHAKE128, label, rho);
    fill_rows(backend, states, &mut rows);
}

/// [`matrix_rows`] in all states but the last, which computes a digest meanwhile.
#[cfg(avx2)]
#[inline(always)]
pub(super) fn matrix_rows_and_hash<const W: usize>(
    backend: impl Parallel<W>,
    (label, rho): (Label, &[u8]),
    width: usize,
    mut all: &mut [i16],
    crate::hash::Digest { label: hash_label, key, data, out }: crate::hash::Digest,
) {
    const RATE: usize = TURBOSHAKE256.rate / 8;
    let mut rows = core::array::from_fn(|_| all.split_off_mut(..width).unwrap_or_default());
    debug_assert!(rows[W - 1].is_empty());
    let states = &mut *Secret::<Aligned<States<W>>>::zeroed();
    absorb(&mut states.0, TURBOSHAKE128, label, rho);
    states.0.iter_mut().for_each(|word| word[W - 1] = 0);

    let (words, rest) = data.as_chunks();
    let last = last_word(rest, TURBOSHAKE256.suffix).to_le_bytes();
    let mut permute = |states: &mut Aligned<States<W>>| {
        backend.permute_all(states);
        if rows.iter().any(|row| !row.is_empty()) {
            backend.uniform_all(&states.0, &mut rows);
        }
    };
    let mut filled = 0;
    for mut words in
        [&[hash_label.0][..], key.map_or(&[][..], |key| key.as_chunks().0), words, &[last]]
    {
        while !words.is_empty() {
            if filled == RATE {
                permute(states);
                filled = 0;
            }
            let (now, later) = words.split_at(words.len().min(RATE - filled));
            for (state, word) in states.0[filled..].iter_mut().zip(now) {
                state[W - 1] ^= u64::from_le_bytes(*word);
            }
            (filled, words) = (filled + now.len(), later);
        }
    }
    states.0[RATE - 1][W - 1] ^= END_OF_BLOCK;
    permute(states);
    for (word, state) in out.as_chunks_mut().0.iter_mut().zip(&states.0) {
        *word = state[W - 1].to_le_bytes();
    }
    fill_rows(backend, states, &mut rows);
}

#[inline(always)]
fn fill_rows<const W: usize>(
    backend: impl Parallel<W>,
    states: &mut Aligned<States<W>>,
    rows: &mut [&mut [i16]; W],
) {
    while rows.iter().any(|row| !row.is_empty()) {
        backend.permute_all(states);
        backend.uniform_all(&states.0, rows);
    }
}

#[cfg(test)]
mod tests {
    use core::array;

    use super::*;
    use crate::self_test::streams::{digits, edge_blocks};

    fn check<const W: usize>(backend: impl Parallel<W>) {
        let mut next_block = edge_blocks();
        for round in 0..240 {
            let blocks: [_; W] = array::from_fn(|_| next_block());
            let states = array::from_fn(|i| blocks.map(|block| block.get(i).map_or(0, |w| *w)));
            let room: [_; W] = array::from_fn(|k| (round + 37 * k) % 120);
            let mut buffers = [[0; 120]; W];
            let mut rooms = room.into_iter();
            let mut rows = buffers.each_mut().map(|row| &mut row[..rooms.next().unwrap()]);
            backend.uniform_all(&states, &mut rows);
            let left = rows.map(|row| row.len());
            for k in 0..W {
                let expected = blocks[k].into_iter().flat_map(digits).take(room[k]);
                assert!(expected.eq(buffers[k][..room[k] - left[k]].iter().copied()));
            }
        }
    }

    #[test]
    #[cfg(avx2)]
    #[ignore = "needs AVX2"]
    fn the_idle_state_hashes_any_length_and_leaves_the_rows_alone() {
        use crate::backend::{Avx2, Backend, Portable};
        use crate::hash::Digest;
        let backend = Avx2::detect().expect("this processor has no AVX2");
        let (matrix, data) =
            ((Label([1; 8]), &[2; 24][..]), array::from_fn::<_, 1000, _>(|i| i as u8));
        for length in 0..data.len() {
            let (label, key, data) =
                (Label([3; 8]), (length % 3 > 0).then_some(&[4; 32]), &data[..length]);
            let (mut hash, mut expected_hash) = ([0; 32], [0; 32]);
            let (mut rows, mut expected) = ([0; 3 * 576], [0; 3 * 576]);
            backend.matrix_rows_and_hash(
                matrix,
                576,
                &mut rows,
                Digest { label, key, data, out: &mut hash },
            );
            backend.matrix_rows(matrix.0, matrix.1, 576, &mut expected);
            assert_eq!(rows, expected);
            let digest = Digest { label, key, data, out: &mut expected_hash };
            Portable.matrix_rows_and_hash(matrix, 576, &mut [], digest);
            assert_eq!(hash, expected_hash);
        }
    }

    #[test]
    #[cfg_attr(avx2, ignore = "needs AVX2")]
    fn sampler_rejects_exactly_below_the_threshold() {
        #[cfg(avx2)]
        check(crate::backend::Avx2::detect().expect("this processor has no AVX2"));
        #[cfg(neon)]
        check(crate::backend::Baseline);
    }
}
