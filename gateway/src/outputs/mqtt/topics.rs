//! Every topic, and how users' names become parts of topics and identifiers.

use std::fmt::{self, Write};

use percent_encoding::percent_decode;

use crate::EventKind;
use crate::config::mqtt::{Prefix, is_forbidden_in_topics};

impl Prefix {
    pub(super) fn status(&self) -> String {
        format!("{self}/status")
    }

    pub(super) fn reading(&self, device: &str, name: &str) -> String {
        format!("{self}/readings/{}/{}", Level(device), Level(name))
    }

    pub(super) fn event(&self, kind: EventKind) -> String {
        format!("{self}/events/{kind}")
    }

    /// One that takes any number of levels, for a name with a dot in it, and one that takes one.
    pub(super) fn commands_filters(&self) -> [String; 2] {
        ["#", "+"].map(|wildcard| format!("{self}/commands/{wildcard}"))
    }

    /// A filter that nobody has. To unsubscribe from it is a round trip that changes nothing.
    pub(super) fn unused_filter(&self) -> String {
        format!("{self}/commands")
    }

    /// The device that a message on `topic` is a command for.
    pub(super) fn commanded_device(&self, topic: &[u8]) -> Option<String> {
        let start = format!("{self}/commands/");
        let (_, name) =
            topic.split_at_checked(start.len()).filter(|(it, _)| is_same_topic(it, &start))?;
        let name = Vec::from_iter(name.iter().map(dotted));
        Some(percent_decode(&name).decode_utf8_lossy().into_owned())
    }

    pub(super) fn results(&self, device: &str) -> String {
        format!("{self}/results/{}", Level(device))
    }

    pub(super) fn state(&self, device: &str, name: &str) -> String {
        format!("{self}/state/{}/{}", Level(device), Level(name))
    }

    pub(super) fn availability(&self, device: &str) -> String {
        format!("{self}/availability/{}", Level(device))
    }

    /// The topic of a device's discovery message. `self` is Home Assistant's prefix, and `gateway`
    /// is ours.
    pub(super) fn discovery(&self, gateway: &Self, device: &str) -> String {
        format!(
            "{self}/device/{}/{}/config",
            identifier(gateway.as_str(), ""),
            identifier(device, "")
        )
    }
}

/// Whether a message that arrives on `topic` may have been published on `ours`.
pub(super) fn is_same_topic(topic: &[u8], ours: &str) -> bool {
    topic.iter().map(dotted).eq(ours.as_bytes().iter().map(dotted))
}

/// RabbitMQ delivers each dot in a topic as a slash. No device's name has a slash of its own.
fn dotted(byte: &u8) -> u8 {
    if *byte == b'/' { b'.' } else { *byte }
}

/// A name as exactly one level of a topic: percent-encoded, but only where it must be.
struct Level<'a>(&'a str);

impl fmt::Display for Level<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if matches!(c, '/' | '+' | '#' | '%') || is_forbidden_in_topics(c) {
                f.write_str(&in_hex(c, "%"))
            } else {
                f.write_char(c)
            }
        })
    }
}

/// Spells `name` in ASCII letters, digits, `-`, `_` and `punctuation`. Any other byte becomes `__`
/// and two hex digits. Different names stay different.
pub(super) fn identifier(name: &str, punctuation: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || punctuation.contains(c);
    let mut spelling = String::with_capacity(name.len());
    let mut chars = name.chars().peekable();
    while let Some(c) = chars.next() {
        // An underscore stands for itself unless it could be taken for the start of an escape.
        if is_plain(c) || c == '_' && chars.peek().copied().is_none_or(is_plain) {
            spelling.push(c);
        } else {
            spelling.push_str(&in_hex(c, "__"));
        }
    }
    spelling
}

fn in_hex(c: char, mark: &str) -> String {
    c.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("{mark}{byte:02X}")).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_name_is_one_level_and_comes_back() {
        let prefix = Prefix::try_from("site/north/".to_owned()).unwrap();
        assert_eq!(
            prefix.reading("Kühlraum #3", "a/b+50%\u{ffff}"),
            "site/north/readings/Kühlraum %233/a%2Fb%2B50%25%EF%BF%BF"
        );
        let device = |topic: &str| prefix.commanded_device(topic.as_bytes());
        assert_eq!(device("site/north/commands/Kühlraum %233").unwrap(), "Kühlraum #3");
        assert_eq!(device("site/north/results/a"), None);
        let dotted = Prefix::try_from("site.north".to_owned()).unwrap();
        assert_eq!(dotted.commanded_device(b"site/north/commands/pump/1").unwrap(), "pump.1");
    }

    #[test]
    fn identifiers_keep_plain_names_and_never_collide() {
        assert_eq!(identifier("pm2_5-a_01_", ""), "pm2_5-a_01_");
        assert_eq!(identifier("Kühl 3.1", "."), "K__C3__BChl__203.1");

        let mut names = vec![String::new()];
        let mut seen = HashSet::new();
        for _ in 0..6 {
            let longer =
                |name: &String| ['_', ' ', '2', '0', '5', 'F'].map(|c| format!("{name}{c}"));
            names = names.iter().flat_map(longer).collect();
            assert!(names.iter().all(|name| seen.insert(identifier(name, ""))));
        }
    }
}
