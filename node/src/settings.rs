//! What a node must know before it has spoken to any gateway.

use core::time::Duration;

use fyber_proto::{MAX_DATAGRAM, MAX_FIRMWARE, MIN_DATAGRAM, ResetCause, SuiteSet, is_label};

/// A node's own settings. Start from [`Settings::default`] and change fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The largest UDP payload to send or receive, from 64 to 1232 (the default). A path that
    /// silently drops datagrams of this size is found out, and smaller ones are used.
    pub datagram_size: u16,
    /// How long to wait for an answer until the round trip has been measured; 1 s by default.
    /// Round trips of up to 30 s work with any value, but one that fits saves packets.
    pub first_timeout: Duration,
    /// The longest pause between attempts to reach the gateway; an hour by default.
    pub max_backoff: Duration,
    /// Limits bursts in both directions, for links with small buffers.
    pub pacing: Option<Pacing>,
    /// How many gateway addresses there are. The node names them by index, and tries each in turn.
    pub gateways: u8,
    /// The suites that may be used, of those linked.
    pub suites: SuiteSet,
    /// The firmware's version as the operator will see it; at most 32 bytes.
    pub firmware: &'static str,
    /// How often the node expects to report. The gateway calls it overdue when it does not.
    pub report_interval: Option<Duration>,
    /// Asks for commands after this long without traffic.
    pub poll_interval: Option<Duration>,
    /// How long a reading may wait for others, so that one use of the link carries them all; not at
    /// all by default. They leave sooner if the queue fills, or the node has another reason to speak.
    pub hold: Duration,
    /// Why the device has started, for the gateway to show. It costs each boot a round trip and two
    /// small writes, so leave it out where every wake-up is a boot.
    pub reset_cause: Option<ResetCause>,
    /// Whether the application [takes](crate::Node::take_setting) the operator's settings. If so,
    /// the node is not settled while one waits for it.
    #[cfg(feature = "settings")]
    pub takes_settings: bool,
}

/// At most `burst` datagrams every `interval`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pacing {
    /// At least 1.
    pub burst: u8,
    /// At most a minute.
    pub interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            datagram_size: MAX_DATAGRAM as u16,
            first_timeout: Duration::from_secs(1),
            max_backoff: Duration::from_secs(3600),
            pacing: None,
            gateways: 1,
            suites: SuiteSet::LINKED,
            firmware: "",
            report_interval: None,
            poll_interval: None,
            hold: Duration::ZERO,
            reset_cause: None,
            #[cfg(feature = "settings")]
            takes_settings: false,
        }
    }
}

impl Settings {
    /// Names the first setting that is out of range.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let require = |holds: bool, rule| holds.then_some(()).ok_or(rule);
        require(
            (MIN_DATAGRAM..=MAX_DATAGRAM).contains(&self.datagram_size.into()),
            "the datagram size must be from 64 to 1232",
        )?;
        require(
            (10..=120_000).contains(&millis(self.first_timeout)),
            "the first timeout must be from 10 ms to 120 s",
        )?;
        require(self.max_backoff.as_secs() >= 1, "the longest back-off must be at least 1 s")?;
        require(
            self.pacing.is_none_or(|pace| pace.burst > 0 && millis(pace.interval) <= 60_000),
            "pacing needs a burst of at least 1 and an interval of at most 60 s",
        )?;
        require(self.gateways > 0, "there must be a gateway address")?;
        require(
            is_label(self.firmware, MAX_FIRMWARE),
            "the firmware version must have at most 32 bytes and no control characters",
        )?;
        require(
            self.poll_interval.is_none_or(|interval| interval.as_secs() >= 1),
            "the poll interval must be at least 1 s",
        )
    }

    pub(crate) fn interval_seconds(&self) -> Option<u32> {
        self.report_interval.map(|interval| interval.as_secs().try_into().unwrap_or(u32::MAX))
    }

    pub(crate) fn supported(&self) -> SuiteSet {
        self.suites.intersection(SuiteSet::LINKED)
    }
}

/// Saturates at 49 days, which keeps the node's timers in 32 bits.
pub(crate) fn millis(duration: Duration) -> u32 {
    u32::try_from(duration.as_millis()).unwrap_or(u32::MAX)
}
