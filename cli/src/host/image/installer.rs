//! The user's program that is handed each update.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fyber_node::update::Verified;
use rustix::process::{Pid, Signal, kill_process_group};

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// A program that must succeed before an update replaces the image.
#[derive(Clone, Debug)]
pub struct Installer {
    /// It is given the path of a copy of the new image.
    pub program: PathBuf,
    /// It is killed after this long, with all that it has started, since the node does nothing meanwhile.
    pub patience: Duration,
}

impl Installer {
    pub(super) fn run(&self, copy: &Path, image: Verified<'_>) -> Result<()> {
        let program = self.program.display();
        let mut command = Command::new(&self.program);
        command.arg(copy).env("FYBER_UPDATE_VERSION", image.version);
        command.env("FYBER_UPDATE_SEQUENCE", image.sequence.to_string());
        // The node's own input is readings, and its output is JSON.
        command.stdin(Stdio::null()).stdout(io::stderr()).process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        let start = Instant::now();
        loop {
            if let Some(status) = child.try_wait()? {
                ensure!(status.success(), "{program} failed ({status})");
                return Ok(());
            }
            if start.elapsed() >= self.patience {
                kill_process_group(Pid::from_child(&child), Signal::KILL)?;
                child.wait()?;
                bail!("{program} was killed after {} s", self.patience.as_secs_f64());
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }
}
