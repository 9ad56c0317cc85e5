//! One session: its keys, its terms, and what every record of it must carry.

use fyber_proto::handshake::{Established, Features, Ticket, Welcome};
use fyber_proto::record::{self, Channel, Opened, RecordError};
use fyber_proto::wire::frame::{Boot, Frame};
use fyber_proto::wire::{NoRoom, Writer};
use fyber_proto::{ConnectionId, Cookie, Instant, Secret, StreamId, Suite};
use serde::{Deserialize, Serialize, Serializer};

use crate::keys::KeysUsed;
use crate::saved::TicketOrigin;
use crate::{Dropped, Transmit};

/// How a session came about, and so what to keep once the gateway confirms it.
#[derive(Debug)]
pub(crate) enum Made {
    /// Without an origin for a ticket, the session is for maintenance.
    Full {
        keys: KeysUsed,
        origin: Option<TicketOrigin>,
    },
    Resume,
    Rekey,
}

/// What a finished exchange yields.
#[derive(Debug)]
pub(crate) struct Agreed {
    pub(crate) suite: Suite,
    pub(crate) established: Established,
    pub(crate) welcome: Welcome,
    pub(crate) made: Made,
}

/// Only a confirmed, ordinary session is serialised, for deep sleep.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Session {
    channel: Channel,
    pub(crate) rekey_secret: Secret,
    pub(crate) stream: StreamId,
    pub(crate) suite: Suite,
    /// What the gateway has granted of the node's claim.
    #[serde(serialize_with = "even_if_empty")]
    pub(crate) features: Features,
    /// The index of the address that its records go to.
    pub(super) gateway: u8,
    /// Whether the session is for key updates only.
    pub(super) maintenance: bool,
    /// Whether a Full made it. Any other session may be with a thief of the ticket.
    pub(super) proves_gateway: bool,
    /// Present until the gateway has acted on a record.
    #[serde(skip)]
    pub(super) unconfirmed: Option<(Made, Ticket)>,
    boot: Boot,
    #[cfg(feature = "settings")]
    #[serde(skip)]
    pub(super) settings: Option<fyber_proto::setting::Summary>,
    pub(crate) renew_at: Instant,
    pub(crate) renew_by_full: bool,
    last_call: u8,
    last_answered_call: u8,
    /// A challenge to echo until the gateway goes on.
    #[serde(skip)]
    pub(crate) cookie: Option<Cookie>,
    /// What a hint about each of the last records would say.
    #[serde(skip)]
    recent_tags: [Option<[u8; 8]>; 8],
}

fn even_if_empty<S: Serializer>(features: &Features, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u32(features.bits())
}

impl Session {
    pub(super) fn new(now: Instant, agreed: Agreed, gateway: u8, boot: Boot) -> Self {
        let Agreed { suite, established, welcome, made } = agreed;
        Self {
            channel: established.channel,
            rekey_secret: established.rekey_secret,
            stream: established.stream,
            suite,
            features: welcome.features,
            gateway,
            maintenance: matches!(made, Made::Full { origin: None, .. }),
            proves_gateway: matches!(made, Made::Full { .. }),
            unconfirmed: Some((made, established.ticket)),
            boot,
            #[cfg(feature = "settings")]
            settings: None,
            renew_at: now.after_millis(u64::from(welcome.renew_in_seconds) * 1000),
            renew_by_full: welcome.renew_by_full,
            last_call: 0,
            last_answered_call: 0,
            cookie: None,
            recent_tags: [None; _],
        }
    }

    pub(crate) fn id(&self) -> ConnectionId {
        self.channel.id()
    }

    /// Fresh keys carry something before they are renewed, however short the gateway's timer.
    pub(crate) fn is_due(&self, now: Instant) -> bool {
        let is_fresh = matches!(self.unconfirmed, Some((Made::Full { .. } | Made::Rekey, _)));
        // SECURITY: The node renews a session by itself, which bounds what a stolen key opens.
        // [deleted: false]
        let has_run_out = now >= self.renew_at;
        has_run_out && !is_fresh && !self.maintenance
    }

    pub(crate) fn next_call_id(&mut self) -> u8 {
        self.last_call = self.last_call.wrapping_add(1);
        self.last_call
    }

    /// A call is complete, so any challenge that held its response back is met.
    pub(crate) fn note_answered(&mut self, call: u8) {
        (self.last_answered_call, self.cookie) = (call, None);
    }

    pub(super) fn is_out_of_call_ids(&self) -> bool {
        // SECURITY: The node leaves a session before call ids wrap, or the response that the
        // gateway has kept would pass for a new one. [deleted: false]
        self.last_call.wrapping_sub(self.last_answered_call) >= 128
    }

    /// Whether one of the last records had the tag that a hint quotes.
    pub(super) fn has_sent(&self, tag: [u8; 8]) -> bool {
        self.recent_tags.contains(&Some(tag))
    }

    /// What the acknowledgement of the next record will echo.
    pub(crate) fn next_echo(&self) -> u16 {
        self.channel.next_counter() as u16
    }

    /// Builds a record from the frames that `fill` adds to those that every record needs.
    pub(crate) fn seal<T>(
        &mut self,
        out: &mut [u8],
        fill: impl FnOnce(&mut Writer<'_>) -> Result<T, NoRoom>,
    ) -> Result<(Transmit, T), NoRoom> {
        let slot = self.channel.next_counter() as usize % self.recent_tags.len();
        let (length, result) = self.channel.seal(out, |frames| {
            let boot = self.unconfirmed.as_ref().map(|_| Frame::Boot(self.boot));
            #[cfg(feature = "settings")]
            boot.and(self.settings).iter().try_for_each(|&it| Frame::Settings(it).emit(frames))?;
            boot.iter()
                .chain(&self.cookie.map(Frame::Cookie))
                .try_for_each(|frame| frame.emit(frames))?;
            fill(frames)
        })?;
        self.recent_tags[slot] = record::hint_for(&out[..length]);
        Ok((Transmit { gateway: self.gateway, length }, result))
    }

    /// Decrypts a record in place.
    pub(crate) fn open<'a>(&mut self, record: &'a mut [u8]) -> Result<Opened<'a>, Dropped> {
        self.channel.open(record).map_err(|error| match error {
            RecordError::Forged => Dropped::Forged,
            RecordError::Replayed => Dropped::Replayed,
        })
    }
}
