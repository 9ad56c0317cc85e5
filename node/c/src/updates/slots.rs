//! The slot and the bootloader, behind the application's callbacks.

use core::ffi::c_int;

use ::fyber_node::flash::FlashStorage;
use ::fyber_node::update::{Consent, Firmware, STAMP_SIZE, Slots, Stamp, Updatable, Verified};
use ::fyber_node::update::{WRITE_SIZE, buffer_size};
use ::fyber_node::{Settings, StorageError};
use embedded_storage::nor_flash::{NorFlash, ReadNorFlash};

use super::*;
use crate::argument::{bytes, bytes_mut, input, text};
use crate::config::seconds;
use crate::error::*;
use crate::flash::Flash;
use crate::handle::{Guard, Node};
use crate::start::Detail;

pub(crate) type State = Updatable<FlashStorage<Flash>, Bootloader, &'static mut [u8]>;
pub(crate) type Keys = [&'static [u8]; FYBER_MAX_KEYS];

const _: () = assert!(size_of::<fyber_stamp>() == STAMP_SIZE);
const _: () = assert!(FYBER_UPDATE_BUFFER_SIZE == buffer_size(&[&[0; 1952]]));
const _: () = assert!(FYBER_UPDATE_BUFFER_SIZE_87 == buffer_size(&[&[0; 2592]]));

/// `keys` is a place that stays while the node runs.
pub(crate) unsafe fn join(
    state: FlashStorage<Flash>,
    updates: *const fyber_updates,
    (keys, guard): (*mut Keys, &'static Guard),
    settings: &mut Settings,
    detail: &mut Detail<'_>,
) -> Result<State> {
    // SAFETY: each pointer is null or valid for as long as the header asks.
    unsafe {
        let it = input(updates)?;
        if it.install.is_none()
            || it.keys.is_null()
            || it.is_on_trial.is_some() && it.confirm.is_none()
        {
            return Err(FYBER_ERR_NULL);
        }
        if it.key_count > FYBER_MAX_KEYS {
            return Err(FYBER_ERR_INVALID);
        }
        keys.write([&[]; FYBER_MAX_KEYS]);
        for (index, key) in (*keys).iter_mut().enumerate().take(it.key_count) {
            let given = it.keys.add(index).read_unaligned();
            *key = bytes(given.bytes.cast(), given.size)?;
        }
        let keys = &(&*keys)[..it.key_count];

        let mut firmware = match it.stamp.cast::<[u8; STAMP_SIZE]>().as_ref() {
            Some(stamp) => {
                let stamp = Stamp::parse(stamp).ok_or(FYBER_ERR_UTF8)?;
                settings.firmware = stamp.version;
                Firmware::stamped(stamp, it.address, keys)
            }
            None => Firmware::new(text(it.board)?, it.sequence, it.size, keys),
        };
        firmware.trial = seconds(it.trial_s).unwrap_or(firmware.trial);
        if it.read_running.is_none() {
            firmware.size = 0;
        }
        let buffer = bytes_mut(it.buffer, it.buffer_size)?;
        if buffer.len() < buffer_size(keys) {
            return Err(FYBER_ERR_TOO_SHORT);
        }
        let bootloader = Bootloader {
            slot: Flash::for_writes_of(WRITE_SIZE, it.slot, guard)?,
            context: it.context,
            read_running: it.read_running,
            install: it.install,
            is_on_trial: it.is_on_trial,
            confirm: it.confirm,
            guard,
            may_be_marked: false,
        };
        Updatable::new(state, firmware, bootloader, buffer).map_err(|error| detail.explain(error))
    }
}

pub(super) fn set_consent(node: &mut Node, consent: u32) -> Result {
    node.set_update_consent(match consent {
        FYBER_CONSENT_INSTALL => Consent::Install,
        FYBER_CONSENT_DOWNLOAD => Consent::Download,
        FYBER_CONSENT_NOTHING => Consent::Nothing,
        _ => return Err(FYBER_ERR_INVALID),
    });
    Ok(())
}

pub(super) fn judge(node: &mut Node, is_approved: bool) {
    if is_approved { node.approve_firmware() } else { node.reject_firmware() }
}

pub(crate) struct Bootloader {
    slot: Flash,
    context: *mut c_void,
    read_running: fyber_read_fn,
    install: fyber_install_fn,
    is_on_trial: fyber_is_on_trial_fn,
    confirm: fyber_confirm_fn,
    guard: &'static Guard,
    /// An `install` that has failed may yet have asked for a swap.
    may_be_marked: bool,
}

impl Bootloader {
    /// A reset would swap in whatever the slot holds, verified or not.
    fn unmarked_slot(&mut self) -> Result<&mut Flash, StorageError> {
        (!self.may_be_marked).then_some(&mut self.slot).ok_or(StorageError::Failed)
    }

    /// `None` stands for a callback that is missing.
    fn check(&self, result: Option<c_int>) -> Result<(), StorageError> {
        self.guard.check(result.unwrap_or(-1)).or(Err(StorageError::Failed))
    }
}

impl Slots for Bootloader {
    fn capacity(&self) -> u32 {
        self.slot.driver.size
    }

    fn page_size(&self) -> u32 {
        self.slot.driver.page_size
    }

    fn read_running(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        let (to, length) = (bytes.as_mut_ptr(), bytes.len());
        // SAFETY: the callback is the application's, with its own context.
        self.check(self.read_running.map(|read| unsafe { read(self.context, offset, to, length) }))
    }

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        self.slot.read(offset, bytes).or(Err(StorageError::Failed))
    }

    fn erase(&mut self, offset: u32) -> Result<(), StorageError> {
        let end = offset.wrapping_add(self.page_size());
        self.unmarked_slot()?.erase(offset, end).or(Err(StorageError::Failed))
    }

    fn write(&mut self, offset: u32, bytes: &[u8; WRITE_SIZE]) -> Result<(), StorageError> {
        #[repr(align(4))]
        struct Aligned([u8; WRITE_SIZE]);
        self.unmarked_slot()?.write(offset, &Aligned(*bytes).0).or(Err(StorageError::Failed))
    }

    fn install(&mut self, image: Verified<'_>) -> Result<(), StorageError> {
        self.may_be_marked = true;
        // SAFETY: as for `read_running`.
        self.check(self.install.map(|it| unsafe { it(self.context, image.size, image.sequence) }))
    }

    fn is_on_trial(&mut self) -> Result<bool, StorageError> {
        // SAFETY: as for `read_running`.
        let answer = self.is_on_trial.map_or(0, |ask| unsafe { ask(self.context) });
        self.check(Some(answer.min(0))).map(|()| answer > 0)
    }

    fn confirm(&mut self) -> Result<(), StorageError> {
        // SAFETY: as for `read_running`.
        self.check(Some(self.confirm.map_or(0, |confirm| unsafe { confirm(self.context) })))
    }
}
