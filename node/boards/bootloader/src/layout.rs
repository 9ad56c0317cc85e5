//! Where the slots are.

use core::cell::RefCell;
use core::ops::Range;

use embassy_embedded_hal::flash::partition::BlockingPartition;
use embassy_sync::blocking_mutex::NoopMutex;
use embassy_sync::blocking_mutex::raw::NoopRawMutex;
use embedded_storage::nor_flash::NorFlash;

/// The addresses of the regions that an update uses.
pub struct Layout {
    /// The firmware that runs.
    pub active: Range<u32>,
    /// The firmware that is being fetched, or during a trial the one to go back to.
    pub dfu: Range<u32>,
    /// Whether to swap, and how far that has come.
    pub state: Range<u32>,
}

impl Layout {
    /// The layout in the chip's `memory.x`.
    pub fn linked() -> Self {
        unsafe extern "C" {
            static __active_start: u8;
            static __active_end: u8;
            static __dfu_start: u8;
            static __dfu_end: u8;
            static __boot_state_start: u8;
            static __boot_state_end: u8;
        }
        let range = |start: *const u8, end: *const u8| start.addr() as u32..end.addr() as u32;
        Self {
            active: range(&raw const __active_start, &raw const __active_end),
            dfu: range(&raw const __dfu_start, &raw const __dfu_end),
            state: range(&raw const __boot_state_start, &raw const __boot_state_end),
        }
    }
}

/// A flash driver that several partitions use.
pub type SharedFlash<F> = NoopMutex<RefCell<F>>;
/// One region of such a flash.
pub type Partition<'a, F> = BlockingPartition<'a, NoopRawMutex, F>;

/// The part of `flash` at these addresses. The driver's offsets count from the address `base`.
pub fn partition<F: NorFlash>(
    flash: &SharedFlash<F>,
    base: u32,
    addresses: Range<u32>,
) -> Partition<'_, F> {
    Partition::new(flash, addresses.start - base, addresses.end - addresses.start)
}
