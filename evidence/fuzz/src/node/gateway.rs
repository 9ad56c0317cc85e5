//! A gateway that answers by the protocol, except where its plan says otherwise.

use std::collections::{BTreeMap, VecDeque};

use fyber_fuzz::Input;
use fyber_fuzz::messages::Draws;
use fyber_proto::Suite;
use fyber_proto::handshake::{Ticket, Welcome};
use fyber_proto::record::connection_of;
use fyber_proto::wire::packet::Verdict;

use crate::exchange::Handshake;
use crate::ledger::{Ledger, Promises};
use crate::rollout::Rollout;
use crate::session::Session;

#[derive(Default)]
pub struct Gateway {
    pub plan: Plan,
    pub ledger: Ledger,
    /// Answers on their way to the node.
    pub in_flight: VecDeque<Vec<u8>>,
    pub handshake: Option<Handshake>,
    /// Oldest first.
    pub sessions: Vec<Session>,
    pub tickets: Vec<Ticket>,
    /// By suite and generation.
    pub node_keys: BTreeMap<(Suite, u8), Vec<u8>>,
    pub last_command: u8,
    /// What a hint about the node's last record would say.
    pub last_tag: [u8; 8],
    pub may_have_given_false_key: bool,
    pub draws: Draws,
    pub rollout: Option<Rollout>,
}

#[derive(Default)]
pub struct Plan {
    /// Each bit, from the lowest, loses one datagram from the node.
    pub deafness: u64,
    /// Longer datagrams from the node are lost.
    pub largest: Option<usize>,
    /// Its connection id counts only if that is a session's.
    pub welcome: Option<Welcome>,
    pub verdicts: VecDeque<Verdict>,
    /// The choices for the next responses.
    pub responses: VecDeque<Vec<u8>>,
    /// The same, for reports and fetches.
    pub updates: VecDeque<Vec<u8>>,
    pub settings: VecDeque<Vec<u8>>,
}

impl Gateway {
    /// Checks all that the node sends, including what is then lost.
    pub fn receive(&mut self, datagram: &mut [u8]) {
        let is_too_large = self.plan.largest.is_some_and(|largest| datagram.len() > largest);
        let is_lost = self.plan.deafness & 1 != 0 || is_too_large;
        self.plan.deafness >>= 1;
        match connection_of(datagram) {
            Some(connection) => self.receive_record(connection, datagram, is_lost),
            None => self.receive_packet(datagram, is_lost),
        }
    }

    pub fn promises_in(&self, datagram: &[u8]) -> Option<Promises> {
        let connection = connection_of(datagram)?;
        let mut matches = self.sessions.iter().filter(|it| it.keys.channel.id() == connection);
        let promises = matches.next()?.promises_in(datagram);
        // Sessions that share an id cannot be told apart from outside.
        Some(matches.next().map_or(promises, |_| Promises { next: [u64::MAX; 2], ..promises }))
    }

    pub fn forget(&mut self, input: &mut Input<'_>) {
        match input.below(4) {
            0 => self.sessions.iter_mut().for_each(|session| session.is_forgotten = true),
            1 => self.tickets.clear(),
            2 => self.node_keys.clear(),
            _ => {
                self.handshake = None;
                self.sessions.iter_mut().for_each(|session| session.call = None);
            }
        }
    }
}
