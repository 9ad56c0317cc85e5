//! The random identifiers of the protocol.

use core::fmt;

use serde::{Deserialize, Serialize};

/// Names one of a gateway's seeds.
pub type KeyId = u8;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident $size:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub [u8; $size]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

ids! {
    /// Names a credential. It is sent only under encryption.
    DeviceId 16;
    /// Ties together the packets of one handshake.
    HandshakeId 8;
    /// Finds a session, whatever address its records come from.
    ConnectionId 4;
    /// Finds a ticket.
    TicketId 8;
    /// Names a sequence of readings.
    StreamId 8;
    /// Names a command, so that it runs at most once.
    CommandId 8;
    /// A value that only the holder of an address can have received.
    Cookie 8;
}
