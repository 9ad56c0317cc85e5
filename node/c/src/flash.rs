//! Flash behind the application's callbacks, and the queue on that or in RAM.

use core::ffi::{c_int, c_void};
use core::ops::Range;

use embedded_storage::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};
use fyber_node::flash::FlashQueue;
use fyber_node::{MAX_ENTRY, Queue, StorageError};

use crate::argument::{Extensible, input};
use crate::error::*;
use crate::handle::Guard;

/// cbindgen:ignore
const KIB: u32 = 1024;
/// It is part of the format, and so of the build. CMake's `FYBER_WRITE_SIZE` sets it.
/// cbindgen:ignore
const WRITE_SIZE: usize = match option_env!("FYBER_WRITE_SIZE") {
    Some(text) => match usize::from_str_radix(text, 10) {
        Ok(size @ (8 | 16 | 32)) => size,
        _ => panic!("FYBER_WRITE_SIZE must be 8, 16 or 32"),
    },
    None => 16,
};

/// Reads any bytes. Flash with ECC cannot read a word whose write the power has cut short: for that
/// it must return `FYBER_ERR_FLASH_DAMAGED`, or the node cannot start.
pub type fyber_read_fn = Option<
    unsafe extern "C" fn(context: *mut c_void, offset: u32, bytes: *mut u8, length: usize) -> c_int,
>;
/// Writes whole words that are erased, from bytes that are aligned to 4, and returns once they are durable.
pub type fyber_write_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        offset: u32,
        bytes: *const u8,
        length: usize,
    ) -> c_int,
>;
/// Fills whole pages with 0xff, and returns once that is durable.
pub type fyber_erase_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, offset: u32, length: usize) -> c_int>;

/// A partition of NOR flash. Offsets count from its start, and no word is written twice between erases.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fyber_flash {
    /// `sizeof` this structure.
    pub struct_size: usize,
    /// For the callbacks.
    pub context: *mut c_void,
    /// Required.
    pub read: fyber_read_fn,
    /// Required.
    pub write: fyber_write_fn,
    /// Required.
    pub erase: fyber_erase_fn,
    /// Its bytes: whole pages. For state and queue, erase it after changing this.
    pub size: u32,
    /// The bytes that one erase clears: a power of two.
    pub page_size: u32,
    /// The bytes in a word. It must divide CMake's `FYBER_WRITE_SIZE`, which is 16 by default, or
    /// for a slot of updates 32.
    pub write_size: usize,
}

// SAFETY: it has only integers and pointers.
unsafe impl Extensible for fyber_flash {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, write_size) + size_of::<usize>();
}

pub(crate) struct Flash {
    pub(crate) driver: fyber_flash,
    guard: &'static Guard,
}

impl Flash {
    pub(crate) unsafe fn new(driver: *const fyber_flash, guard: &'static Guard) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe { Self::for_writes_of(WRITE_SIZE, driver, guard) }
    }

    pub(crate) unsafe fn for_writes_of(
        write_size: usize,
        driver: *const fyber_flash,
        guard: &'static Guard,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        let driver = unsafe { input(driver) }?;
        if driver.read.is_none() || driver.write.is_none() || driver.erase.is_none() {
            return Err(FYBER_ERR_NULL);
        }
        let fits = driver.page_size.is_power_of_two()
            && driver.size.is_multiple_of(driver.page_size)
            && write_size.is_multiple_of(driver.write_size);
        fits.then_some(Self { driver, guard }).ok_or(FYBER_ERR_INVALID)
    }

    /// RAM that poses as blank flash, so that both queues are the same code.
    pub(crate) fn in_memory(memory: &'static mut [u8], guard: &'static Guard) -> Result<Self> {
        unsafe extern "C" fn read(base: *mut c_void, at: u32, to: *mut u8, length: usize) -> c_int {
            // SAFETY: `Flash` has checked the range.
            unsafe { to.copy_from(base.cast::<u8>().add(at as usize), length) };
            0
        }
        unsafe extern "C" fn write(
            base: *mut c_void,
            at: u32,
            from: *const u8,
            length: usize,
        ) -> c_int {
            // SAFETY: as above.
            unsafe { from.copy_to(base.cast::<u8>().add(at as usize), length) };
            0
        }
        unsafe extern "C" fn erase(base: *mut c_void, at: u32, length: usize) -> c_int {
            // SAFETY: as above.
            unsafe { base.cast::<u8>().add(at as usize).write_bytes(0xff, length) };
            0
        }

        let size = u32::try_from(memory.len()).or(Err(FYBER_ERR_INVALID))? / KIB * KIB;
        if size < 3 * KIB {
            return Err(FYBER_ERR_TOO_SHORT);
        }
        memory.fill(0xff);
        let driver = fyber_flash {
            struct_size: size_of::<fyber_flash>(),
            context: memory.as_mut_ptr().cast(),
            read: Some(read),
            write: Some(write),
            erase: Some(erase),
            size,
            page_size: KIB,
            write_size: 1,
        };
        Ok(Self { driver, guard })
    }

    /// The bytes that the node erases at the least.
    pub(crate) fn segment(&self) -> u32 {
        self.driver.page_size.max(KIB)
    }

    /// Runs `callback` if there is one and the range is inside the partition.
    fn run(&self, offset: u32, length: usize, callback: impl FnOnce() -> Option<c_int>) -> c_int {
        let room = self.driver.size.checked_sub(offset);
        room.filter(|&room| length <= room as usize).and_then(|_| callback()).unwrap_or(-1)
    }

    fn change(
        &self,
        offset: u32,
        length: usize,
        callback: impl FnOnce() -> Option<c_int>,
    ) -> Result<(), NorFlashErrorKind> {
        let result =
            if self.guard.has_read_all() { self.run(offset, length, callback) } else { -1 };
        self.guard.check(result).or(Err(NorFlashErrorKind::Other))
    }
}

impl ErrorType for Flash {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Flash {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        let (fyber_flash { context, read, .. }, length) = (self.driver, bytes.len());
        // SAFETY: the callback is the application's, with its own context.
        let read = || Some(unsafe { read?(context, offset, bytes.as_mut_ptr(), length) });
        self.guard.check_read(self.run(offset, length, read)).or(Err(NorFlashErrorKind::Other))
    }

    fn capacity(&self) -> usize {
        self.driver.size as usize
    }
}

impl NorFlash for Flash {
    const WRITE_SIZE: usize = WRITE_SIZE;
    /// The true size is known only at run time, so whoever opens a range checks it against that.
    const ERASE_SIZE: usize = KIB as usize;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        let (fyber_flash { context, erase, .. }, length) =
            (self.driver, to.wrapping_sub(from) as usize);
        // SAFETY: as for `read`.
        self.change(from, length, || Some(unsafe { erase?(context, from, length) }))
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        let (fyber_flash { context, write, .. }, length) = (self.driver, bytes.len());
        // SAFETY: as for `read`.
        let write = || Some(unsafe { write?(context, offset, bytes.as_ptr(), length) });
        self.change(offset, length, write)
    }
}

pub(crate) struct AnyQueue {
    pub(crate) entries: FlashQueue<Flash>,
    pub(crate) is_durable: bool,
}

impl Queue for AnyQueue {
    fn is_durable(&self) -> bool {
        self.is_durable
    }

    fn positions(&self) -> Range<u64> {
        self.entries.positions()
    }

    fn push(&mut self, entry: &[u8]) -> Result<(), StorageError> {
        self.entries.push(entry)
    }

    fn read(&mut self, position: u64, entry: &mut [u8; MAX_ENTRY]) -> Result<usize, StorageError> {
        self.entries.read(position, entry)
    }

    fn release(&mut self, position: u64) -> Result<(), StorageError> {
        self.entries.release(position)
    }
}
