//! Which exchanges the gateway turns into sessions, and when those end.

use std::sync::Arc;
use std::time::Duration;

use fyber_gateway::core::{DropReason, Policy};
use fyber_gateway::testing;
use fyber_proto::Suite;
use fyber_proto::handshake::Ticket;
use fyber_proto::wire::call::Response;
use fyber_proto::wire::frame::Status;
use fyber_proto::wire::packet::Verdict;

use super::scripted_node::{Heard, NAME, POLL, READING, Script};
use super::{SUITE, secret};
use crate::harness::{DAY, HOUR, MINUTE, SECOND};

fn change_class(policy: &mut Policy) {
    Arc::make_mut(policy.classes.get_mut("constrained").unwrap()).suites = vec![SUITE];
}

fn revoke(script: &mut Script) {
    script.gateway.revoke(NAME).unwrap();
}

fn suspend(script: &mut Script) {
    script.gateway.suspend(&[NAME]).unwrap();
}

fn replace(script: &mut Script) {
    let folder = tempfile::tempdir().unwrap();
    script.gateway.replace_device(NAME, &folder.path().join("new.cred")).unwrap();
}

#[test]
fn only_the_first_suite_of_the_class_makes_a_session() {
    let mut script = Script::new();
    for suite in [Suite::FYBER648, Suite::RESERVE] {
        assert_eq!(script.full(suite, false).err(), Some(Verdict::Retry(SUITE)));
    }
    // The device has keys for this one, but its class no longer has the suite.
    script.configure(change_class);
    assert_eq!(script.full(Suite::FYBER648, true).err(), Some(Verdict::NoCommonSuite));
    assert!(script.full(Suite::RESERVE, true).is_ok());
}

#[test]
fn a_revoked_suspended_or_replaced_credential_confirms_nothing_and_is_not_enrolled() {
    for change in [revoke, suspend, replace] {
        let mut script = Script::new();
        let mut offered = script.full(SUITE, false).unwrap();
        change(&mut script);
        assert_eq!(script.send(&mut offered, READING), Heard::Nothing);
        assert_eq!(script.full(SUITE, false).err(), Some(Verdict::NotEnrolled));
    }
}

#[test]
fn a_ticket_needs_its_secret_its_suite_its_gateway_key_and_its_class() {
    let (mut script, session) = Script::connected();
    let ticket = &session.keys.ticket;
    let guess = Ticket { secret: secret(9), ..ticket.clone() };
    for (suite, ticket) in [(SUITE, &guess), (Suite::FYBER648, ticket)] {
        let started = script.start_resume(suite, ticket);
        assert!(script.finish_resume(started).is_none());
    }

    testing::add_key_without_backup(&mut script.gateway).unwrap();
    script.configure(|_| {});
    assert!(script.resume(&session).is_some());
    let old = std::mem::replace(&mut script.keyring, script.gateway.policy().unwrap().keyring);
    assert!(script.resume(&session).is_none());

    script.keyring = old;
    script.configure(change_class);
    assert!(script.resume(&session).is_none());
}

#[test]
fn an_overdue_session_is_good_only_for_a_rekey() {
    let (mut script, mut session) = Script::connected();
    let renew_in = u64::from(session.welcome.renew_in_seconds) * SECOND;
    assert!((DAY / 16 * 15..=DAY).contains(&renew_in) && !session.welcome.renew_by_full);
    script.wait(renew_in + 10 * MINUTE - SECOND);
    assert_eq!(script.send(&mut session, READING), Heard::Ack);
    script.wait(SECOND);
    assert_eq!(script.send(&mut session, READING), Heard::Notice(Status::RENEW));
    assert_eq!(script.call(&mut session, POLL, &[]), Heard::Notice(Status::RENEW));

    let mut resumed = script.resume(&session).unwrap();
    assert_eq!(resumed.welcome.renew_in_seconds, 0);
    assert_eq!(script.send(&mut resumed, READING), Heard::Notice(Status::RENEW));
    let mut renewed = script.rekey(&mut resumed).unwrap();
    assert_eq!(script.send(&mut renewed, READING), Heard::Ack);
    assert!(script.resume(&session).is_none() && script.resume(&renewed).is_some());
}

#[test]
fn nothing_but_a_full_helps_after_thirty_days_or_a_clock_set_back() {
    let day = DAY as i64;
    for (jump, works) in [(28 * day, true), (30 * day, false), (-60_000, true), (-60_001, false)] {
        let (mut script, mut session) = Script::connected();
        script.now.unix_millis += jump;
        assert_eq!(script.resume(&session).is_some(), works, "{jump}");
        let refusal = (!works).then(|| Response::Refused.into());
        assert_eq!(script.rekey(&mut session).err(), refusal, "{jump}");
    }
}

#[test]
fn a_session_ends_with_its_credential_its_class_or_its_gateway_key() {
    let changes: [fn(&mut Script); 5] = [
        revoke,
        replace,
        |script| script.gateway.move_devices(&[NAME], "nist", false).unwrap(),
        |script| script.configure(change_class),
        |script| {
            testing::add_key_without_backup(&mut script.gateway).unwrap();
            script.gateway.retire_key(script.keyring.current(), true).unwrap();
            script.configure(|_| {});
        },
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let (mut script, mut session) = Script::connected();
        script.configure(|_| {});
        assert_eq!(script.send(&mut session, READING), Heard::Ack);
        let mut offered = script.resume(&session).unwrap();
        change(&mut script);
        script.run();
        assert_eq!(script.send(&mut session, READING), Heard::Hint, "{index}");
        assert_eq!(script.send(&mut offered, READING), Heard::Nothing, "{index}");
        let stats = script.core.stats();
        assert_eq!((stats.sessions, stats.resumes), (0, 0), "{index}");
    }
}

#[test]
fn an_exchange_replaces_the_session_only_at_its_first_record() {
    let (mut script, mut old) = Script::connected();
    let mut new = script.full(SUITE, false).unwrap();
    let mut forged = new.seal(&[READING]);
    forged[10] ^= 1;
    assert_eq!(script.deliver(&[forged]), []);
    assert_eq!(script.send(&mut old, READING), Heard::Ack);
    assert!(script.resume(&new).is_none());

    let record = [new.seal(&[READING])];
    assert_eq!(new.hear(script.deliver(&record)), Heard::Ack);
    assert_eq!(new.hear(script.deliver(&record)), Heard::Nothing);
    assert_eq!(script.dropped(DropReason::Replayed), 1);
    assert_eq!(script.send(&mut old, READING), Heard::Hint);
    assert!(script.resume(&old).is_none());
}

#[test]
fn a_first_record_that_comes_too_late_leaves_the_ticket_alone() {
    for is_overtaken in [true, false] {
        let (mut script, session) = Script::connected();
        let mut late = script.full(SUITE, false).unwrap();
        if is_overtaken {
            let mut later = script.resume(&session).unwrap();
            assert_eq!(script.send(&mut later, READING), Heard::Ack);
        } else {
            script.configure(change_class);
        }
        assert_eq!(script.send(&mut late, READING), Heard::Nothing);
        script.configure(|_| {});
        assert!(script.resume(&session).is_some() && script.resume(&late).is_none());
    }
}

#[test]
fn a_resume_does_not_outlive_its_ticket() {
    let (mut script, mut session) = Script::connected();
    let mut renewed = script.rekey(&mut session).unwrap();
    let mut resumed = script.resume(&session).unwrap();
    assert_eq!(script.send(&mut renewed, READING), Heard::Ack);
    assert_eq!(script.send(&mut resumed, READING), Heard::Nothing);
    assert_eq!(script.send(&mut renewed, READING), Heard::Ack);
}

#[test]
fn what_changes_while_the_store_confirms_counts_too() {
    let (mut script, session) = Script::connected();
    let [mut earlier, mut later] = [(); 2].map(|()| script.resume(&session).unwrap());
    script.deliver(&[later.seal(&[READING]), earlier.seal(&[READING])]);
    assert_eq!(script.send(&mut later, READING), Heard::Ack);

    let mut offered = script.resume(&session).unwrap();
    script.post(&offered.seal(&[READING]));
    script.configure(change_class);
    assert_eq!(script.run(), []);
    assert_eq!((script.dropped(DropReason::Superseded), script.core.stats().sessions), (2, 0));
}

#[test]
fn a_late_copy_of_a_confirmed_exchange_starts_nothing() {
    let (mut script, session) = Script::connected();
    let (initiator, packet) = script.start_resume(SUITE, &session.keys.ticket);
    let mut resumed = script.finish_resume((initiator, packet.clone())).unwrap();
    assert_eq!(script.send(&mut resumed, READING), Heard::Ack);
    assert_eq!(script.deliver(&[packet]), []);
    assert_eq!(script.core.stats().handshakes, 0);
}

#[test]
fn an_offer_lapses_after_five_idle_minutes() {
    for (idle, expected) in [(5 * MINUTE - 1, Heard::Ack), (5 * MINUTE, Heard::Hint)] {
        let mut script = Script::new();
        let mut offered = script.full(SUITE, false).unwrap();
        script.wait(idle);
        assert_eq!(script.send(&mut offered, READING), expected);
    }
}

#[test]
fn other_intervals_end_no_session_and_shorter_ones_apply_at_once() {
    let set_interval = |script: &mut Script, hours: u64| {
        script.configure(|policy| {
            for class in policy.classes.values_mut() {
                Arc::make_mut(class).rekey_interval = Duration::from_secs(3600 * hours);
            }
        });
    };
    let mut script = Script::new();
    let mut session = script.full(SUITE, false).unwrap();
    // Once while the exchange is open, and once in the session.
    set_interval(&mut script, 48);
    assert_eq!(script.send(&mut session, READING), Heard::Ack);
    set_interval(&mut script, 1);
    assert_eq!(script.send(&mut session, READING), Heard::Ack);
    script.wait(HOUR + 10 * MINUTE);
    assert_eq!(script.send(&mut session, READING), Heard::Notice(Status::RENEW));
    let renewed = script.rekey(&mut session).unwrap();
    assert!((3000..=3600).contains(&renewed.welcome.renew_in_seconds), "{renewed:?}");
}

#[test]
fn a_session_whose_node_never_returns_is_dropped_a_day_after_it_is_overdue() {
    let (mut script, mut session) = Script::connected();
    let start = script.now.monotonic;
    while let Some(deadline) = script.core.deadline() {
        script.wait(deadline.millis_since(script.now.monotonic));
        assert!(script.now.monotonic.millis_since(start) < 2 * DAY + HOUR, "it is never dropped");
    }
    let life = u64::from(session.welcome.renew_in_seconds) * 1000;
    assert!(script.now.monotonic.millis_since(start) > life + DAY);
    assert_eq!(script.core.stats().sessions, 0);
    assert_eq!(script.send(&mut session, READING), Heard::Hint);
    assert!(script.resume(&session).is_some());
}

#[test]
fn every_record_that_comes_while_the_first_is_confirmed_counts_up_to_a_limit() {
    for (records, acks) in [(3, 3), (1000, 48)] {
        let mut script = Script::new();
        let mut session = script.full(SUITE, false).unwrap();
        let records: Vec<_> = (0..records).map(|_| session.seal(&[READING])).collect();
        let answers = script.deliver(&records);
        let heard: Vec<_> = answers.into_iter().map(|answer| session.hear(vec![answer])).collect();
        assert_eq!(heard.iter().filter(|heard| **heard == Heard::Ack).count(), acks);
        assert!(heard.len() <= 12 * 1024 / records[0].len());
    }
}

#[test]
fn a_gateway_that_is_restored_from_a_snapshot_repeats_no_key_and_ends_its_sessions() {
    let entropies: [fn(&mut [u8]); 2] = [|bytes| bytes.fill(1), |bytes| bytes.fill(2)];
    // Two runs of one script are the same machine, as it was and as it is restored.
    let [first, second] = entropies.map(|entropy| {
        let (mut script, mut session) = Script::connected();
        let mut unconfirmed = script.resume(&session).unwrap();
        script.core.set_entropy(entropy);
        script.core.forget_sessions();
        assert_eq!(script.send(&mut session, READING), Heard::Hint);
        assert_eq!(script.send(&mut unconfirmed, READING), Heard::Hint);
        let mut resumed = script.resume(&session).unwrap();
        assert_eq!(script.send(&mut resumed, READING), Heard::Ack);
        (session.keys.stream, resumed.keys.stream)
    });
    assert!(first.0 == second.0 && first.1 != second.1);
}
