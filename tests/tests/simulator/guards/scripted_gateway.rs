//! A real node, and a gateway with the right keys that answers what a test says.

use fyber_node::flash::testing::{RamFlash, Tear};
use fyber_node::{Dropped, Event, Failure, Node, RamQueue, Settings};
use fyber_proto::handshake::{Established, Features, Hello, Ticket, Welcome, full, rekey, resume};
use fyber_proto::hash::{KeyHash, MacKey};
use fyber_proto::kem::{PrivateKey, Role};
use fyber_proto::record::Channel;
use fyber_proto::wire::Writer;
use fyber_proto::wire::call::Response;
use fyber_proto::wire::frame::Frame;
use fyber_proto::wire::packet::{Downlink, DownlinkBody, Uplink, UplinkBody, Verdict};
use fyber_proto::wire::piece::{Answer, Ask};
use fyber_proto::{
    ConnectionId, Credential, DeviceId, GatewayKey, HandshakeId, Instant, MAX_DATAGRAM, Secret,
    Suite,
};
use zeroize::Zeroizing;

use super::{SUITE, datagram, pieces, secret, written};
use crate::harness::bootloader::{self, EitherStorage};
use crate::harness::{Build, HOUR};

/// The credential has keys for these.
pub(super) const ENROLLED: [Suite; 3] = [SUITE, Suite::FYBER648, Suite::RESERVE];
/// The node has no code for this.
pub(super) const UNSUPPORTED: Suite = Suite::MLKEM512;

type RealNode = Node<Zeroizing<Vec<u8>>, EitherStorage, RamQueue<400>, fn(&mut [u8])>;

fn key_pair(role: Role, suite: Suite) -> (PrivateKey, Vec<u8>) {
    let mut public = vec![0; suite.public_key_size()];
    let private = PrivateKey::generate(suite, role.key_seed(&secret(1), suite), &mut public);
    (private.unwrap(), public)
}

pub(super) fn filter_key(suite: Suite) -> MacKey {
    KeyHash::of(&key_pair(Role::Gateway, suite).1).filter_key()
}

fn boot(flash: &RamFlash, builds: &[Build]) -> RealNode {
    let public = ENROLLED.map(|suite| key_pair(Role::Gateway, suite).1);
    let keys = ENROLLED.into_iter().zip(&public);
    let keys: Vec<_> =
        keys.map(|(suite, key)| GatewayKey { suite, id: 0, public_key: key }).collect();
    let credential = Credential::new(DeviceId([1; 16]), &secret(1), &keys);
    let mut settings = Settings::default();
    settings.suites = Suite::ALL.iter().copied().filter(|&suite| suite != UNSUPPORTED).collect();
    let build = builds.first().and_then(|_| bootloader::boot(flash, builds));
    let storage = EitherStorage::open(flash, build).unwrap();
    let entropy: fn(&mut [u8]) = |bytes| bytes.fill(7);
    Node::new(credential, settings, storage, RamQueue::new(), entropy).unwrap()
}

fn welcome(connection: [u8; 4]) -> Welcome {
    Welcome {
        connection: ConnectionId(connection),
        renew_in_seconds: 3600,
        renew_by_full: false,
        unix_seconds: 0,
        // More than the node has claimed, which it must ignore.
        features: Features::ALL,
    }
}

/// A Full whose first message the gateway has read.
pub(super) struct Full {
    pub(super) id: HandshakeId,
    pub(super) suite: Suite,
    pub(super) hello: Hello,
    pub(super) reply_key: MacKey,
    pub(super) reply: Vec<u8>,
    keys: Established,
}

pub(super) struct Script {
    pub(super) node: RealNode,
    pub(super) flash: RamFlash,
    /// The firmware that the node may come to run, the factory's first.
    builds: Vec<Build>,
    pub(super) now: Instant,
    /// The ticket and the rekey secret of the last Full.
    secrets: Option<(Ticket, Secret)>,
}

impl Script {
    pub(super) fn new() -> Self {
        Self::with_firmware(Vec::new())
    }

    pub(super) fn with_firmware(builds: Vec<Build>) -> Self {
        let flash = bootloader::program(builds.first().copied(), Tear::Garbled);
        let node = boot(&flash, &builds);
        Self { node, flash, builds, now: Instant::from_millis(HOUR), secrets: None }
    }

    /// With a node that has a ticket, and nothing left to do.
    pub(super) fn settled() -> (Self, Channel) {
        let mut script = Self::new();
        let mut channel = script.accept();
        while !script.node.is_settled() {
            script.respond(&mut channel, Response::Done, &[]);
        }
        (script, channel)
    }

    /// With a node in a maintenance session.
    pub(super) fn maintaining(suite: Suite) -> (Self, Channel) {
        let mut script = Self::new();
        script.refuse(Verdict::Maintain(suite));
        let channel = script.accept();
        (script, channel)
    }

    pub(super) fn reboot(&mut self) {
        self.node = boot(&self.flash, &self.builds);
    }

    /// All that the node has to send.
    pub(super) fn sent(&mut self) -> Vec<Vec<u8>> {
        let mut buffer = [0; MAX_DATAGRAM];
        let next = || {
            let length = self.node.poll_transmit(self.now, &mut buffer)?.length;
            Some(buffer[..length].to_vec())
        };
        let sent: Vec<_> = std::iter::from_fn(next).take(100).collect();
        assert!(sent.len() < 100, "the node never stops sending");
        sent
    }

    /// The node's first failure since this was last asked.
    pub(super) fn failure(&mut self) -> Option<Failure> {
        std::iter::from_fn(|| self.node.poll_event())
            .find_map(|event| if let Event::Failed(failure) = event { Some(failure) } else { None })
    }

    pub(super) fn deliver(&mut self, mut datagram: Vec<u8>) -> Result<(), Dropped> {
        self.node.handle_datagram(self.now, 0, &mut datagram)
    }

    pub(super) fn answer(
        &mut self,
        id: HandshakeId,
        body: DownlinkBody<'_>,
        key: &MacKey,
    ) -> Result<(), Dropped> {
        self.deliver(datagram(|buffer| body.emit(id, key, buffer)))
    }

    pub(super) fn hear_full(&mut self) -> Full {
        let packets = self.sent();
        let Uplink { id, suite, .. } = Uplink::parse(&packets[0]).unwrap();
        let mut first = Vec::new();
        for packet in &packets {
            let body = Uplink::parse(packet).unwrap().body;
            let UplinkBody::Full(Ask::Piece(piece)) = body else { panic!("{body:?}") };
            first.extend(piece.data);
        }
        let (private, public) = key_pair(Role::Gateway, suite);
        let (responder, hello) =
            full::Responder::open(suite, 0, &private, &KeyHash::of(&public), &mut first).unwrap();
        let welcome = welcome(*id.0.first_chunk().unwrap());
        let (reply_key, node_key) = (responder.reply_key(), key_pair(Role::Node, suite).1);
        let mut buffer = [0; 4096];
        let mut out = Writer::new(&mut buffer);
        let keys = responder.reply(&first, &node_key, &[secret(2), secret(3)], &welcome, &mut out);
        let (keys, reply) = (keys.unwrap(), out.written().to_vec());
        Full { id, suite, hello, reply_key, reply, keys }
    }

    /// Answers the node's next Full with a verdict.
    pub(super) fn refuse(&mut self, verdict: Verdict) {
        let full = self.hear_full();
        self.answer(full.id, DownlinkBody::Verdict(verdict), &full.reply_key).unwrap();
    }

    /// Answers the node's next Full with a reply.
    pub(super) fn accept(&mut self) -> Channel {
        let full = self.hear_full();
        self.reply(full)
    }

    pub(super) fn reply(&mut self, full: Full) -> Channel {
        for piece in pieces(&full.reply) {
            let body = DownlinkBody::Full(Answer::Piece(piece));
            self.answer(full.id, body, &full.reply_key).unwrap();
        }
        self.secrets = Some((full.keys.ticket, full.keys.rekey_secret));
        full.keys.channel
    }

    /// Reboots the node, and answers its Resume with nothing but the ticket.
    pub(super) fn resume(&mut self) -> Channel {
        self.reboot();
        let packet = self.sent().remove(0);
        let Uplink { suite, key_id, id, body: UplinkBody::Resume(message), .. } =
            Uplink::parse(&packet).unwrap()
        else {
            panic!("no Resume");
        };
        let (header, ticket) =
            (resume::Header { suite, key_id, id }, &self.secrets.as_ref().unwrap().0);
        let (responder, ..) =
            resume::Responder::open(header, ticket, &mut message.to_vec()).unwrap();
        let mut keys = None;
        let reply = written(|out| {
            out.bytes(&[Downlink::RESUMED])?;
            keys = responder.reply(&[4; 16], &welcome([5; 4]), out).ok();
            Ok(())
        });
        self.deliver(reply).unwrap();
        keys.unwrap().channel
    }

    /// Waits until the session of the last Full is due, and answers its Rekey.
    pub(super) fn rekey(&mut self, channel: &mut Channel) -> Channel {
        self.now = self.now.after_millis(HOUR);
        self.node.check_in();
        let (call, request) = self.hear_call(channel);
        let (old, mut keys) = (&self.secrets.as_ref().unwrap().1, None);
        let tail = written(|out| {
            keys = rekey::reply(SUITE, old, &request[1..], &secret(6), &welcome([7; 4]), out).ok();
            Ok(())
        });
        self.respond_to(channel, call, Response::Rekeyed, &tail);
        keys.unwrap().channel
    }

    /// The id of the node's next call, and the front of its request.
    pub(super) fn hear_call(&mut self, channel: &mut Channel) -> (u8, Vec<u8>) {
        self.try_hear_call(channel).expect("the node is silent")
    }

    pub(super) fn try_hear_call(&mut self, channel: &mut Channel) -> Option<(u8, Vec<u8>)> {
        let mut record = self.sent().into_iter().next()?;
        let payload = channel.open(&mut record).unwrap().payload;
        let Some(Ok(Frame::Ask { call, ask: Ask::Piece(piece), .. })) =
            Frame::parse_all(payload).last()
        else {
            panic!("no call");
        };
        Some((call, piece.data.to_vec()))
    }

    pub(super) fn respond_to(
        &mut self,
        channel: &mut Channel,
        call: u8,
        response: Response<'_>,
        tail: &[u8],
    ) {
        let message = written(|out| out.put(&response).and(out.bytes(tail)));
        for piece in pieces(&message) {
            let frame = Frame::Answer { call, answer: Answer::Piece(piece) };
            self.deliver(seal(channel, frame)).unwrap();
        }
    }

    /// Responds to the node's next call.
    pub(super) fn respond(&mut self, channel: &mut Channel, response: Response<'_>, tail: &[u8]) {
        let (call, _) = self.hear_call(channel);
        self.respond_to(channel, call, response, tail);
    }
}

pub(super) fn seal(channel: &mut Channel, frame: Frame<'_>) -> Vec<u8> {
    datagram(|buffer| Ok(channel.seal(buffer, |out| frame.emit(out))?.0))
}
