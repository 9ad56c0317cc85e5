//! Stands in for `slots.rs` in a library without updates.

use fyber_node::Settings;
use fyber_node::flash::FlashStorage;

use super::fyber_updates;
use crate::error::{FYBER_ERR_UNSUPPORTED, Result};
use crate::flash::Flash;
use crate::handle::{Guard, Node};
use crate::start::Detail;

pub(crate) type State = FlashStorage<Flash>;
pub(crate) struct Keys;

pub(crate) unsafe fn join(
    state: State,
    updates: *const fyber_updates,
    _: (*mut Keys, &'static Guard),
    _: &mut Settings,
    _: &mut Detail<'_>,
) -> Result<State> {
    updates.is_null().then_some(state).ok_or(FYBER_ERR_UNSUPPORTED)
}

pub(super) fn set_consent(_: &mut Node, _: u32) -> Result {
    Err(FYBER_ERR_UNSUPPORTED)
}

pub(super) fn judge(_: &mut Node, _: bool) {}
