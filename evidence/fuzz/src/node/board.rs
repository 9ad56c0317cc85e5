//! The node, its flash and its application, driven as firmware drives them.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fyber_fuzz::messages::{DATAGRAM_SIZES, SUITES, any_time};
use fyber_fuzz::{Input, reach};
use fyber_node::flash::testing::{RamFlash, Tear};
use fyber_node::flash::{FlashQueue, FlashStorage};
use fyber_node::update::{Consent, Updatable, UpdateEvent, buffer_size};
use fyber_node::{Event, Exchange, Instant, MAX_DATAGRAM, MAX_ENTRY, Node, Pacing, Queue};
use fyber_node::{RamQueue, Reading, Settings, StorageError, Value};

use crate::exchange::credential;
use crate::gateway::Gateway;
use crate::ledger::{Ledger, Promises};
use crate::slots::{Bootloader, Release, SLOT};

pub type Flash = RamFlash<8, 1024>;
type Storage = Updatable<FlashStorage<Flash>, Bootloader, Vec<u8>>;
type Running = Node<&'static [u8], Storage, AnyQueue, fn(&mut [u8])>;

const STATE: Range<u32> = 0..24 * 1024;
pub const QUEUE: Range<u32> = STATE.end..STATE.end + 4 * 1024;

struct AnyQueue(Box<dyn Queue>);

impl Queue for AnyQueue {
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

pub struct Board {
    node: Box<Running>,
    flash: Flash,
    bootloader: Bootloader,
    is_durable: bool,
    settings: Settings,
    now: Instant,
    /// Whether the application runs each command and approves its firmware at once.
    is_prompt: bool,
    last_event: Option<Event>,
}

fn any_settings(input: &mut Input<'_>) -> Settings {
    let mut settings = Settings::default();
    settings.datagram_size = input.pick(&DATAGRAM_SIZES);
    settings.gateways = 1 + input.byte() % 3;
    let pace = |burst, millis| Some(Pacing { burst, interval: Duration::from_millis(millis) });
    settings.pacing = input.pick(&[None, pace(1, 0), pace(2, 500), pace(3, 60_000)]);
    settings.first_timeout = Duration::from_millis(input.pick(&[1000, 10, 120_000]));
    settings.poll_interval = input.flag().then_some(Duration::from_secs(600));
    settings.suites = SUITES[..SUITES.len() - input.below(SUITES.len())].iter().copied().collect();
    settings.firmware = input.pick(&["", "a version with thirty-two bytes."]);
    settings.takes_settings = true;
    settings
}

/// The generator is stuck, which the node must bear.
fn boot(
    flash: &Flash,
    bootloader: &mut Bootloader,
    settings: Settings,
    is_durable: bool,
    ledger: &mut Ledger,
) -> Box<Running> {
    flash.restore_power();
    let storage = FlashStorage::open(flash.clone(), STATE).unwrap();
    let firmware = bootloader.start();
    let buffer = vec![0; buffer_size(firmware.keys)];
    let storage = Updatable::new(storage, firmware, bootloader.clone(), buffer).unwrap();
    let queue = AnyQueue(match is_durable {
        true => Box::new(FlashQueue::open(flash.clone(), QUEUE).unwrap()),
        false => Box::new(RamQueue::<2048>::new()),
    });
    ledger.note_boot(queue.positions(), is_durable);
    let generator: fn(&mut [u8]) = |_| ();
    let node = Node::new(credential(), settings, storage, queue, generator);
    Box::new(node.expect("the node cannot start"))
}

impl Board {
    pub fn new(input: &mut Input<'_>, ledger: &mut Ledger) -> Self {
        let (is_durable, tear) = (input.flag(), input.pick(&[Tear::Garbled, Tear::Unreadable]));
        let (flash, settings) = (Flash::new(SLOT.end as usize / 1024, tear), any_settings(input));
        // The node times its packets in 32 bits.
        let now = Instant::from_millis(input.pick(&[0, (1 << 32) - 2000]));
        let mut bootloader = Bootloader::new(flash.clone());
        let node = boot(&flash, &mut bootloader, settings, is_durable, ledger);
        Self {
            node,
            flash,
            bootloader,
            is_durable,
            settings,
            now,
            is_prompt: true,
            last_event: None,
        }
    }

    /// With other settings, if `input` has any.
    pub fn reboot(&mut self, input: &mut Input<'_>, ledger: &mut Ledger) {
        if !input.is_empty() {
            self.settings = any_settings(input);
        }
        self.node = boot(&self.flash, &mut self.bootloader, self.settings, self.is_durable, ledger);
        self.now = Instant::default();
    }

    pub fn cut_power_after(&mut self, bytes: u64) {
        self.flash.cut_power_after(bytes);
    }

    pub fn expect_update(&mut self, release: &Release) {
        self.bootloader.may_be_written.update(|may| may || release.is_genuine);
    }

    /// From now on the power stays on, commands are run and firmware is approved.
    pub fn behave(&mut self, ledger: &mut Ledger) {
        self.flash.restore_power();
        self.is_prompt = true;
        self.node.finish_command(Ok(b""));
        self.node.finish_setting(Ok(()));
        self.submit(&mut Input(&[]), ledger);
    }

    pub fn is_settled(&self) -> bool {
        self.node.is_settled()
    }

    pub fn wait(&mut self, millis: u64) {
        self.now = self.now.after_millis(millis);
    }

    /// Says whether there was one. A command may expire at the end of time, so a day is enough.
    pub fn wait_for_deadline(&mut self) -> bool {
        let limit = self.now.after_millis(86_400_000);
        self.node.deadline().map(|deadline| self.now = deadline.min(limit)).is_some()
    }

    pub fn submit(&mut self, input: &mut Input<'_>, ledger: &mut Ledger) {
        let (count, width) = (1 + input.below(48), usize::from(input.byte()));
        let (sensors, name_width, time) = (1 + input.below(40), input.below(66), any_time(input));
        for _ in 0..count {
            let position = ledger.held.end;
            let name = format!("{:name_width$}", position % sensors as u64);
            let text = format!("{position:<width$}");
            let value =
                if width == 0 { Value::Integer(position as i64) } else { Value::Text(&text) };
            if self.node.submit(self.now, &Reading::new(&name, value).at(time)).is_err() {
                break;
            }
            ledger.held.end += 1;
        }
    }

    pub fn attend(&mut self, input: &mut Input<'_>, ledger: &mut Ledger) {
        match input.below(8) {
            0 => self.node.check_in(),
            1 => self.is_prompt ^= true,
            2 => drop(self.take_command(ledger)),
            3 => self.node.finish_command(Err(input.0)),
            4 => self.node.reject_firmware(),
            5 => drop(self.node.take_setting()),
            6 => self.node.finish_setting(Err(input.text())),
            _ => {
                let consents = [Consent::Install, Consent::Download, Consent::Nothing];
                self.node.set_update_consent(input.pick(&consents));
            }
        }
    }

    fn take_command(&mut self, ledger: &mut Ledger) -> bool {
        self.node.take_command(self.now).map(|command| ledger.note_command_run(command)).is_some()
    }

    pub fn receive(
        &mut self,
        mut datagram: Vec<u8>,
        from: u8,
        promises: Option<Promises>,
        ledger: &mut Ledger,
    ) {
        // What the node drops, it counts.
        let _ = self.node.handle_datagram(self.now, from, &mut datagram);
        ledger.note_queue(self.node.queued(), promises);
    }

    /// Does what firmware does after each call into the node.
    pub fn drive(&mut self, gateway: &mut Gateway) {
        let mut buffer = [0; MAX_DATAGRAM];
        for _ in 0..200 {
            if !self.flash.is_powered() {
                reach("a power cut");
                self.reboot(&mut Input(&[]), &mut gateway.ledger);
            }
            if self.is_prompt {
                self.node.approve_firmware();
            }
            if self.is_prompt && self.take_command(&mut gateway.ledger) {
                self.node.finish_command(Ok(b"done"));
                continue;
            }
            if self.is_prompt
                && let Some(setting) = self.node.take_setting()
            {
                reach(if setting.value.is_some() { "a setting" } else { "a removed setting" });
                let is_text = matches!(setting.value, Some(Value::Text(_)));
                self.node.finish_setting(if is_text { Err("no text") } else { Ok(()) });
                continue;
            }
            let transmit = self.node.poll_transmit(self.now, &mut buffer);
            if !self.flash.is_powered() {
                continue;
            }
            gateway.ledger.note_queue(self.node.queued(), None);
            while let Some(event) = self.node.poll_event() {
                self.note(event);
            }
            let Some(transmit) = transmit else {
                if self.node.wants_restart() {
                    self.reboot(&mut Input(&[]), &mut gateway.ledger);
                    continue;
                }
                let deadline = self.node.deadline();
                assert!(deadline.is_some() || self.node.may_sleep(), "awake with no timer");
                assert!(deadline.is_none_or(|at| at > self.now), "a timer spins");
                return;
            };
            assert!(transmit.length <= self.settings.datagram_size.into(), "too large a datagram");
            assert!(transmit.gateway < self.settings.gateways, "no such gateway");
            gateway.receive(&mut buffer[..transmit.length]);
        }
        panic!("the node never stops sending: {self:?}");
    }

    fn note(&mut self, event: Event) {
        self.last_event = Some(event);
        match event {
            Event::Connected { exchange: Exchange::Full, .. } => reach("a Full"),
            Event::Connected { exchange: Exchange::Resume, .. } => reach("a Resume"),
            Event::Connected { exchange: Exchange::Rekey, .. } => reach("a Rekey"),
            Event::Retry { .. } => reach("a verdict"),
            Event::KeysUpdated { .. } => reach("a key update"),
            Event::Update(UpdateEvent::Installed) => reach("an update"),
            Event::Update(UpdateEvent::Repeating(_)) => reach("a trial that is cut short"),
            Event::Update(UpdateEvent::GaveUp(why)) if why.is_revert() => reach("a revert"),
            Event::Update(UpdateEvent::GaveUp(_)) => reach("a refused image"),
            _ => {}
        }
    }
}

impl fmt::Debug for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { node, settings, last_event, .. } = self;
        write!(f, "{} queued, {last_event:?}, {node:?}, {settings:?}", node.queued())
    }
}
