//! The downloads that this gateway is serving.
//!
//! The store decides who may download, and grants each such device a place. The core then serves
//! that device from memory, and asks the store again only once a minute or after an operator's
//! change. So a download costs other nodes no commits, and a device that waits costs no memory.

mod cache;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use fyber_proto::Instant;
use fyber_proto::update::{ContentId, Part};
use fyber_proto::wire::Writer;

use self::cache::Cache;
pub(super) use self::cache::{Made, Preparation};
use super::clock::Now;
use super::ids::{DeviceRow, OwnKeyMap};
use super::job::{Failed, Fetch, Grant, Image};
use super::output::Output;

/// How long the store's grant is relied on. The place itself lasts several times as long.
const GRANT_MILLIS: u64 = 60_000;
/// How long a call is held while its image or patch is prepared. A node tries for longer than this.
const HOLD_MILLIS: u64 = 1500;

#[derive(Default)]
pub(super) struct Downloads {
    places: OwnKeyMap<DeviceRow, Place>,
    /// The signature of each image that a place is for.
    signatures: BTreeMap<[u8; 8], Vec<u8>>,
    /// The calls that wait for the cache, and until when.
    held: BTreeMap<DeviceRow, (Fetch, Instant)>,
    cache: Cache,
}

#[derive(Clone, Copy)]
struct Place {
    image: Image,
    /// What the node named as its base, and what the store made of that.
    base: Option<(ContentId, Option<Image>)>,
    until: Instant,
}

/// Why a call got no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unserved {
    /// The store must be asked.
    NoPlace,
    /// The image is being read, or the patch made.
    Preparing,
    /// The image cannot be read, or the cache has no room for it.
    Unavailable,
    /// The offset lies beyond the end, or the room holds nothing.
    OutOfRange,
}

impl Downloads {
    /// Notes a place that the store has granted to a node which `named` this base, and starts to
    /// read its image.
    pub(super) fn admit(
        &mut self,
        now: Now,
        out: &mut Output,
        device: DeviceRow,
        Grant { image, base, signature, .. }: Grant,
        named: Option<ContentId>,
    ) {
        let (base, until) = (named.map(|id| (id, base)), now.monotonic.after_millis(GRANT_MILLIS));
        self.places.insert(device, Place { image, base, until });
        self.signatures.insert(image.id.0, signature);
        let _ = self.cache.image(now, out, image);
    }

    /// Makes the device's next fetch ask the store.
    pub(super) fn forget(&mut self, device: DeviceRow) {
        self.places.remove(&device);
    }

    /// Writes what `fetch` asks for into `data`.
    pub(super) fn serve(
        &mut self,
        now: Now,
        out: &mut Output,
        device: DeviceRow,
        fetch: &Fetch,
        data: &mut Writer<'_>,
    ) -> Result<(), Unserved> {
        let place = self.places.get(&device).ok_or(Unserved::NoPlace)?;
        // SECURITY: A device downloads only while the store renews its place.
        if now.monotonic >= place.until {
            return Err(Unserved::NoPlace);
        }
        let base = match (fetch.base(), place.base) {
            _ if fetch.manifest != place.image.id => return Err(Unserved::NoPlace),
            (None, _) => None,
            (Some(named), Some((known, base))) if named == known => base,
            (Some(_), _) => return Err(Unserved::NoPlace),
        };
        if fetch.part == Part::Signature {
            let signature = self.signatures.get(&place.image.id.0).ok_or(Unserved::NoPlace)?;
            let rest = signature.get(fetch.offset as usize..).unwrap_or_default();
            let _ = data.bytes(&rest[..rest.len().min(data.room())]);
        } else if fetch.offset < place.image.size {
            self.cache.block(now, out, place.image, base, fetch.offset, data)?;
        }
        if data.length() == 0 { Err(Unserved::OutOfRange) } else { Ok(()) }
    }

    /// Keeps a call until its data is ready, or [`deadline`](Self::deadline) has come.
    pub(super) fn hold(&mut self, now: Now, device: DeviceRow, fetch: Fetch) {
        self.held.insert(device, (fetch, now.monotonic.after_millis(HOLD_MILLIS)));
    }

    /// Removes the held calls whose time is up.
    pub(super) fn take_overdue(&mut self, now: Now) -> Vec<Fetch> {
        let overdue = self.held.extract_if(.., |_, (_, until)| *until <= now.monotonic);
        overdue.map(|(_, (fetch, _))| fetch).collect()
    }

    /// Takes in the next bytes of an image.
    pub(super) fn handle_read(
        &mut self,
        now: Now,
        out: &mut Output,
        image: Image,
        bytes: Result<Vec<u8>, Failed>,
    ) {
        self.cache.handle_read(now, out, image, bytes);
    }

    /// Takes in an image or a patch that is ready, and removes the calls that may have waited for it.
    pub(super) fn handle_made(&mut self, now: Now, made: Made) -> Vec<Fetch> {
        self.cache.handle_made(now, made);
        std::mem::take(&mut self.held).into_values().map(|(fetch, _)| fetch).collect()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.held.values().map(|&(_, until)| until).min()
    }

    /// Whether [`sweep`](Self::sweep) has nothing left to forget.
    pub(super) fn is_empty(&self) -> bool {
        self.signatures.is_empty() && self.cache.is_empty()
    }

    pub(super) fn sweep(&mut self, now: Now) {
        self.places.retain(|_, place| place.until > now.monotonic);
        self.places.shrink_to_fit();
        self.signatures.retain(|id, _| self.places.values().any(|place| place.image.id.0 == *id));
        self.cache.sweep(now);
    }
}
