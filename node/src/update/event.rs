//! What the application is told of an update.

use core::fmt;

use super::Reason;

/// A step of an update, in [`Event::Update`](crate::Event::Update).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum UpdateEvent {
    /// A signature has been verified, and the download of its image starts from the beginning.
    Downloading,
    /// The slot holds the whole image.
    Downloaded,
    /// The image is marked, and runs after a restart.
    Marked,
    /// The firmware that runs is on trial.
    OnTrial,
    /// The firmware that runs is new, and stays.
    Installed,
    /// A trial was cut short for this reason, and will be repeated.
    Repeating(Reason),
    /// The node has refused an image, or given it up.
    GaveUp(Reason),
}

impl fmt::Display for UpdateEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Downloading => f.write_str("downloading an update"),
            Self::Downloaded => f.write_str("the update is downloaded and verified"),
            Self::Marked => f.write_str("the update waits for a restart"),
            Self::OnTrial => f.write_str("this firmware is on trial"),
            Self::Installed => f.write_str("the update is installed"),
            Self::Repeating(reason) => write!(f, "trying the update again: {reason}"),
            Self::GaveUp(reason) => write!(f, "gave up the update: {reason}"),
        }
    }
}
