//! The gateway under test: `fyber serve` in a process of its own, and what that process uses.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use nix::time::ClockId;
use nix::unistd::Pid;

use super::room;

const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it kills the process.
pub(super) struct Daemon {
    child: Child,
    log: PathBuf,
    pub(super) address: SocketAddr,
}

impl Daemon {
    /// Serves `dir` as an operator would, with the usual log.
    pub(super) fn start(dir: &Path, address: SocketAddr) -> Result<Self> {
        let log = dir.join("load.log");
        let child = Command::new(env::current_exe()?)
            // It would lead to a gateway that is in service.
            .env_remove("FYBER_DATABASE")
            .args(["serve", "--log", "info", "--listen", &address.to_string(), "--dir"])
            .arg(dir)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?)
            .spawn();
        let mut daemon = Self { child: child.context("cannot start the gateway")?, log, address };
        let started = Instant::now();
        loop {
            let log = fs::read_to_string(&daemon.log)?;
            let announced =
                log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            if let Some((address, _)) = announced {
                daemon.address = address.parse()?;
                return Ok(daemon);
            }
            daemon.check()?;
            ensure!(started.elapsed() < PATIENCE, "the gateway did not start: {log}");
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Fails if it has ended.
    pub(super) fn check(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log)?;
        bail!("the gateway has ended ({status}): {}", log.lines().last().unwrap_or("no log"))
    }

    /// User and system time, over all its threads.
    pub(super) fn cpu_seconds(&self) -> Result<f64> {
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(self.child.id().try_into()?))?;
        Ok(Duration::from(clock.now().context("cannot read the gateway's CPU time")?).as_secs_f64())
    }

    pub(super) fn resident_bytes(&self) -> Result<u64> {
        resident_bytes(&self.child.id().to_string())
    }

    /// Ends it without warning, as a crash would.
    pub(super) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) fn resident_bytes(process: &str) -> Result<u64> {
    room::figure(&format!("/proc/{process}/status"), "VmRSS:")
        .context("cannot read a process's memory")
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
