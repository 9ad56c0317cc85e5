use super::*;
use crate::core::job::{NoteFailure, RegisterKey};
use crate::store::devices;

fn find(store: &mut Store, generation: u8) -> (Device, Option<Vec<u8>>) {
    let query = FindDevice { id: DeviceId([1; 16]), suite: SUITE, generation };
    let found = ask(store, NOW, query).unwrap();
    (*found.device, found.public_key)
}

fn is_found(
    store: &mut Store,
    query: impl Query<Waiter: Default, Answer = Option<Box<Device>>>,
) -> bool {
    ask(store, NOW, query).is_some()
}

#[test]
fn a_confirmation_counts_only_if_nothing_has_changed() {
    let mut store = store();
    let confirmed = ask(&mut store, NOW, full(resume(0, None), 1, 0, Some(7))).unwrap();
    assert_eq!(format!("{:?}", confirmed.ticket), format!("{:?}", Some(ticket(7))));
    assert_eq!(confirmed.ticket.unwrap().secret.expose(), ticket(7).secret.expose());

    assert!(!is_found(&mut store, full(resume(0, None), 1, 0, Some(8))));
    assert!(!is_found(&mut store, full(resume(1, Some(7)), 1, 0, Some(8))));
    assert!(is_found(&mut store, full(resume(0, Some(7)), 1, 0, Some(8))));
    assert!(!is_found(&mut store, FindTicket(TicketId([7; 8]))));
    assert!(is_found(&mut store, FindTicket(TicketId([8; 8]))));

    store.revoke(&["a"], at(NOW)).unwrap();
    assert!(!is_found(&mut store, FindTicket(TicketId([8; 8]))));
    assert!(!is_found(&mut store, full(resume(1, None), 1, 0, Some(9))));
    assert!(find(&mut store, 0).0.revoked);
}

#[test]
fn a_candidate_key_becomes_current_with_its_full() {
    let register =
        |epoch| RegisterKey { device: A, epoch, suite: SUITE, generation: 1, key: vec![9] };
    let mut store = store();
    ask(&mut store, NOW, full(resume(0, None), 1, 0, Some(7)));
    store.rotate_node_keys(&["a"], at(NOW)).unwrap();
    assert!(!ask(&mut store, NOW, register(5)));
    assert!(ask(&mut store, NOW, register(0)));
    assert_eq!(find(&mut store, 0).1, Some(vec![1]));
    assert_eq!(find(&mut store, 1).1, Some(vec![9]));

    let unchanged = ask(&mut store, NOW, full(resume(0, Some(7)), 1, 0, None)).unwrap();
    assert!(unchanged.ticket.is_some() && unchanged.keys[0].rotate);

    let rotated = ask(&mut store, NOW, full(resume(0, Some(7)), 2, 1, None)).unwrap();
    let keys = rotated.keys[0];
    assert_eq!((keys.gateway_key, keys.generation, keys.candidate), (Some(2), Some(1), None));
    assert!(rotated.ticket.is_none() && !keys.rotate && rotated.epoch == 1);
    assert_eq!((find(&mut store, 0).1, find(&mut store, 1).1), (None, Some(vec![9])));
}

#[test]
fn boot_counts_that_one_node_cannot_have_raise_a_warning() {
    for (second, warns) in [((5, 1), false), ((6, 2), false), ((5, 2), true), ((4, 1), true)] {
        let mut store = store();
        for boot in [(5, 1), second] {
            let confirmation = Confirmation { boot: Some(boot), ..resume(0, None) };
            ask(&mut store, NOW, Box::new(confirmation));
        }
        assert_eq!(store.device("a", at(NOW)).unwrap().info.clone_warning.is_some(), warns);
    }
}

#[test]
fn each_change_is_reported_once() {
    let mut store = store();
    let changed = |store: &mut Store| -> Vec<_> {
        store.changes().unwrap().into_iter().map(|change| change.0.row).collect()
    };
    store.move_devices(&["b", "a"], "high", |_| true, at(NOW)).unwrap();
    store.revoke(&["b"], at(NOW)).unwrap();
    assert_eq!(changed(&mut store), [A, B]);

    store.move_devices(&["b", "a"], "nist", |_| false, at(NOW)).unwrap_err();
    assert_eq!(changed(&mut store), []);
    assert_eq!(store.device("b", at(NOW)).unwrap().info.class, "high");
}

#[test]
fn a_device_that_cannot_be_read_is_locked_out_and_hides_no_other() {
    let mut store = store();
    store.rotate_node_keys(&["a", "b"], at(NOW)).unwrap();
    store.db.script("UPDATE node_keys SET suite = 999 WHERE device = 1").unwrap();
    let changes = store.changes().unwrap().into_iter().map(|it| (it.0.row, it.0.revoked));
    assert_eq!(changes.collect::<Vec<_>>(), [(A, true), (B, false)]);
    assert!(store.changes().unwrap().is_empty());
    store.for_each_device(|device| assert_eq!(device.row, B)).unwrap();
}

#[test]
fn a_name_that_has_been_taken_meanwhile_is_not_enrolled_over() {
    let mut store = store();
    store.enrol(&[enrolment("c", 3), enrolment("A", 4)], false, at(NOW)).unwrap_err();
    assert_eq!(store.devices(at(NOW)).unwrap().len(), 2);
    assert_eq!(find(&mut store, 0).1, Some(vec![1]));
}

#[test]
fn a_reset_is_kept_once_and_goes_with_its_board() {
    let mut store = store();
    let fault = ResetCause::Fault { at: 0x1f };
    for (boot, cause, now) in
        [(u32::MAX, ResetCause::Pin, NOW), (7, fault, NOW + 1), (7, fault, NOW + 2)]
    {
        ask(&mut store, now, NoteReset { device: A, boot, cause });
    }
    let device = store.device("a", at(NOW)).unwrap();
    let (cause, addresses) = ("fault".into(), vec!["0x1f".into()]);
    assert_eq!(
        device.info.last_reset,
        Some(crate::Reset { time: at(NOW + 1), boot: 7, cause, addresses })
    );
    assert_eq!(device.history.iter().filter(|event| event.kind == "reset").count(), 2);

    store.enrol(&[enrolment("a", 3)], true, at(NOW)).unwrap();
    assert_eq!(store.device("a", at(NOW)).unwrap().info.last_reset, None);
}

#[test]
fn a_device_is_overdue_once_it_has_missed_its_interval() {
    let mut store = store();
    let describe = Describe { device: A, firmware: "1.2".into(), interval_seconds: Some(60) };
    ask(&mut store, NOW, describe);
    ask(&mut store, NOW, numbered(1, 0, 0..1));
    let overdue = |seconds: i64| store.device("a", at(NOW + seconds * 1000)).unwrap().info.overdue;
    assert_eq!([overdue(61), overdue(77), overdue(78)], [false, false, true]);
}

#[test]
fn history_is_bounded_and_a_repeated_failure_takes_one_place() {
    let mut store = store();
    let resumes = (0..80).map(|_| Box::new(resume(0, None)));
    let failures = (0..80).map(|_| NoteFailure { device: A, cause: "why".into() });
    ask_all(&mut store, NOW, resumes);
    ask_all(&mut store, NOW, failures);
    let details = store.device("a", at(NOW)).unwrap();
    let kinds: Vec<_> = details.history.iter().map(|event| event.kind.as_str()).collect();
    assert_eq!(kinds, [&["enrolled"][..], &["resume"; 50], &["failure"]].concat());
    assert_eq!(details.info.last_failure.unwrap().cause, "why");
}

#[test]
fn a_device_that_was_last_seen_under_a_fast_clock_is_overdue_until_it_is_heard_again() {
    let mut store = store();
    let describe = Describe { device: A, firmware: "1.2".into(), interval_seconds: Some(3600) };
    ask(&mut store, NOW, describe);
    ask(&mut store, NOW + 365 * DAY, numbered(1, 0, 0..1));
    let overdue = |store: &Store, now| store.device("a", at(now)).unwrap().info.overdue;
    assert!(overdue(&store, NOW + DAY));
    ask(&mut store, NOW + DAY, numbered(1, 0, 1..2));
    assert!(!overdue(&store, NOW + DAY));
    // A clock that steps back by less than the interval raises no alarm.
    assert!(!overdue(&store, NOW + DAY - 300_000));
}

#[test]
fn looking_up_many_devices_reads_no_others() {
    let store = Store::in_memory().unwrap();
    for select in [devices::BY_ROWS, devices::BY_TICKETS] {
        let sql = format!("EXPLAIN QUERY PLAN {select}");
        let plan = store.db.among(&sql, (), &[1_i64, 2], |row| row.get::<String>(3)).unwrap();
        let scanned = Vec::from_iter(plan.iter().filter_map(|step| step.strip_prefix("SCAN ")));
        // These two hold only the device's own settings.
        assert_eq!(scanned, ["rules", "winners"], "{plan:#?}");
    }
}
