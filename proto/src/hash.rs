//! Every use of TurboSHAKE in the protocol, and every domain label.

use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::Secret;
use crate::turboshake::turboshake256;

/// The domain of one hash call. The values are part of the wire protocol.
#[derive(Clone, Copy)]
pub(crate) enum Label {
    // Keys and suites.
    NodeSeed = 0x01,
    GatewaySeed = 0x02,
    KeyGeneration = 0x03,
    Encapsulation = 0x04,
    Hybrid = 0x05,
    PublicKey = 0x06,
    FilterKey = 0x07,
    Mac = 0x08,
    Draw = 0x09,
    SleepKey = 0x0a,
    Setting = 0x0b,
    // Steps of a transcript.
    Full = 0x10,
    Resume = 0x11,
    Rekey = 0x12,
    KeyHash = 0x13,
    Field = 0x14,
    SharedSecret = 0x15,
    // Outputs of a transcript.
    ReplyKey = 0x20,
    UplinkKey = 0x21,
    DownlinkKey = 0x22,
    RekeySecret = 0x23,
    TicketId = 0x24,
    TicketSecret = 0x25,
    StreamId = 0x26,
}

/// `TurboSHAKE256(key ‖ label ‖ length ‖ data)`, where `data` is `parts` end to end.
pub(crate) fn derive<'a>(key: &'a Secret, label: Label, parts: &'a [&'a [u8]]) -> Hash<'a> {
    Hash { key: key.expose(), label, parts }
}

/// [`derive`] with the all-zero key.
pub(crate) fn digest<'a>(label: Label, parts: &'a [&'a [u8]]) -> Hash<'a> {
    Hash { key: &[0; 32], label, parts }
}

/// [`derive`], whose first 32 bytes replace `key`, and whose next fill `out`.
pub(crate) fn ratchet(key: &mut Secret, label: Label, parts: &[&[u8]], out: &mut [u8]) {
    let old = Zeroizing::new(*key.expose());
    Hash { key: &old, label, parts }.fill(&mut [key.expose_mut(), out]);
}

/// A hash that is computed when it is read. The sponge thus never moves, which would leave a copy
/// of its state on the stack.
pub(crate) struct Hash<'a> {
    key: &'a [u8; 32],
    label: Label,
    parts: &'a [&'a [u8]],
}

impl Hash<'_> {
    /// Fills `outputs` in order.
    pub(crate) fn fill(self, outputs: &mut [&mut [u8]]) {
        let length: usize = self.parts.iter().map(|part| part.len()).sum();
        let [a, b, c, d] = (length as u32).to_le_bytes();
        let header = [&self.key[..], &[self.label as u8, a, b, c, d]];
        turboshake256(header.into_iter().chain(self.parts.iter().copied()), outputs);
    }

    pub(crate) fn secret(self) -> Secret {
        Secret::filled(|bytes| self.fill(&mut [bytes]))
    }

    pub(crate) fn array<const N: usize>(self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(&mut [&mut bytes]);
        bytes
    }
}

/// A key for the MACs on handshake packets.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct MacKey(Secret);

impl MacKey {
    /// Uses `secret` as a MAC key.
    pub fn new(secret: Secret) -> Self {
        Self(secret)
    }

    /// The key with which the node of this `seed` knows what it left in RAM before a deep sleep.
    pub fn for_sleep(seed: &Secret) -> Self {
        Self(derive(seed, Label::SleepKey, &[]).secret())
    }

    /// The MAC of `parts` end to end.
    pub fn mac<const N: usize>(&self, parts: &[&[u8]]) -> [u8; N] {
        derive(&self.0, Label::Mac, parts).array()
    }

    /// Compares `mac` with the right one in constant time.
    pub fn verify<const N: usize>(&self, parts: &[&[u8]], mac: &[u8; N]) -> bool {
        self.mac::<N>(parts).ct_eq(mac).into()
    }
}

/// The hash of a static public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyHash(pub(crate) [u8; 32]);

impl KeyHash {
    /// Hashes an encoded public key.
    pub fn of(public_key: &[u8]) -> Self {
        Self(digest(Label::PublicKey, &[public_key]).array())
    }

    /// The MAC key that keeps strangers from the gateway with this public key.
    pub fn filter_key(&self) -> MacKey {
        MacKey(digest(Label::FilterKey, &[&self.0]).secret())
    }
}

/// A random generator that erases its past: each draw replaces the state that made it.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Generator(Secret);

impl Generator {
    /// A generator whose output depends on `seed` and on `context`.
    pub fn new(seed: &Secret, context: &[u8]) -> Self {
        Self(derive(seed, Label::Draw, &[context]).secret())
    }

    /// Mixes in `entropy`, which may be empty or poor, and fills `out`.
    pub fn draw(&mut self, entropy: &[u8], out: &mut [u8]) {
        // SECURITY: Each draw replaces the state, so a stolen generator does not give away its past.
        // [deleted: ratchet(&mut self.0.clone(), Label::Draw, &[entropy], out)]
        ratchet(&mut self.0, Label::Draw, &[entropy], out);
    }
}
