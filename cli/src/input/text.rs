//! From the bytes of a file to text, however it was saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use unicode_normalization::UnicodeNormalization;

use super::Place;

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

/// Decodes UTF-8, UTF-16 or Windows-1252, and ends every line with `\n`.
pub fn decode(file: &Path, bytes: &[u8]) -> Result<String> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        bail!("{} is a workbook or an archive; save the sheet as CSV", file.display());
    }
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| (guess(bytes), 0));
    let (text, damaged) = encoding.decode_without_bom_handling(&bytes[mark..]);
    // Files that were joined have a byte-order mark in the middle, and DOS ends one with Ctrl-Z.
    let text = text.trim_end_matches('\x1a').replace('\u{feff}', "");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let place = |at: usize| Place { file, line: 1 + text[..at].matches('\n').count() };
    if let Some(at) = text.find('\u{fffd}').filter(|_| damaged) {
        bail!("{}: the encoding is mixed or unknown; save the file as UTF-8", place(at));
    }
    if let Some(at) = text.find('\0') {
        bail!("{}: a NUL character; save the file as plain text in UTF-8", place(at));
    }
    Ok(text)
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let start = &bytes[..bytes.len().min(1024)];
    let mostly_zero = |offset| {
        4 * start.iter().skip(offset).step_by(2).filter(|&&byte| byte == 0).count() > start.len()
    };
    // Western text has an accent here and there. Other code pages have whole words above ASCII.
    let other_script = || bytes.windows(4).any(|run| run.iter().all(|byte| !byte.is_ascii()));
    match (mostly_zero(0), mostly_zero(1)) {
        (true, false) => UTF_16BE,
        (false, true) => UTF_16LE,
        _ if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) || other_script() => UTF_8,
        _ => WINDOWS_1252,
    }
}

/// One spelling for a name: without padding, and with accents composed as most keyboards type them.
pub fn tidy(name: &str) -> String {
    name.trim().nfc().collect()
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
        decode(Path::new("f"), bytes).map_err(|error| error.to_string())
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
    fn what_would_be_misread_is_refused() {
        for (bytes, cause) in [
            (&b"caf\xc3\xa9\ncaf\xe9\n"[..], "line 2: the encoding is mixed"),
            (b"name\n\xcf\xe8\xf0\xee\n", "line 2: the encoding is mixed or unknown"),
            (b"name\na\nb\0\n", "line 3: a NUL"),
            (b"PK\x03\x04", "workbook"),
        ] {
            assert!(decoded(bytes).unwrap_err().contains(cause), "{cause}");
        }
    }
}
