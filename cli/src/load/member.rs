//! One node of the load test. Between readings it is in a deep sleep, and keeps what a real one would.

use std::time::Duration;

use anyhow::{Context, Result};
use fyber_gateway::Credential;
use fyber_node::update::Firmware;
use fyber_node::{Instant, Node, RETAINED_SIZE, RamQueue, Settings, Stats, Wake};
use fyber_proto::{DeviceId, Secret};
use zeroize::Zeroizing;

use crate::host::{Board, Memory, SystemEntropy};

pub(super) type LoadNode = Node<Zeroizing<Vec<u8>>, Board, RamQueue<512>, SystemEntropy>;

/// What sets one credential apart. The rest is the gateway's keys, which are kilobytes.
pub(super) struct Identity(DeviceId, Secret, [u8; 4]);

impl Identity {
    pub(super) fn of(credential: &Credential) -> Self {
        let checksum = credential.as_bytes().last_chunk().copied().unwrap_or_default();
        Self(credential.device_id(), credential.seed(), checksum)
    }

    pub(super) fn credential(&self, like: &Credential) -> Credential {
        like.twin(self.0, &self.1, self.2)
    }
}

/// What the nodes of a fleet have in common.
#[derive(Clone)]
pub(super) struct Model {
    /// Any one of their credentials.
    pub(super) credential: Credential,
    /// What they run at first, if they are to take updates. Then they stay awake.
    pub(super) firmware: Option<Firmware>,
}

/// What a node has done, over all of its wakings.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) acknowledged: u64,
    pub(super) fulls: u32,
    pub(super) resumes: u32,
}

impl Totals {
    fn with(self, stats: &Stats) -> Self {
        Self {
            acknowledged: self.acknowledged + stats.acknowledged,
            fulls: self.fulls + stats.fulls,
            resumes: self.resumes + stats.resumes,
        }
    }
}

pub(super) struct Member {
    identity: Identity,
    /// At most one of the two is there.
    node: Option<Box<LoadNode>>,
    sleeper: Option<Box<Sleeper>>,
    before_waking: Totals,
    pub(super) measured: u64,
    pub(super) is_busy: bool,
    pub(super) is_listed: bool,
    /// Its earliest entry among the fleet's timers.
    pub(super) timer: Option<Instant>,
}

struct Sleeper {
    image: [u8; RETAINED_SIZE],
    flash: Memory,
    since: Instant,
}

impl Member {
    pub(super) fn boot(identity: Identity, model: &Model) -> Result<Self> {
        Ok(Self {
            node: Some(boot(&identity, model, Memory::default(), model.firmware)?),
            identity,
            sleeper: None,
            before_waking: Totals::default(),
            measured: 0,
            is_busy: false,
            is_listed: false,
            timer: None,
        })
    }

    /// `None` while it sleeps.
    pub(super) fn node(&mut self) -> Option<&mut LoadNode> {
        self.node.as_deref_mut()
    }

    pub(super) fn totals(&self) -> Totals {
        self.node.as_ref().map_or(self.before_waking, |node| self.before_waking.with(node.stats()))
    }

    pub(super) fn sleep(&mut self, now: Instant) {
        self.before_waking = self.totals();
        let Some(mut node) = self.node.take() else { return };
        let mut image = [0; RETAINED_SIZE];
        node.retain(now, &mut image);
        let flash = node.into_parts().0.into_items();
        (self.sleeper, self.timer) = (Some(Box::new(Sleeper { image, flash, since: now })), None);
    }

    pub(super) fn wake(&mut self, model: &Model, now: Instant) -> Result<&mut LoadNode> {
        if let Some(sleeper) = self.sleeper.take() {
            let Sleeper { mut image, flash, since } = *sleeper;
            let slept = Duration::from_millis(now.millis_since(since));
            let (wake, board) = (Wake::new(&mut image, now).after(slept), Board::Plain(flash));
            let credential = self.identity.credential(&model.credential);
            let node =
                Node::wake(wake, credential, settings(), board, RamQueue::new(), SystemEntropy);
            self.node = Some(Box::new(node?));
        }
        self.node().context("a node has failed to start")
    }

    /// Starts the node again, as the firmware that it has installed.
    pub(super) fn restart(&mut self, model: &Model) -> Result<()> {
        self.before_waking = self.totals();
        let (node, mut firmware) =
            self.node.take().zip(model.firmware).context("a node has updated without a slot")?;
        firmware.sequence += 1;
        let flash = node.into_parts().0.into_items();
        self.node = Some(boot(&self.identity, model, flash, Some(firmware))?);
        Ok(())
    }
}

fn boot(
    identity: &Identity,
    model: &Model,
    flash: Memory,
    firmware: Option<Firmware>,
) -> Result<Box<LoadNode>> {
    let (credential, board) =
        (identity.credential(&model.credential), Board::new(flash, firmware)?);
    Ok(Box::new(Node::new(credential, settings(), board, RamQueue::new(), SystemEntropy)?))
}

fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.firmware = "fyber load";
    settings
}
