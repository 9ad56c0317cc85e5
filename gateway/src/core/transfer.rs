//! The gateway's half of a transfer. It has no timers: it only ever answers.

use fyber_proto::MIN_DATAGRAM;
use fyber_proto::transfer::{BLOCK, Blocks, MAX_MESSAGE, Reassembly};
use fyber_proto::wire::Malformed;
use fyber_proto::wire::piece::{Answer, Ask, LinkLimits, Piece};

use super::peer::Unproven;

#[derive(Debug)]
enum State {
    Receiving {
        message: Vec<u8>,
        reassembly: Box<Reassembly>,
    },
    /// The reply is being made, or never will be.
    Silent,
    Replying(Vec<u8>),
}

/// What a packet from the node calls for.
#[derive(Debug)]
pub(super) enum Reaction {
    Nothing,
    /// The whole message, once.
    Complete(Vec<u8>),
    Answer(Wanted),
}

#[derive(Debug)]
pub(super) enum Wanted {
    /// What is missing of the message, or else the end of the reply, in the smallest of datagrams.
    Status,
    Blocks(Blocks),
    Reply,
}

#[derive(Debug)]
pub(super) struct Transfer {
    state: State,
    /// The round of the last packet, which answers echo.
    round: u8,
}

impl Default for Transfer {
    fn default() -> Self {
        let state = State::Receiving { message: Vec::new(), reassembly: Box::default() };
        Self { state, round: 0 }
    }
}

impl Transfer {
    /// One that has come as far as its reply.
    pub(super) fn replying(reply: Vec<u8>, round: u8) -> Self {
        Self { state: State::Replying(reply), round }
    }

    /// What [`replying`](Self::replying) takes, if it has come that far.
    pub(super) fn reply(&self) -> Option<(&[u8], u8)> {
        let State::Replying(reply) = &self.state else { return None };
        Some((reply, self.round))
    }

    pub(super) fn is_receiving(&self) -> bool {
        matches!(self.state, State::Receiving { .. })
    }

    /// Takes in a packet. A request updates `limits`.
    pub(super) fn handle(
        &mut self,
        ask: Ask<'_>,
        limits: &mut LinkLimits,
    ) -> Result<Reaction, Malformed> {
        self.round = ask.round();
        Ok(match (ask, &mut self.state) {
            (Ask::Piece(piece), State::Receiving { message, reassembly }) => {
                let end = (piece.offset + piece.data.len()).min(MAX_MESSAGE);
                message.resize(message.len().max(end), 0);
                reassembly.accept(&piece, message)?;
                match reassembly.complete() {
                    Some(length) => {
                        message.truncate(length);
                        let message = std::mem::take(message);
                        self.state = State::Silent;
                        Reaction::Complete(message)
                    }
                    None if piece.poll => Reaction::Answer(Wanted::Status),
                    None => Reaction::Nothing,
                }
            }
            (Ask::Piece(Piece { poll: false, .. }), _) => Reaction::Nothing,
            (Ask::Piece(_), _) => Reaction::Answer(Wanted::Status),
            (Ask::Request { limits: stated, ranges, .. }, state) => {
                *limits = stated;
                let blocks = match state {
                    State::Replying(reply) => Blocks::from_ranges(ranges, reply.len()),
                    _ => Blocks::default(),
                };
                Reaction::Answer(if blocks.is_empty() {
                    Wanted::Status
                } else {
                    Wanted::Blocks(blocks)
                })
            }
        })
    }

    pub(super) fn set_reply(&mut self, reply: Vec<u8>) {
        self.state = State::Replying(reply);
    }

    /// Sends what is `wanted`. `room` says how long an answer fits a datagram of a given size.
    pub(super) fn answer(
        &self,
        wanted: Wanted,
        limits: LinkLimits,
        room: impl Fn(usize) -> usize,
        mut send: impl FnMut(Answer<'_>) -> Result<(), Unproven>,
    ) -> Result<(), Unproven> {
        let reply = match &self.state {
            State::Silent => return Ok(()),
            State::Receiving { reassembly, .. } => {
                let mut ranges = [0; MIN_DATAGRAM];
                let ranges = &mut ranges[..room(MIN_DATAGRAM) - Answer::MISSING_HEADER_SIZE];
                let ranges = reassembly.missing().to_ranges(ranges);
                return send(Answer::Missing { round: self.round, ranges });
            }
            State::Replying(reply) => reply,
        };
        let data_room = |size| room(size) - Piece::HEADER_SIZE;
        let mut blocks = match wanted {
            Wanted::Status => {
                let start = reply.len().saturating_sub(data_room(MIN_DATAGRAM));
                Blocks::covering(start.next_multiple_of(BLOCK)..reply.len())
            }
            Wanted::Blocks(blocks) => blocks,
            Wanted::Reply => Blocks::covering(0..reply.len()),
        };
        for left in (0..limits.burst_length()).rev() {
            let Some(piece) =
                blocks.take_piece(reply, data_room(limits.datagram_size()), self.round)
            else {
                break;
            };
            send(Answer::Piece(Piece { poll: piece.poll || left == 0, ..piece }))?;
        }
        Ok(())
    }
}
