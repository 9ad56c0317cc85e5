//! Management on a set clock: in SQLite, or in the database that `FYBER_TEST_DATABASE` names.

mod batches;
mod events;
mod images;
mod life;
mod membership;
mod pausing;
mod settings;
mod states;
mod tags;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use fyber_proto::update::{Consent, ManifestId, Progress, Reason};
use fyber_proto::{DeviceId, StreamId, Suite};

use super::*;
use crate::UpdateState::{self, *};
use crate::core::job::{
    Advice, Batch, DeviceRow, Instruction, NewReading, Query, RenewPlace, ReportFirmware, Sensor,
};
use crate::store::tests::{ask, blank, package, seeds};
use crate::store::{Enrolment, NodeKey};
use crate::{
    Event, EventKind, EventQuery, Package, RolloutOptions, RolloutState, Selector, Tag, UpdateInfo,
};

const BOARD: &str = "nrf52840";
const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 9);
const MINUTE: i64 = 60_000;

/// A gateway whose devices are named by their numbers, and run the sequence 1.
struct Fleet {
    gateway: Gateway,
    /// The image of version "2", which has the sequence 2.
    image: ManifestId,
}

fn names(devices: Range<usize>) -> Vec<String> {
    devices.map(|device| device.to_string()).collect()
}

fn tag(text: &str) -> Tag {
    text.parse().unwrap()
}

fn having(tags: &[&str]) -> Selector {
    Selector { tags: tags.iter().map(|text| tag(text)).collect(), ..Selector::default() }
}

fn row(device: usize) -> DeviceRow {
    DeviceRow(device as i64 + 1)
}

fn options(change: impl FnOnce(&mut RolloutOptions)) -> RolloutOptions {
    let mut options = RolloutOptions::default();
    change(&mut options);
    options
}

fn add(gateway: &mut Gateway, file: &[u8]) -> Result<ManifestId> {
    let package = Package::parse(file).unwrap();
    gateway.add_image(&package).map(|_| ManifestId::of(package.manifest_bytes()))
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

impl Fleet {
    fn new(size: usize) -> Self {
        let (now, random) = (
            Timestamp::from_unix_millis(1_800_000_000_000),
            Generator::new(&Secret::default(), b""),
        );
        let home = Home::Memory { seeds: seeds(), now, random };
        let mut gateway = Gateway { home, config: Config::default(), store: blank() };
        let image = add(&mut gateway, &package("2", BOARD, 2, b"two")).unwrap();
        let mut fleet = Self { gateway, image };
        fleet.enrol(0..size);
        fleet
    }

    /// With "2" deployed to all.
    fn deployed(size: usize, options: RolloutOptions) -> Self {
        let mut fleet = Self::new(size);
        fleet.gateway.deploy("2", &names(0..size), 100, &options).unwrap();
        fleet
    }

    fn enrol(&mut self, devices: Range<usize>) {
        let enrolment = |device: usize| Enrolment {
            name: device.to_string(),
            class: "constrained".into(),
            id: DeviceId((device as u128).to_le_bytes()),
            keys: vec![NodeKey { suite: Suite::FYBER576, gateway_key: 1, public_key: vec![1] }],
            tags: Vec::new(),
        };
        let (all, now): (Vec<_>, _) = (devices.map(enrolment).collect(), self.gateway.now());
        self.gateway.store.enrol(&all, false, now).unwrap();
    }

    fn add(&mut self, version: &str, board: &str, sequence: u64) -> ManifestId {
        add(&mut self.gateway, &package(version, board, sequence, version.as_bytes())).unwrap()
    }

    fn deploy(&mut self, version: &str, devices: Range<usize>, percent: u8) {
        self.gateway.deploy(version, &names(devices), percent, &Default::default()).unwrap();
    }

    /// Lets time pass, and then does what a server does between its commits.
    fn wait(&mut self, millis: i64) {
        let Home::Memory { now, .. } = &mut self.gateway.home else { unreachable!() };
        *now = Timestamp::from_unix_millis(now.unix_millis() + millis);
        self.gateway.store.note_time(*now);
        self.gateway.store.changes().unwrap();
    }

    fn tag(&mut self, devices: Range<usize>, text: &str) {
        self.gateway.tag(&names(devices), &[tag(text)], &[]).unwrap();
    }

    fn ask<Q: Query<Waiter: Default>>(&mut self, query: Q) -> Q::Answer {
        let now = self.gateway.now().unix_millis();
        ask(&mut self.gateway.store, now, query)
    }

    /// Stores `count` readings that are named after the device.
    fn measure(&mut self, device: usize, count: i64) {
        let sensor = Arc::new(Sensor { name: format!("sensor-{device}").into(), unit: "".into() });
        let reading = |n| NewReading {
            sensor: sensor.clone(),
            value: crate::Value::Integer(n),
            unix_millis: None,
        };
        let stream =
            StreamId(self.gateway.random_secret().unwrap().expose()[..8].try_into().unwrap());
        let readings = (0..count).map(reading).collect();
        self.ask(Batch {
            device: row(device),
            address: ADDRESS,
            stream,
            oldest: 0,
            first: 0,
            readings,
        });
    }

    /// Those of these kinds, or all.
    fn events(&self, kinds: &[EventKind]) -> Vec<Event> {
        let query = EventQuery { kinds: kinds.into(), limit: 100_000, ..EventQuery::default() };
        self.gateway.events(&query).unwrap().events
    }

    fn advise(&mut self, device: usize, change: impl FnOnce(&mut ReportFirmware)) -> Advice {
        let mut report = ReportFirmware {
            device: DeviceRow(device as i64 + 1),
            address: ADDRESS,
            board: BOARD.into(),
            sequence: 1,
            consent: Consent::Install,
            progress: Progress::Idle,
        };
        change(&mut report);
        let now = self.gateway.now().unix_millis();
        let advice = ask(&mut self.gateway.store, now, report);
        self.wait(0);
        advice
    }

    fn report(&mut self, device: usize, sequence: u64, progress: Progress) -> Instruction {
        self.advise(device, |it| (it.sequence, it.progress) = (sequence, progress)).instruction
    }

    /// The image and the round that an idle device is offered.
    fn offer(&mut self, device: usize) -> Option<(ManifestId, u32)> {
        offered(self.report(device, 1, Progress::Idle))
    }

    fn may_fetch(&mut self, device: usize, manifest: ManifestId) -> bool {
        let (device, now) = (DeviceRow(device as i64 + 1), self.gateway.now().unix_millis());
        let query = RenewPlace { device, address: ADDRESS, manifest, base: None };
        offered(ask(&mut self.gateway.store, now, query).instruction).is_some()
    }

    fn gave_up(&self, round: u32, reason: Reason) -> Progress {
        Progress::GaveUp { manifest: self.image, round, reason }
    }

    /// Takes a waiting device to `state`, by the reports that a node would make.
    #[track_caller]
    fn bring(&mut self, device: usize, state: UpdateState) {
        let (idle, whole) = ((1, Progress::Idle), (1, Progress::Downloaded(self.image)));
        let reports = match state {
            Waiting => vec![],
            Downloading => vec![idle],
            Installing => vec![idle, whole],
            Installed => vec![idle, whole, (2, Progress::Trial), (2, Progress::Idle)],
            Failed => vec![idle, (1, self.gave_up(0, Reason::BadSignature))],
            Reverted => vec![idle, whole, (1, self.gave_up(0, Reason::Crashed))],
            Unsupported => vec![(9, Progress::Idle)],
        };
        for (sequence, progress) in reports {
            self.report(device, sequence, progress);
        }
        assert_eq!(self.state(device), Some(state));
    }

    fn update(&self, device: usize) -> Option<UpdateInfo> {
        self.gateway.updates(None).unwrap().into_iter().find(|it| it.device == device.to_string())
    }

    fn state(&self, device: usize) -> Option<UpdateState> {
        self.update(device).map(|update| update.state)
    }

    #[track_caller]
    fn assert_shows(&self, device: usize, state: UpdateState, reason: &str) {
        let update = self.update(device).unwrap();
        let has_reason = update.reason.as_ref().is_some_and(|it| it.contains(reason));
        assert!(update.state == state && has_reason, "{update:?}");
    }

    fn is_paused(&self) -> bool {
        self.gateway.rollout("2").unwrap().state == RolloutState::Paused
    }
}

fn offered(instruction: Instruction) -> Option<(ManifestId, u32)> {
    match instruction {
        Instruction::Download(grant) => Some((grant.image.id, grant.round)),
        _ => None,
    }
}

#[test]
fn a_large_fleet_does_not_start_without_one_of_its_classes() {
    let folder = tempfile::tempdir().unwrap();
    let mut gateway = Gateway::init(folder.path()).unwrap();
    crate::store::tests::spoil(&gateway.store, "INSERT INTO erased_devices VALUES (50000, 0, 0)");
    gateway.enrol(&[NewDevice::new("last").class("high")]).unwrap();
    assert_eq!(gateway.check_config_at_start().unwrap(), [""; 0]);
    gateway.config.classes.remove("high");
    assert!(matches!(gateway.check_config_at_start(), Err(Error::ClassInUse { .. })));
}
