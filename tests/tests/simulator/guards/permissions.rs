//! What the gateway lets each kind of session do.

use fyber_gateway::core::DropReason;
use fyber_gateway::{CommandState, testing};
use fyber_proto::handshake::Features;
use fyber_proto::setting::{Digest, Held};
use fyber_proto::wire::Reader;
use fyber_proto::wire::call::{CommandReport, Request, Response};
use fyber_proto::wire::frame::Status;
use fyber_proto::wire::packet::Verdict;
use fyber_proto::{CommandOutcome, MAX_SETTINGS, Suite, SuiteSet};

use super::scripted_node::{Heard, NAME, POLL, READING, Script};
use super::{SUITE, written};
use crate::harness::DAY;

const POLL_FOR_KEYS: Request<'_> = Request::Poll { commands: false, keys: true, report: None };

#[test]
fn a_maintenance_session_carries_no_readings_commands_or_ticket_and_lasts_a_day() {
    let (mut script, mut ordinary) = Script::connected();
    let command = script.queue_long_command();
    let Heard::Response(sent) = script.call(&mut ordinary, POLL, &[]) else { panic!() };
    let Ok(Response::Command { id, .. }) = Reader(&sent).get() else { panic!() };

    let mut session = script.full(SUITE, true).unwrap();
    let report = Some(CommandReport { id, outcome: CommandOutcome::Done, result: &[] });
    let poll = Request::Poll { commands: true, keys: false, report };
    assert_eq!(script.call(&mut session, poll, &[]), Response::Done.into());
    assert_eq!(script.gateway.command(command).unwrap().state, CommandState::Sent);
    assert_eq!(script.send(&mut session, READING), Heard::Nothing);
    assert_eq!(script.rekey(&mut session).err(), Some(Response::Refused.into()));
    assert_eq!(script.dropped(DropReason::NotAllowed), 2);
    assert!(script.resume(&session).is_none());

    script.wait(DAY - 1);
    assert_eq!(script.call(&mut session, POLL_FOR_KEYS, &[]), Response::Done.into());
    script.wait(1);
    let heard = script.call(&mut session, POLL_FOR_KEYS, &[]);
    assert!(matches!(heard, Heard::Notice(status) if status.has(Status::RENEW)), "{heard:?}");
}

#[test]
fn a_node_key_is_taken_only_if_it_was_asked_for_and_is_valid() {
    let (mut script, mut ordinary) = Script::connected();
    script.gateway.rotate_node_keys(&[NAME]).unwrap();
    script.run();
    let refused = Heard::from(Response::Refused);
    let register = |script: &mut Script, session: &mut _, suite: Suite, byte| {
        let key = vec![byte; suite.public_key_size()];
        script.call(session, Request::NodeKey { suite, generation: 1 }, &key)
    };
    assert_eq!(script.call(&mut ordinary, POLL_FOR_KEYS, &[]), Response::Maintain(SUITE).into());
    assert_eq!(register(&mut script, &mut ordinary, SUITE, 0), refused);

    let mut session = script.full(SUITE, true).unwrap();
    assert_eq!(register(&mut script, &mut session, SUITE, 0), refused);
    let asked = Response::SendKey { suite: SUITE, fresh: true };
    assert_eq!(script.call(&mut session, POLL_FOR_KEYS, &[]), asked.into());
    assert_eq!(register(&mut script, &mut session, Suite::RESERVE, 0), refused);
    assert_eq!(register(&mut script, &mut session, SUITE, 0xff), refused);
    assert_eq!(register(&mut script, &mut session, SUITE, 0), Response::Done.into());
}

#[test]
fn the_reserves_keys_change_only_in_a_session_of_the_reserve() {
    let mut script = Script::new();
    let id = testing::add_key_without_backup(&mut script.gateway).unwrap();
    script.configure(|_| {});
    let old = std::mem::replace(&mut script.keyring, script.gateway.policy().unwrap().keyring);
    let mut session = script.full(SUITE, true).unwrap();
    let heard = script.call(&mut session, POLL_FOR_KEYS, &[]);
    assert_eq!(heard, Response::Maintain(Suite::RESERVE).into());

    script.keyring = old;
    let mut session = script.full(Suite::RESERVE, true).unwrap();
    let Heard::Response(sent) = script.call(&mut session, POLL_FOR_KEYS, &[]) else { panic!() };
    assert_eq!(Reader(&sent).get(), Ok(Response::GatewayKey { suite: Suite::RESERVE, id }));
}

#[test]
fn a_call_that_was_held_back_does_not_replace_a_later_one() {
    let (mut script, mut session) = Script::connected();
    let held_back = session.ask(POLL, &[]);
    assert_eq!(script.call(&mut session, POLL, &[]), Response::Done.into());
    assert_eq!(script.deliver(&held_back), []);
}

#[test]
fn a_description_with_control_characters_is_refused() {
    let (mut script, mut session) = Script::connected();
    for (firmware, response) in [("1.0\x1b[2J", Response::Refused), ("1.0", Response::Done)] {
        let request = Request::Describe { firmware, interval_seconds: None };
        assert_eq!(script.call(&mut session, request, &[]), response.into());
    }
}

#[test]
fn a_list_of_more_settings_than_a_node_can_hold_is_refused() {
    let mut script = Script::new();
    script.features = Features::SETTINGS;
    let mut session = script.full(SUITE, false).unwrap();
    let mut report = |count: u8| {
        let held = |n| Held { key: Digest([n; 4]), content: Digest([n; 4]), is_rejected: false };
        let list = written(|out| (0..count).try_for_each(|n| out.put(&held(n))));
        script.call(&mut session, Request::Settings { held: count }, &list)
    };
    let Heard::Response(sent) = report(MAX_SETTINGS as u8) else { panic!() };
    assert!(matches!(Reader(&sent).get(), Ok(Response::Remove { .. })));
    assert_eq!(report(MAX_SETTINGS as u8 + 1), Response::Refused.into());
}

#[test]
fn a_retired_key_serves_only_the_reserve_and_only_for_maintenance() {
    // The first hello says that the firmware lacks the reserve.
    let mut script = Script::new();
    let old = script.keyring.clone();
    testing::add_key_without_backup(&mut script.gateway).unwrap();
    script.configure(|_| {});
    script.keyring = script.gateway.policy().unwrap().keyring;
    script.offered = SuiteSet::EMPTY.with(SUITE);
    let mut session = script.full(SUITE, false).unwrap();
    assert_eq!(script.send(&mut session, READING), Heard::Ack);
    script.gateway.retire_key(old.current(), false).unwrap();
    script.gateway.move_devices(&[NAME], "nist", true).unwrap();
    script.configure(|_| {});

    script.keyring = old;
    let (_, packets) = script.start_full(SUITE, true);
    assert_eq!(script.deliver(&packets), []);
    let verdict = script.full(Suite::RESERVE, false).unwrap_err();
    assert_eq!(verdict, Verdict::Maintain(Suite::RESERVE));
    let mut session = script.full(Suite::RESERVE, true).unwrap();
    assert_eq!(script.call(&mut session, POLL, &[]), Response::Done.into());
}
