//! Device names, which also name files.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::{Error, Result};

/// The most bytes in a device's name.
pub const MAX_DEVICE_NAME: usize = 64;
const PUNCTUATION: &str = "-_.:,+#@&'()";

/// Refuses a name that could leave a folder, hide in it, or pass for an option.
///
/// A name has letters and digits of any script, spaces and `-_.:,+#@&'()`.
pub fn check_device_name(name: &str) -> Result<()> {
    let allowed = |c: char| {
        c.is_alphanumeric() || is_combining_mark(c) || c == ' ' || PUNCTUATION.contains(c)
    };
    let cause = if name.is_empty() || name.len() > MAX_DEVICE_NAME {
        format!("it must have 1 to {MAX_DEVICE_NAME} bytes")
    } else if let Some(bad) = name.chars().find(|&c| !allowed(c)) {
        format!("it contains {bad:?}; use letters, digits, spaces and {PUNCTUATION}")
    } else if name.starts_with(['.', '-', ' ']) || name.ends_with(['.', ' ']) {
        "it must not start with a hyphen, nor start or end with a dot or a space".to_owned()
    } else if is_reserved_on_windows(name) {
        "Windows cannot hold a file of that name".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::BadName { name: name.chars().take(2 * MAX_DEVICE_NAME).collect(), cause })
}

fn is_reserved_on_windows(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    matches!(
        stem.as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'1'..=b'9']
            | [b'l', b'p', b't', b'1'..=b'9']
    )
}

/// One spelling for all names that some file system would confuse.
pub(crate) fn fold(name: &str) -> String {
    let cased = name.nfd().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    cased.flat_map(char::to_lowercase).nfc().collect()
}

/// One spelling for all that somebody who searches would take for the same: also without accents,
/// and with the apostrophe that a phone's keyboard replaces.
pub(crate) fn searchable(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    let straighten = |c| if matches!(c, '‘' | '’' | 'ʼ' | '´') { '\'' } else { c };
    fold(text).nfd().filter(|c| !is_accent(c)).map(straighten).nfc().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_people_use_are_accepted() {
        for name in ["0042", "Kühlraum 3", "aa:bb:cc:00", "pump_2.b (east)", "कक्ष", "com10"]
        {
            check_device_name(name).unwrap();
        }
    }

    #[test]
    fn names_that_are_unsafe_as_files_are_refused() {
        let long = "x".repeat(65);
        let names = ["", "..", "../x", "/x", "a\\b", "a\0", "a\n", ".x", "-f", "a.", "a ", "NUL.x"];
        for name in names.into_iter().chain(["a\u{202e}b", "a\u{2215}b", "=1", &long]) {
            assert!(check_device_name(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn case_and_composition_do_not_distinguish_names() {
        for (a, b) in [("Pump", "pUMP"), ("Ü", "u\u{308}"), ("STRAẞE", "strasse"), ("Σ", "ς")]
        {
            assert_eq!(fold(a), fold(b));
        }
        assert_ne!(fold("u"), fold("ü"));
    }
}
