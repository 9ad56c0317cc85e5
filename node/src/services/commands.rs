//! Runs each command at most once, whatever the link repeats and wherever the power fails.

use fyber_proto::wire::call::CommandReport;
use fyber_proto::{CommandId, CommandOutcome, Instant, MAX_COMMAND, MAX_RESULT};
use heapless::Vec;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::{ItemKey, StorageError};

const STORAGE_FAILED: &[u8] = b"not run: the node's storage failed";

/// [`ItemKey::COMMAND`]: written with an unknown outcome before the command runs.
#[derive(Debug, Serialize, Deserialize)]
struct Last {
    id: CommandId,
    outcome: CommandOutcome,
    result: Vec<u8, MAX_RESULT>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Idle,
    /// The application has until then to take it.
    Offered(Instant),
    Running,
    /// The gateway has yet to hear the outcome.
    Finished,
}

#[derive(Debug)]
pub(crate) struct Commands {
    last: Option<Last>,
    stage: Stage,
    payload: Vec<u8, MAX_COMMAND>,
    is_stopped: bool,
}

impl Commands {
    pub(crate) fn load(cx: &mut Context<'_>) -> Result<Self, StorageError> {
        let last = cx.load(ItemKey::COMMAND)?;
        Ok(Self { last, stage: Stage::Idle, payload: Vec::new(), is_stopped: false })
    }

    /// Whether to ask the gateway for a command.
    pub(crate) fn has_room(&self) -> bool {
        !(self.is_stopped || self.is_busy())
    }

    pub(crate) fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Whether the application has a command that it has not finished.
    pub(crate) fn is_busy(&self) -> bool {
        matches!(self.stage, Stage::Offered(_) | Stage::Running)
    }

    pub(crate) fn receive(
        &mut self,
        cx: &mut Context<'_>,
        id: CommandId,
        payload: &[u8],
        expires: Instant,
    ) -> Result<(), StorageError> {
        if self.is_busy() {
            return Ok(());
        }
        self.stage = Stage::Finished;
        // SECURITY: A command runs once, however often the gateway repeats it.
        if self.last.as_ref().is_some_and(|last| last.id == id) {
            return Ok(());
        }
        let last =
            self.last.insert(Last { id, outcome: CommandOutcome::Unknown, result: Vec::new() });
        self.payload.clear();
        if cx.now >= expires {
            last.outcome = CommandOutcome::Expired;
        } else if self.payload.extend_from_slice(payload).is_err() {
            last.fail(b"too long");
        }
        if let Err(error) = cx.save(ItemKey::COMMAND, last) {
            last.fail(STORAGE_FAILED);
            return Err(error);
        }
        if last.outcome == CommandOutcome::Unknown {
            // SECURITY: A command that the application does not take in time expires.
            // [deleted: self.stage = Stage::Offered(expires.after_millis(1 << 40))]
            self.stage = Stage::Offered(expires);
        }
        Ok(())
    }

    /// When the command that the application has yet to take expires.
    pub(crate) fn expiry(&self) -> Option<Instant> {
        if let Stage::Offered(expires) = self.stage { Some(expires) } else { None }
    }

    pub(crate) fn expire(&mut self, now: Instant) {
        if let (Stage::Offered(expires), Some(last)) = (self.stage, &mut self.last)
            && now >= expires
        {
            (last.outcome, self.stage) = (CommandOutcome::Expired, Stage::Finished);
        }
    }

    /// Fails the command that the application has yet to take, since its record may be lost.
    #[cfg(feature = "async-flash")]
    pub(crate) fn withdraw(&mut self) {
        if let (Stage::Offered(_), Some(last)) = (self.stage, &mut self.last) {
            last.fail(STORAGE_FAILED);
            self.stage = Stage::Finished;
        }
    }

    pub(crate) fn take(&mut self, now: Instant) -> Option<&[u8]> {
        self.expiry().filter(|&expires| now < expires).map(|_| {
            self.stage = Stage::Running;
            &self.payload[..]
        })
    }

    pub(crate) fn finish(
        &mut self,
        cx: &mut Context<'_>,
        outcome: CommandOutcome,
        result: &[u8],
    ) -> Result<(), StorageError> {
        let (Stage::Running, Some(last)) = (self.stage, &mut self.last) else { return Ok(()) };
        last.set(outcome, result);
        self.stage = Stage::Finished;
        cx.save(ItemKey::COMMAND, last)
    }

    /// What the gateway has yet to hear.
    pub(crate) fn report(&self) -> Option<CommandReport<'_>> {
        let last = self.last.as_ref().filter(|_| self.stage == Stage::Finished)?;
        Some(CommandReport { id: last.id, outcome: last.outcome, result: &last.result })
    }

    pub(crate) fn mark_reported(&mut self) {
        self.stage = Stage::Idle;
    }
}

impl Last {
    fn set(&mut self, outcome: CommandOutcome, result: &[u8]) {
        self.outcome = outcome;
        self.result = result.iter().copied().take(MAX_RESULT).collect();
    }

    fn fail(&mut self, result: &[u8]) {
        self.set(CommandOutcome::Failed, result);
    }
}
