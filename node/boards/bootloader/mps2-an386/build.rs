//! Links with the firmware's memory map.

fn main() {
    linker::bootloader(include_str!("../../mps2-an386/memory.x"));
}
