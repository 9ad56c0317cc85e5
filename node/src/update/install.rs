//! The life of an image on the node, from its verified signature to the end of its trial.
//!
//! Each step is saved before anything depends on it, so a boot finds where things stand.

use fyber_proto::update::Part;
use fyber_proto::update::patch::Bounds;

use super::download::{self, Setback};
use super::saved::{Image, SavedUpdate, Stage};
use super::{Reason, UpdateEvent, Updater, Verified, trial};
use crate::context::Context;
use crate::{Event, StorageError};

/// How often an image is downloaded in one round, if it arrives damaged each time.
const MAX_DOWNLOADS: u8 = 3;
/// Progress is saved once in this many bytes at most, however small a gateway makes its blocks.
const SAVE_EVERY: u32 = 1024;

impl Context<'_> {
    pub(crate) fn updater(&mut self) -> Result<Updater<'_>, Reason> {
        self.storage.updater().ok_or(Reason::Flash)
    }

    pub(crate) fn announce(&mut self, event: UpdateEvent) {
        self.notify(Event::Update(event));
    }
}

impl SavedUpdate {
    /// Takes stock in firmware that is here to stay. Returns whether an update has ended with that.
    pub(crate) fn settle(&mut self, cx: &mut Context<'_>, running: u64) -> bool {
        if self.running != running {
            let Some(image) = core::mem::replace(self, Self::new(running)).image else {
                return false;
            };
            let saved = self.save(cx.storage);
            cx.report_failure(saved);
            if image.sequence == running {
                cx.announce(UpdateEvent::Installed);
            }
            return true;
        }
        let capacity = cx.updater().map_or(0, |updater| updater.slots.capacity());
        // SECURITY: No size or offset from flash leads outside the slot. [deleted: None]
        self.image.take_if(|image| !image.fits(capacity));
        let Some(Image { stage: Stage::Marked { verdict }, trials, .. }) = self.image else {
            return false;
        };
        let cause = trial::cause_of_revert(verdict, cx.settings().reset_cause);
        if trial::is_repeated(cause, trials) {
            // A revert has put the image back into the slot. If not, it is downloaded again.
            self.advance(cx, Stage::Downloaded, UpdateEvent::Repeating(cause));
        } else {
            self.give_up(cx, cause);
        }
        true
    }

    /// What to fetch next, and from which offset.
    pub(crate) fn missing(&self) -> Option<(Part, u32)> {
        let Stage::Downloading { offset, base } = self.stage()? else { return None };
        Some((Part::Image { base }, offset))
    }

    pub(crate) fn begin(&mut self, cx: &mut Context<'_>, image: Image) {
        self.image = Some(image);
        let begun = self.download(cx);
        self.give_up_on(cx, begun);
    }

    fn download(&mut self, cx: &mut Context<'_>) -> Result<(), Reason> {
        let Some(image) = &mut self.image else { return Ok(()) };
        image.downloads += 1;
        // The patch may be what failed, so only the first download is one.
        let base = if image.downloads == 1 { download::base(&mut cx.updater()?) } else { None };
        (self.resumed_at, self.is_under_way) = (None, true);
        self.attempt(cx.storage, Stage::Downloading { offset: 0, base })?;
        cx.announce(UpdateEvent::Downloading);
        Ok(())
    }

    fn download_again(&mut self, cx: &mut Context<'_>, cause: Reason) -> Result<(), Reason> {
        let may_retry = self.image.as_ref().is_some_and(|image| image.downloads < MAX_DOWNLOADS);
        if may_retry { self.download(cx) } else { Err(cause) }
    }

    pub(crate) fn take_block(&mut self, cx: &mut Context<'_>, block: &[u8]) {
        let taken = self.note_resumption(cx).and_then(|()| self.write_block(cx, block));
        self.give_up_on(cx, taken);
    }

    /// A block may reset the node each time, as when its erase is too much for a weak battery. So
    /// it costs an attempt to go on from where the boot before did.
    fn note_resumption(&mut self, cx: &mut Context<'_>) -> Result<(), Reason> {
        let Some(stage @ Stage::Downloading { offset, .. }) = self.stage() else { return Ok(()) };
        if core::mem::replace(&mut self.is_under_way, true) {
            Ok(())
        } else if self.resumed_at.replace(offset) == Some(offset) {
            self.attempt(cx.storage, stage)
        } else {
            self.save(cx.storage).or(Err(Reason::Flash))
        }
    }

    fn write_block(&mut self, cx: &mut Context<'_>, block: &[u8]) -> Result<(), Reason> {
        let Some(image) = &mut self.image else { return Ok(()) };
        let Stage::Downloading { offset, base } = image.stage else { return Ok(()) };
        let updater = &mut cx.updater()?;
        let base_size = base.map_or(0, |_| updater.firmware.size);
        let bounds = Bounds { offset, size: image.size, base_size };
        let end = match download::write_block(updater, block, bounds) {
            Ok(end) => end,
            Err(Setback::Torn { page }) => {
                return self.attempt(cx.storage, Stage::Downloading { offset: page, base });
            }
            Err(Setback::Failed(cause)) => return self.download_again(cx, cause),
        };
        if end == image.size {
            match download::check_slot(updater, image) {
                Ok(()) => self.advance(cx, Stage::Downloaded, UpdateEvent::Downloaded),
                Err(cause) => self.download_again(cx, cause)?,
            }
            return Ok(());
        }
        image.stage = Stage::Downloading { offset: end, base };
        let has_begun = |unit| end.div_ceil(unit) != offset.div_ceil(unit);
        // SECURITY: An erase is saved at once, or a gateway could repeat it by restarting the node.
        // [deleted: false]
        let has_erased = has_begun(updater.slots.page_size());
        if has_erased || end / SAVE_EVERY != offset / SAVE_EVERY {
            self.save(cx.storage).or(Err(Reason::Flash))?;
        }
        Ok(())
    }

    /// Hands an image that is downloaded to the bootloader. Returns whether that has it.
    pub(crate) fn mark(&mut self, cx: &mut Context<'_>) -> bool {
        let marked = self.check_and_mark(cx);
        self.give_up_on(cx, marked);
        matches!(self.stage(), Some(Stage::Marked { .. }))
    }

    fn check_and_mark(&mut self, cx: &mut Context<'_>) -> Result<(), Reason> {
        let Some(image) = &mut self.image else { return Ok(()) };
        // SECURITY: The slot is read back just before it is marked, since it may have waited long.
        // [deleted: Ok(())]
        let checked = download::check_slot(&mut cx.updater()?, image);
        if let Err(cause) = checked {
            return self.download_again(cx, cause);
        }
        image.trials = image.trials.saturating_add(1);
        let Image { version, sequence, size, .. } = image.clone();
        self.attempt(cx.storage, Stage::Marked { verdict: None })?;
        let installed = cx.updater()?.slots.install(Verified { version: &version, sequence, size });
        installed.or(Err(Reason::NotInstalled))?;
        cx.announce(UpdateEvent::Marked);
        Ok(())
    }

    /// Tells the old firmware why this one has ended its own trial.
    pub(crate) fn leave_verdict(
        &mut self,
        cx: &mut Context<'_>,
        verdict: Reason,
    ) -> Result<(), StorageError> {
        self.enter(cx.storage, Stage::Marked { verdict: Some(verdict) })
    }

    fn give_up_on(&mut self, cx: &mut Context<'_>, result: Result<(), Reason>) {
        if let Err(reason) = result {
            self.give_up(cx, reason);
        }
    }

    fn give_up(&mut self, cx: &mut Context<'_>, reason: Reason) {
        self.advance(cx, Stage::GaveUp(reason), UpdateEvent::GaveUp(reason));
    }

    /// Enters a stage that is found again, at some cost, if it cannot be saved.
    fn advance(&mut self, cx: &mut Context<'_>, stage: Stage, event: UpdateEvent) {
        let saved = self.enter(cx.storage, stage);
        cx.report_failure(saved);
        cx.announce(event);
    }
}
