//! The bootloader of the STM32F429.
//!
//! It does not call `embassy_stm32::init`, so the firmware finds the clocks as a reset leaves them.
//! The flash accelerator stays off, and so holds nothing stale after a swap.

#![no_std]
#![no_main]

use bootloader::{Layout, SharedFlash, partition};
use embassy_stm32::flash::Flash;
use embassy_stm32::pac::{self, iwdg::vals::Key};
use embassy_stm32::peripherals::{FLASH, IWDG};
use embassy_stm32::wdg::IndependentWatchdog;

/// A sector's erase takes up to 4 s, and the watchdog's clock may be half as fast again as it should.
const WATCHDOG_MICROS: u32 = 20_000_000;

bootloader::reset_on_crash!();

struct Watchdog;

impl bootloader::Watchdog for Watchdog {
    fn start(&self) {
        // SAFETY: nothing else in this program takes it.
        IndependentWatchdog::new(unsafe { IWDG::steal() }, WATCHDOG_MICROS).unleash();
    }

    fn feed(&self) {
        pac::IWDG.kr().write(|w| w.set_key(Key::RESET));
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: nothing else in this program takes it.
    let flash = Flash::new_blocking(unsafe { FLASH::steal() }).into_blocking_regions();
    let (small_base, large_base) = (flash.bank1_region1.0.base(), flash.bank1_region3.0.base());
    let small = SharedFlash::new(flash.bank1_region1.into());
    let large = SharedFlash::new(flash.bank1_region3.into());

    let Layout { active, dfu, state } = Layout::linked();
    let [active, dfu] = [active, dfu].map(|slot| partition(&large, large_base, slot));
    let prepared =
        bootloader::prepare(active, dfu, partition(&small, small_base, state), &Watchdog);
    // SAFETY: the slot is in the chip's flash, and no interrupt has been enabled.
    unsafe { bootloader::start(prepared) }
}
