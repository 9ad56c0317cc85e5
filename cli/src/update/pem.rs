//! A key in PEM, also after a mail, an editor or a paste.

use anyhow::{Context, Result, ensure};
use pkcs8::der::pem::Decoder;
use zeroize::Zeroizing;

/// The label and the contents of the file's one block. It leaves no copies in memory.
pub(super) fn decode(file: &[u8]) -> Result<(String, Zeroizing<Vec<u8>>)> {
    // PEM is ASCII, so this drops a byte-order mark and the other half of UTF-16.
    let mut ascii = Zeroizing::new(Vec::with_capacity(file.len()));
    ascii.extend(file.iter().filter(|byte| matches!(byte, 1..128)));
    let lines = || {
        let lines = ascii.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
        lines.filter(|line| !line.is_empty())
    };
    let is_first = |line: &&[u8]| line.starts_with(b"-----BEGIN ");
    let blocks = lines().filter(is_first).count();
    ensure!(blocks > 0, "it is no key in PEM; `fyber update keygen` makes one");
    ensure!(blocks == 1, "it holds {blocks} blocks of PEM; give each key a file of its own");

    let mut block = Zeroizing::new(Vec::with_capacity(ascii.len() + 1));
    let end = lines().skip_while(|line| !is_first(line)).find(|line| {
        block.extend(line.iter().chain(b"\n"));
        line.starts_with(b"-----END ")
    });
    end.context("it is cut short: the line that starts with -----END is missing")?;
    let mut decoder = Decoder::new_detect_wrap(&block).context("its PEM is damaged")?;
    let mut contents = Zeroizing::new(vec![0; decoder.remaining_len()]);
    decoder.decode(&mut contents).context("its PEM is damaged")?;
    Ok((decoder.type_label().to_owned(), contents))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEM: &str = "-----BEGIN KEY-----\nYSBrZXkg\nb2YgbWluZQ==\n-----END KEY-----\n";

    fn one_line() -> String {
        PEM.replace("kg\n", "kg")
    }

    #[test]
    fn a_key_reads_the_same_however_it_was_saved() {
        let pem = one_line();
        let utf16 = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [
            pem.trim().into(),
            format!("\u{feff}{}", pem.replace('\n', "\r\n")).into(),
            format!("Clé de Zoë:\n\n  {}Regards\n", pem.replace('\n', " \n\n  ")).into(),
            PEM.replace("kg\nb2YgbWlu", "kg\nb2YgbWlu\n").into_bytes(),
            utf16,
        ] {
            let (label, contents) = decode(&file).unwrap();
            assert_eq!((&*label, &contents[..]), ("KEY", &b"a key of mine"[..]));
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        let pem = one_line();
        for (file, cause) in [
            ("", "no key in PEM"),
            (&pem.repeat(2), "2 blocks"),
            (&pem[..30], "cut short"),
            (&pem.replace('Z', "!"), "damaged"),
        ] {
            assert!(decode(file.as_bytes()).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
