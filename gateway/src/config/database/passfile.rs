//! The password file of libpq, with lines of `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use zeroize::Zeroizing;

use crate::sys::files;
use crate::{Error, Result};

const MAX_FILE: u64 = 1 << 20;

/// The password on the first line that matches `login`. A file that is not there has none.
pub(super) fn look_up(path: &Path, login: [&str; 4]) -> Result<Option<Zeroizing<String>>> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    if !metadata.is_file() {
        return Ok(None);
    }
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(Error::bad_file(
            path,
            None,
            "others have access, so it is not used; run `chmod 600`",
        ));
    }
    let text = Zeroizing::new(files::read_text(path, MAX_FILE)?);
    Ok(text.lines().filter(|line| !line.starts_with('#')).find_map(|line| password_on(line, login)))
}

fn password_on(mut line: &str, login: [&str; 4]) -> Option<Zeroizing<String>> {
    for wanted in login {
        let (field, rest) = split_field(line);
        line = rest.filter(|_| line.starts_with("*:") || *field == wanted)?;
    }
    Some(split_field(line).0)
}

/// The text up to the first colon that has no backslash before it, and the rest.
fn split_field(line: &str) -> (Zeroizing<String>, Option<&str>) {
    let (mut field, mut chars) = (Zeroizing::new(String::with_capacity(line.len())), line.chars());
    while let Some(c) = chars.next() {
        match c {
            ':' => return (field, Some(chars.as_str())),
            '\\' => field.push(chars.next().unwrap_or(c)),
            _ => field.push(c),
        }
    }
    (field, None)
}
