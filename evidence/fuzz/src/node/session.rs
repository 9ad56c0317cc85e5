//! The gateway's side of a session: what it checks of each record, and its honest answers.

use fyber_fuzz::messages::{emitted, encoded, written};
use fyber_fuzz::{Input, reach};
use fyber_proto::handshake::{Established, rekey};
use fyber_proto::kem::check_public_key;
use fyber_proto::record::{RecordError, hint_for};
use fyber_proto::wire::Reader;
use fyber_proto::wire::batch::Layout;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::{Ack, Frame, Status};
use fyber_proto::wire::packet::Downlink;
use fyber_proto::wire::piece::{Ask, LinkLimits};
use fyber_proto::{ConnectionId, Suite};

use crate::gateway::Gateway;
use crate::ledger::Promises;
use crate::transfer::Transfer;

pub struct Session {
    pub keys: Established,
    pub suite: Suite,
    pub maintenance: bool,
    limits: LinkLimits,
    pub is_forgotten: bool,
    pub promises: Promises,
    /// Each with the tag of its record.
    acks: Vec<(Option<[u8; 8]>, Ack)>,
    /// The honest answer to the last batch.
    pub last_ack: Ack,
    pub call: Option<(u8, Transfer)>,
}

impl Session {
    pub fn seal(&mut self, frames: &[u8]) -> Vec<u8> {
        let record = emitted(|out| Ok(self.keys.channel.seal(out, |out| out.bytes(frames))?.0));
        for frame in Frame::parse_all(frames) {
            if let Ok(Frame::Ack(ack)) = frame {
                self.acks.push((hint_for(&record), ack));
            }
        }
        record
    }

    /// Those of the session's calls, which come in pieces, and those in `record` itself.
    pub fn promises_in(&self, record: &[u8]) -> Promises {
        let mut promises = self.promises;
        let acks = self.acks.iter().filter(|(tag, _)| *tag == hint_for(record));
        acks.for_each(|(_, ack)| promises.add(ack));
        promises
    }
}

impl Gateway {
    pub fn offer(
        &mut self,
        keys: Established,
        suite: Suite,
        limits: LinkLimits,
        maintenance: bool,
    ) {
        self.tickets.push(keys.ticket.clone());
        self.sessions.push(Session {
            promises: Promises { stream: keys.stream, next: [0; 2] },
            acks: Vec::new(),
            keys,
            suite,
            maintenance,
            limits,
            is_forgotten: false,
            last_ack: Ack::new(0, Status::default(), 0, false),
            call: None,
        });
    }

    pub fn receive_record(&mut self, connection: ConnectionId, record: &[u8], is_lost: bool) {
        self.last_tag = hint_for(record).unwrap();
        let opened = self.open(connection, record);
        assert!(opened.is_some() || self.ledger.is_garbled, "the node's record does not open");
        let is_known =
            opened.as_ref().is_some_and(|(index, ..)| !self.sessions[*index].is_forgotten);
        if !is_known && !is_lost {
            reach("a hint");
            self.in_flight.push_back([&[Downlink::HINT][..], &self.last_tag].concat());
        }
        let Some((index, echo, frames)) = opened else { return };
        let is_heard = is_known && !is_lost;
        for frame in Frame::parse_all(&frames) {
            match frame.expect("the node sends a malformed frame") {
                frame @ (Frame::Readings(_) | Frame::CompactReadings(_)) => {
                    let ack = self.acknowledge(index, echo, frame.batch().unwrap());
                    if is_heard {
                        self.in_flight
                            .push_back(self.sessions[index].seal(&encoded(Frame::Ack(ack))));
                    }
                }
                Frame::Ask { call, ask, .. } if is_heard => self.answer_call(index, call, &ask),
                Frame::Ask { .. } | Frame::Boot(_) | Frame::Cookie(_) | Frame::Settings(_) => {}
                frame => panic!("the node sends a gateway's frame: {frame:?}"),
            }
        }
    }

    /// The record's session, counter and frames.
    fn open(&mut self, connection: ConnectionId, record: &[u8]) -> Option<(usize, u16, Vec<u8>)> {
        let sessions = self.sessions.iter_mut().enumerate().rev();
        sessions.filter(|(_, it)| it.keys.channel.id() == connection).find_map(
            |(index, session)| match session.keys.channel.open(&mut record.to_vec()) {
                Ok(opened) => Some((index, opened.echo, opened.payload.to_vec())),
                Err(RecordError::Replayed) => panic!("the node has used a nonce twice"),
                Err(RecordError::Forged) => None,
            },
        )
    }

    fn acknowledge(&mut self, index: usize, echo: u16, (layout, batch): (Layout, &[u8])) -> Ack {
        let session = &mut self.sessions[index];
        assert!(!session.maintenance, "readings in a maintenance session");
        let (header, next) = self.ledger.note_batch(layout, batch, session.keys.stream);
        let status = Status::default().with(Status::COMMAND, !self.plan.responses.is_empty());
        let status = status.with(Status::UPDATE, self.rollout.is_some());
        let status = status.with(Status::SETTINGS, !self.plan.settings.is_empty());
        session.last_ack = Ack::new(echo, status, next, header.stream.is_some());
        session.last_ack
    }

    fn answer_call(&mut self, index: usize, id: u8, ask: &Ask<'_>) {
        let session = &mut self.sessions[index];
        let known = session.call.take().filter(|(known, _)| *known == id);
        let mut transfer = known.unwrap_or_default().1;
        let request = transfer.accept(ask, &mut session.limits);
        if let Some(request) = &request {
            transfer.reply = self.respond(index, request);
        }
        let session = &mut self.sessions[index];
        transfer.answer(ask, request.is_some(), session.limits, |answer| {
            self.in_flight.push_back(session.seal(&encoded(Frame::Answer { call: id, answer })));
        });
        session.call = Some((id, transfer));
    }

    fn respond(&mut self, index: usize, request: &[u8]) -> Vec<u8> {
        let mut tail = Reader(request);
        let request = tail.get().expect("the node sends a malformed request");
        let mut response = match request {
            Request::Readings => {
                reach("a reading in a call");
                let ack = self.acknowledge(index, 0, (Layout::Plain, tail.0));
                written(|out| out.put(&Response::Ack(ack)))
            }
            Request::Rekey => self.rekey(index, tail.0),
            Request::NodeKey { suite, generation } => {
                let session = &self.sessions[index];
                assert!(session.may_update(suite), "the node sends a key in the wrong session");
                check_public_key(suite, tail.0).expect("the node sends a malformed key");
                reach("a new node key");
                self.node_keys.insert((suite, generation), tail.0.into());
                written(|out| out.put(&Response::Done))
            }
            Request::Update { .. } | Request::Fetch { .. } => self.serve_update(index, request),
            Request::Settings { held } => self.serve_settings(held, tail),
            Request::Poll { .. } | Request::Describe { .. } | Request::Reset { .. } => {
                written(|out| out.put(&Response::Done))
            }
        };
        // The first choice says whether the plan waits for a poll.
        let is_due = |choices: &mut Vec<u8>| {
            matches!(request, Request::Poll { .. }) || Input(choices).flag()
        };
        if let Some(choices) = self.plan.responses.pop_front_if(is_due) {
            self.alter_response(index, &mut response, &mut Input(choices.get(1..).unwrap_or(&[])));
        }
        if let Ok(Response::Ack(ack)) = Reader(&response).get() {
            self.sessions[index].promises.add(&ack);
        }
        response
    }

    fn rekey(&mut self, index: usize, request: &[u8]) -> Vec<u8> {
        let Session { suite, limits, maintenance, ref keys, .. } = self.sessions[index];
        assert!(!maintenance, "the node renews a maintenance session");
        let (secret, randomness) = (keys.rekey_secret.clone(), self.draws.secret());
        let welcome = self.welcome();
        written(|out| {
            out.put(&Response::Rekeyed)?;
            let keys = rekey::reply(suite, &secret, request, &randomness, &welcome, out);
            keys.map(|keys| self.offer(keys, suite, limits, false))
        })
    }
}
