//! Drives one node's state machine from a channel of readings, its sockets and the clock.

use std::task::{self, Poll};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use fyber_gateway::Credential;
use fyber_node::update::Consent;
use fyber_node::{
    Entropy, Event, Failure, Node, Queue, Setting, Settings, Stats, Storage, SubmitError,
};
use tokio::sync::mpsc::{Receiver, error::TryRecvError};
use zeroize::Zeroizing;

use super::{Network, RetainedFile, now};
use crate::Sample;

/// More than any datagram of the protocol, so that a longer one is not cut down to a valid size.
const BUFFER: usize = 1500;
/// The event loop's timers stand still during a suspend, so none runs longer than this.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// How long a node that has woken waits for a reading, before it asks for commands without one.
const FIRST_READING_WAIT: Duration = Duration::from_secs(1);

/// A node that waits to restart takes readings again once its gateway has been silent this long.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);

/// The start of 2026. A system whose date is earlier has not been given one.
const EARLIEST_DATE: Duration = Duration::from_secs(1_767_225_600);

/// What a node works for.
pub trait Application {
    /// Runs a command. The text of an error goes back to the operator.
    fn command(&mut self, command: &[u8]) -> Result<()>;

    /// Starts a command. Unless it returns the outcome, [`poll_answer`](Self::poll_answer) gives that.
    fn begin_command(&mut self, command: &[u8]) -> Option<Answer> {
        let outcome = self.command(command).map(|()| String::new());
        Some(Answer::Command(outcome.map_err(|error| error.to_string())))
    }

    /// The same for a setting, if the node takes any.
    fn begin_setting(&mut self, _setting: Setting<'_>) -> Option<Answer> {
        Some(Answer::NoMoreSettings)
    }

    /// The outcome of something that it has begun.
    fn poll_answer(&mut self, _context: &mut task::Context<'_>) -> Poll<Answer> {
        Poll::Pending
    }

    /// Whether it can answer no more, so that commands had better wait at the gateway.
    fn has_ended(&self) -> bool {
        false
    }

    /// Hears whether the input waits for room in the queue.
    fn note_backlog(&mut self, _is_input_held: bool) {}

    /// Hears of each event.
    fn event(&mut self, event: Event);

    /// Sees the counters after each step.
    fn progress(&mut self, _stats: &Stats) {}
}

/// What an [`Application`] makes of a command or a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// The command's result, or why it failed.
    Command(Result<String, String>),
    /// Why nobody knows whether the command has run.
    CommandInDoubt(String),
    /// The setting is accepted, or why not.
    Setting(Result<(), String>),
    /// The setting stays pending, as do all others until the node starts again.
    NoMoreSettings,
}

/// How long to wait for the gateway without any progress.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// Until it has answered once.
    pub first_contact: Duration,
    /// From then on.
    pub later: Duration,
}

/// A node with its network.
pub struct Runner<S: Storage, Q: Queue> {
    node: Node<Zeroizing<Vec<u8>>, S, Q, SystemEntropy>,
    network: Network,
    /// A reading that found the queue full.
    held: Option<Sample>,
    connected: bool,
    failure: Option<Failure>,
    retained: Option<RetainedFile>,
    /// The system's date is believed only from this one on.
    earliest_date: SystemTime,
    /// What the gateway acknowledged before the last restart.
    delivered_before: u64,
    is_stopping: bool,
    /// How many commands and settings the application has begun and not answered.
    unanswered: u8,
}

pub(crate) struct SystemEntropy;

impl Entropy for SystemEntropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        // The node mixes in its seed and boot counter, and so outlives a generator that fails.
        if let Err(error) = getrandom::fill(bytes) {
            tracing::error!("the system's random generator failed: {error}");
        }
    }
}

impl<S: Storage, Q: Queue> Runner<S, Q> {
    /// Boots the node.
    pub fn new(
        credential: Credential,
        settings: Settings,
        storage: S,
        queue: Q,
        network: Network,
    ) -> Result<Self> {
        Self::wake(None, credential, settings, storage, queue, network)
    }

    /// Wakes the node in the session that is `retained`, if there is one, or else boots it.
    pub fn wake(
        mut retained: Option<RetainedFile>,
        credential: Credential,
        settings: Settings,
        storage: S,
        queue: Q,
        network: Network,
    ) -> Result<Self> {
        let node = match &mut retained {
            Some(file) => {
                Node::wake(file.wake(), credential, settings, storage, queue, SystemEntropy)
            }
            None => Node::new(credential, settings, storage, queue, SystemEntropy),
        };
        let node = node.context("the node cannot start")?;
        let earliest_date = SystemTime::UNIX_EPOCH + EARLIEST_DATE;
        Ok(Self {
            node,
            network,
            held: None,
            connected: false,
            failure: None,
            retained,
            earliest_date,
            delivered_before: 0,
            is_stopping: false,
            unanswered: 0,
        })
    }

    /// Whether an update has been installed, and the node is to be [restarted](Self::restart).
    pub fn wants_restart(&self) -> bool {
        self.node.wants_restart() && !self.is_stopping
    }

    /// Shuts the node down, and boots another in its place. `open` may take the same files.
    pub fn restart(
        self,
        open: impl FnOnce() -> Result<(Credential, Settings, S, Q)>,
    ) -> Result<Self> {
        self.restart_from(|storage, queue| {
            drop((storage, queue));
            open()
        })
    }

    /// The same, for a node whose storage and queue are in memory.
    pub(crate) fn restart_from(
        self,
        open: impl FnOnce(S, Q) -> Result<(Credential, Settings, S, Q)>,
    ) -> Result<Self> {
        let delivered_before = self.delivered();
        let (storage, queue) = self.node.into_parts();
        let (credential, settings, storage, queue) = open(storage, queue)?;
        let node = Node::new(credential, settings, storage, queue, SystemEntropy);
        let node = node.context("the node cannot restart")?;
        Ok(Self { node, delivered_before, ..self })
    }

    /// Leaves an update where it is, for the next run to go on with.
    pub fn stop_updating(&mut self) {
        self.node.set_update_consent(Consent::Nothing);
        self.is_stopping = true;
    }

    /// Says that the system's date was `date` before. If it is earlier now, its clock was reset.
    pub fn has_seen_date(&mut self, date: SystemTime) {
        self.earliest_date = self.earliest_date.max(date);
    }

    /// Leaves the session in the file that it came from, if any.
    pub fn sleep(mut self) -> Result<()> {
        let (Some(mut file), now) = (self.retained, now()) else { return Ok(()) };
        self.node.retain(now, &mut file.image);
        file.store(now)
    }

    /// The readings that the gateway has acknowledged.
    pub fn delivered(&self) -> u64 {
        self.delivered_before + self.stats().acknowledged
    }

    /// The node's counters, since it last started.
    pub fn stats(&self) -> &Stats {
        self.node.stats()
    }

    /// The readings that it has taken from its input, and the gateway has not acknowledged.
    pub fn unacknowledged(&self) -> u64 {
        self.node.queued() + u64::from(self.held.is_some())
    }

    /// Takes in the acknowledgements that are still on their way, and sends nothing. It ends once
    /// the queue is empty.
    pub async fn listen(&mut self) {
        let mut buffer = [0; BUFFER];
        while self.node.queued() > 0 {
            if let Some((length, gateway)) = self.network.receive(&mut buffer).await {
                self.receive(gateway, &mut buffer[..length]);
            }
        }
    }

    /// Runs until `input` has ended, all of it is acknowledged and neither a command nor an update
    /// is under way, or until the node can [restart](Self::wants_restart) without loss.
    /// Nothing is lost if the future is dropped: it can be called again.
    pub async fn run(
        &mut self,
        input: &mut Receiver<Sample>,
        application: &mut impl Application,
        patience: Patience,
    ) -> Result<()> {
        let mut buffer = [0; BUFFER];
        let (mut progress, mut waiting_since) = (self.stats().progress, None);
        let check_in_at = now() + FIRST_READING_WAIT;
        loop {
            // A restart needs an empty queue, which steady input might never leave.
            let is_draining = self.wants_restart()
                && waiting_since.is_none_or(|since| now() - since < DRAIN_PATIENCE);
            let ended = self.take_input(input, is_draining)?;
            self.step(application, &mut buffer);
            let settled = self.node.is_settled() && self.held.is_none();
            let now = now();
            // A node that woke in its session hears of commands only once it has spoken.
            let is_unheard = settled && self.stats().datagrams_sent == 0;
            if is_unheard && (ended || now >= check_in_at) {
                self.node.check_in();
                continue;
            }
            let is_updating = self.node.is_updating() && !self.is_stopping;
            if settled && (self.wants_restart() || (ended && !is_updating)) {
                return Ok(());
            }
            // A slow application is no fault of the gateway's.
            let awaits_gateway = !settled && (self.unanswered == 0 || self.unacknowledged() > 0);
            if !awaits_gateway || progress != self.stats().progress {
                (progress, waiting_since) = (self.stats().progress, None);
            }

            let mut sleep = self.node.deadline().map_or(LONGEST_SLEEP, |deadline| deadline - now);
            if is_unheard {
                sleep = sleep.min(check_in_at - now);
            }
            if awaits_gateway {
                let limit = if self.connected || progress > 0 {
                    patience.later
                } else {
                    patience.first_contact
                };
                match limit.checked_sub(now - *waiting_since.get_or_insert(now)) {
                    Some(left) => sleep = sleep.min(left),
                    None => bail!(self.explain_silence(limit)),
                }
            }
            application.note_backlog(self.held.is_some());
            let has_room = self.held.is_none() && !ended && !is_draining;
            tokio::select! {
                received = self.network.receive(&mut buffer) => {
                    if let Some((length, gateway)) = received {
                        self.receive(gateway, &mut buffer[..length]);
                    }
                }
                answer = std::future::poll_fn(|it| application.poll_answer(it)) => self.finish(answer),
                sample = input.recv(), if has_room => self.held = sample,
                () = tokio::time::sleep(sleep.min(LONGEST_SLEEP)) => {}
            }
        }
    }

    fn receive(&mut self, gateway: u8, datagram: &mut [u8]) {
        if let Err(reason) = self.node.handle_datagram(now(), gateway, datagram) {
            tracing::debug!("dropped a datagram: {reason}");
        }
    }

    /// Queues all that is ready and fits, so that records leave full. True at the input's end.
    fn take_input(&mut self, input: &mut Receiver<Sample>, is_draining: bool) -> Result<bool> {
        let date = SystemTime::now();
        if date >= self.earliest_date {
            self.node
                .set_time(now(), date.duration_since(SystemTime::UNIX_EPOCH)?.as_millis() as u64);
        }
        let mut next = || if is_draining { Err(TryRecvError::Empty) } else { input.try_recv() };
        loop {
            let sample = match self.held.take().map_or_else(&mut next, Ok) {
                Ok(sample) => sample,
                Err(error) => return Ok(error == TryRecvError::Disconnected),
            };
            if let Err(error) = self.node.submit(now(), &sample.as_reading()) {
                self.held = Some(sample);
                return match error {
                    SubmitError::QueueFull => Ok(false),
                    error => Err(error).context("cannot queue a reading"),
                };
            }
        }
    }

    fn step(&mut self, application: &mut impl Application, buffer: &mut [u8]) {
        if application.has_ended() {
            self.node.stop_taking_commands();
        }
        loop {
            if let Some(command) = self.node.take_command(now()) {
                self.unanswered += 1;
                application.begin_command(command).into_iter().for_each(|it| self.finish(it));
            }
            while let Some(setting) = self.node.take_setting() {
                self.unanswered += 1;
                application.begin_setting(setting).into_iter().for_each(|it| self.finish(it));
            }
            let Some(transmit) = self.node.poll_transmit(now(), buffer) else { break };
            self.network.send(transmit.gateway, &buffer[..transmit.length]);
        }
        while let Some(event) = self.node.poll_event() {
            match event {
                Event::Connected { .. } => (self.connected, self.failure) = (true, None),
                // A refusal says more than the silence that may follow it.
                Event::Failed(Failure::NoAnswer) => {}
                Event::Failed(failure) => self.failure = Some(failure),
                _ => {}
            }
            application.event(event);
        }
        application.progress(self.node.stats());
    }

    fn finish(&mut self, answer: Answer) {
        self.unanswered = self.unanswered.saturating_sub(1);
        match &answer {
            Answer::Command(Ok(result)) => self.node.finish_command(Ok(result.as_bytes())),
            Answer::Command(Err(cause)) => self.node.finish_command(Err(cause.as_bytes())),
            Answer::CommandInDoubt(cause) => self.node.abandon_command(cause.as_bytes()),
            Answer::Setting(Ok(())) => self.node.finish_setting(Ok(())),
            Answer::Setting(Err(reason)) => self.node.finish_setting(Err(reason)),
            Answer::NoMoreSettings => self.node.stop_taking_settings(),
        }
    }

    fn explain_silence(&self, waited: Duration) -> String {
        let cause = match self.failure {
            Some(failure) => format!("{failure}; its log says more"),
            None => "no answer; check that it is running and that it issued this credential, \
                     and see its log"
                .to_owned(),
        };
        format!(
            "gave up on the gateway at {} after {} s: {cause}",
            self.network.describe(),
            waited.as_secs_f64(),
        )
    }
}
