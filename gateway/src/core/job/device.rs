//! A device's row, as the protocol needs it.

use std::sync::Arc;

use fyber_proto::setting::Summary;
use fyber_proto::{KeyId, Secret, Suite, SuiteSet, TicketId};

use crate::core::ids::DeviceRow;

#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub(crate) row: DeviceRow,
    pub(crate) name: Arc<str>,
    pub(crate) class: String,
    pub(crate) revoked: bool,
    pub(crate) suspended: bool,
    /// Rises when the credential is replaced or locked out, and when a node key becomes current.
    pub(crate) epoch: i64,
    pub(crate) ticket: Option<Ticket>,
    /// The suites that the firmware had code for at its last Full; empty before the first.
    pub(crate) supported: SuiteSet,
    pub(crate) keys: Vec<KeyState>,
    /// Whether any command is waiting or sent, expired or not.
    pub(crate) command_waiting: bool,
    /// Whether its last ordinary session had the feature for updates. That only tells the operator.
    pub(crate) can_update: bool,
    /// Whether a report on its firmware would lead to an offer, a go-ahead or an outcome.
    pub(crate) update_waiting: bool,
    /// What its node last said of its settings as a whole, if its firmware takes any.
    pub(crate) settings: Option<Summary>,
    /// Whether those differ from what the operator wants, or may.
    pub(crate) settings_waiting: bool,
}

impl Device {
    pub(crate) fn is_locked_out(&self) -> bool {
        self.revoked || self.suspended
    }
}

/// A device whose row an operator has changed: revoked, moved, given a command, and so on.
#[derive(Debug)]
pub struct Change(pub(crate) Device);

/// Where one suite's keys stand for one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyState {
    pub(crate) suite: Suite,
    /// The gateway key that the node was enrolled with, or last used in a Full. `None` while a
    /// suite that is being added has only a candidate node key.
    pub(crate) gateway_key: Option<KeyId>,
    /// The generation of the node's current key; enrolment's is 0.
    pub(crate) generation: Option<u8>,
    /// The generation of a registered key that has yet to complete a Full.
    pub(crate) candidate: Option<u8>,
    /// An operator has asked for a new node key.
    pub(crate) rotate: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    pub(crate) id: TicketId,
    pub(crate) secret: Secret,
    pub(crate) suite: Suite,
    /// The class's suites at the ticket's Full.
    pub(crate) allowed: Vec<Suite>,
    /// Wall clock of the Full, and of the last Full or Rekey.
    pub(crate) full_millis: i64,
    pub(crate) issued_millis: i64,
}
