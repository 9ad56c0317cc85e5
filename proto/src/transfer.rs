//! Cutting a message into pieces and putting it together again, in blocks of eight bytes.

use core::ops::Range;

use crate::wire::Malformed;
use crate::wire::piece::Piece;

/// Pieces start on a multiple of this.
pub const BLOCK: usize = 8;
/// The most bytes in a handshake message, a request or a response.
pub const MAX_MESSAGE: usize = 4096;

const BLOCKS: usize = MAX_MESSAGE / BLOCK;

/// A set of blocks of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blocks([u32; BLOCKS / 32]);

impl Blocks {
    /// The blocks that hold these bytes.
    pub fn covering(bytes: Range<usize>) -> Self {
        let mut blocks = Self::default();
        blocks.set(bytes.start / BLOCK..bytes.end.div_ceil(BLOCK), true);
        blocks
    }

    /// Decodes pairs of bytes (blocks to skip, blocks to include), within `length` bytes.
    pub fn from_ranges(ranges: &[u8], length: usize) -> Self {
        let mut blocks = Self::default();
        let mut end = 0;
        for &[skip, count] in ranges.as_chunks().0 {
            let start = end + usize::from(skip);
            end = start + usize::from(count);
            blocks.set(start..end.min(length.div_ceil(BLOCK)), true);
        }
        blocks
    }

    /// Encodes the first ranges, as many as fit, and returns those bytes.
    pub fn to_ranges<'a>(&self, out: &'a mut [u8]) -> &'a [u8] {
        let (mut at, mut length) = (0, 0);
        for pair in out.as_chunks_mut().0 {
            let Some(run) = self.run_from(at) else { break };
            let skip = (run.start - at).min(255);
            let count = if at + skip == run.start { run.len().min(255) } else { 0 };
            *pair = [skip as u8, count as u8];
            at += skip + count;
            length += 2;
        }
        &out[..length]
    }

    /// Whether no block is in the set.
    pub fn is_empty(&self) -> bool {
        self.0 == [0; _]
    }

    /// Whether every block here is in `other` too.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).all(|(ours, theirs)| ours & !theirs == 0)
    }

    /// Removes the first blocks, as many as make a piece of `message` with at most `room` bytes of
    /// data. The piece polls if it empties the set.
    pub fn take_piece<'a>(
        &mut self,
        message: &'a [u8],
        room: usize,
        round: u8,
    ) -> Option<Piece<'a>> {
        let run = self.run_from(0)?;
        let offset = run.start * BLOCK;
        let mut end = (run.end * BLOCK).min(message.len());
        if end > offset + room {
            end = offset + room / BLOCK * BLOCK;
        }
        let data = message.get(offset..end).filter(|data| !data.is_empty())?;
        self.set(run.start..end.div_ceil(BLOCK), false);
        Some(Piece { offset, last: end == message.len(), poll: self.is_empty(), round, data })
    }

    fn set(&mut self, blocks: Range<usize>, on: bool) {
        let (mut at, end) = (blocks.start, blocks.end.min(BLOCKS));
        while at < end {
            let count = (32 - at % 32).min(end - at);
            let (word, mask) = (&mut self.0[at / 32], u32::MAX >> (32 - count) << (at % 32));
            *word = if on { *word | mask } else { *word & !mask };
            at += count;
        }
    }

    /// The first block from `at` on that is in the set, or that is not.
    fn find(&self, mut at: usize, present: bool) -> Option<usize> {
        while let Some(&word) = self.0.get(at / 32) {
            match if present { word } else { !word } >> (at % 32) {
                0 => at += 32 - at % 32,
                rest => return Some(at + rest.trailing_zeros() as usize),
            }
        }
        None
    }

    fn run_from(&self, from: usize) -> Option<Range<usize>> {
        let start = self.find(from, true)?;
        Some(start..self.find(start, false).unwrap_or(BLOCKS))
    }
}

/// Tracks which parts of a message have arrived. The bytes go into the caller's buffer.
#[derive(Clone, Debug)]
pub struct Reassembly {
    missing: Blocks,
    length: Option<usize>,
}

impl Default for Reassembly {
    fn default() -> Self {
        Self { missing: Blocks([u32::MAX; _]), length: None }
    }
}

impl Reassembly {
    /// Copies `piece` into `message`, and says whether it brought anything new. A piece that
    /// cannot belong to this message changes nothing.
    pub fn accept(&mut self, piece: &Piece<'_>, message: &mut [u8]) -> Result<bool, Malformed> {
        let bytes = piece.offset..piece.offset + piece.data.len();
        let fits = match self.length {
            Some(length) if piece.last => bytes.end == length,
            Some(length) => bytes.end < length,
            None => bytes.end <= MAX_MESSAGE,
        };
        if !fits || bytes.is_empty() || !(piece.last || bytes.end.is_multiple_of(BLOCK)) {
            return Err(Malformed);
        }
        let place = message.get_mut(bytes.clone()).ok_or(Malformed)?;
        let mut blocks = bytes.start / BLOCK..bytes.end.div_ceil(BLOCK);
        let is_new = self.missing.find(blocks.start, true).is_some_and(|block| block < blocks.end);
        if is_new {
            place.copy_from_slice(piece.data);
            if piece.last {
                self.length = Some(bytes.end);
                blocks.end = BLOCKS;
            }
            self.missing.set(blocks, false);
        }
        Ok(is_new)
    }

    /// What is still to come; while the end is unknown, that includes all that might follow.
    pub fn missing(&self) -> &Blocks {
        &self.missing
    }

    /// The message's length, once all of it has arrived.
    pub fn complete(&self) -> Option<usize> {
        self.length.filter(|_| self.missing.is_empty())
    }
}
