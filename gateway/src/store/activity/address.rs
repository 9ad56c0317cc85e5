//! Where a device was last seen.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use crate::store::sql::{Cell, FromCell, ToCell};

/// A socket address as the schema spells it.
pub(super) struct Address {
    bytes: [u8; 22],
    length: u8,
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let mut bytes = [0; 22];
        bytes[..2].copy_from_slice(&address.port().to_be_bytes());
        let length = match address {
            SocketAddr::V4(address) => {
                bytes[2..6].copy_from_slice(&address.ip().octets());
                6
            }
            SocketAddr::V6(address) => {
                bytes[2..18].copy_from_slice(&address.ip().octets());
                bytes[18..].copy_from_slice(&address.scope_id().to_be_bytes());
                22
            }
        };
        Self { bytes, length }
    }
}

impl ToCell for Address {
    fn cell(&self) -> Cell<'_> {
        self.bytes[..self.length.into()].cell()
    }
}

impl FromCell for SocketAddr {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        let Cell::Blob(bytes) = cell else { return None };
        let (port, rest) = bytes.split_first_chunk()?;
        let port = u16::from_be_bytes(*port);
        Some(match rest.split_first_chunk::<16>() {
            None => Self::new(IpAddr::from(<[u8; 4]>::try_from(rest).ok()?), port),
            Some((&ip, scope)) => {
                let scope = u32::from_be_bytes(scope.try_into().ok()?);
                SocketAddrV6::new(ip.into(), port, 0, scope).into()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_come_back_as_they_were() {
        for text in ["192.0.2.1:7576", "[2001:db8::1]:1", "[fe80::1%7]:65535"] {
            let address: SocketAddr = text.parse().unwrap();
            assert_eq!(SocketAddr::from_cell(Address::from(address).cell()), Some(address));
        }
    }
}
