//! One setting in flash: the value in force, and the last one that was rejected.

use fyber_proto::setting::{Digest, Held, MAX_ENCODED, MAX_REJECTION, MAX_SETTINGS};
use fyber_proto::wire::{Reader, Writer};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::saved::HEADER_SIZE;
use crate::{ItemKey, StorageError};

/// The most bytes in an item.
pub(crate) const SIZE: usize = HEADER_SIZE + 4 + 2 + MAX_ENCODED + 10 + MAX_REJECTION;

/// [`ItemKey::setting`]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Slot<'a> {
    key: Digest,
    /// The setting as it came, or nothing. A rejection leaves it, since the application goes on
    /// with it, and needs it again after a restart.
    pub(crate) accepted: &'a [u8],
    #[serde(borrow)]
    rejected: Option<Rejected<'a>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Rejected<'a> {
    content: Digest,
    /// Under other firmware the rejection does not count, so the gateway offers the value again.
    firmware: Digest,
    reason: &'a str,
}

impl<'a> Slot<'a> {
    pub(crate) fn accepting(key: Digest, accepted: &'a [u8]) -> Self {
        Self { key, accepted, rejected: None }
    }

    pub(crate) fn rejecting(
        cx: &mut Context<'_>,
        key: Digest,
        accepted: &'a [u8],
        content: Digest,
        reason: &'a str,
    ) -> Self {
        let reason = reason.get(..reason.floor_char_boundary(MAX_REJECTION)).unwrap_or_default();
        Self { key, accepted, rejected: Some(Rejected { content, firmware: firmware(cx), reason }) }
    }

    /// What the gateway is told of it. A slot of which it is told nothing is free.
    pub(crate) fn held(&self, cx: &mut Context<'_>) -> Option<Held> {
        let (content, is_rejected) = match self.rejected {
            Some(rejected) if rejected.firmware == firmware(cx) => (rejected.content, true),
            _ if self.accepted.is_empty() => return None,
            _ => (Digest::of(self.accepted), false),
        };
        Some(Held { key: self.key, content, is_rejected })
    }

    pub(crate) fn reason(&self) -> Option<&'a str> {
        self.rejected.map(|rejected| rejected.reason)
    }
}

fn firmware(cx: &mut Context<'_>) -> Digest {
    let version = Digest::of(cx.settings().firmware.as_bytes());
    #[cfg(feature = "updates")]
    if let Some(updater) = cx.storage.updater() {
        return Digest((version.to_number() ^ updater.firmware.sequence as u32).to_le_bytes());
    }
    version
}

pub(crate) fn read<'b>(
    cx: &mut Context<'_>,
    number: u8,
    buffer: &'b mut [u8; SIZE],
) -> Result<Option<Slot<'b>>, StorageError> {
    let content = cx.owner().read(cx.storage, ItemKey::setting(number), buffer)?;
    Ok(content.and_then(|content| Reader(content).get().ok()))
}

#[inline(never)]
pub(crate) fn write(
    cx: &mut Context<'_>,
    number: u8,
    slot: Option<&Slot<'_>>,
) -> Result<(), StorageError> {
    let mut buffer = [0; SIZE];
    let mut item = Writer::new(&mut buffer);
    if let Some(slot) = slot {
        let header = cx.owner().header();
        item.bytes(&header).and_then(|()| item.put(slot)).or(Err(StorageError::Full))?;
    }
    cx.storage.write(ItemKey::setting(number), item.written())
}

/// Shows `visit` each slot that is in flash: its number, its content and what is held in it.
pub(crate) fn each(
    cx: &mut Context<'_>,
    mut visit: impl FnMut(u8, Slot<'_>, Option<Held>),
) -> Result<(), StorageError> {
    // One copy of the loop serves every caller.
    #[inline(never)]
    fn run(
        cx: &mut Context<'_>,
        visit: &mut dyn FnMut(u8, Slot<'_>, Option<Held>),
    ) -> Result<(), StorageError> {
        let buffer = &mut [0; SIZE];
        for number in 0..MAX_SETTINGS as u8 {
            if let Some(slot) = read(cx, number, buffer)? {
                visit(number, slot, slot.held(cx));
            }
        }
        Ok(())
    }
    run(cx, &mut visit)
}

/// How many slots hold something.
pub(crate) fn count(cx: &mut Context<'_>) -> Result<u8, StorageError> {
    let mut count = 0;
    each(cx, |_, _, held| count += u8::from(held.is_some())).map(|()| count)
}

/// The slot that has this key, or else one that is free.
pub(crate) fn find(cx: &mut Context<'_>, key: Digest) -> Result<Option<u8>, StorageError> {
    let (mut own, mut used) = (None, 0_u32);
    each(cx, |number, slot, held| {
        own = own.or((slot.key == key).then_some(number));
        used |= u32::from(held.is_some()) << number;
    })?;
    Ok(own.or(Some(used.trailing_ones() as u8).filter(|&free| usize::from(free) < MAX_SETTINGS)))
}
