//! From the bytes of a file to text, however it was saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use unicode_normalization::UnicodeNormalization;

use super::Place;

/// The detector is slow, so it sees only this many bytes beyond the first that is not ASCII.
const EVIDENCE: usize = 64 << 10;
/// A Western domain makes the detector prefer Windows-1252. Without it, `µg/m³` passes for Polish.
const REGION: &[u8] = b"fr";

/// Reads a whole file, unless it has more than `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    let too_large = || format!("{} is larger than the limit of {limit} bytes", path.display());
    let size = file.metadata().with_context(cannot_read)?.len();
    ensure!(size <= limit, too_large());
    // Sized once, so that a secret leaves no copies behind. A pipe has no size to go by.
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
    ensure!(bytes.len() as u64 <= limit, too_large());
    Ok(bytes)
}

/// The text, with every line ended by `\n`, and the encoding that it had.
pub fn decode(file: &Path, bytes: &[u8]) -> Result<(String, &'static Encoding)> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        bail!("{} is a workbook or an archive; save the sheet as CSV", file.display());
    }
    let (text, encoding, damaged) = detect(bytes).decode(bytes);
    // Files that were joined have a byte-order mark in the middle, and DOS ends one with Ctrl-Z.
    let text = text.trim_end_matches('\x1a').replace('\u{feff}', "");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let place = |at: usize| Place { file, line: 1 + text[..at].matches('\n').count() };
    if let Some(at) = text.find('\u{fffd}').filter(|_| damaged) {
        bail!("{}: the encoding is mixed or unknown; save the file as UTF-8", place(at));
    }
    if encoding == WINDOWS_1252 && bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
        let good = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let place = Place { file, line: 1 + good.matches('\n').count() };
        bail!("{place}: the encoding is mixed; save the file as UTF-8");
    }
    if let Some(at) = text.find('\0') {
        bail!("{}: a NUL character; save the file as plain text in UTF-8", place(at));
    }
    Ok((text, encoding))
}

fn detect(bytes: &[u8]) -> &'static Encoding {
    // The detector knows nothing of UTF-16, which shows in the zero beside a line's end.
    let line_end = bytes.iter().position(|byte| b"\r\n".contains(byte));
    if let Some(at) = line_end.filter(|at| bytes.get(at ^ 1) == Some(&0)) {
        return [UTF_16LE, UTF_16BE][at % 2];
    }
    let sample = bytes.get(..Encoding::ascii_valid_up_to(bytes) + EVIDENCE);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample.unwrap_or(bytes), sample.is_none());
    detector.guess(Some(REGION), Utf8Detection::Allow)
}

/// One spelling for a name: without padding, and with accents composed as most keyboards type them.
pub fn tidy(name: &str) -> String {
    name.trim().nfc().collect()
}

/// A device's name. Pasted text brings no-break spaces, which no name may hold.
pub fn device_name(text: &str) -> String {
    tidy(&text.replace(is_odd_space, " "))
}

fn is_odd_space(c: char) -> bool {
    c != ' ' && c.is_whitespace() && !c.is_control()
}

/// Names the first character of `text` that looks like a space, or like nothing at all.
pub fn invisible(text: &str) -> Option<String> {
    let is_unseen = |c| matches!(c, '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}');
    let found = text.chars().find(|&c| is_odd_space(c) || is_unseen(c))?;
    let kind = match found {
        '\u{a0}' | '\u{202f}' => "a no-break space",
        _ => "an invisible character",
    };
    Some(format!("{kind} (U+{:04X})", u32::from(found)))
}

/// A warning if a sensor's name could be taken for another's.
pub fn look_alike(sensor: &str) -> Option<String> {
    let culprit = invisible(sensor)?;
    Some(format!(
        "the name {sensor:?} has {culprit}, so it is another sensor than the one it looks like"
    ))
}

/// Whether one of the words in `label` is among `words`, which are in lower case.
pub fn has_word(label: &str, words: &[&str]) -> bool {
    let chars: Vec<_> = label.chars().collect();
    // `createdAt` has two.
    let parts = chars.chunk_by(|a, b| {
        a.is_alphanumeric() && b.is_alphanumeric() && !(a.is_lowercase() && b.is_uppercase())
    });
    parts.map(|part| String::from_iter(part).to_lowercase()).any(|word| words.contains(&&*word))
}

/// Whether two labels differ at most in case, spacing and punctuation, as `Mote-ID` and `mote_id`.
pub fn same_label(one: &str, other: &str) -> bool {
    fn letters(label: &str) -> impl Iterator<Item = char> {
        label.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8]) -> Result<String, String> {
        decode(Path::new("f"), bytes).map(|(text, _)| text).map_err(|error| error.to_string())
    }

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "name\r\ncafé €5\rend\n";
        let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| {
            format!("{mark}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
        };
        for bytes in [
            text.into(),
            format!("\u{feff}{text}").into(),
            b"name\r\ncaf\xe9 \x805\rend\n".into(),
            utf16("\u{feff}", u16::to_le_bytes),
            utf16("\u{feff}", u16::to_be_bytes),
            utf16("", u16::to_le_bytes),
            utf16("", u16::to_be_bytes),
        ] {
            assert_eq!(decoded(&bytes).unwrap(), "name\ncafé €5\nend\n");
        }
    }

    #[test]
    fn a_lone_unit_is_still_western() {
        for text in ["Temp °C", "µg/m³", "µS/cm", "ºC", "±", "£", "Œuf", "Ærø", "ESTAÇÃO", "café"]
        {
            let text = format!("name\n{text}");
            assert_eq!(decoded(&WINDOWS_1252.encode(&text).0).unwrap(), text);
        }
    }

    #[test]
    fn what_would_be_misread_is_refused() {
        for (bytes, cause) in [
            (&b"\xef\xbb\xbfcaf\xc3\xa9\ncaf\xe9\n"[..], "line 2: the encoding is mixed"),
            (b"caf\xc3\xa9\ncaf\xe9\n", "line 2: the encoding is mixed"),
            (b"name\na\nb\0\n", "line 3: a NUL"),
            (b"PK\x03\x04", "workbook"),
        ] {
            assert!(decoded(bytes).unwrap_err().contains(cause), "{cause}");
        }
    }
}
