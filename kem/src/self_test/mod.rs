//! Checks of every back end that this processor can run, against references that share no code
//! with them. They need no operating system, so firmware can run them too. Each panics on failure.
//!
//! This is for testing the crate, and is not part of its stable API.

mod arithmetic;
mod coding;
#[cfg(test)]
mod intermediates;
pub mod mldsa;
pub mod mlkem;
mod reference;
pub(crate) mod streams;
pub mod wiping;

use turboshake::TurboShake128;
use turboshake::digest::{ExtendableOutput, Update};

use crate::backend::Backend;
use crate::pke::Scheme;
use crate::vectors::TestVector;
use crate::{Fyber576, Fyber648, Fyber768, Fyber864, Fyber1152, Params};

/// Evaluates `$body` with `$backend` bound to each back end.
macro_rules! on_each_backend {
    (|$backend:ident| $body:expr) => {{
        use $crate::backend::{self, Backend as _};
        let $backend = backend::Portable;
        $body;
        if backend::Baseline::NAME != backend::Portable::NAME {
            let $backend = backend::Baseline;
            $body;
        }
        #[cfg(avx2)]
        if let Some($backend) = backend::Avx2::detect() {
            $body;
        }
    }};
}

/// Defines a test of each check, and `kernels` to run them all.
macro_rules! checks {
    ($($module:ident::$check:ident $(in $each:ident ring)?,)*) => {
        /// Tests each kernel, up to the extremes of its stated input bounds.
        pub fn kernels() {
            $(checks!(@run $module::$check $($each)?);)*
        }

        $(
            #[test]
            fn $check() {
                checks!(@run $module::$check $($each)?);
            }
        )*
    };
    (@run $module:ident::$check:ident) => {
        on_each_backend!(|backend| $module::$check(backend))
    };
    (@run $module:ident::$check:ident each) => {
        on_each_backend!(|backend| {
            $module::$check::<[i16; 192], _>(backend);
            $module::$check::<[i16; 216], _>(backend);
            $module::$check::<[i16; 288], _>(backend);
        })
    };
}

checks! {
    arithmetic::ntt_gives_the_residues in each ring,
    arithmetic::products_hold_at_the_extremes in each ring,
    arithmetic::products_match_schoolbook_and_embedding in each ring,
    coding::noise_follows_its_definition_and_law in each ring,
    coding::compression_rounds_every_input in each ring,
    coding::decompression_rounds_every_input in each ring,
    coding::key_code_matches_plain_division,
    coding::key_code_levels_hold_at_the_extremes,
    streams::sponge_matches_the_reference_crates,
    streams::byte_stream_matches_the_reference_crate,
    streams::matrix_and_noise_match_turboshake,
    streams::sampler_rejects_exactly_below_the_threshold,
    wiping::a_dropped_secret_is_wiped_and_nothing_else,
}

/// The numbers of vectors after which the accumulated hash is known.
const CHECKPOINTS: [u64; 3] = [10, 100, 2000];

/// The accumulated hashes of `docs/fyber.md`, for each set and checkpoint.
const ACCUMULATED: [[u128; 3]; 5] = [
    [
        0x7c449fd6c5fb3a9d00fbbb0401364178,
        0xe9646f2150aa21eeb7215ccdc3cf1d9e,
        0xd29ebf3f7318e0acf41e6d0651ce497b,
    ],
    [
        0x059ff0d3318a0dfa624dc31fcde5f41e,
        0x0afa08aa3a45009e220c87b901fe6464,
        0xa327029a4cc8cade723371bb8df0093b,
    ],
    [
        0xbc2045c6217aaaa3e715942e81d43a55,
        0x97bba3519b79d06e097c5b0107ca0acc,
        0x08858f44230a6fb1ece8dd9f35047fce,
    ],
    [
        0x997b7ffa381734d6bc6f081b1b37c8ac,
        0x5ca44b6dcf89f71d20fa96d24408f852,
        0xd5f6eee6de2fe949104963175b09f835,
    ],
    [
        0x89445cd2c0bb71da220bbd2838ee0be9,
        0x696f4012e28ae4229621fffb5e2de6f9,
        0x7b59c38b35c6ec4976774daa05a53596,
    ],
];

/// Checks the accumulated hash of the first `count` test vectors of each set: 10, 100 or 2000.
pub fn accumulated(count: u64) {
    assert!(CHECKPOINTS.contains(&count), "no hash is known for {count} vectors");
    on_each_backend!(|backend| {
        accumulate::<Fyber576, _>(backend, count, &ACCUMULATED[0]);
        accumulate::<Fyber648, _>(backend, count, &ACCUMULATED[1]);
        accumulate::<Fyber768, _>(backend, count, &ACCUMULATED[2]);
        accumulate::<Fyber864, _>(backend, count, &ACCUMULATED[3]);
        accumulate::<Fyber1152, _>(backend, count, &ACCUMULATED[4]);
    });
}

fn accumulate<P: Params, B: Backend>(backend: B, count: u64, expected: &[u128; 3]) {
    let scheme = Scheme::<P, B>::new(backend);
    let mut hash = TurboShake128::default();
    for index in 0..count {
        let vector = TestVector::new(scheme, index).unwrap();
        vector.fields().for_each(|(_, bytes)| hash.update(bytes));
        if index < CHECKPOINTS[0] {
            let secret = scheme.decapsulate(vector.seed(), vector.ciphertext()).unwrap();
            assert_eq!(secret.as_bytes(), vector.shared_secret());
        }
        if let Some(checkpoint) = CHECKPOINTS.iter().position(|&count| count == index + 1) {
            let mut digest = [0; 16];
            hash.clone().finalize_xof_into(&mut digest);
            let context = (P::NAME, B::NAME, index + 1);
            assert_eq!(u128::from_be_bytes(digest), expected[checkpoint], "{context:?}");
        }
    }
}

/// The back end that the crate's functions use here, such as `"avx2"`.
pub fn backend_name() -> &'static str {
    fn name<B: Backend>(_: B) -> &'static str {
        B::NAME
    }
    crate::backend::with_scheme!(Fyber576, |scheme| name(scheme.backend))
}

#[cfg(test)]
mod tests;
