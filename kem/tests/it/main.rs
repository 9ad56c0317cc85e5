//! The KEM through its public API.
use fyber_kem::*;

fn round_trip<P: Params>(public_key: usize, ciphertext: usize) {
    assert_eq!((P::PUBLIC_KEY_SIZE, P::CIPHERTEXT_SIZE), (public_key, ciphertext));
    for index in 0..50 {
        let v = vectors::generate(P::NAME, index).unwrap();
        let key = ExpandedKey::<P>::from_seed(v.seed());
        assert_eq!(
            raw::decapsulate::<P>(v.seed(), v.ciphertext()).unwrap().as_bytes(),
            v.shared_secret()
        );
        assert_eq!(key.decapsulate_bytes(v.ciphertext()).unwrap().as_bytes(), v.shared_secret());
        assert_ne!(v.shared_secret(), v.rejected_secret());
    }
}

#[test]
fn every_set_round_trips() {
    round_trip::<Fyber576>(871, 816);
    round_trip::<Fyber648>(980, 918);
    round_trip::<Fyber768>(1153, 1176);
    round_trip::<Fyber864>(1297, 1350);
    round_trip::<Fyber1152>(1729, 1800);
}
