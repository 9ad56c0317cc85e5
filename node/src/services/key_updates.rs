//! The steps of a key update, and the limits that keep a faulty one from draining the battery.

use core::ops::Range;

use fyber_proto::kem::PrivateKey;
use fyber_proto::wire::Writer;
use fyber_proto::wire::call::Request;
use fyber_proto::{Instant, KeyId, Suite};
use serde::{Deserialize, Serialize};

use crate::Failure;
use crate::connection::{Connection, Intent};
use crate::context::Context;
use crate::keys::SuiteKeys;
use crate::saved::SavedBoot;

/// How long key updates rest after one fails.
const REST_MILLIS: u64 = 6 * 3600 * 1000;
/// More than it takes to change every key of every suite.
const MAX_FULLS: u8 = 40;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct KeyUpdates {
    /// Maintenance Fulls since the gateway last had nothing to update.
    fulls: u8,
    /// `None` if the rest began before this boot, until there is a clock to count it from.
    rest_until: Option<Instant>,
}

impl KeyUpdates {
    pub(super) fn new(boot: &SavedBoot) -> Self {
        Self { fulls: 0, rest_until: (boot.resting_boots == 0).then(Instant::default) }
    }

    /// They also rest during a trial, so that a revert finds the keys as it left them.
    pub(super) fn is_resting(&mut self, cx: &Context<'_>) -> bool {
        let rest_until = *self.rest_until.get_or_insert(cx.now.after_millis(REST_MILLIS));
        cx.now < rest_until || cx.shared.is_on_trial
    }

    pub(super) fn rest(&mut self, cx: &mut Context<'_>) {
        *self = Self { fulls: 0, rest_until: Some(cx.now.after_millis(REST_MILLIS)) };
        let saved = cx.shared.boot.rest_keys(cx.storage);
        cx.report_failure(saved);
    }

    /// The gateway has nothing more to update.
    pub(super) fn note_finished(&mut self) {
        self.fulls = 0;
    }

    pub(super) fn ask_for_full(
        &mut self,
        connection: &mut Connection,
        suite: Suite,
    ) -> Result<(), Failure> {
        self.fulls += 1;
        // SECURITY: A gateway cannot keep the node running Fulls for ever.
        if self.fulls > MAX_FULLS {
            return Err(Failure::NoProgress);
        }
        connection.intent = Some(Intent { suite, maintenance: true, redirected: true, key_age: 0 });
        Ok(())
    }
}

/// Whether the current session may change the keys of `suite`.
pub(super) fn may_update(cx: &Context<'_>, connection: &Connection, suite: Suite) -> bool {
    // SECURITY: Keys change only in a maintenance session, which no stolen ticket can make.
    let in_maintenance = connection.in_maintenance();
    // SECURITY: The node stores keys only for a suite that it may use.
    let is_supported = cx.settings().supported().contains(suite);
    // SECURITY: The reserve's keys change only under the reserve, so they do not fall with Fyber.
    let is_strong_enough = suite != Suite::RESERVE || connection.suite() == Some(suite);
    in_maintenance && is_supported && is_strong_enough
}

/// Stores the key at `key_at` in `buffer` as the suite's candidate, which the next Full tries.
pub(super) fn install_gateway_key(
    cx: &mut Context<'_>,
    connection: &mut Connection,
    suite: Suite,
    id: KeyId,
    buffer: &mut [u8],
    key_at: Range<usize>,
) -> Result<(), Failure> {
    SuiteKeys::install(cx, suite, id, buffer, key_at)?;
    connection.set_candidate_silent(suite, false);
    Ok(())
}

/// Writes the request that registers the node's key for `suite`: a new one if `fresh`.
pub(super) fn write_node_key(
    cx: &mut Context<'_>,
    suite: Suite,
    fresh: bool,
    out: &mut Writer<'_>,
) -> Result<(), Failure> {
    let mut keys = SuiteKeys::load(cx, suite)?;
    if fresh {
        keys.rotate(cx, suite)?;
    }
    let (generation, seed) = keys.node_key(cx, suite, 0).ok_or(Failure::KeyMismatch)?;
    out.put(&Request::NodeKey { suite, generation })?;
    PrivateKey::generate(suite, seed, out.reserve(suite.public_key_size())?)
        .or(Err(Failure::Protocol))?;
    Ok(())
}
