//! ChaCha20-Poly1305 in place, with a counter as the nonce and the tag at the end.

use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit, Nonce};

use crate::Secret;

pub(crate) const TAG_SIZE: usize = 16;

fn cipher(key: &Secret, counter: u64) -> (ChaCha20Poly1305, Nonce) {
    let mut nonce = Nonce::default();
    nonce[4..].copy_from_slice(&counter.to_le_bytes());
    (ChaCha20Poly1305::new(key.expose().into()), nonce)
}

/// Encrypts all of `buffer` but the room for the tag, which it fills.
pub(crate) fn seal(key: &Secret, counter: u64, header: &[u8], buffer: &mut [u8]) -> Option<()> {
    let (text, tag) = buffer.split_last_chunk_mut::<TAG_SIZE>()?;
    #[cfg(feature = "audit")]
    crate::audit::observe(key, counter);
    let (cipher, nonce) = cipher(key, counter);
    *tag = cipher.encrypt_inout_detached(&nonce, header, text.into()).ok()?.into();
    Some(())
}

/// Returns the plaintext, or leaves `buffer` as it was.
pub(crate) fn open<'a>(
    key: &Secret,
    counter: u64,
    header: &[u8],
    buffer: &'a mut [u8],
) -> Option<&'a [u8]> {
    let (text, tag) = buffer.split_last_chunk_mut::<TAG_SIZE>()?;
    let (cipher, nonce) = cipher(key, counter);
    cipher.decrypt_inout_detached(&nonce, header, (&mut *text).into(), (&*tag).into()).ok()?;
    Some(text)
}
