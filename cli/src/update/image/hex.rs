//! Reads Intel HEX.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ihex::Record;

use super::layout::Layout;
use crate::input::text::decode;

pub(super) fn read(path: &Path, file: &[u8]) -> Result<Layout> {
    let text = decode(path, file)
        .ok()
        .map(|(text, _)| text)
        .filter(|text| text.trim_start().starts_with(':'));
    let text = text.context("it is neither ELF nor Intel HEX; --raw signs any file as it is")?;
    let mut reader = Reader::default();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if !line.is_empty() {
            reader.take(line).with_context(|| format!("line {}", index + 1))?;
        }
    }
    ensure!(reader.has_ended, "it is cut short: the record that ends Intel HEX is missing");
    Ok(reader.layout)
}

#[derive(Default)]
struct Reader {
    layout: Layout,
    base: u64,
    is_segmented: bool,
    has_ended: bool,
}

impl Reader {
    fn take(&mut self, line: &str) -> Result<()> {
        // Programmers disagree on what that means, as when two files were joined.
        ensure!(!self.has_ended, "the file goes on after the record that ends it");
        match line.parse().context("the record is damaged")? {
            Record::Data { offset, value } => {
                // A segment's offsets wrap around, and a linear address runs on.
                let room = if self.is_segmented { 0x1_0000 - usize::from(offset) } else { 255 };
                let (front, wrapped) = value.split_at(room.min(value.len()));
                self.layout.add(self.base + u64::from(offset), front)?;
                self.layout.add(self.base, wrapped)?;
            }
            Record::ExtendedSegmentAddress(segment) => {
                (self.base, self.is_segmented) = (u64::from(segment) << 4, true);
            }
            Record::ExtendedLinearAddress(upper) => {
                (self.base, self.is_segmented) = (u64::from(upper) << 16, false);
            }
            Record::EndOfFile => self.has_ended = true,
            Record::StartSegmentAddress { .. } | Record::StartLinearAddress(_) => {}
        }
        Ok(())
    }
}
