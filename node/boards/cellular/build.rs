//! Links with the memory map of `nrf`.

fn main() {
    linker::firmware(include_str!("../nrf/memory.x"));
    println!("cargo::rustc-link-arg=-Tdefmt.x");
}
