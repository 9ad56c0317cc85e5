//! Names for exchanges, sessions and devices, and the index of live sessions.

use fyber_proto::ConnectionId;

/// A map for keys that the gateway chooses. Its hash is quick, but no defence against chosen keys.
pub(super) type OwnKeyMap<K, V> = foldhash::HashMap<K, V>;

/// A device's row in the store. It outlives the device's credential, which can be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DeviceRow(pub(crate) i64);

impl DeviceRow {
    /// Rows are numbered in a run, so tables of devices are kept in pages of this many.
    pub(crate) const PAGE: usize = 128;

    pub(crate) const ALL: std::ops::RangeInclusive<i64> = i64::MIN..=i64::MAX;

    /// Its page, and its place in that.
    pub(crate) fn place(self) -> (i64, usize) {
        (self.0.div_euclid(Self::PAGE as i64), self.0.rem_euclid(Self::PAGE as i64) as usize)
    }
}

/// Numbers exchanges in the order that they began. A session keeps the number of its exchange.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Serial(pub(super) u64);

/// Finds a session later, if it still exists, and never one that has taken over its slot.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SessionRef {
    pub(super) slot: u32,
    pub(super) serial: Serial,
}

/// One call of one session.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CallRef {
    pub(super) session: SessionRef,
    pub(super) id: u8,
}

/// Which sessions exist. It stands apart from the sessions, so that it can be read while one of
/// them is being changed.
#[derive(Default)]
pub(super) struct SessionIndex {
    pub(super) by_connection: OwnKeyMap<ConnectionId, u32>,
    pub(super) by_device: SessionsByDevice,
}

impl SessionIndex {
    /// Whether the device's session comes from a later exchange than this one.
    pub(super) fn has_newer(&self, device: DeviceRow, serial: Serial) -> bool {
        self.by_device.get(device).is_some_and(|current| current.serial > serial)
    }
}

/// Takes less than half the memory of a hash table, and never holds anybody up to grow.
#[derive(Default)]
pub(super) struct SessionsByDevice(OwnKeyMap<i64, Box<Page>>);

struct Page {
    /// A bit for each place that is taken.
    taken: u128,
    slots: [u32; DeviceRow::PAGE],
    serials: [Serial; DeviceRow::PAGE],
}

impl SessionsByDevice {
    pub(super) fn get(&self, device: DeviceRow) -> Option<SessionRef> {
        let (page, at) = device.place();
        let page = self.0.get(&page).filter(|page| page.taken & 1 << at != 0)?;
        Some(SessionRef { slot: page.slots[at], serial: page.serials[at] })
    }

    pub(super) fn insert(&mut self, device: DeviceRow, SessionRef { slot, serial }: SessionRef) {
        let (page, at) = device.place();
        let empty = || Box::new(Page { taken: 0, slots: [0; _], serials: [Serial(0); _] });
        let page = self.0.entry(page).or_insert_with(empty);
        (page.slots[at], page.serials[at]) = (slot, serial);
        page.taken |= 1 << at;
    }

    pub(super) fn remove(&mut self, device: DeviceRow) -> Option<SessionRef> {
        let (session, (number, at)) = (self.get(device)?, device.place());
        let page = self.0.get_mut(&number)?;
        page.taken &= !(1 << at);
        if page.taken == 0 {
            self.0.remove(&number);
        }
        Some(session)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_pages_hold_what_a_map_would_and_nothing_once_empty() {
        let (mut pages, mut map) = (SessionsByDevice::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        let parts = |session: SessionRef| (session.slot, session.serial);
        for slot in 0..5000 {
            let device = DeviceRow(random.i64(0..300) + (random.i64(0..2) << 40));
            assert_eq!(pages.get(device).map(parts), map.get(&device).copied());
            if random.bool() {
                let session = SessionRef { slot, serial: Serial(random.u64(..)) };
                pages.insert(device, session);
                map.insert(device, parts(session));
            } else {
                assert_eq!(pages.remove(device).map(parts), map.remove(&device));
            }
        }
        map.into_keys().for_each(|device| assert!(pages.remove(device).is_some()));
        assert!(pages.0.is_empty());
    }
}
