//! Settings on the wire. Both ends compare them by their content, so neither needs a history.

#![allow(missing_docs, reason = "docs/protocol.md describes each field")]

use serde::{Deserialize, Serialize};

use crate::hash::{Label, digest};
use crate::wire::Reader;
use crate::{Value, is_label};

/// The most settings that one device has.
pub const MAX_SETTINGS: usize = 24;
/// The most bytes in a setting's key.
pub const MAX_SETTING_KEY: usize = 32;
/// The most bytes in a setting's text.
pub const MAX_SETTING_TEXT: usize = 128;
/// The most bytes in the reason for which a setting is rejected.
pub const MAX_REJECTION: usize = 64;
/// The most bytes in an encoded [`Setting`].
pub const MAX_ENCODED: usize = 1 + MAX_SETTING_KEY + 3 + MAX_SETTING_TEXT;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting<'a> {
    pub key: &'a str,
    #[serde(borrow)]
    pub value: Value<'a>,
}

impl<'a> Setting<'a> {
    /// `None` unless `encoded` begins with a setting that is within the limits.
    pub fn parse(encoded: &'a [u8]) -> Option<Self> {
        Reader(encoded).get().ok().filter(|it: &Self| is_key(it.key) && is_value(it.value))
    }
}

pub fn is_key(key: &str) -> bool {
    (1..=MAX_SETTING_KEY).contains(&key.len())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

pub fn is_value(value: Value<'_>) -> bool {
    match value {
        Value::Integer(_) | Value::Boolean(_) => true,
        Value::Float(number) => number.is_finite(),
        Value::Text(text) => is_label(text, MAX_SETTING_TEXT),
        Value::Single(_) => false,
    }
}

/// Names a key, or an encoded setting. It is no defence against forgery, and need not be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(pub [u8; 4]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(digest(Label::Setting, &[bytes]).array())
    }

    pub fn to_number(self) -> u32 {
        u32::from_le_bytes(self.0)
    }
}

/// The value that a node was last given for one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub key: Digest,
    pub content: Digest,
    pub is_rejected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection<'a> {
    pub content: Digest,
    pub reason: &'a str,
}

/// Stands for all that a node holds, in any order. That of nothing is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary(#[serde(with = "postcard::fixint::le")] pub u32);

impl Summary {
    pub fn of(all: impl IntoIterator<Item = Held>) -> Self {
        all.into_iter().fold(Self(0), |sum, held| sum.replacing(None, Some(held)))
    }

    #[must_use]
    pub fn replacing(self, old: Option<Held>, new: Option<Held>) -> Self {
        // Adding 1 for a rejection would not show which of two settings has it.
        let term = |held: Option<Held>| match held {
            Some(Held { content, is_rejected: true, .. }) => !content.to_number(),
            Some(Held { content, .. }) => content.to_number(),
            None => 0,
        };
        Self(self.0.wrapping_sub(term(old)).wrapping_add(term(new)))
    }
}
