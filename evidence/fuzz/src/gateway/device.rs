//! What a device holds, and what it makes of the gateway's answers.

use std::collections::BTreeMap;

use fyber_fuzz::messages::{Inbox, SUITES};
use fyber_fuzz::reach;
use fyber_gateway::Credential;
use fyber_gateway::core::Keyring;
use fyber_proto::handshake::{Established, Ticket, full, rekey, resume};
use fyber_proto::hash::{KeyHash, MacKey};
use fyber_proto::kem::{Role, check_public_key};
use fyber_proto::record::{RecordError, connection_of};
use fyber_proto::setting::Setting;
use fyber_proto::wire::Reader;
use fyber_proto::wire::call::Response;
use fyber_proto::wire::frame::{Ack, Frame};
use fyber_proto::wire::packet::{Downlink, DownlinkBody};
use fyber_proto::wire::piece::Answer;
use fyber_proto::{CommandId, Cookie, DeviceId, HandshakeId, KeyId, Secret, Suite};

use crate::host::Host;

pub struct Device {
    pub name: &'static str,
    pub id: DeviceId,
    pub seed: Secret,
    pub gateway_keys: BTreeMap<Suite, (KeyId, Vec<u8>)>,
    pub tickets: Vec<(Suite, Ticket)>,
    pub handshake: Option<Handshake>,
    /// Oldest first. The device goes on using those that the gateway has ended.
    pub sessions: Vec<Session>,
    pub cookie: Option<Cookie>,
    pub command: CommandId,
    /// Readings acknowledged in the sessions' own streams.
    pub acknowledged: u64,
    pub revocation: Option<Revocation>,
}

pub enum Revocation {
    Ordered,
    /// The core knows, and the store holds this many of the device's readings.
    InForce(usize),
}

pub struct Handshake {
    pub id: HandshakeId,
    pub suite: Suite,
    pub key_id: KeyId,
    pub filter_key: MacKey,
    pub message: Vec<u8>,
    pub initiator: Initiator,
    pub reply: Inbox,
    pub is_over: bool,
}

#[allow(clippy::large_enum_variant, reason = "there are only a few")]
pub enum Initiator {
    Full { initiator: full::Initiator, maintenance: bool },
    Resume(resume::Initiator),
}

pub struct Session {
    pub keys: Established,
    pub suite: Suite,
    maintenance: bool,
    /// The number that the gateway last said it expects.
    pub next: u64,
    pub call: Call,
    /// Once set, the gateway may have put a request together that is not the [`call`](Self::call)'s.
    pub has_mixed_calls: bool,
}

impl Session {
    pub fn start(&mut self, call: Call) {
        self.has_mixed_calls |= call.id <= self.call.id;
        self.call = call;
    }
}

#[derive(Default)]
pub struct Call {
    pub id: u8,
    pub message: Vec<u8>,
    pub rekey: Option<rekey::Initiator>,
    pub response: Inbox,
}

impl Device {
    pub fn new(name: &'static str, credential: &Credential) -> Self {
        let keys = credential.gateway_keys();
        Self {
            name,
            id: credential.device_id(),
            seed: credential.seed(),
            gateway_keys: keys.map(|key| (key.suite, (key.id, key.public_key.into()))).collect(),
            tickets: Vec::new(),
            handshake: None,
            sessions: Vec::new(),
            cookie: None,
            command: CommandId([0; 8]),
            acknowledged: 0,
            revocation: None,
        }
    }

    /// Takes the key of the first suite from the gateway's own keyring.
    pub fn adopt_current_keys(&mut self, keyring: &Keyring) {
        let key = keyring.public_key(SUITES[0]).unwrap();
        self.gateway_keys.insert(key.suite, (key.id, key.public_key.into()));
    }

    pub fn filter_key(&self, suite: Suite) -> Option<(KeyId, MacKey)> {
        self.gateway_keys.get(&suite).map(|(id, key)| (*id, KeyHash::of(key).filter_key()))
    }

    pub fn key_seed(&self, suite: Suite, generation: u8) -> Secret {
        let mut seed = *self.seed.expose();
        seed[0] ^= generation;
        Role::Node.key_seed(&Secret::new(&seed), suite)
    }

    pub fn check_revocation(&mut self, host: &Host) {
        let Some(revocation) = &self.revocation else { return };
        let stored = host.readings(Some(self.name)).len();
        if let Revocation::InForce(before) = *revocation {
            assert_eq!(stored, before, "a revoked device has stored a reading");
            reach("a revocation");
        }
        self.revocation = Some(Revocation::InForce(stored));
    }

    pub fn hear(&mut self, datagram: &[u8], host: &mut Host) {
        match connection_of(datagram) {
            Some(connection) => {
                for index in 0..self.sessions.len() {
                    if self.sessions[index].keys.channel.id() == connection {
                        self.hear_record(index, &mut datagram.to_vec(), host);
                    }
                }
            }
            None => self.hear_packet(datagram),
        }
    }

    fn hear_packet(&mut self, datagram: &[u8]) {
        let packet = Downlink::parse(datagram).expect("the gateway sends a malformed packet");
        let Some(handshake) = self.handshake.as_mut().filter(|it| !it.is_over) else { return };
        let suite = handshake.suite;
        match (packet, &handshake.initiator) {
            (Downlink::Resumed(reply), Initiator::Resume(initiator)) => {
                if let Ok((keys, _)) = initiator.finish(&mut reply.to_vec()) {
                    handshake.is_over = true;
                    self.begin_session(keys, suite, false);
                }
            }
            (Downlink::Handshake(id, body), initiator) if id == handshake.id => {
                match (body, initiator) {
                    (DownlinkBody::Cookie(cookie), _) => {
                        reach("a cookie");
                        self.cookie = Some(cookie);
                    }
                    (DownlinkBody::Verdict(_), _) => {
                        reach("a verdict");
                        handshake.is_over = true;
                    }
                    (
                        DownlinkBody::Full(Answer::Piece(piece)),
                        &Initiator::Full { ref initiator, maintenance },
                    ) => {
                        let Some(mut reply) = handshake.reply.accept(&piece) else { return };
                        handshake.is_over = true;
                        if let Ok((keys, _)) = initiator.finish(&mut reply) {
                            self.tickets.push((suite, keys.ticket.clone()));
                            self.begin_session(keys, suite, maintenance);
                        }
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn begin_session(&mut self, keys: Established, suite: Suite, maintenance: bool) {
        self.sessions.push(Session {
            keys,
            suite,
            maintenance,
            next: 0,
            call: Call::default(),
            has_mixed_calls: false,
        });
    }

    fn hear_record(&mut self, index: usize, record: &mut [u8], host: &Host) {
        let opened = match self.sessions[index].keys.channel.open(record) {
            Ok(opened) => opened,
            Err(RecordError::Replayed) => panic!("the gateway has used a nonce twice"),
            // A Rekey that the device has garbled leaves it with other keys.
            Err(RecordError::Forged) => return,
        };
        for frame in Frame::parse_all(opened.payload) {
            let call = &mut self.sessions[index].call;
            match frame.expect("the gateway sends a malformed frame") {
                Frame::Ack(ack) => self.hear_ack(index, ack, host),
                Frame::Cookie(cookie) => self.cookie = Some(cookie),
                Frame::Answer { call: id, answer: Answer::Piece(piece) } if id == call.id => {
                    if let Some(response) = call.response.accept(&piece) {
                        self.hear_response(index, &response, host);
                    }
                }
                Frame::Answer { .. } | Frame::Notice(_) => {}
                frame => panic!("the gateway sends a node's frame: {frame:?}"),
            }
        }
    }

    fn hear_ack(&mut self, index: usize, ack: Ack, host: &Host) {
        let session = &mut self.sessions[index];
        assert!(!session.maintenance, "a maintenance session has stored readings");
        let stream = (!ack.is_for_earlier_stream()).then_some(session.keys.stream);
        host.check_ack(self.name, stream, ack.next());
        if stream.is_some() {
            self.acknowledged += ack.next().saturating_sub(session.next);
            session.next = ack.next();
        }
    }

    fn hear_response(&mut self, index: usize, response: &[u8], host: &Host) {
        let session = &mut self.sessions[index];
        let (suite, maintenance) = (session.suite, session.maintenance);
        let may_update = |other| maintenance && (other != Suite::RESERVE || other == suite);
        let mut tail = Reader(response);
        match tail.get().expect("the gateway sends a malformed response") {
            Response::Ack(ack) => {
                reach("readings in a call");
                self.hear_ack(index, ack, host);
            }
            Response::Command { id, .. } => {
                assert!(!maintenance, "a command in a maintenance session");
                reach("a command");
                self.command = id;
            }
            Response::Rekeyed => {
                assert!(!maintenance, "a maintenance session is renewed");
                if let Some(Ok((keys, _))) = session.call.rekey.take().map(|it| it.finish(tail.0)) {
                    self.tickets.push((suite, keys.ticket.clone()));
                    self.begin_session(keys, suite, false);
                }
            }
            Response::GatewayKey { suite, id } => {
                assert!(may_update(suite), "a gateway key in the wrong session");
                reach("a new gateway key");
                if check_public_key(suite, tail.0).is_ok() {
                    self.gateway_keys.insert(suite, (id, tail.0.into()));
                }
            }
            Response::SendKey { suite, .. } => {
                assert!(may_update(suite), "a node key is asked for in the wrong session");
            }
            response @ (Response::Offer { .. }
            | Response::Data
            | Response::Later { .. }
            | Response::Install) => {
                assert!(!maintenance, "an update in a maintenance session");
                let request = (!session.has_mixed_calls).then_some(&session.call.message[..]);
                crate::updates::check(&host.gateway, request, response, tail.0);
            }
            Response::Set => {
                assert!(!maintenance, "a setting in a maintenance session");
                assert!(Setting::parse(tail.0).is_some(), "a malformed setting");
                reach("a setting");
            }
            Response::Remove { .. } | Response::Explain { .. } => reach("a word on a held setting"),
            Response::Refused | Response::Done | Response::Maintain(_) => {}
        }
    }
}
