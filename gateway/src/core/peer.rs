//! A node's address, and how much may be sent to it before it is proven.

use std::net::{IpAddr, SocketAddr};

use fyber_proto::Cookie;
use fyber_proto::hash::MacKey;
use subtle::ConstantTimeEq;

use super::clock::Now;
use super::datagram::Path;
use super::output::Output;

/// Bytes that may go to an unproven address for each byte from it.
const AMPLIFICATION: usize = 3;
/// Credit kept back so that a cookie can always be sent, even in a record.
const COOKIE_RESERVE: u32 = 33;
const COOKIE_EPOCH_MILLIS: u64 = 120_000;

/// The address must prove itself before it is sent more.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unproven;

#[derive(Clone, Copy, Debug)]
pub(super) struct Peer {
    pub(super) path: Path,
    /// `None` once the address is proven.
    credit: Option<u32>,
}

impl Peer {
    pub(super) fn new(path: Path) -> Self {
        // SECURITY: An address starts without credit, so the gateway amplifies no attack on it.
        // [deleted: None]
        let credit = Some(0);
        Self { path, credit }
    }

    /// Follows the node to `path`, and says whether that is a new address.
    pub(super) fn follow(&mut self, path: Path) -> bool {
        let has_moved = self.path.remote != path.remote;
        // SECURITY: Neither proof nor credit carries over to another address.
        if has_moved {
            *self = Self::new(path);
        }
        self.path = path;
        has_moved
    }

    pub(super) fn earn(&mut self, received: usize) {
        let earned = u32::try_from(AMPLIFICATION * received).unwrap_or(u32::MAX);
        self.credit = self.credit.map(|credit| credit.saturating_add(earned));
    }

    pub(super) fn prove(&mut self) {
        self.credit = None;
    }

    pub(super) fn is_proven(&self) -> bool {
        self.credit.is_none()
    }

    pub(super) fn send(&mut self, out: &mut Output, datagram: &[u8]) -> Result<(), Unproven> {
        self.send_keeping(out, datagram, COOKIE_RESERVE)
    }

    pub(super) fn send_cookie(&mut self, out: &mut Output, datagram: &[u8]) {
        // Without credit even for this, the node's next try brings some.
        let _ = self.send_keeping(out, datagram, 0);
    }

    fn send_keeping(
        &mut self,
        out: &mut Output,
        datagram: &[u8],
        reserve: u32,
    ) -> Result<(), Unproven> {
        if let Some(credit) = &mut self.credit {
            *credit = credit
                .checked_sub(datagram.len().try_into().or(Err(Unproven))?)
                .filter(|&left| left >= reserve)
                .ok_or(Unproven)?;
        }
        out.send(self.path, datagram);
        Ok(())
    }
}

/// Proofs of address that cost the gateway no memory. Each lasts two to four minutes.
pub(super) struct Cookies(MacKey);

impl Cookies {
    pub(super) fn new(key: MacKey) -> Self {
        Self(key)
    }

    pub(super) fn issue(&self, now: Now, address: SocketAddr) -> Cookie {
        self.of(epoch(now), address)
    }

    pub(super) fn verify(&self, now: Now, address: SocketAddr, cookie: Cookie) -> bool {
        let matches = |epoch| bool::from(self.of(epoch, address).0.ct_eq(&cookie.0));
        matches(epoch(now)) || matches(epoch(now).wrapping_sub(1))
    }

    fn of(&self, epoch: u64, address: SocketAddr) -> Cookie {
        let ip = match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        // SECURITY: A cookie expires. [deleted: [0; 8]]
        let epoch = epoch.to_le_bytes();
        // SECURITY: A cookie proves one address. [deleted: [0; 16]]
        let ip = ip.octets();
        // SECURITY: A cookie proves one port, since many hosts may share an address. [deleted: 0]
        let port = address.port();
        Cookie(self.0.mac(&[&epoch, &ip, &port.to_le_bytes()]))
    }
}

fn epoch(now: Now) -> u64 {
    now.monotonic.as_millis() / COOKIE_EPOCH_MILLIS
}
