//! Someone who sees the fleet's packets, sends from any address, and has the gateway's public keys.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use fyber_proto::hash::{KeyHash, MacKey};
use fyber_proto::wire::packet::{Downlink, DownlinkBody, Uplink, UplinkBody, Verdict};
use fyber_proto::wire::piece::{Answer, Ask, LinkLimits, Piece};
use fyber_proto::{Cookie, HandshakeId, KeyId, Suite, record};

use super::{Direction, Packet, World};

/// A host that never speaks, and that the attacker would like the gateway to flood.
pub(crate) const VICTIM: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 7));

#[derive(Default)]
pub(crate) struct Attacker {
    seen: VecDeque<Packet>,
    /// Bytes that the gateway got in the victim's name, and sent to it.
    pub(crate) spoofed: usize,
    pub(crate) reflected: usize,
}

impl Attacker {
    pub(super) fn observe(&mut self, packet: &Packet) {
        if packet.address.ip() == VICTIM {
            self.reflected += packet.bytes.len();
            assert!(self.reflected <= 3 * self.spoofed, "the gateway amplifies");
            // Whoever can read the victim's traffic can rightly prove its address.
            return;
        }
        if self.seen.len() == 256 {
            self.seen.pop_front();
        }
        self.seen.push_back(packet.clone());
    }

    pub(super) fn count_arrival(&mut self, packet: &Packet) {
        if packet.address.ip() == VICTIM {
            self.spoofed += packet.bytes.len();
        }
    }
}

impl World {
    /// The MAC key that any credential yields for this suite.
    pub(crate) fn filter_key(&self, suite: Suite) -> Option<(KeyId, MacKey)> {
        let mut keys = self.devices.iter().flat_map(|device| device.credential.gateway_keys());
        let key = keys.find(|key| key.suite == suite)?;
        Some((key.id, KeyHash::of(key.public_key).filter_key()))
    }

    /// Sends a whole first message of noise under valid MACs.
    pub(crate) fn forge_first_message(
        &mut self,
        suite: Suite,
        address: SocketAddr,
        cookie: Option<Cookie>,
    ) {
        let Some((key_id, filter)) = self.filter_key(suite) else { return };
        let mut message = vec![0; suite.ciphertext_size() + suite.public_key_size() + 48];
        self.rng.fill(&mut message);
        let id = HandshakeId(self.rng.u64(..).to_le_bytes());
        for (index, data) in message.chunks(1200).enumerate() {
            let last = index * 1200 + data.len() == message.len();
            let piece = Piece { offset: index * 1200, last, poll: last, round: 0, data };
            let packet =
                Uplink { key_id, suite, id, body: UplinkBody::Full(Ask::Piece(piece)), cookie };
            self.inject_up(address, &packet, &filter);
        }
    }

    pub(crate) fn inject_up(&mut self, address: SocketAddr, packet: &Uplink<'_>, filter: &MacKey) {
        let mut bytes = vec![0; 1300];
        let length = packet.emit(filter, &mut bytes).unwrap();
        bytes.truncate(length);
        self.inject(Packet {
            sent_at: self.now,
            direction: Direction::Up,
            address,
            gateway: 0,
            bytes,
        });
    }

    pub(crate) fn inject_down(
        &mut self,
        address: SocketAddr,
        id: HandshakeId,
        body: DownlinkBody<'_>,
        key: &MacKey,
    ) {
        let mut bytes = vec![0; 128];
        let length = body.emit(id, key, &mut bytes).unwrap();
        bytes.truncate(length);
        self.inject(Packet {
            sent_at: self.now,
            direction: Direction::Down,
            address,
            gateway: 0,
            bytes,
        });
    }

    /// Makes one move, mostly on a recent packet.
    pub(crate) fn attack(&mut self) {
        let count = self.attacker.seen.len();
        if count == 0 {
            return;
        }
        let recent = if self.rng.bool() { count.saturating_sub(4) } else { 0 };
        let mut packet = self.attacker.seen[self.rng.usize(recent..count)].clone();
        let other = self.attacker.seen[self.rng.usize(..count)].clone();
        let victim = SocketAddr::new(VICTIM, self.rng.u16(1..4));
        match self.rng.u8(..9) {
            0 => {}
            1 if packet.is_up() => packet.address = victim,
            1 => packet.address = other.address,
            2 => packet.direction = if packet.is_up() { Direction::Down } else { Direction::Up },
            3 => {
                let cut = self.rng.usize(..=packet.bytes.len().min(other.bytes.len()));
                packet.bytes.truncate(cut);
                packet.bytes.extend(&other.bytes[cut..]);
            }
            4 => packet.bytes.truncate(self.rng.usize(..packet.bytes.len())),
            5 => {
                let suite = self.rng.choice([Suite::FYBER576, Suite::RESERVE]).unwrap();
                return self.forge_first_message(suite, victim, None);
            }
            _ if packet.is_record() => {
                let tag = record::hint_for(&packet.bytes).unwrap();
                packet.bytes = [&[Downlink::HINT][..], &tag].concat();
                packet.direction = Direction::Down;
            }
            _ => return self.meddle_in_handshake(&packet, victim),
        }
        self.inject(packet);
    }

    /// Forges, with a valid public MAC, a packet of a handshake that it has seen.
    fn meddle_in_handshake(&mut self, seen: &Packet, victim: SocketAddr) {
        let Ok(original) = Uplink::parse(&seen.bytes) else { return };
        let Some((_, filter)) = self.filter_key(original.suite) else { return };
        let mut noise = [0; 16];
        self.rng.fill(&mut noise);
        let round = self.rng.u8(..4);
        let piece = Piece {
            offset: 8 * self.rng.usize(..400),
            last: self.rng.bool(),
            poll: true,
            round,
            data: &noise,
        };
        let limits = LinkLimits { datagram: self.rng.u16(..), burst: 0 };
        let body = match self.rng.u8(..8) {
            0 => DownlinkBody::UnknownTicket,
            1 => DownlinkBody::Cookie(Cookie(self.rng.u64(..).to_le_bytes())),
            2 => {
                DownlinkBody::Full(Answer::Missing { round, ranges: &noise[..self.rng.usize(..8)] })
            }
            3 => DownlinkBody::Full(Answer::Piece(piece)),
            4 => DownlinkBody::Verdict(Verdict::Retry(Suite::FYBER648)),
            choice => {
                let everything = Ask::Request { round, limits, ranges: &[0, 255, 0, 255] };
                let ask = if choice == 5 { Ask::Piece(piece) } else { everything };
                return self.inject_up(
                    victim,
                    &Uplink { body: UplinkBody::Full(ask), ..original },
                    &filter,
                );
            }
        };
        self.inject_down(seen.address, original.id, body, &filter);
    }
}
