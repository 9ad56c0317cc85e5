use std::time::Duration;

use fyber_proto::{CommandId, CommandOutcome};

use super::*;
use crate::CommandState::{self, Cancelled, Done, Expired, Sent, Unknown, Waiting};
use crate::core::job::CommandResult;

/// Queues commands 1 to `count` for `a`; command `n` lasts `n` days.
fn with_commands(count: u8) -> Store {
    let mut store = store();
    for id in 1..=count {
        let lifetime = Duration::from_secs(86_400) * id.into();
        store.queue_command("a", order(id, &[id], lifetime, None), at(NOW)).unwrap();
    }
    store
}

/// Reports on a command, and returns the next.
fn poll(store: &mut Store, device: DeviceRow, now: i64, done: Option<u8>) -> Option<u8> {
    let outcome = CommandOutcome::Done;
    let result = done.map(|id| CommandResult { id: CommandId([id; 8]), outcome, result: vec![] });
    let polled = ask(store, now, Poll { device, address: ADDRESS, result, fetch: true });
    polled.command.map(|command| command.payload[0])
}

fn states(store: &Store, now: i64) -> Vec<CommandState> {
    store
        .commands(&Default::default(), at(now))
        .unwrap()
        .iter()
        .map(|command| command.state)
        .collect()
}

#[test]
fn commands_go_one_at_a_time_until_answered() {
    let mut store = with_commands(3);
    assert_eq!(poll(&mut store, A, NOW, None), Some(1));
    // Neither another device nor an answer to an unsent command moves the queue.
    assert_eq!(poll(&mut store, B, NOW, Some(1)), None);
    assert_eq!(poll(&mut store, A, NOW, Some(2)), Some(1));
    store.cancel_command(1, at(NOW)).unwrap_err();
    store.cancel_command(2, at(NOW)).unwrap();
    assert_eq!(poll(&mut store, A, NOW, Some(1)), Some(3));
    assert_eq!(states(&store, NOW), [Done, Cancelled, Sent]);
}

#[test]
fn expiry_closes_commands_and_a_late_result_still_counts() {
    let mut store = with_commands(3);
    poll(&mut store, A, NOW, None);
    assert_eq!(states(&store, NOW + 2 * DAY), [Unknown, Expired, Waiting]);
    assert_eq!(poll(&mut store, A, NOW + 2 * DAY, None), Some(3));
    poll(&mut store, A, NOW + 2 * DAY, Some(1));
    assert_eq!(states(&store, NOW), [Done, Expired, Sent]);
}

#[test]
fn a_clock_in_1970_holds_commands_back() {
    let mut store = with_commands(1);
    assert_eq!(poll(&mut store, A, 0, None), None);
    assert_eq!(poll(&mut store, A, NOW - 59_000, None), Some(1));
}

#[test]
fn a_clock_that_is_behind_holds_commands_back_in_order_and_shortens_them_once() {
    let mut store = with_commands(1);
    let behind = NOW - 300_000;
    let day = Duration::from_secs(86_400);
    store.queue_command("a", order(2, &[2], day, None), at(behind)).unwrap();
    store.changes().unwrap();
    for now in [behind, behind + 1000] {
        assert_eq!(poll(&mut store, A, now, None), None);
        assert!(store.changes().unwrap().is_empty());
        assert_eq!(states(&store, now), [Waiting, Waiting]);
        assert_eq!(store.command(1, at(now)).unwrap().expires, at(behind + DAY));
    }
    ask(&mut store, NOW, numbered(1, 0, 0..1));
    assert_eq!([(); 2].map(|()| store.changes().unwrap().len()), [1, 0]);
    assert_eq!(poll(&mut store, A, NOW, None), Some(1));
    assert_eq!(poll(&mut store, A, behind, None), None);
    assert_eq!(states(&store, behind), [Sent, Waiting]);
}

#[test]
fn no_command_that_may_have_run_is_sent_again() {
    let mut store = with_commands(2);
    poll(&mut store, A, NOW, None);
    let mut restored = store.back_up_in_memory(at(NOW)).unwrap();
    assert_eq!(poll(&mut restored, A, NOW, None), None);
    assert_eq!(states(&restored, NOW), [Unknown, Unknown]);

    store.enrol(&[enrolment("a", 3)], true, at(NOW)).unwrap();
    assert_eq!(states(&store, NOW), [Unknown, Waiting]);
    store.revoke(&["a"], at(NOW)).unwrap();
    assert_eq!(states(&store, NOW), [Unknown, Cancelled]);
}
