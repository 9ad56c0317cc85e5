//! What the gateway says when the fuzzer chooses.

use fyber_fuzz::Input;
use fyber_fuzz::messages::{SUITES, any_piece, encoded, written};
use fyber_proto::handshake::{Features, Welcome};
use fyber_proto::wire::call::Response;
use fyber_proto::wire::frame::{Ack, Frame, Status};
use fyber_proto::wire::packet::{Downlink, DownlinkBody, Verdict};
use fyber_proto::wire::piece::Answer;
use fyber_proto::{CommandId, ConnectionId, Cookie, Suite};

use crate::exchange::{FORBIDDEN_KEY, KEY_IDS, KEYS};
use crate::gateway::Gateway;
use crate::session::Session;
use crate::transfer::Transfer;

pub fn any_verdict(input: &mut Input<'_>) -> Verdict {
    use Verdict::*;
    let suite = input.pick(&SUITES);
    input.pick(&[Retry(suite), Maintain(suite), NotEnrolled, NoCommonSuite, UnknownNodeKey])
}

/// A step of `transfer`, and whether it keeps to the reply that was made.
fn any_answer<'a>(input: &mut Input<'a>, transfer: &'a Transfer) -> (Answer<'a>, bool) {
    if input.flag() {
        let round = transfer.round.wrapping_sub(input.byte());
        return (Answer::Missing { round, ranges: input.bytes() }, true);
    }
    let (piece, is_truthful) = any_piece(input, &transfer.reply, transfer.round);
    (Answer::Piece(piece), is_truthful)
}

impl Session {
    pub fn may_update(&self, suite: Suite) -> bool {
        self.maintenance && (suite != Suite::RESERVE || suite == self.suite)
    }

    fn any_ack(&self, input: &mut Input<'_>) -> Ack {
        let honest = self.last_ack;
        let (echo, status) = (honest.echo.wrapping_sub(input.byte().into()), Status(input.byte()));
        let next = honest.next() ^ input.number();
        Ack::new(echo, status, next, honest.is_for_earlier_stream() ^ input.flag())
    }
}

impl Gateway {
    pub fn plan_welcome(&mut self, input: &mut Input<'_>) {
        let (renew_in_seconds, renew_by_full) = (input.number() as u32, input.flag());
        let unix_seconds = input.number();
        let reused = self.sessions.last().filter(|_| input.byte() == 255);
        let connection = reused.map_or(ConnectionId([0; 4]), |session| session.keys.channel.id());
        self.plan.welcome = Some(Welcome {
            connection,
            renew_in_seconds,
            renew_by_full,
            unix_seconds,
            features: input.pick(&[Features::ALL, Features::NONE]),
        });
    }

    /// Any packet of the handshake under way, or a hint, or bytes under either MAC.
    pub fn any_packet(&mut self, input: &mut Input<'_>) -> Vec<u8> {
        match (input.below(7), &self.handshake) {
            (0, Some(it)) => {
                it.packet(DownlinkBody::Full(any_answer(&mut Input(input.0), &it.transfer).0))
            }
            (1, Some(it)) => it.packet(DownlinkBody::Cookie(Cookie([input.byte(); 8]))),
            (2, Some(it)) => it.packet(DownlinkBody::Verdict(any_verdict(input))),
            (3, Some(it)) => it.packet(DownlinkBody::UnknownTicket),
            (4, Some(it)) => {
                let key = it.reply_key.as_ref().filter(|_| input.flag()).unwrap_or(it.filter_key);
                let mut packet = [&[0x18 ^ input.byte()][..], &it.id().0, input.0].concat();
                let mac = key.mac::<16>(&[&packet]);
                packet.extend(&mac[..if packet[0] == 0x1b { 16 } else { 8 }]);
                packet
            }
            (5, _) => [&[Downlink::HINT][..], &self.last_tag].concat(),
            _ => input.0.to_vec(),
        }
    }

    /// One record of any frames, in any session.
    pub fn any_record(&mut self, input: &mut Input<'_>) -> Option<Vec<u8>> {
        let index = input.recent(self.sessions.len())?;
        let mut frames = Vec::new();
        while !input.is_empty() && frames.len() < 2000 {
            frames.extend(self.any_frame(index, input));
        }
        Some(self.sessions[index].seal(&frames))
    }

    fn any_frame(&mut self, index: usize, input: &mut Input<'_>) -> Vec<u8> {
        let session = &self.sessions[index];
        let (frame, is_understood) = match (input.below(8), &session.call) {
            (0 | 1, _) => (encoded(Frame::Ack(session.any_ack(input))), true),
            (2, _) => (encoded(Frame::Notice(Status(input.byte()))), true),
            (3, _) => (encoded(Frame::Cookie(Cookie([input.byte(); 8]))), true),
            (4 | 5, Some((id, transfer))) => {
                let call = id ^ input.byte();
                let (answer, is_truthful) = any_answer(&mut Input(input.bytes()), transfer);
                (encoded(Frame::Answer { call, answer }), is_truthful && call == *id)
            }
            (6, _) => {
                let kind = input.byte() % 16;
                (written(|out| out.put(&(kind, input.bytes()))), kind != 8)
            }
            _ => (input.bytes().to_vec(), false),
        };
        if !is_understood {
            self.sessions[index].promises.next = [u64::MAX; 2];
            self.garble(index);
        }
        frame
    }

    /// Replaces or damages the honest `response`.
    pub fn alter_response(&mut self, index: usize, response: &mut Vec<u8>, input: &mut Input<'_>) {
        let (kind, suite) = (input.below(8), input.pick(&SUITES));
        let session = &self.sessions[index];
        let encode = |response: Response<'_>| written(|out| out.put(&response));
        match kind {
            0 => {
                self.last_command += u8::from(!input.flag() || self.last_command == 0);
                let payload = &vec![self.last_command; 1 + 3 * usize::from(input.byte())];
                let (id, lifetime_millis) =
                    (CommandId([self.last_command; 8]), 60_000 ^ input.number());
                *response = encode(Response::Command { id, lifetime_millis, payload });
            }
            1 => *response = encode(Response::Maintain(suite)),
            2 => {
                let allowed = input.pick(&[KEY_IDS[1], KEY_IDS[2], KEY_IDS[0]]);
                let id = if session.may_update(suite) { allowed } else { FORBIDDEN_KEY };
                *response = encode(Response::GatewayKey { suite, id });
                response.extend(&KEYS[&(suite, id)].public);
            }
            3 => *response = encode(Response::SendKey { suite, fresh: !input.flag() }),
            4 => *response = encode(Response::Ack(session.any_ack(input))),
            5 => *response = encode(input.pick(&[Response::Refused, Response::Done])),
            6 => *response = input.bytes().to_vec(),
            _ => {}
        }
        if input.damage(response) || kind == 6 {
            self.garble(index);
        }
        // No piece can carry an empty message.
        if response.is_empty() {
            response.push(0);
        }
    }

    fn garble(&mut self, index: usize) {
        self.ledger.is_garbled = true;
        self.may_have_given_false_key |= self.sessions[index].maintenance;
    }
}
