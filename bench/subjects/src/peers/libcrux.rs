//! libcrux-ml-kem. Its check of the public key is a separate call, which is left out.

use super::packed;
use crate::{KeyForm, Label, Platform, Random, Secrets, Subject, Visitor, draw};

#[derive(Default)]
struct State<Keys, Ciphertext> {
    keys: Keys,
    ciphertext: Ciphertext,
    secrets: Secrets,
}

macro_rules! visit_set {
    ($visitor:ident, $backend:ident, $set:ident, $Keys:ident, $Unpacked:ident, $Ciphertext:ident) => {{
        use libcrux_ml_kem::$set::$backend::{self as api, unpacked};
        use libcrux_ml_kem::$set::{$Ciphertext, $Keys};

        struct Packed(State<$Keys, $Ciphertext>);

        impl Subject for Packed {
            fn keygen(&mut self, random: Random) {
                self.0.keys = api::generate_key_pair(draw(random));
            }

            fn encaps(&mut self, random: Random) {
                let State { keys, ciphertext, secrets } = &mut self.0;
                (*ciphertext, secrets.sent) = api::encapsulate(keys.public_key(), draw(random));
            }

            fn decaps(&mut self) {
                let State { keys, ciphertext, secrets } = &mut self.0;
                secrets.received = api::decapsulate(keys.private_key(), ciphertext);
            }

            fn agrees(&self) -> bool {
                self.0.secrets.agree()
            }
        }

        struct Cached(State<unpacked::$Unpacked, $Ciphertext>);

        impl Subject for Cached {
            fn keygen(&mut self, random: Random) {
                unpacked::generate_key_pair_mut(draw(random), &mut self.0.keys);
            }

            fn encaps(&mut self, random: Random) {
                let State { keys, ciphertext, secrets } = &mut self.0;
                (*ciphertext, secrets.sent) = unpacked::encapsulate(&keys.public_key, draw(random));
            }

            fn decaps(&mut self) {
                let State { keys, ciphertext, secrets } = &mut self.0;
                secrets.received = unpacked::decapsulate(keys, ciphertext);
            }

            fn agrees(&self) -> bool {
                self.0.secrets.agree()
            }
        }

        let label = packed("libcrux", stringify!($set));
        let keys = $Keys::from(Default::default(), Default::default());
        let (ciphertext, secrets) = Default::default();
        $visitor.visit(label, Packed(State { keys, ciphertext, secrets }));
        $visitor.visit(Label { form: KeyForm::Cached, ..label }, Cached(State::default()));
    }};
}

macro_rules! visit_sets {
    ($v:ident, $backend:ident) => {{
        visit_set!(
            $v,
            $backend,
            mlkem512,
            MlKem512KeyPair,
            MlKem512KeyPairUnpacked,
            MlKem512Ciphertext
        );
        visit_set!(
            $v,
            $backend,
            mlkem768,
            MlKem768KeyPair,
            MlKem768KeyPairUnpacked,
            MlKem768Ciphertext
        );
        visit_set!(
            $v,
            $backend,
            mlkem1024,
            MlKem1024KeyPair,
            MlKem1024KeyPairUnpacked,
            MlKem1024Ciphertext
        );
    }};
}

pub(super) fn visit_all(platform: Platform, visitor: &mut impl Visitor) {
    match platform {
        #[cfg(target_arch = "x86_64")]
        Platform::Avx2 => visit_sets!(visitor, avx2),
        #[cfg(target_arch = "aarch64")]
        Platform::Neon => visit_sets!(visitor, neon),
        _ => visit_sets!(visitor, portable),
    }
}
