//! Finds the stamp that firmware is built with, and fills it in.

use anyhow::{Context, Result, bail, ensure};
use fyber_proto::update::{Manifest, STAMP_MAGIC, STAMP_SIZE, Stamp};
use memchr::memmem;

/// Makes the image's stamp agree with `manifest`, which is checked. False if there is no stamp.
pub(super) fn write(image: &mut [u8], address: u32, manifest: &Manifest<'_>) -> Result<bool> {
    let [name @ .., format] = STAMP_MAGIC;
    let at = match memmem::find_iter(image, &name).take(2).collect::<Vec<_>>()[..] {
        [] => return Ok(false),
        [at] => at,
        [first, second, ..] => {
            let [first, second] = [first, second].map(|at| u64::from(address) + at as u64);
            bail!("it has two stamps, at {first:#x} and {second:#x}, and firmware must have one")
        }
    };
    let bytes = image[at..].first_chunk_mut::<STAMP_SIZE>().context("its stamp is cut short")?;
    ensure!(
        bytes[name.len()] == format,
        "its stamp has another format than this program writes; upgrade fyber"
    );
    let built = Stamp::parse(bytes).context("its stamp is damaged")?.board;
    let Manifest { board, version, sequence, size, .. } = *manifest;
    ensure!(built == board, "it was built for the board \"{built}\", and not for \"{board}\"");
    *bytes = Stamp { board, version, sequence, size }.to_bytes();
    Ok(true)
}
