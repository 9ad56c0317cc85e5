//! `node`.

use std::io::BufReader;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use fyber::Sample;
use fyber::files::with_suffix;
use fyber::host::{self, Application, Endpoint, Network, Patience, RetainedFile, Runner};
use fyber::input::lines::Lines;
use fyber::input::stdin::StoppableStdin;
use fyber::input::time::parse_duration;
use fyber::output::count;
use fyber_node::update::UpdateEvent;
use fyber_node::{
    Event, MAX_DATAGRAM, MIN_DATAGRAM, Pacing, Queue, RamQueue, Settings, Storage, Suite,
};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::timeout;

use super::node_image::ImageOptions;
use crate::console::{self, Console, Reported};

const MAX_GATEWAYS: usize = 8;
/// About 2,000 readings.
const QUEUE_BYTES: usize = 64 << 10;
/// Readings parsed while the node is busy, so that its records leave full.
const READ_AHEAD: usize = 128;
/// How long a node that is told to stop goes on delivering what it has read.
const GRACE: Duration = Duration::from_secs(2);
/// How long it then waits for the answers to what it has sent, so that its count is exact.
const LAST_ANSWERS: Duration = Duration::from_millis(500);
/// How long a command waits for the reader of standard output. The node does nothing meanwhile.
const OUTPUT_PATIENCE: Duration = Duration::from_secs(2);
/// Counting the input that is left takes this long only if its thread is stuck on standard error.
const COUNT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(
    after_help = r#"Input:  {"name":"temperature","value":21.5,"unit":"Cel"}, optionally with "time"
        or SenML: [{"n":"temperature","v":21.5,"u":"Cel"}]
Output: {"command":"..."}"#
)]
pub(super) struct Node {
    /// The device's credential
    #[arg(long, value_name = "FILE")]
    credential: PathBuf,
    /// The gateway's name or address; give several to fall back on
    #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',')]
    gateway: Vec<Endpoint>,
    /// The file that stands in for flash [default: the credential's name and .state]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Keep unacknowledged readings in a file beside the state, for the next run to deliver
    #[arg(long)]
    keep_queue: bool,
    /// Leave the session in this file at exit, and take it back at the next start, as firmware does
    /// with RAM that survives deep sleep
    #[arg(long, value_name = "FILE")]
    retain: Option<PathBuf>,
    /// The largest datagram to send or receive, from 64 to 1232
    #[arg(long, value_name = "BYTES", default_value_t = MAX_DATAGRAM as u16)]
    #[arg(value_parser = clap::value_parser!(u16).range(MIN_DATAGRAM as i64..=MAX_DATAGRAM as i64))]
    datagram: u16,
    /// Act as a firmware that has only these suites [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    suites: Vec<Suite>,
    /// Give up after waiting this long for the gateway without progress [default: 60 until it has
    /// answered once, then never]
    #[arg(long, value_name = "S", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// How long to wait for an answer before the round trip has been measured
    #[arg(long, value_name = "S", default_value = "1", value_parser = parse_duration)]
    first_timeout: Duration,
    /// The longest wait between two tries
    #[arg(long, value_name = "S", default_value = "60", value_parser = parse_duration)]
    max_backoff: Duration,
    /// Allow one burst of datagrams in this time
    #[arg(long, value_name = "S", value_parser = parse_duration)]
    pace: Option<Duration>,
    /// The datagrams in a burst
    #[arg(long, value_name = "N", default_value_t = 1, requires = "pace")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    burst: u8,
    /// Declare how often this node reports, so that the gateway can tell when it is overdue
    #[arg(long, value_name = "S", value_parser = parse_duration)]
    interval: Option<Duration>,
    /// Ask for commands after this long without traffic
    #[arg(long, value_name = "S", default_value = "60", value_parser = parse_duration)]
    poll: Duration,
    /// The firmware version to declare, of at most 32 bytes
    #[arg(long, value_name = "TEXT", default_value = concat!("fyber ", env!("CARGO_PKG_VERSION")))]
    firmware: String,
    #[command(flatten)]
    image: ImageOptions,
}

impl Node {
    fn settings(&self) -> Result<Settings> {
        ensure!(
            self.gateway.len() <= MAX_GATEWAYS,
            "give at most {MAX_GATEWAYS} gateway addresses"
        );
        let mut settings = Settings::default();
        settings.gateways = self.gateway.len() as u8;
        settings.datagram_size = self.datagram;
        settings.first_timeout = self.first_timeout;
        settings.max_backoff = self.max_backoff;
        settings.pacing = self.pace.map(|interval| Pacing { burst: self.burst, interval });
        settings.report_interval = self.interval;
        settings.poll_interval = Some(self.poll);
        settings.firmware = self.firmware.clone().leak();
        if !self.suites.is_empty() {
            settings.suites = self.suites.iter().copied().collect();
        }
        Ok(settings)
    }

    fn state(&self) -> PathBuf {
        self.state.clone().unwrap_or_else(|| with_suffix(&self.credential, ".state"))
    }

    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let open_state = || host::open_storage(&self.state());
        match self.image.read()? {
            Some(image) => self.run_on(|settings| image.join(open_state()?, settings), console),
            None => self.run_on(|_| open_state(), console),
        }
    }

    fn run_on<S: Storage>(
        &self,
        open_storage: impl Fn(&mut Settings) -> Result<S>,
        console: &mut Console,
    ) -> Result<()> {
        let (queue, runtime) = (with_suffix(&self.state(), ".queue"), host::runtime()?);
        // Readings that an earlier run kept must not be stranded by a forgotten flag.
        if self.keep_queue || queue.exists() {
            runtime.block_on(self.drive(open_storage, || host::open_queue(&queue), console))
        } else {
            let open_queue = || Ok(RamQueue::<QUEUE_BYTES>::new());
            runtime.block_on(self.drive(open_storage, open_queue, console))
        }
    }

    async fn drive<S: Storage, Q: Queue>(
        &self,
        open_storage: impl Fn(&mut Settings) -> Result<S>,
        open_queue: impl Fn() -> Result<Q>,
        console: &mut Console,
    ) -> Result<()> {
        let (settings, credential) = (self.settings()?, host::read_credential(&self.credential)?);
        let last_written = self.state().metadata().and_then(|state| state.modified());
        let open = || {
            let mut settings = settings;
            let storage = open_storage(&mut settings)?;
            Ok((credential.clone(), settings, storage, open_queue()?))
        };
        let (credential, settings, storage, queue) = open()?;
        // Only now, so that the state's lock keeps a second node from this file too.
        let retained = self.retain.as_deref().map(RetainedFile::take).transpose()?;
        let network = Network::new(&self.gateway).await;
        let mut runner = Runner::wake(retained, credential, settings, storage, queue, network)?;
        runner.has_seen_date(last_written.unwrap_or(UNIX_EPOCH));
        let patience = Patience {
            first_contact: self.timeout.unwrap_or(Duration::from_secs(60)),
            later: self.timeout.unwrap_or(Duration::MAX),
        };
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (sender, mut input) = mpsc::channel(READ_AHEAD);
        let bad_input = Arc::new(AtomicBool::new(false));
        let flag = bad_input.clone();
        let (stdin, stop) = StoppableStdin::new()?;
        std::thread::Builder::new().spawn(move || read_input(stdin, &sender, &flag))?;

        let printer = &mut Printer(console);
        let finished = loop {
            tokio::select! {
                result = runner.run(&mut input, printer, patience) => {
                    if result.is_err() || !runner.wants_restart() {
                        break Some(result);
                    }
                }
                _ = interrupt.recv() => break None,
                _ = terminate.recv() => break None,
            }
            // As firmware would, so that the gateway hears of the new image before the node exits.
            runner = runner.restart(open)?;
        };
        drop(stop);
        let result = match finished {
            Some(result) => result,
            None => {
                runner.stop_updating();
                let result = timeout(GRACE, runner.run(&mut input, printer, patience)).await;
                let _ = timeout(LAST_ANSWERS, runner.listen()).await;
                result.unwrap_or(Ok(()))
            }
        };
        let (unqueued, is_all) = count_rest(&mut input).await;
        let (left, delivered) = (runner.unacknowledged() + unqueued, runner.delivered());
        let summary = format!(
            "stopped with {}{} unacknowledged ({delivered} delivered)",
            if is_all { "" } else { "at least " },
            count(left, "reading"),
        );
        // A run that gave up leaves no session, or the next would begin by waiting out its back-off.
        result.and_then(|()| runner.sleep()).with_context(|| summary.clone())?;
        ensure!(left == 0 && is_all, summary);
        tracing::info!("the gateway acknowledged {}", count(delivered, "reading"));
        if bad_input.load(Ordering::Relaxed) {
            bail!(Reported);
        }
        Ok(())
    }
}

/// Counts the readings that have been read but not queued, and says whether it came to their end.
async fn count_rest(input: &mut Receiver<Sample>) -> (u64, bool) {
    let mut rest = 0;
    loop {
        match timeout(COUNT_PATIENCE, input.recv()).await {
            Ok(Some(_)) => rest += 1,
            end => return (rest, end.is_ok()),
        }
    }
}

/// Passes on the readings of standard input. A bad line is reported, and costs no other line.
fn read_input(stdin: StoppableStdin, readings: &Sender<Sample>, bad_input: &AtomicBool) {
    let report = |error| {
        bad_input.store(true, Ordering::Relaxed);
        console::error(&error);
    };
    let mut lines = Lines::new(BufReader::new(stdin));
    while let Ok(Some(line)) = lines.read().context("cannot read standard input").map_err(report) {
        let samples = line.samples();
        let samples = samples.with_context(|| format!("standard input, line {}", line.number));
        for sample in samples.map_err(report).unwrap_or_default() {
            if readings.blocking_send(sample).is_err() {
                return;
            }
        }
    }
}

/// Hands commands to whoever reads standard output.
struct Printer<'a>(&'a mut Console);

impl Application for Printer<'_> {
    fn command(&mut self, command: &[u8]) -> Result<()> {
        self.0.wait_for_room(OUTPUT_PATIENCE)?;
        self.0.object(&json!({ "command": String::from_utf8_lossy(command) }))?;
        self.0.flush()
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Failed(_) | Event::Update(UpdateEvent::GaveUp(_)) => tracing::warn!("{event}"),
            _ => tracing::info!("{event}"),
        }
    }
}
