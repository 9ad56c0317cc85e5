//! The application's part in the operator's settings. `docs/settings.md` is the manual.

pub(crate) mod slot;

use fyber_proto::Instant;

use crate::any_node::AnyNode;
use crate::{Entropy, Node, Queue, Storage, Value};

/// A value that the operator has set for this device, or has removed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Setting<'a> {
    /// Up to [`MAX_SETTING_KEY`](crate::MAX_SETTING_KEY) letters, digits and `_-.`.
    pub key: &'a str,
    /// `None` if it has been removed, so that the application's default applies again.
    pub value: Option<Value<'a>>,
}

/// For a node with [`Settings::takes_settings`](crate::Settings). Any other has none to take.
impl<B: AsRef<[u8]>, S: Storage, Q: Queue, E: Entropy> Node<B, S, Q, E> {
    /// A setting to apply. After each boot or waking these are first the stored ones, once each,
    /// and then each change. The next comes only after [`finish_setting`](Self::finish_setting).
    pub fn take_setting(&mut self) -> Option<Setting<'_>> {
        self.erased_mut().take_setting()
    }

    /// Accepts the setting that was taken, which stores it, or rejects it with a reason for the
    /// operator, which is cut to [`MAX_REJECTION`](crate::MAX_REJECTION) bytes. A rejection leaves
    /// the earlier value in force. A removal cannot be rejected.
    pub fn finish_setting(&mut self, verdict: Result<(), &str>) {
        self.erased_mut().finish_setting(verdict);
    }

    /// Takes no more settings until the next boot or waking, as when the application is shutting
    /// down. One that is not finished stays pending.
    pub fn stop_taking_settings(&mut self) {
        self.erased_mut().link.services.remote_settings.stop();
    }
}

impl AnyNode<'_> {
    pub(crate) fn scan_settings(&mut self) {
        let cx = &mut self.platform.context(Instant::default(), &mut self.shared);
        self.link.services.remote_settings.scan(cx);
    }

    pub(crate) fn take_setting(&mut self) -> Option<Setting<'_>> {
        let cx = &mut self.platform.context(Instant::default(), &mut self.shared);
        self.link.services.remote_settings.take(cx)
    }

    pub(crate) fn finish_setting(&mut self, verdict: Result<(), &str>) {
        // The image in retained RAM would not show the change.
        if let Some((link, cx)) = &mut self.at(Instant::default()) {
            link.services.remote_settings.finish(cx, verdict);
        }
    }
}
