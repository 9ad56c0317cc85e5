//! The four messages of a transfer. Handshake packets carry them, and so do frames.

use serde::{Deserialize, Serialize};

use super::{Malformed, NoRoom, Reader, Writer};
use crate::transfer::BLOCK;
use crate::{MAX_DATAGRAM, MIN_DATAGRAM};

const OFFSET_MASK: u16 = 0x03ff;
const LAST: u16 = 0x0400;
const POLL: u16 = 0x0800;
const ROUND_SHIFT: u16 = 12;

/// Rounds are counted modulo this on the wire.
pub const ROUNDS: usize = 16;

/// What the node's link can take from the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkLimits {
    #[serde(with = "postcard::fixint::le")]
    pub datagram: u16,
    /// The most datagrams in one answer, or 0 for any number.
    pub burst: u8,
}

impl LinkLimits {
    /// What every link can take.
    pub const LEAST: Self = Self { datagram: MIN_DATAGRAM as u16, burst: 1 };

    pub fn datagram_size(self) -> usize {
        usize::from(self.datagram).clamp(MIN_DATAGRAM, MAX_DATAGRAM)
    }

    pub fn burst_length(self) -> usize {
        if self.burst == 0 { usize::MAX } else { self.burst.into() }
    }
}

/// Part of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    /// In bytes; a multiple of [`BLOCK`].
    pub offset: usize,
    /// The message ends with this piece.
    pub last: bool,
    /// The burst ends with this piece: say what is missing.
    pub poll: bool,
    pub round: u8,
    pub data: &'a [u8],
}

impl<'a> Piece<'a> {
    pub const HEADER_SIZE: usize = 2;

    fn parse(mut bytes: Reader<'a>) -> Result<Self, Malformed> {
        let word = u16::from_le_bytes(bytes.array()?);
        Ok(Self {
            offset: usize::from(word & OFFSET_MASK) * BLOCK,
            last: word & LAST != 0,
            poll: word & POLL != 0,
            round: (word >> ROUND_SHIFT) as u8,
            data: bytes.0,
        })
    }

    fn emit(&self, out: &mut Writer<'_>) -> Result<(), NoRoom> {
        let word = (self.offset / BLOCK) as u16 & OFFSET_MASK
            | if self.last { LAST } else { 0 }
            | if self.poll { POLL } else { 0 }
            | u16::from(self.round) << ROUND_SHIFT;
        out.bytes(&word.to_le_bytes())?;
        out.bytes(self.data)
    }
}

/// From the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask<'a> {
    Piece(Piece<'a>),
    /// Asks for ranges of the reply or, without any, how the transfer stands.
    Request {
        round: u8,
        limits: LinkLimits,
        ranges: &'a [u8],
    },
}

impl<'a> Ask<'a> {
    pub const REQUEST_HEADER_SIZE: usize = 4;

    pub fn round(&self) -> u8 {
        match *self {
            Self::Piece(Piece { round, .. }) | Self::Request { round, .. } => round,
        }
    }

    pub(super) fn is_piece(&self) -> bool {
        matches!(self, Self::Piece(_))
    }

    pub(super) fn parse(is_piece: bool, mut bytes: Reader<'a>) -> Result<Self, Malformed> {
        if is_piece {
            return Piece::parse(bytes).map(Self::Piece);
        }
        let (round, limits) = bytes.get::<(u8, LinkLimits)>()?;
        Ok(Self::Request { round: round % ROUNDS as u8, limits, ranges: bytes.0 })
    }

    pub(super) fn emit(&self, out: &mut Writer<'_>) -> Result<(), NoRoom> {
        match *self {
            Self::Piece(piece) => piece.emit(out),
            Self::Request { round, limits, ranges } => {
                out.put(&(round, limits))?;
                out.bytes(ranges)
            }
        }
    }
}

/// From the gateway, echoing the round that it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer<'a> {
    Piece(Piece<'a>),
    /// The ranges that the gateway lacks or, without any, that it knows nothing of the transfer.
    Missing {
        round: u8,
        ranges: &'a [u8],
    },
}

impl<'a> Answer<'a> {
    pub const MISSING_HEADER_SIZE: usize = 1;

    pub(super) fn is_piece(&self) -> bool {
        matches!(self, Self::Piece(_))
    }

    pub(super) fn parse(is_piece: bool, mut bytes: Reader<'a>) -> Result<Self, Malformed> {
        if is_piece {
            return Piece::parse(bytes).map(Self::Piece);
        }
        let [round] = bytes.array()?;
        Ok(Self::Missing { round: round % ROUNDS as u8, ranges: bytes.0 })
    }

    pub(super) fn emit(&self, out: &mut Writer<'_>) -> Result<(), NoRoom> {
        match *self {
            Self::Piece(piece) => piece.emit(out),
            Self::Missing { round, ranges } => {
                out.bytes(&[round])?;
                out.bytes(ranges)
            }
        }
    }
}
