//! What signing firmware takes: keys, and images as linkers write them.

mod image;
mod keys;
mod pem;
mod stamp;

use std::path::Path;

use anyhow::{Context, Result};
use fyber_gateway::Package;

pub use self::image::{Image, Release};
pub use self::keys::{Algorithm, PrivateKey, PublicKey};
use crate::input::text::read_bytes;

/// Reads the package at `path` into `buffer`, and checks all but who signed it.
pub fn read_package<'a>(path: &Path, buffer: &'a mut Vec<u8>) -> Result<Package<'a>> {
    *buffer = read_bytes(path, Package::MAX_SIZE as u64)?;
    Package::parse(buffer).with_context(|| format!("cannot use {}", path.display()))
}
