//! `node`.

use std::collections::HashSet;
use std::io::BufReader;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fyber::Sample;
use fyber::files::with_suffix;
use fyber::host::{self, Endpoint, Network, Patience, RetainedFile, Runner};
use fyber::input::lines::{Lines, LocalTimes, Reply};
use fyber::input::stdin::StoppableStdin;
use fyber::input::text::look_alike;
use fyber::input::time::parse_duration;
use fyber::input::zone::Zone;
use fyber::output::count;
use fyber_node::{MAX_DATAGRAM, MIN_DATAGRAM, Pacing, Queue, RamQueue, Settings, Storage, Suite};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::timeout;

use super::node_image::ImageOptions;
use super::node_program::{Program, Replies};
use crate::console::{self, Console, Reported};

const MAX_GATEWAYS: usize = 8;
const MAX_WARNINGS: usize = 100;
/// About 2,000 readings.
const QUEUE_BYTES: usize = 64 << 10;
/// Readings parsed while the node is busy, so that its records leave full.
const READ_AHEAD: usize = 128;
/// How long a node that is told to stop goes on delivering what it has read.
const GRACE: Duration = Duration::from_secs(2);
/// How long it then waits for the answers to what it has sent, so that its count is exact.
const LAST_ANSWERS: Duration = Duration::from_millis(500);
/// Counting the input that is left takes this long only if its thread is stuck on standard error.
const COUNT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(
    after_help = r#"Input:  {"name":"temperature","value":21.5,"unit":"Cel"}, optionally with "time"
        or SenML: [{"n":"temperature","v":21.5,"u":"Cel"}]
        or, with --replies: {"reply":1,"ok":true,"result":"..."}
Output: {"command":"..."} or {"setting":"interval","value":60}, with --replies also an "id""#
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
    /// Print each command and setting with an id, and wait for the input line that replies to it
    #[arg(long)]
    replies: bool,
    /// The longest wait for a reply; the command then ends as unknown, and a setting stays pending
    #[arg(long, value_name = "S", default_value = "300", value_parser = parse_duration, requires = "replies")]
    reply_timeout: Duration,
    /// The zone of times that name none, such as Europe/Berlin or -05:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<Zone>,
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
        settings.takes_settings = true;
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
        let (replier, replies) = self.replies.then(|| mpsc::channel(READ_AHEAD)).unzip();
        let times = LocalTimes::new(self.time_zone.clone());
        std::thread::Builder::new()
            .spawn(move || read_input(stdin, times, &sender, replier, &flag))?;

        let replies = replies.map(|lines| Replies::new(lines, self.reply_timeout));
        let program = &mut Program::new(console, replies);
        let finished = loop {
            tokio::select! {
                result = runner.run(&mut input, program, patience) => {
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
                let result = timeout(GRACE, runner.run(&mut input, program, patience)).await;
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

/// Passes on the readings and replies of standard input. A bad line is reported, and costs no other.
fn read_input(
    stdin: StoppableStdin,
    mut times: LocalTimes,
    readings: &Sender<Sample>,
    replies: Option<Sender<Reply>>,
    bad_input: &AtomicBool,
) {
    let report = |error| {
        bad_input.store(true, Ordering::Relaxed);
        console::error(&error);
    };
    let mut lines = Lines::new(BufReader::new(stdin));
    let mut warned_of = HashSet::new();
    while let Ok(Some(line)) = lines.read().context("cannot read standard input").map_err(report) {
        let samples = match (line.reply(), &replies) {
            (Ok(None), _) => line.samples(&mut times),
            (_, None) => Err(anyhow!("a reply needs --replies")),
            (Err(cause), _) => Err(cause),
            (Ok(Some(reply)), Some(to)) => {
                to.try_send(reply).map(|()| Vec::new()).or(Err(anyhow!("too many replies")))
            }
        };
        let samples = samples.with_context(|| format!("standard input, line {}", line.number));
        for sample in samples.map_err(report).unwrap_or_default() {
            if let Some(warning) = look_alike(&sample.name)
                && warned_of.len() < MAX_WARNINGS
                && warned_of.insert(Arc::clone(&sample.name))
            {
                console::warning(format_args!("standard input, line {}: {warning}", line.number));
            }
            if readings.blocking_send(sample).is_err() {
                return;
            }
        }
    }
}
