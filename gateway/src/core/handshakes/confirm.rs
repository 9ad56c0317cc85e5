//! The node's first record: the only thing that turns an exchange into a session.

use fyber_proto::handshake::Established;
use fyber_proto::wire::frame::{Frame, Status};
use fyber_proto::wire::piece::LinkLimits;

use crate::core::clock::Now;
use crate::core::context::Context;
use crate::core::datagram::Path;
use crate::core::drops::DropReason;
use crate::core::ids::{Serial, SessionIndex};
use crate::core::job::{Confirmation, Device, FullProof, Ticket};
use crate::core::peer::Peer;
use crate::core::record::{open_record, seal_frame};
use crate::core::terms::Terms;
use crate::core::throttle::Cost;

/// Bytes of records that wait for their session: the longest call, in the smallest datagrams.
const MOST_HELD: usize = 12 * 1024;

#[derive(Clone, Copy, Debug)]
pub(super) enum Made {
    Full { proof: FullProof, maintenance: bool },
    Resume,
    Rekey,
}

/// A session that the gateway has offered.
pub(super) struct Candidate {
    pub(super) terms: Terms,
    made: Made,
    limits: LinkLimits,
    offered_millis: i64,
    /// Absent while the reply is being computed.
    pub(super) established: Option<Established>,
    /// The records that have come while the store confirms.
    held: Vec<HeldRecord>,
}

/// An authentic record that waits for its session.
pub(in crate::core) struct HeldRecord {
    pub(in crate::core) arrived: Now,
    pub(in crate::core) path: Path,
    pub(in crate::core) length: usize,
    pub(in crate::core) echo: u16,
    pub(in crate::core) is_newest: bool,
    pub(in crate::core) payload: Vec<u8>,
}

/// All that a session is made from.
pub(in crate::core) struct Confirmed {
    pub(in crate::core) serial: Serial,
    pub(in crate::core) established: Established,
    pub(in crate::core) terms: Terms,
    pub(in crate::core) peer: Peer,
    pub(in crate::core) limits: LinkLimits,
}

/// Where the reply to an exchange went, which may prove the address of its first record.
#[derive(Clone, Copy)]
pub(super) struct Recipient {
    pub(super) peer: Peer,
    /// True if no other address was sent the reply.
    pub(super) is_the_only_one: bool,
}

/// The device, its keys or its session have changed since the offer.
pub(super) struct Superseded;

impl Candidate {
    pub(super) fn new(terms: Terms, made: Made, limits: LinkLimits, now: Now) -> Box<Self> {
        let offered_millis = now.unix_millis;
        Box::new(Self { terms, made, limits, offered_millis, established: None, held: Vec::new() })
    }

    /// Holds an authentic record, and for the first asks the store to confirm the exchange. Says
    /// whether the record was authentic.
    pub(super) fn handle_record(
        &mut self,
        cx: &mut Context,
        sessions: &SessionIndex,
        serial: Serial,
        path: Path,
        record: &mut [u8],
    ) -> Result<bool, Superseded> {
        let length = record.len();
        let Some(established) = &mut self.established else {
            cx.out.dropped(cx.now, DropReason::BadRecord, path.remote, None);
            return Ok(false);
        };
        let Some(opened) = open_record(cx, path, &mut established.channel, &self.terms, record)
        else {
            return Ok(false);
        };
        let (echo, payload) = (opened.echo, opened.payload.to_vec());
        let is_newest = opened.is_newest || self.held.is_empty();
        let record = HeldRecord { arrived: cx.now, path, length, echo, is_newest, payload };
        if self.held.is_empty() {
            // SECURITY: A first record that was held back does not replace a later session's ticket.
            let is_latest = !sessions.has_newer(self.terms.device, serial);
            // SECURITY: Nor does it count once its key is retired or its class has changed.
            let is_allowed = self.terms.suit_policy(&cx.policy);
            if !(is_latest && is_allowed) {
                self.log(cx, DropReason::Superseded, path);
                return Err(Superseded);
            }
            let ticket = established.ticket.clone();
            // Only now is it known to be the device, so nobody else can use up its rate.
            let cost = if let Made::Full { .. } = self.made { Cost::KemWork } else { Cost::Job };
            let (device, query) = (self.terms.device, Box::new(self.confirmation(ticket, &record)));
            let asked = cx.charge(device, cost).and_then(|()| cx.ask_for(device, query, serial));
            if let Err(reason) = asked {
                self.refuse_as_busy(cx, reason, path);
                return Ok(true);
            }
        }
        if self.held.iter().map(|held| held.length).sum::<usize>() + length <= MOST_HELD {
            self.held.push(record);
        }
        Ok(true)
    }

    fn confirmation(
        &self,
        ticket: fyber_proto::handshake::Ticket,
        first: &HeldRecord,
    ) -> Confirmation {
        let terms = &self.terms;
        // SECURITY: Maintenance may run in a suite outside the class, so it yields no ticket.
        // [deleted: !matches!(self.made, Made::Resume)]
        let yields_ticket =
            matches!(self.made, Made::Full { maintenance: false, .. } | Made::Rekey);
        let boot = Frame::parse_all(&first.payload).find_map(|frame| match frame {
            Ok(Frame::Boot(boot)) => Some((boot.count, u16::from_le_bytes(boot.draw))),
            _ => None,
        });
        let summary = Frame::parse_all(&first.payload).find_map(|frame| match frame {
            Ok(Frame::Settings(summary)) => Some(summary),
            _ => None,
        });
        let summary = terms.takes_settings().then(|| summary.unwrap_or_default());
        Confirmation {
            device: terms.device,
            address: first.path.remote,
            epoch: terms.epoch,
            ticket_seen: terms.ticket,
            new_ticket: yields_ticket.then(|| Ticket {
                id: ticket.id,
                secret: ticket.secret,
                suite: terms.suite,
                allowed: terms.class.suites.clone(),
                full_millis: terms.full_millis,
                issued_millis: self.offered_millis,
            }),
            full: if let Made::Full { proof, .. } = self.made { Some(proof) } else { None },
            boot,
            can_update: (!terms.is_for_maintenance).then(|| terms.may_update()),
            settings: (!terms.is_for_maintenance).then_some(summary),
        }
    }

    /// The store could not confirm. The node is told to come back, and its next record tries again.
    pub(super) fn defer(&mut self, cx: &mut Context) {
        let held = std::mem::take(&mut self.held);
        if let Some(newest) = held.iter().rfind(|record| record.is_newest) {
            self.refuse_as_busy(cx, DropReason::StoreFailed, newest.path);
        }
    }

    fn refuse_as_busy(&mut self, cx: &mut Context, reason: DropReason, path: Path) {
        self.log(cx, reason, path);
        if let Some(Established { channel, .. }) = &mut self.established {
            seal_frame(channel, &Frame::Notice(Status::BUSY), |record| cx.out.send(path, record));
        }
    }

    /// Takes in the store's confirmation: the `device` as it now is, unless the store refused.
    pub(super) fn confirm(
        mut self,
        cx: &mut Context,
        sessions: &SessionIndex,
        serial: Serial,
        device: Option<&Device>,
        recipient: Option<Recipient>,
    ) -> Option<(Confirmed, Vec<HeldRecord>)> {
        let held = std::mem::take(&mut self.held);
        let first = held.first()?;
        if !device.is_some_and(|device| self.still_holds(cx, sessions, serial, device)) {
            self.log(cx, DropReason::Superseded, first.path);
            return None;
        }
        self.count(cx, first.path);
        let mut peer = Peer::new(first.path);
        if recipient.is_some_and(|recipient| recipient.proves(first.path)) {
            peer.prove();
        }
        let Self { mut terms, limits, established, .. } = self;
        terms.confirmed_at = first.arrived.monotonic;
        terms.follow_intervals(cx.now, &cx.policy);
        let established = established?;
        Some((Confirmed { serial, established, terms, peer, limits }, held))
    }

    /// Much may have changed while the store was at work.
    fn still_holds(
        &mut self,
        cx: &Context,
        sessions: &SessionIndex,
        serial: Serial,
        device: &Device,
    ) -> bool {
        let terms = &mut self.terms;
        // This very confirmation may have changed both.
        terms.epoch = device.epoch;
        terms.ticket = device.ticket.as_ref().map(|ticket| ticket.id);
        // SECURITY: A confirmed exchange does not replace a later session.
        let is_latest = !sessions.has_newer(terms.device, serial);
        // SECURITY: A confirmed exchange is held to the configuration as it now is.
        let is_allowed = terms.suit_policy(&cx.policy);
        // SECURITY: A confirmed exchange is held to the device's row as it now is.
        let is_unchanged = terms.suit_device(device);
        is_latest && is_allowed && is_unchanged
    }

    fn log(&self, cx: &mut Context, reason: DropReason, path: Path) {
        cx.refused(reason, path.remote, self.terms.subject());
    }

    fn count(&self, cx: &mut Context, path: Path) {
        let (device, suite, from) = (&*self.terms.name, self.terms.suite.name(), path.remote);
        match self.made {
            Made::Full { maintenance, .. } => {
                cx.out.counters.fulls += 1;
                let purpose = if maintenance { " for key updates" } else { "" };
                tracing::info!(device, suite, %from, "connected{purpose}");
            }
            Made::Resume => {
                cx.out.counters.resumes += 1;
                tracing::debug!(device, suite, %from, "resumed");
            }
            Made::Rekey => {
                cx.out.counters.rekeys += 1;
                tracing::debug!(device, suite, %from, "rekeyed");
            }
        }
    }
}

impl Recipient {
    /// Whether only the holder of this address can have made a first record.
    fn proves(self, path: Path) -> bool {
        // SECURITY: A first record proves only the address that the reply went to.
        let got_the_reply = self.peer.path.remote == path.remote;
        // SECURITY: It proves nothing if the reply also went elsewhere, where a forger could read it.
        let nobody_else_did = self.is_the_only_one;
        got_the_reply && (self.peer.is_proven() || nobody_else_did)
    }
}
