//! A firmware image, from the file that a linker wrote to its package.

mod elf;
mod hex;
mod layout;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fyber_gateway::Package;
use fyber_proto::update::{Manifest, Placement};

use super::{PrivateKey, stamp};
use crate::input::text::read_bytes;

/// The most bytes in a file of ELF or Intel HEX. Debug information can be most of one.
const MAX_FILE: u64 = 256 << 20;

/// The bytes that a node is to install.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Of the first byte, unless the image is a file as it is.
    pub address: Option<u32>,
    /// At most [`Package::MAX_IMAGE`].
    pub bytes: Vec<u8>,
}

/// What the signer says of an image.
#[derive(Clone, Copy, Debug)]
pub struct Release<'a> {
    /// The hardware that it is for.
    pub board: &'a str,
    /// Its name for people.
    pub version: &'a str,
    /// A node takes it only if this is above its own.
    pub sequence: u64,
}

impl Image {
    /// Takes any file as it is.
    pub fn read_raw(path: &Path) -> Result<Self> {
        Ok(Self { address: None, bytes: read_bytes(path, Package::MAX_IMAGE as u64)? })
    }

    /// Reads ELF or Intel HEX, as a programmer would put it into erased flash.
    pub fn read(path: &Path) -> Result<Self> {
        let file = read_bytes(path, MAX_FILE)?;
        Self::parse(path, &file).with_context(|| format!("cannot sign {}", path.display()))
    }

    fn parse(path: &Path, file: &[u8]) -> Result<Self> {
        ensure!(!file.is_empty(), "it is empty");
        ensure!(
            !file.starts_with(&Package::MAGIC),
            "it is a package; `fyber update hex` gives its image"
        );
        let is_elf = file.starts_with(&object::elf::ELFMAG);
        if is_elf { elf::read(file) } else { hex::read(path, file) }?.into_image()
    }

    /// Stamps the image, unless it is a file as it is, and returns its package's file.
    pub fn sign(mut self, release: Release<'_>, key: &PrivateKey) -> Result<Vec<u8>> {
        let Release { board, version, sequence } = release;
        let size = self.bytes.len().try_into()?;
        let manifest = Manifest { board, version, sequence, size, hash: [0; 32], placement: None };
        let mut manifest = manifest.checked()?;
        if let Some(address) = self.address {
            let is_stamped = stamp::write(&mut self.bytes, address, &manifest)?;
            manifest.placement = Some(Placement { address, is_stamped });
        }
        manifest.hash = Package::hash_of(&self.bytes);
        Package::build(&manifest, &self.bytes, |message| key.sign(message))
    }
}
