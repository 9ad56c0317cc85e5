//! From a batch on the wire to a job for the store, and from its report to an acknowledgement.

use std::collections::HashSet;
use std::sync::Arc;

use fyber_proto::wire::batch::{Batch, Entry, SensorRef};
use fyber_proto::wire::call::Response;
use fyber_proto::wire::frame::{Ack, Frame};
use fyber_proto::{MAX_UNIX_MILLIS, Reading, Time};

use super::job::{self, Answer, NewReading, Query, Sensor};
use super::session::SessionRef;
use super::{Core, DropReason, Now, Token};
use crate::Value;

/// How to acknowledge a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receipt {
    echo: u16,
    earlier_stream: bool,
    call: Option<u8>,
}

/// Lets the sessions of a fleet share one copy of each name.
#[derive(Default)]
pub(super) struct SensorPool(HashSet<Arc<Sensor>>);

impl SensorPool {
    const CAPACITY: usize = 4096;

    fn intern(&mut self, name: &str, unit: &str) -> Arc<Sensor> {
        let sensor = Sensor { name: name.into(), unit: unit.into() };
        if let Some(shared) = self.0.get(&sensor) {
            return shared.clone();
        }
        if self.0.len() == Self::CAPACITY {
            self.0.clear();
        }
        let sensor = Arc::new(sensor);
        self.0.insert(sensor.clone());
        sensor
    }
}

/// The sensors that have an index in one session.
#[derive(Default)]
pub(super) struct SensorTable(Vec<Option<Arc<Sensor>>>);

impl SensorTable {
    /// Checks an entry and dates it, as if it had arrived `held` milliseconds before `now`.
    fn resolve(
        &mut self,
        pool: &mut SensorPool,
        entry: Entry<'_>,
        now: Now,
        held: u32,
    ) -> Option<NewReading> {
        let check =
            |name, unit| Reading::new(name, entry.value).unit(unit).at(entry.time).check().ok();
        let sensor = match entry.sensor {
            SensorRef::Index(index) => {
                let sensor = self.0.get(usize::from(index))?.as_ref()?;
                check(&sensor.name, &sensor.unit)?;
                sensor.clone()
            }
            SensorRef::Spelled { index, name, unit } => {
                check(name, unit)?;
                let sensor = pool.intern(name, unit);
                if let Some(index) = index.map(usize::from) {
                    self.0.resize(self.0.len().max(index + 1), None);
                    self.0[index] = Some(sensor.clone());
                }
                sensor
            }
        };
        let unix_millis = match entry.time {
            Time::Unix(millis) => Some(millis),
            Time::Age(age) => now
                .calendar_millis()
                .and_then(|millis| millis.checked_sub_unsigned(age.saturating_add(held.into())))
                .filter(|millis| (0..=MAX_UNIX_MILLIS).contains(millis)),
            _ => None,
        };
        Some(NewReading { sensor, value: Value::from_wire(entry.value)?, unix_millis })
    }
}

impl Core {
    /// `call` is the id of the call that brought the batch, and how long the node held it.
    pub(super) fn handle_readings(
        &mut self,
        now: Now,
        reference: SessionRef,
        batch: &[u8],
        echo: u16,
        call: Option<(u8, u32)>,
    ) -> Result<(), DropReason> {
        let Some(session) = self.sessions.get_mut(reference) else { return Ok(()) };
        if session.maintenance.is_some() {
            return Err(DropReason::NotAllowed);
        }
        if session.terms.is_overdue(now) {
            return Err(DropReason::Overdue);
        }
        if self.out.is_overloaded(&self.policy.limits) {
            return Err(DropReason::Overloaded);
        }
        let (header, entries) = Batch::parse(batch).or(Err(DropReason::BadFrame))?;
        let held = call.map_or(0, |(_, held)| held);
        let readings = entries
            .map(|entry| session.sensors.resolve(&mut self.sensors, entry.ok()?, now, held))
            .collect::<Option<_>>()
            .ok_or(DropReason::BadFrame)?;
        let batch = job::Batch {
            device: session.terms.device,
            address: session.peer.path.remote,
            stream: header.stream.unwrap_or(session.stream),
            oldest: header.oldest,
            first: header.first,
            readings,
        };
        let receipt =
            Receipt { echo, earlier_stream: header.stream.is_some(), call: call.map(|(id, _)| id) };
        self.out.ask(now, Token::Readings(reference, receipt), Query::Store(batch));
        Ok(())
    }

    pub(super) fn stored(
        &mut self,
        now: Now,
        reference: SessionRef,
        receipt: Receipt,
        answer: Answer,
    ) {
        let Answer::Stored { next } = answer else {
            return self.store_failed(now, reference, receipt.call);
        };
        let Some(session) = self.sessions.get_mut(reference) else { return };
        let ack = Ack::new(receipt.echo, session.status, next, receipt.earlier_stream);
        match receipt.call {
            Some(call) => self.respond(now, reference, call, &Response::Ack(ack), &[]),
            None => session.send_short(&mut self.out, &Frame::Ack(ack)),
        }
    }
}
