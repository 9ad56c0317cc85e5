//! The real gateway, one step at a time, and an enrolled device that sends what a test says.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fyber_gateway::core::{Core, DropReason, Keyring, Now, Path, Policy, Report, Transmit};
use fyber_gateway::{Config, Credential, Gateway, NewDevice, Timestamp, testing};
use fyber_proto::handshake::{Established, Features, Hello, Ticket, Welcome, full, rekey, resume};
use fyber_proto::hash::KeyHash;
use fyber_proto::kem::Role;
use fyber_proto::record::connection_of;
use fyber_proto::wire::call::{Request, Response};
use fyber_proto::wire::frame::{Frame, Status};
use fyber_proto::wire::packet::{Downlink, DownlinkBody, Uplink, UplinkBody, Verdict};
use fyber_proto::wire::piece::{Answer, Ask};
use fyber_proto::wire::{Reader, Writer};
use fyber_proto::{Cookie, HandshakeId, Instant, MAX_COMMAND, Suite, SuiteSet};

use super::{LIMITS, SUITE, datagram, pieces, secret, written};
use crate::harness::EPOCH;

pub(super) const NAME: &str = "device";
pub(super) const POLL: Request<'_> = Request::Poll { commands: true, keys: false, report: None };
/// Reading 0 of the session's stream: "x" is true, at an unknown time.
pub(super) const READING: Frame<'_> = Frame::Readings(b"\x01\x00\x00\x40\x01x\x00\x02\x03\x01");

pub(super) fn address(host: u8, port: u16) -> SocketAddr {
    ([192, 0, 2, host], port).into()
}

/// What the gateway made of a record.
#[derive(Debug, PartialEq)]
pub(super) enum Heard {
    Nothing,
    Hint,
    Ack,
    Notice(Status),
    Cookie(Cookie),
    Response(Vec<u8>),
}

impl From<Response<'_>> for Heard {
    fn from(response: Response<'_>) -> Self {
        Self::Response(written(|out| out.put(&response)))
    }
}

/// The device's end of a session, which the gateway may not have confirmed.
#[derive(Debug)]
pub(super) struct Session {
    pub(super) keys: Established,
    pub(super) welcome: Welcome,
    calls: u8,
}

impl Session {
    fn new((keys, welcome): (Established, Welcome)) -> Self {
        Self { keys, welcome, calls: 0 }
    }

    pub(super) fn seal(&mut self, frames: &[Frame<'_>]) -> Vec<u8> {
        let fill = |out: &mut Writer<'_>| frames.iter().try_for_each(|frame| frame.emit(out));
        datagram(|buffer| Ok(self.keys.channel.seal(buffer, fill)?.0))
    }

    /// The records of a new call.
    pub(super) fn ask(&mut self, request: Request<'_>, tail: &[u8]) -> Vec<Vec<u8>> {
        self.calls += 1;
        let message = written(|out| out.put(&request).and(out.bytes(tail)));
        let (call, held) = (self.calls, 0);
        let record = |piece| self.seal(&[Frame::Ask { call, held, ask: Ask::Piece(piece) }]);
        pieces(&message).map(record).collect()
    }

    pub(super) fn hear(&mut self, transmits: Vec<Transmit>) -> Heard {
        let mut heard = Heard::Nothing;
        for Transmit { mut datagram, .. } in transmits {
            if connection_of(&datagram).is_none() {
                assert_eq!(datagram[0], Downlink::HINT);
                return Heard::Hint;
            }
            let payload = self.keys.channel.open(&mut datagram).unwrap().payload;
            heard = match (Frame::parse_all(payload).next().unwrap().unwrap(), heard) {
                (Frame::Answer { answer: Answer::Piece(piece), .. }, Heard::Response(front)) => {
                    Heard::Response([&front, piece.data].concat())
                }
                (Frame::Answer { answer: Answer::Piece(piece), .. }, _) => {
                    Heard::Response(piece.data.to_vec())
                }
                (Frame::Ack(_), _) => Heard::Ack,
                (Frame::Notice(status), _) => Heard::Notice(status),
                (Frame::Cookie(cookie), _) => Heard::Cookie(cookie),
                (other, _) => panic!("{other:?}"),
            };
        }
        heard
    }
}

pub(super) struct Script {
    pub(super) gateway: Gateway,
    pub(super) core: Core,
    credential: Credential,
    /// The gateway's keys as the device knows them.
    pub(super) keyring: Arc<Keyring>,
    pub(super) from: SocketAddr,
    pub(super) cookie: Option<Cookie>,
    /// The suites that the device offers besides the one that it uses.
    pub(super) offered: SuiteSet,
    /// What the device claims in its handshakes.
    pub(super) features: Features,
    pub(super) now: Now,
    exchanges: u64,
}

impl Script {
    pub(super) fn new() -> Self {
        let mut gateway = testing::gateway_in_memory(Config::default(), &secret(1)).unwrap();
        testing::set_time(&mut gateway, Timestamp::from_unix_millis(EPOCH));
        let credential = gateway.enrol(&[NewDevice::new(NAME).class("constrained")]).unwrap();
        let policy = gateway.policy().unwrap();
        Self {
            gateway,
            keyring: policy.keyring.clone(),
            core: Core::new(policy, secret(2)),
            credential: credential[0].clone(),
            from: address(1, 1),
            cookie: None,
            offered: SuiteSet::EMPTY.with(SUITE).with(Suite::RESERVE),
            features: Features::NONE,
            now: Now { monotonic: Instant::default(), unix_millis: EPOCH },
            exchanges: 0,
        }
    }

    /// With a confirmed Full.
    pub(super) fn connected() -> (Self, Session) {
        let mut script = Self::new();
        let mut session = script.full(SUITE, false).unwrap();
        assert_eq!(script.send(&mut session, READING), Heard::Ack);
        (script, session)
    }

    /// Enrols another device, and acts as that one from now on. Open sessions go on working.
    pub(super) fn become_another(&mut self, name: &str) {
        let new = NewDevice::new(name).class("constrained");
        self.credential = self.gateway.enrol(&[new]).unwrap().remove(0);
    }

    pub(super) fn wait(&mut self, millis: u64) {
        self.now.monotonic = self.now.monotonic.after_millis(millis);
        self.now.unix_millis += millis as i64;
        self.core.handle_timeout(self.now);
    }

    /// Gives the core the gateway's keys and configuration, with a change.
    pub(super) fn configure(&mut self, change: impl FnOnce(&mut Policy)) {
        let mut policy = self.gateway.policy().unwrap();
        change(&mut policy);
        self.core.set_policy(self.now, policy);
    }

    pub(super) fn queue_long_command(&mut self) -> u64 {
        let lifetime = Duration::from_secs(3600);
        let id = self.gateway.send_command(NAME, &[b'c'; MAX_COMMAND], lifetime).unwrap().id;
        self.run();
        id
    }

    pub(super) fn dropped(&self, reason: DropReason) -> u64 {
        self.core.stats().dropped(reason)
    }

    /// Hands the core a datagram, and does none of the work that follows.
    pub(super) fn post(&mut self, datagram: &[u8]) {
        let path = Path { remote: self.from, local: None, socket: 0 };
        self.core.handle_datagram(self.now, path, &mut datagram.to_vec());
    }

    /// Has the store do the waiting jobs, without telling the core.
    pub(super) fn commit(&mut self) -> Vec<Report> {
        let jobs: Vec<_> = std::iter::from_fn(|| self.core.poll_job()).collect();
        self.gateway.store().execute(&jobs)
    }

    /// Does all the work that is waiting, and returns what the gateway sent.
    pub(super) fn run(&mut self) -> Vec<Transmit> {
        loop {
            while let Some(computation) = self.core.poll_computation() {
                self.core.handle_computed(self.now, computation.run());
            }
            let reports = self.commit();
            if reports.is_empty() {
                break;
            }
            reports.into_iter().for_each(|report| self.core.handle_report(self.now, report));
        }
        for change in self.gateway.store().changes().unwrap() {
            self.core.handle_change(self.now, change);
        }
        std::iter::from_fn(|| self.core.poll_transmit()).collect()
    }

    pub(super) fn deliver(&mut self, datagrams: &[Vec<u8>]) -> Vec<Transmit> {
        datagrams.iter().for_each(|datagram| self.post(datagram));
        self.run()
    }

    pub(super) fn send(&mut self, session: &mut Session, frame: Frame<'_>) -> Heard {
        let answers = self.deliver(&[session.seal(&[frame])]);
        session.hear(answers)
    }

    pub(super) fn call(&mut self, session: &mut Session, request: Request, tail: &[u8]) -> Heard {
        let answers = self.deliver(&session.ask(request, tail));
        session.hear(answers)
    }

    /// A packet of the latest exchange.
    pub(super) fn packet(&self, suite: Suite, body: UplinkBody<'_>) -> Vec<u8> {
        let key = self.keyring.public_key(suite).unwrap();
        let id = HandshakeId(self.exchanges.to_le_bytes());
        let packet = Uplink { key_id: key.id, suite, id, body, cookie: self.cookie };
        datagram(|buffer| packet.emit(&KeyHash::of(key.public_key).filter_key(), buffer))
    }

    pub(super) fn start_full(
        &mut self,
        suite: Suite,
        maintenance: bool,
    ) -> (full::Initiator, Vec<Vec<u8>>) {
        self.exchanges += 1;
        let offered = self.offered.with(suite);
        let hello = Hello {
            versions: 1,
            device: self.credential.device_id(),
            offered,
            supported: offered,
            generation: 0,
            maintenance,
            limits: LIMITS,
            features: self.features,
        };
        let static_seed = Role::Node.key_seed(&self.credential.seed(), suite);
        let secrets =
            full::NodeSecrets { static_seed, ephemeral_seed: secret(3), encapsulation: secret(4) };
        let key = self.keyring.public_key(suite).unwrap();
        let mut message = key.public_key.to_vec();
        message.resize(full::message_capacity(suite), 0);
        let (initiator, length) =
            full::Initiator::start(suite, key.id, secrets, &hello, &mut message).unwrap();
        let packet = |piece| self.packet(suite, UplinkBody::Full(Ask::Piece(piece)));
        (initiator, pieces(&message[..length]).map(packet).collect())
    }

    pub(super) fn full(&mut self, suite: Suite, maintenance: bool) -> Result<Session, Verdict> {
        let (initiator, packets) = self.start_full(suite, maintenance);
        let mut reply = Vec::new();
        for transmit in self.deliver(&packets) {
            match Downlink::parse(&transmit.datagram).unwrap() {
                Downlink::Handshake(_, DownlinkBody::Verdict(verdict)) => return Err(verdict),
                Downlink::Handshake(_, DownlinkBody::Full(Answer::Piece(piece))) => {
                    reply.extend(piece.data);
                }
                other => panic!("{other:?}"),
            }
        }
        Ok(Session::new(initiator.finish(&mut reply).unwrap()))
    }

    pub(super) fn start_resume(
        &mut self,
        suite: Suite,
        ticket: &Ticket,
    ) -> (resume::Initiator, Vec<u8>) {
        self.exchanges += 1;
        let (key_id, id) = (self.keyring.current(), HandshakeId(self.exchanges.to_le_bytes()));
        let mut buffer = [0; resume::MESSAGE_CAPACITY];
        let mut out = Writer::new(&mut buffer);
        let header = resume::Header { suite, key_id, id };
        let initiator =
            resume::Initiator::start(header, ticket, &[5; 8], LIMITS, self.features, &mut out);
        (initiator.unwrap(), self.packet(suite, UplinkBody::Resume(out.written())))
    }

    /// `None` for an unknown ticket.
    pub(super) fn finish_resume(
        &mut self,
        (initiator, packet): (resume::Initiator, Vec<u8>),
    ) -> Option<Session> {
        let reply = self.deliver(&[packet]).pop().unwrap().datagram;
        match Downlink::parse(&reply).unwrap() {
            Downlink::Resumed(reply) => {
                Some(Session::new(initiator.finish(&mut reply.to_vec()).unwrap()))
            }
            Downlink::Handshake(_, DownlinkBody::UnknownTicket) => None,
            other => panic!("{other:?}"),
        }
    }

    /// Resumes from the ticket that made `session`.
    pub(super) fn resume(&mut self, session: &Session) -> Option<Session> {
        let started = self.start_resume(SUITE, &session.keys.ticket);
        self.finish_resume(started)
    }

    pub(super) fn rekey(&mut self, session: &mut Session) -> Result<Session, Heard> {
        let mut key = vec![0; SUITE.public_key_size()];
        let (old, out) = (&session.keys.rekey_secret, &mut Writer::new(&mut key));
        let initiator = rekey::Initiator::start(SUITE, old, secret(6), out).unwrap();
        match self.call(session, Request::Rekey, &key) {
            Heard::Response(bytes) if Reader(&bytes).get() == Ok(Response::Rekeyed) => {
                Ok(Session::new(initiator.finish(&bytes[1..]).unwrap()))
            }
            other => Err(other),
        }
    }
}
