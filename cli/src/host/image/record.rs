//! The file beside an image that says which update it is.
//!
//! The two cannot change at once. So an update is first recorded as *pending*, with its hash, and
//! counts as installed from the moment at which the image has that hash.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fyber_gateway::Package;
use fyber_node::update::Verified;
use serde::{Deserialize, Serialize};

use crate::files::{self, with_suffix};
use crate::input::text::{decode, read_bytes};

const FORMAT: u64 = 1;
const MAX_FILE: u64 = 4096;

pub(super) struct Record {
    path: PathBuf,
    contents: Contents,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    format: u64,
    // Naming the function makes the key required, so that a damaged one is no empty record.
    #[serde(deserialize_with = "Option::deserialize")]
    installed: Option<Update>,
    #[serde(deserialize_with = "Option::deserialize")]
    pending: Option<Update>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Update {
    pub(super) sequence: u64,
    pub(super) version: String,
    hash: String,
}

impl Record {
    /// Reads the record of `image`, and settles a pending update.
    pub(super) fn open(image: &Path) -> Result<Self> {
        let path = with_suffix(image, ".sequence");
        let mut contents = Contents { format: FORMAT, installed: None, pending: None };
        if path.try_exists()? {
            contents = read(&path)?;
        }
        let mut record = Self { path, contents };
        if let Some(pending) = record.contents.pending.take() {
            let limit = Package::MAX_IMAGE as u64;
            if image.metadata()?.len() <= limit && hash(&read_bytes(image, limit)?) == pending.hash
            {
                record.contents.installed = Some(pending);
            }
            // The next start comes to the same end, so a full disk need not stop the node.
            if let Err(error) = record.save() {
                tracing::warn!("{error:#}");
            }
        }
        Ok(record)
    }

    pub(super) fn installed(&self) -> Option<&Update> {
        self.contents.installed.as_ref()
    }

    /// Says that the image is about to be replaced by `bytes`.
    pub(super) fn expect(&mut self, image: Verified<'_>, bytes: &[u8]) -> Result<()> {
        let (sequence, version) = (image.sequence, image.version.to_owned());
        self.contents.pending = Some(Update { sequence, version, hash: hash(bytes) });
        self.save()
    }

    fn save(&self) -> Result<()> {
        files::replace(&self.path, (serde_json::to_string(&self.contents)? + "\n").as_bytes())
    }
}

/// Passing over a damaged record would let old images in again.
fn read(path: &Path) -> Result<Contents> {
    #[derive(Deserialize)]
    struct Head {
        format: u64,
    }
    let damaged = || {
        let path = path.display();
        format!("{path} is damaged; remove it, and give the image's sequence with --sequence")
    };
    let (text, _) = decode(path, &read_bytes(path, MAX_FILE)?).with_context(damaged)?;
    let Head { format } = serde_json::from_str(&text).with_context(damaged)?;
    ensure!(format <= FORMAT, "{} has a newer format than this program reads", path.display());
    serde_json::from_str(&text).with_context(damaged)
}

fn hash(image: &[u8]) -> String {
    hex::encode(Package::hash_of(image))
}
