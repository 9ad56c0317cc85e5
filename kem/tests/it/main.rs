//! The KEM through its public API.

/// Makes a test of each generic function for each set.
macro_rules! for_each_set {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            for_each_set!(@sets $check:
                fyber576 Fyber576, fyber648 Fyber648, fyber768 Fyber768, fyber864 Fyber864,
                fyber1152 Fyber1152);
        }
    )*};
    (@sets $check:ident: $($name:ident $set:ident),*) => {$(
        #[test]
        fn $name() {
            super::$check::<fyber_kem::$set>();
        }
    )*};
}

mod api;
mod bad_input;
#[cfg(feature = "traits")]
mod traits;

fn vector<P: fyber_kem::Params>(index: u64) -> fyber_kem::vectors::TestVector {
    fyber_kem::vectors::generate(P::NAME, index).unwrap()
}

/// The public key of `seed`, and its packed private key.
fn packed<P: fyber_kem::Params>(seed: &[u8; 32]) -> (Vec<u8>, Vec<u8>) {
    let mut keys = (vec![0; P::PUBLIC_KEY_SIZE], vec![0; P::PACKED_KEY_SIZE]);
    fyber_kem::raw::packed_key::<P>(seed, &mut keys.0, &mut keys.1).unwrap();
    keys
}
