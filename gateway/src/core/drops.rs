//! Why traffic was dropped. A stranger hears nothing, so these lines are the installer's only clue.

use std::fmt;

use fyber_proto::Instant;
use tracing::Level;

macro_rules! reasons {
    ($($variant:ident $name:literal $level:ident $explanation:literal;)*) => {
        /// Why a packet, a message or an exchange was dropped.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DropReason {
            $(#[doc = $explanation] $variant,)*
        }

        impl DropReason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// A stable name for logs and metrics.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(super) fn level(self) -> Level {
                match self {
                    $(Self::$variant => Level::$level,)*
                }
            }
        }

        impl fmt::Display for DropReason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $explanation,)*
                })
            }
        }
    };
}

reasons! {
    Oversized "oversized" INFO "datagram longer than 1232 bytes";
    UnknownVersion "unknown_version" INFO "not a Fyber packet, or one of a later protocol version";
    Malformed "malformed" INFO "malformed packet";
    UnknownSuite "unknown_suite" WARN "handshake with a suite that this gateway does not know";
    UnknownKeyId "unknown_key_id" WARN
        "handshake for a gateway key that is not here: it was retired, or is another gateway's";
    WrongGatewayKey "wrong_gateway_key" WARN
        "wrong gateway key: the credential is another gateway's, or the packet was damaged";
    CookieRequired "cookie_required" INFO "many handshakes are open: asked for proof of address";
    Overloaded "overloaded" WARN "the gateway is overloaded; the node will try again";
    Late "late" INFO "late copy of a packet whose exchange is over";
    BadHandshake "bad_handshake" WARN "first message failed authentication";
    UnknownDevice "unknown_device" WARN "unknown device: it is not enrolled here";
    Revoked "revoked" WARN "the device is revoked";
    UnknownClass "unknown_class" WARN "the device's class is not in the configuration";
    NoCommonSuite "no_common_suite" WARN "no suite in common";
    UnknownNodeKey "unknown_node_key" WARN "the node uses a key that the registry lacks";
    UnknownTicket "unknown_ticket" INFO "unknown or outdated ticket; the node will run a Full";
    Incomplete "incomplete" INFO "a first message never arrived whole: the link is losing packets";
    Unconfirmed "unconfirmed" INFO
        "handshake never confirmed: the reply was lost, or the node's key is not the registry's";
    Evicted "evicted" WARN "too many open handshakes: forgot one from the busiest address";
    Superseded "superseded" INFO "the device, its keys or its session changed during a handshake";
    UnknownConnection "unknown_connection" INFO "record for no session; the node will resume";
    BadRecord "bad_record" WARN "record failed authentication: it was damaged or tampered with";
    Replayed "replayed" INFO "record seen before";
    BadFrame "bad_frame" WARN "authentic record with a malformed frame or an invalid reading";
    NotAllowed "not_allowed" WARN "request that this kind of session does not allow";
    Overdue "overdue" INFO "the session is overdue, and must be renewed first";
    // The store logs the cause, once.
    StoreFailed "store_failed" DEBUG "the store could not do its part; nothing was acknowledged";
    Throttled "throttled" WARN "the device asks for more than its share, and is told to wait";
    Suspended "suspended" INFO "the device is suspended";
}

impl DropReason {
    /// Whether it follows a whole Full's KEM work, which limits its rate by itself.
    pub(super) fn is_verdict(self) -> bool {
        matches!(
            self,
            Self::Revoked
                | Self::Suspended
                | Self::UnknownClass
                | Self::NoCommonSuite
                | Self::UnknownNodeKey
        )
    }
}

/// Counts one reason, and lets a few of its lines through each minute.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) count: u64,
    window_end: Instant,
    lines: u8,
    suppressed: u64,
}

impl Tally {
    const LINES_PER_WINDOW: u8 = 10;
    const WINDOW_MILLIS: u64 = 60_000;

    /// If this drop gets a line, returns how many before it did not.
    pub(super) fn add(&mut self, now: Instant) -> Option<u64> {
        self.count += 1;
        if now >= self.window_end {
            (self.window_end, self.lines) = (now.after_millis(Self::WINDOW_MILLIS), 0);
        }
        if self.lines == Self::LINES_PER_WINDOW {
            self.suppressed += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.suppressed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_ten_lines_a_minute_and_is_counted_in_full() {
        let mut tally = Tally::default();
        let lines: Vec<_> =
            (0..61_000).filter_map(|millis| tally.add(Instant::from_millis(millis))).collect();
        assert_eq!((lines.len(), lines[10], tally.count), (20, 59_990, 61_000));
    }
}
