//! Datagrams in and out.

use core::ffi::{c_int, c_void};

use ::fyber_node::{Instant, MAX_DATAGRAM, MIN_DATAGRAM};

use crate::argument::bytes_mut;
use crate::error::*;
use crate::handle::{call, fyber_node, tell};

/// The most bytes in a datagram.
pub const FYBER_MAX_DATAGRAM: usize = 1232;
const _: () = assert!(FYBER_MAX_DATAGRAM == MAX_DATAGRAM);

/// Runs the timers, and writes the next datagram into `buffer`, which should hold `datagram_size` bytes.
/// Call it until it returns 0: after any other call, and at the `deadline`. A send that fails is
/// just a lost datagram.
///
/// It returns the length, and sets `*gateway`, unless that is null, to the index of the address to
/// send to. With nothing to send, it reports once any callback for randomness or flash that
/// has failed meanwhile. The node goes on regardless.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_poll_transmit(
    node: *mut fyber_node,
    now: u64,
    buffer: *mut c_void,
    size: usize,
    gateway: *mut u8,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, guard| {
            let buffer = bytes_mut(buffer, size)?;
            if size < MIN_DATAGRAM {
                return Err(FYBER_ERR_TOO_SHORT);
            }
            let Some(transmit) = node.poll_transmit(Instant::from_millis(now), buffer) else {
                return Ok(guard.take_fault());
            };
            if !gateway.is_null() {
                gateway.write(transmit.gateway);
            }
            Ok(transmit.length as c_int)
        })
    }
}

/// Takes in a datagram from the address with the index `gateway`. It is decrypted in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_receive(
    node: *mut fyber_node,
    now: u64,
    datagram: *mut c_void,
    length: usize,
    gateway: u8,
) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        call(node, |node, _| {
            let taken = node.handle_datagram(
                Instant::from_millis(now),
                gateway,
                bytes_mut(datagram, length)?,
            );
            taken.map(|()| 0).or(Err(FYBER_ERR_DROPPED))
        })
    }
}

/// Asks the gateway for commands and settings, even without a reading to send. A boot implies this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_check_in(node: *mut fyber_node) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { tell(node, |node| node.check_in()) }
}
