//! What every job changes about its device. A transaction reads it once and writes it once.
//!
//! A device's row of `activity` is also its lock: whoever changes anything of a device holds it.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use super::sql::{Cell, Db, FromCell, Insert, SqlResult, ToCell, missing_row};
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

/// A socket address as the schema spells it.
struct Address {
    bytes: [u8; 22],
    length: u8,
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let mut bytes = [0; 22];
        bytes[..2].copy_from_slice(&address.port().to_be_bytes());
        let length = match address {
            SocketAddr::V4(address) => {
                bytes[2..6].copy_from_slice(&address.ip().octets());
                6
            }
            SocketAddr::V6(address) => {
                bytes[2..18].copy_from_slice(&address.ip().octets());
                bytes[18..].copy_from_slice(&address.scope_id().to_be_bytes());
                22
            }
        };
        Self { bytes, length }
    }
}

impl ToCell for Address {
    fn cell(&self) -> Cell<'_> {
        self.bytes[..self.length.into()].cell()
    }
}

impl FromCell for SocketAddr {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        let Cell::Blob(bytes) = cell else { return None };
        let (port, rest) = bytes.split_first_chunk()?;
        let port = u16::from_be_bytes(*port);
        Some(match rest.split_first_chunk::<16>() {
            None => Self::new(IpAddr::from(<[u8; 4]>::try_from(rest).ok()?), port),
            Some((&ip, scope)) => {
                let scope = u32::from_be_bytes(scope.try_into().ok()?);
                SocketAddrV6::new(ip.into(), port, 0, scope).into()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_come_back_as_they_were() {
        for text in ["192.0.2.1:7576", "[2001:db8::1]:1", "[fe80::1%7]:65535"] {
            let address: SocketAddr = text.parse().unwrap();
            assert_eq!(SocketAddr::from_cell(Address::from(address).cell()), Some(address));
        }
    }
}
