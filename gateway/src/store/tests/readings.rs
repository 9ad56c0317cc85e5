use super::*;
use crate::store::sql::Db;

pub(super) fn awkward_values() -> Vec<Value> {
    let floats = [0.0, -0.0, 1.0, 45.93, 5e-324, f64::MAX, 9_007_199_254_740_992.0];
    let texts = [
        "",
        "007",
        "1.0",
        "true",
        "a\0b",
        "\u{ffff}0",
        "'; DROP TABLE readings; --",
        "температура",
    ];
    ([0, 1, i64::MIN, i64::MAX].map(Value::Integer).into_iter())
        .chain(floats.map(Value::Float))
        .chain([true, false].map(Value::Boolean))
        .chain(texts.map(|text| Value::Text(text.into())))
        .collect()
}

#[test]
fn values_come_back_exactly() {
    let (mut store, values) = (store(), awkward_values());
    let all = values.iter().map(|value| reading("x", value.clone(), None)).collect();
    ask(&mut store, NOW, batch(A, u64::MAX, 0, 0, all));

    let back = fetch(&store, ReadingQuery::default());
    assert_eq!(back[0].stream, StreamId([0xff; 8]));
    // Debug tells -0.0 from 0.0, and prints every other float distinctly.
    let back: Vec<_> = back.into_iter().map(|reading| reading.value).collect();
    assert_eq!(format!("{back:?}"), format!("{values:?}"));
}

#[test]
fn repeats_are_dropped_holes_refused_and_gaps_counted() {
    let mut store = store();
    let batches = [(0, 0..3), (0, 1..5), (0, 0..2), (0, 7..9), (6, 7..9), (6, 6..8), (8, 8..8)];
    let answers = ask_all(&mut store, NOW, batches.map(|(oldest, new)| numbered(1, oldest, new)));
    assert_eq!(answers.into_iter().map(Result::unwrap).collect::<Vec<_>>(), [3, 5, 5, 5, 6, 8, 8]);

    let numbers = fetch(&store, ReadingQuery::default()).into_iter().map(|r| r.number);
    assert_eq!(numbers.collect::<Vec<_>>(), [0, 1, 2, 3, 4, 6, 7]);
    let info = store.device("a", at(NOW)).unwrap().info;
    assert_eq!((info.readings, info.lost_readings), (7, 1));
    assert_eq!((info.last_seen, info.address), (Some(at(NOW)), Some(ADDRESS)));
}

#[test]
fn closed_streams_are_remembered_for_a_day_and_bounded() {
    let remembered =
        |store: &Store| store.db.value::<u32>("SELECT count(*) FROM closed_streams", ());
    let mut store = store();
    ask_all(&mut store, NOW, (0..20).map(|stream| numbered(stream, 0, 0..2)));
    assert_eq!(ask(&mut store, NOW + DAY, numbered(20, 0, 0..1)), 1);
    assert_eq!(ask(&mut store, NOW + DAY, numbered(0, 0, 0..3)), 3);
    assert_eq!(store.reading_count().unwrap(), 42);

    // A leap of the clock spares the streams that were used last.
    ask(&mut store, NOW + 9000 * DAY, numbered(21, 0, 0..1));
    assert_eq!(remembered(&store), Ok(9));
    ask_all(&mut store, NOW, [numbered(0, 0, 0..3), numbered(19, 0, 0..2)]);
    assert_eq!(store.reading_count().unwrap(), 43);

    ask_all(&mut store, 0, (100..700).map(|stream| numbered(stream, 0, 0..1)));
    assert_eq!(remembered(&store), Ok(512));
}

#[test]
fn returning_to_closed_streams_does_not_keep_more_of_them() {
    let mut store = store();
    for known in [400, 800, 1200] {
        let streams = (0..known).map(|stream| numbered(stream, 0, 0..1));
        ask_all(&mut store, NOW, streams);
    }
    assert!(shares::rows(&store, "closed_streams") <= 576);
}

#[test]
fn queries_agree_with_a_plain_filter_across_blocks() {
    let mut store = store();
    let batches = (0..200_u64).map(|round| {
        let one = |i: i64| {
            let time = (i % 7 != 0).then_some(round as i64 * 1000 + i * 37 % 500);
            reading(["x", "y", "z"][i as usize % 3], Value::Integer(i), time)
        };
        batch([A, B][round as usize % 2], 1, 0, round / 2 * 100, (0..100).map(one).collect())
    });
    for (batch, round) in batches.zip(0..) {
        ask(&mut store, round * 1000, batch);
    }
    let all = fetch(&store, ReadingQuery::default());
    assert!(all.iter().map(|reading| reading.id).eq(1..=20_000));

    for case in 0..32 {
        let on = |bit: u32| case >> bit & 1 == 1;
        let query = ReadingQuery {
            device: on(0).then(|| "B".into()),
            name: on(1).then(|| "y".into()),
            since: on(2).then(|| at(81_200)),
            until: on(3).then(|| at(164_000)),
            newest_first: on(4),
            limit: 777,
            ..ReadingQuery::default()
        };
        let mut expected = all.clone();
        expected.retain(|r| {
            let time = r.time.unwrap_or(r.received);
            (!on(0) || r.device == "b")
                && (!on(1) || r.name == "y")
                && (!on(2) || time >= at(81_200))
                && (!on(3) || time < at(164_000))
        });
        if on(4) {
            expected.reverse();
        }
        assert!(fetch(&store, query) == expected, "case {case}");
    }
}

#[test]
fn a_query_passes_any_number_of_blocks() {
    let mut store = store();
    ask(&mut store, NOW, numbered(1, 0, 0..1));
    let empty = (1..600_i64).map(|id| format!("({id}, {}, 0, {NOW})", id << 13));
    let sql = format!("INSERT INTO blocks VALUES {}", empty.collect::<Vec<_>>().join(","));
    store.db.script(&sql).unwrap();
    ask(&mut store, NOW, numbered(1, 0, 1..2));
    for newest_first in [false, true] {
        assert_eq!(fetch(&store, ReadingQuery { newest_first, ..Default::default() }).len(), 2);
    }
}

#[test]
fn a_cursor_passes_over_what_does_not_match_and_finds_what_comes_later() {
    let mut store = store();
    ask(&mut store, NOW, numbered(1, 0, 0..5));
    let mut query = ReadingQuery { device: Some("b".into()), ..ReadingQuery::default() };
    let page = store.readings(&query).unwrap();
    assert_eq!((page.readings.len(), page.cursor, page.more), (0, 5, false));
    store.save_cursor("output", page.cursor).unwrap();

    ask(&mut store, NOW, batch(B, 1, 0, 0, vec![reading("x", Value::Integer(1), None)]));
    query.after = store.cursor(Log::Readings, "output").unwrap();
    assert_eq!(fetch(&store, query)[0].id, 6);
}

#[test]
fn one_devices_readings_are_found_by_index_without_sorting() {
    let db = &Store::in_memory().unwrap().db;
    let filter = crate::store::sql::Conditions::after([0_u8; 6]).and("r.device = ?", [A]);
    let select = crate::store::query::select_in_block(db, true, "DESC", &filter);
    let plan = db.all(&format!("EXPLAIN QUERY PLAN {select}"), &filter, |row| row.get::<String>(3));
    let plan = plan.unwrap().join("\n");
    assert!(plan.contains("(<expr>=? AND device=? AND rowid>? AND rowid<?)"), "{plan}");
    assert!(!plan.contains("SCAN") && !plan.contains("B-TREE"), "{plan}");
}

#[test]
fn one_query_plots_any_sensor() {
    let mut store = store();
    let values =
        [Value::Integer(-3), Value::Float(0.5), Value::Boolean(true), Value::Text("7".into())];
    ask(&mut store, NOW, batch(A, 1, 0, 0, values.map(|value| reading("n", value, None)).into()));
    let sql = "SELECT numeric_value FROM named_readings ORDER BY id";
    let found = store.db.all(sql, (), |row| row.get::<Option<f64>>(0)).unwrap();
    assert_eq!(found, [Some(-3.0), Some(0.5), Some(1.0), None]);
}

#[test]
fn the_query_of_the_released_manual_still_works() {
    let mut store = store();
    ask(&mut store, NOW, numbered(1, 7, 7..8));
    let sql = "SELECT name, CAST(value AS TEXT), unit FROM named_readings WHERE device = 'a'";
    let found = store.db.all(sql, (), |row| row.unpack::<(String, String, Option<String>)>());
    assert_eq!(found, Ok(vec![("n".into(), "7".into(), None)]));
}

#[test]
fn every_released_column_is_still_there_for_the_users_sql() {
    let columns = |db: &Db| {
        let sql = match db.as_sqlite() {
            Some(_) => {
                "SELECT t.name || '.' || c.name || ' ' || c.type
                 FROM sqlite_schema t, pragma_table_info(t.name) c"
            }
            None => {
                "SELECT table_name || '.' || column_name || ' ' || data_type
                 FROM information_schema.columns WHERE table_schema = current_schema()"
            }
        };
        db.all(sql, (), |row| row.get::<String>(0)).unwrap()
    };
    let mut missing = if test_database().is_some() {
        columns(&Store::shared(&database_of_version_1(), Path::new("")).db)
    } else {
        let db = Db::new(rusqlite::Connection::open_in_memory().unwrap());
        db.script(include_str!("../sqlite/v1.sql")).unwrap();
        columns(&db)
    };
    let today = columns(&blank().db);
    assert!(missing.iter().any(|column| column.starts_with("named_readings.value")));
    missing.retain(|column| !today.contains(column));
    assert_eq!(missing, [""; 0]);
}
