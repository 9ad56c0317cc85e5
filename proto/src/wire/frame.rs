//! What records carry: a type, a length and a body, again and again.

use serde::{Deserialize, Serialize};

use super::batch::Layout;
use super::piece::{Answer, Ask};
use super::{Malformed, NoRoom, Reader, Writer};
use crate::Cookie;
use crate::setting::Summary;

const READINGS: u8 = 1;
const ACK: u8 = 2;
const NOTICE: u8 = 3;
const BOOT: u8 = 4;
const COOKIE: u8 = 5;
const PIECE_UP: u8 = 6;
const REQUEST: u8 = 7;
const PIECE_DOWN: u8 = 8;
const MISSING: u8 = 9;
const COMPACT_READINGS: u8 = 10;
const SETTINGS: u8 = 11;

/// What the gateway has for the node. Unknown bits are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status(pub u8);

impl Status {
    /// A command is waiting.
    pub const COMMAND: Self = Self(0x01);
    /// Keys are to be updated.
    pub const KEYS: Self = Self(0x02);
    /// The session is overdue, and good only for a Rekey.
    pub const RENEW: Self = Self(0x04);
    /// The gateway could not do what was asked: come back later.
    pub const BUSY: Self = Self(0x08);
    /// The gateway wants a report on the firmware.
    pub const UPDATE: Self = Self(0x10);
    /// The gateway wants a report on the settings.
    pub const SETTINGS: Self = Self(0x20);

    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[must_use]
    pub fn with(self, flag: Self, on: bool) -> Self {
        Self(if on { self.0 | flag.0 } else { self.0 & !flag.0 })
    }
}

/// Says that every reading of a stream below `next` is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// The low bits of the counter of the record answered.
    #[serde(with = "postcard::fixint::le")]
    pub echo: u16,
    pub status: Status,
    /// Twice `next`, plus 1 if the stream is not the session's own.
    position: u64,
}

impl Ack {
    pub fn new(echo: u16, status: Status, next: u64, earlier_stream: bool) -> Self {
        Self { echo, status, position: next << 1 | u64::from(earlier_stream) }
    }

    pub fn next(&self) -> u64 {
        self.position >> 1
    }

    pub fn is_for_earlier_stream(&self) -> bool {
        self.position & 1 != 0
    }
}

/// Tells one run of a node from another, so that the gateway notices clones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    pub count: u32,
    pub draw: [u8; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// Up: an encoded [`Batch`](super::batch::Batch).
    Readings(&'a [u8]),
    /// Up: the same, in the compact layout.
    CompactReadings(&'a [u8]),
    /// Down.
    Ack(Ack),
    /// Down.
    Notice(Status),
    /// Up, until the gateway has answered in the session.
    Boot(Boot),
    /// Up, likewise, unless the node holds no settings.
    Settings(Summary),
    /// Down as a challenge to an address, and up as its echo.
    Cookie(Cookie),
    /// Up: a step of a call, whose message was built `held` milliseconds ago.
    Ask { call: u8, held: u32, ask: Ask<'a> },
    /// Down: a step of a call.
    Answer { call: u8, answer: Answer<'a> },
}

impl<'a> Frame<'a> {
    /// The longest [`Ask`] whose frame fits into `room` bytes.
    pub fn ask_room(room: usize, held: u32) -> usize {
        let held_size = (held | 1).ilog2() as usize / 7 + 1;
        Self::body_room(room).saturating_sub(1 + held_size)
    }

    /// The longest [`Answer`] whose frame fits into `room` bytes.
    pub fn answer_room(room: usize) -> usize {
        Self::body_room(room).saturating_sub(1)
    }

    fn body_room(room: usize) -> usize {
        room.saturating_sub(if room < 2 + 0x80 { 2 } else { 3 })
    }

    /// The frames of a record, without those of unknown types. An error ends the list.
    pub fn parse_all(payload: &'a [u8]) -> impl Iterator<Item = Result<Self, Malformed>> {
        let mut rest = Reader(payload);
        core::iter::from_fn(move || {
            (!rest.0.is_empty()).then(|| {
                let frame = rest.get().and_then(|(kind, body)| Self::parse(kind, Reader(body)));
                frame.inspect_err(|_| rest.0 = &[]).transpose()
            })
        })
        .flatten()
    }

    fn parse(kind: u8, mut body: Reader<'a>) -> Result<Option<Self>, Malformed> {
        Ok(Some(match kind {
            READINGS => Self::Readings(body.0),
            COMPACT_READINGS => Self::CompactReadings(body.0),
            ACK => Self::Ack(body.get()?),
            NOTICE => Self::Notice(body.get()?),
            BOOT => Self::Boot(body.get()?),
            SETTINGS => Self::Settings(body.get()?),
            COOKIE => Self::Cookie(Cookie(body.array()?)),
            PIECE_UP | REQUEST => {
                let (call, held) = body.get()?;
                Self::Ask { call, held, ask: Ask::parse(kind == PIECE_UP, body)? }
            }
            PIECE_DOWN | MISSING => {
                Self::Answer { call: body.get()?, answer: Answer::parse(kind == PIECE_DOWN, body)? }
            }
            _ => return Ok(None),
        }))
    }

    pub fn emit(&self, out: &mut Writer<'_>) -> Result<(), NoRoom> {
        // One call of `framed`, since each is a copy of it in the firmware.
        framed(self.kind(), out, |body| match self {
            Self::Readings(batch) | Self::CompactReadings(batch) => body.bytes(batch),
            Self::Ack(ack) => body.put(ack),
            Self::Notice(status) => body.put(status),
            Self::Boot(boot) => body.put(boot),
            Self::Settings(summary) => body.put(summary),
            Self::Cookie(cookie) => body.bytes(&cookie.0),
            Self::Ask { call, held, ask } => body.put(&(call, held)).and_then(|()| ask.emit(body)),
            Self::Answer { call, answer } => body.put(call).and_then(|()| answer.emit(body)),
        })
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Readings(_) => READINGS,
            Self::CompactReadings(_) => COMPACT_READINGS,
            Self::Ack(_) => ACK,
            Self::Notice(_) => NOTICE,
            Self::Boot(_) => BOOT,
            Self::Settings(_) => SETTINGS,
            Self::Cookie(_) => COOKIE,
            Self::Ask { ask, .. } if ask.is_piece() => PIECE_UP,
            Self::Ask { .. } => REQUEST,
            Self::Answer { answer, .. } if answer.is_piece() => PIECE_DOWN,
            Self::Answer { .. } => MISSING,
        }
    }

    /// The batch in a frame of readings, and its layout.
    pub fn batch(&self) -> Option<(Layout, &'a [u8])> {
        match *self {
            Self::Readings(batch) => Some((Layout::Plain, batch)),
            Self::CompactReadings(batch) => Some((Layout::Compact, batch)),
            _ => None,
        }
    }

    /// Emits a frame of readings, with a batch that `fill` builds in place.
    pub fn emit_readings<T, E: From<NoRoom>>(
        layout: Layout,
        out: &mut Writer<'_>,
        fill: impl FnOnce(&mut Writer<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        framed(if layout == Layout::Compact { COMPACT_READINGS } else { READINGS }, out, fill)
    }
}

/// Writes the body first, since the length before it takes one byte or two.
fn framed<T, E: From<NoRoom>>(
    kind: u8,
    out: &mut Writer<'_>,
    fill: impl FnOnce(&mut Writer<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let start = out.room() - Frame::body_room(out.room());
    let mut body = Writer::new(&mut out.unused()[start..]);
    let result = fill(&mut body)?;
    let length = body.length();
    let header = if length < 0x80 { 2 } else { 3 };
    if header > start {
        return Err(NoRoom.into());
    }
    out.unused().copy_within(start..start + length, header);
    out.put(&(kind, length as u32))?;
    out.reserve(length)?;
    Ok(result)
}
