//! Links with the firmware's memory map.

fn main() {
    linker::bootloader(include_str!("../../nrf/memory.x"));
}
