//! The node's first record: the only thing that turns an exchange into a session.

use fyber_proto::handshake::Established;
use fyber_proto::record::Opened;
use fyber_proto::wire::frame::{Frame, Status};
use fyber_proto::wire::piece::LinkLimits;

use super::job::{Answer, Confirmation, FullProof, Query, Ticket};
use super::peer::Peer;
use super::pending::{Exchange, Pending, Serial};
use super::session::{Session, open_record, seal_frame};
use super::terms::Terms;
use super::{Core, DropReason, Now, Path, Token};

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
    /// The latest record, while the store confirms. A node has one in flight at this stage.
    held: Option<Held>,
}

struct Held {
    now: Now,
    path: Path,
    length: usize,
    echo: u16,
    payload: Vec<u8>,
}

impl Candidate {
    pub(super) fn new(terms: Terms, made: Made, limits: LinkLimits, now: Now) -> Self {
        Self { terms, made, limits, offered_millis: now.unix_millis, established: None, held: None }
    }

    fn confirmation(&self, established: &Established, first: &Held) -> Confirmation {
        let terms = &self.terms;
        let yields_ticket =
            matches!(self.made, Made::Full { maintenance: false, .. } | Made::Rekey);
        let boot = Frame::parse_all(&first.payload).find_map(|frame| match frame {
            Ok(Frame::Boot(boot)) => Some((boot.count, u16::from_le_bytes(boot.draw))),
            _ => None,
        });
        Confirmation {
            device: terms.device,
            address: first.path.remote,
            epoch: terms.epoch,
            ticket_seen: terms.ticket,
            new_ticket: yields_ticket.then(|| Ticket {
                id: established.ticket.id,
                secret: established.ticket.secret.clone(),
                suite: terms.suite,
                allowed: terms.class.suites.clone(),
                full_millis: terms.full_millis,
                issued_millis: self.offered_millis,
            }),
            full: if let Made::Full { proof, .. } = self.made { Some(proof) } else { None },
            boot,
        }
    }
}

impl Core {
    pub(super) fn offer(&mut self, serial: Serial, candidate: Candidate) {
        if let Some(pending) = self.pending.get_mut(serial) {
            pending.candidate = Some(Box::new(candidate));
        }
    }

    pub(super) fn handle_first_record(
        &mut self,
        now: Now,
        path: Path,
        serial: Serial,
        record: &mut [u8],
    ) -> Result<(), DropReason> {
        let length = record.len();
        let candidate = self.pending.get_mut(serial).and_then(|pending| pending.candidate.as_mut());
        let candidate = candidate.ok_or(DropReason::BadRecord)?;
        let established = candidate.established.as_mut().ok_or(DropReason::BadRecord)?;
        let Some(opened) = open_record(
            now,
            path,
            &mut established.channel,
            &candidate.terms,
            record,
            &mut self.out,
        ) else {
            return Ok(());
        };
        let first = Held { now, path, length, echo: opened.echo, payload: opened.payload.to_vec() };
        if candidate.held.is_none() {
            if self.sessions.has_newer(candidate.terms.device, serial)
                || !candidate.terms.fit(&self.policy)
            {
                self.out.dropped(
                    now,
                    DropReason::Superseded,
                    path.remote,
                    Some(candidate.terms.subject()),
                );
                self.pending.finish(serial);
                return Ok(());
            }
            let Some(established) = &candidate.established else { return Ok(()) };
            let confirmation = Box::new(candidate.confirmation(established, &first));
            self.out.ask(now, Token::Confirm(serial), Query::Confirm(confirmation));
        }
        if opened.is_newest || candidate.held.is_none() {
            candidate.held = Some(first);
        }
        self.pending.keep_alive(now.monotonic, serial);
        Ok(())
    }

    pub(super) fn confirmed(&mut self, now: Now, serial: Serial, answer: Answer) {
        if matches!(answer, Answer::Failed) {
            return self.defer_confirmation(now, serial);
        }
        let Some(Pending { exchange, candidate: Some(candidate), .. }) =
            self.pending.finish(serial)
        else {
            return;
        };
        let Candidate {
            mut terms,
            made,
            limits,
            established: Some(established),
            held: Some(first),
            ..
        } = *candidate
        else {
            return;
        };
        let device = match answer {
            Answer::Device { device, .. } => {
                // This very confirmation may have changed both.
                (terms.epoch, terms.ticket) =
                    (device.epoch, device.ticket.as_ref().map(|ticket| ticket.id));
                Some(device)
            }
            _ => None,
        };
        let still_holds = terms.fit(&self.policy) && !self.sessions.has_newer(terms.device, serial);
        let Some(device) = device.filter(|device| still_holds && terms.describe(device)) else {
            return self.out.dropped(
                now,
                DropReason::Superseded,
                first.path.remote,
                Some(terms.subject()),
            );
        };

        terms.confirmed_at = first.now.monotonic;
        let mut peer = Peer::new(first.path);
        if self.is_proven_by(&exchange, first.path) {
            peer.prove();
        }
        self.count_connection(&terms, made, first.path);
        let maintenance = matches!(made, Made::Full { maintenance: true, .. });
        let session = Session::new(serial, established, terms, peer, limits, maintenance);
        let session = self.sessions.insert(session);
        self.sessions.refresh(&self.policy, &device);
        let opened = Opened { payload: &first.payload, echo: first.echo, is_newest: true };
        self.handle_frames(first.now, first.path, session, first.length, opened);
    }

    /// The exchange stays open for the node's next record.
    fn defer_confirmation(&mut self, now: Now, serial: Serial) {
        let candidate =
            self.pending.get_mut(serial).and_then(|pending| pending.candidate.as_deref_mut());
        let Some(Candidate { terms, established: Some(established), held, .. }) = candidate else {
            return;
        };
        let Some(first) = held.take() else { return };
        self.out.dropped(now, DropReason::StoreFailed, first.path.remote, Some(terms.subject()));
        seal_frame(&mut established.channel, &Frame::Notice(Status::BUSY), |record| {
            self.out.send(first.path, record);
        });
    }

    /// Whether only the holder of this address can have made a first record.
    fn is_proven_by(&mut self, exchange: &Exchange, path: Path) -> bool {
        let (peer, got_the_only_reply) = match exchange {
            Exchange::Full(caller, _) | Exchange::Resume(caller, _) => {
                (caller.peer, caller.has_one_address)
            }
            Exchange::Rekey { session, .. } => match self.sessions.get_mut(*session) {
                Some(session) => (session.peer, false),
                None => return false,
            },
        };
        peer.path.remote == path.remote && (peer.is_proven() || got_the_only_reply)
    }

    fn count_connection(&mut self, terms: &Terms, made: Made, path: Path) {
        let (device, suite, from) = (&*terms.name, terms.suite.name(), path.remote);
        match made {
            Made::Full { maintenance, .. } => {
                self.out.counters.fulls += 1;
                let purpose = if maintenance { " for key updates" } else { "" };
                tracing::info!(device, suite, %from, "connected{purpose}");
            }
            Made::Resume => {
                self.out.counters.resumes += 1;
                tracing::debug!(device, suite, %from, "resumed");
            }
            Made::Rekey => {
                self.out.counters.rekeys += 1;
                tracing::debug!(device, suite, %from, "rekeyed");
            }
        }
    }
}
