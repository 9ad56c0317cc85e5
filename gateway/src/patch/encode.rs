//! Turns stretches into the steps of one block.

use fyber_proto::update::patch::{Edit, Step};
use fyber_proto::wire::{NoRoom, Writer};

use super::PLAIN_OVERHEAD;
use super::align::{Stretch, source};

/// Fewer unchanged bytes than this cost less to send than to step over.
const MIN_GAP: usize = 3;

pub(super) struct Encoder<'a, 'b> {
    old: &'a [u8],
    /// The new image, up to the end of the block.
    new: &'a [u8],
    out: &'a mut Writer<'b>,
    /// The steps that are written give the image up to here.
    given: usize,
    shift: i32,
    addend: u8,
}

impl<'a, 'b> Encoder<'a, 'b> {
    pub(super) fn new(old: &'a [u8], new: &'a [u8], start: usize, out: &'a mut Writer<'b>) -> Self {
        Self { old, new, out, given: start, shift: 0, addend: 0 }
    }

    /// Writes the block, or says about how far the room reaches.
    pub(super) fn run(mut self, stretches: &[Stretch]) -> Result<(), usize> {
        self.block(stretches).map_err(|NoRoom| self.given)
    }

    fn block(&mut self, stretches: &[Stretch]) -> Result<(), NoRoom> {
        let (mut at, end) = (self.given, self.new.len());
        let first = stretches.partition_point(|stretch| stretch.start as usize <= at) - 1;
        for (index, stretch) in stretches.iter().enumerate().skip(first) {
            let next = stretches.get(index + 1).map_or(end, |next| end.min(next.start as usize));
            if stretch.shift != self.shift {
                self.step(at, Edit::Shift(stretch.shift - self.shift), 0)?;
                self.shift = stretch.shift;
            }
            while let Some(changed) = (at..next).find(|&at| !self.is_same(at)) {
                at = self.change(changed, next)?;
            }
            at = next;
            if at == end {
                break;
            }
        }
        if self.given < end { self.step(end, Edit::New(&[]), 0) } else { Ok(()) }
    }

    fn is_same(&self, at: usize) -> bool {
        source(self.old, at, self.shift) == Some(self.new[at])
    }

    /// Writes the change that starts at `start`, and returns its end.
    fn change(&mut self, start: usize, limit: usize) -> Result<usize, NoRoom> {
        let mut end = start + 1;
        while let Some(next) = (end..limit).take(MIN_GAP).find(|&at| !self.is_same(at)) {
            end = next + 1;
        }
        if let Some(byte) = source(self.old, start, self.shift).filter(|_| end - start <= 2) {
            let addend = self.new[start].wrapping_sub(byte);
            let edit = if addend == self.addend { Edit::AddAgain } else { Edit::Add(addend) };
            self.addend = addend;
            return self.step(start, edit, 1).map(|()| start + 1);
        }
        let written = self.step(start, Edit::New(&self.new[start..end]), end - start);
        if written.is_err() {
            self.given = end.min(start + self.out.room().saturating_sub(PLAIN_OVERHEAD + 2));
        }
        written.map(|()| end)
    }

    /// Copies up to `at`, and then makes an edit that gives `length` bytes.
    fn step(&mut self, at: usize, edit: Edit<'_>, length: usize) -> Result<(), NoRoom> {
        Step { same: (at - self.given) as u32, edit }.emit(self.out)?;
        self.given = at + length;
        Ok(())
    }
}
