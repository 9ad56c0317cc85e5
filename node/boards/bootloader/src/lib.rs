//! What the bootloaders of all chips share, and what firmware needs to know of them.
//!
//! embassy-boot swaps the slots. This adds the watchdog, and reads back what is written. It checks
//! no signature: the firmware has done that before it asks for a swap.
//!
//! A bootloader leaves alone the flags of the last reset and the section `.retained`. They tell
//! the old firmware why a trial ended.

#![no_std]

mod checked;
mod layout;
#[cfg(target_os = "none")]
mod start;
mod swap;

pub use layout::{Layout, Partition, SharedFlash, partition};
#[cfg(target_os = "none")]
pub use start::start;
pub use swap::prepare;

/// The chip's watchdog.
pub trait Watchdog {
    /// Starts it, unless it has outlived the reset.
    fn start(&self);
    /// Puts off its reset, if it runs.
    fn feed(&self);
}
