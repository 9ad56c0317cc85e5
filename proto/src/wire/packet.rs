//! Datagrams other than records.

use serde::{Deserialize, Serialize};

use super::piece::{Answer, Ask};
use super::{Malformed, NoRoom, Reader, Writer};
use crate::hash::MacKey;
use crate::{Cookie, HandshakeId, KeyId, Suite, VERSION};

const MAC_SIZE: usize = 8;
const COOKIE_SIZE: usize = 8;
/// A verdict can move a node to another suite, so its MAC is as long as a record's tag.
const VERDICT_MAC_SIZE: usize = 16;

/// The low half of a datagram's first byte.
pub(crate) mod kind {
    pub(crate) const RECORD: u8 = 0x0;
    pub(super) const HINT: u8 = 0x1;
    pub(super) const PIECE_UP: u8 = 0x2;
    pub(super) const REQUEST: u8 = 0x4;
    pub(super) const RESUME: u8 = 0x6;
    /// Added to the three above.
    pub(super) const WITH_COOKIE: u8 = 0x1;
    pub(super) const PIECE_DOWN: u8 = 0x8;
    pub(super) const MISSING: u8 = 0x9;
    pub(super) const COOKIE: u8 = 0xa;
    pub(super) const VERDICT: u8 = 0xb;
    pub(super) const RESUMED: u8 = 0xc;
    pub(super) const UNKNOWN_TICKET: u8 = 0xd;
}

pub(crate) const fn first_byte(kind: u8) -> u8 {
    VERSION << 4 | kind
}

/// Why a datagram could not be parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketError {
    Version,
    Suite,
    Malformed,
}

impl From<Malformed> for PacketError {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

fn take_kind(bytes: &mut Reader<'_>) -> Result<u8, PacketError> {
    let [first] = bytes.array()?;
    if first >> 4 == VERSION { Ok(first & 0xf) } else { Err(PacketError::Version) }
}

fn has_mac<const N: usize>(datagram: &[u8], key: &MacKey) -> bool {
    datagram.split_last_chunk::<N>().is_some_and(|(covered, mac)| key.verify(&[covered], mac))
}

fn append_mac<const N: usize>(mut out: Writer<'_>, key: &MacKey) -> Result<usize, NoRoom> {
    let mac = key.mac::<N>(&[out.written()]);
    out.bytes(&mac)?;
    Ok(out.length())
}

/// A handshake packet from a node, under the MAC of the gateway's filter key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uplink<'a> {
    pub key_id: KeyId,
    pub suite: Suite,
    pub id: HandshakeId,
    pub body: UplinkBody<'a>,
    pub cookie: Option<Cookie>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UplinkBody<'a> {
    Full(Ask<'a>),
    Resume(&'a [u8]),
}

impl<'a> Uplink<'a> {
    /// Bytes around the body.
    pub const fn overhead(with_cookie: bool) -> usize {
        3 + size_of::<HandshakeId>() + MAC_SIZE + if with_cookie { COOKIE_SIZE } else { 0 }
    }

    /// Parses without trusting: see [`is_authentic`](Self::is_authentic).
    pub fn parse(datagram: &'a [u8]) -> Result<Self, PacketError> {
        let mut bytes = Reader(datagram);
        let kind = take_kind(&mut bytes)?;
        let [key_id, suite] = bytes.array()?;
        let id = HandshakeId(bytes.array()?);
        bytes.last::<MAC_SIZE>()?;
        let cookie = (kind & kind::WITH_COOKIE != 0).then(|| bytes.last()).transpose()?.map(Cookie);
        let body = match kind & !kind::WITH_COOKIE {
            kind::PIECE_UP => UplinkBody::Full(Ask::parse(true, bytes)?),
            kind::REQUEST => UplinkBody::Full(Ask::parse(false, bytes)?),
            kind::RESUME => UplinkBody::Resume(bytes.0),
            _ => return Err(PacketError::Malformed),
        };
        let suite = Suite::from_id(suite).ok_or(PacketError::Suite)?;
        Ok(Self { key_id, suite, id, body, cookie })
    }

    pub fn is_authentic(datagram: &[u8], filter: &MacKey) -> bool {
        has_mac::<MAC_SIZE>(datagram, filter)
    }

    pub fn emit(&self, filter: &MacKey, buffer: &mut [u8]) -> Result<usize, NoRoom> {
        let kind = match self.body {
            UplinkBody::Full(ask) if ask.is_piece() => kind::PIECE_UP,
            UplinkBody::Full(_) => kind::REQUEST,
            UplinkBody::Resume(_) => kind::RESUME,
        } | if self.cookie.is_some() { kind::WITH_COOKIE } else { 0 };
        let mut out = Writer::new(buffer);
        out.bytes(&[first_byte(kind), self.key_id, self.suite.id()])?;
        out.bytes(&self.id.0)?;
        match self.body {
            UplinkBody::Full(ask) => ask.emit(&mut out)?,
            UplinkBody::Resume(message) => out.bytes(message)?,
        }
        if let Some(cookie) = self.cookie {
            out.bytes(&cookie.0)?;
        }
        append_mac::<MAC_SIZE>(out, filter)
    }
}

/// The gateway's answer to a Full that it will not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// Start again with this suite.
    Retry(Suite),
    /// Come for new keys, in a maintenance session made with this suite.
    Maintain(Suite),
    /// The device is unknown or revoked.
    NotEnrolled,
    NoCommonSuite,
    /// The registry lacks the node key of that generation.
    UnknownNodeKey,
}

/// A packet from the gateway, other than a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Downlink<'a> {
    /// A record with a tag that starts like this belongs to no session. It has no MAC.
    Hint([u8; 8]),
    /// The reply to a Resume, which its own tag protects.
    Resumed(&'a [u8]),
    Handshake(HandshakeId, DownlinkBody<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DownlinkBody<'a> {
    Full(Answer<'a>),
    Cookie(Cookie),
    Verdict(Verdict),
    UnknownTicket,
}

impl DownlinkBody<'_> {
    /// Bytes around the body, a verdict's aside.
    pub const OVERHEAD: usize = 1 + size_of::<HandshakeId>() + MAC_SIZE;

    /// Whether the MAC is under the transcript's reply key. The rest is advice, under the filter
    /// key that every credential holds.
    pub fn needs_reply_key(&self) -> bool {
        matches!(self, Self::Full(Answer::Piece(_)) | Self::Verdict(_))
    }

    /// Checks the MAC of the datagram that this was parsed from.
    pub fn is_authentic(&self, datagram: &[u8], key: &MacKey) -> bool {
        match self {
            Self::Verdict(_) => has_mac::<VERDICT_MAC_SIZE>(datagram, key),
            _ => has_mac::<MAC_SIZE>(datagram, key),
        }
    }

    pub fn emit(&self, id: HandshakeId, key: &MacKey, buffer: &mut [u8]) -> Result<usize, NoRoom> {
        let kind = match self {
            Self::Full(answer) if answer.is_piece() => kind::PIECE_DOWN,
            Self::Full(_) => kind::MISSING,
            Self::Cookie(_) => kind::COOKIE,
            Self::Verdict(_) => kind::VERDICT,
            Self::UnknownTicket => kind::UNKNOWN_TICKET,
        };
        let mut out = Writer::new(buffer);
        out.bytes(&[first_byte(kind)])?;
        out.bytes(&id.0)?;
        match self {
            Self::Full(answer) => answer.emit(&mut out)?,
            Self::Cookie(cookie) => out.bytes(&cookie.0)?,
            Self::UnknownTicket => {}
            Self::Verdict(verdict) => {
                out.put(verdict)?;
                return append_mac::<VERDICT_MAC_SIZE>(out, key);
            }
        }
        append_mac::<MAC_SIZE>(out, key)
    }
}

impl<'a> Downlink<'a> {
    /// The first byte of [`Self::Hint`].
    pub const HINT: u8 = first_byte(kind::HINT);
    /// The first byte of [`Self::Resumed`].
    pub const RESUMED: u8 = first_byte(kind::RESUMED);

    /// Parses without trusting: see [`DownlinkBody::is_authentic`].
    pub fn parse(datagram: &'a [u8]) -> Result<Self, PacketError> {
        let mut bytes = Reader(datagram);
        let kind = take_kind(&mut bytes)?;
        match kind {
            kind::HINT => return Ok(Self::Hint(bytes.array()?)),
            kind::RESUMED => return Ok(Self::Resumed(bytes.0)),
            kind::VERDICT => drop(bytes.last::<VERDICT_MAC_SIZE>()?),
            _ => drop(bytes.last::<MAC_SIZE>()?),
        }
        let id = HandshakeId(bytes.array()?);
        let body = match kind {
            kind::PIECE_DOWN => DownlinkBody::Full(Answer::parse(true, bytes)?),
            kind::MISSING => DownlinkBody::Full(Answer::parse(false, bytes)?),
            kind::COOKIE => DownlinkBody::Cookie(Cookie(bytes.array()?)),
            kind::VERDICT => DownlinkBody::Verdict(bytes.get()?),
            kind::UNKNOWN_TICKET => DownlinkBody::UnknownTicket,
            _ => return Err(PacketError::Malformed),
        };
        Ok(Self::Handshake(id, body))
    }
}
