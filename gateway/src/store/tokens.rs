//! Named tokens, of which only a hash is kept.

use serde_json::json;

use super::events::Entry;
use super::sql::{Row, SqlResult};
use super::{Store, damaged};
use crate::{Error, EventKind, Result, Rights, Scope, Timestamp, TokenInfo};

const MAX_TOKENS: u32 = 10_000;
const SELECT: &str = "SELECT name, read_only, tag, scopes, created FROM tokens";

impl Store {
    pub(crate) fn add_token(&mut self, token: &TokenInfo, hash: [u8; 32]) -> Result<()> {
        let TokenInfo { name, rights: Rights { read_only, tag, scopes }, created } = token;
        let scopes = Vec::from_iter(scopes.iter().map(|scope| scope.name())).join(" ");
        self.operate(|db| {
            if db.value::<u32>("SELECT count(*) FROM tokens", ())? >= MAX_TOKENS {
                return Err(Error::refused(format!("there are {MAX_TOKENS} tokens; revoke some")));
            }
            let sql = "INSERT INTO tokens (name, hash, read_only, tag, scopes, created)
                       VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO NOTHING";
            if db.change(sql, (name, hash, read_only, tag, &scopes, created))? == 0 {
                return Err(Error::refused(format!(
                    "a token is named {name:?} already; revoke it, or choose another name"
                )));
            }
            let data =
                json!({ "name": name, "read_only": read_only, "tag": tag, "scopes": scopes });
            Entry::new(EventKind::TokenAdded, name).with(data).done(db, *created);
            Ok(())
        })
    }

    pub(crate) fn revoke_token(&mut self, name: &str, now: Timestamp) -> Result<()> {
        self.operate(|db| {
            if db.change("DELETE FROM tokens WHERE name = ?", [name])? == 0 {
                return Err(Error::UnknownToken { name: name.into() });
            }
            Entry::new(EventKind::TokenRevoked, name).with(json!({ "name": name })).done(db, now);
            Ok(())
        })
    }

    pub(crate) fn tokens(&self) -> Result<Vec<TokenInfo>> {
        let read = |row: &dyn Row| Ok(damaged::skip(read(row), || "a token".into()));
        let all = self.read(|db| Ok(db.all(&format!("{SELECT} ORDER BY name"), (), read)?))?;
        Ok(all.into_iter().flatten().collect())
    }

    #[cfg(feature = "http")]
    pub(crate) fn token_with(&self, hash: [u8; 32]) -> Result<Option<TokenInfo>> {
        self.read(|db| Ok(db.first(&format!("{SELECT} WHERE hash = ?"), [hash], read)?))
    }
}

fn read(row: &dyn Row) -> SqlResult<TokenInfo> {
    let (name, read_only, tag, scopes, created): (_, _, _, String, _) = row.unpack()?;
    let scopes = scopes.split(' ').filter_map(Scope::named).collect();
    Ok(TokenInfo { name, rights: Rights { read_only, tag, scopes }, created })
}
