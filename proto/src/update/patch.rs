//! How an image travels: in blocks, each of which gives the next stretch of it.
//!
//! As in bsdiff, a stretch is a shifted part of the running image with scattered changes, or new
//! bytes. Unlike bsdiff's stream, each block stands alone. So a node needs no decoder state, and
//! can go on from any offset, after a power cut and with another gateway's patch.

use crate::wire::{Malformed, NoRoom, Reader, Writer};

/// The most that one block gives, which bounds the time that a node spends on it.
pub const MAX_SPAN: u32 = 16 * 1024;
/// A node writes in these units. It drops the odd end of a block, unless that ends the image.
pub const WORD: usize = 32;

/// Copies `same` bytes of the running image, and then makes an edit.
///
/// The running image is read at the output's offset plus a shift, which is 0 at the start of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step<'a> {
    /// Below 2^30.
    pub same: u32,
    /// What follows those bytes.
    pub edit: Edit<'a>,
}

/// The second half of a [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit<'a> {
    /// Copies one byte, and adds to it what the block's last [`Add`](Self::Add) did.
    AddAgain,
    /// Copies one byte, and adds this to it modulo 256.
    Add(u8),
    /// Gives these bytes.
    New(&'a [u8]),
    /// Adds this to the shift.
    Shift(i32),
}

impl<'a> Step<'a> {
    /// Appends the step, or nothing if it does not fit.
    pub fn emit(&self, out: &mut Writer<'_>) -> Result<(), NoRoom> {
        let head = |kind: u32| self.same << 2 | kind;
        match self.edit {
            Edit::AddAgain => out.put(&head(0)),
            Edit::Add(addend) => out.put(&(head(1), addend)),
            Edit::New(bytes) => out.put(&(head(2), bytes)),
            Edit::Shift(change) => out.put(&(head(3), change)),
        }
    }

    fn parse(block: &mut Reader<'a>) -> Result<Self, Malformed> {
        let head: u32 = block.get()?;
        let edit = match head & 3 {
            0 => Edit::AddAgain,
            1 => Edit::Add(block.get()?),
            2 => Edit::New(block.get()?),
            _ => Edit::Shift(block.get()?),
        };
        Ok(Self { same: head >> 2, edit })
    }
}

/// The two images that a block is applied to.
pub trait Images {
    /// Why reading or writing failed.
    type Error: From<Malformed>;

    /// Reads part of the running image. [`apply`] has checked the range.
    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error>;

    /// Takes the next bytes of the new image. [`apply`] has checked their number.
    fn write(&mut self, bytes: &[u8]) -> Result<(), Self::Error>;
}

/// Where a block applies.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How much of the new image comes before the block.
    pub offset: u32,
    /// The length of the new image.
    pub size: u32,
    /// The length of the running image, or 0 if the block must not read that.
    pub base_size: u32,
}

/// Applies an untrusted block. It may have written a part when it fails.
pub fn apply<I: Images>(block: &[u8], bounds: Bounds, images: &mut I) -> Result<(), I::Error> {
    let end = bounds.size.min(bounds.offset.saturating_add(MAX_SPAN));
    let mut cursor = Cursor { images, offset: bounds.offset, end, shift: 0 };
    let (mut block, mut addend) = (Reader(block), 0);
    while !block.0.is_empty() {
        let Step { same, edit } = Step::parse(&mut block)?;
        cursor.copy(same, 0, bounds.base_size)?;
        match edit {
            Edit::AddAgain => cursor.copy(1, addend, bounds.base_size)?,
            Edit::Add(new) => {
                addend = new;
                cursor.copy(1, addend, bounds.base_size)?;
            }
            Edit::New(bytes) => cursor.write(bytes)?,
            Edit::Shift(change) => cursor.shift = cursor.shift.wrapping_add(change),
        }
    }
    Ok(())
}

struct Cursor<'a, I> {
    images: &'a mut I,
    offset: u32,
    end: u32,
    shift: i32,
}

impl<I: Images> Cursor<'_, I> {
    fn copy(&mut self, mut count: u32, addend: u8, base_size: u32) -> Result<(), I::Error> {
        let mut buffer = [0; 64];
        while count > 0 {
            let length = count.min(buffer.len() as u32);
            let source = self.offset.wrapping_add_signed(self.shift);
            // SECURITY: A patch reads only the running image.
            if source.saturating_add(length) > base_size {
                return Err(Malformed.into());
            }
            let bytes = &mut buffer[..length as usize];
            self.images.read(source, bytes)?;
            bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_add(addend));
            self.write(bytes)?;
            count -= length;
        }
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), I::Error> {
        // SECURITY: A patch writes only the manifest's size, and a block only its share of that.
        if bytes.len() > self.end.saturating_sub(self.offset) as usize {
            return Err(Malformed.into());
        }
        self.offset += bytes.len() as u32;
        self.images.write(bytes)
    }
}
