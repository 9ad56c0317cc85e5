//! Full: mutual authentication by KEMs alone, in one round trip.
//!
//! ```text
//! node    -> ct to gateway's static key, ephemeral public key, AEAD(hello)
//! gateway -> ct to ephemeral key, AEAD(ct to node's static key), AEAD(welcome)
//! ```

use super::transcript::Transcript;
use super::{Established, HandshakeError, Hello, MAX_PAYLOAD, Welcome};
use crate::aead::TAG_SIZE;
use crate::hash::{KeyHash, Label, MacKey};
use crate::kem::{Decapsulate, PrivateKey, Role, encapsulate};
use crate::wire::{Malformed, Reader, Writer};
use crate::{KeyId, Secret, Suite};

/// Room for either message of a Full.
pub const fn message_capacity(suite: Suite) -> usize {
    let (key, ciphertext) = (suite.public_key_size(), suite.ciphertext_size());
    let longer = if key > ciphertext + TAG_SIZE { key } else { ciphertext + TAG_SIZE };
    ciphertext + longer + MAX_PAYLOAD + TAG_SIZE
}

/// The secrets that a node brings to a Full.
#[derive(Debug)]
pub struct NodeSecrets {
    /// The seed of its static key for the suite.
    pub static_seed: Secret,
    pub ephemeral_seed: Secret,
    pub encapsulation: Secret,
}

/// The node, between its first message and the reply.
#[derive(Debug)]
pub struct Initiator {
    suite: Suite,
    transcript: Transcript,
    ephemeral: PrivateKey,
    own: PrivateKey,
    own_hash: KeyHash,
    /// For the MACs on the node's packets.
    pub filter_key: MacKey,
    /// For the MACs on the reply.
    pub reply_key: MacKey,
}

impl Initiator {
    /// Turns `buffer`, which starts with the gateway's public key, into the first message, and
    /// returns its length. Sharing the buffer spares a node the memory for two more keys.
    pub fn start(
        suite: Suite,
        key_id: KeyId,
        secrets: NodeSecrets,
        hello: &Hello,
        buffer: &mut [u8],
    ) -> Result<(Self, usize), HandshakeError> {
        let (key_size, ciphertext_size) = (suite.public_key_size(), suite.ciphertext_size());
        let mut out = Writer::new(buffer);
        let fields = out.reserve(ciphertext_size + key_size)?;
        fields.copy_within(..key_size, ciphertext_size);
        let (ciphertext, key) = fields.split_at_mut(ciphertext_size);

        // F1
        let gateway_hash = KeyHash::of(key);
        let mut transcript = Transcript::new(Label::Full, suite, &[key_id]);
        transcript.mix_key(&gateway_hash);
        // F2
        let secret = encapsulate(suite, key, &secrets.encapsulation, ciphertext)?;
        transcript.mix_field(ciphertext);
        transcript.mix_secret(&secret);
        // For F5, while there is a place for it.
        let own = PrivateKey::generate(suite, secrets.static_seed, key)?;
        let own_hash = KeyHash::of(key);
        // F3
        let ephemeral = PrivateKey::generate(suite, secrets.ephemeral_seed, key)?;
        transcript.mix_field(key);
        // F4
        transcript.seal(hello, &mut out)?;

        let filter_key = gateway_hash.filter_key();
        let reply_key = MacKey::new(transcript.output(Label::ReplyKey).secret());
        let this = Self { suite, transcript, ephemeral, own, own_hash, filter_key, reply_key };
        Ok((this, out.length()))
    }

    /// Reads the reply, decrypting it in place.
    pub fn finish(&self, reply: &mut [u8]) -> Result<(Established, Welcome), HandshakeError> {
        let size = self.suite.ciphertext_size();
        let (to_ephemeral, rest) = reply.split_at_mut_checked(size).ok_or(Malformed)?;
        let (to_static, welcome) = rest.split_at_mut_checked(size + TAG_SIZE).ok_or(Malformed)?;
        let mut transcript = self.transcript.clone();
        // F5
        transcript.mix_key(&self.own_hash);
        // F6
        transcript.mix_field(to_ephemeral);
        transcript.mix_secret(&self.ephemeral.decapsulate(to_ephemeral)?);
        // F7
        let secret = self.own.decapsulate(transcript.open(to_static)?)?;
        transcript.mix_secret(&secret);
        // F8
        let welcome: Welcome = Reader(transcript.open(welcome)?).get()?;
        Ok((transcript.finish(Role::Node, welcome.connection), welcome))
    }
}

/// The gateway, between reading a first message and replying. The message has proved nothing.
#[derive(Debug)]
pub struct Responder {
    suite: Suite,
    transcript: Transcript,
}

impl Responder {
    /// Reads a first message, decrypting its hello in place.
    pub fn open(
        suite: Suite,
        key_id: KeyId,
        key: &impl Decapsulate,
        key_hash: &KeyHash,
        message: &mut [u8],
    ) -> Result<(Self, Hello), HandshakeError> {
        let (ciphertext, rest) =
            message.split_at_mut_checked(suite.ciphertext_size()).ok_or(Malformed)?;
        let (ephemeral, hello) =
            rest.split_at_mut_checked(suite.public_key_size()).ok_or(Malformed)?;
        // F1
        let mut transcript = Transcript::new(Label::Full, suite, &[key_id]);
        transcript.mix_key(key_hash);
        // F2
        transcript.mix_field(ciphertext);
        transcript.mix_secret(&key.decapsulate(ciphertext)?);
        // F3
        transcript.mix_field(ephemeral);
        // F4
        let hello = Reader(transcript.open(hello)?).get()?;
        Ok((Self { suite, transcript }, hello))
    }

    /// For the MACs on the reply, or on a verdict.
    pub fn reply_key(&self) -> MacKey {
        MacKey::new(self.transcript.output(Label::ReplyKey).secret())
    }

    /// Writes the reply to `first_message`, with one secret of `randomness` for each ciphertext.
    pub fn reply(
        self,
        first_message: &[u8],
        node_key: &[u8],
        randomness: &[Secret; 2],
        welcome: &Welcome,
        out: &mut Writer<'_>,
    ) -> Result<Established, HandshakeError> {
        let Self { suite, mut transcript } = self;
        let size = suite.ciphertext_size();
        let ephemeral = first_message.get(size..size + suite.public_key_size()).ok_or(Malformed)?;
        // F5
        transcript.mix_key(&KeyHash::of(node_key));
        // F6
        let ciphertext = out.reserve(size)?;
        let secret = encapsulate(suite, ephemeral, &randomness[0], ciphertext)?;
        transcript.mix_field(ciphertext);
        transcript.mix_secret(&secret);
        // F7
        let start = out.length();
        let secret = encapsulate(suite, node_key, &randomness[1], out.reserve(size)?)?;
        transcript.seal_from(start, out)?;
        transcript.mix_secret(&secret);
        // F8
        transcript.seal(welcome, out)?;
        Ok(transcript.finish(Role::Gateway, welcome.connection))
    }
}
