//! The two tokens, each in a file that only its owner reads.

use std::path::Path;

use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::rights::Power;
use crate::sys::{files, system_secret};
use crate::{Error, Result, folder};

pub(super) const FULL_FILE: &str = "http.token";
pub(super) const READ_FILE: &str = "http-read.token";
const RANDOM_BYTES: usize = 16;
const LENGTHS: std::ops::RangeInclusive<usize> = 24..=256;

pub(super) struct Tokens {
    full: Zeroizing<String>,
    read: Zeroizing<String>,
}

impl Tokens {
    pub(super) fn load(dir: &Path) -> Result<Self> {
        Ok(Self { full: load(&dir.join(FULL_FILE))?, read: load(&dir.join(READ_FILE))? })
    }

    /// The file that holds it. The time that this takes tells nothing of a token but its length.
    pub(super) fn find(&self, offered: &[u8]) -> Option<(&'static str, Power)> {
        let matches = |token: &str| bool::from(token.as_bytes().ct_eq(offered));
        match (matches(&self.full), matches(&self.read)) {
            (true, _) => Some((FULL_FILE, Power::Command)),
            (_, true) => Some((READ_FILE, Power::Read)),
            _ => None,
        }
    }
}

fn load(path: &Path) -> Result<Zeroizing<String>> {
    if !files::exists(path) {
        let mut line = Zeroizing::new([b'\n'; 2 * RANDOM_BYTES + 1]);
        hex::encode_to_slice(
            &system_secret()?.expose()[..RANDOM_BYTES],
            &mut line[..2 * RANDOM_BYTES],
        )
        .expect("two digits for each byte");
        folder::write(path, &*line)?;
    }
    files::make_private(path);
    let text = Zeroizing::new(files::read_text(path, 4096)?);
    let token = text.trim();
    if !LENGTHS.contains(&token.len()) || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let (least, most) = LENGTHS.into_inner();
        let cause = format!(
            "a token is one line of {least} to {most} ASCII characters without spaces; delete the \
             file to get a new one"
        );
        return Err(Error::bad_file(path, None, cause));
    }
    Ok(Zeroizing::new(token.to_owned()))
}
