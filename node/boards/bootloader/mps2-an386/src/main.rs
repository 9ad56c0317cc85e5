//! The bootloader of QEMU's mps2-an386.
//!
//! The board runs from RAM, which QEMU fills again at each reset. So the slots are in a file of the
//! host's, and the active one is copied to its address last of all.

#![no_std]
#![no_main]

use core::slice;

use bootloader::{Layout, SharedFlash, partition};
use embedded_storage::nor_flash::{NorFlash, ReadNorFlash};
use mps2::{HostSlots, watchdog};

const WATCHDOG_SECONDS: u32 = 20;

bootloader::reset_on_crash!();

struct Watchdog;

impl bootloader::Watchdog for Watchdog {
    fn start(&self) {
        watchdog::start(WATCHDOG_SECONDS);
    }

    fn feed(&self) {
        watchdog::feed();
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let Layout { active, dfu, state } = Layout::linked();
    // SAFETY: the board has RAM there, which nothing else in this program uses.
    let mapped = unsafe { slice::from_raw_parts_mut(active.start as *mut u8, active.len()) };
    let flash = SharedFlash::new(HostSlots::open(dfu.end).into());
    let [mut active, dfu, mut state] = [active, dfu, state].map(|at| partition(&flash, 0, at));

    // `run` leaves this file if it has a new image. Then this stands in for a probe.
    if semihosting::fs::remove_file(c"new-image").is_ok() {
        let written = active.write(0, mapped).and(state.erase(0, state.size()));
        assert!(written.is_ok(), "cannot write slots.bin");
    }

    let prepared = bootloader::prepare(&mut active, dfu, state, &Watchdog);
    assert!(active.read(0, mapped).is_ok(), "cannot read slots.bin");
    // SAFETY: the slot is now at its address, and no interrupt has been enabled.
    unsafe { bootloader::start(prepared) }
}
