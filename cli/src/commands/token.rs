//! `token`.

use anyhow::Result;
use fyber_gateway::{Gateway, Rights, Scope, Tag};
use serde::Serialize;
use serde_json::json;

use crate::console::{self, Console, ago, or_dash};

#[derive(clap::Subcommand)]
pub(super) enum Action {
    /// Make a token and print it, which cannot be done again
    Add {
        /// What events call it
        name: String,
        /// Let it change nothing
        #[arg(long, conflicts_with = "allow")]
        read_only: bool,
        /// Let it know only of the devices that have this tag
        #[arg(long, value_name = "KEY=VALUE")]
        tag: Option<Tag>,
        /// Let it also enrol, erase or deploy; may be repeated
        #[arg(long, value_name = "SCOPE", value_delimiter = ',')]
        allow: Vec<Scope>,
    },
    /// List the tokens and their rights
    List,
    /// Make a token fail at once, on every gateway
    Revoke {
        /// The token's name
        name: String,
    },
}

#[derive(Serialize)]
struct Added<'a> {
    name: &'a str,
    token: &'a str,
    #[serde(flatten)]
    rights: &'a Rights,
}

impl Action {
    pub(super) fn run(self, gateway: &mut Gateway, console: &mut Console) -> Result<()> {
        match self {
            Self::Add { name, read_only, tag, allow } => {
                let mut rights = Rights::default();
                (rights.read_only, rights.tag) = (read_only, tag);
                rights.scopes.extend(allow);
                let token = gateway.add_token(&name, &rights)?;
                if rights.tag.is_some() {
                    warn_of_limits(gateway, &rights);
                }
                console.result(&Added { name: &name, token: &token, rights: &rights }, &*token)
            }
            Self::List => {
                console.list(&gateway.tokens()?, ["NAME", "MAY", "ONLY FOR", "MADE"], |token| {
                    let Rights { read_only, tag, scopes, .. } = &token.rights;
                    let usual = if *read_only { "read" } else { "read, manage" };
                    let may = scopes
                        .iter()
                        .fold(usual.to_owned(), |all, scope| format!("{all}, {scope}"));
                    [token.name.clone(), may, or_dash(tag.as_ref()), ago(token.created)]
                })
            }
            Self::Revoke { name } => {
                gateway.revoke_token(&name)?;
                console
                    .result(&json!({ "revoked": name }), format_args!("Revoked the token {name}."))
            }
        }
    }
}

fn warn_of_limits(gateway: &Gateway, rights: &Rights) {
    if rights.scopes.contains(&Scope::Enrol) {
        console::warning("a token that is limited to a tag cannot enrol, whatever its scopes");
    }
    let http = &gateway.config().http;
    if !http.require_token && http.listen.is_none_or(|address| address.ip().is_loopback()) {
        console::warning(
            "on loopback, a program that sends no token reads everything, unless `require_token` \
             is set under [http]",
        );
    }
}
