//! Rekey: a fresh ephemeral KEM exchange inside a session, chained to its secrets.
//!
//! ```text
//! node    -> ephemeral public key
//! gateway -> ct to ephemeral key, welcome
//! ```
//!
//! Both messages travel in a call, under the old session's encryption.

use super::transcript::Transcript;
use super::{Established, HandshakeError, Welcome};
use crate::hash::Label;
use crate::kem::{Decapsulate, PrivateKey, Role, encapsulate};
use crate::wire::{Malformed, Reader, Writer};
use crate::{Secret, Suite};

// K1, K2
fn begin(suite: Suite, rekey_secret: &Secret, ephemeral: &[u8]) -> Transcript {
    let mut transcript = Transcript::new(Label::Rekey, suite, &[]);
    transcript.mix_secret(rekey_secret);
    transcript.mix_field(ephemeral);
    transcript
}

/// The node, between its request and the response.
#[derive(Debug)]
pub struct Initiator {
    suite: Suite,
    transcript: Transcript,
    ephemeral: PrivateKey,
}

impl Initiator {
    /// Writes the ephemeral public key.
    pub fn start(
        suite: Suite,
        rekey_secret: &Secret,
        ephemeral_seed: Secret,
        out: &mut Writer<'_>,
    ) -> Result<Self, HandshakeError> {
        let key = out.reserve(suite.public_key_size())?;
        let ephemeral = PrivateKey::generate(suite, ephemeral_seed, key)?;
        Ok(Self { suite, transcript: begin(suite, rekey_secret, key), ephemeral })
    }

    /// Reads the tail of the response.
    pub fn finish(&self, reply: &[u8]) -> Result<(Established, Welcome), HandshakeError> {
        let (ciphertext, payload) =
            reply.split_at_checked(self.suite.ciphertext_size()).ok_or(Malformed)?;
        let mut transcript = self.transcript.clone();
        // K3
        transcript.mix_field(ciphertext);
        transcript.mix_secret(&self.ephemeral.decapsulate(ciphertext)?);
        // K4
        transcript.mix_field(payload);
        let welcome: Welcome = Reader(payload).get()?;
        Ok((transcript.finish(Role::Node, welcome.connection), welcome))
    }
}

/// Writes the tail of the gateway's response to the tail of a request.
pub fn reply(
    suite: Suite,
    rekey_secret: &Secret,
    request: &[u8],
    randomness: &Secret,
    welcome: &Welcome,
    out: &mut Writer<'_>,
) -> Result<Established, HandshakeError> {
    let ephemeral = request.get(..suite.public_key_size()).ok_or(Malformed)?;
    let mut transcript = begin(suite, rekey_secret, ephemeral);
    // K3
    let ciphertext = out.reserve(suite.ciphertext_size())?;
    let secret = encapsulate(suite, ephemeral, randomness, ciphertext)?;
    transcript.mix_field(ciphertext);
    transcript.mix_secret(&secret);
    // K4
    let start = out.length();
    out.put(welcome)?;
    transcript.mix_field(&out.written()[start..]);
    Ok(transcript.finish(Role::Gateway, welcome.connection))
}
