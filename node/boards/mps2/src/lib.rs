//! What QEMU's mps2-an386 shares with its bootloader: the registers, the watchdog, and a STAND-IN
//! for flash, which needs the emulator's host.

#![no_std]

mod cut;
mod flash;
pub mod register;
pub mod watchdog;

pub use flash::{HostFlash, HostSlots};

/// The clock of the core and of the timers.
pub const CLOCK_HZ: u32 = 25_000_000;
