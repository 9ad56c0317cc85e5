//! The key schedule: a chain that takes in everything sent and every shared secret.

use serde::Serialize;

use super::HandshakeError;
use crate::aead::{self, TAG_SIZE};
use crate::hash::{Hash, KeyHash, Label, derive, ratchet};
use crate::wire::Writer;
use crate::{Secret, Suite, VERSION};

#[derive(Clone, Debug, Default)]
pub(super) struct Transcript {
    chain: Secret,
    /// Seals at most one field, because every field is followed by a step.
    key: Secret,
}

impl Transcript {
    pub(super) fn new(exchange: Label, suite: Suite, context: &[u8]) -> Self {
        let mut transcript = Self::default();
        // SECURITY: The keys of an exchange depend on its suite. [deleted: 0]
        let suite = suite.id();
        transcript.step(exchange, &[b"fyber", &[VERSION, suite], context]);
        transcript
    }

    fn step(&mut self, label: Label, data: &[&[u8]]) {
        ratchet(&mut self.chain, label, data, self.key.expose_mut());
    }

    pub(super) fn mix_key(&mut self, hash: &KeyHash) {
        self.step(Label::KeyHash, &[&hash.0]);
    }

    pub(super) fn mix_field(&mut self, field: &[u8]) {
        self.step(Label::Field, &[field]);
    }

    pub(super) fn mix_secret(&mut self, secret: &Secret) {
        self.step(Label::SharedSecret, &[secret.expose()]);
    }

    /// Encrypts what `out` has taken since `start`, appends the tag, and mixes in the result.
    pub(super) fn seal_from(
        &mut self,
        start: usize,
        out: &mut Writer<'_>,
    ) -> Result<(), HandshakeError> {
        out.reserve(TAG_SIZE)?;
        let field = &mut out.written()[start..];
        aead::seal(self.key.expose(), 0, &[], field).ok_or(HandshakeError::Malformed)?;
        self.mix_field(field);
        Ok(())
    }

    pub(super) fn seal(
        &mut self,
        payload: &impl Serialize,
        out: &mut Writer<'_>,
    ) -> Result<(), HandshakeError> {
        let start = out.length();
        out.put(payload)?;
        self.seal_from(start, out)
    }

    /// Mixes in a sealed field and decrypts it in place.
    pub(super) fn open<'a>(&mut self, field: &'a mut [u8]) -> Result<&'a [u8], HandshakeError> {
        let key = core::mem::take(&mut self.key);
        self.mix_field(field);
        aead::open(key.expose(), 0, &[], field).ok_or(HandshakeError::Forged)
    }

    pub(super) fn output(&self, label: Label) -> Hash<'_> {
        derive(&self.chain, label, &[])
    }
}
