//! The gateway's keys, and its side of Full and Resume.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fyber_fuzz::messages::{SUITES, emitted, written};
use fyber_proto::handshake::{Features, Welcome, full, resume};
use fyber_proto::hash::{KeyHash, MacKey};
use fyber_proto::kem::{ExpandedKey, PrivateKey, Role};
use fyber_proto::wire::packet::{Downlink, DownlinkBody, Uplink, UplinkBody, Verdict};
use fyber_proto::wire::piece::{Ask, LinkLimits};
use fyber_proto::{ConnectionId, Credential, DeviceId, GatewayKey, HandshakeId, KeyId};
use fyber_proto::{Secret, Suite};

use crate::gateway::Gateway;
use crate::transfer::Transfer;

/// The credential has the first. The last is only ever offered where the node must refuse it.
pub const KEY_IDS: [KeyId; 4] = [1, 2, 3, FORBIDDEN_KEY];
pub const FORBIDDEN_KEY: KeyId = 4;

pub struct StaticKey {
    private: ExpandedKey,
    pub public: Vec<u8>,
    hash: KeyHash,
    filter: MacKey,
}

pub static KEYS: LazyLock<BTreeMap<(Suite, KeyId), StaticKey>> = LazyLock::new(|| {
    let key = |(suite, id)| {
        let (private, public) = generate(suite, Secret::new(&[id; 32]));
        let (private, hash) = (ExpandedKey::new(private).unwrap(), KeyHash::of(&public));
        ((suite, id), StaticKey { private, public, hash, filter: hash.filter_key() })
    };
    SUITES.iter().flat_map(|&suite| KEY_IDS.map(|id| (suite, id))).map(key).collect()
});

static ENROLLED_NODE_KEYS: LazyLock<BTreeMap<Suite, Vec<u8>>> = LazyLock::new(|| {
    let seed = |suite| Role::Node.key_seed(&credential().seed(), suite);
    SUITES.map(|suite| (suite, generate(suite, seed(suite)).1)).into()
});

fn generate(suite: Suite, seed: Secret) -> (PrivateKey, Vec<u8>) {
    let mut public = vec![0; suite.public_key_size()];
    (PrivateKey::generate(suite, seed, &mut public).unwrap(), public)
}

pub fn credential() -> Credential<&'static [u8]> {
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let key = |suite| GatewayKey { suite, id: 1, public_key: &KEYS[&(suite, 1)].public };
        let keys = [SUITES[0], SUITES[1], Suite::RESERVE].map(key);
        Credential::new(DeviceId([0xd1; 16]), &Secret::new(&[0xd2; 32]), &keys).as_bytes().into()
    });
    static PARSED: LazyLock<Credential<&[u8]>> =
        LazyLock::new(|| Credential::parse(&BYTES[..]).unwrap());
    PARSED.clone()
}

pub struct Handshake {
    id: HandshakeId,
    pub filter_key: &'static MacKey,
    pub reply_key: Option<MacKey>,
    limits: LinkLimits,
    verdict: Option<Verdict>,
    /// Its reply is a Full's message, or a Resume's whole datagram.
    pub transfer: Transfer,
}

impl Handshake {
    pub fn packet(&self, body: DownlinkBody<'_>) -> Vec<u8> {
        let reply_key = self.reply_key.as_ref().filter(|_| body.needs_reply_key());
        emitted(|buffer| body.emit(self.id, reply_key.unwrap_or(self.filter_key), buffer))
    }

    pub fn id(&self) -> HandshakeId {
        self.id
    }
}

impl Gateway {
    pub fn receive_packet(&mut self, datagram: &[u8], is_lost: bool) {
        let packet = Uplink::parse(datagram).expect("the node sends a malformed packet");
        let key = KEYS.get(&(packet.suite, packet.key_id));
        let key = key.filter(|key| Uplink::is_authentic(datagram, &key.filter));
        if !self.may_have_given_false_key {
            assert!(key.is_some(), "the node uses a key that it was never given");
            assert!(
                packet.key_id != FORBIDDEN_KEY,
                "the node has taken a key in the wrong session"
            );
        }
        let Some(key) = key.filter(|_| !is_lost) else { return };
        let known = self.handshake.take().filter(|handshake| handshake.id == packet.id);
        let mut handshake = known.unwrap_or_else(|| Handshake {
            id: packet.id,
            filter_key: &key.filter,
            reply_key: None,
            limits: LinkLimits::LEAST,
            verdict: None,
            transfer: Transfer::default(),
        });
        match packet.body {
            UplinkBody::Full(ask) => self.answer_full(&mut handshake, &packet, key, &ask),
            UplinkBody::Resume(message) => self.answer_resume(&mut handshake, &packet, message),
        }
        self.handshake = Some(handshake);
    }

    fn answer_full(
        &mut self,
        handshake: &mut Handshake,
        &Uplink { suite, key_id, .. }: &Uplink<'_>,
        key: &StaticKey,
        ask: &Ask<'_>,
    ) {
        let message = handshake.transfer.accept(ask, &mut handshake.limits);
        let is_new = message.is_some();
        if let Some(mut message) = message {
            let (responder, hello) =
                full::Responder::open(suite, key_id, &key.private, &key.hash, &mut message)
                    .expect("the node's first message does not open");
            (handshake.reply_key, handshake.limits) = (Some(responder.reply_key()), hello.limits);
            let node_key = match hello.generation {
                0 => ENROLLED_NODE_KEYS.get(&suite).cloned(),
                generation => self.node_keys.get(&(suite, generation)).cloned(),
            };
            match (self.plan.verdicts.pop_front(), node_key) {
                (None, Some(node_key)) => {
                    let (welcome, randomness) =
                        (self.welcome(), [(); 2].map(|()| self.draws.secret()));
                    handshake.transfer.reply = written(|out| {
                        let keys = responder.reply(&message, &node_key, &randomness, &welcome, out);
                        keys.map(|keys| self.offer(keys, suite, hello.limits, hello.maintenance))
                    });
                }
                (verdict, _) => handshake.verdict = verdict.or(Some(Verdict::UnknownNodeKey)),
            }
        }
        match handshake.verdict {
            Some(verdict) => {
                self.in_flight.push_back(handshake.packet(DownlinkBody::Verdict(verdict)))
            }
            None => handshake.transfer.answer(ask, is_new, handshake.limits, |answer| {
                self.in_flight.push_back(handshake.packet(DownlinkBody::Full(answer)));
            }),
        }
    }

    fn answer_resume(&mut self, handshake: &mut Handshake, packet: &Uplink<'_>, message: &[u8]) {
        let id = resume::ticket_of(message).expect("the node sends a malformed Resume");
        let Some(ticket) = self.tickets.iter().find(|ticket| ticket.id == id) else {
            return self.in_flight.push_back(handshake.packet(DownlinkBody::UnknownTicket));
        };
        if handshake.transfer.reply.is_empty() {
            let &Uplink { suite, key_id, id, .. } = packet;
            let header = resume::Header { suite, key_id, id };
            let (responder, limits, _) =
                resume::Responder::open(header, ticket, &mut message.to_vec())
                    .expect("the node's Resume does not open");
            let (nonce, welcome) = (self.draws.array(), self.welcome());
            handshake.transfer.reply = written(|out| {
                out.bytes(&[Downlink::RESUMED])?;
                let keys = responder.reply(&nonce, &welcome, out);
                keys.map(|keys| self.offer(keys, suite, limits, false))
            });
        }
        self.in_flight.push_back(handshake.transfer.reply.clone());
    }

    pub fn welcome(&mut self) -> Welcome {
        let connection = ConnectionId(self.draws.array());
        let is_taken = |id| self.sessions.iter().any(|session| session.keys.channel.id() == id);
        match self.plan.welcome {
            Some(welcome) if is_taken(welcome.connection) => welcome,
            Some(welcome) => Welcome { connection, ..welcome },
            None => Welcome {
                connection,
                renew_in_seconds: 86_400,
                renew_by_full: false,
                unix_seconds: 0,
                features: Features::ALL,
            },
        }
    }
}
