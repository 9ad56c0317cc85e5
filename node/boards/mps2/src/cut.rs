//! A power cut that a test has planned, by the host's file `cut`.
//!
//! That holds `erase` or `write`, a space, and an address in eight hexadecimal digits.

use core::ops::Range;

use semihosting::fs::{self, File};
use semihosting::io::Read;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Erase,
    Write,
}

#[derive(Clone, Copy)]
pub struct Cut {
    change: Change,
    address: u32,
}

impl Cut {
    pub fn planned() -> Option<Self> {
        let mut text = [0; 14];
        File::open(c"cut").ok()?.read_exact(&mut text).ok()?;
        let (name, digits) = text.split_at(6);
        let change = if name == b"erase " { Change::Erase } else { Change::Write };
        let address = u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        Some(Self { change, address })
    }

    /// The first address that this change to `addresses` does not reach, if the power fails in it.
    pub fn within(self, change: Change, addresses: Range<u32>) -> Option<u32> {
        (change == self.change && addresses.contains(&self.address)).then_some(self.address)
    }

    /// Ends the emulator.
    pub fn happen() -> ! {
        let _ = fs::remove_file(c"cut");
        semihosting::process::exit(0)
    }
}
