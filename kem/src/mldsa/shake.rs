//! SHAKE256 (FIPS 202) of input that comes in pieces of any length.

use crate::backend::Baseline;
use crate::sponge::{SHAKE256, Sponge};

/// SHAKE256 on this crate's Keccak. It is for public data: the last bytes absorbed are not wiped.
pub struct Shake256 {
    sponge: Sponge<Baseline>,
    /// The sponge takes whole words, so the first `filled` bytes of the next one wait here.
    word: [u8; 8],
    filled: usize,
}

impl Shake256 {
    /// A hash of no input yet.
    // Inlined, it would be built aside and copied, and take its caller's stack twice.
    #[inline(never)]
    pub fn new() -> Self {
        Self { sponge: Sponge::new(Baseline, SHAKE256), word: [0; 8], filled: 0 }
    }

    /// Appends `bytes` to the input.
    pub fn absorb(&mut self, mut bytes: &[u8]) {
        while let [byte, rest @ ..] = bytes {
            if self.filled == 0 && bytes.len() >= 8 {
                let words;
                (words, bytes) = bytes.as_chunks();
                self.sponge.absorb(words);
            } else {
                self.word[self.filled] = *byte;
                (self.filled, bytes) = ((self.filled + 1) % 8, rest);
                if self.filled == 0 {
                    self.sponge.absorb(&[self.word]);
                }
            }
        }
    }

    /// The first 32 bytes of the output.
    #[inline]
    pub fn finish(mut self) -> [u8; 32] {
        let mut digest = [0; 32];
        self.finish_into(&mut digest);
        digest
    }

    /// Ends the input, and fills `digest`, which is whole words and at most a block.
    pub(super) fn finish_into(&mut self, digest: &mut [u8]) {
        self.sponge.finish(&self.word[..self.filled]);
        self.sponge.squeeze(digest.as_chunks_mut().0);
    }
}

impl Default for Shake256 {
    fn default() -> Self {
        Self::new()
    }
}
