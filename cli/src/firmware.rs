//! Credentials and images as a flash programmer takes them.

use std::fmt::Write;

use anyhow::{Result, ensure};
use zeroize::Zeroizing;

const RECORD_BYTES: usize = 16;
const DATA: u8 = 0;
const END_OF_FILE: u8 = 1;
const UPPER_ADDRESS: u8 = 4;

/// A board whose memory map is under `node/boards`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Board {
    /// nRF52840 DK
    #[value(alias = "cellular")]
    Nrf52840,
    /// Nucleo STM32F429ZI
    Stm32f429,
    /// QEMU's Cortex-M4
    Mps2An386,
}

impl Board {
    /// The address of the credential's flash region, and its size.
    pub fn region(self) -> (u32, usize) {
        match self {
            Self::Nrf52840 | Self::Mps2An386 => (0x000f_c000, 16 << 10),
            Self::Stm32f429 => (0x0811_0000, 64 << 10),
        }
    }
}

/// Intel HEX that puts `bytes` at `address`. It is as secret as they are, and erased on drop.
pub fn intel_hex(address: u32, bytes: &[u8]) -> Result<Zeroizing<String>> {
    let fits = u64::from(address) + bytes.len() as u64 <= 1 << 32;
    ensure!(fits, "{} bytes at {address:#x} would pass the end of memory", bytes.len());
    // Sized once: growing would leave copies behind.
    let mut text = Zeroizing::new(String::with_capacity(3 * bytes.len() + 128));
    let (mut at, mut rest) = (address, bytes);
    while !rest.is_empty() {
        if at == address || at as u16 == 0 {
            record(&mut text, 0, UPPER_ADDRESS, &at.to_be_bytes()[..2]);
        }
        // Aligned records never cross into the next 64 KiB.
        let length = rest.len().min(RECORD_BYTES - at as usize % RECORD_BYTES);
        record(&mut text, at as u16, DATA, &rest[..length]);
        (at, rest) = (at.wrapping_add(length as u32), &rest[length..]);
    }
    record(&mut text, 0, END_OF_FILE, &[]);
    Ok(text)
}

fn record(text: &mut String, offset: u16, kind: u8, data: &[u8]) {
    let [high, low] = offset.to_be_bytes();
    let mut checksum = 0u8;
    text.push(':');
    for &byte in [data.len() as u8, high, low, kind].iter().chain(data) {
        checksum = checksum.wrapping_sub(byte);
        text.extend([byte >> 4, byte & 15].map(hex_digit));
    }
    let _ = writeln!(text, "{}{}", hex_digit(checksum >> 4), hex_digit(checksum & 15));
}

/// Without a branch or a table, since the seed passes through here.
fn hex_digit(nibble: u8) -> char {
    let past_nine = (9u8.wrapping_sub(nibble) as i8 >> 7) as u8;
    char::from((b'0' + nibble + (past_nine & 7)) & 0x7f)
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use ihex::Record;

    use super::*;

    #[test]
    fn each_region_is_that_of_the_boards_memory_map() {
        for board in Board::value_variants() {
            let name = board.to_possible_value().unwrap();
            let boards = concat!(env!("CARGO_MANIFEST_DIR"), "/../node/boards");
            let folder = name.get_name().replace("nrf52840", "nrf");
            let map = std::fs::read_to_string(format!("{boards}/{folder}/memory.x"));
            let (address, size) = board.region();
            let line = format!("CREDENTIAL : ORIGIN = 0x{address:08X}, LENGTH = {}K", size >> 10);
            assert!(map.unwrap().contains(&line), "{board:?} lacks {line}");
        }
    }

    #[test]
    fn another_reader_finds_every_byte_at_its_address() {
        let bytes: Vec<u8> = (0..=255).cycle().take(1001).collect();
        for address in [0, 0x0811_0000, 0xfff3, u32::MAX - 1000] {
            let (mut upper, mut found) = (0, Vec::new());
            for record in ihex::Reader::new(&intel_hex(address, &bytes).unwrap()) {
                match record.unwrap() {
                    Record::ExtendedLinearAddress(high) => upper = u32::from(high) << 16,
                    Record::Data { offset, value } => {
                        assert_eq!(upper + u32::from(offset), address + found.len() as u32);
                        assert!(usize::from(offset) + value.len() <= 1 << 16);
                        found.extend(value);
                    }
                    other => assert_eq!((other, &found), (Record::EndOfFile, &bytes)),
                }
            }
            assert_eq!(found, bytes);
        }
        assert!(intel_hex(u32::MAX - 999, &bytes).is_err());
    }
}
