//! Fyber through its public interface. The build decides the back end.

use core::marker::PhantomData;

use fyber_kem::{ExpandedKey, Fyber576, Fyber648, Fyber768, Fyber864, Fyber1152, Params, raw};

use crate::{KeyForm, Label, Random, Secrets, Subject, Visitor, draw};

/// Room for a key or a ciphertext of any set.
type Buffer = [u8; Fyber1152::PACKED_KEY_SIZE];
const EMPTY: Buffer = [0; _];
const MESSAGE: usize = Fyber1152::MESSAGE_SIZE;

/// The `raw` functions, with a packed private key or with its seed.
struct Raw<P, const PACKED: bool> {
    seed: [u8; 32],
    public: Buffer,
    packed: Buffer,
    ciphertext: Buffer,
    secrets: Secrets,
    set: PhantomData<P>,
}

impl<P, const PACKED: bool> Raw<P, PACKED> {
    fn new() -> Self {
        let (seed, secrets, set) = Default::default();
        Self { seed, public: EMPTY, packed: EMPTY, ciphertext: EMPTY, secrets, set }
    }
}

impl<P: Params, const PACKED: bool> Subject for Raw<P, PACKED> {
    fn keygen(&mut self, random: Random) {
        random(&mut self.seed);
        let public = &mut self.public[..P::PUBLIC_KEY_SIZE];
        let result = if PACKED {
            raw::packed_key::<P>(&self.seed, public, &mut self.packed[..P::PACKED_KEY_SIZE])
        } else {
            raw::public_key::<P>(&self.seed, public)
        };
        result.expect("the right sizes");
    }

    fn encaps(&mut self, random: Random) {
        let secret = raw::encapsulate::<P>(
            &self.public[..P::PUBLIC_KEY_SIZE],
            &draw::<MESSAGE>(random)[..P::MESSAGE_SIZE],
            &mut self.ciphertext[..P::CIPHERTEXT_SIZE],
        );
        self.secrets.sent = *secret.expect("a generated key").as_bytes();
    }

    fn decaps(&mut self) {
        let ciphertext = &self.ciphertext[..P::CIPHERTEXT_SIZE];
        let secret = if PACKED {
            raw::decapsulate_packed::<P>(&self.packed[..P::PACKED_KEY_SIZE], ciphertext)
        } else {
            raw::decapsulate::<P>(&self.seed, ciphertext)
        };
        self.secrets.received = *secret.expect("the right sizes").as_bytes();
    }

    fn agrees(&self) -> bool {
        self.secrets.agree()
    }
}

struct Cached<P: Params> {
    key: ExpandedKey<P>,
    ciphertext: Buffer,
    secrets: Secrets,
}

impl<P: Params> Subject for Cached<P> {
    fn keygen(&mut self, random: Random) {
        self.key = ExpandedKey::from_seed(&draw(random));
    }

    fn encaps(&mut self, random: Random) {
        let secret = self.key.public_key().encapsulate_bytes(
            &draw::<MESSAGE>(random)[..P::MESSAGE_SIZE],
            &mut self.ciphertext[..P::CIPHERTEXT_SIZE],
        );
        self.secrets.sent = *secret.expect("the right sizes").as_bytes();
    }

    fn decaps(&mut self) {
        let secret = self.key.decapsulate_bytes(&self.ciphertext[..P::CIPHERTEXT_SIZE]);
        self.secrets.received = *secret.expect("the right sizes").as_bytes();
    }

    fn agrees(&self) -> bool {
        self.secrets.agree()
    }
}

fn visit_set<P: Params>(visitor: &mut impl Visitor) {
    let label = |form| Label { implementation: "fyber", set: P::NAME, form };
    visitor.visit(label(KeyForm::Packed), Raw::<P, true>::new());
    visitor.visit(label(KeyForm::Seed), Raw::<P, false>::new());
    let key = ExpandedKey::<P>::from_seed(&[0; 32]);
    let cached = Cached { key, ciphertext: EMPTY, secrets: Secrets::default() };
    visitor.visit(label(KeyForm::Cached), cached);
}

pub(crate) fn visit_all(visitor: &mut impl Visitor) {
    visit_set::<Fyber576>(visitor);
    visit_set::<Fyber648>(visitor);
    visit_set::<Fyber768>(visitor);
    visit_set::<Fyber864>(visitor);
    visit_set::<Fyber1152>(visitor);
}
