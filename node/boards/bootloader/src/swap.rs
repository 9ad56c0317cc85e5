//! Has embassy-boot swap or revert, under the watchdog.

use embassy_boot::{AlignedBuffer, BootError, BootLoader, BootLoaderConfig, State};
use embedded_storage::nor_flash::NorFlash;

use crate::Watchdog;
use crate::checked::{CHUNK, Checked};

/// Does the swap or the revert that is due, if any. The active slot then holds one whole image.
///
/// If one was due, the watchdog is running, so that firmware on trial cannot hang for good. After an
/// error the slot may hold parts of two images, and the watchdog's reset brings another try.
pub fn prepare<A: NorFlash, D: NorFlash, S: NorFlash>(
    active: A,
    dfu: D,
    state: S,
    watchdog: &impl Watchdog,
) -> Result<(), BootError> {
    let mut loader = BootLoader::new(BootLoaderConfig {
        active: Checked(active, watchdog),
        dfu: Checked(dfu, watchdog),
        state: Checked(state, watchdog),
    });
    let buffer = &mut AlignedBuffer([0; CHUNK]).0;
    if loader.read_state(buffer).is_ok_and(|request| request != State::Swap) {
        return Ok(());
    }
    watchdog.start();
    loader.prepare_boot(buffer).map(drop)
}
