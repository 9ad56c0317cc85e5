//! Settings: what an operator wants, and what each device has made of it.

use std::fmt;

use serde::Serialize;

use super::named::named;
use crate::{Tag, Timestamp, Value};

/// Whom a value is for. A device's own wins over a tag's, and that over the one for all. Of two
/// tags, the one whose value was set last wins.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Every device, also those that are enrolled later.
    All,
    /// The devices that have this tag, now or later.
    Tag(Tag),
    /// The device of this name.
    Device(String),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all devices"),
            Self::Tag(tag) => write!(f, "the tag {tag}"),
            Self::Device(name) => write!(f, "the device {name}"),
        }
    }
}

/// A value as it was set: for a device, for a tag, or with neither for all.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SettingRule {
    /// The setting.
    pub key: String,
    /// Its value.
    #[cfg_attr(feature = "http", schema(value_type = super::Scalar))]
    pub value: Value,
    /// The device that it is for.
    pub device: Option<String>,
    /// The tag that it is for.
    pub tag: Option<Tag>,
}

/// One setting of one device.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema), schema(as = Setting))]
#[non_exhaustive]
pub struct SettingInfo {
    /// The device's name.
    pub device: String,
    /// The setting.
    pub key: String,
    /// The value that the device is to have.
    #[cfg_attr(feature = "http", schema(value_type = super::Scalar))]
    pub value: Value,
    /// What has become of that value.
    pub state: SettingState,
    /// Why it is rejected, or why it will stay pending.
    pub reason: Option<String>,
    /// Where the value comes from: `device`, `all`, or a tag such as `site=02`.
    pub source: String,
    /// When the device reported that it had applied or rejected it.
    pub since: Option<Timestamp>,
}

named! {
    /// What has become of a setting's value.
    pub SettingState {
        /// The device has yet to report on it.
        Pending "pending",
        /// Its application has accepted it.
        Applied "applied",
        /// Its application has refused it, and goes on as before.
        Rejected "rejected",
    }
}

/// Which settings to fetch. The default is the first page of those of all unrevoked devices.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SettingQuery {
    /// Only this device's.
    pub device: Option<String>,
    /// Only those of devices that have all of these.
    pub tags: Vec<Tag>,
    /// Only this setting.
    pub key: Option<String>,
    /// Only those in this state.
    pub state: Option<SettingState>,
    /// Where to continue: [`SettingPage::cursor`].
    pub after: Option<String>,
    /// The most devices in a page: at least 1, and 1,000 by default.
    pub limit: usize,
}

impl Default for SettingQuery {
    fn default() -> Self {
        Self { device: None, tags: Vec::new(), key: None, state: None, after: None, limit: 1000 }
    }
}

/// The settings of some devices, by name and key.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SettingPage {
    /// The settings.
    pub settings: Vec<SettingInfo>,
    /// The next query's `after`.
    pub cursor: Option<String>,
    /// Whether the page is full, so that another may follow at once.
    pub more: bool,
}
