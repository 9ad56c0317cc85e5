//! pqcrypto-mlkem: PQClean's AVX2 code. It draws its own randomness.

use super::packed;
use crate::{Random, Subject, Visitor};

macro_rules! visit_set {
    ($visitor:ident, $set:ident) => {{
        use pqcrypto_mlkem::$set as api;

        struct State {
            keys: (api::PublicKey, api::SecretKey),
            sent: (api::SharedSecret, api::Ciphertext),
            received: Option<api::SharedSecret>,
        }

        impl Subject for State {
            fn keygen(&mut self, _: Random) {
                self.keys = api::keypair();
            }

            fn encaps(&mut self, _: Random) {
                self.sent = api::encapsulate(&self.keys.0);
            }

            fn decaps(&mut self) {
                self.received = Some(api::decapsulate(&self.sent.1, &self.keys.1));
            }

            fn agrees(&self) -> bool {
                self.received == Some(self.sent.0)
            }
        }

        let keys = api::keypair();
        let state = State { sent: api::encapsulate(&keys.0), keys, received: None };
        $visitor.visit(packed("pqcrypto-mlkem", stringify!($set)), state);
    }};
}

pub(super) fn visit_all(visitor: &mut impl Visitor) {
    visit_set!(visitor, mlkem512);
    visit_set!(visitor, mlkem768);
    visit_set!(visitor, mlkem1024);
}
