//! What the operator has decided: classes, keys and limits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fyber_proto::Suite;
use fyber_proto::handshake::Features;

use super::keyring::Keyring;

const DAY: Duration = Duration::from_secs(86_400);
/// What this gateway understands beyond version 1.
pub(super) const FEATURES: Features = Features::COMPACT_BATCHES
    .union(Features::RESETS)
    .union(Features::UPDATES)
    .union(Features::SETTINGS);

/// The suites and timers of a group of devices.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Class {
    /// The suites allowed, in order of preference.
    pub suites: Vec<Suite>,
    /// The longest that a session's keys and ticket are used.
    pub rekey_interval: Duration,
    /// The longest between Full exchanges.
    pub full_interval: Duration,
}

impl Class {
    /// A class with a daily Rekey and a Full every 30 days.
    pub fn new(suites: impl Into<Vec<Suite>>) -> Self {
        Self { suites: suites.into(), rekey_interval: DAY, full_interval: 30 * DAY }
    }

    /// The suites that a member holds keys for: the allowed ones, then the reserve.
    pub fn provisioned(&self) -> impl Iterator<Item = Suite> {
        let reserve = (!self.suites.contains(&Suite::RESERVE)).then_some(Suite::RESERVE);
        self.suites.iter().copied().chain(reserve)
    }
}

/// Bounds on the state that traffic can create.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Unconfirmed handshakes beyond which a new one must first prove its address.
    pub cookie_threshold: usize,
    /// Unconfirmed handshakes, of about 4 KB each, beyond which the busiest source loses its oldest.
    pub handshakes: usize,
    /// Jobs waiting for the store, beyond which nodes are told to come back later.
    pub jobs: usize,
    /// KEM computations waiting, beyond which first messages are dropped.
    pub computations: usize,
    /// Calls and Resumes a second for one device, beyond which it is told to come back later. A Full
    /// or a Rekey counts as ten, a fetch of firmware as a tenth, and a device may run 20 seconds ahead.
    pub device_rate: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            cookie_threshold: 1024,
            handshakes: 16_384,
            jobs: 8192,
            computations: 2048,
            device_rate: 100,
        }
    }
}

/// Everything that the core is configured with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// The gateway's keys.
    pub keyring: Arc<Keyring>,
    /// The classes by name.
    pub classes: BTreeMap<String, Arc<Class>>,
    /// Bounds on state.
    pub limits: Limits,
    /// The additions to the protocol that a node is granted if it claims them.
    #[doc(hidden)]
    pub features: Features,
}

impl Policy {
    /// The default classes and limits.
    pub fn new(keyring: Arc<Keyring>) -> Self {
        Self {
            keyring,
            classes: Self::default_classes(),
            limits: Limits::default(),
            features: FEATURES,
        }
    }

    /// `constrained`, which rests on a research KEM alone; `standard`; `high`; and `nist`.
    pub fn default_classes() -> BTreeMap<String, Arc<Class>> {
        [
            ("constrained", Class::new([Suite::FYBER576, Suite::FYBER648])),
            ("standard", Class::new([Suite::FYBER768_X25519])),
            ("high", Class::new([Suite::FYBER864_X25519, Suite::FYBER1152_X25519])),
            ("nist", Class::new([Suite::MLKEM768_X25519])),
        ]
        .map(|(name, class)| (name.to_owned(), Arc::new(class)))
        .into()
    }
}
