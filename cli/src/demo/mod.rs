//! A real gateway and a fleet of nodes in one process, talking over loopback UDP.

mod device;
mod script;
mod showcase;

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fyber_gateway::{Credential, Error, Gateway, Handle, NewDevice, ReadingQuery, Server};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;
use tokio::task::JoinSet;

use self::device::{FIRMWARE, Shared, Trace};
pub use self::script::Script;
use self::showcase::Role;
use crate::host;

/// The most devices in a demonstration. Each has a socket of its own.
pub const MAX_DEVICES: usize = 10_000;

/// The error of a demonstration that Ctrl-C has ended.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

/// A fleet that is enrolled, and ready to run.
pub struct Demo {
    gateway: Gateway,
    server: Server,
    members: Vec<Member>,
    credentials: Vec<Credential>,
    token_file: Option<PathBuf>,
}

struct Member {
    name: String,
    class: String,
    script: Arc<Script>,
    role: Option<Role>,
}

/// What happened, with the stored readings counted from the store.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The size of the fleet.
    pub devices: u64,
    /// Readings given to the nodes.
    pub sent: u64,
    /// Readings found in the store.
    pub stored: u64,
    /// Those of them that are not the reading sent in that place.
    pub wrong: u64,
    /// How many devices negotiated each suite.
    pub suites: BTreeMap<&'static str, u64>,
    /// The same, class by class.
    pub classes: Vec<ClassReport>,
    /// From the first datagram to the last acknowledgement.
    pub seconds: f64,
    /// Why nodes gave up, if any did.
    #[serde(skip)]
    pub failures: Vec<String>,
}

/// The devices of one class.
#[derive(Debug, Default, Serialize)]
pub struct ClassReport {
    /// The class's name.
    pub class: String,
    /// The suite that its devices negotiated.
    pub suite: Option<&'static str>,
    /// How many there were.
    pub devices: u64,
    /// The median of their UDP payload, both ways, until the handshake was done.
    pub handshake_bytes: u64,
    /// The median of their time from boot to the gateway's verified reply.
    pub handshake_ms: f64,
    /// Readings given to them.
    pub sent: u64,
    /// Readings found in the store.
    pub stored: u64,
}

impl Report {
    /// Fails unless every reading was stored exactly once.
    pub fn verdict(&self) -> Result<()> {
        if let Some(first) = self.failures.first() {
            bail!("{} of {} nodes failed; {first}", self.failures.len(), self.devices);
        }
        let Self { sent, stored, wrong, .. } = self;
        ensure!(sent == stored && *wrong == 0, "{sent} sent, but {stored} stored, {wrong} wrongly");
        Ok(())
    }
}

impl Demo {
    /// Sets up a gateway in `dir`, and enrols a device for each script, class by class in turn.
    pub fn prepare(dir: &Path, scripts: Vec<(String, Script)>) -> Result<Self> {
        ensure!(
            scripts.len() <= MAX_DEVICES,
            "{} devices; the limit is {MAX_DEVICES}",
            scripts.len()
        );
        allow_sockets(scripts.len() as u64)?;
        let mut gateway = match Gateway::open(dir) {
            Err(Error::NotInitialised { .. }) => Gateway::init(dir)?,
            opened => opened?,
        };
        let server = Server::bind(Gateway::open(dir)?, &[(Ipv4Addr::LOCALHOST, 0).into()])?;

        let mut classes: Vec<_> = gateway.config().classes.iter().collect();
        classes.sort_by_key(|(_, class)| class.suites.first().copied());
        if let [_] = scripts[..] {
            classes.retain(|(name, _)| **name == gateway.config().default_class);
        }
        let members = scripts.into_iter().zip(classes.iter().cycle());
        let members: Vec<_> = members
            .map(|((name, script), (class, _))| Member {
                name,
                class: class.to_string(),
                script: Arc::new(script),
                role: None,
            })
            .collect();
        let credentials = enrol(&mut gateway, &members)?;
        Ok(Self { gateway, server, members, credentials, token_file: None })
    }

    /// Gives the fleet in `dir` tags, settings and a rollout. Returns the file with a token that may
    /// steer that, until the demonstration ends. A gateway that has other devices gets none of this.
    pub fn show_everything(&mut self, dir: &Path) -> Result<Option<PathBuf>> {
        let status = self.gateway.status()?;
        if status.devices + status.revoked != self.members.len() as u64 {
            return Ok(None);
        }
        let names = Vec::from_iter(self.members.iter().map(|member| member.name.as_str()));
        let (roles, token_file) = showcase::stage(&mut self.gateway, dir, &names)?;
        self.members.iter_mut().zip(roles).for_each(|(member, role)| member.role = Some(role));
        self.token_file = Some(token_file);
        Ok(self.token_file.clone())
    }

    /// Where the gateway listens.
    pub fn address(&self) -> SocketAddr {
        self.server.local_addresses()[0]
    }

    /// The gateway's server, for an output to report on.
    pub fn handle(&self) -> Handle {
        self.server.handle()
    }

    /// How many readings the fleet will send.
    pub fn readings(&self) -> u64 {
        self.members.iter().map(|member| member.script.length() as u64).sum()
    }

    /// Runs every script to its end, over a link that drops the share `loss` of datagrams each
    /// way. `progress` is told how many readings have been acknowledged.
    pub fn run(self, loss: f64, progress: impl FnMut(u64)) -> Result<Report> {
        let shared =
            Shared { gateway: self.address(), loss, acknowledged: Arc::new(AtomicU64::new(0)) };
        let Self { mut gateway, server, members, credentials, token_file } = self;
        let mut newest = ReadingQuery::default();
        (newest.newest_first, newest.limit) = (true, 1);
        let earlier = gateway.readings(&newest)?.readings.first().map_or(0, |reading| reading.id);

        let running = server.spawn()?;
        let start = Instant::now();
        let traces = host::runtime()?.block_on(run_fleet(&members, credentials, shared, progress));
        let seconds = start.elapsed().as_secs_f64();
        token_file.map_or(Ok(()), |file| showcase::strike(&mut gateway, &file))?;
        let traces = traces?;
        running.stop()?;

        let (stored, wrong) = audit(&gateway, earlier, &members)?;
        Ok(Report { wrong, seconds, ..summarise(&members, &traces, &stored) })
    }
}

fn allow_sockets(sockets: u64) -> Result<()> {
    let (needed, limit) = (sockets + 64, getrlimit(Resource::Nofile));
    if limit.current.is_some_and(|current| current < needed) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(needed), ..limit })
            .with_context(|| format!("cannot open {needed} files; raise `ulimit -n`"))?;
    }
    Ok(())
}

/// Devices of an earlier demonstration get new credentials. Any others are left alone.
fn enrol(gateway: &mut Gateway, members: &[Member]) -> Result<Vec<Credential>> {
    let known = gateway.devices()?.into_iter().map(|device| (device.name.to_lowercase(), device));
    let known: HashMap<_, _> = known.collect();
    let earlier = |member: &Member| known.get(&member.name.to_lowercase());
    let mut new = Vec::new();
    for member in members {
        match earlier(member) {
            None => new.push(NewDevice::new(&member.name).class(&member.class)),
            Some(device) => ensure!(
                device.firmware.as_ref().is_some_and(|it| it.starts_with(FIRMWARE)),
                "this gateway has a device named {:?} already; choose another --dir",
                device.name
            ),
        }
    }
    let mut fresh = gateway.enrol(&new)?.into_iter();
    let credential = |member: &Member| match earlier(member) {
        None => fresh.next().context("a credential is missing"),
        Some(_) => {
            gateway.move_devices(&[&member.name], &member.class, true)?;
            Ok(gateway.reissue(&member.name)?)
        }
    };
    members.iter().map(credential).collect()
}

async fn run_fleet(
    members: &[Member],
    credentials: Vec<Credential>,
    shared: Shared,
    mut progress: impl FnMut(u64),
) -> Result<Vec<Trace>> {
    let mut nodes = JoinSet::new();
    for (index, (member, credential)) in members.iter().zip(credentials).enumerate() {
        // Booting in turn keeps one node's handshake time free of the others' work.
        let boot =
            Duration::from_secs(1).div_f64(members.len().clamp(50, 500) as f64) * index as u32;
        let node =
            device::run(credential, member.script.clone(), member.role, boot, shared.clone());
        nodes.spawn(async move { (index, node.await) });
    }
    let mut traces = vec![Trace::default(); members.len()];
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    let mut interrupt = std::pin::pin!(tokio::signal::ctrl_c());
    while !nodes.is_empty() {
        tokio::select! {
            Some(finished) = nodes.join_next() => {
                let (index, trace) = finished?;
                traces[index] = trace;
            }
            _ = ticks.tick() => {}
            // An error, not the default of dying, so that a temporary folder is removed.
            _ = &mut interrupt => bail!(Interrupted),
        }
        progress(shared.acknowledged.load(Ordering::Relaxed));
    }
    Ok(traces)
}

/// Reads back the readings after `cursor`: how many each member has, and how many are not what
/// its script says.
fn audit(gateway: &Gateway, cursor: u64, members: &[Member]) -> Result<(Vec<u64>, u64)> {
    let positions: HashMap<_, _> = members.iter().map(|m| m.name.to_lowercase()).zip(0..).collect();
    let (mut stored, mut wrong) = (vec![0; members.len()], 0);
    let mut query = ReadingQuery::default();
    query.after = cursor;
    loop {
        let page = gateway.readings(&query)?;
        for reading in &page.readings {
            let is_right =
                positions.get(&reading.device.to_lowercase()).is_some_and(|&at: &usize| {
                    stored[at] += 1;
                    members[at].script.matches(stored[at] as usize - 1, reading)
                });
            wrong += u64::from(!is_right);
        }
        if !page.more {
            return Ok((stored, wrong));
        }
        query.after = page.cursor;
    }
}

fn summarise(members: &[Member], traces: &[Trace], stored: &[u64]) -> Report {
    let mut report = Report { devices: members.len() as u64, ..Report::default() };
    let mut classes: Vec<&str> = Vec::new();
    for (member, trace) in members.iter().zip(traces) {
        if !classes.contains(&&*member.class) {
            classes.push(&member.class);
        }
        if let Some(suite) = trace.suite {
            *report.suites.entry(suite.name()).or_default() += 1;
        }
        let failure = trace.failure.as_ref();
        report.failures.extend(failure.map(|failure| format!("{}: {failure}", member.name)));
    }
    for class in classes {
        let indices = || (0..members.len()).filter(|&index| members[index].class == class);
        let connected = || indices().map(|index| &traces[index]).filter(|t| t.suite.is_some());
        let micros = median(connected().map(|trace| trace.handshake_time.as_micros() as u64));
        let class = ClassReport {
            class: class.to_owned(),
            suite: connected().find_map(|trace| Some(trace.suite?.name())),
            devices: indices().count() as u64,
            handshake_bytes: median(connected().map(|trace| trace.handshake_bytes)),
            handshake_ms: micros as f64 / 1000.0,
            sent: indices().map(|index| members[index].script.length() as u64).sum(),
            stored: indices().map(|index| stored[index]).sum(),
        };
        report.sent += class.sent;
        report.stored += class.stored;
        report.classes.push(class);
    }
    report
}

fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use fyber_gateway::Value;

    use super::*;

    #[test]
    fn the_audit_finds_a_changed_and_a_surplus_reading() {
        let folder = tempfile::tempdir().unwrap();
        let room = Script::simulated(1, Duration::from_secs(1));
        let samples: Vec<_> = (0..4).filter_map(|index| room.sample(index)).collect();
        let scripts = vec![("a".to_owned(), Script::Recorded(samples.clone()))];
        Demo::prepare(folder.path(), scripts).unwrap().run(0.0, |_| {}).unwrap().verdict().unwrap();

        let gateway = Gateway::open(folder.path()).unwrap();
        let wrong = |samples| {
            let script = Arc::new(Script::Recorded(samples));
            let member = Member { name: "a".into(), class: "standard".into(), script, role: None };
            audit(&gateway, 0, &[member]).unwrap().1
        };
        let mut changed = samples.clone();
        changed[2].value = Value::Float(-1.0);
        assert_eq!([wrong(samples[..3].into()), wrong(changed), wrong(samples)], [1, 1, 0]);
    }
}
