//! What the node has written and the flash has yet to take, and who waits for it.
//!
//! A release goes first, then items in the order written, then readings. So a stream's numbering
//! never reaches the flash before the release that it counts from, and a reading never before the
//! count of its boot.

use core::cell::RefCell;
use core::future::poll_fn;
use core::task::{Poll, Waker};

use embassy_sync::waitqueue::{MultiWakerRegistration, WakerRegistration};

use super::log::{Log, OVERHEAD};
use crate::{ItemKey, MAX_ENTRY, StorageError, Suite, SuiteSet};

/// Room for all that one step of the node can write: a gateway key, and small items around it.
const ITEM_BYTES: usize = {
    let (mut key, mut index) = (0, 0);
    while index < Suite::ALL.len() {
        let suite = Suite::ALL[index];
        if SuiteSet::LINKED.contains(suite) && suite.public_key_size() > key {
            key = suite.public_key_size();
        }
        index += 1;
    }
    let setting = if cfg!(feature = "settings") { 256 } else { 0 };
    key + 16 + 4 * 160 + 7 * OVERHEAD + setting
};
const ENTRY_BYTES: usize = MAX_ENTRY + 128;
/// The tasks that may wait on a link, and its runner.
const WAITERS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Job {
    Release(u64),
    /// The oldest item.
    Item(ItemKey),
    /// The oldest entry, which has this number.
    Entry(u32),
}

pub(crate) struct Backlog(RefCell<Inner>);

struct Inner {
    release: Option<u64>,
    /// Tagged with their keys.
    items: Log<ITEM_BYTES>,
    /// Tagged with numbers that count up and wrap.
    entries: Log<ENTRY_BYTES>,
    next_entry: u32,
    /// What the flash is busy with.
    job: Option<Job>,
    /// The boot's item has failed, and is not tried again until something needs it.
    halted: bool,
    /// Why the oldest entry is not being tried.
    refusal: Option<StorageError>,
    /// Entries from this number on let the node read the flash first.
    held_from: Option<u32>,
    /// Of an item or a release, until the node has been told.
    failure: Option<StorageError>,
    /// Of an entry, likewise.
    entry_failure: Option<StorageError>,
    /// A job has ended since the node last ran.
    news: bool,
    writer: WakerRegistration,
    waiters: MultiWakerRegistration<WAITERS>,
}

impl Inner {
    fn next_job(&self) -> Option<Job> {
        if let Some(position) = self.release {
            return Some(Job::Release(position));
        }
        if let Some((key, _)) = self.items.front() {
            return (!self.halted).then_some(Job::Item(ItemKey::from_byte(key as u8)));
        }
        let (number, _) = self.entries.front().filter(|_| self.refusal.is_none())?;
        let is_held = self.held_from.is_some_and(|from| number.wrapping_sub(from) as i32 >= 0);
        (!is_held).then_some(Job::Entry(number))
    }

    fn is_at_rest(&self) -> bool {
        self.job.is_none() && self.next_job().is_none()
    }

    fn is_durable(&self) -> bool {
        self.release.is_none() && self.items.is_empty() && self.failure.is_none()
    }

    fn resume(&mut self) {
        self.halted = false;
        self.writer.wake();
    }

    fn fail_item(&mut self, key: ItemKey, error: StorageError) {
        self.failure = Some(error);
        // Later items may rest on this one, as the removal of an old key does on the record of the
        // new. The boot's item alone stays, since the node goes on using its count and numbering.
        self.items.keep_only(ItemKey::BOOT.to_byte().into());
        if key == ItemKey::BOOT {
            (self.halted, self.refusal) = (true, Some(StorageError::Failed));
        }
    }
}

/// The node's side, which never waits.
impl Backlog {
    pub(super) const fn new() -> Self {
        Self(RefCell::new(Inner {
            release: None,
            items: Log::new(),
            entries: Log::new(),
            next_entry: 0,
            job: None,
            halted: false,
            refusal: None,
            held_from: None,
            failure: None,
            entry_failure: None,
            news: false,
            writer: WakerRegistration::new(),
            waiters: MultiWakerRegistration::new(),
        }))
    }

    pub(super) fn write(&self, key: ItemKey, value: &[u8]) -> Result<(), StorageError> {
        let mut inner = self.0.borrow_mut();
        inner.resume();
        inner.items.push(key.to_byte().into(), value)
    }

    /// Looks at the newest value that waits for `key`, if one does.
    pub(super) fn read<T>(&self, key: ItemKey, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let inner = self.0.borrow();
        let newest = inner.items.iter().filter(|(tag, _)| *tag == key.to_byte().into()).last();
        newest.map(|(_, value)| look(value))
    }

    /// Each push earns the flash another try at what has failed.
    pub(super) fn push(&self, entry: &[u8]) -> Result<(), StorageError> {
        let failure = self.retry();
        let mut inner = self.0.borrow_mut();
        let number = inner.next_entry;
        inner.entries.push(number, entry).map_err(|full| failure.unwrap_or(full))?;
        inner.next_entry = number.wrapping_add(1);
        Ok(())
    }

    /// Has the flash try again what it has failed at, and returns that failure.
    pub(crate) fn retry(&self) -> Option<StorageError> {
        let mut inner = self.0.borrow_mut();
        inner.resume();
        inner.refusal.take_if(|refusal| *refusal != StorageError::Full)
    }

    pub(super) fn release(&self, position: u64) {
        let mut inner = self.0.borrow_mut();
        inner.release = Some(position);
        inner.writer.wake();
    }

    /// The position before which entries are being released, or 0.
    pub(super) fn releasing(&self) -> u64 {
        self.0.borrow().release.unwrap_or(0)
    }
}

/// The side of the task that writes.
impl Backlog {
    /// Waits for a job. Also says whether it was begun before, by a future that was then dropped.
    pub(super) async fn begin(&self) -> (Job, bool) {
        poll_fn(|context| {
            let mut inner = self.0.borrow_mut();
            inner.writer.register(context.waker());
            let interrupted = inner.job.is_some();
            inner.job = inner.job.or(inner.next_job());
            inner.job.map_or(Poll::Pending, |job| Poll::Ready((job, interrupted)))
        })
        .await
    }

    /// Lends out the bytes that the current job is to write.
    pub(super) fn with_value<T>(&self, write: impl FnOnce(&[u8]) -> T) -> T {
        let inner = self.0.borrow();
        let front = match inner.job {
            Some(Job::Item(_)) => inner.items.front(),
            Some(Job::Entry(_)) => inner.entries.front(),
            Some(Job::Release(_)) | None => None,
        };
        write(front.map_or(&[], |(_, value)| value))
    }

    pub(super) fn finish(&self, result: Result<(), StorageError>) {
        let mut inner = self.0.borrow_mut();
        let Some(job) = inner.job.take() else { return };
        match (job, result) {
            (Job::Release(position), _) => {
                inner.release.take_if(|newest| *newest == position);
                inner.failure = inner.failure.or(result.err());
                inner.refusal = inner.refusal.filter(|_| inner.halted);
            }
            (Job::Item(key), Ok(())) => {
                inner.items.remove(0);
                inner.refusal.take_if(|_| key == ItemKey::BOOT);
            }
            (Job::Item(key), Err(error)) => inner.fail_item(key, error),
            (Job::Entry(_), Ok(())) => inner.entries.remove(0),
            (Job::Entry(_), Err(StorageError::Full)) => inner.refusal = Some(StorageError::Full),
            (Job::Entry(_), Err(error)) => {
                (inner.refusal, inner.entry_failure) = (Some(error), Some(error));
            }
        }
        inner.news = true;
        inner.waiters.wake();
    }
}

/// The side of the runner and the application.
impl Backlog {
    /// Wakes `waker` at the end of the next job.
    pub(crate) fn register(&self, waker: &Waker) {
        self.0.borrow_mut().waiters.register(waker);
    }

    /// Whether the flash has every item and release, and the node knows of every failure.
    pub(crate) fn is_durable(&self) -> bool {
        self.0.borrow().is_durable()
    }

    /// Whether a job has ended since [`at_rest`](Self::at_rest) last returned.
    pub(crate) fn has_news(&self) -> bool {
        self.0.borrow().news
    }

    /// Whether the flash has work to do, or the node has yet to see what came of it.
    pub(crate) fn is_busy(&self) -> bool {
        self.has_news() || !self.0.borrow().is_at_rest()
    }

    /// Whether an entry waits for room in the flash.
    pub(crate) fn is_queue_full(&self) -> bool {
        self.0.borrow().refusal == Some(StorageError::Full)
    }

    /// How many entries are not in the flash yet.
    pub(crate) fn entries(&self) -> u64 {
        self.0.borrow().entries.iter().count() as u64
    }

    /// Why an item or a release was not written, once. The items behind it were dropped with it.
    pub(crate) fn take_failure(&self) -> Option<StorageError> {
        self.0.borrow_mut().failure.take()
    }

    /// Why an entry was not written, once. It is tried again at the next push, release or flush.
    pub(crate) fn take_entry_failure(&self) -> Option<StorageError> {
        self.0.borrow_mut().entry_failure.take()
    }

    /// Waits until the flash has done what it can of the work so far. It can then be read, up to
    /// the caller's next `await`.
    pub(crate) async fn at_rest(&self) {
        let next_entry = self.0.borrow().next_entry;
        self.0.borrow_mut().held_from = Some(next_entry);
        let _hold = OnDrop(|| {
            let mut inner = self.0.borrow_mut();
            inner.held_from = None;
            inner.writer.wake();
        });
        self.until(|inner| inner.is_at_rest().then(|| inner.news = false)).await;
    }

    /// Waits for the items and releases so far, and says whether they are durable.
    pub(crate) async fn commit(&self) -> bool {
        self.0.borrow_mut().resume();
        self.until(|inner| {
            (inner.is_durable() || inner.failure.is_some()).then(|| inner.is_durable())
        })
        .await
    }

    /// Waits until the entry last pushed is durable. If the flash fails or the future is dropped
    /// first, the entry is taken back, unless it is being written.
    pub(crate) async fn commit_last_entry(&self) -> Result<(), StorageError> {
        let number = self.0.borrow().next_entry.wrapping_sub(1);
        let _take_back = OnDrop(|| {
            let mut inner = self.0.borrow_mut();
            if let Some(index) = inner.entries.position(number)
                && inner.job != Some(Job::Entry(number))
            {
                inner.entries.remove(index);
                // There may be room for the next one, and the runner may be waiting for this one.
                inner.refusal.take_if(|refusal| *refusal == StorageError::Full);
                inner.writer.wake();
                inner.waiters.wake();
            }
        });
        self.until(|inner| match (inner.entries.position(number), inner.refusal) {
            (None, _) => Some(Ok(())),
            (Some(_), None | Some(StorageError::Full)) => None,
            (Some(_), Some(error)) => Some(Err(error)),
        })
        .await
    }

    fn until<T>(&self, check: impl Fn(&mut Inner) -> Option<T>) -> impl Future<Output = T> {
        poll_fn(move |context| {
            let mut inner = self.0.borrow_mut();
            check(&mut inner).map(Poll::Ready).unwrap_or_else(|| {
                inner.waiters.register(context.waker());
                Poll::Pending
            })
        })
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
