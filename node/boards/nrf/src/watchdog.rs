//! The watchdog. Nothing can change its period once it runs, and it outlives a reset by software.

use embassy_nrf::peripherals::WDT;
use embassy_nrf::{Peri, wdt};
use embassy_time::Duration;

const TICKS_PER_SECOND: u32 = 32_768;

/// The running watchdog.
pub struct Watchdog {
    handle: wdt::WatchdogHandle,
    timeout: Duration,
}

impl Watchdog {
    /// Starts it. One that the bootloader or other firmware has started keeps its own timeout.
    pub fn start(peripheral: Peri<'static, WDT>, timeout: Duration) -> Self {
        let config = wdt::Config::try_new(&peripheral).unwrap_or_else(|| {
            let mut config = wdt::Config::default();
            config.timeout_ticks = TICKS_PER_SECOND * timeout.as_secs() as u32;
            config.action_during_debug_halt = wdt::HaltConfig::Pause;
            config
        });
        let timeout = Duration::from_secs((config.timeout_ticks / TICKS_PER_SECOND).max(1).into());
        let Ok((_, [handle])) = wdt::Watchdog::try_new(peripheral, config) else {
            defmt::panic!("the watchdog is running with other handles; waiting for it to reset");
        };
        Self { handle, timeout }
    }

    /// The timeout that it really has.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Puts off its reset.
    pub fn feed(&mut self) {
        self.handle.pet();
    }
}
