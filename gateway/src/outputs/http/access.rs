//! Whom a request comes from.
//!
//! A browser carries requests from any site to loopback, and adds a password that it has once been
//! given. So neither the address nor the token shows that the operator meant a request: the
//! headers that a page cannot forge must agree.

use std::net::{IpAddr, SocketAddr};

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use zeroize::Zeroizing;

use super::database::Database;
use super::problem::Problem;
use super::rights::{Grant, Power};
use super::routes::HEALTH;
use super::token::{FULL_FILE, READ_FILE, Tokens};
use crate::manage::hash_if_named;
use crate::store::Caller;

pub(super) struct Access {
    tokens: Tokens,
    /// Whether programs on this machine may read without a token.
    trusts_locals: bool,
}

pub(super) enum Claim {
    Granted(Grant),
    /// The hash of what may be a named token.
    Named([u8; 32]),
}

impl Access {
    pub(super) fn new(tokens: Tokens, address: SocketAddr, require_token: bool) -> Self {
        Self { tokens, trusts_locals: is_loopback(address.ip()) && !require_token }
    }

    pub(super) fn check(&self, request: &Request) -> Result<Claim, Problem> {
        let (headers, path) = (request.headers(), request.uri().path());
        let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let follows_link =
            only_reads && path == "/" && header(headers, "sec-fetch-dest") == Some("document");
        if is_from_another_site(headers) && !follows_link {
            let cause = "requests from other sites are refused";
            return Err(Problem::new(StatusCode::FORBIDDEN, "cross_site", cause));
        }

        let offered = offered_token(headers);
        let known = offered.as_ref().and_then(|token| self.tokens.find(token));
        let mut power = known.map(|(_, power)| power);
        if power.is_none() {
            // The health check asks nothing of the store.
            let is_check = only_reads && path == HEALTH;
            if let Some(hash) = offered.and_then(|it| hash_if_named(&it)).filter(|_| !is_check) {
                return Ok(Claim::Named(hash));
            }
            if self.trusts_locals && !is_addressed_locally(headers) {
                let cause = "without a token this gateway answers only to localhost; behind a \
                             proxy, set `require_token = true` under [http] in fyber.toml";
                return Err(Problem::new(StatusCode::FORBIDDEN, "foreign_host", cause));
            }
            power = (self.trusts_locals || path == HEALTH).then_some(Power::Read);
        }
        let power = power.filter(|&power| only_reads || power > Power::Read).ok_or_else(|| {
            let file =
                if only_reads { format!("{READ_FILE} or {FULL_FILE}") } else { FULL_FILE.into() };
            Problem::unauthorized(format!(
                "this needs a named token, or the one in {file} in the gateway's folder: send it \
                 as a bearer token, or as the password with any user name"
            ))
        })?;
        Ok(Claim::Granted(Grant::unnamed(known.map_or("", |(file, _)| file), power)))
    }
}

impl Claim {
    /// The store is asked each time, so a token that is revoked anywhere fails at once.
    pub(super) async fn verify(self, database: &Database) -> Result<Grant, Problem> {
        let hash = match self {
            Self::Granted(grant) => return Ok(grant),
            Self::Named(hash) => hash,
        };
        let found = database.run(Caller::default(), move |it| it.store().token_with(hash)).await;
        // Its cause would name the database to a stranger.
        let found = found.map_err(|_| {
            let cause = "the store fails, so the token cannot be checked";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "store", cause)
        })?;
        found
            .map(Grant::named)
            .ok_or_else(|| Problem::unauthorized("this token is unknown or revoked"))
    }
}

pub(super) fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// A value that is not text counts as present, and matches nothing.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Browsers send `Sec-Fetch-Site` only to loopback and over TLS. Elsewhere they send `Origin` with
/// any request that could change something or whose answer a script could read.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    if let Some(site) = header(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    header(headers, ORIGIN.as_str()).is_some_and(|origin| {
        let hosts = origin.split_once("://").zip(header(headers, HOST.as_str()));
        !hosts.is_some_and(|((_, theirs), ours)| theirs.eq_ignore_ascii_case(ours))
    })
}

/// False for a name that its owner has pointed at loopback, and for what a proxy passes on.
fn is_addressed_locally(headers: &HeaderMap) -> bool {
    let is_local = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback)
    };
    let is_proxied = ["forwarded", "x-forwarded-for", "x-real-ip", "via"]
        .iter()
        .any(|name| headers.contains_key(*name));
    // Only HTTP/1.0 probes name no host; a browser always does.
    !is_proxied
        && header(headers, HOST.as_str()).is_none_or(|host| host.parse().is_ok_and(is_local))
}

fn offered_token(headers: &HeaderMap) -> Option<Zeroizing<Vec<u8>>> {
    let (scheme, value) = header(headers, AUTHORIZATION.as_str())?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = Zeroizing::new(BASE64_STANDARD.decode(value.trim()).ok()?);
        let password = pair.splitn(2, |&byte| byte == b':').nth(1)?;
        return Some(password.trim_ascii().to_vec().into());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().as_bytes().to_vec().into())
}
