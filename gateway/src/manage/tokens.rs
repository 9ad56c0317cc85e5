//! Named tokens for the HTTP API.

use zeroize::Zeroizing;

use super::Gateway;
use crate::{Error, Package, Result, Rights, TokenInfo};

/// Lets scanners for leaked secrets know a token, and the API tell it from those in the files.
const PREFIX: &str = "fyber_";
const MAX_NAME: usize = 64;

impl Gateway {
    /// Makes a token, which works at once on every gateway of the store. Only its hash is kept, so
    /// it cannot be shown again.
    pub fn add_token(&mut self, name: &str, rights: &Rights) -> Result<Zeroizing<String>> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
        if !(1..=MAX_NAME).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err(Error::refused(format!(
                "a token's name has 1 to {MAX_NAME} ASCII letters, digits, `-`, `_`, `.` and `@`"
            )));
        }
        if rights.read_only && !rights.scopes.is_empty() {
            return Err(Error::refused("a token that only reads cannot have scopes"));
        }
        let (random, mut token) =
            (self.random_secret()?, Zeroizing::new(String::with_capacity(70)));
        token.push_str(PREFIX);
        token.extend(random.expose().iter().flat_map(|byte| [byte >> 4, byte & 15]).map(letter));
        let info = TokenInfo { name: name.into(), rights: rights.clone(), created: self.now() };
        self.store.add_token(&info, Package::hash_of(token.as_bytes()))?;
        Ok(token)
    }

    /// The named tokens, by name.
    pub fn tokens(&self) -> Result<Vec<TokenInfo>> {
        self.store.tokens()
    }

    /// Makes a token fail from the next request on.
    pub fn revoke_token(&mut self, name: &str) -> Result<()> {
        self.store.revoke_token(name, self.now())
    }
}

/// From `a` to `p`, which unlike a hexadecimal digit takes neither a table nor a branch.
fn letter(nibble: u8) -> char {
    char::from(b'a' + nibble)
}

/// What the store would have of `offered`, if that looks like a named token. It has 256 random bits,
/// so a quick hash will do.
#[cfg(feature = "http")]
pub(crate) fn hash_if_named(offered: &[u8]) -> Option<[u8; 32]> {
    offered.starts_with(PREFIX.as_bytes()).then(|| Package::hash_of(offered))
}
