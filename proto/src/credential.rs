//! What a device is given at enrolment: its id, its seed and the gateway's public keys.
//!
//! ```text
//! "FYBC", version 1, length 2, device id 16, seed 32,
//! { suite 1, key id 1, key length 2, public key }*, CRC-32 4
//! ```
//!
//! `length` covers everything, so bytes after a credential (the rest of a flash page) are ignored.

use core::fmt;

use crate::{DeviceId, KeyId, Secret, Suite};

const MAGIC: &[u8; 4] = b"FYBC";
const VERSION: u8 = 1;
const ID_AT: usize = 7;
const SEED_AT: usize = ID_AT + 16;
const KEYS_AT: usize = SEED_AT + 32;
const CRC: crc::Crc<u32, crc::NoTable> = crc::Crc::<u32, crc::NoTable>::new(&crc::CRC_32_ISO_HDLC);

/// Why bytes are not a usable credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CredentialError {
    /// An empty file, or erased flash.
    #[error("the credential is blank")]
    Blank,
    /// Some other kind of data.
    #[error("this is not a Fyber credential")]
    NotACredential,
    /// A later format.
    #[error("the credential has format version {0}, which needs newer software")]
    Version(u8),
    /// Shorter than it says.
    #[error("the credential is damaged: it is cut short")]
    Truncated,
    /// Changed since it was made.
    #[error("the credential is damaged: its checksum does not match")]
    Damaged,
}

/// One of the gateway's public keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GatewayKey<'a> {
    /// The suite that the key is for.
    pub suite: Suite,
    /// Which of the gateway's seeds it derives from.
    pub id: KeyId,
    /// The encoded key.
    pub public_key: &'a [u8],
}

/// A checked credential over any bytes: a `&'static [u8]` in flash, or a buffer on a host.
#[derive(Clone)]
pub struct Credential<B> {
    bytes: B,
    keys_end: usize,
}

impl<B: AsRef<[u8]>> Credential<B> {
    /// Checks the format and the checksum.
    pub fn parse(bytes: B) -> Result<Self, CredentialError> {
        let all = bytes.as_ref();
        if all.iter().take(KEYS_AT).all(|&byte| byte == 0xff || byte == 0) {
            return Err(CredentialError::Blank);
        }
        let rest = all.strip_prefix(MAGIC).ok_or(CredentialError::NotACredential)?;
        let &[version, low, high] = rest.first_chunk().ok_or(CredentialError::Truncated)?;
        if version != VERSION {
            return Err(CredentialError::Version(version));
        }
        let whole = all.get(..u16::from_le_bytes([low, high]).into());
        let whole = whole.ok_or(CredentialError::Truncated)?;
        match whole.split_last_chunk() {
            Some((body, crc))
                if body.len() >= KEYS_AT && CRC.checksum(body) == u32::from_le_bytes(*crc) =>
            {
                Ok(Self { keys_end: body.len(), bytes })
            }
            _ => Err(CredentialError::Damaged),
        }
    }

    /// The same credential, borrowed.
    pub fn borrowed(&self) -> Credential<&[u8]> {
        Credential { bytes: self.bytes.as_ref(), keys_end: self.keys_end }
    }

    /// The encoded credential, seed included, without whatever followed it.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes.as_ref()[..self.keys_end + 4]
    }

    /// The device's id.
    pub fn device_id(&self) -> DeviceId {
        DeviceId(core::array::from_fn(|i| self.as_bytes()[ID_AT + i]))
    }

    /// The seed of the device's first keys.
    pub fn seed(&self) -> Secret {
        Secret::filled(|seed| seed.copy_from_slice(&self.as_bytes()[SEED_AT..KEYS_AT]))
    }

    /// The gateway's keys in order of preference, without those of unknown suites.
    pub fn gateway_keys(&self) -> impl Iterator<Item = GatewayKey<'_>> {
        let mut rest = &self.as_bytes()[KEYS_AT..self.keys_end];
        core::iter::from_fn(move || {
            let (&[suite, id, low, high], after) = rest.split_first_chunk()?;
            let public_key;
            (public_key, rest) = after.split_at_checked(u16::from_le_bytes([low, high]).into())?;
            let suite = Suite::from_id(suite).filter(|s| s.public_key_size() == public_key.len());
            Some(suite.map(|suite| GatewayKey { suite, id, public_key }))
        })
        .flatten()
    }
}

#[cfg(feature = "alloc")]
impl Credential<zeroize::Zeroizing<alloc::vec::Vec<u8>>> {
    /// Encodes a credential with the first key given for each suite.
    pub fn new(device: DeviceId, seed: &Secret, keys: &[GatewayKey<'_>]) -> Self {
        let mut suites = crate::SuiteSet::EMPTY;
        let mut chosen = alloc::vec::Vec::new();
        for key in keys {
            if !suites.contains(key.suite) && key.public_key.len() == key.suite.public_key_size() {
                suites = suites.with(key.suite);
                chosen.push(key);
            }
        }
        let keys_end = KEYS_AT + chosen.iter().map(|key| 4 + key.public_key.len()).sum::<usize>();
        // Sized once: growing would leave copies of the seed behind.
        let mut bytes = zeroize::Zeroizing::new(alloc::vec::Vec::with_capacity(keys_end + 4));
        bytes.extend(MAGIC);
        bytes.push(VERSION);
        bytes.extend((keys_end as u16 + 4).to_le_bytes());
        bytes.extend(device.0);
        bytes.extend(seed.expose());
        for key in chosen {
            bytes.extend([key.suite.id(), key.id]);
            bytes.extend((key.public_key.len() as u16).to_le_bytes());
            bytes.extend(key.public_key);
        }
        let crc = CRC.checksum(&bytes);
        bytes.extend(crc.to_le_bytes());
        Self { bytes, keys_end }
    }

    /// Puts together again a credential that had the same keys as this one and ended in `checksum`.
    /// It serves the load test, and is not part of this crate's stable API.
    #[doc(hidden)]
    pub fn twin(&self, device: DeviceId, seed: &Secret, checksum: [u8; 4]) -> Self {
        let mut bytes = self.bytes.clone();
        bytes[ID_AT..SEED_AT].copy_from_slice(&device.0);
        bytes[SEED_AT..KEYS_AT].copy_from_slice(seed.expose());
        bytes[self.keys_end..][..4].copy_from_slice(&checksum);
        Self { bytes, keys_end: self.keys_end }
    }
}

impl<B: AsRef<[u8]>> fmt::Debug for Credential<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("device", &self.device_id()).finish_non_exhaustive()
    }
}
