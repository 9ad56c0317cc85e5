//! The bootloader of the boards with an nRF52840.
//!
//! It does not call `embassy_nrf::init`, which would decide about the debug port for the firmware.

#![no_std]
#![no_main]

use bootloader::{Layout, SharedFlash, partition};
use embassy_nrf::nvmc::Nvmc;
use embassy_nrf::pac::{self, wdt::vals::Rr};
use embassy_nrf::{peripherals, wdt};

/// Firmware cannot change this once the watchdog runs, so it is a period that a battery can afford.
const WATCHDOG_SECONDS: u32 = 60;

bootloader::reset_on_crash!();

struct Watchdog;

impl bootloader::Watchdog for Watchdog {
    fn start(&self) {
        let mut config = wdt::Config::default();
        config.timeout_ticks = 32_768 * WATCHDOG_SECONDS;
        config.action_during_debug_halt = wdt::HaltConfig::Pause;
        // SAFETY: nothing else in this program takes it.
        let peripheral = unsafe { peripherals::WDT::steal() };
        // This fails if it has outlived a reset by software, with the firmware's settings.
        let _ = wdt::Watchdog::try_new::<_, 1>(peripheral, config);
    }

    fn feed(&self) {
        // The firmware may have asked for any of the eight handles.
        for handle in 0..8 {
            pac::WDT.rr(handle).write(|w| w.set_rr(Rr::Reload));
        }
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: nothing else in this program takes it.
    let flash = SharedFlash::new(Nvmc::new(unsafe { peripherals::NVMC::steal() }).into());
    let Layout { active, dfu, state } = Layout::linked();
    let [active, dfu, state] = [active, dfu, state].map(|region| partition(&flash, 0, region));
    let prepared = bootloader::prepare(active, dfu, state, &Watchdog);
    // SAFETY: the slot is in the chip's flash, and no interrupt has been enabled.
    unsafe { bootloader::start(prepared) }
}
