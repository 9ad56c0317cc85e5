use std::time::Duration;

use super::upkeep::prune;
use super::*;
use crate::CommandState::{Expired, Waiting};
use crate::Retention;
use crate::store::Feed;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn age_waits_for_a_cursor_while_it_is_held() {
    let mut store = store();
    let retention = Retention { max_age: Some(Duration::from_secs(1)), max_size: None };
    ask(&mut store, NOW, numbered(1, 0, 0..10));
    store.hold_cursor(Log::Readings, "output", 4, HOUR).unwrap();
    store.save_cursor("idle", 0).unwrap();
    let mut left_after = |elapsed| {
        store.age(elapsed).unwrap();
        prune(&mut store, retention);
        store.reading_count().unwrap()
    };
    assert_eq!([HOUR / 4, HOUR / 2, HOUR / 2].map(&mut left_after), [10, 6, 0]);
}

#[test]
fn size_does_not_wait_for_a_cursor() {
    let mut store = store();
    ask(&mut store, NOW, numbered(1, 0, 0..17_000));
    store.hold_cursor(Log::Readings, "output", 0, HOUR).unwrap();
    prune(&mut store, Retention { max_age: None, max_size: Some(1) });
    assert_eq!(store.reading_count().unwrap(), 8192);
}

#[test]
fn each_state_of_a_command_is_published_once_and_an_expiry_is_final() {
    let mut store = store();
    let queue = |store: &mut Store, id, payload: &[u8]| {
        store.queue_command("a", order(id, payload, HOUR, Some("key")), at(NOW))
    };
    let publish = |store: &mut Store, now| {
        let changed = store.unpublished_commands(at(now), 10).unwrap();
        let states: Vec<_> = changed.iter().map(|(it, _)| (it.id, it.state)).collect();
        store.mark_published(&states).unwrap();
        states
    };
    queue(&mut store, 1, b"open").unwrap();
    assert_eq!(publish(&mut store, NOW), [(1, Waiting)]);
    assert_eq!(publish(&mut store, NOW), []);
    assert_eq!(publish(&mut store, NOW + DAY), [(1, Expired)]);
    assert_eq!(publish(&mut store, NOW), []);

    assert_eq!(queue(&mut store, 2, b"open").unwrap().state, Expired);
    assert_eq!(publish(&mut store, NOW), [(1, Expired)]);
    assert!(queue(&mut store, 3, b"close").unwrap_err().to_string().contains("another command"));
}

#[test]
fn the_newest_value_survives_late_readings_and_wrong_clocks() {
    let mut store = store();
    let mut newest = Vec::new();
    for (number, (now, time, wins)) in (0..).zip([
        (NOW, None, true),
        (NOW, Some(NOW - 2 * DAY), true),
        (NOW, Some(NOW), true),
        (NOW, Some(NOW - DAY), false),
        (NOW, Some(NOW - 20_000), true),
        (NOW, Some(NOW - 40_000), false),
        (NOW, None, true),
        (NOW, Some(NOW - DAY), false),
        (NOW, Some(NOW + 99 * DAY), true),
        (NOW + 1, Some(NOW + 1), true),
        (NOW - 9 * DAY, Some(NOW - 9 * DAY), true),
        (NOW - 8 * DAY, Some(NOW - 10 * DAY), false),
    ]) {
        let value = Value::Integer(number as i64);
        ask(&mut store, now, batch(A, 1, 0, number, vec![reading("n", value.clone(), time)]));
        assert_eq!(store.update_newest().unwrap().devices.contains("a"), wins, "{number}");
        if wins {
            newest = vec![value];
        }
        let values = store.newest("a").unwrap().into_iter().map(|sensor| sensor.value);
        assert_eq!(values.collect::<Vec<_>>(), newest);
    }
}

#[test]
fn newest_values_are_bounded_and_leave_out_revoked_devices() {
    let mut store = store();
    let named = |n: i64| reading(&format!("{:03}", n % 300), Value::Integer(n), None);
    ask(&mut store, NOW, batch(A, 1, 0, 0, (0..1500).map(named).collect()));
    ask(&mut store, NOW, batch(B, 1, 0, 0, vec![named(0)]));
    store.revoke(&["b"], at(NOW)).unwrap();
    assert_eq!(store.update_newest().unwrap().position, 1501);
    let values = store.newest("a").unwrap().into_iter().map(|sensor| sensor.value);
    assert!(values.eq((1200..1456).map(Value::Integer)));
    assert_eq!(store.newest("b").unwrap(), []);
}

#[test]
fn one_step_passes_a_flood_of_names_and_finds_every_sensor_in_it() {
    let mut store = store();
    shares::send(&mut store, B, 1, shares::plain);
    store.update_newest().unwrap();
    shares::send(&mut store, B, 10_000, shares::newly_named);
    shares::send(&mut store, B, 10_000, shares::plain);
    shares::send(&mut store, A, 1, shares::plain);
    assert_eq!(Vec::from_iter(store.update_newest().unwrap().devices), ["a", "b"]);
    let sensors = store.newest("b").unwrap();
    assert_eq!((sensors.len(), &sensors[0].value), (256, &Value::Integer(20_000)));
}

#[test]
fn the_newest_value_is_the_same_however_many_readings_a_step_takes() {
    let times = [None, Some(NOW), Some(NOW - 20_000), Some(NOW - 40_000), Some(NOW + DAY)];
    let values = |at_once: bool| {
        let mut store = store();
        // A sensor for each sequence of three times, of which the first is taken in alone.
        for place in 0..3 {
            let one = |sensor: usize| {
                let time = times[sensor / 5_usize.pow(place) % 5];
                reading(&sensor.to_string(), Value::Integer(place.into()), time)
            };
            ask(
                &mut store,
                NOW,
                batch(A, 1, 0, 125 * u64::from(place), (0..125).map(one).collect()),
            );
            if place != 1 || !at_once {
                store.update_newest().unwrap();
            }
        }
        store.newest("a").unwrap()
    };
    assert_eq!(values(true), values(false));
}

#[test]
fn looking_for_changed_commands_reads_no_others() {
    let store = Store::in_memory().unwrap();
    for (filter, index) in [
        ("published IS DISTINCT FROM state ORDER BY id", "unpublished_commands"),
        ("finished IS NULL AND expires <= 1", "commands_by_expiry"),
    ] {
        let sql = format!("EXPLAIN QUERY PLAN SELECT id, device FROM commands WHERE {filter}");
        let plan = store.db.all(&sql, (), |row| row.get::<String>(3)).unwrap().join("\n");
        assert!(plan.contains(index), "{plan}");
    }
}

#[test]
fn refusals_are_a_set_of_ids() {
    let (mut store, mut random) = (store(), fastrand::Rng::with_seed(1));
    let mut expected = std::collections::BTreeSet::new();
    for _ in 0..100 {
        let first = random.u64(1..60);
        let range = first..=first + random.u64(0..8);
        if random.bool() {
            store
                .set_aside(Feed::Events, &Vec::from_iter(range.clone().map(|id| (id, "no".into()))))
                .unwrap();
            expected.extend(range);
        } else {
            store.release(Feed::Events, std::slice::from_ref(&range)).unwrap();
            expected.retain(|id| !range.contains(id));
        }
        let after = random.u64(0..60);
        let ranges = store.refused_after(Feed::Events, after, 99).unwrap();
        assert!(ranges.is_sorted_by(|a, b| a.end() + 1 < *b.start()), "{ranges:?}");
        assert!(ranges.into_iter().flatten().eq(expected.range(after + 1..).copied()));
    }
}

#[test]
fn age_waits_for_a_broker_that_refuses_everything_but_not_for_one_that_refuses_some() {
    let mut store = store();
    ask(&mut store, NOW, numbered(1, 0, 0..10));
    store.set_aside(Feed::Readings, &[2, 5, 6, 7, 8, 9].map(|id| (id, "no".into()))).unwrap();
    let mut left_at = |position| {
        store.hold_cursor(Log::Readings, "mqtt", position, HOUR).unwrap();
        (0..2).for_each(|_| store.age(HOUR / 4).unwrap());
        prune(&mut store, Retention { max_age: Some(Duration::from_secs(1)), max_size: None });
        store.reading_count().unwrap()
    };
    assert_eq!([9, 10].map(&mut left_at), [6, 0]);
}
