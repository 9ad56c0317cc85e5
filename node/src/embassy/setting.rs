//! The operator's settings, through a [`Link`].

use core::fmt;

use fyber_proto::setting::{self, MAX_ENCODED};
use fyber_proto::wire::Writer;

use super::Link;
use crate::Value;

impl<'d> Link<'d> {
    /// Waits for a setting, as [`Node::take_setting`](crate::Node::take_setting) gives them. Those
    /// that are stored come at once. The next one comes only after this one is finished.
    pub async fn setting(self) -> Setting<'d> {
        self.until(|| self.try_setting()).await
    }

    /// The same without waiting, so that the stored ones can be applied before anything else.
    pub fn try_setting(self) -> Option<Setting<'d>> {
        #[cfg(feature = "async-flash")]
        if self.backlog().is_some_and(|backlog| backlog.is_busy()) {
            return None;
        }
        let mut shared = self.0.borrow_mut();
        let crate::Setting { key, value } = shared.node.take_setting()?;
        let mut encoded = [0; MAX_ENCODED];
        // It has come out of as much room.
        let _ = Writer::new(&mut encoded)
            .put(&setting::Setting { key, value: value.unwrap_or(false.into()) });
        Some(Setting { link: Some(self), encoded, is_removed: value.is_none() })
    }
}

/// A value that the operator has set for this device, or has removed.
#[must_use = "a setting that is dropped is rejected"]
pub struct Setting<'d> {
    /// Until it is finished.
    link: Option<Link<'d>>,
    encoded: [u8; MAX_ENCODED],
    is_removed: bool,
}

impl Setting<'_> {
    /// Its key.
    pub fn key(&self) -> &str {
        setting::Setting::parse(&self.encoded).map_or("", |setting| setting.key)
    }

    /// `None` if it has been removed, so that the application's default applies again.
    pub fn value(&self) -> Option<Value<'_>> {
        setting::Setting::parse(&self.encoded).filter(|_| !self.is_removed).map(|it| it.value)
    }

    /// Accepts or rejects it, as [`Node::finish_setting`](crate::Node::finish_setting) does.
    pub fn finish(mut self, verdict: Result<(), &str>) {
        self.report(verdict);
    }

    fn report(&mut self, verdict: Result<(), &str>) {
        if let Some(link) = self.link.take() {
            let mut shared = link.0.borrow_mut();
            shared.node.finish_setting(verdict);
            shared.wake_runner();
            // The next stored one is ready now, whatever the runner is waiting for.
            shared.waiters.wake();
        }
    }
}

impl Drop for Setting<'_> {
    fn drop(&mut self) {
        self.report(Err("the firmware gave no answer"));
    }
}

impl fmt::Debug for Setting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setting").field("key", &self.key()).finish_non_exhaustive()
    }
}
