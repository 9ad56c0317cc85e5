//! STAND-INS for the random generator, sensor, deep sleep and reset flags that QEMU's board lacks.
//!
//! They reach the host through semihosting, and are private to this binary, so that no real
//! board can select them.

use core::ffi::CStr;

use fyber_node::ResetCause;
use semihosting::fs::{self, File};
use semihosting::io::Read;

/// A sawtooth from 20.1 to 29.1 degrees.
pub fn temperature() -> f32 {
    f32::from(201 + 10 * (embassy_time::Instant::now().as_secs() as u16 % 10)) / 10.0
}

// Files of the host's, which stand in for the flags of a power controller. `run` makes the first.
const POWER_ON: &CStr = c"power-on";
const ASLEEP: &CStr = c"asleep";
const WATCHDOG: &CStr = c"watchdog";

fn reset_with(flag: &CStr) -> ! {
    assert!(File::create(flag).is_ok(), "cannot create a file");
    cortex_m::peripheral::SCB::sys_reset()
}

/// Waits, and then resets. That loses all RAM but the section `.retained`.
#[cfg(feature = "deep-sleep")]
pub async fn sleep_deeply(until: embassy_time::Instant) -> ! {
    embassy_time::Timer::at(until).await;
    reset_with(ASLEEP)
}

/// The watchdog has run out.
#[cortex_m_rt::exception]
unsafe fn NonMaskableInt() -> ! {
    reset_with(WATCHDOG)
}

pub fn take_reset_cause() -> ResetCause {
    let take = |flag| fs::remove_file(flag).is_ok();
    match (take(WATCHDOG), take(ASLEEP), take(POWER_ON)) {
        (true, _, _) => ResetCause::Watchdog,
        (_, true, _) => ResetCause::Wake,
        (_, _, true) => ResetCause::PowerOn,
        _ => ResetCause::Software,
    }
}

/// The host's random generator.
pub struct HostRandom;

impl fyber_node::Entropy for HostRandom {
    fn fill(&mut self, bytes: &mut [u8]) {
        let read = File::open(c"/dev/urandom").and_then(|mut file| file.read_exact(bytes));
        assert!(read.is_ok(), "cannot read /dev/urandom");
    }
}
