//! Exchanges that no record has confirmed. Anyone may have started them, so the table is bounded,
//! its entries expire, and none is ever found by the device that it claims to be.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use fyber_proto::hash::MacKey;
use fyber_proto::wire::packet::{DownlinkBody, Uplink};
use fyber_proto::{ConnectionId, HandshakeId, Instant, KeyId, MAX_DATAGRAM, Suite};

use super::confirm::Candidate;
use super::full::Full;
use super::keyring::StaticKey;
use super::output::Output;
use super::peer::{Cookies, Peer, Unproven};
use super::resume::Resume;
use super::session::SessionRef;
use super::{DropReason, Now, OwnKeyMap, Path};

const IDLE_MILLIS: u64 = 300_000;
/// How many confirmed exchanges are remembered, so that late packets do not start them again.
const FINISHED: usize = 16_384;

/// Numbers exchanges in the order that they began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Serial(u64);

/// How packets find their exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Full(HandshakeId, Suite, KeyId),
    /// A digest of the whole first message, so that a forgery cannot take its place.
    Resume([u8; 16]),
}

/// A handshake packet with a valid MAC.
pub(super) struct Arrival<'a> {
    pub(super) now: Now,
    pub(super) path: Path,
    pub(super) length: usize,
    /// Whether it has a valid cookie.
    pub(super) proven: bool,
    pub(super) packet: Uplink<'a>,
    pub(super) key: Arc<StaticKey>,
}

impl Arrival<'_> {
    /// Answers without keeping state. No such answer is much longer than the shortest packet.
    pub(super) fn answer(&self, out: &mut Output, body: DownlinkBody<'_>) {
        let mut buffer = [0; MAX_DATAGRAM];
        if let Ok(length) = body.emit(self.packet.id, &self.key.filter, &mut buffer) {
            out.send(self.path, &buffer[..length]);
        }
    }
}

/// The other end of a Full or a Resume.
pub(super) struct Caller {
    pub(super) peer: Peer,
    pub(super) id: HandshakeId,
    pub(super) suite: Suite,
    pub(super) key_id: KeyId,
    pub(super) key: Arc<StaticKey>,
    /// Whether all its packets came from one address, so that a first record from there proves it.
    pub(super) has_one_address: bool,
}

impl Caller {
    pub(super) fn new(arrival: &Arrival<'_>) -> Self {
        let Uplink { id, suite, key_id, .. } = arrival.packet;
        let key = arrival.key.clone();
        Self { peer: Peer::new(arrival.path), id, suite, key_id, key, has_one_address: true }
    }

    pub(super) fn hear(&mut self, arrival: &Arrival<'_>) {
        self.has_one_address &= !self.peer.follow(arrival.path);
        self.peer.earn(arrival.length);
        if arrival.proven {
            self.peer.prove();
        }
    }

    pub(super) fn send(
        &mut self,
        out: &mut Output,
        body: DownlinkBody<'_>,
        reply_key: Option<&MacKey>,
    ) -> Result<(), Unproven> {
        let key = if body.needs_reply_key() { reply_key } else { Some(&self.key.filter) };
        let mut buffer = [0; MAX_DATAGRAM];
        match key.map(|key| body.emit(self.id, key, &mut buffer)) {
            Some(Ok(length)) => self.peer.send(out, &buffer[..length]),
            _ => Ok(()),
        }
    }

    pub(super) fn challenge(&mut self, now: Now, cookies: &Cookies, out: &mut Output) {
        let body = DownlinkBody::Cookie(cookies.issue(now, self.peer.path.remote));
        let mut buffer = [0; MAX_DATAGRAM];
        if let Ok(length) = body.emit(self.id, &self.key.filter, &mut buffer) {
            self.peer.send_cookie(out, &buffer[..length]);
        }
    }
}

pub(super) enum Exchange {
    Full(Caller, Full),
    Resume(Caller, Resume),
    Rekey { session: SessionRef, call: u8, path: Path },
}

pub(super) struct Pending {
    key: Option<Key>,
    pub(super) exchange: Exchange,
    /// The session on offer, once the gateway has agreed to one.
    pub(super) candidate: Option<Box<Candidate>>,
}

impl Pending {
    pub(super) fn new(key: Option<Key>, exchange: Exchange) -> Self {
        Self { key, exchange, candidate: None }
    }

    pub(super) fn path(&self) -> Path {
        match &self.exchange {
            Exchange::Full(caller, _) | Exchange::Resume(caller, _) => caller.peer.path,
            Exchange::Rekey { path, .. } => *path,
        }
    }

    /// Logs the end of an exchange that was never confirmed, unless it was refused and so is logged.
    pub(super) fn report_loss(&self, now: Now, out: &mut Output, reason: Option<DropReason>) {
        let reason = match (reason, &self.exchange) {
            (Some(reason), _) => reason,
            _ if self.candidate.is_some() => DropReason::Unconfirmed,
            (_, Exchange::Full(_, full)) if full.is_incomplete() => DropReason::Incomplete,
            _ => return,
        };
        let subject = self.candidate.as_ref().map(|candidate| candidate.terms.subject());
        out.dropped(now, reason, self.path().remote, subject);
    }
}

struct Slot {
    pending: Pending,
    source: IpAddr,
    expires: Instant,
    connection: Option<ConnectionId>,
}

#[derive(Default)]
pub(super) struct PendingTable {
    slots: OwnKeyMap<Serial, Box<Slot>>,
    by_key: HashMap<Key, Serial>,
    by_connection: OwnKeyMap<ConnectionId, Serial>,
    by_expiry: BTreeSet<(Instant, Serial)>,
    by_source: HashMap<IpAddr, BTreeSet<Serial>>,
    by_load: BTreeSet<(usize, IpAddr)>,
    finished: HashSet<Key>,
    finished_order: VecDeque<Key>,
    issued: u64,
}

impl PendingTable {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn count_from(&self, address: IpAddr) -> usize {
        self.by_source.get(&source_of(address)).map_or(0, BTreeSet::len)
    }

    pub(super) fn insert(&mut self, now: Instant, pending: Pending) -> Serial {
        self.issued += 1;
        let serial = Serial(self.issued);
        let source = source_of(pending.path().remote.ip());
        let expires = now.after_millis(IDLE_MILLIS);
        self.by_key.extend(pending.key.map(|key| (key, serial)));
        self.by_expiry.insert((expires, serial));
        self.change_load(source, |serials| serials.insert(serial));
        self.slots.insert(serial, Box::new(Slot { pending, source, expires, connection: None }));
        serial
    }

    /// The exchange that a packet belongs to, which that keeps alive.
    pub(super) fn find(&mut self, now: Instant, key: Key) -> Result<Option<Serial>, DropReason> {
        if self.finished.contains(&key) {
            return Err(DropReason::Late);
        }
        let serial = self.by_key.get(&key).copied();
        serial.inspect(|&serial| self.keep_alive(now, serial));
        Ok(serial)
    }

    pub(super) fn keep_alive(&mut self, now: Instant, serial: Serial) {
        let expires = now.after_millis(IDLE_MILLIS);
        if let Some(slot) = self.slots.get_mut(&serial).filter(|slot| slot.expires != expires) {
            self.by_expiry.remove(&(slot.expires, serial));
            slot.expires = expires;
            self.by_expiry.insert((slot.expires, serial));
        }
    }

    pub(super) fn find_connection(&self, connection: ConnectionId) -> Option<Serial> {
        self.by_connection.get(&connection).copied()
    }

    pub(super) fn get_mut(&mut self, serial: Serial) -> Option<&mut Pending> {
        self.slots.get_mut(&serial).map(|slot| &mut slot.pending)
    }

    /// Says whether `connection` was free.
    pub(super) fn reserve(&mut self, serial: Serial, connection: ConnectionId) -> bool {
        let Entry::Vacant(free) = self.by_connection.entry(connection) else { return false };
        if let Some(slot) = self.slots.get_mut(&serial) {
            slot.connection = Some(connection);
            free.insert(serial);
        }
        true
    }

    pub(super) fn remove(&mut self, serial: Serial) -> Option<Pending> {
        let slot = self.slots.remove(&serial)?;
        slot.pending.key.and_then(|key| self.by_key.remove(&key));
        slot.connection.and_then(|connection| self.by_connection.remove(&connection));
        self.by_expiry.remove(&(slot.expires, serial));
        self.change_load(slot.source, |serials| serials.remove(&serial));
        Some(slot.pending)
    }

    /// Removes an exchange that has got its first record.
    pub(super) fn finish(&mut self, serial: Serial) -> Option<Pending> {
        let pending = self.remove(serial)?;
        if self.finished_order.len() == FINISHED {
            self.finished_order.pop_front().map(|oldest| self.finished.remove(&oldest));
        }
        self.finished.extend(pending.key);
        self.finished_order.extend(pending.key);
        Some(pending)
    }

    pub(super) fn next_expiry(&self) -> Option<Instant> {
        self.by_expiry.first().map(|&(expires, _)| expires)
    }

    pub(super) fn pop_expired(&mut self, now: Instant) -> Option<Pending> {
        let &(_, serial) = self.by_expiry.first().filter(|(expires, _)| *expires <= now)?;
        self.remove(serial)
    }

    /// Removes the oldest exchange of the source that has the most.
    pub(super) fn evict(&mut self) -> Option<Pending> {
        let (_, source) = self.by_load.last()?;
        let &oldest = self.by_source.get(source)?.first()?;
        self.remove(oldest)
    }

    fn change_load(&mut self, source: IpAddr, change: impl FnOnce(&mut BTreeSet<Serial>) -> bool) {
        let serials = self.by_source.entry(source).or_default();
        self.by_load.remove(&(serials.len(), source));
        change(serials);
        if serials.is_empty() {
            self.by_source.remove(&source);
        } else {
            self.by_load.insert((serials.len(), source));
        }
    }
}

/// One IPv6 subscriber has a whole /64.
fn source_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}
