//! `demo`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fyber::demo::{self, Interrupted, MAX_DEVICES, Report, Script};
use fyber::input::recording::{Layout, Recording};
use fyber::input::time::parse_duration;
use fyber::output::count;

use super::RESEARCH;
use super::http::Http;
use crate::console::{self, Console, or_dash};

const BRIEF: Duration = Duration::from_secs(3);
/// A forgotten demonstration must not fill the disk.
const WATCHED: Duration = Duration::from_secs(86_400);

#[derive(clap::Args)]
pub(super) struct Demo {
    /// How many devices to simulate
    #[arg(long, value_name = "N", default_value_t = 12, conflicts_with = "replay")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_DEVICES as u64))]
    devices: u64,
    /// For how long they measure [default: 3, or with --http until Ctrl-C]
    #[arg(long, value_name = "S", conflicts_with = "replay", value_parser = parse_duration)]
    seconds: Option<Duration>,
    /// The share of datagrams to lose in each direction, such as 0.2 or 20%
    #[arg(long, value_name = "P", default_value = "0", value_parser = parse_loss)]
    loss: f64,
    /// Send a table of recorded measurements instead, as fast as they are acknowledged
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    http: Http,
}

fn parse_loss(text: &str) -> Result<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse().map(|number: f64| number / whole).ok();
    share
        .filter(|share| (0.0..1.0).contains(share))
        .context("expected a share below 1, such as 0.2 or 20%")
}

impl Demo {
    /// Only an explicit `--dir` counts: `$FYBER_DIR` is likely to be a gateway in service.
    pub(super) fn run(self, dir: Option<&Path>, console: &mut Console) -> Result<()> {
        let scripts = self.scripts()?;
        let devices = count(scripts.len(), "device");
        let scratch;
        let dir = match dir {
            Some(dir) => dir.to_owned(),
            None => {
                scratch =
                    tempfile::tempdir().context("cannot make a temporary folder; pass --dir")?;
                scratch.path().join("gateway")
            }
        };
        let mut demo = demo::Demo::prepare(&dir, scripts)?;
        let http = self.http.start(
            &fyber_gateway::Gateway::open(&dir)?,
            Default::default(),
            demo.handle(),
        )?;
        if let Some(http) = &http {
            let is_live = self.is_watched() && self.replay.is_none();
            let (token, deeds) =
                match is_live.then(|| demo.show_everything(&dir)).transpose()?.flatten() {
                    Some(token) => (token, "send `ping` or pause the rollout"),
                    None => (http.token_file().to_owned(), "send a command, such as `ping`"),
                };
            let (address, token) = (http.local_address(), token.display());
            console::note(format_args!("Open http://{address}/ to watch. Ctrl-C stops."));
            console::note(format_args!("To {deeds}, use the token in {token}."));
        }
        if self.is_watched() && self.replay.is_none() {
            return match demo.run(self.loss, |_| {}) {
                Err(error) if error.is::<Interrupted>() => Ok(()),
                result => result?.verdict(),
            };
        }
        let total = demo.readings() as usize;
        console::note(format_args!(
            "Sending {} from {devices} to a gateway on {}, with {}% loss each way.",
            count(total, "reading"),
            demo.address(),
            (self.loss * 1000.0).round() / 10.0,
        ));
        let mut progress = console::progress("acknowledged");
        let report = demo.run(self.loss, move |done| progress(done as usize, total))?;
        let printed = print(&report, console);
        if self.is_watched() {
            console.flush()?;
            console::note("The replay is over. Its page stays until Ctrl-C.");
            fyber::host::runtime()?.block_on(tokio::signal::ctrl_c())?;
        }
        report.verdict().and(printed)
    }

    /// Whether it is for the user to say when it ends.
    fn is_watched(&self) -> bool {
        self.http.is_given() && self.seconds.is_none()
    }

    fn scripts(&self) -> Result<Vec<(String, Script)>> {
        let Some(file) = &self.replay else {
            let seconds = self.seconds.unwrap_or(if self.is_watched() { WATCHED } else { BRIEF });
            let room = |n| (format!("room-{n:02}"), Script::simulated(n, seconds));
            return Ok((1..=self.devices).map(room).collect());
        };
        let Recording { devices, remarks } = Recording::read(file, &self.layout)?;
        ensure!(devices.iter().any(|(_, samples)| !samples.is_empty()), "the file has no readings");
        console::remarks(&remarks);
        Ok(devices.into_iter().map(|(name, samples)| (name, Script::Recorded(samples))).collect())
    }
}

fn print(report: &Report, console: &mut Console) -> Result<()> {
    let caution = "The class `constrained` rests on Fyber alone; `standard` and `high` add X25519, \
                   and `nist` uses standardised parts only.";
    if console.json {
        console::note(format_args!("{RESEARCH}\n{caution}"));
        return console.object(report);
    }
    console.line("")?;
    let headings = ["CLASS", "SUITE", "DEVICES", "HANDSHAKE", "TIME", "SENT", "STORED"];
    console.list(&report.classes, headings, |class| {
        [
            class.class.clone(),
            or_dash(class.suite),
            class.devices.to_string(),
            format!("{} B", class.handshake_bytes),
            format!("{:.1} ms", class.handshake_ms),
            class.sent.to_string(),
            class.stored.to_string(),
        ]
    })?;
    console.line("")?;
    if report.verdict().is_ok() {
        let (readings, seconds) = (count(report.stored, "reading"), report.seconds);
        console.line(format_args!(
            "Stored {readings} in {seconds:.1} s, each exactly once and unchanged."
        ))?;
    }
    console.line(RESEARCH)?;
    console.line(caution)
}
