//! A queue as a log of entries and releases. Each record's body starts with a position.

use core::fmt;
use core::ops::Range;

use embedded_storage::nor_flash::NorFlash;

use super::OpenError;
use super::record::{Medium, Place, Record};
use super::ring::{KIB, Ring};
use crate::{MAX_ENTRY, Queue, StorageError};

const ENTRY: u8 = 1;
const RELEASE: u8 = 2;
const POSITION: usize = 8;

/// Readings that wait in flash, and so outlive a reset.
///
/// An entry takes 16 bytes more than its length, and so does each release. Entries never take the
/// last free page, so that a full queue can still record releases.
pub struct FlashQueue<F> {
    ring: Ring<F>,
    positions: Range<u64>,
    /// No entry that is still held lies before this place.
    front: Place,
    /// The position last read and its place, so that reading in order is linear.
    cursor: Option<(u64, Place)>,
}

impl<F: NorFlash> FlashQueue<F> {
    /// Opens `range`, three pages or more; pages under 1 KiB are grouped, and count as one. Blank
    /// or foreign contents count as empty.
    pub fn open(flash: F, range: Range<u32>) -> Result<Self, OpenError> {
        Self::open_with_pages(flash, range, F::ERASE_SIZE as u32)
    }

    /// The same for a driver whose page size is known only at run time. That is a multiple of its
    /// `ERASE_SIZE`.
    pub fn open_with_pages(flash: F, range: Range<u32>, page_size: u32) -> Result<Self, OpenError> {
        let segment = KIB.next_multiple_of(page_size.max(1));
        if !(3..=u16::MAX.into()).contains(&(range.len() as u32 / segment)) {
            return Err(OpenError::Range("from 3 to 65,535 pages, and at least 3 KiB"));
        }
        let (ring, head) = Ring::open(flash, *b"FYQ", range, segment)?;
        let mut queue = Self { front: ring.end, ring, positions: 0..0, cursor: None };
        if let Some(head) = head {
            queue.positions = head.positions;
            queue.recover()?;
        }
        Ok(queue)
    }

    fn recover(&mut self) -> Result<(), OpenError> {
        let Range { start, end } = &mut self.positions;
        self.ring.replay(|medium, record| match (record.tag, position_of(medium, record)) {
            (ENTRY, Some(position)) => *end = position.saturating_add(1).max(*end),
            (RELEASE, Some(position)) => *start = position.max(*start),
            _ => {}
        });
        *end = (*end).max(*start);
        // The node gives up absent entries one by one, so none is claimed that could not fit.
        let room = self.ring.size() / Medium::<F>::size_of(POSITION);
        *start = end.saturating_sub(room.into()).max(*start);

        let head = self.ring.end.sequence;
        let mut sequence = head;
        while sequence > head.saturating_sub(self.ring.segments - 1) {
            match self.ring.header(sequence)? {
                Some(header) if header.positions.end <= *start => break,
                _ => sequence -= 1,
            }
        }
        self.front = self.ring.first(sequence);
        self.settle_front();
        Ok(())
    }

    fn settle_front(&mut self) {
        if self.positions.is_empty() {
            self.front = self.ring.end;
        } else if let Some((_, record)) = self.entry_from(self.front, self.positions.start) {
            self.front = record.place;
        }
        self.cursor = self.cursor.filter(|(position, _)| self.positions.contains(position));
    }

    /// The first entry from `place` on whose position is at least `least`.
    fn entry_from(&mut self, mut place: Place, least: u64) -> Option<(u64, Record)> {
        loop {
            let record = self.ring.next_record(place)?;
            if record.tag == ENTRY
                && let Some(position) = position_of(&mut self.ring.medium, record)
                && position >= least
            {
                return Some((position, record));
            }
            place = record.place.after(record.size);
        }
    }

    /// Appends a record, if that leaves `spare` segments without live entries.
    fn append(&mut self, tag: u8, body: [&[u8]; 2], spare: u32) -> Result<Record, StorageError> {
        let behind = self.ring.end.sequence - self.front.sequence;
        let used = if self.positions.is_empty() { 0 } else { behind + 1 };
        if used + spare > self.ring.segments {
            return Err(StorageError::Full);
        }
        self.ring.append(tag, body).or_else(|error| {
            if used + spare == self.ring.segments {
                return Err(error);
            }
            self.ring.advance(self.positions.clone(), |_, first| Ok(first))?;
            self.ring.append(tag, body)
        })
    }
}

#[cfg(feature = "async-flash")]
impl<F> FlashQueue<F> {
    /// The same state, over another handle to the same flash.
    pub(super) fn on<G>(&self, flash: G) -> FlashQueue<G> {
        let Self { front, cursor, .. } = *self;
        FlashQueue { ring: self.ring.on(flash), positions: self.held(), front, cursor }
    }

    pub(super) fn held(&self) -> Range<u64> {
        self.positions.clone()
    }

    pub(super) fn close_head(&mut self)
    where
        F: NorFlash,
    {
        self.ring.close_head();
    }
}

fn position_of<F: NorFlash>(medium: &mut Medium<F>, record: Record) -> Option<u64> {
    let mut position = [0; POSITION];
    (record.length >= POSITION && medium.read(record, 0, &mut position).is_ok())
        .then_some(u64::from_le_bytes(position))
}

impl<F: NorFlash> Queue for FlashQueue<F> {
    fn is_durable(&self) -> bool {
        true
    }

    fn positions(&self) -> Range<u64> {
        self.positions.clone()
    }

    fn push(&mut self, entry: &[u8]) -> Result<(), StorageError> {
        if entry.len() > MAX_ENTRY || self.positions.end == u64::MAX {
            return Err(StorageError::Full);
        }
        let record = self.append(ENTRY, [&self.positions.end.to_le_bytes(), entry], 1)?;
        if self.positions.is_empty() {
            self.front = record.place;
        }
        self.positions.end += 1;
        Ok(())
    }

    fn read(&mut self, position: u64, entry: &mut [u8; MAX_ENTRY]) -> Result<usize, StorageError> {
        if !self.positions.contains(&position) {
            return Err(StorageError::Failed);
        }
        let cursor = self.cursor.filter(|&(at, _)| at <= position);
        let mut place = cursor.map_or(self.front, |(_, place)| place);
        // A push that failed may have landed all the same. The last with this position counts.
        let mut found = None;
        while let Some((at, record)) = self.entry_from(place, position)
            && at == position
        {
            found = Some(record);
            place = record.place.after(record.size);
        }
        let Some(record) = found else {
            // The node gives a damaged entry up, so a flash that is merely silent must not say so.
            let head = self.ring.header(self.ring.end.sequence);
            let answers = matches!(head, Ok(Some(_)));
            return Err(if answers { StorageError::Damaged } else { StorageError::Failed });
        };
        self.cursor = Some((position, record.place));
        let entry = entry.get_mut(..record.length - POSITION).ok_or(StorageError::Damaged)?;
        self.ring.medium.read(record, POSITION, entry).map_err(|_| StorageError::Failed)?;
        Ok(entry.len())
    }

    fn release(&mut self, position: u64) -> Result<(), StorageError> {
        let position = position.min(self.positions.end);
        if position <= self.positions.start {
            return Ok(());
        }
        // The entries go even if the record cannot be written, or a ring that torn records have
        // filled could never free a segment.
        self.positions.start = position;
        self.settle_front();
        self.append(RELEASE, [&position.to_le_bytes(), &[]], 0).map(|_| ())
    }
}

impl<F> fmt::Debug for FlashQueue<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlashQueue").field("positions", &self.positions).finish_non_exhaustive()
    }
}
