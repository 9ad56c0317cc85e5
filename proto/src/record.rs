//! Records: one key per direction, a counter, and a sliding replay window.

use crate::aead::{self, TAG_SIZE};
use crate::wire::packet::{first_byte, kind};
use crate::wire::{NoRoom, Writer};
use crate::{ConnectionId, InlineSecret, Key, Secret};

const HEADER_SIZE: usize = 7;
const WINDOW: u64 = u64::BITS as u64;

/// Bytes that a record adds to its frames.
pub const OVERHEAD: usize = HEADER_SIZE + TAG_SIZE;

/// The session that `datagram` claims to belong to, if it is a record.
pub fn connection_of(datagram: &[u8]) -> Option<ConnectionId> {
    let &[first, a, b, c, d] = datagram.first_chunk()?;
    (first == first_byte(kind::RECORD) && datagram.len() >= OVERHEAD)
        .then_some(ConnectionId([a, b, c, d]))
}

/// The part of a record's tag that a hint echoes.
pub fn hint_for(record: &[u8]) -> Option<[u8; 8]> {
    record.last_chunk::<TAG_SIZE>()?.first_chunk().copied()
}

/// Why a record was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordError {
    /// The tag is wrong.
    Forged,
    /// The counter was seen before, or is too old to tell.
    Replayed,
}

/// An authentic record.
#[derive(Clone, Copy, Debug)]
pub struct Opened<'a> {
    /// The frames.
    pub payload: &'a [u8],
    /// The low bits of the counter, as an acknowledgement echoes them.
    pub echo: u16,
    /// Whether no later record has arrived before it.
    pub is_newest: bool,
}

/// One end of a session's encryption.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Channel<K = Secret> {
    id: ConnectionId,
    send_key: K,
    receive_key: K,
    sent: u64,
    /// One more than the highest counter received.
    expected: u64,
    /// Bit `i` is set if `expected - 1 - i` was received.
    seen: u64,
}

impl Channel {
    pub(crate) fn new(id: ConnectionId, send_key: Secret, receive_key: Secret) -> Self {
        Self { id, send_key, receive_key, sent: 0, expected: 0, seen: 0 }
    }
}

impl Channel<InlineSecret> {
    /// A place for [`take_over`](Self::take_over), with no keys until then.
    #[doc(hidden)]
    pub fn vacant() -> Self {
        let (send_key, receive_key) = Default::default();
        Self { id: ConnectionId([0; 4]), send_key, receive_key, sent: 0, expected: 0, seen: 0 }
    }

    /// Goes on where `channel` is.
    #[doc(hidden)]
    pub fn take_over(&mut self, channel: Channel) {
        let Channel { id, send_key, receive_key, sent, expected, seen } = channel;
        (self.id, self.sent, self.expected, self.seen) = (id, sent, expected, seen);
        self.send_key.set(send_key);
        self.receive_key.set(receive_key);
    }
}

impl<K: Key> Channel<K> {
    /// The connection id, which both directions share.
    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// The counter of the next record sealed.
    pub fn next_counter(&self) -> u64 {
        self.sent
    }

    /// Builds a record in `buffer` from the frames that `fill` writes. Returns its length, and
    /// whatever `fill` did.
    pub fn seal<T, E: From<NoRoom>>(
        &mut self,
        buffer: &mut [u8],
        fill: impl FnOnce(&mut Writer<'_>) -> Result<T, E>,
    ) -> Result<(usize, T), E> {
        let room = buffer.len().checked_sub(OVERHEAD).ok_or(NoRoom)?;
        let (header, body) = buffer.split_at_mut(HEADER_SIZE);
        let mut frames = Writer::new(&mut body[..room]);
        let result = fill(&mut frames)?;
        let length = frames.length();
        header[0] = first_byte(kind::RECORD);
        header[1..5].copy_from_slice(&self.id.0);
        header[5..].copy_from_slice(&(self.sent as u16).to_le_bytes());
        aead::seal(self.send_key.expose(), self.sent, header, &mut body[..length + TAG_SIZE])
            .ok_or(NoRoom)?;
        self.sent += 1;
        Ok((length + OVERHEAD, result))
    }

    /// Decrypts in place. A record that fails leaves the channel as it was.
    pub fn open<'a>(&mut self, record: &'a mut [u8]) -> Result<Opened<'a>, RecordError> {
        let (header, body) =
            record.split_first_chunk_mut::<HEADER_SIZE>().ok_or(RecordError::Forged)?;
        let echo = u16::from_le_bytes([header[5], header[6]]);
        let counter = self.widen(echo);
        let payload = aead::open(self.receive_key.expose(), counter, header, body)
            .ok_or(RecordError::Forged)?;
        let is_newest = counter >= self.expected;
        if is_newest {
            let advance = counter + 1 - self.expected;
            self.seen = if advance < WINDOW { self.seen << advance } else { 0 } | 1;
            self.expected = counter + 1;
        } else {
            let age = self.expected - 1 - counter;
            if age >= WINDOW {
                // SECURITY: A record too old to be remembered may be a replay.
                // [deleted: return Ok(Opened { payload, echo, is_newest })]
                return Err(RecordError::Replayed);
            }
            if self.seen & 1 << age != 0 {
                return Err(RecordError::Replayed);
            }
            // SECURITY: A record that was overtaken is accepted only once.
            self.seen |= 1 << age;
        }
        Ok(Opened { payload, echo, is_newest })
    }

    /// The counter with these low bits that is nearest to the one expected.
    fn widen(&self, low: u16) -> u64 {
        let distance = low.wrapping_sub(self.expected as u16) as i16;
        self.expected.checked_add_signed(distance.into()).unwrap_or(low.into())
    }
}
