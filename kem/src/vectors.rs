//! Deterministic test vectors, as `docs/fyber.md` specifies them.
//!
//! ```
//! let vector = fyber_kem::vectors::generate("fyber576", 0).unwrap();
//! assert_eq!(vector.ciphertext().len(), 816);
//! ```

use crate::backend::{Backend, with_scheme};
use crate::hash::{Label, Purpose, hash};
use crate::params::{Params, SETS, SetInfo, Visitor, visit};
use crate::pke::Scheme;
use crate::sponge::TURBOSHAKE256;

const LARGEST: &SetInfo = &SETS[SETS.len() - 1];

/// One key, one encapsulation to it and one rejection. Anybody can compute these: none is secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestVector {
    seed: [u8; 32],
    public_key: Bytes<{ LARGEST.public_key }>,
    message: Bytes<{ LARGEST.n / 8 }>,
    ciphertext: Bytes<{ LARGEST.ciphertext }>,
    shared_secret: [u8; 32],
    bad_ciphertext: Bytes<{ LARGEST.ciphertext }>,
    rejected_secret: [u8; 32],
}

/// Vector number `index` of the set called `set`, or `None` if [`SETS`] has no such name.
pub fn generate(set: &str, index: u64) -> Option<TestVector> {
    visit(set, Index(index))?
}

impl TestVector {
    /// The private key.
    pub fn seed(&self) -> &[u8; 32] {
        &self.seed
    }

    /// The seed's public key.
    pub fn public_key(&self) -> &[u8] {
        self.public_key.get()
    }

    /// The randomness of the encapsulation.
    pub fn message(&self) -> &[u8] {
        self.message.get()
    }

    /// The ciphertext that the message gives.
    pub fn ciphertext(&self) -> &[u8] {
        self.ciphertext.get()
    }

    /// The secret that the ciphertext carries.
    pub fn shared_secret(&self) -> &[u8; 32] {
        &self.shared_secret
    }

    /// The ciphertext with one bit flipped.
    pub fn bad_ciphertext(&self) -> &[u8] {
        self.bad_ciphertext.get()
    }

    /// What the bad ciphertext decapsulates to.
    pub fn rejected_secret(&self) -> &[u8; 32] {
        &self.rejected_secret
    }

    /// Every field under its name, in the specification's order.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        [
            ("seed", &self.seed[..]),
            ("public_key", self.public_key()),
            ("message", self.message()),
            ("ciphertext", self.ciphertext()),
            ("shared_secret", self.shared_secret()),
            ("bad_ciphertext", self.bad_ciphertext()),
            ("rejected_secret", self.rejected_secret()),
        ]
        .into_iter()
    }
}

struct Index(u64);

impl Visitor for Index {
    type Output = Option<TestVector>;

    fn visit<P: Params>(self) -> Option<TestVector> {
        with_scheme!(P, |scheme| TestVector::new(scheme, self.0))
    }
}

impl TestVector {
    pub(crate) fn new<P: Params, B: Backend>(scheme: Scheme<P, B>, index: u64) -> Option<Self> {
        let label = Label::new::<P>(Purpose::TestVector);
        let mut random = [0; TURBOSHAKE256.rate];
        hash(scheme.backend, TURBOSHAKE256, label, None, &index.to_le_bytes(), &mut random);
        let (&seed, rest) = random.split_first_chunk()?;
        let (&position, rest) = rest.split_first_chunk()?;
        let mut message = Bytes::new(P::MESSAGE_SIZE);
        message.get_mut().copy_from_slice(&rest[..P::MESSAGE_SIZE]);

        let mut public_key = Bytes::new(P::PUBLIC_KEY_SIZE);
        scheme.public_key(&seed, public_key.get_mut()).ok()?;
        let mut ciphertext = Bytes::new(P::CIPHERTEXT_SIZE);
        let shared = scheme.encapsulate(public_key.get(), message.get(), ciphertext.get_mut());

        let bit = (usize::from(u16::from_le_bytes(position)) * 8 * P::CIPHERTEXT_SIZE) >> 16;
        let mut bad_ciphertext = ciphertext.clone();
        bad_ciphertext.get_mut()[bit / 8] ^= 1 << (bit % 8);
        let rejected = scheme.decapsulate(&seed, bad_ciphertext.get());

        Some(Self {
            seed,
            public_key,
            message,
            ciphertext,
            shared_secret: *shared.ok()?.as_bytes(),
            bad_ciphertext,
            rejected_secret: *rejected.ok()?.as_bytes(),
        })
    }
}

/// Up to `MAX` bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Bytes<const MAX: usize> {
    buffer: [u8; MAX],
    len: usize,
}

impl<const MAX: usize> Bytes<MAX> {
    fn new(len: usize) -> Self {
        Self { buffer: [0; MAX], len }
    }

    fn get(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    fn get_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.len]
    }
}
