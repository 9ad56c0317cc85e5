//! A session's latest call, kept so that its response can be sent again.

use crate::core::ids::Serial;
use crate::core::transfer::Transfer;

/// As much as fits beside a pointer.
const SHORT: usize = 12;

#[derive(Debug)]
pub(super) struct Call {
    pub(super) id: u8,
    pub(super) transfer: Transfer,
    /// The exchange that a Rekey opened, which the next call replaces.
    pub(super) rekey: Option<Serial>,
}

#[derive(Default)]
pub(super) enum LastCall {
    #[default]
    None,
    Whole(Box<Call>),
    /// Most sessions rest for hours after a short response, which then takes no allocation.
    Answered {
        id: u8,
        round: u8,
        length: u8,
        response: [u8; SHORT],
    },
}

impl LastCall {
    pub(super) fn get(&mut self) -> Option<&mut Call> {
        *self = self.take().map_or(Self::None, Self::Whole);
        let Self::Whole(call) = self else { return None };
        Some(call)
    }

    pub(super) fn take(&mut self) -> Option<Box<Call>> {
        match std::mem::take(self) {
            Self::None => None,
            Self::Whole(call) => Some(call),
            Self::Answered { id, round, length, response } => {
                let transfer = Transfer::replying(response[..length.into()].into(), round);
                Some(Box::new(Call { id, transfer, rekey: None }))
            }
        }
    }

    pub(super) fn put(&mut self, call: Box<Call>) {
        *self = match call.transfer.reply() {
            Some((reply, round)) if reply.len() <= SHORT && call.rekey.is_none() => {
                let mut response = [0; SHORT];
                response[..reply.len()].copy_from_slice(reply);
                Self::Answered { id: call.id, round, length: reply.len() as u8, response }
            }
            _ => Self::Whole(call),
        };
    }
}
