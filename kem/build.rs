//! Names the back end that the target can use, so that the conditions stand in one place.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(avx2, neon, cortex_m4, fyber_valgrind)");
    println!("cargo::rustc-check-cfg=cfg(fyber_backend, values(\"portable\"))");

    let cfg = |name: &str| env::var(format!("CARGO_CFG_{name}")).unwrap_or_default();
    let has = |feature: &str| cfg("TARGET_FEATURE").split(',').any(|name| name == feature);
    if cfg("FYBER_BACKEND") == "portable" {
        return;
    }
    // Kernels and soft-float targets have the architecture, but may not touch vector registers.
    match cfg("TARGET_ARCH").as_str() {
        "x86_64" if has("sse2") => println!("cargo::rustc-cfg=avx2"),
        "aarch64" if has("neon") && cfg("TARGET_ENDIAN") == "little" => {
            println!("cargo::rustc-cfg=neon");
        }
        // Stable Rust does not report the DSP extension, which is what the E in ARMv7E-M means.
        "arm" if env::var("TARGET").is_ok_and(|target| target.starts_with("thumbv7em-")) => {
            println!("cargo::rustc-cfg=cortex_m4");
        }
        _ => {}
    }
}
