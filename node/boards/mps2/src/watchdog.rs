//! The watchdog. It raises an NMI when it runs out, and resets when it runs out a second time.

use crate::register::{WATCHDOG_CLEAR, WATCHDOG_CONTROL, WATCHDOG_LOAD};

/// Starts it, or changes its period.
pub fn start(seconds: u32) {
    WATCHDOG_LOAD.write(crate::CLOCK_HZ * seconds);
    WATCHDOG_CONTROL.write(0b11);
}

/// Starts its period again.
pub fn feed() {
    WATCHDOG_CLEAR.write(1);
}
