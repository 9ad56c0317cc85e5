//! The store against the contract in `core::job`: in SQLite, or in the PostgreSQL database that
//! `FYBER_TEST_DATABASE` names.

mod benchmark;
mod busy;
mod commands;
mod damage;
mod disk;
#[cfg(all(feature = "mqtt", feature = "postgres"))]
mod postgres;
#[cfg(feature = "mqtt")]
mod publishing;
mod readings;
mod sessions;
mod shares;
mod upkeep;

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fyber_proto::update::{Manifest, SignatureSet};
use fyber_proto::{CommandId, DeviceId, ResetCause, Secret, StreamId, Suite, SuiteSet, TicketId};

use super::sql::Access;
use super::{Enrolment, Log, NodeKey, Order, Store};
use crate::core::job::{
    Batch, Confirmation, Describe, Device, DeviceRow, Failed, FindDevice, FindTicket, FullProof,
    Job, NewReading, NoteReset, Poll, Query, Sensor, Ticket,
};
use crate::folder::Seeds;
use crate::{BadPackage, Database, Package, ReadingQuery, StoredReading, Timestamp, Value};

const A: DeviceRow = DeviceRow(1);
const B: DeviceRow = DeviceRow(2);
const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9));
const SUITE: Suite = Suite::FYBER576;
const NOW: i64 = 1_800_000_000_000;
const DAY: i64 = 86_400_000;

fn at(millis: i64) -> Timestamp {
    Timestamp::from_unix_millis(millis)
}

fn enrolment(name: &str, id: u8) -> Enrolment {
    let keys = vec![NodeKey { suite: SUITE, gateway_key: 1, public_key: vec![id] }];
    Enrolment {
        name: name.into(),
        class: "standard".into(),
        id: DeviceId([id; 16]),
        keys,
        tags: Vec::new(),
    }
}

fn order<'a>(id: u8, payload: &'a [u8], lifetime: Duration, key: Option<&'a str>) -> Order<'a> {
    Order { wire_id: CommandId([id; 8]), payload, lifetime, key }
}

fn with_devices(mut store: Store) -> Store {
    store.enrol(&[enrolment("a", 1), enrolment("b", 2)], false, at(NOW)).unwrap();
    store
}

/// An empty schema of its own, if the tests are to run on PostgreSQL.
pub(crate) fn test_database() -> Option<Database> {
    let url = std::env::var("FYBER_TEST_DATABASE").ok()?;
    let joint = if url.contains('?') { '&' } else { '?' };
    Some(format!("{url}{joint}schema=test_{:x}", getrandom::u64().unwrap()).parse().unwrap())
}

pub(crate) fn database_of_version_1() -> Database {
    let database = test_database().expect("FYBER_TEST_DATABASE is not set");
    let (store, dump) = (Store::shared(&database, Path::new("")), include_str!("postgres-v1.sql"));
    store.db.transaction(Access::Setup, |db| db.script(dump)).unwrap();
    database
}

pub(crate) fn version(database: &Database) -> usize {
    Store::shared(database, Path::new("")).db.version().unwrap()
}

#[cfg(feature = "http")]
pub(crate) fn damage(store: &Store) {
    store.db.script("ALTER TABLE activity RENAME TO damaged").unwrap();
}

/// Changes rows as damage would.
pub(crate) fn spoil(store: &Store, sql: &str) {
    store.db.transaction(Access::Write, |db| db.script(sql)).unwrap();
}

pub(crate) fn texts(store: &Store, sql: &str) -> Vec<String> {
    store.db.all(sql, (), |row| row.get(0)).unwrap()
}

/// A package with a signature of the right length, which is all that a gateway checks.
pub(crate) fn package(version: &str, board: &str, sequence: u64, image: &[u8]) -> Vec<u8> {
    let (size, hash) = (image.len() as u32, Package::hash_of(image));
    let manifest = Manifest { board, version, sequence, size, hash, placement: None };
    let signature = vec![0x5a; SignatureSet::MlDsa65.signature_size()];
    Package::build(&manifest, image, |_| Ok::<_, BadPackage>(signature)).unwrap()
}

pub(crate) fn seeds() -> Seeds {
    Seeds::first(Secret::new(&[1; 32]), at(NOW))
}

pub(crate) fn blank() -> Store {
    let Some(database) = test_database() else { return Store::in_memory().unwrap() };
    let mut store = Store::shared(&database, Path::new(""));
    store.install(&seeds(), None, || Ok(())).unwrap();
    store.start_watching().unwrap();
    store
}

/// A store with the devices `a` and `b`.
fn store() -> Store {
    with_devices(blank())
}

fn job<Q: Query<Waiter: Default>>(now: i64, query: Q) -> Job {
    Job::new(now, query, Default::default(), None)
}

fn ask_all<Q: Query<Waiter: Default>>(
    store: &mut Store,
    now: i64,
    queries: impl IntoIterator<Item = Q>,
) -> Vec<Result<Q::Answer, Failed>> {
    let jobs: Vec<_> = queries.into_iter().map(|query| job(now, query)).collect();
    let reports = store.execute(&jobs);
    assert_eq!(reports.len(), jobs.len());
    reports.into_iter().map(Q::answer_in).collect()
}

fn try_ask<Q: Query<Waiter: Default>>(
    store: &mut Store,
    now: i64,
    query: Q,
) -> Result<Q::Answer, Failed> {
    ask_all(store, now, [query]).remove(0)
}

#[track_caller]
pub(crate) fn ask<Q: Query<Waiter: Default>>(store: &mut Store, now: i64, query: Q) -> Q::Answer {
    let Ok(answer) = try_ask(store, now, query) else { panic!("{:?}", store.outage()) };
    answer
}

fn reading(name: &str, value: Value, unix_millis: Option<i64>) -> NewReading {
    let sensor = Arc::new(Sensor { name: name.into(), unit: "".into() });
    NewReading { sensor, value, unix_millis }
}

fn batch(device: DeviceRow, stream: u64, oldest: u64, first: u64, all: Vec<NewReading>) -> Batch {
    let stream = StreamId(stream.to_be_bytes());
    Batch { device, address: ADDRESS, stream, oldest, first, readings: all.into() }
}

/// Readings of `a` whose values are their numbers.
fn numbered(stream: u64, oldest: u64, numbers: std::ops::Range<u64>) -> Batch {
    let all = numbers.clone().map(|n| reading("n", Value::Integer(n as i64), None));
    batch(A, stream, oldest, numbers.start, all.collect())
}

/// Every page of a query.
fn fetch(store: &Store, mut query: ReadingQuery) -> Vec<StoredReading> {
    let mut all = Vec::new();
    loop {
        let page = store.readings(&query).unwrap();
        all.extend(page.readings);
        query.after = page.cursor;
        if !page.more {
            return all;
        }
    }
}

fn ticket(id: u8) -> Ticket {
    Ticket {
        id: TicketId([id; 8]),
        secret: Secret::new(&[id ^ 0xa5; 32]),
        suite: SUITE,
        allowed: vec![Suite::FYBER648, SUITE],
        full_millis: NOW - 1,
        issued_millis: NOW,
    }
}

/// A Resume of `a`, which [`full`] turns into a Full.
fn resume(epoch: i64, ticket_seen: Option<u8>) -> Confirmation {
    let ticket_seen = ticket_seen.map(|id| TicketId([id; 8]));
    let (new_ticket, full, boot, can_update) = (None, None, None, None);
    Confirmation {
        device: A,
        address: ADDRESS,
        epoch,
        ticket_seen,
        new_ticket,
        full,
        boot,
        can_update,
        settings: None,
    }
}

fn full(base: Confirmation, gateway_key: u8, generation: u8, new: Option<u8>) -> Box<Confirmation> {
    let proof = FullProof { suite: SUITE, gateway_key, generation, supported: SuiteSet::LINKED };
    Box::new(Confirmation { new_ticket: new.map(ticket), full: Some(proof), ..base })
}
