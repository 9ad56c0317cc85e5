//! aws-lc-rs. Its key objects hold packed bytes, so it is spared exporting and importing them.
//! It draws its own randomness.

use aws_lc_rs::kem::{self, Algorithm, Ciphertext, DecapsulationKey, EncapsulationKey};

use super::packed;
use crate::{Random, Secrets, Subject, Visitor};

struct State {
    algorithm: &'static Algorithm,
    private: DecapsulationKey,
    public: Option<EncapsulationKey>,
    ciphertext: Ciphertext<'static>,
    secrets: Secrets,
}

impl Subject for State {
    fn keygen(&mut self, _: Random) {
        self.private = DecapsulationKey::generate(self.algorithm).expect("key generation");
        self.public = None;
    }

    fn encaps(&mut self, _: Random) {
        let public = || self.private.encapsulation_key().expect("a generated key");
        let (ciphertext, secret) =
            self.public.get_or_insert_with(public).encapsulate().expect("encapsulation");
        self.ciphertext = ciphertext;
        self.secrets.sent.copy_from_slice(secret.as_ref());
    }

    fn decaps(&mut self) {
        let secret = self.private.decapsulate(self.ciphertext.as_ref().into());
        self.secrets.received.copy_from_slice(secret.expect("decapsulation").as_ref());
    }

    fn agrees(&self) -> bool {
        self.secrets.agree()
    }
}

pub(super) fn visit_all(visitor: &mut impl Visitor) {
    for (set, algorithm) in [
        ("mlkem512", &kem::ML_KEM_512),
        ("mlkem768", &kem::ML_KEM_768),
        ("mlkem1024", &kem::ML_KEM_1024),
    ] {
        let state = State {
            algorithm,
            private: DecapsulationKey::generate(algorithm).expect("key generation"),
            public: None,
            ciphertext: Ciphertext::from(&[][..]),
            secrets: Secrets::default(),
        };
        visitor.visit(packed("aws-lc-rs", set), state);
    }
}
