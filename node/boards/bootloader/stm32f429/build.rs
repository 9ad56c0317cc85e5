//! Links with the firmware's memory map.

fn main() {
    linker::bootloader(include_str!("../../stm32f429/memory.x"));
}
