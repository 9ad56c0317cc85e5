//! A script for each part of the protocol, for the fuzzer to depart from.

use crate::STEPS;
use crate::Step::{self, *};

pub const GOALS: &[&str] = &[
    "a Full",
    "a Resume",
    "a Rekey",
    "a cookie",
    "a verdict",
    "a command",
    "readings in a call",
    "a new gateway key",
    "a Full with a new node key",
    "a bad frame in an authentic record",
    "a replayed record",
    "an answer to an unproven address",
    "an overdue session",
    "an overload",
    "an eviction",
    "a store that fails",
    "a revocation",
    "an offer",
    "a patch",
    "a wait for a place",
    "a go-ahead to install",
    "a setting",
    "a word on a held setting",
];

type Line = (Step, &'static [u8]);

// Spelling out the zeros gives the fuzzer bytes to change.
const FULL: Line = (Full, &[0; 12]);
const RESUME: Line = (Resume, &[0; 6]);
const READING: Line = (Record, &[0; 12]);
const POLL: Line = (Call, &[0; 11]);
const REKEY: Line = (Call, &[3, 0, 0, 0, 0, 0, 0, 0]);
const MAINTAIN: Line = (Full, &[0, 1]);
const DEPLOY: Line = (Operate, &[8, 0, 0]);
const REPORT: Line = (Call, &[7, 0, 0, 0, 0, 0, 0, 0, 0]);
const FETCH_PATCH: Line = (Call, &[8, 0, 0, 0, 4, 0, 0, 0, 0]);
const DOWNLOADED: Line = (Call, &[7, 0, 0, 0, 2, 0, 0, 0, 0]);

pub fn all() -> Vec<Vec<u8>> {
    let scripts: &[&[Line]] = &[
        &[FULL, READING, (Call, &[1]), (Call, &[2]), (Replay, &[0]), (Record, &[0, 0, 5, 1, 2])],
        &[FULL, READING, REKEY, READING, (Restart, &[]), READING, RESUME, READING],
        &[FULL, READING, (Wait, &[5, 4]), READING, REKEY, POLL, (SetClock, &[1, 9, 3]), RESUME],
        &[FULL, (Operate, &[0, 0, 0, 200]), POLL, (Call, &[0, 0, 0, 0, 0, 0, 1, 0, 2, 111, 107])],
        &[
            FULL,
            READING,
            (Operate, &[4]),
            POLL,
            MAINTAIN,
            POLL,
            POLL,
            MAINTAIN,
            POLL,
            (Operate, &[5]),
        ],
        &[(Operate, &[2]), MAINTAIN, POLL, (Call, &[4, 0, 0, 0, 0, 1]), (Full, &[0, 1, 1]), POLL],
        &[
            (Operate, &[3, 2]),
            FULL,
            (Full, &[3, 1]),
            POLL,
            POLL,
            (Call, &[4, 0, 0, 0, 2]),
            (Full, &[2]),
            READING,
        ],
        &[
            FULL,
            READING,
            (Operate, &[0, 0, 0, 255]),
            (Move, &[3]),
            POLL,
            (Move, &[1]),
            POLL,
            (Move, &[3]),
            FULL,
        ],
        &[
            FULL,
            READING,
            (FailWrites, &[]),
            READING,
            POLL,
            RESUME,
            READING,
            (FailWrites, &[1]),
            READING,
        ],
        &[
            FULL,
            READING,
            (Stall, &[2]),
            READING,
            READING,
            READING,
            READING,
            REKEY,
            READING,
            (Stall, &[0]),
        ],
        &[
            (Full, &[0, 0, 0, 3]),
            (Ask, &[0, 0, 100]),
            (Ask, &[1, 1, 2, 0]),
            (Ask, &[0, 50]),
            (Ask, &[0, 200]),
            READING,
        ],
        &[FULL, (SwitchDevice, &[]), FULL, FULL, (Packet, &[0, 0, 0, 0, 0, 12, 1]), READING],
        &[
            FULL,
            (Call, &[3, 0, 3]),
            (Record, &[0, 0, 1, 0, 0, 3, 0, 0, 100]),
            (Record, &[0, 0, 1, 0, 0, 2, 0, 50]),
        ],
        &[FULL, READING, RESUME, (Operate, &[6]), READING, FULL, (Operate, &[7]), FULL, READING],
        &[
            FULL,
            READING,
            (Stall, &[2]),
            REKEY,
            READING,
            (Call, &[3, 1]),
            READING,
            (Call, &[3, 2]),
            READING,
        ],
        &[
            FULL,
            DEPLOY,
            POLL,
            REPORT,
            (Call, &[8]),
            FETCH_PATCH,
            DOWNLOADED,
            (Call, &[7, 0, 0, 0, 0, 0, 3]),
        ],
        &[
            FULL,
            (Operate, &[9, 0, 0, 0]),
            (Call, &[9, 0, 0, 0, 0, 0]),
            (Call, &[9, 0, 0, 0, 1, 0, 0, 1, 0, 0]),
            (Operate, &[10]),
            READING,
        ],
        &[FULL, DEPLOY, REPORT, (SwitchDevice, &[]), FULL, DEPLOY, REPORT, (Wait, &[1, 3]), REPORT],
        &[
            FULL,
            DEPLOY,
            REPORT,
            (Call, &[7, 0, 0, 0, 4]),
            (Operate, &[8, 4]),
            (Operate, &[8, 2]),
            REPORT,
            (Stall, &[1]),
            FETCH_PATCH,
            (Wait, &[1, 2]),
            (Stall, &[0]),
            (Operate, &[8, 3]),
            DOWNLOADED,
        ],
    ];
    let with_limits =
        |low| scripts.iter().map(move |it| fyber_fuzz::script(&[low, low], STEPS, it));
    with_limits(0).chain(with_limits(1)).collect()
}
