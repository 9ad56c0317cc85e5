//! Where a board keeps updates, if it takes any.

use fyber_node::{Settings, Storage};

use crate::{Board, Fault};

/// `BootSlots` for firmware with the feature `updates`, and `()` for firmware without.
pub trait Slots {
    /// What the node is given in place of the storage `S`.
    type With<S: Storage>: Storage;

    /// Whether any reset brings back the firmware before this one.
    fn is_on_trial(&mut self) -> bool;

    /// Joins the slots to the node's storage.
    fn join<B: Board, S: Storage>(
        self,
        storage: S,
        settings: &mut Settings,
    ) -> Result<Self::With<S>, Fault>;
}

impl Slots for () {
    type With<S: Storage> = S;

    fn is_on_trial(&mut self) -> bool {
        false
    }

    fn join<B: Board, S: Storage>(self, storage: S, _: &mut Settings) -> Result<S, Fault> {
        Ok(storage)
    }
}
