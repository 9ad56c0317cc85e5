//! A script for each part of the protocol, for the fuzzer to depart from.

use crate::STEPS;
use crate::Step::{self, *};

pub const GOALS: &[&str] = &[
    "a Full",
    "a Resume",
    "a Rekey",
    "a verdict",
    "a hint",
    "an ack",
    "a sensor's index",
    "a reading in a call",
    "an earlier session's readings",
    "a command",
    "a new node key",
    "a key update",
    "a power cut",
    "an update",
    "a refused image",
    "any block",
    "a trial that is cut short",
    "a revert",
    "a setting",
    "a rejected setting",
    "a removed setting",
];

type Line = (Step, &'static [u8]);

// Spelling out the zeros gives the fuzzer bytes to change.
const SERVE: Line = (Serve, &[0]);
const READING: Line = (Submit, &[0; 6]);
const READINGS: Line = (Submit, &[30, 0, 3, 8]);
const COMMAND: Line = (PlanResponse, &[0; 7]);
const MAINTAIN: Line = (PlanResponse, &[0, 1, 0, 0]);
const GATEWAY_KEY: Line = (PlanResponse, &[0, 2, 0, 0, 0]);
const SEND_KEY: Line = (PlanResponse, &[0, 3, 0, 0, 0]);
const DEPLOY: Line = (Deploy, &[0, 0]);
const REJECT: Line = (Attend, &[4]);
const LOSE: Line = (Lose, &[0, 0]);

pub fn all() -> Vec<Vec<u8>> {
    let scripts: &[&[Line]] = &[
        &[READINGS, SERVE, READINGS, (Deliver, &[0, 0]), (Replay, &[0, 0]), (Submit, &[1, 255])],
        &[SERVE, READINGS, LOSE, (Reboot, &[]), READING, SERVE, (Forget, &[0]), READING, SERVE],
        &[(PlanWelcome, &[60, 0, 0, 0]), SERVE, (Wait, &[100, 2]), READING, SERVE],
        &[SERVE, READINGS, LOSE, (Record, &[0, 0, 0, 0, 1, 0]), (Record, &[0, 2, 4, 3, 1])],
        &[
            COMMAND,
            (PlanResponse, &[0, 0, 0, 1]),
            SERVE,
            (Attend, &[1]),
            COMMAND,
            (Attend, &[0]),
            SERVE,
        ],
        &[
            MAINTAIN,
            GATEWAY_KEY,
            SEND_KEY,
            MAINTAIN,
            SERVE,
            SERVE,
            (Forget, &[2]),
            (Forget, &[1]),
            (Reboot, &[]),
        ],
        &[
            MAINTAIN,
            (PlanResponse, &[0, 2, 2]),
            (PlanResponse, &[0, 3, 2, 1]),
            (PlanResponse, &[0, 1, 2]),
            SERVE,
            SERVE,
        ],
        &[(PlanVerdict, &[1, 0]), (Reboot, &[]), SERVE, (Packet, &[0, 1, 1]), (Packet, &[0, 5])],
        &[
            LOSE,
            (Packet, &[0, 0, 0, 0, 100]),
            (Packet, &[0, 0, 1, 0, 2, 0, 9]),
            (Packet, &[0, 2, 3, 1]),
            SERVE,
        ],
        &[
            SERVE,
            (Attend, &[0]),
            LOSE,
            (Record, &[0, 4, 0, 3, 1, 0, 0]),
            (Record, &[0, 4, 0, 1, 0]),
        ],
        &[SERVE, (CutPower, &[40]), READINGS, COMMAND, (CutPower, &[9]), SERVE],
        &[SERVE, (Lose, &[0, 2]), READINGS, SERVE, (Lose, &[255; 9]), READING, SERVE],
        &[DEPLOY, READING, SERVE, (CutPower, &[140, 0]), SERVE, (Deploy, &[1, 0]), READING],
        &[(Deploy, &[3, 0]), READING, SERVE, (Deploy, &[2, 0]), READING],
        &[
            DEPLOY,
            (PlanUpdate, &[8, 4, 4, 0x82, 1, 1, 7]),
            (PlanUpdate, &[2, 0, 1, 9, 0, 1]),
            READING,
            SERVE,
        ],
        &[
            DEPLOY,
            (PlanUpdate, &[3, 3, 1, 0]),
            (PlanUpdate, &[7, 1]),
            (PlanUpdate, &[1, 2, 9]),
            READING,
            SERVE,
        ],
        &[
            (PlanSetting, &[2, 0, 9, 0]),
            (PlanSetting, &[1, 0, 0]),
            (PlanSetting, &[3, 1, 0, 0]),
            (PlanSetting, &[0, 1, 0]),
            READING,
            SERVE,
            (Reboot, &[]),
        ],
    ];
    // A queue in RAM and large datagrams; then a queue in flash and the smallest.
    let boards = [[10, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], [10, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0]];
    let on = |board: [u8; 11]| scripts.iter().map(move |it| fyber_fuzz::script(&board, STEPS, it));
    // A trial lasts only a few turns, so the update is interrupted at every other one.
    let interrupted = (0..40).step_by(2).flat_map(|fewer| {
        [(Reboot, &[][..]), REJECT].map(|blow| {
            let script = [DEPLOY, READING, (Serve, &[fewer]), blow, SERVE];
            fyber_fuzz::script(&boards[0], STEPS, &script)
        })
    });
    boards.into_iter().flat_map(on).chain(interrupted).collect()
}
