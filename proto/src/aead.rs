//! ChaCha20-Poly1305 in place, with a counter as the nonce and the tag at the end.

use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit};

use crate::assembly::prefer_assembly;

pub(crate) const TAG_SIZE: usize = 16;

pub(crate) type Tag = [u8; TAG_SIZE];

/// One use of a key.
#[derive(Clone, Copy)]
pub(crate) struct Cipher<'a> {
    pub(crate) key: &'a [u8; 32],
    pub(crate) nonce: [u8; 12],
    pub(crate) header: &'a [u8],
}

impl<'a> Cipher<'a> {
    pub(crate) fn new(key: &'a [u8; 32], counter: u64, header: &'a [u8]) -> Self {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&counter.to_le_bytes());
        Self { key, nonce, header }
    }

    fn encrypt(self, text: &mut [u8]) -> Option<Tag> {
        prefer_assembly!(encrypt(self, text));
        self.portable_encrypt(text)
    }

    fn decrypt(self, text: &mut [u8], tag: &Tag) -> Option<()> {
        prefer_assembly!(decrypt(self, text, tag));
        self.portable_decrypt(text, tag)
    }

    pub(crate) fn portable_encrypt(self, text: &mut [u8]) -> Option<Tag> {
        let cipher = ChaCha20Poly1305::new(self.key.into());
        let tag = cipher.encrypt_inout_detached((&self.nonce).into(), self.header, text.into());
        tag.ok().map(Tag::from)
    }

    pub(crate) fn portable_decrypt(self, text: &mut [u8], tag: &Tag) -> Option<()> {
        let (cipher, nonce) = (ChaCha20Poly1305::new(self.key.into()), &self.nonce);
        cipher.decrypt_inout_detached(nonce.into(), self.header, text.into(), tag.into()).ok()
    }
}

/// Encrypts all of `buffer` but the room for the tag, which it fills.
pub(crate) fn seal(key: &[u8; 32], counter: u64, header: &[u8], buffer: &mut [u8]) -> Option<()> {
    let (text, tag) = buffer.split_last_chunk_mut::<TAG_SIZE>()?;
    #[cfg(feature = "audit")]
    crate::audit::observe(key, counter);
    *tag = Cipher::new(key, counter, header).encrypt(text)?;
    Some(())
}

/// Returns the plaintext. A forgery may be erased from `buffer`.
pub(crate) fn open<'a>(
    key: &[u8; 32],
    counter: u64,
    header: &[u8],
    buffer: &'a mut [u8],
) -> Option<&'a [u8]> {
    let (text, tag) = buffer.split_last_chunk_mut::<TAG_SIZE>()?;
    Cipher::new(key, counter, header).decrypt(text, tag)?;
    Some(text)
}
