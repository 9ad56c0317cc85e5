//! Joins the parts of an image, each with its address.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fyber_gateway::Package;

use super::Image;

/// A longer gap means a part that is not firmware, such as a chip's option bytes.
const MAX_GAP: u64 = 256 << 10;
const ERASED: u8 = 0xff;

/// It never holds more than an image may, whatever a file claims.
#[derive(Default)]
pub(super) struct Layout {
    bytes: Vec<u8>,
    /// An address, and which of `bytes` go there.
    parts: Vec<(u32, Range<u32>)>,
}

impl Layout {
    pub(super) fn add(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let fits = address.saturating_add(bytes.len() as u64) <= 1 << 32;
        ensure!(fits, "the part at {address:#x} does not fit in 32 bits of addresses");
        let start = self.bytes.len();
        check_size((start + bytes.len()) as u64)?;
        self.bytes.extend(bytes);
        self.parts.push((address as u32, start as u32..self.bytes.len() as u32));
        Ok(())
    }

    pub(super) fn into_image(mut self) -> Result<Image> {
        self.parts.sort_unstable_by_key(|part| part.0);
        let first = self.parts.first().context("it has nothing to put into flash")?.0;
        let mut image = Vec::new();
        for (address, range) in self.parts {
            let end = u64::from(first) + image.len() as u64;
            let gap = u64::from(address).checked_sub(end);
            let gap = gap.with_context(|| format!("two of its parts overlap at {address:#x}"))?;
            ensure!(
                gap <= MAX_GAP,
                "it has nothing from {end:#x} to {address:#x}, and a gap may have at most {} KiB; \
                 leave out what is not the firmware, such as option bytes or a bootloader",
                MAX_GAP >> 10
            );
            let offset = (address - first) as usize;
            check_size(offset as u64 + range.len() as u64)?;
            image.resize(offset, ERASED);
            image.extend(&self.bytes[range.start as usize..range.end as usize]);
        }
        Ok(Image { address: Some(first), bytes: image })
    }
}

fn check_size(size: u64) -> Result<()> {
    let limit = Package::MAX_IMAGE as u64;
    ensure!(size <= limit, "its image is larger than the limit of {} MiB", limit >> 20);
    Ok(())
}
