//! Has embassy-boot swap or revert, under the watchdog.

use embassy_boot::{
    AlignedBuffer, BlockingFirmwareState, BootError, BootLoader, BootLoaderConfig, State,
};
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
    mut state: S,
    watchdog: &impl Watchdog,
) -> Result<(), BootError> {
    let buffer = &mut AlignedBuffer([0; CHUNK]).0;
    // Firmware that keeps resetting may need the watchdog to fire, so this does not feed it.
    let request = BlockingFirmwareState::new(&mut state, &mut buffer[..S::WRITE_SIZE]).get_state();
    if request.is_ok_and(|request| request != State::Swap) {
        return Ok(());
    }
    watchdog.start();
    let mut loader = BootLoader::new(BootLoaderConfig {
        active: Checked(active, watchdog),
        dfu: Checked(dfu, watchdog),
        state: Checked(state, watchdog),
    });
    loader.prepare_boot(buffer).map(drop)
}
