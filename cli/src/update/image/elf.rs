//! Reads what an ELF file puts into flash.

use anyhow::{Context, Result, ensure};
use object::elf::{ET_EXEC, FileHeader32, FileHeader64, PT_DYNAMIC, PT_INTERP, PT_LOAD, SHF_ALLOC};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind};

use super::layout::Layout;

const DAMAGED: &str = "the ELF file is damaged or cut short";
/// Firmware has a handful. The limit keeps the search for each section's segment short.
const MAX_SEGMENTS: usize = 256;

pub(super) fn read(file: &[u8]) -> Result<Layout> {
    match FileKind::parse(file) {
        Ok(FileKind::Elf64) => read_class::<FileHeader64<Endianness>>(file),
        _ => read_class::<FileHeader32<Endianness>>(file),
    }
}

fn read_class<H: FileHeader>(file: &[u8]) -> Result<Layout> {
    let header = H::parse(file).context(DAMAGED)?;
    let endian = header.endian().context(DAMAGED)?;
    let segments = header.program_headers(endian, file).context(DAMAGED)?;
    let sections = header.section_headers(endian, file).context(DAMAGED)?;
    let needs_loader =
        segments.iter().any(|it| matches!(it.p_type(endian), PT_DYNAMIC | PT_INTERP));
    ensure!(
        header.e_type(endian) == ET_EXEC && !needs_loader,
        "it is not firmware that is linked for an address; --raw signs a program for Linux"
    );
    ensure!(segments.len() <= MAX_SEGMENTS, "it has more than {MAX_SEGMENTS} segments");

    let mut layout = Layout::default();
    for segment in segments.iter().filter(|segment| segment.p_type(endian) == PT_LOAD) {
        let bytes = segment.data(endian, file).ok().context(DAMAGED)?;
        // The physical address is where the first values of variables lie in flash.
        let address: u64 = segment.p_paddr(endian).into();
        if sections.is_empty() {
            layout.add(address, bytes)?;
        }
        // A segment can also hold the file's own headers and padding, so only its sections count.
        for section in sections.iter().filter(|it| it.sh_flags(endian).contains(SHF_ALLOC)) {
            let Some((offset, size)) = section.file_range(endian) else { continue };
            let start = offset.checked_sub(segment.file_range(endian).0);
            let Some(start) = start.filter(|&start| start < bytes.len() as u64) else { continue };
            let part = bytes[start as usize..].get(..size.try_into()?).context(DAMAGED)?;
            layout.add(address.saturating_add(start), part)?;
        }
    }
    Ok(layout)
}
