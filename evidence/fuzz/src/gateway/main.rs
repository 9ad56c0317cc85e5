//! The gateway's core and store, against devices that hold real keys and keep to no rules.

#![no_main]
#![forbid(unsafe_code)]

mod device;
mod exchange;
mod host;
mod operator;
mod records;
mod seeds;
mod settings;
mod updates;

use fyber_fuzz::Input;
use fyber_fuzz::messages::Draws;
use fyber_proto::wire::packet::{Uplink, UplinkBody};
use fyber_proto::wire::piece::Ask;

use self::device::Device;
use self::host::{Address, Host};

libfuzzer_sys::fuzz_target!(
    init: fyber_fuzz::prepare(seeds::all(), seeds::GOALS),
    |bytes: &[u8]| run(Input(bytes))
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Full,
    Resume,
    /// One piece or request of the handshake under way.
    Ask,
    Call,
    Record,
    /// Any bytes under the filter key's MAC.
    Packet,
    Replay,
    Move,
    SwitchDevice,
    Wait,
    SetClock,
    /// Holds up the workers, the store or its reports.
    Stall,
    FailWrites,
    Operate,
    Restart,
}

const STEPS: &[Step] = {
    use Step::*;
    &[
        Full,
        Resume,
        Ask,
        Call,
        Call,
        Record,
        Record,
        Packet,
        Replay,
        Move,
        SwitchDevice,
        Wait,
        SetClock,
        Stall,
        FailWrites,
        Operate,
        Operate,
        Restart,
    ]
};

/// The device that the fuzzer never drives.
const BYSTANDER: usize = 2;

struct World {
    host: Host,
    devices: Vec<Device>,
    /// The device that acts.
    actor: usize,
    address: Address,
    /// Every datagram made, whether or not it was sent.
    history: Vec<Vec<u8>>,
    draws: Draws,
}

fn run(mut input: Input<'_>) {
    let (has_low_limits, checks_bystander) = (input.flag(), input.flag());
    let (host, devices) = Host::start(has_low_limits);
    let mut world = World {
        host,
        devices,
        actor: 0,
        address: Address::HOME,
        history: Vec::new(),
        draws: Draws::default(),
    };
    for (step, mut input) in input.steps(STEPS) {
        world.take(step, &mut input);
        world.settle();
    }
    world.check_recovery(checks_bystander);
}

impl World {
    fn take(&mut self, step: Step, input: &mut Input<'_>) {
        match step {
            Step::Full => self.full(input),
            Step::Resume => self.resume(input),
            Step::Ask => self.ask_in_handshake(input),
            Step::Call => self.call(input),
            Step::Record => self.record(input),
            Step::Packet => self.packet(input),
            Step::Replay => {
                if let Some(index) = input.recent(self.history.len()) {
                    let mut datagram = self.history[index].clone();
                    input.damage(&mut datagram);
                    self.send(datagram);
                }
            }
            Step::Move => self.address = input.pick(&Address::ALL),
            Step::SwitchDevice => self.actor ^= 1,
            Step::Wait => self.host.wait(input.millis()),
            Step::SetClock => self.host.set_clock(input),
            Step::Stall => self.host.stall(input.byte()),
            Step::FailWrites => self.host.fail_writes(!input.flag()),
            Step::Operate => self.operate(input),
            Step::Restart => self.host.restart(self.draws.secret()),
        }
    }

    fn device(&mut self) -> &mut Device {
        &mut self.devices[self.actor]
    }

    fn send(&mut self, datagram: Vec<u8>) {
        if let Ok(Uplink { body: UplinkBody::Full(Ask::Request { limits, .. }), .. }) =
            Uplink::parse(&datagram)
        {
            self.host.allow(limits);
        }
        self.history.push(datagram.clone());
        self.host.receive(self.address, datagram);
        self.settle();
    }

    /// Lets the gateway finish what it can, and the devices hear what it says.
    fn settle(&mut self) {
        for datagram in self.host.settle() {
            self.devices.iter_mut().for_each(|device| device.hear(&datagram, &mut self.host));
        }
        if self.host.is_idle() {
            self.devices.iter_mut().for_each(|device| device.check_revocation(&self.host));
        }
    }

    /// Whatever has happened, an honest device is served, and nothing is left behind.
    fn check_recovery(&mut self, with_bystander: bool) {
        self.host.stall(0);
        self.host.fail_writes(false);
        self.settle();
        (self.actor, self.address) = (if with_bystander { BYSTANDER } else { 0 }, Address::HOME);
        if !with_bystander {
            let name = self.device().name;
            let _ = self.host.gateway.resume(&[name]);
            self.host.gateway.move_devices(&[name], host::CLASSES[0], true).unwrap();
            self.replace_board();
            self.host.notice_changes();
            self.settle();
        }
        let keyring = self.host.policy().keyring;
        self.device().adopt_current_keys(&keyring);
        let before = self.device().acknowledged;
        self.full(&mut Input(&[]));
        self.record(&mut Input(&[]));
        assert_eq!(self.device().acknowledged, before + 1, "an honest device is not served");
        self.host.check_store();
        self.host.wait(301_000);
        self.settle();
        let stats = self.host.stats();
        assert_eq!((stats.handshakes, stats.jobs), (0, 0), "state is left behind");
    }
}
