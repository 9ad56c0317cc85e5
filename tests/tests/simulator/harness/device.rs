//! A board with a flash chip, a battery that can be pulled, and a small application.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use fyber_node::flash::FlashQueue;
use fyber_node::flash::testing::{RamFlash, Tear};
use fyber_node::update::Consent;
use fyber_node::{
    Entropy, Event as NodeEvent, Instant, MAX_ENTRY, Node, Queue, RETAINED_SIZE, RamQueue, Reading,
    ResetCause, Settings, Stats, StorageError, SubmitError, SuiteSet, Wake,
};
use zeroize::Zeroizing;

use super::bootloader::{self, EitherStorage, Forgery, QUEUE};
use super::network::address_of;
use super::{Build, Conduct, Direction, Event, LinkModel, Packet, SECOND, World};

/// What a board keeps through deep sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retention {
    None,
    /// An image, but no clock.
    Untimed,
    Timed,
    /// As `Timed`, and each waking is noted in flash.
    Noted,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    pub(crate) class: &'static str,
    pub(crate) settings: Settings,
    pub(crate) link: LinkModel,
    /// Takes a reading this often.
    pub(crate) interval: Option<u64>,
    /// Its readings have long names and texts among them.
    pub(crate) varied: bool,
    pub(crate) durable_queue: bool,
    /// A queue in RAM holds some 1,500 readings instead of 100.
    pub(crate) long_queue: bool,
    /// Hears nothing while the node says that it may sleep.
    pub(crate) sleeps: bool,
    /// Comes out of a deep sleep for each scheduled reading.
    pub(crate) deep_sleep: bool,
    pub(crate) retention: Retention,
    pub(crate) stuck_generator: bool,
    /// What its clock reads at each boot.
    pub(crate) clock_at_boot: u64,
    /// What the factory puts beside a bootloader. Without it, the device takes no updates.
    pub(crate) firmware: Option<Build>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            class: "constrained",
            settings: Settings::default(),
            link: LinkModel::default(),
            interval: None,
            varied: false,
            durable_queue: false,
            long_queue: false,
            sleeps: false,
            deep_sleep: false,
            retention: Retention::None,
            stuck_generator: false,
            clock_at_boot: 0,
            firmware: None,
        }
    }
}

pub(crate) struct EitherQueue(Box<dyn Queue>);

impl Queue for EitherQueue {
    fn is_durable(&self) -> bool {
        self.0.is_durable()
    }

    fn positions(&self) -> Range<u64> {
        self.0.positions()
    }

    fn push(&mut self, entry: &[u8]) -> Result<(), StorageError> {
        self.0.push(entry)
    }

    fn read(&mut self, position: u64, entry: &mut [u8; MAX_ENTRY]) -> Result<usize, StorageError> {
        self.0.read(position, entry)
    }

    fn release(&mut self, position: u64) -> Result<(), StorageError> {
        self.0.release(position)
    }
}

/// `None` is stuck at zero.
pub(crate) struct Generator(Option<Rng>);

impl Entropy for Generator {
    fn fill(&mut self, bytes: &mut [u8]) {
        match &mut self.0 {
            Some(rng) => rng.fill(bytes),
            None => bytes.fill(0),
        }
    }
}

type SimulatedNode = Node<Zeroizing<Vec<u8>>, EitherStorage, EitherQueue, Generator>;

pub(crate) struct Device {
    index: usize,
    pub(crate) name: String,
    pub(crate) credential: fyber_gateway::Credential,
    pub(crate) profile: Profile,
    pub(crate) flash: RamFlash,
    pub(crate) node: Option<SimulatedNode>,
    /// The build that the bootloader last started.
    pub(crate) running: Option<Build>,
    /// What its next boot is told, if it has a bootloader.
    reset_cause: ResetCause,
    pub(crate) consent: Consent,
    /// Whether its restart for an update is a deep sleep.
    pub(crate) sleeps_to_restart: bool,
    /// Whether the next firmware that starts cannot read its slots, or the bootloader's state.
    pub(crate) loses_its_slots: bool,
    /// What the next firmware that starts finds in its state.
    pub(crate) forgery: Option<Forgery>,
    /// The RAM that survives deep sleep and resets.
    pub(crate) ram: [u8; RETAINED_SIZE],
    fell_asleep_at: u64,
    /// What its clock adds to the length of each sleep.
    pub(crate) sleep_clock_error: i64,
    booted_at: u64,
    wake_at: Option<u64>,
    pub(crate) address: SocketAddr,
    bindings: usize,
    last_sent: u64,
    is_awake: bool,
    /// Whether the application finishes commands at once.
    pub(crate) obedient: bool,
    /// Whether it takes them at all.
    pub(crate) attentive: bool,
    /// Why the application rejects every setting, if it does.
    pub(crate) objection: Option<&'static str>,
    /// Each setting that it has been given, in order, and those in force since it last started.
    pub(crate) offered: Vec<String>,
    pub(crate) applied: BTreeMap<String, String>,
    pub(crate) events: Vec<(u64, NodeEvent)>,
    pub(crate) wake_ups: u64,
    pub(crate) bytes: u64,
}

impl Device {
    pub(super) fn new(
        index: usize,
        name: String,
        credential: fyber_gateway::Credential,
        profile: Profile,
        rng: &mut Rng,
    ) -> Self {
        let tear = if rng.bool() { Tear::Garbled } else { Tear::Unreadable };
        Self {
            index,
            name,
            credential,
            profile,
            flash: bootloader::program(profile.firmware, tear),
            node: None,
            running: None,
            reset_cause: ResetCause::PowerOn,
            consent: Consent::Install,
            sleeps_to_restart: false,
            loses_its_slots: false,
            forgery: None,
            ram: [0xa5; _],
            fell_asleep_at: 0,
            sleep_clock_error: 0,
            booted_at: 0,
            wake_at: None,
            address: address_of(index, 0),
            bindings: 0,
            last_sent: 0,
            is_awake: false,
            obedient: true,
            attentive: true,
            objection: None,
            offered: Vec::new(),
            applied: BTreeMap::new(),
            events: Vec::new(),
            wake_ups: 0,
            bytes: 0,
        }
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.node.as_ref().is_some_and(Node::is_settled)
    }

    pub(crate) fn stats(&self) -> Stats {
        self.node.as_ref().map(|node| *node.stats()).unwrap_or_default()
    }

    pub(crate) fn queued(&self) -> u64 {
        self.node.as_ref().map_or(0, Node::queued)
    }

    pub(crate) fn count(&self, wanted: impl Fn(NodeEvent) -> bool) -> usize {
        self.events.iter().filter(|(_, event)| wanted(*event)).count()
    }

    /// The NAT gives it another port.
    pub(crate) fn rebind(&mut self) {
        self.bindings += 1;
        self.address = address_of(self.index, self.bindings);
    }

    pub(crate) fn clock(&self, now: u64) -> Instant {
        Instant::from_millis(self.profile.clock_at_boot + now - self.booted_at)
    }

    pub(crate) fn is_on_trial(&self) -> bool {
        self.node.as_ref().is_some_and(Node::is_on_trial)
    }

    fn start(&mut self, rng: &mut Rng, builds: &[Build]) -> Option<SimulatedNode> {
        let mut settings = self.profile.settings;
        self.applied.clear();
        if self.profile.firmware.is_some() {
            let cause = std::mem::replace(&mut self.reset_cause, ResetCause::PowerOn);
            let build = *self.running.insert(bootloader::boot(&self.flash, builds)?);
            (settings.firmware, settings.reset_cause) = (build.version, Some(cause));
            settings.suites = build.suites.unwrap_or(settings.suites);
        }
        let mut storage = if std::mem::take(&mut self.loses_its_slots) {
            EitherStorage::with_dead_slots(&self.flash, self.running)?
        } else {
            EitherStorage::open(&self.flash, self.running)?
        };
        storage.forgery = self.forgery.take();
        let queue: Box<dyn Queue> = if self.profile.durable_queue {
            Box::new(FlashQueue::open(self.flash.clone(), QUEUE).ok()?)
        } else if self.profile.long_queue {
            Box::new(RamQueue::<60_000>::new())
        } else {
            Box::new(RamQueue::<4096>::new())
        };
        let generator = Generator((!self.profile.stuck_generator).then(|| rng.fork()));
        let credential = self.credential.clone();
        let queue = EitherQueue(queue);
        let slept =
            (self.booted_at - self.fell_asleep_at).saturating_add_signed(self.sleep_clock_error);
        let now = self.clock(self.booted_at);
        let wake = Wake::new(&mut self.ram, now);
        let wake = match self.profile.retention {
            Retention::None => {
                return Node::new(credential, settings, storage, queue, generator).ok();
            }
            Retention::Untimed => wake,
            Retention::Timed => wake.after(Duration::from_millis(slept)),
            Retention::Noted => wake.after(Duration::from_millis(slept)).noting_use(),
        };
        Node::wake(wake, credential, settings, storage, queue, generator).ok()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut profile = self.profile;
        // Sixteen names would drown the rest.
        profile.settings.suites = SuiteSet::EMPTY;
        let recent = &self.events[self.events.len().saturating_sub(12)..];
        write!(
            f,
            "{} {:?}\nqueued {} {:?}\n{recent:?}",
            self.name,
            profile,
            self.queued(),
            self.stats()
        )
    }
}

impl World {
    /// A second board with the same credential and a copy of the first one's flash.
    pub(crate) fn clone_device(&mut self, original: usize) -> usize {
        let index = self.devices.len();
        let Device { name, credential, profile, flash, .. } = &self.devices[original];
        let mut clone =
            Device::new(index, name.clone(), credential.clone(), *profile, &mut self.rng);
        clone.flash = flash.snapshot();
        self.devices.push(clone);
        self.boot(index);
        index
    }

    /// Pulls the battery, and puts it back after `downtime`.
    pub(crate) fn power_off(&mut self, index: usize, downtime: u64) {
        let device = &mut self.devices[index];
        if !device.profile.durable_queue {
            self.ledger.excuse_unacknowledged(index, device.queued());
        }
        (device.node, device.wake_at, device.is_awake) = (None, None, false);
        self.schedule(downtime, Event::Boot(index));
    }

    fn reset(&mut self, index: usize, cause: ResetCause, downtime: u64) {
        self.devices[index].reset_cause = cause;
        self.power_off(index, downtime);
    }

    /// Goes into a deep sleep, and wakes after `span`. Firmware on trial stays awake.
    pub(crate) fn fall_asleep(&mut self, index: usize, span: u64) {
        let device = &mut self.devices[index];
        if device.is_on_trial() {
            return;
        }
        let now = device.clock(self.now);
        if let Some(node) =
            device.node.as_mut().filter(|_| device.profile.retention != Retention::None)
        {
            node.retain(now, &mut device.ram);
            device.fell_asleep_at = self.now;
        }
        self.reset(index, ResetCause::Wake, span);
    }

    pub(crate) fn sleep_for(&mut self, index: usize, span: u64) {
        self.fall_asleep(index, span);
        self.run_for(span);
    }

    pub(crate) fn reboot(&mut self, index: usize) {
        self.power_off(index, 0);
        self.boot(index);
    }

    pub(super) fn boot(&mut self, index: usize) {
        self.power_on(index);
        self.drive_device(index);
    }

    fn power_on(&mut self, index: usize) {
        let device = &mut self.devices[index];
        if device.node.is_some() {
            return;
        }
        if !device.flash.is_powered() {
            device.flash.restore_power();
        }
        device.booted_at = self.now;
        device.node = device.start(&mut self.rng, &self.builds);
        assert!(device.node.is_some() || !device.flash.is_powered(), "{device:?} cannot start");
        let (Some(node), Some(build)) = (&mut device.node, device.running) else { return };
        match build.conduct {
            Conduct::Approves | Conduct::Deaf => node.approve_firmware(),
            Conduct::Dithers => {}
            Conduct::Rejects => node.reject_firmware(),
            Conduct::Crashes => self.reset(index, ResetCause::Fault { at: 0x8100 }, 100),
            Conduct::Hangs => self.reset(index, ResetCause::Watchdog, 30 * SECOND),
        }
    }

    pub(super) fn measure_on_schedule(&mut self, index: usize) {
        let Some(interval) = self.devices[index].profile.interval else { return };
        self.schedule(interval, Event::Measure(index));
        if self.devices[index].profile.deep_sleep && self.devices[index].node.is_some() {
            self.fall_asleep(index, 0);
            self.power_on(index);
        }
        self.measure(index);
    }

    /// Takes a reading that the ledger will look for in the store.
    pub(crate) fn measure(&mut self, index: usize) {
        let sample = self.ledger.next_sample(self.devices[index].profile.varied);
        let result = self.submit_quietly(index, &sample.reading());
        // A write that the power cut short may have been whole.
        self.ledger.note_sample(index, result.is_ok(), !self.devices[index].flash.is_powered());
        self.drive_device(index);
    }

    /// Submits a reading that the ledger does not know.
    pub(crate) fn submit(
        &mut self,
        index: usize,
        reading: &Reading<'_>,
    ) -> Result<(), SubmitError> {
        let result = self.submit_quietly(index, reading);
        self.drive_device(index);
        result
    }

    fn submit_quietly(&mut self, index: usize, reading: &Reading<'_>) -> Result<(), SubmitError> {
        let now = self.devices[index].clock(self.now);
        self.devices[index].node.as_mut().ok_or(SubmitError::QueueFull)?.submit(now, reading)
    }

    pub(crate) fn check_in(&mut self, index: usize) {
        self.devices[index].node.iter_mut().for_each(Node::check_in);
        self.drive_device(index);
    }

    pub(super) fn wake(&mut self, index: usize) {
        if self.devices[index].wake_at.take_if(|at| *at <= self.now).is_some() {
            self.drive_device(index);
        }
    }

    pub(super) fn device_receives(&mut self, mut packet: Packet) {
        let Some(index) = self.device_at(packet.address) else { return };
        let device = &mut self.devices[index];
        let now = device.clock(self.now);
        let has_no_radio = device.running.is_some_and(|build| build.conduct == Conduct::Deaf);
        let is_deaf = has_no_radio || (device.profile.sleeps && !device.is_awake);
        let Some(node) = device.node.as_mut().filter(|_| !is_deaf) else { return };
        device.bytes += packet.bytes.len() as u64;
        // Bad links cause drops; the node counts them.
        let _ = node.handle_datagram(now, packet.gateway, &mut packet.bytes);
        self.drive_device(index);
    }

    /// Does what firmware does after every call into the node.
    pub(crate) fn drive_device(&mut self, index: usize) {
        let mut buffer = [0; 1232];
        for sent in 0.. {
            assert!(sent < 200, "{:?} never stops sending", self.devices[index]);
            let device = &mut self.devices[index];
            let now = device.clock(self.now);
            if !device.flash.is_powered() {
                let downtime = self.rng.u64(..3000);
                return self.power_off(index, downtime);
            }
            let Some(node) = &mut device.node else { return };
            node.set_update_consent(device.consent);
            if device.attentive
                && let Some(command) = node.take_command(now)
            {
                self.ledger.note_run(command, self.now);
                if device.obedient {
                    node.finish_command(Ok(b"done"));
                }
                continue;
            }
            if let Some(setting) = node.take_setting() {
                let (key, value) =
                    (setting.key.to_owned(), setting.value.map(|it| format!("{it:?}")));
                device.offered.push(format!("{key} {}", value.as_deref().unwrap_or("removed")));
                match (value, device.objection) {
                    (None, _) => drop(device.applied.remove(&key)),
                    (Some(value), None) => drop(device.applied.insert(key, value)),
                    (Some(_), Some(_)) => (),
                }
                node.finish_setting(device.objection.map_or(Ok(()), Err));
                continue;
            }
            let transmit = node.poll_transmit(now, &mut buffer);
            device.events.extend(std::iter::from_fn(|| Some((self.now, node.poll_event()?))));
            if !device.flash.is_powered() {
                continue;
            }
            if node.wants_restart() {
                if device.sleeps_to_restart && !node.is_on_trial() {
                    return self.fall_asleep(index, SECOND);
                }
                return self.reset(index, ResetCause::Software, SECOND);
            }
            let was_awake = std::mem::replace(&mut device.is_awake, !node.may_sleep());
            device.wake_ups += u64::from(device.is_awake && !was_awake);
            let Some(transmit) = transmit else {
                let deadline = node.deadline();
                assert!(deadline.is_some() || node.may_sleep(), "awake with no timer: {device:?}");
                assert!(deadline.is_none_or(|at| at > now), "a timer that spins: {device:?}");
                return self.set_timer(index, deadline.map(|at| at.millis_since(now)));
            };
            assert!(transmit.length <= device.profile.settings.datagram_size.into());
            if self.now - std::mem::replace(&mut device.last_sent, self.now)
                > device.profile.link.nat_timeout
            {
                device.rebind();
            }
            device.bytes += transmit.length as u64;
            let packet = Packet {
                sent_at: self.now,
                direction: Direction::Up,
                address: device.address,
                gateway: transmit.gateway,
                bytes: buffer[..transmit.length].to_vec(),
            };
            self.transmit(packet);
        }
    }

    fn set_timer(&mut self, index: usize, delay: Option<u64>) {
        let at = delay.map(|delay| self.now + delay);
        if std::mem::replace(&mut self.devices[index].wake_at, at) != at
            && let Some(delay) = delay
        {
            self.schedule(delay, Event::Wake(index));
        }
    }
}
