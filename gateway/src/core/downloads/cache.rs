//! The images and patches that downloads are served from, each held once.
//!
//! An image is read from the store a piece at a time, and is checked against its hash before any
//! node gets it. Whatever takes long is a [`Preparation`], which runs on another thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use fyber_proto::Instant;
use fyber_proto::wire::Writer;

use super::Unserved;
use crate::Package;
use crate::core::clock::Now;
use crate::core::computation::Work;
use crate::core::job::{Failed, Image, ReadImage};
use crate::core::output::Output;
use crate::patch::{Patch, plain_block};

/// The most bytes of images and patches.
const CAPACITY: usize = 8 * Package::MAX_IMAGE;
/// What any entry counts for, which bounds their number.
const ENTRY_SIZE: usize = 64 << 10;
/// What has been used this lately is not evicted, or large images would take turns at being read.
const IN_USE_MILLIS: u64 = 120_000;
/// How long something stays unused before its memory is given back.
const KEPT_MILLIS: u64 = 2 * 3_600_000;
/// How long after a failure the store is asked again.
const RETRY_MILLIS: u64 = 60_000;

type Hash = [u8; 32];
type Bytes = Arc<Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Image(Hash),
    Patch { old: Hash, new: Hash },
}

enum Content {
    Reading(Vec<u8>),
    Preparing,
    Image(Bytes),
    Patch(Patch),
    /// It could not be read at this time.
    Failed(Instant),
    /// A patch that there was no room for.
    TooLarge,
}

struct Entry {
    content: Content,
    size: usize,
    used: Instant,
}

impl Entry {
    /// Whether it has been unused for this long, and evicting it would free its memory.
    fn is_idle(&self, now: Now, millis: u64) -> bool {
        now.monotonic.millis_since(self.used) >= millis
            && match &self.content {
                Content::Reading(_) | Content::Preparing => false,
                Content::Image(bytes) => Arc::strong_count(bytes) == 1,
                Content::Patch(_) | Content::Failed(_) | Content::TooLarge => true,
            }
    }
}

/// Slow work for the cache.
pub(in crate::core) struct Preparation(Key, Input);

enum Input {
    Image(Vec<u8>),
    Patch { old: Bytes, new: Bytes },
}

/// The result of a [`Preparation`]. There is none for an image that is damaged.
pub(in crate::core) struct Made(Key, Option<Content>);

impl Preparation {
    pub(in crate::core) fn run(self) -> Made {
        let Self(key, input) = self;
        let content = match input {
            Input::Image(bytes) => (key == Key::Image(Package::hash_of(&bytes)))
                .then(|| Content::Image(Arc::new(bytes))),
            Input::Patch { old, new } => Some(Content::Patch(Patch::between(&old, &new))),
        };
        Made(key, content)
    }
}

#[derive(Default)]
pub(super) struct Cache(BTreeMap<Key, Entry>);

impl Cache {
    /// Writes the block at `offset` of `image`: as a patch, if `base` can be had.
    pub(super) fn block(
        &mut self,
        now: Now,
        out: &mut Output,
        image: Image,
        base: Option<Image>,
        offset: u32,
        block: &mut Writer<'_>,
    ) -> Result<(), Unserved> {
        let new = self.image(now, out, image);
        let old = base.map_or(Err(Unserved::Unavailable), |base| self.image(now, out, base));
        let new = new?;
        let patched = old.and_then(|old| {
            let key = Key::Patch { old: base.map_or([0; 32], |base| base.hash), new: image.hash };
            self.patch(now, out, key, &old, &new).map(|it| it.block(&old, &new, offset, block))
        });
        match patched {
            Err(Unserved::Unavailable) => _ = plain_block(&new, offset, block),
            other => _ = other?,
        }
        Ok(())
    }

    /// Starts to read an image that is not here.
    pub(super) fn image(
        &mut self,
        now: Now,
        out: &mut Output,
        image: Image,
    ) -> Result<Bytes, Unserved> {
        let (key, size) = (Key::Image(image.hash), image.size as usize);
        match self.get(now, key) {
            Some(Content::Image(bytes)) => return Ok(bytes.clone()),
            Some(Content::Failed(at)) if now.monotonic.millis_since(*at) < RETRY_MILLIS => {
                return Err(Unserved::Unavailable);
            }
            Some(Content::Reading(_) | Content::Preparing) => return Err(Unserved::Preparing),
            _ => (),
        }
        self.insert(now, key, size, || Content::Reading(Vec::with_capacity(size)))?;
        out.ask(now, ReadImage { id: image.id, offset: 0 }, image);
        Err(Unserved::Preparing)
    }

    /// Starts to make a patch that is not here.
    fn patch(
        &mut self,
        now: Now,
        out: &mut Output,
        key: Key,
        old: &Bytes,
        new: &Bytes,
    ) -> Result<&Patch, Unserved> {
        if !self.0.contains_key(&key) {
            self.insert(now, key, 0, || Content::Preparing)?;
            let input = Input::Patch { old: old.clone(), new: new.clone() };
            out.compute(Work::Prepare(Preparation(key, input)));
        }
        match self.get(now, key) {
            Some(Content::Patch(patch)) => Ok(patch),
            Some(Content::Preparing) => Err(Unserved::Preparing),
            _ => Err(Unserved::Unavailable),
        }
    }

    pub(super) fn handle_read(
        &mut self,
        now: Now,
        out: &mut Output,
        image: Image,
        piece: Result<Vec<u8>, Failed>,
    ) {
        let (key, size) = (Key::Image(image.hash), image.size as usize);
        let Some(Entry { content, .. }) = self.0.get_mut(&key) else { return };
        let Content::Reading(mut bytes) = std::mem::replace(content, Content::Preparing) else {
            return;
        };
        let Ok(piece) = piece else { return self.fail(now, key) };
        bytes.extend_from_slice(&piece[..piece.len().min(size - bytes.len())]);
        if piece.is_empty() || bytes.len() == size {
            out.compute(Work::Prepare(Preparation(key, Input::Image(bytes))));
        } else {
            out.ask(now, ReadImage { id: image.id, offset: bytes.len() }, image);
            *content = Content::Reading(bytes);
        }
    }

    pub(super) fn handle_made(&mut self, now: Now, Made(key, content): Made) {
        let size = match &content {
            Some(Content::Image(bytes)) => bytes.len(),
            Some(Content::Patch(patch)) => patch.memory(),
            _ => 0,
        };
        let Some(content) = content else {
            tracing::error!("an image is damaged or gone, and is not served; run `fyber check`");
            return self.fail(now, key);
        };
        if self.insert(now, key, size, || content).is_err() {
            let _ = self.insert(now, key, 0, || Content::TooLarge);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn sweep(&mut self, now: Now) {
        self.0.retain(|_, entry| !entry.is_idle(now, KEPT_MILLIS));
    }

    fn get(&mut self, now: Now, key: Key) -> Option<&Content> {
        let entry = self.0.get_mut(&key)?;
        entry.used = now.monotonic;
        Some(&entry.content)
    }

    fn fail(&mut self, now: Now, key: Key) {
        let _ = self.insert(now, key, 0, || Content::Failed(now.monotonic));
    }

    /// Replaces an entry. To make room it evicts those that have been idle for longest.
    fn insert(
        &mut self,
        now: Now,
        key: Key,
        size: usize,
        content: impl FnOnce() -> Content,
    ) -> Result<(), Unserved> {
        self.0.remove(&key);
        let size = size.max(ENTRY_SIZE);
        let mut total = size + self.0.values().map(|entry| entry.size).sum::<usize>();
        while total > CAPACITY {
            let idle = self.0.iter().filter(|(_, entry)| entry.is_idle(now, IN_USE_MILLIS));
            let (&oldest, entry) =
                idle.min_by_key(|(_, entry)| entry.used).ok_or(Unserved::Unavailable)?;
            total -= entry.size;
            self.0.remove(&oldest);
        }
        self.0.insert(key, Entry { content: content(), size, used: now.monotonic });
        Ok(())
    }
}
