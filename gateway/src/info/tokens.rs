//! Named tokens for the HTTP API.

use std::collections::BTreeSet;

use serde::Serialize;

use super::named::named;
use crate::{Tag, Timestamp};

/// What a named token may do. By default that is all but what needs a [`Scope`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rights {
    /// It changes nothing.
    pub read_only: bool,
    /// It knows only of the devices that have this tag.
    pub tag: Option<Tag>,
    /// What it may do besides.
    pub scopes: BTreeSet<Scope>,
}

named! {
    /// A power that a token must be given.
    pub Scope {
        /// To register devices and replace their boards, from a factory's manifest.
        Enrol "enrol",
        /// To erase devices.
        Erase "erase",
        /// To add and remove images, to steer rollouts, and to tag a device into one.
        Deploy "deploy",
    }
}

/// A named token. The store has only a hash of its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TokenInfo {
    /// Its name, which events show after `token:`.
    pub name: String,
    /// What it may do.
    #[serde(flatten)]
    pub rights: Rights,
    /// When it was made.
    pub created: Timestamp,
}
