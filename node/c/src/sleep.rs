//! Deep sleep.

use core::ffi::{c_int, c_void};
use core::time::Duration;

use ::fyber_node::{Instant, RETAINED_SIZE, Wake};

use crate::argument::{Extensible, bytes_mut, input};
use crate::config::fyber_config;
use crate::error::*;
use crate::handle::{Node, call, fyber_node};
use crate::start::{Parts, start};

/// The bytes of RAM that a node keeps through deep sleep.
pub const FYBER_RETAINED_SIZE: usize = 512;
const _: () = assert!(FYBER_RETAINED_SIZE == RETAINED_SIZE);

/// `slept_ms` is known. Without it the node's timers have stood still.
pub const FYBER_WAKE_TIMED: u32 = 1;
/// The image is kept where it can be copied, such as in a file. Its use is then noted in flash.
pub const FYBER_WAKE_NOTE_USE: u32 = 2;

/// The end of a deep sleep.
#[repr(C)]
pub struct fyber_wake {
    /// `sizeof` this structure.
    pub struct_size: usize,
    /// Where `fyber_retain` wrote. If it holds anything else, the node just boots. It is erased, unless
    /// the configuration or the flash is refused first: then try again, or erase it yourself.
    pub image: *mut c_void,
    /// At least `FYBER_RETAINED_SIZE`.
    pub image_size: usize,
    /// `FYBER_WAKE_` flags.
    pub flags: u32,
    /// The time, on a clock that may have started again.
    pub now: u64,
    /// How long it is since `fyber_retain`.
    pub slept_ms: u64,
}

// SAFETY: it has only integers and pointers.
unsafe impl Extensible for fyber_wake {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, slept_ms) + size_of::<u64>();
}

unsafe fn image<'a>(memory: *mut c_void, size: usize) -> Result<&'a mut [u8; RETAINED_SIZE]> {
    // SAFETY: as the caller promises.
    unsafe { bytes_mut(memory, size) }?.first_chunk_mut().ok_or(FYBER_ERR_TOO_SHORT)
}

unsafe fn parse<'a>(given: *const fyber_wake) -> Result<Wake<'a>> {
    // SAFETY: as the caller promises.
    let fyber_wake { image: memory, image_size, flags, now, slept_ms, .. } =
        unsafe { input(given) }?;
    if flags & !(FYBER_WAKE_TIMED | FYBER_WAKE_NOTE_USE) != 0 {
        return Err(FYBER_ERR_UNSUPPORTED);
    }
    // SAFETY: as above.
    let mut wake = Wake::new(unsafe { image(memory, image_size) }?, Instant::from_millis(now));
    if flags & FYBER_WAKE_TIMED != 0 {
        wake = wake.after(Duration::from_millis(slept_ms));
    }
    Ok(if flags & FYBER_WAKE_NOTE_USE != 0 { wake.noting_use() } else { wake })
}

/// Starts a node as `fyber_init` does, but in the session that `fyber_retain` left, and without a write
/// to flash. Firmware that calls neither of the two is smaller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_init_from_sleep(
    node: *mut *mut fyber_node,
    memory: *mut c_void,
    size: usize,
    config: *const fyber_config,
    wake: *const fyber_wake,
) -> c_int {
    // SAFETY: as the caller promises.
    let wake = match unsafe { parse(wake) } {
        Ok(wake) => wake,
        Err(code) => return code,
    };
    let build = |place: &mut _, Parts { credential, settings, state, queue, random }| {
        Node::wake_in(place, wake, credential, settings, state, queue, random).map(drop)
    };
    // SAFETY: as above.
    unsafe { start(node, (memory, size), config, build) }
}

/// Moves the session into RAM that survives deep sleep. The node then takes and sends nothing.
/// Wait for `may_sleep` first, and stay awake on trial. With `queue_memory`, also wait until nothing is
/// `queued`, since those readings are lost.
///
/// The image must never be copied, unless each waking has `FYBER_WAKE_NOTE_USE`: a copy that is put
/// back would use keys and nonces twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_retain(
    node: *mut fyber_node,
    now: u64,
    memory: *mut c_void,
    size: usize,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            node.retain(Instant::from_millis(now), image(memory, size)?);
            Ok(0)
        })
    }
}
