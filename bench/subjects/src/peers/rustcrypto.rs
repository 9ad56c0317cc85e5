//! ml-kem. It decapsulates from decoded vectors, because loading a packed key would hash it again.

use ml_kem::{Decapsulate, DecapsulationKey, EncapsulationKey, KeyExport};

use super::packed;
use crate::{Random, Secrets, Subject, Visitor, draw};

macro_rules! visit_set {
    ($visitor:ident, $set:literal, $Set:ty) => {{
        struct State {
            private: DecapsulationKey<$Set>,
            public: ml_kem::Key<EncapsulationKey<$Set>>,
            ciphertext: ml_kem::Ciphertext<$Set>,
            secrets: Secrets,
        }

        impl Subject for State {
            fn keygen(&mut self, random: Random) {
                self.private = DecapsulationKey::from_seed(draw::<64>(random).into());
                self.public = self.private.encapsulation_key().to_bytes();
            }

            fn encaps(&mut self, random: Random) {
                let key = EncapsulationKey::<$Set>::new(&self.public).expect("a generated key");
                let (ciphertext, secret) =
                    key.encapsulate_deterministic(&draw::<32>(random).into());
                (self.ciphertext, self.secrets.sent) = (ciphertext, secret.into());
            }

            fn decaps(&mut self) {
                self.secrets.received = self.private.decapsulate(&self.ciphertext).into();
            }

            fn agrees(&self) -> bool {
                self.secrets.agree()
            }
        }

        let private = DecapsulationKey::from_seed(Default::default());
        let (public, ciphertext, secrets) = Default::default();
        $visitor.visit(packed("ml-kem", $set), State { private, public, ciphertext, secrets });
    }};
}

pub(super) fn visit_all(visitor: &mut impl Visitor) {
    visit_set!(visitor, "mlkem512", ml_kem::MlKem512);
    visit_set!(visitor, "mlkem768", ml_kem::MlKem768);
    visit_set!(visitor, "mlkem1024", ml_kem::MlKem1024);
}
