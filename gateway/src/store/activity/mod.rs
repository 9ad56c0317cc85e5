//! What every job changes about its device. A transaction reads it once and writes it once.
//!
//! A device's row of `activity` is also its lock: whoever changes anything of a device holds it.

mod address;
mod deferred;
mod tail;

use std::net::SocketAddr;

use self::address::Address;
pub(super) use self::deferred::Deferred;
pub(super) use self::tail::{Tail, settle, settle_through};
use super::sql::{Db, Insert, SqlResult, ToCell, missing_row};
use crate::core::job::DeviceRow;

const SAVE: Insert<'_> = Insert {
    table: "activity",
    columns: &["device", "last_seen", "address", "stored", "lost", "streams", "stream", "next"],
    conflict: "ON CONFLICT (device) DO UPDATE
        SET last_seen = excluded.last_seen, address = excluded.address, stored = excluded.stored,
            lost = excluded.lost, streams = excluded.streams, stream = excluded.stream,
            next = excluded.next",
};

pub(super) struct Activity {
    device: DeviceRow,
    /// When and where. Without it, nothing is saved.
    seen: Option<(i64, Address)>,
    pub(super) stored: u64,
    pub(super) lost: u64,
    pub(super) open: Stream,
}

/// How far a stream has come. The ordinal counts the streams that its device has begun.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub(super) ordinal: i64,
    pub(super) id: Option<i64>,
    pub(super) next: u64,
}

/// The devices that a transaction has locked, in order.
pub(super) struct Ledger(Vec<Activity>);

/// Waits for whoever is changing one of `devices`. A transaction may call this only once.
pub(super) fn lock(db: &Db, devices: impl IntoIterator<Item = DeviceRow>) -> SqlResult<Ledger> {
    let mut devices: Vec<_> = devices.into_iter().collect();
    devices.sort_unstable();
    devices.dedup();
    let mut all = Vec::with_capacity(devices.len());
    db.lock_activity("device, stored, lost, streams, stream, next", &devices, &mut |row| {
        let (device, stored, lost, ordinal, id, next) = row.unpack()?;
        all.push(Activity { device, seen: None, stored, lost, open: Stream { ordinal, id, next } });
        Ok(())
    })?;
    all.sort_unstable_by_key(|activity| activity.device);
    Ok(Ledger(all))
}

impl Ledger {
    pub(super) fn has(&self, device: DeviceRow) -> bool {
        self.0.binary_search_by_key(&device, |activity| activity.device).is_ok()
    }

    pub(super) fn mark_seen(
        &mut self,
        device: DeviceRow,
        address: SocketAddr,
        now: i64,
    ) -> SqlResult<&mut Activity> {
        let found = self.0.binary_search_by_key(&device, |activity| activity.device);
        let activity = &mut self.0[found.map_err(|_| missing_row())?];
        activity.seen = Some((now, address.into()));
        Ok(activity)
    }

    pub(super) fn save(&self, db: &Db) -> SqlResult<()> {
        let mut cells = Vec::with_capacity(self.0.len() * SAVE.columns.len());
        for Activity { device, seen, stored, lost, open } in &self.0 {
            let Some((time, address)) = seen else { continue };
            cells.extend([device.cell(), time.cell(), address.cell(), stored.cell(), lost.cell()]);
            cells.extend([open.ordinal.cell(), open.id.cell(), open.next.cell()]);
        }
        db.insert_all(&SAVE, &cells)
    }
}
