//! Links with this folder's memory map.

fn main() {
    linker::firmware(include_str!("memory.x"));
    println!("cargo::rustc-link-arg=-Tdefmt.x");
}
