//! Makes the blocks in which an image travels, which [`fyber_proto::update::patch`] applies.
//!
//! This is public for tests and measurements, and is not part of the stable API.

mod align;
mod encode;
#[cfg(test)]
mod tests;

use fyber_proto::update::patch::{Edit, MAX_SPAN, Step, WORD};
use fyber_proto::wire::Writer;

use self::align::Stretch;
use self::encode::Encoder;

/// Larger images are compared only in place, since a search takes four bytes for each of theirs.
pub const MAX_SEARCHED: usize = 16 << 20;

/// The most that a step of new bytes takes besides them.
const PLAIN_OVERHEAD: usize = 4;

/// Where each part of a new image lies in an old one. It holds neither image.
#[derive(Clone, Debug)]
pub struct Patch {
    /// In order, and the first starts at 0.
    stretches: Vec<Stretch>,
}

impl Patch {
    /// Compares two images. This can take seconds, so it needs a thread that may block.
    pub fn between(old: &[u8], new: &[u8]) -> Self {
        let is_searched = !old.is_empty() && old.len().max(new.len()) <= MAX_SEARCHED;
        Self { stretches: if is_searched { align::align(old, new) } else { vec![Stretch::FIRST] } }
    }

    /// The bytes of memory that it holds.
    pub fn memory(&self) -> usize {
        self.stretches.capacity() * size_of::<Stretch>()
    }

    /// Writes the block that starts at `offset` of `new`, and returns the offset at which it ends.
    ///
    /// It reaches at least as far as [`plain_block`] would, and the same rules hold for its end.
    pub fn block(&self, old: &[u8], new: &[u8], offset: u32, out: &mut Writer<'_>) -> u32 {
        let start = offset as usize;
        let plain_end = plain_end(new, start, out.room());
        let mut end = block_end(new, start, MAX_SPAN as usize);
        // The first try shows how far the room reaches, and the next ends on a word before that.
        while end > start && end >= plain_end {
            let mut steps = Writer::new(out.unused());
            match Encoder::new(old, &new[..end], start, &mut steps).run(&self.stretches) {
                Ok(()) if end == plain_end && steps.length() > end - start => break,
                Ok(()) => {
                    let length = steps.length();
                    return out.reserve(length).map_or(offset, |_| end as u32);
                }
                Err(reached) => end = reached.min(end - 1) / WORD * WORD,
            }
        }
        plain_block(new, offset, out)
    }
}

/// Writes a block that reads no old image, and returns the offset at which it ends.
///
/// That is a multiple of [`WORD`], or the end of the image. The block is empty only if `offset` is
/// not within the image, or if `out` has no room for a word and a few bytes.
pub fn plain_block(new: &[u8], offset: u32, out: &mut Writer<'_>) -> u32 {
    let end = plain_end(new, offset as usize, out.room());
    let Some(bytes) = new.get(offset as usize..end).filter(|bytes| !bytes.is_empty()) else {
        return offset;
    };
    Step { same: 0, edit: Edit::New(bytes) }.emit(out).map_or(offset, |()| end as u32)
}

fn plain_end(new: &[u8], start: usize, room: usize) -> usize {
    block_end(new, start, room.saturating_sub(PLAIN_OVERHEAD).min(MAX_SPAN as usize))
}

/// The last place within `span` of `start` at which a block may end.
fn block_end(new: &[u8], start: usize, span: usize) -> usize {
    match start.saturating_add(span) {
        end if end >= new.len() => new.len(),
        end => end / WORD * WORD,
    }
}
