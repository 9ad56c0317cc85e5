//! The event log.

use std::collections::BTreeMap;

use serde::Serialize;

use super::named::named;
use crate::{Tag, Timestamp, Value};

/// Something that has happened to a device, or that an operator has done.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Event {
    /// Its place in the log, from 1.
    pub id: u64,
    /// When, by the gateway's clock.
    pub time: Timestamp,
    /// What. Later versions may add kinds.
    pub kind: EventKind,
    /// The present name of the device, unless it concerns no single one.
    pub device: Option<String>,
    /// Who made the change, such as `user:root` or `token:ci`. There is none for what just happened.
    pub actor: Option<String>,
    /// For people.
    pub detail: String,
    /// For programs. Its keys depend on the kind.
    #[cfg_attr(feature = "http", schema(value_type = BTreeMap<String, super::Scalar>))]
    pub data: BTreeMap<String, Value>,
    /// Identifies it even across a restored backup, after which ids come again.
    pub uid: String,
}

/// Which events to fetch. The default is the first page of all of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventQuery {
    /// Only this device's.
    pub device: Option<String>,
    /// Only those of devices that now have all of these.
    pub tags: Vec<Tag>,
    /// Only those of these kinds, unless there are none.
    pub kinds: Vec<EventKind>,
    /// Where to continue: [`EventPage::cursor`] or an event's id. 0 is the start, in either order.
    pub after: u64,
    /// The most events in a page: 1 to 100,000, and 1,000 by default.
    pub limit: usize,
    /// Reverses the order.
    pub newest_first: bool,
}

impl Default for EventQuery {
    fn default() -> Self {
        let (tags, kinds) = Default::default();
        Self { device: None, tags, kinds, after: 0, limit: 1000, newest_first: false }
    }
}

/// Part of the event log.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EventPage {
    /// The events.
    pub events: Vec<Event>,
    /// The next query's `after`. Oldest first, the last page's finds the events that come later.
    pub cursor: u64,
    /// Whether the page is full, so that another may follow at once.
    pub more: bool,
}

named! {
    /// What an event is about.
    pub EventKind {
        /// A board has connected for the first time.
        FirstSeen "first_seen",
        /// A device has missed the interval that it declared.
        Overdue "overdue",
        /// It has been heard from again.
        Back "back",
        /// Two nodes seem to share its identity.
        CloneWarning "clone_warning",
        /// It has said why it started.
        Reset "reset",
        /// A command has reached a final state, other than by an operator's cancelling it.
        CommandResult "command_result",
        /// An application has rejected a setting.
        SettingRejected "setting_rejected",
        /// A device runs the image of its rollout.
        UpdateInstalled "update_installed",
        /// It has refused the image.
        UpdateFailed "update_failed",
        /// It has tried the image, and gone back.
        UpdateReverted "update_reverted",
        /// A device has been registered.
        Enrolled "enrolled",
        /// A new board has taken its place.
        Replaced "replaced",
        /// It has another name.
        Renamed "renamed",
        /// It is in another class.
        Moved "moved",
        /// It has gained a tag, or another value for one.
        Tagged "tagged",
        /// It has lost a tag.
        Untagged "untagged",
        /// It is locked out for now.
        Suspended "suspended",
        /// It may connect again.
        Resumed "resumed",
        /// Its credential is locked out for good.
        Revoked "revoked",
        /// It has been removed, with all its data.
        Erased "erased",
        /// It has been asked for new keys.
        KeyRotationAsked "key_rotation_asked",
        /// A command waits for it.
        CommandQueued "command_queued",
        /// A command has been withdrawn.
        CommandCancelled "command_cancelled",
        /// A setting has been given a value.
        SettingSet "setting_set",
        /// That value has been taken back.
        SettingUnset "setting_unset",
        /// A firmware image has been put in the store.
        ImageAdded "image_added",
        /// One has been deleted.
        ImageRemoved "image_removed",
        /// A rollout has been started or widened.
        RolloutDeployed "rollout_deployed",
        /// A device has been put into one.
        RolloutJoined "rollout_joined",
        /// A device that gave an image up is offered it again.
        RolloutRetried "rollout_retried",
        /// A rollout has been paused, or has paused itself.
        RolloutPaused "rollout_paused",
        /// It goes on, or has other options.
        RolloutResumed "rollout_resumed",
        /// It has been ended.
        RolloutCancelled "rollout_cancelled",
        /// A named token has been made.
        TokenAdded "token_added",
        /// One no longer works.
        TokenRevoked "token_revoked",
        /// The gateway has a new key.
        KeyAdded "key_added",
        /// An old one has been erased.
        KeyRetired "key_retired",
        /// A running gateway has taken up a changed `fyber.toml`.
        ConfigReloaded "config_reloaded",
    }
}
