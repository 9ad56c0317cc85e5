//! Where readings wait until the gateway has stored them.

use core::ops::Range;

use crate::StorageError;

/// The most bytes in one queue entry.
pub const MAX_ENTRY: usize = 384;

/// A first-in, first-out queue of opaque entries.
///
/// Each entry has a position, one more than the entry before. The node reads entries in order from
/// the front, several times over if the link loses them.
pub trait Queue {
    /// Whether entries, and their positions, survive a power cut. If so, [`push`](Self::push)
    /// and [`release`](Self::release) are durable once they return.
    fn is_durable(&self) -> bool;

    /// The positions of the entries held.
    fn positions(&self) -> Range<u64>;

    /// Appends an entry of 1 to [`MAX_ENTRY`] bytes, or fails with [`StorageError::Full`].
    fn push(&mut self, entry: &[u8]) -> Result<(), StorageError>;

    /// Copies out the entry at `position` and returns its length. [`StorageError::Damaged`] makes
    /// the node give that entry up; other errors make it try again later.
    fn read(&mut self, position: u64, entry: &mut [u8; MAX_ENTRY]) -> Result<usize, StorageError>;

    /// Removes the entries before `position`.
    fn release(&mut self, position: u64) -> Result<(), StorageError>;
}

/// A queue of `N` bytes in RAM. A reading takes its name, its unit and about 20 bytes more.
#[derive(Debug)]
pub struct RamQueue<const N: usize> {
    /// A ring of entries, each after its two-byte length.
    bytes: [u8; N],
    positions: Range<u64>,
    front: usize,
    used: usize,
    /// The position last read and its place in the ring, so that reading in order is linear.
    cursor: (u64, usize),
}

impl<const N: usize> RamQueue<N> {
    /// An empty queue.
    pub const fn new() -> Self {
        const { assert!(N >= MAX_ENTRY + 2, "the queue must have room for the largest reading") };
        Self { bytes: [0; N], positions: 0..0, front: 0, used: 0, cursor: (0, 0) }
    }

    fn length_at(&self, place: usize) -> usize {
        u16::from_le_bytes([self.bytes[place], self.bytes[(place + 1) % N]]).into()
    }

    fn seek(&mut self, position: u64) -> usize {
        if !(self.positions.start..=position).contains(&self.cursor.0) {
            self.cursor = (self.positions.start, self.front);
        }
        while self.cursor.0 < position {
            let (at, place) = self.cursor;
            self.cursor = (at + 1, (place + 2 + self.length_at(place)) % N);
        }
        self.cursor.1
    }
}

impl<const N: usize> Default for RamQueue<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Queue for RamQueue<N> {
    fn is_durable(&self) -> bool {
        false
    }

    fn positions(&self) -> Range<u64> {
        self.positions.clone()
    }

    fn push(&mut self, entry: &[u8]) -> Result<(), StorageError> {
        if entry.len() > MAX_ENTRY || self.used + 2 + entry.len() > N {
            return Err(StorageError::Full);
        }
        for &byte in (entry.len() as u16).to_le_bytes().iter().chain(entry) {
            self.bytes[(self.front + self.used) % N] = byte;
            self.used += 1;
        }
        self.positions.end += 1;
        Ok(())
    }

    fn read(&mut self, position: u64, entry: &mut [u8; MAX_ENTRY]) -> Result<usize, StorageError> {
        if !self.positions.contains(&position) {
            return Err(StorageError::Failed);
        }
        let place = self.seek(position);
        let length = self.length_at(place);
        for (index, byte) in entry.iter_mut().take(length).enumerate() {
            *byte = self.bytes[(place + 2 + index) % N];
        }
        Ok(length)
    }

    fn release(&mut self, position: u64) -> Result<(), StorageError> {
        while self.positions.start < position.min(self.positions.end) {
            let size = 2 + self.length_at(self.front);
            self.front = (self.front + size) % N;
            self.used -= size;
            self.positions.start += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_survive_wrapping_and_a_full_queue_refuses() {
        let mut queue = RamQueue::<400>::new();
        let entry = |position: u64| std::vec![position as u8; 1 + position as usize * 7 % 90];
        let mut buffer = [0; MAX_ENTRY];
        for _ in 0..200 {
            while queue.push(&entry(queue.positions().end)).is_ok() {}
            assert!(queue.positions().count() >= 4);
            for position in queue.positions().chain(queue.positions().rev()) {
                let length = queue.read(position, &mut buffer).unwrap();
                assert_eq!(buffer[..length], entry(position));
            }
            queue.release(queue.positions().start + 2).unwrap();
        }
        assert_eq!(queue.read(0, &mut buffer), Err(StorageError::Failed));
    }
}
