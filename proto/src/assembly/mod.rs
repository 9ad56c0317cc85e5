//! A server's X25519 and ChaCha20-Poly1305, which are several times as fast there as the node's.
//!
//! They need the feature `assembly` and a processor that has the instructions. Otherwise the
//! portable code runs, and gives the same bytes.

#[cfg(all(feature = "assembly", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) mod kernels;

/// Returns the result of this kernel from the enclosing function, where it can run.
macro_rules! prefer_assembly {
    ($kernel:ident($($argument:expr),*)) => {
        #[cfg(all(feature = "assembly", any(target_arch = "x86_64", target_arch = "aarch64")))]
        if $crate::assembly::kernels::can_run() {
            return $crate::assembly::kernels::$kernel($($argument),*);
        }
    };
}
pub(crate) use prefer_assembly;
