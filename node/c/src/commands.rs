//! The operator's commands.

use core::ffi::{c_int, c_void};

use ::fyber_node::{Instant, MAX_COMMAND};

use crate::argument::{bytes, bytes_mut};
use crate::error::*;
use crate::handle::{call, fyber_node, tell};

/// The room for the longest command, and a NUL.
pub const FYBER_COMMAND_SIZE: usize = 513;
const _: () = assert!(FYBER_COMMAND_SIZE == MAX_COMMAND + 1);

/// The command has run.
pub const FYBER_COMMAND_DONE: u32 = 0;
/// It has not.
pub const FYBER_COMMAND_FAILED: u32 = 1;
/// Nobody knows.
pub const FYBER_COMMAND_UNKNOWN: u32 = 2;

/// Copies a command to `buffer`, which has `FYBER_COMMAND_SIZE` bytes, with a NUL after it. It returns 1
/// and sets `*length`, unless that is null; or 0 if there is none. A command may hold any bytes.
///
/// Each is given once, also across power cuts, and the next comes only after `fyber_finish_command`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_take_command(
    node: *mut fyber_node,
    now: u64,
    buffer: *mut c_void,
    size: usize,
    length: *mut usize,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            let buffer = bytes_mut(buffer, size)?.get_mut(..FYBER_COMMAND_SIZE);
            let buffer = buffer.ok_or(FYBER_ERR_TOO_SHORT)?;
            let Some(command) = node.take_command(Instant::from_millis(now)) else { return Ok(0) };
            buffer.iter_mut().zip(command.iter().chain(&[0])).for_each(|(to, from)| *to = *from);
            if !length.is_null() {
                length.write_unaligned(command.len());
            }
            Ok(1)
        })
    }
}

/// Reports how the command that was taken went, by a `FYBER_COMMAND_` constant. The operator sees the
/// first 128 bytes of `result`, which may be null if `length` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_finish_command(
    node: *mut fyber_node,
    outcome: u32,
    result: *const c_void,
    length: usize,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            let result = if length == 0 { &[] } else { bytes(result, length)? };
            match outcome {
                FYBER_COMMAND_DONE => node.finish_command(Ok(result)),
                FYBER_COMMAND_FAILED => node.finish_command(Err(result)),
                FYBER_COMMAND_UNKNOWN => node.abandon_command(result),
                _ => return Err(FYBER_ERR_INVALID),
            }
            Ok(0)
        })
    }
}

/// Asks for no more commands until the next start, so that they wait at the gateway.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_stop_taking_commands(node: *mut fyber_node) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { tell(node, |node| node.stop_taking_commands()) }
}
