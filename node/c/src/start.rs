//! Starting and stopping a node.

use core::ffi::{c_char, c_int, c_void};
use core::fmt::Display;
use core::mem::MaybeUninit;
use core::slice;

use ::fyber_node::flash::{FlashQueue, FlashStorage, OpenError};
use ::fyber_node::{Credential, Settings, StartError};
use zeroize::Zeroize;

use crate::argument::{bytes, bytes_mut, input, print};
use crate::config::fyber_config;
use crate::error::*;
use crate::flash::{AnyQueue, Flash};
use crate::handle::{FYBER_NODE_SIZE, Guard, Node, Phase, Random, claim, fyber_node};
use crate::updates::{self, State};

/// Starts a node in `memory`, and sets `*node`. The memory has `FYBER_NODE_SIZE` bytes, and is zeroed,
/// as a static array is and as `fyber_deinit` leaves it. This counts a boot in flash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_init(
    node: *mut *mut fyber_node,
    memory: *mut c_void,
    size: usize,
    config: *const fyber_config,
) -> c_int {
    let boot = |place: &mut _, Parts { credential, settings, state, queue, random }| {
        Node::new_in(place, credential, settings, state, queue, random).map(drop)
    };
    // SAFETY: as the caller promises.
    unsafe { start(node, (memory, size), config, boot) }
}

/// What a node is made of.
pub(crate) struct Parts {
    pub(crate) credential: Credential<&'static [u8]>,
    pub(crate) settings: Settings,
    pub(crate) state: State,
    pub(crate) queue: AnyQueue,
    pub(crate) random: Random,
}

pub(crate) unsafe fn start(
    node: *mut *mut fyber_node,
    (memory, size): (*mut c_void, usize),
    config: *const fyber_config,
    build: impl FnOnce(&mut MaybeUninit<Node>, Parts) -> Result<(), StartError>,
) -> c_int {
    let handle = memory.cast::<fyber_node>();
    if node.is_null() {
        return FYBER_ERR_NULL;
    }
    if !node.is_aligned() {
        return FYBER_ERR_MISALIGNED;
    }
    if size < FYBER_NODE_SIZE {
        return FYBER_ERR_TOO_SHORT;
    }
    // SAFETY: the memory is long enough.
    let guard = match unsafe { Guard::at(handle) } {
        Ok(guard) if guard.is(Phase::Ready) => return FYBER_ERR_IN_USE,
        Ok(guard) => guard,
        Err(code) => return code,
    };
    guard.clear();
    guard.enter(Phase::Busy);
    // SAFETY: the memory is now this call's alone, and `node` is checked.
    unsafe {
        let built = gather(handle, guard, config).and_then(|(parts, mut detail)| {
            build(&mut (*handle).node, parts).map_err(|error| detail.explain(error))?;
            guard.has_read_all().then_some(()).ok_or(FYBER_ERR_FLASH)
        });
        if let Err(code) = built {
            wipe(handle, guard);
            return code;
        }
        guard.enter(Phase::Ready);
        node.write(handle);
    }
    0
}

/// Stops a node, and zeroes its keys. Readings that wait in flash stay there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fyber_deinit(node: *mut fyber_node) -> c_int {
    // SAFETY: once claimed, the memory is this call's alone. A node owns nothing outside it.
    unsafe { claim(node).map(|guard| wipe(node, guard)) }.err().unwrap_or(0)
}

unsafe fn wipe(handle: *mut fyber_node, guard: &Guard) {
    // SAFETY: as the caller promises. Nothing reads either field until the next start has written it.
    unsafe {
        let node = (&raw mut (*handle).node).cast::<MaybeUninit<u8>>();
        slice::from_raw_parts_mut(node, size_of::<Node>()).zeroize();
        (&raw mut (*handle).keys).write_bytes(0, 1);
    }
    guard.clear();
}

/// Where the text of an error goes.
pub(crate) struct Detail<'a>(&'a mut [c_char]);

impl Detail<'_> {
    pub(crate) fn explain(&mut self, error: impl Coded + Display) -> c_int {
        print(self.0, &error);
        error.code()
    }
}

#[inline(never)]
unsafe fn gather(
    handle: *mut fyber_node,
    guard: &'static Guard,
    config: *const fyber_config,
) -> Result<(Parts, Detail<'static>)> {
    // SAFETY: each pointer is null or valid, and the node's memory is this call's alone.
    unsafe {
        let config = input(config)?;
        let detail = bytes_mut(config.detail.cast(), config.detail_size).unwrap_or_default();
        detail.fill(0);
        let mut text = Detail(slice::from_raw_parts_mut(detail.as_mut_ptr().cast(), detail.len()));
        let detail = &mut text;

        let mut settings = config.settings()?;
        let credential = Credential::parse(bytes(config.credential, config.credential_size)?);
        let credential = credential.map_err(|error| detail.explain(error))?;
        config.random.ok_or(FYBER_ERR_NULL)?;
        let random = Random { fill: config.random, context: config.random_context, guard };
        let queue = open_queue(&config, guard, detail)?;
        let state =
            open_state(Flash::new(config.state, guard)?).map_err(|it| detail.explain(it))?;
        let keys = &raw mut (*handle).keys;
        let state = updates::join(state, config.updates, (keys, guard), &mut settings, detail)?;
        Ok((Parts { credential, settings, state, queue, random }, text))
    }
}

fn open_state(flash: Flash) -> Result<FlashStorage<Flash>, OpenError> {
    let size = flash.driver.size;
    if !(size / 2).is_multiple_of(flash.segment()) {
        return Err(OpenError::Range("an even number of pages, and at least 2 KiB"));
    }
    FlashStorage::open(flash, 0..size)
}

unsafe fn open_queue(
    config: &fyber_config,
    guard: &'static Guard,
    detail: &mut Detail<'_>,
) -> Result<AnyQueue> {
    let is_durable = !config.queue.is_null();
    // SAFETY: as the caller promises.
    let flash = unsafe {
        match is_durable {
            true => Flash::new(config.queue, guard),
            false => {
                Flash::in_memory(bytes_mut(config.queue_memory, config.queue_memory_size)?, guard)
            }
        }
    }?;
    let (size, page) = (flash.driver.size, flash.segment());
    let entries = FlashQueue::open_with_pages(flash, 0..size, page);
    Ok(AnyQueue { entries: entries.map_err(|error| detail.explain(error))?, is_durable })
}
