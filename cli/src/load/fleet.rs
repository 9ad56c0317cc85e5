//! Many nodes on one thread, each the firmware's own state machine with its default settings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::{Context, Result};
use fyber_gateway::Credential;
use fyber_node::update::Firmware;
use fyber_node::{Instant, MAX_DATAGRAM, Node, RamQueue, Reading, Settings, Stats};
use zeroize::Zeroizing;

use super::board::Board;
use super::socket::{Buffers, FleetSocket};
use crate::host::{Memory, SystemEntropy, now};

/// Enough to empty the socket, so that the fleet's one buffer loses less than a node's own would.
const BATCHES_PER_TURN: usize = 64;

pub(super) struct Fleet {
    members: Vec<Member>,
    socket: FleetSocket,
    buffers: Box<Buffers>,
    timers: BinaryHeap<Reverse<(Instant, u32)>>,
    /// Members that have had nothing to do at some time since they were last picked.
    idle: Vec<u32>,
    busy: usize,
    random: fastrand::Rng,
    /// Rises whenever a node has done all that it had to.
    pub(super) progress: u64,
    /// The number of its first node among all of the test's.
    pub(super) first: usize,
    /// What the nodes run at first, if they are to take updates.
    pub(super) firmware: Option<Firmware>,
    /// How many nodes have restarted as new firmware.
    pub(super) updated: usize,
}

type LoadNode = Node<Zeroizing<Vec<u8>>, Board, RamQueue<512>, SystemEntropy>;

struct Member {
    node: Box<LoadNode>,
    /// Kept only by a node that has an update to restart for.
    credential: Option<Credential>,
    measured: u64,
    is_busy: bool,
    is_listed: bool,
    /// Its earliest entry in `timers`.
    timer: Option<Instant>,
}

/// What a node measures, so that the store can be checked without a record of what was sent.
pub(super) fn temperature(node: usize, number: u64) -> f64 {
    (node % 30) as f64 + number as f64 / 100.0
}

impl Fleet {
    pub(super) fn new(socket: FleetSocket) -> Self {
        Self {
            members: Vec::new(),
            socket,
            buffers: Box::new([[0; _]; _]),
            timers: BinaryHeap::new(),
            idle: Vec::new(),
            busy: 0,
            random: fastrand::Rng::with_seed(0),
            progress: 0,
            first: 0,
            firmware: None,
            updated: 0,
        }
    }

    /// How many nodes are waiting for the gateway.
    pub(super) fn busy(&self) -> usize {
        self.busy
    }

    pub(super) fn stats(&self) -> impl Iterator<Item = &Stats> {
        self.members.iter().map(|member| member.node.stats())
    }

    /// How many readings each node has taken.
    pub(super) fn measured(&self) -> Vec<u64> {
        self.members.iter().map(|member| member.measured).collect()
    }

    /// Adds a node, which connects and sends its first reading.
    pub(super) fn boot(&mut self, credential: Credential) -> Result<()> {
        self.members.push(Member {
            credential: self.firmware.map(|_| credential.clone()),
            node: start(credential, Memory::default(), self.firmware)?,
            measured: 0,
            is_busy: false,
            is_listed: false,
            timer: None,
        });
        self.measure(self.members.len() - 1)
    }

    /// Has a node send a reading, if one is idle. Any is as likely as another: in order, they
    /// would flatter the store's cache.
    pub(super) fn measure_anywhere(&mut self) -> Result<bool> {
        while !self.idle.is_empty() {
            let index = self.idle.swap_remove(self.random.usize(..self.idle.len())) as usize;
            self.members[index].is_listed = false;
            if !self.members[index].is_busy {
                return self.measure(index).map(|()| true);
            }
        }
        Ok(false)
    }

    pub(super) fn measure(&mut self, index: usize) -> Result<()> {
        let (member, now) = (&mut self.members[index], now());
        let value = temperature(self.first + index, member.measured);
        member.node.submit(now, &Reading::new("temperature", value).unit("Cel"))?;
        member.measured += 1;
        self.step(index as u32, now)
    }

    /// Deals with the datagrams that have come and the timers that are due. If there are none and
    /// `may_wait`, it waits a moment.
    pub(super) fn turn(&mut self, may_wait: bool) -> Result<()> {
        let mut stirred = Vec::new();
        for batch in 0..BATCHES_PER_TURN {
            let now = now();
            for (index, datagram) in self.socket.receive(&mut self.buffers)? {
                if let Some(member) = self.members.get_mut(index as usize) {
                    let _ = member.node.handle_datagram(now, 0, datagram);
                    stirred.push(index);
                }
            }
            if stirred.is_empty() {
                // Only with the socket empty: an answer that the fleet has not read is not late.
                self.run_timers(now)?;
                if may_wait && batch == 0 {
                    self.socket.wait();
                }
                break;
            }
            stirred.drain(..).try_for_each(|index| self.step(index, now))?;
        }
        Ok(())
    }

    fn run_timers(&mut self, now: Instant) -> Result<()> {
        for _ in 0..256 {
            let Some(&Reverse((due, index))) = self.timers.peek().filter(|next| next.0.0 <= now)
            else {
                break;
            };
            self.timers.pop();
            if self.members[index as usize].timer.take_if(|timer| *timer == due).is_some() {
                self.step(index, now)?;
            }
        }
        Ok(())
    }

    /// Starts a node again, as the firmware that it has installed.
    fn restart(&mut self, index: usize) -> Result<()> {
        let (mut member, last) = (self.members.swap_remove(index), self.members.len());
        let credential = member.credential.take().context("a node has updated twice")?;
        let mut firmware = self.firmware.context("a node has updated without a slot")?;
        firmware.sequence += 1;
        member.node = start(credential, member.node.into_parts().0.into_items(), Some(firmware))?;
        self.members.push(member);
        self.members.swap(index, last);
        self.updated += 1;
        Ok(())
    }

    fn step(&mut self, index: u32, now: Instant) -> Result<()> {
        let node = &self.members[index as usize].node;
        // Its queue is in RAM, and would be lost.
        if node.wants_restart() && node.queued() == 0 {
            self.restart(index as usize)?;
        }
        let member = &mut self.members[index as usize];
        let mut buffer = [0; MAX_DATAGRAM];
        while let Some(transmit) = member.node.poll_transmit(now, &mut buffer) {
            self.socket.send(index, &buffer[..transmit.length]);
        }
        if let Some(deadline) = member.node.deadline()
            && member.timer.is_none_or(|timer| deadline < timer)
        {
            member.timer = Some(deadline);
            self.timers.push(Reverse((deadline, index)));
        }
        let is_busy = !member.node.is_settled();
        match (std::mem::replace(&mut member.is_busy, is_busy), is_busy) {
            (false, true) => self.busy += 1,
            (true, false) => {
                self.busy -= 1;
                self.progress += 1;
                if !std::mem::replace(&mut member.is_listed, true) {
                    self.idle.push(index);
                }
            }
            _ => (),
        }
        Ok(())
    }
}

fn start(
    credential: Credential,
    items: Memory,
    firmware: Option<Firmware>,
) -> Result<Box<LoadNode>> {
    let mut settings = Settings::default();
    settings.firmware = "fyber load";
    let board = Board::new(items, firmware)?;
    Ok(Box::new(Node::new(credential, settings, board, RamQueue::new(), SystemEntropy)?))
}
