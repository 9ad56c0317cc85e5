//! Fyber, a post-quantum KEM over the rings Z_q\[x\]/(x^n - x^(n/2) + 1).
//!
//! Fyber is a research scheme: it is not standardised, and we know of no independent
//! cryptanalysis. Keys and ciphertexts follow `docs/fyber.md` and interoperate with nothing else.
//!
//! ```
//! use fyber_kem::{Fyber576, Params, raw};
//!
//! // Both must come from a cryptographic random generator.
//! let seed = [1; 32];
//! let message = [2; Fyber576::MESSAGE_SIZE];
//!
//! let mut public_key = [0; Fyber576::PUBLIC_KEY_SIZE];
//! raw::public_key::<Fyber576>(&seed, &mut public_key)?;
//!
//! let mut ciphertext = [0; Fyber576::CIPHERTEXT_SIZE];
//! let sent = raw::encapsulate::<Fyber576>(&public_key, &message, &mut ciphertext)?;
//! let received = raw::decapsulate::<Fyber576>(&seed, &ciphertext)?;
//! assert_eq!(sent, received);
//! # Ok::<(), fyber_kem::Error>(())
//! ```
//!
//! [`raw`] works from bytes in a few kilobytes of stack. [`ExpandedKey`] and [`PublicKey`] cache
//! what a key expands to, and are faster from the second use on.
//!
//! With the default feature `traits`, those two implement the RustCrypto `kem` traits. The traits'
//! arrays do not come in Fyber's sizes, so through them public keys and ciphertexts are padded with
//! zeros to a multiple of 16 bytes.
//!
//! AVX2 is used where it is detected, and NEON where the target has it. A Cortex-M33 gets the
//! Cortex-M4's kernels with `-C target-cpu=cortex-m33`. Building with
//! `RUSTFLAGS='--cfg fyber_backend="portable"'` leaves only the portable code.

#![no_std]

#[cfg(feature = "insecure-analysis")]
#[doc(hidden)]
pub mod analysis;
mod array;
mod backend;
mod error;
mod fo;
mod hash;
mod key_code;
mod keys;
#[doc(hidden)]
pub mod mldsa;
#[doc(hidden)]
pub mod mlkem;
mod pair;
mod params;
mod pke;
pub mod raw;
mod ring;
mod sample;
mod secret;
#[cfg(any(test, feature = "self-test"))]
#[doc(hidden)]
pub mod self_test;
mod sponge;
#[cfg(feature = "traits")]
mod traits;
#[cfg(any(cortex_m4, test, feature = "self-test"))]
#[doc(hidden)]
pub mod turboshake;
pub mod vectors;
#[cfg(cortex_m4)]
#[doc(hidden)]
pub mod x25519;

pub use error::Error;
pub use keys::{ExpandedKey, PublicKey};
pub use params::{Fyber576, Fyber648, Fyber768, Fyber864, Fyber1152, Params, SETS, SetInfo};
pub use secret::SharedSecret;

/// The contents of the first block where this build has the Cortex-M kernels, and otherwise of the
/// second. Not a stable API.
#[cfg(cortex_m4)]
#[doc(hidden)]
#[macro_export]
macro_rules! if_cortex_m {
    ({ $($with:tt)* } else { $($without:tt)* }) => { $($with)* };
}

#[cfg(not(cortex_m4))]
#[doc(hidden)]
#[macro_export]
macro_rules! if_cortex_m {
    ({ $($with:tt)* } else { $($without:tt)* }) => { $($without)* };
}
