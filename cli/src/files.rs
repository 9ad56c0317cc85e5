//! Writes files so that a failure or a power cut leaves each whole or absent.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// The mode of a file that only its owner reads.
pub const PRIVATE: u32 = 0o600;
/// The mode of a file that is left to the umask.
pub const ORDINARY: u32 = 0o666;

/// Such as `pump.cred.state` for `pump.cred`.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Writes a new file, and fails if the name is taken.
pub fn create(path: &Path, mode: u32, bytes: &[u8]) -> Result<()> {
    let create = || stage(path, mode, bytes)?.persist_noclobber(path).map_err(|it| it.error);
    let created = create().and_then(|_| sync_folder_of(path));
    created.with_context(|| format!("cannot create {}", path.display()))
}

/// Writes a file in place of any that has the name.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || stage(path, ORDINARY, bytes)?.persist(path).map_err(|it| it.error);
    let replaced = replace().and_then(|_| sync_folder_of(path));
    replaced.with_context(|| format!("cannot write {}", path.display()))
}

/// Makes the name `path` durable.
pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

fn stage(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<NamedTempFile> {
    // Opened here, since the crate's own errors would name the temporary file.
    let open = |path: &Path| OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    let file = tempfile::Builder::new().make_in(folder_of(path), open)?;
    file.as_file().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
