//! A mosquitto of the test's own, on loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::site::eventually;

/// Killed on drop.
struct Program {
    child: Child,
    output: NamedTempFile,
}

impl Program {
    fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = File::create(&output).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self { child: child.unwrap_or_else(|cause| panic!("{command:?}: {cause}")), output }
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into_owned()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let output = self.output();
            let last: Vec<_> = output.lines().rev().take(30).collect();
            eprintln!("--- process {}, last line first\n{}", self.child.id(), last.join("\n"));
        }
    }
}

/// Runs a tool in `folder`, and expects success.
#[track_caller]
pub(super) fn run(folder: impl Into<PathBuf>, line: &str) {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    let output = command.args(words).current_dir(folder.into()).output().expect(line);
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

pub(super) struct Broker {
    program: Option<Program>,
    pub(super) folder: TempDir,
    /// For the gateway, with the test's settings.
    pub(super) port: u16,
    /// Open to the test's own clients, and where sessions outlast a restart.
    open_port: u16,
}

impl Broker {
    /// Not yet started.
    pub(super) fn new() -> Self {
        // Both are held until both are known.
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, open_port] = listeners.each_ref().map(|it| it.local_addr().unwrap().port());
        Self { program: None, folder: tempfile::tempdir().unwrap(), port, open_port }
    }

    pub(super) fn started() -> Self {
        let mut broker = Self::new();
        broker.start("");
        broker
    }

    pub(super) fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// `settings` are for the gateway's listener.
    pub(super) fn start(&mut self, settings: &str) {
        let Self { port, open_port, .. } = self;
        let anonymous = !settings.contains("password_file");
        // `user` only stops root from becoming someone who cannot read the folder.
        let config = format!(
            "per_listener_settings true\nuser root\npersistence true\nmax_queued_messages 99999\n\
             listener {open_port} 127.0.0.1\nallow_anonymous true\n\
             listener {port} 127.0.0.1\nallow_anonymous {anonymous}\n{settings}\n"
        );
        fs::write(self.folder.path().join("conf"), config).unwrap();
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut command = Command::new("mosquitto");
        command.args(["-c", "conf"]).env("PATH", path).current_dir(&self.folder);
        let program = self.program.insert(Program::start(&mut command));
        eventually(|| {
            assert!(program.child.try_wait().unwrap().is_none(), "mosquitto has stopped");
            program.output().contains(" running").then_some(())
        });
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.program.as_ref().unwrap().child), signal).unwrap();
    }

    /// Lets it save its sessions and retained messages.
    pub(super) fn stop(&mut self) {
        self.signal(Signal::TERM);
        self.program.take().unwrap().child.wait().unwrap();
    }

    /// It loses all that it had not saved.
    pub(super) fn kill(&mut self) {
        self.program = None;
    }

    fn client(&self, program: &str, topic: &str) -> Command {
        let mut command = Command::new(program);
        let port = self.open_port.to_string();
        // A configuration in the user's home must not redirect it.
        command.env("XDG_CONFIG_HOME", self.folder.path());
        command.args(["-h", "127.0.0.1", "-p", &port, "-q", "1", "-t", topic]);
        command
    }

    pub(super) fn publish(&self, topic: &str, payload: &str) {
        self.publish_with("", topic, payload);
    }

    pub(super) fn publish_with(&self, flags: &str, topic: &str, payload: &str) {
        let mut command = self.client("mosquitto_pub", topic);
        assert!(
            command
                .args(flags.split_whitespace())
                .args(["-m", payload])
                .status()
                .unwrap()
                .success()
        );
    }

    pub(super) fn publish_bytes(&self, topic: &str, payload: &[u8]) {
        let file = self.folder.path().join("payload");
        fs::write(&file, payload).unwrap();
        assert!(
            self.client("mosquitto_pub", topic).arg("-f").arg(file).status().unwrap().success()
        );
    }

    /// Returns once it has subscribed, and has had the retained messages. A session of the same
    /// `name` is continued.
    pub(super) fn watch(&self, name: &str, filter: &str) -> Watcher {
        Watcher { needs_qos_1: true, ..self.watch_at_any_qos(name, filter) }
    }

    pub(super) fn watch_at_any_qos(&self, name: &str, filter: &str) -> Watcher {
        let mut command = self.client("mosquitto_sub", filter);
        let marker = format!("watching/{name}");
        command.args(["-t", &marker, "-c", "-i", name, "-F", "%q\t%t\t%p"]);
        let watcher = Watcher { program: Program::start(&mut command), needs_qos_1: false };
        eventually(|| {
            self.publish(&marker, "yes");
            watcher.payloads(&marker).pop()
        });
        watcher
    }
}

pub(super) struct Watcher {
    program: Program,
    needs_qos_1: bool,
}

impl Watcher {
    /// What has arrived on the topics that begin with `start`.
    pub(super) fn payloads(&self, start: &str) -> Vec<String> {
        let output = self.program.output();
        let lines = output.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let payload = |line: &str| {
            let [qos, topic, payload] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
                return None;
            };
            assert!(qos == "1" || !self.needs_qos_1, "{line}");
            topic.starts_with(start).then(|| payload.to_owned())
        };
        lines.filter_map(payload).collect()
    }

    pub(super) fn json(&self, start: &str) -> Vec<Value> {
        self.payloads(start).iter().map(|text| serde_json::from_str(text).expect(text)).collect()
    }

    /// Waits for at least `count` messages.
    #[track_caller]
    pub(super) fn wait(&self, start: &str, count: usize) -> Vec<String> {
        eventually(|| Some(self.payloads(start)).filter(|all| all.len() >= count))
    }

    #[track_caller]
    pub(super) fn wait_for_last(&self, start: &str, payload: &str) {
        eventually(|| self.payloads(start).pop().filter(|last| last == payload));
    }

    /// The values of the readings, in the order of their first arrival, once there are `count`.
    #[track_caller]
    pub(super) fn distinct_values(&self, count: usize) -> Vec<i64> {
        eventually(|| {
            let mut seen = std::collections::HashSet::new();
            let mut records = self.json("fyber/readings/");
            records.retain(|it| {
                seen.insert(["device", "stream", "number"].map(|key| it[0][key].to_string()))
            });
            let values: Vec<_> =
                records.iter().map(|pack| pack[0]["v"].as_i64().unwrap()).collect();
            (values.len() >= count).then_some(values)
        })
    }
}
