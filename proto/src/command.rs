//! Commands from the operator, and what became of them.

use serde::{Deserialize, Serialize};

/// The most bytes in a command.
pub const MAX_COMMAND: usize = 512;
/// The most bytes in a command's result.
pub const MAX_RESULT: usize = 128;

/// What a node did with a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CommandOutcome {
    /// It ran and succeeded.
    Done,
    /// It failed, or could not be started.
    Failed,
    /// It arrived too late, and did not run.
    Expired,
    /// The node lost power after accepting it.
    Unknown,
}
