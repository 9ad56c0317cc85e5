//! Tags, by which an operator groups devices.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;

/// The most tags on a device, and in a selection.
pub const MAX_TAGS: usize = 32;
const MAX_KEY: usize = 64;
const MAX_VALUE: usize = 128;

/// A key and a value, written `site=02`. Both are text, so `02` is not `2`, and case counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag {
    key: String,
    value: String,
}

/// Why some text is no [`Tag`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadTag(String);

impl Tag {
    /// Spaces around either part do not count, nor does the way in which an accent is encoded.
    pub fn new(key: &str, value: &str) -> Result<Self, BadTag> {
        Ok(Self { key: Self::parse_key(key)?, value: tidy("value", value, MAX_VALUE)? })
    }

    /// The part before the `=`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The part after it.
    pub fn value(&self) -> &str {
        &self.value
    }

    pub(crate) fn parse_key(key: &str) -> Result<String, BadTag> {
        let key = tidy("key", key, MAX_KEY)?;
        match key.contains('=') {
            true => Err(BadTag(format!("a tag's key cannot hold `=`, as {key:?} does"))),
            false => Ok(key),
        }
    }
}

fn tidy(part: &str, text: &str, limit: usize) -> Result<String, BadTag> {
    let text: String = text.trim().nfc().take(limit + 1).collect();
    if !(1..=limit).contains(&text.len()) {
        return Err(BadTag(format!("a tag's {part} must have 1 to {limit} bytes")));
    }
    match text.chars().find(|c| c.is_control()) {
        Some(bad) => Err(BadTag(format!("a tag's {part} cannot hold {bad:?}"))),
        None => Ok(text),
    }
}

impl FromStr for Tag {
    type Err = BadTag;

    fn from_str(text: &str) -> Result<Self, BadTag> {
        let parts = text.split_once('=');
        let (key, value) = parts.ok_or(BadTag("expected KEY=VALUE, such as site=02".into()))?;
        Self::new(key, value)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}

impl Serialize for Tag {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Tag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_text_however_it_is_typed() {
        let parse = |text: &str| text.parse::<Tag>().map(|tag| tag.to_string());
        assert_eq!(parse(" site = 02 ").unwrap(), "site=02");
        assert_eq!(parse("room=Cafe\u{301}").unwrap(), "room=Caf\u{e9}");
        assert_eq!("a=b=c".parse::<Tag>().unwrap().value(), "b=c");
        let long = format!("a={}", "x".repeat(MAX_VALUE + 1));
        for bad in ["site", "=02", "site=", "site= ", "a=b\nc", "a\0=b", &long] {
            assert!(parse(bad).is_err(), "{bad:?}");
        }
        assert!(parse(&long[..long.len() - 1]).is_ok() && Tag::new("a=b", "c").is_err());
    }
}
