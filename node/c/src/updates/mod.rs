//! Firmware updates. The header is the same for a library without them.

/// cbindgen:ignore
#[cfg_attr(not(feature = "updates"), path = "absent.rs")]
mod slots;

use core::ffi::{c_char, c_int, c_void};

pub(crate) use self::slots::{Keys, State, join};
use crate::argument::Extensible;
use crate::flash::{fyber_flash, fyber_read_fn};
use crate::handle::{call, fyber_node, tell};

/// The most keys that may sign updates.
pub const FYBER_MAX_KEYS: usize = 4;
/// The room for a manifest and its signature, with keys of ML-DSA-44 or 65.
pub const FYBER_UPDATE_BUFFER_SIZE: usize = 3501;
/// The same if a key is of ML-DSA-87.
pub const FYBER_UPDATE_BUFFER_SIZE_87: usize = 4819;

/// Download and install, as after each start.
pub const FYBER_CONSENT_INSTALL: u32 = 0;
/// Download, but put off the restart.
pub const FYBER_CONSENT_DOWNLOAD: u32 = 1;
/// Put off both, as on a low battery.
pub const FYBER_CONSENT_NOTHING: u32 = 2;

/// What an image says of itself. Make one with `FYBER_DEFINE_STAMP`, and leave reading it to the node.
#[repr(C)]
pub struct fyber_stamp {
    /// By which the signer finds it.
    pub magic: [u8; 16],
    /// What the signer fills in.
    pub sequence_and_size: [u8; 12],
    /// The hardware that the image is for.
    pub board: [c_char; 32],
    /// The image's name for people.
    pub version: [c_char; 32],
}

/// A public key of ML-DSA, as `fyber update c-key` prints it.
#[repr(C)]
pub struct fyber_key {
    /// They must stay while the node runs.
    pub bytes: *const u8,
    /// Their number.
    pub size: usize,
}

/// Has the first `size` bytes of the slot run from the next reset on. They have just been read back,
/// and are as they were signed. Even if it fails, the node leaves the slot alone until its next start.
pub type fyber_install_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, size: u32, sequence: u64) -> c_int>;
/// Returns 1 if a reset would bring back the firmware before this one, 0 if not, or a negative failure.
pub type fyber_is_on_trial_fn = Option<unsafe extern "C" fn(context: *mut c_void) -> c_int>;
/// Ends the trial, so that the running firmware stays.
pub type fyber_confirm_fn = Option<unsafe extern "C" fn(context: *mut c_void) -> c_int>;

/// The running firmware, a slot for the next, and the bootloader that swaps them. What this points
/// to must stay while the node runs, except `slot` and the array `keys`.
#[repr(C)]
pub struct fyber_updates {
    /// `sizeof` this structure.
    pub struct_size: usize,
    /// Where an image is written. The node erases only the pages that it fills.
    pub slot: *const fyber_flash,
    /// For the four callbacks.
    pub context: *mut c_void,
    /// Reads the running image, for a patch. Without it, images come whole.
    pub read_running: fyber_read_fn,
    /// Required.
    pub install: fyber_install_fn,
    /// Null for a bootloader that cannot revert.
    pub is_on_trial: fyber_is_on_trial_fn,
    /// Required with `is_on_trial`.
    pub confirm: fyber_confirm_fn,
    /// Any one may sign an update. Give two or more, so that one which is lost can be replaced.
    pub keys: *const fyber_key,
    /// From 1 to `FYBER_MAX_KEYS`.
    pub key_count: usize,
    /// For the node's own use.
    pub buffer: *mut c_void,
    /// At least `FYBER_UPDATE_BUFFER_SIZE`.
    pub buffer_size: usize,
    /// The running image's stamp. If it is null, images are signed with `--raw`, and `board`,
    /// `sequence` and `size` stand in for it.
    pub stamp: *const fyber_stamp,
    /// The board that an image must be signed for.
    pub board: *const c_char,
    /// The running image's length, or 0 if that is not known.
    pub size: u32,
    /// With a stamp: the address that an image must be linked for.
    pub address: u32,
    /// How long new firmware may take to reach a gateway and to be approved; half an hour by default.
    pub trial_s: u32,
    /// The sequence that the running image was signed with. It keeps older images out, so it must be
    /// part of the image rather than stored state.
    pub sequence: u64,
}

// SAFETY: it has only integers and pointers.
unsafe impl Extensible for fyber_updates {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, sequence) + size_of::<u64>();
}

/// Puts off the download or the restart, or allows them again, by a `FYBER_CONSENT_` constant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_set_update_consent(node: *mut fyber_node, consent: u32) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { call(node, |node, _| slots::set_consent(node, consent).map(|()| 0)) }
}

/// Says that this firmware works; call it after each start. A trial ends once the firmware has also
/// reached a gateway. Without updates it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_approve_firmware(node: *mut fyber_node) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { tell(node, |node| slots::judge(node, true)) }
}

/// Ends a trial at once, for a revert. The image is not tried again until the operator says so.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_reject_firmware(node: *mut fyber_node) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { tell(node, |node| slots::judge(node, false)) }
}
