//! Keccak-p\[1600\] (FIPS 202), over one word or a vector of words from independent states.

/// The constants of the 24 rounds. A permutation with fewer rounds uses the last ones.
pub(super) const ROUND_CONSTANTS: [u64; 24] = {
    let mut constants = [0; 24];
    let mut register = 1u8;
    let mut step = 0;
    while step < 24 * 7 {
        constants[step / 7] |= (register as u64 & 1) << ((1 << (step % 7)) - 1);
        register = (register << 1) ^ ((register >> 7) * 0x71);
        step += 1;
    }
    constants
};

/// Word i of each of some Keccak states.
pub(super) trait Word: Copy {
    fn splat(word: u64) -> Self;
    fn xor(self, other: Self) -> Self;
    /// `!self & other`.
    fn and_not(self, other: Self) -> Self;
    /// Rotates left. `RIGHT` is `64 - LEFT`, which a generic function cannot compute.
    fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Self;
}

impl Word for u64 {
    #[inline(always)]
    fn splat(word: u64) -> Self {
        word
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self ^ other
    }

    #[inline(always)]
    fn and_not(self, other: Self) -> Self {
        !self & other
    }

    #[inline(always)]
    fn rotate<const LEFT: i32, const RIGHT: i32>(self) -> Self {
        self.rotate_left(LEFT as u32)
    }
}

/// Permutes `state` with an even number of rounds.
#[inline(always)]
pub(super) fn permute<W: Word>(state: &mut [W; 25], rounds: usize) {
    for [first, second] in ROUND_CONSTANTS[24 - rounds..].as_chunks().0 {
        let mut other = *state;
        round(state, &mut other, *first);
        round(&other, state, *second);
    }
}

#[inline(always)]
fn round<W: Word>(a: &[W; 25], out: &mut [W; 25], constant: u64) {
    macro_rules! five {
        ($x:ident => $value:expr) => {
            five!($x => $value; 0 1 2 3 4)
        };
        ($x:ident => $value:expr; $($index:literal)*) => {
            [$({ let $x = $index; $value }),*]
        };
    }
    let parity = five!(x => a[x].xor(a[x + 5]).xor(a[x + 10]).xor(a[x + 15]).xor(a[x + 20]));
    let theta = five!(x => parity[(x + 4) % 5].xor(parity[(x + 1) % 5].rotate::<1, 63>()));

    // A row of the output, from the words that pi moves there and their rotations by rho.
    macro_rules! row {
        ($y:literal: $($from:literal by $left:literal),*) => {
            let b = [$(a[$from].xor(theta[$from % 5]).rotate::<$left, { 64 - $left }>()),*];
            five!(x => out[5 * $y + x] = b[x].xor(b[(x + 1) % 5].and_not(b[(x + 2) % 5])));
        };
    }
    row!(0: 0 by 0, 6 by 44, 12 by 43, 18 by 21, 24 by 14);
    out[0] = out[0].xor(W::splat(constant));
    row!(1: 3 by 28, 9 by 20, 10 by 3, 16 by 45, 22 by 61);
    row!(2: 1 by 1, 7 by 6, 13 by 25, 19 by 8, 20 by 18);
    row!(3: 4 by 27, 5 by 36, 11 by 10, 17 by 15, 23 by 56);
    row!(4: 2 by 62, 8 by 55, 14 by 39, 15 by 41, 21 by 2);
}

/// [`Backend::xor_words`](super::Backend::xor_words) for a state of plain words.
#[inline]
pub(super) fn xor_words(state: &mut [u64; 25], first: usize, words: &[[u8; 8]]) {
    for (state, word) in state[first..].iter_mut().zip(words) {
        *state ^= u64::from_le_bytes(*word);
    }
}

/// [`Backend::read_words`](super::Backend::read_words) for a state of plain words.
#[inline]
pub(super) fn read_words(state: &[u64; 25], words: &mut [[u8; 8]]) {
    for (word, state) in words.iter_mut().zip(state) {
        *word = state.to_le_bytes();
    }
}
