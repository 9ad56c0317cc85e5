//! Many nodes on one thread, each the firmware's own state machine with its default settings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;
use fyber_node::{Instant, MAX_DATAGRAM, Reading};

use super::member::{Identity, Member, Model, Totals};
use super::socket::{Buffers, FleetSocket};
use crate::host::now;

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
    pub(super) model: Model,
    /// How many nodes have restarted as new firmware.
    pub(super) updated: usize,
}

/// What a node measures, so that the store can be checked without a record of what was sent.
pub(super) fn temperature(node: usize, number: u64) -> f64 {
    (node % 30) as f64 + number as f64 / 100.0
}

impl Fleet {
    pub(super) fn new(socket: FleetSocket, model: Model) -> Self {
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
            model,
            updated: 0,
        }
    }

    /// How many nodes are waiting for the gateway.
    pub(super) fn busy(&self) -> usize {
        self.busy
    }

    pub(super) fn totals(&self) -> impl ExactSizeIterator<Item = Totals> {
        self.members.iter().map(Member::totals)
    }

    /// How many readings each node has taken.
    pub(super) fn measured(&self) -> Vec<u64> {
        self.members.iter().map(|member| member.measured).collect()
    }

    /// Adds a node, which connects and sends its first reading.
    pub(super) fn boot(&mut self, identity: Identity) -> Result<()> {
        self.members.push(Member::boot(identity, &self.model)?);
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
        member
            .wake(&self.model, now)?
            .submit(now, &Reading::new("temperature", value).unit("Cel"))?;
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
                if let Some(node) = self.members.get_mut(index as usize).and_then(Member::node) {
                    let _ = node.handle_datagram(now, 0, datagram);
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

    fn step(&mut self, index: u32, now: Instant) -> Result<()> {
        let member = &mut self.members[index as usize];
        // Its queue is in RAM, and would be lost.
        if member.node().is_some_and(|node| node.wants_restart() && node.queued() == 0) {
            member.restart(&self.model)?;
            self.updated += 1;
        }
        let Some(node) = member.node() else { return Ok(()) };
        let mut buffer = [0; MAX_DATAGRAM];
        while let Some(transmit) = node.poll_transmit(now, &mut buffer) {
            self.socket.send(index, &buffer[..transmit.length]);
        }
        let (deadline, is_busy) = (node.deadline(), !node.is_settled());
        if !is_busy && self.model.firmware.is_none() {
            member.sleep(now);
        } else if let Some(deadline) = deadline
            && member.timer.is_none_or(|timer| deadline < timer)
        {
            member.timer = Some(deadline);
            self.timers.push(Reverse((deadline, index)));
        }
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
