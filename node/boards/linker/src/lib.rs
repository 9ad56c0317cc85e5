//! For build scripts: links a program into its place in a chip's memory map.
//!
//! A chip's `memory.x` names its regions once, so that the bootloader and the firmware cannot
//! disagree. This adds what all chips share, and says where the program's `FLASH` and `RAM` are.

use std::path::PathBuf;
use std::{env, fs};

/// Links the bootloader at the start of flash.
pub fn bootloader(memory_map: &str) {
    link(memory_map, include_str!("../bootloader.x"));
}

/// Links firmware behind the bootloader if it has the feature `updates`, and otherwise in its stead.
pub fn firmware(memory_map: &str) {
    let has_updates = env::var_os("CARGO_FEATURE_UPDATES").is_some();
    let origin = if has_updates { "ACTIVE" } else { "BOOTLOADER" };
    let flash = format!("FLASH : ORIGIN = ORIGIN({origin}), LENGTH = LENGTH(ACTIVE)");
    link(memory_map, &format!("MEMORY {{ {flash} }}\n{}", include_str!("../firmware.x")));
}

fn link(memory_map: &str, placement: &str) {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("this runs in a build script"));
    let script = [memory_map, include_str!("../common.x"), placement].join("\n");
    fs::write(out.join("memory.x"), script).expect("OUT_DIR is writable");
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rustc-link-arg=--nmagic");
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rerun-if-changed=build.rs");
}
