use std::io::Write;
use std::time::Duration;

use super::super::database::Database;
use super::{Limits, NEW_YEAR, PATIENCE, PUMP, Reply, Site, read_until_closed};
use crate::{ReadingQuery, Value};

const BRIEF: Duration = Duration::from_millis(100);

#[test]
fn large_requests_are_refused() {
    let site = Site::new();
    site.call("POST /api/v1/commands", &" ".repeat(17_000)).assert_problem(413, "too_large");
    for (length, status) in [(32_000, 200), (33_000, 431), (70_000, 431)] {
        let long = format!("Cookie: {}", "x".repeat(length));
        assert_eq!(site.ask("GET /health", &[&long], "").status, status);
    }
}

#[test]
fn silent_unfinished_and_idle_connections_are_closed() {
    let site = Site::with(false, Limits { head_time: BRIEF, ..Site::patient_limits() });
    for text in ["", "GET /health HTTP/1.1\r\nHo", "GET /health HTTP/1.1\r\n\r\n"] {
        let mut stream = site.connect();
        stream.write_all(text.as_bytes()).unwrap();
        read_until_closed(stream);
    }
}

#[test]
fn a_body_that_never_comes_times_out() {
    let site = Site::with(false, Limits { request_time: BRIEF, ..Site::patient_limits() });
    let mut stream = site.connect();
    let head = "POST /api/v1/commands HTTP/1.1\r\nContent-Type: application/json";
    write!(stream, "{head}\r\n{}\r\nContent-Length: 9\r\n\r\n{{", site.bearer("http.token"))
        .unwrap();
    Reply::parse(&read_until_closed(stream)).assert_problem(503, "timeout");
}

#[test]
fn a_client_that_never_reads_is_cut_off() {
    let site = Site::with(false, Limits { connection_time: BRIEF, ..Site::patient_limits() });
    let mut stream = site.connect();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    let requests = "GET /api/v1/openapi.json HTTP/1.1\r\n\r\n".repeat(1000);
    let error = (0..10_000).find_map(|_| stream.write_all(requests.as_bytes()).err()).unwrap();
    assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn unread_answers_make_way_for_a_new_one() {
    // A page has about 2 MB, so two fit.
    let mut site = Site::with(false, Limits { unsent_bytes: 5 << 20, ..Site::patient_limits() });
    site.store(PUMP, NEW_YEAR, (0..5000).map(|_| ("n", Value::Text("y".repeat(250)), None)));
    let page = "/api/v1/readings?name=n&limit=5000";
    let stall = || {
        let mut stream = site.connect();
        write!(stream, "GET {page} HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
        stream.peek(&mut [0]).unwrap();
        stream
    };
    let stalled = [stall(), stall(), stall()];
    // An answer that has been read takes no room.
    for _ in 0..2 {
        assert_eq!(site.get(page)["readings"].as_array().unwrap().len(), 5000);
    }
    let is_whole = stalled.map(|stream| read_until_closed(stream).ends_with(r#""more":true}"#));
    assert_eq!(is_whole, [false, false, true]);
}

#[test]
fn idle_connections_make_way_for_a_new_one() {
    let site = Site::with(false, Limits { connections: 3, ..Site::patient_limits() });
    let mut idle: Vec<_> = (0..10).map(|_| site.connect()).collect();
    assert_eq!(site.get("/health")["status"], "ok");
    idle.drain(..8).for_each(|stream| assert_eq!(read_until_closed(stream), ""));
}

#[test]
fn an_abandoned_request_stops_its_query() {
    let mut site = Site::new();
    site.store(PUMP, NEW_YEAR, (0..20_000).map(|n| ("n", Value::Integer(n), None)));
    let database = Database::open(&site.gateway).unwrap();
    let (report, outcome) = std::sync::mpsc::channel();
    let endless = database.run(Default::default(), move |gateway| {
        let query = ReadingQuery { name: Some("absent".into()), ..ReadingQuery::default() };
        let start = std::time::Instant::now();
        let mut results = std::iter::repeat_with(|| gateway.readings(&query).err());
        let error = results.find(|error| error.is_some() || start.elapsed() > PATIENCE);
        report.send(error.flatten().map(|error| error.to_string())).unwrap();
        Ok(())
    });
    let runtime = crate::sys::runtime().unwrap();
    runtime.block_on(async { tokio::time::timeout(BRIEF, endless).await.unwrap_err() });
    assert_eq!(outcome.recv().unwrap().as_deref(), Some("the store failed: interrupted"));
    runtime.block_on(database.run(Default::default(), |gateway| gateway.devices())).unwrap();
}
