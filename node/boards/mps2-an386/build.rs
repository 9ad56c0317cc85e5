//! Links with this folder's memory map.

fn main() {
    linker::firmware(include_str!("memory.x"));
}
