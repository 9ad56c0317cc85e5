//! The settings `prefix`, `discovery_prefix` and `birth_topic`.

use std::fmt;

use serde::Deserialize;

const MAX_PREFIX: usize = 100;

/// The first levels of a family of topics.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Prefix(String);

impl Prefix {
    pub(super) fn of_readings() -> Self {
        Self("fyber".to_owned())
    }

    pub(super) fn of_discovery() -> Self {
        Self("homeassistant".to_owned())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Prefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let prefix = text.trim().trim_end_matches('/');
        let bad = |c| matches!(c, '+' | '#') || is_forbidden_in_topics(c);
        if !(1..=MAX_PREFIX).contains(&prefix.len())
            || prefix.starts_with('$')
            || prefix.contains(bad)
        {
            return Err(format!(
                "a prefix or a topic has 1 to {MAX_PREFIX} bytes, no `+`, `#` or control characters, and no \
                 `$` at its start"
            ));
        }
        Ok(Self(prefix.to_owned()))
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A broker may hang up on a topic that has a control character or a Unicode noncharacter.
pub(crate) fn is_forbidden_in_topics(c: char) -> bool {
    c.is_control() || matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe
}
