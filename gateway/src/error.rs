//! Everything that can go wrong, each as one message that names the cause and the remedy.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use fyber_proto::KeyId;

use crate::{BadTag, CommandState};

/// The result of a gateway operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation was refused or failed. Its `Display` is complete: there is no source chain.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error("{} holds no gateway; create one with `fyber init`, or name another --dir", dir.display())]
    #[non_exhaustive]
    NotInitialised { dir: PathBuf },
    #[error("{} already holds a gateway, which is left as it is", dir.display())]
    #[non_exhaustive]
    AlreadyInitialised { dir: PathBuf },
    #[error("{} is missing; restore it from a backup", path.display())]
    #[non_exhaustive]
    MissingFile { path: PathBuf },
    #[error("{} already exists and is left as it is; move it away or choose another name", path.display())]
    #[non_exhaustive]
    FileExists { path: PathBuf },
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{}{}: {cause}", path.display(), line.map(|n| format!(", line {n}")).unwrap_or_default())]
    #[non_exhaustive]
    BadFile { path: PathBuf, line: Option<usize>, cause: String },
    #[error(
        "{} has format version {found}, and this program reads up to {supported}; it is left \
         untouched. Upgrade fyber, or restore a backup made by this version",
        path.display()
    )]
    #[non_exhaustive]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },
    #[error("the store failed: {cause}")]
    #[non_exhaustive]
    Store { cause: String },
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    System { action: &'static str, cause: io::Error },

    #[error("the database is not available: {cause}")]
    #[non_exhaustive]
    DatabaseAway { cause: String },
    #[error("the change may or may not have been made, so look before you repeat it: {cause}")]
    #[non_exhaustive]
    InDoubt { cause: String },
    #[error(
        "{database} holds a store already, which is left as it is; name an empty database, or to \
         join that fleet, run `fyber serve --database` on a copy of its gateway's folder"
    )]
    #[non_exhaustive]
    DatabaseInUse { database: String },
    #[error(
        "{database} belongs to gateways with other keys; name another database, or to join that \
         fleet, use a copy of its gateway's folder"
    )]
    #[non_exhaustive]
    ForeignDatabase { database: String },
    #[error(
        "the gateways of {database} use a key {id} that this one lacks; copy gateway.keys from \
         the folder where it was added"
    )]
    #[non_exhaustive]
    MissingKey { database: String, id: KeyId },
    #[error(
        "{database} is empty, and the devices are in {}; move them with `fyber migrate`",
        path.display()
    )]
    #[non_exhaustive]
    NotMoved { database: String, path: PathBuf },

    #[error("another gateway is already running on {}; stop it, or name another --dir", dir.display())]
    #[non_exhaustive]
    AlreadyRunning { dir: PathBuf },
    #[error("cannot listen on {address}: {cause}; {}", listen_remedy(cause))]
    #[non_exhaustive]
    Listen { address: SocketAddr, cause: io::Error },

    #[error("{name:?} cannot name a device: {cause}")]
    #[non_exhaustive]
    BadName { name: String, cause: String },
    #[error("no device is named {name:?}; `fyber device list` shows those that are")]
    #[non_exhaustive]
    UnknownDevice { name: String },
    #[error("no device matches; see `fyber device list`")]
    #[non_exhaustive]
    NoMatch {},
    #[error("a device named {name:?} is already enrolled; choose another name, or replace it")]
    #[non_exhaustive]
    DeviceExists { name: String },
    #[error("{name:?} is revoked; replace it to give it a new credential")]
    #[non_exhaustive]
    Revoked { name: String },
    #[error("there is no class {class:?}; {hint}")]
    #[non_exhaustive]
    UnknownClass { class: String, hint: String },
    #[error(
        "the configuration lacks the class {class:?}, which has these members: {}; move them first",
        sample(devices)
    )]
    #[non_exhaustive]
    ClassInUse { class: String, devices: Vec<String> },
    #[error(
        "these devices lack the keys or the code for the suites of {class:?}, and would be locked \
         out: {}",
        sample(devices)
    )]
    #[non_exhaustive]
    CannotJoin { class: String, devices: Vec<String> },
    #[error("entry {}: {cause}", index + 1)]
    #[non_exhaustive]
    Entry { index: usize, cause: Box<Error> },

    #[error("there is no key {id}; `fyber key list` shows those that there are")]
    #[non_exhaustive]
    UnknownKey { id: KeyId },
    #[error("key {id} is still needed by: {}; wait until they have moved", sample(devices))]
    #[non_exhaustive]
    KeyInUse { id: KeyId, devices: Vec<String> },

    #[error("there is no command {id}")]
    #[non_exhaustive]
    UnknownCommand { id: u64 },
    #[error("command {id} is {state}; only a waiting command can be cancelled")]
    #[non_exhaustive]
    NotWaiting { id: u64, state: CommandState },

    #[error("there is no batch {id}")]
    #[non_exhaustive]
    UnknownBatch { id: u64 },

    #[error("no token is named {name:?}; `fyber token list` shows those that are")]
    #[non_exhaustive]
    UnknownToken { name: String },
    /// A request that is beyond the rights of its token.
    #[error("{cause}")]
    #[non_exhaustive]
    Forbidden { cause: String },

    #[error("no image has the version {version:?}; `fyber update list` shows those that there are")]
    #[non_exhaustive]
    UnknownVersion { version: String },
    #[error("there is no image for {board:?} with the sequence {sequence}")]
    #[non_exhaustive]
    UnknownImage { board: String, sequence: u64 },
    #[error("{version:?} has no rollout; `fyber update rollouts` shows those that there are")]
    #[non_exhaustive]
    UnknownRollout { version: String },

    /// A request that is past a limit or contradicts itself.
    #[error("{cause}")]
    #[non_exhaustive]
    Refused { cause: String },
}

impl Error {
    pub(crate) fn refused(cause: impl Into<String>) -> Self {
        Self::Refused { cause: cause.into() }
    }

    pub(crate) fn forbidden(cause: impl Into<String>) -> Self {
        Self::Forbidden { cause: cause.into() }
    }

    pub(crate) fn bad_file(path: &Path, line: Option<usize>, cause: impl ToString) -> Self {
        Self::BadFile { path: path.into(), line, cause: cause.to_string() }
    }

    /// For `map_err`.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    /// For `map_err`.
    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }

    /// For `map_err`: blames one entry of a batch.
    pub(crate) fn at(index: usize) -> impl FnOnce(Self) -> Self {
        move |cause| Self::Entry { index, cause: Box::new(cause) }
    }
}

impl From<BadTag> for Error {
    fn from(cause: BadTag) -> Self {
        Self::refused(cause.to_string())
    }
}

fn listen_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "stop the program that uses the port, or choose another",
        io::ErrorKind::PermissionDenied => "choose a port from 1024 up",
        _ => "choose an address that this machine has",
    }
}

/// The first few names, and how many follow.
pub(crate) fn sample(names: &[String]) -> String {
    const SHOWN: usize = 20;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// The choice that `typed` is probably a misspelling of.
pub(crate) fn closest<'a>(typed: &str, choices: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.to_lowercase().chars().take(64).collect();
    choices
        .map(|choice| (strsim::jaro_winkler(&typed, choice), choice))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}
