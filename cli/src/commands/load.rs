//! `load`.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fyber::input::time::parse_duration;
use fyber::load::{self, FloodReport, MAX_DEVICES, Plan, Report, RestartReport, UpdateReport};

use super::Global;
use crate::console::{self, Console};

/// A forgotten test must not fill the disk.
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub(super) struct Load {
    /// How many nodes to run; each takes about 2 KB of memory and 4 KB of disk
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_DEVICES as u64))]
    devices: u64,
    /// For how long they send readings, once all have connected
    #[arg(long, value_name = "S", default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    /// Their class [default: standard]
    #[arg(long, value_name = "C")]
    class: Option<String>,
    /// Then roll a firmware update out to all, and time the readings of one more node meanwhile
    #[arg(long)]
    update: bool,
    /// Then kill the gateway in mid-stream, start it again, and time the fleet's return
    #[arg(long)]
    restart: bool,
    /// Then flood it with forged first messages, while readings go on and new nodes connect
    #[arg(long)]
    flood: bool,
    /// The most datagrams a second in that flood [default: as many as one thread can send]
    #[arg(long, value_name = "N", requires = "flood")]
    flood_rate: Option<NonZeroU32>,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(
        !duration.is_zero() && duration <= LONGEST,
        "expected more than 0, and an hour at most"
    );
    Ok(duration)
}

impl Load {
    /// Only an explicit `--dir` or `--database` counts: the environment is likely to name a gateway
    /// in service.
    pub(super) fn run(self, global: &Global, console: &mut Console) -> Result<()> {
        let Self { devices, seconds, class, update, restart, flood, flood_rate } = self;
        let database = global.database.as_deref().map(str::parse).transpose()?;
        let plan = Plan {
            devices: devices as usize,
            class,
            database,
            duration: seconds,
            update,
            restart,
            flood,
            flood_rate,
        };
        let scratch;
        let dir = match global.dir.as_deref() {
            Some(dir) => dir,
            None => {
                scratch =
                    tempfile::tempdir().context("cannot make a temporary folder; pass --dir")?;
                scratch.path()
            }
        };
        if cfg!(debug_assertions) {
            console::warning("this is a debug build, whose speed says little; use --release");
        }
        let report = load::run(&plan, dir, |phase| console::note(format_args!("{phase}...")))?;
        print(&report, console)?;
        console.flush()?;
        report.verdict()
    }
}

fn print(report: &Report, console: &mut Console) -> Result<()> {
    if console.json {
        return console.object(report);
    }
    let Report { sessions, suite, bytes_per_session, sent, lost, wrong, .. } = report;
    let (per_cpu, per_second) = (report.readings_per_cpu_second, report.readings_per_second);
    let restart = |RestartReport { resumed, seconds, .. }: &RestartReport| {
        format!("{resumed} nodes resumed; all were back in {seconds:.1} s")
    };
    let update = |UpdateReport { installed, seconds, bytes, before, during, .. }: &UpdateReport| {
        format!(
            "{installed} nodes in {seconds:.1} s; memory grew by {:.1} MB, and 99% of another \
             node's readings took at most {:.1} ms, against {:.1} ms before",
            *bytes as f64 / 1e6,
            during.p99_ms,
            before.p99_ms,
        )
    };
    let flood = |flood: &FloodReport| {
        format!(
            "{} datagrams a second: {} readings a second went on, {} new nodes connected in \
             {:.1} s, and memory grew by {:.1} MB",
            flood.datagrams_per_second,
            flood.readings_per_second,
            flood.connected,
            flood.connect_seconds,
            flood.bytes as f64 / 1e6,
        )
    };
    console.facts([
        ("sessions", Some(format!("{sessions} with {suite}"))),
        ("memory", Some(format!("{bytes_per_session} bytes a session, caches included"))),
        ("handshakes", Some(format!("{} a CPU second", report.handshakes_per_cpu_second))),
        ("readings", Some(format!("{per_cpu} a CPU second, {per_second} a second"))),
        ("update", report.update.as_ref().map(update)),
        ("restart", report.restart.as_ref().map(restart)),
        ("flood", report.flood.as_ref().map(flood)),
        ("stored", Some(format!("{} of {sent}; {lost} lost, {wrong} wrong", sent - lost))),
    ])
}
