//! The devices that a transaction's jobs will ask for, read in bulk ahead of them.
//!
//! After a restart every job is part of a Resume, and a round trip for each would be the limit.

use std::collections::HashMap;

use fyber_proto::TicketId;

use super::devices::{self, Boots};
use super::images;
use super::sql::{Db, SqlResult};
use crate::core::job::{Device, DeviceRow, Job, Report, Task};

/// Whatever it lacks is read when it is asked for.
#[derive(Default)]
pub(super) struct Lookups {
    devices: foldhash::HashMap<DeviceRow, (Device, Boots)>,
    holders: HashMap<[u8; 8], DeviceRow>,
}

impl Lookups {
    /// The devices that `jobs` change must be locked by now.
    pub(super) fn ahead_of<'a>(db: &Db, jobs: impl Iterator<Item = &'a Job>) -> SqlResult<Self> {
        let (mut rows, mut tickets, mut all) = (Vec::new(), Vec::new(), Self::default());
        for job in jobs {
            match &job.task {
                Task::FindTicket(asked) => tickets.push(asked.query.0.0),
                Task::Confirm(asked) => rows.push(asked.query.device),
                Task::Poll(asked) if asked.query.result.is_none() => rows.push(asked.query.device),
                _ => (),
            }
        }
        for (device, boots) in devices::load_many(db, rows, tickets)? {
            all.holders.extend(device.ticket.as_ref().map(|ticket| (ticket.id.0, device.row)));
            all.devices.insert(device.row, (device, boots));
        }
        Ok(all)
    }

    pub(super) fn take(&mut self, db: &Db, row: DeviceRow) -> SqlResult<(Device, Boots)> {
        self.devices.remove(&row).map_or_else(|| devices::load_with_boots(db, row), Ok)
    }

    /// After anything that may have changed the device.
    pub(super) fn forget(&mut self, row: DeviceRow) {
        self.devices.remove(&row);
    }

    /// Answers a job that only reads, and fails any other.
    pub(super) fn answer(&mut self, db: &Db, job: &Job) -> SqlResult<Report> {
        match &job.task {
            Task::FindDevice(asked) => asked.answer(|query| devices::find(db, query)),
            Task::FindTicket(asked) => asked.answer(|query| self.holder(db, query.0)),
            Task::ReadImage(asked) => asked.answer(|query| images::read(db, query)),
            _ => Ok(job.failed()),
        }
    }

    fn holder(&mut self, db: &Db, ticket: TicketId) -> SqlResult<Option<Box<Device>>> {
        match self.holders.get(&ticket.0).and_then(|row| self.devices.remove(row)) {
            Some((device, _)) => Ok(Some(Box::new(device))),
            None => devices::find_by_ticket(db, ticket),
        }
    }
}
