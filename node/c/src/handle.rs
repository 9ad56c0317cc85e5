//! The node in the caller's memory, and the guard that each call passes.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;

use ::fyber_node::{Entropy, Suite, SuiteSet};

use crate::config::fyber_random_fn;
use crate::error::*;
use crate::flash::AnyQueue;
use crate::updates::{Keys, State};

/// The largest number in the name of a suite that is linked. The node's buffer grows with it.
/// cbindgen:ignore
const FYBER_DIMENSION: usize = {
    let (mut suites, mut largest) = (Suite::ALL, 0);
    while let [suite, others @ ..] = suites {
        let (mut name, mut number) = (suite.name().as_bytes().split_at("fyber".len()).1, 0);
        while let [digit @ b'0'..=b'9', rest @ ..] = name {
            (name, number) = (rest, 10 * number + (*digit - b'0') as usize);
        }
        if SuiteSet::LINKED.contains(*suite) && number > largest {
            largest = number;
        }
        suites = others;
    }
    assert!(largest > 0, "enable a suite, such as fyber-node/fyber768+x25519");
    largest
};
/// cbindgen:ignore
const FYBER_UPDATES: usize = cfg!(feature = "updates") as usize;
/// cbindgen:ignore
const FYBER_POINTER_SIZE: usize = size_of::<usize>();

/// The bytes of memory that a node needs.
pub const FYBER_NODE_SIZE: usize = 4160
    + 13 * FYBER_DIMENSION / 4
    + 48 * FYBER_POINTER_SIZE
    + FYBER_UPDATES * (336 + 32 * FYBER_POINTER_SIZE);
/// Their alignment, which an array of `uint64_t` has.
pub const FYBER_NODE_ALIGNMENT: usize = 8;

const _: () = assert!(size_of::<fyber_node>() <= FYBER_NODE_SIZE);
const _: () = assert!(align_of::<fyber_node>() <= FYBER_NODE_ALIGNMENT);

pub(crate) type Node = ::fyber_node::Node<&'static [u8], State, AnyQueue, Random>;

/// A running node. It lies in the memory that `fyber_init` was given, and cannot be moved or copied.
pub struct fyber_node {
    pub(crate) guard: Guard,
    pub(crate) keys: Keys,
    pub(crate) node: MaybeUninit<Node>,
}

/// All that a call from inside a callback may touch.
pub(crate) struct Guard {
    /// A [`Phase`], mixed with this place's address so that a copy counts as not started.
    mark: Cell<usize>,
    /// Which callbacks have failed, until that is reported.
    flash_failed: Cell<u8>,
    random_failed: Cell<u8>,
    /// A read has failed in this call, so what the node would write may lack something.
    is_blind: Cell<u8>,
}

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Ready = 0x4659_5244,
    Busy = 0x4659_4253,
}

impl Guard {
    /// The guard of the memory at `handle`, which stays there for as long as the node runs.
    pub(crate) unsafe fn at(handle: *mut fyber_node) -> Result<&'static Self> {
        if handle.is_null() {
            return Err(FYBER_ERR_NULL);
        }
        if !handle.addr().is_multiple_of(FYBER_NODE_ALIGNMENT) {
            return Err(FYBER_ERR_MISALIGNED);
        }
        // SAFETY: any bytes make a guard, and nothing ever borrows it mutably.
        let guard = unsafe { &(*handle).guard };
        if guard.is(Phase::Busy) { Err(FYBER_ERR_IN_CALLBACK) } else { Ok(guard) }
    }

    fn mark_of(&self, phase: Phase) -> usize {
        phase as usize ^ (&raw const *self).addr()
    }

    pub(crate) fn is(&self, phase: Phase) -> bool {
        self.mark.get() == self.mark_of(phase)
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.mark.set(self.mark_of(phase));
        self.is_blind.set(0);
    }

    pub(crate) fn clear(&self) {
        self.mark.set(0);
        [&self.flash_failed, &self.random_failed, &self.is_blind].iter().for_each(|it| it.set(0));
    }

    /// Notes whether a callback for flash, which has returned `result`, has failed.
    pub(crate) fn check(&self, result: c_int) -> Result {
        self.flash_failed.update(|failed| failed | u8::from(result != 0));
        (result == 0).then_some(()).ok_or(FYBER_ERR_FLASH)
    }

    pub(crate) fn check_read(&self, result: c_int) -> Result {
        // A torn word fails at every start, and the node reads around it.
        if result == FYBER_ERR_FLASH_DAMAGED {
            return Err(result);
        }
        self.check(result).inspect_err(|_| self.is_blind.set(1))
    }

    pub(crate) fn has_read_all(&self) -> bool {
        self.is_blind.get() == 0
    }

    pub(crate) fn take_fault(&self) -> c_int {
        let faults =
            [(&self.flash_failed, FYBER_ERR_FLASH), (&self.random_failed, FYBER_ERR_RANDOM)];
        faults.into_iter().find(|(failed, _)| failed.take() != 0).map_or(0, |(_, code)| code)
    }
}

/// Runs `work` on the node, unless that is not started or is in the middle of another call.
pub(crate) unsafe fn call(
    handle: *mut fyber_node,
    work: impl FnOnce(&mut Node, &Guard) -> Result<c_int>,
) -> c_int {
    // SAFETY: as the caller promises.
    let guard = match unsafe { claim(handle) } {
        Ok(guard) => guard,
        Err(code) => return code,
    };
    // SAFETY: a node that was ready is whole, and being busy keeps every other call from it.
    let result = work(unsafe { (*handle).node.assume_init_mut() }, guard);
    guard.enter(Phase::Ready);
    result.unwrap_or_else(|code| code)
}

/// The same for work that cannot fail.
pub(crate) unsafe fn tell(handle: *mut fyber_node, work: impl FnOnce(&mut Node)) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { call(handle, |node, _| Ok((work(node), 0).1)) }
}

pub(crate) unsafe fn claim(handle: *mut fyber_node) -> Result<&'static Guard> {
    // SAFETY: as the caller promises.
    let guard = unsafe { Guard::at(handle) }?;
    if !guard.is(Phase::Ready) {
        return Err(FYBER_ERR_NOT_STARTED);
    }
    guard.enter(Phase::Busy);
    Ok(guard)
}

pub(crate) struct Random {
    pub(crate) fill: fyber_random_fn,
    pub(crate) context: *mut c_void,
    pub(crate) guard: &'static Guard,
}

impl Entropy for Random {
    fn fill(&mut self, bytes: &mut [u8]) {
        // SAFETY: the callback is the application's, with its own context.
        let fill = |fill: unsafe extern "C" fn(_, _, _) -> _| unsafe {
            fill(self.context, bytes.as_mut_ptr(), bytes.len())
        };
        // The node mixes in its seed and boot counter, and so outlives a generator that fails.
        if self.fill.map_or(-1, fill) != 0 {
            self.guard.random_failed.set(1);
        }
    }
}
