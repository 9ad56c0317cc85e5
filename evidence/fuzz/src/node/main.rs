//! The node on its flash, against a gateway that holds real keys and keeps to no rules.

#![no_main]
#![forbid(unsafe_code)]

mod board;
mod exchange;
mod gateway;
mod ledger;
mod mischief;
mod rollout;
mod seeds;
mod session;
mod settings;
mod slots;
mod transfer;

use fyber_fuzz::Input;

use self::board::Board;
use self::gateway::{Gateway, Plan};
use self::rollout::Rollout;

libfuzzer_sys::fuzz_target!(
    init: fyber_fuzz::prepare(seeds::all(), seeds::GOALS),
    |bytes: &[u8]| run(Input(bytes))
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// Delivers answers and runs timers, for some turns.
    Serve,
    /// Delivers one answer, in any order.
    Deliver,
    /// Loses the answers on their way, and some of what the node sends next.
    Lose,
    Replay,
    Record,
    Packet,
    PlanWelcome,
    PlanVerdict,
    PlanResponse,
    /// Offers any release, genuine or not.
    Deploy,
    PlanUpdate,
    PlanSetting,
    Forget,
    Submit,
    /// The application checks in, takes or finishes a command, or has its say in an update.
    Attend,
    Wait,
    Reboot,
    CutPower,
}

const STEPS: &[Step] = {
    use Step::*;
    &[
        Serve,
        Serve,
        Deliver,
        Lose,
        Replay,
        Record,
        Record,
        Packet,
        PlanWelcome,
        PlanVerdict,
        PlanResponse,
        Deploy,
        PlanUpdate,
        PlanSetting,
        Forget,
        Submit,
        Attend,
        Wait,
        Reboot,
        CutPower,
    ]
};

/// Far more turns than it takes to get through a back-off and to empty a full queue.
const RECOVERY_TURNS: usize = 3000;

struct World {
    board: Board,
    gateway: Gateway,
    /// Every datagram that has reached the node.
    history: Vec<Vec<u8>>,
}

fn run(mut input: Input<'_>) {
    let mut gateway = Gateway::default();
    let board = Board::new(&mut Input(input.bytes()), &mut gateway.ledger);
    let mut world = World { board, gateway, history: Vec::new() };
    world.board.drive(&mut world.gateway);
    for (step, mut input) in input.steps(STEPS) {
        world.take(step, &mut input);
        world.board.drive(&mut world.gateway);
    }
    world.check_recovery();
}

impl World {
    fn take(&mut self, step: Step, input: &mut Input<'_>) {
        let Self { board, gateway, .. } = self;
        match step {
            Step::Serve => self.serve(40 - input.below(40)),
            Step::Deliver => {
                let index = input.recent(gateway.in_flight.len());
                if let Some(datagram) = index.and_then(|index| gateway.in_flight.remove(index)) {
                    self.deliver(datagram, input.byte());
                }
            }
            Step::Lose => {
                gateway.in_flight.clear();
                gateway.plan.deafness = input.number();
                gateway.plan.largest = input.pick(&[None, Some(64), Some(200), Some(600)]);
            }
            Step::Replay => {
                if let Some(index) = input.recent(self.history.len()) {
                    let mut datagram = self.history[index].clone();
                    input.damage(&mut datagram);
                    self.deliver(datagram, 0);
                }
            }
            Step::Record => {
                if let Some(record) = gateway.any_record(input) {
                    self.deliver(record, 0);
                }
            }
            Step::Packet => {
                let (from, packet) = (input.byte(), gateway.any_packet(input));
                self.deliver(packet, from);
            }
            Step::PlanWelcome => gateway.plan_welcome(input),
            Step::PlanVerdict => gateway.plan.verdicts.push_back(mischief::any_verdict(input)),
            Step::PlanResponse => gateway.plan.responses.push_back(input.0.to_vec()),
            Step::Deploy => {
                let rollout = gateway.rollout.insert(Rollout::any(input));
                board.expect_update(rollout.release);
            }
            Step::PlanUpdate => gateway.plan.updates.push_back(input.0.to_vec()),
            Step::PlanSetting => gateway.plan.settings.push_back(input.0.to_vec()),
            Step::Forget => gateway.forget(input),
            Step::Submit => board.submit(input, &mut gateway.ledger),
            Step::Attend => board.attend(input, &mut gateway.ledger),
            Step::Wait => board.wait(input.millis()),
            Step::Reboot => board.reboot(input, &mut gateway.ledger),
            Step::CutPower => board.cut_power_after(input.number()),
        }
    }

    fn deliver(&mut self, datagram: Vec<u8>, from: u8) {
        let promises = self.gateway.promises_in(&datagram);
        self.history.push(datagram.clone());
        self.board.receive(datagram, from, promises, &mut self.gateway.ledger);
        self.board.drive(&mut self.gateway);
    }

    fn serve(&mut self, turns: usize) {
        for _ in 0..turns {
            if let Some(datagram) = self.gateway.in_flight.pop_front() {
                self.deliver(datagram, 0);
            } else if self.board.is_settled() || !self.board.wait_for_deadline() {
                return;
            } else {
                self.board.drive(&mut self.gateway);
            }
        }
    }

    /// Whatever has happened, the node hands all its readings to a gateway that has turned honest.
    fn check_recovery(&mut self) {
        // A gateway can cut a node off by giving it a key that nobody holds; it is trusted not to.
        if self.gateway.may_have_given_false_key {
            return;
        }
        self.gateway.plan = Plan::default();
        self.board.behave(&mut self.gateway.ledger);
        self.board.drive(&mut self.gateway);
        self.serve(RECOVERY_TURNS);
        assert!(self.board.is_settled(), "the node does not recover: {:?}", self.board);
    }
}
