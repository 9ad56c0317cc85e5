//! One node of the demonstration.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use fyber_gateway::{Credential, Timestamp};
use fyber_node::{Event, RamQueue, ResetCause, Setting, Settings, Stats, Suite, Time, Value};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::Script;
use super::showcase::{Role, label};
use crate::host::{Answer, Application, Board, Endpoint, Memory, Network, Patience, Runner};

/// What these nodes tell the gateway that they run.
pub(super) const FIRMWARE: &str = "fyber demo";
const PATIENCE: Duration = Duration::from_secs(60);
/// The interval that a simulated room declares, with room for a lossy link.
const DECLARED: Duration = Duration::from_secs(10);
/// Long enough to watch a rollout, and short enough not to fall overdue.
const RESTART_TIME: Duration = Duration::from_secs(6);
const QUEUE_BYTES: usize = 32 << 10;

/// What the nodes share.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) gateway: SocketAddr,
    pub(super) loss: f64,
    pub(super) acknowledged: Arc<AtomicU64>,
}

/// What one node saw.
#[derive(Clone, Default)]
pub(super) struct Trace {
    pub(super) suite: Option<Suite>,
    pub(super) handshake_bytes: u64,
    pub(super) handshake_time: Duration,
    pub(super) failure: Option<String>,
}

/// Boots after `delay`, and sends all of `script`.
pub(super) async fn run(
    credential: Credential,
    script: Arc<Script>,
    role: Option<Role>,
    delay: Duration,
    shared: Shared,
) -> Trace {
    sleep(delay).await;
    let mut observer =
        Observer { shared, boot: Instant::now(), counted: 0, trace: Trace::default() };
    // On the heap, and only from boot on: the future holds the node and its queue.
    let result = Box::pin(send(credential, &script, role, &mut observer)).await;
    Trace { failure: result.err().map(|error| format!("{error:#}")), ..observer.trace }
}

async fn send(
    credential: Credential,
    script: &Script,
    role: Option<Role>,
    observer: &mut Observer,
) -> Result<()> {
    let mut settings = Settings::default();
    settings.firmware = FIRMWARE;
    settings.report_interval = matches!(script, Script::Simulated { .. }).then_some(DECLARED);
    // These nodes have no battery to save, so they may retry quickly.
    settings.first_timeout = Duration::from_millis(250);
    settings.max_backoff = Duration::from_secs(2);
    if let Some(Role { firmware, .. }) = role {
        settings.firmware = label(firmware.sequence).leak();
        (settings.takes_settings, settings.reset_cause) = (true, Some(ResetCause::PowerOn));
    }
    let network = Network::new(&[Endpoint::Address(observer.shared.gateway)]).await;
    let storage = Board::new(Memory::default(), role.map(|role| role.firmware))?;
    let queue = RamQueue::<QUEUE_BYTES>::new();
    let network = network.with_loss(observer.shared.loss);
    let mut runner = Runner::new(credential.clone(), settings, storage, queue, network)?;

    let (sender, mut input) = mpsc::channel(256);
    let boot = observer.boot;
    let measure = async move {
        for (index, mut sample) in (0..).map_while(|index| script.sample(index)).enumerate() {
            let due = boot + script.due(index);
            if due > Instant::now() {
                sleep_until(due).await;
            }
            // It may have to wait for a restart.
            if role.is_some() {
                sample.time = Time::Unix(Timestamp::now().unix_millis());
            }
            sender.send(sample).await?;
        }
        anyhow::Ok(())
    };
    let patience = Patience { first_contact: PATIENCE, later: PATIENCE };
    let serve = async {
        runner.run(&mut input, observer, patience).await?;
        observer.trace.handshake_bytes = runner.stats().handshake_bytes;
        while let Some(Role { mut firmware, reverts }) = role.filter(|_| runner.wants_restart()) {
            sleep(RESTART_TIME).await;
            firmware.sequence += u64::from(!reverts);
            settings.firmware = label(firmware.sequence).leak();
            settings.reset_cause =
                Some(if reverts { ResetCause::Watchdog } else { ResetCause::Software });
            runner = runner.restart_from(|board, queue| {
                let board = Board::new(board.into_items(), Some(firmware))?;
                Ok((credential.clone(), settings, board, queue))
            })?;
            observer.counted = 0;
            runner.run(&mut input, observer, patience).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(measure, serve).map(drop)
}

struct Observer {
    shared: Shared,
    boot: Instant,
    counted: u64,
    trace: Trace,
}

impl Application for Observer {
    fn command(&mut self, command: &[u8]) -> Result<()> {
        anyhow::ensure!(command == b"ping", "a node of the demonstration knows only `ping`");
        Ok(())
    }

    fn begin_setting(&mut self, Setting { key, value, .. }: Setting<'_>) -> Option<Answer> {
        Some(Answer::Setting(match (key, value) {
            ("led", None | Some(Value::Boolean(_))) => Ok(()),
            _ => Err("this node knows only `led`, true or false".into()),
        }))
    }

    fn event(&mut self, event: Event) {
        if let (Event::Connected { suite, .. }, None) = (event, self.trace.suite) {
            self.trace.suite = Some(suite);
            self.trace.handshake_time = self.boot.elapsed();
        }
    }

    fn progress(&mut self, stats: &Stats) {
        self.shared.acknowledged.fetch_add(stats.acknowledged - self.counted, Ordering::Relaxed);
        self.counted = stats.acknowledged;
    }
}
