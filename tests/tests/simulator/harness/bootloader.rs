//! The layout of a device's flash, and embassy-boot on it.

use std::ops::Range;

use embassy_boot::{BootLoader, BootLoaderConfig};
use embedded_storage::nor_flash::{
    ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash, check_erase, check_read, check_write,
};
use fyber_node::flash::FlashStorage;
use fyber_node::flash::testing::{RamFlash, Tear};
use fyber_node::update::{BootSlots, Updatable, Updater, buffer_size};
use fyber_node::{ItemKey, Storage, StorageError};

use super::Build;

pub(crate) const PAGE: u32 = 4096;
pub(crate) const STATE: Range<u32> = 0..12 * PAGE;
pub(super) const QUEUE: Range<u32> = 12 * PAGE..16 * PAGE;
pub(crate) const ACTIVE: Range<u32> = 16 * PAGE..20 * PAGE;
pub(crate) const SLOT: Range<u32> = 20 * PAGE..25 * PAGE;
pub(crate) const BOOT_STATE: Range<u32> = 25 * PAGE..26 * PAGE;
/// How much larger each slot is on a chip for firmware of a real size.
const EXTRA_ROOM: u32 = 60 * PAGE;

/// A chip as it leaves the factory. Only one with firmware has slots.
pub(crate) fn program(firmware: Option<Build>, tear: Tear) -> RamFlash {
    let Some(build) = firmware else { return RamFlash::new((QUEUE.end / PAGE) as usize, tear) };
    let extra = if build.code.is_some() { 2 * EXTRA_ROOM } else { 0 };
    let mut flash = RamFlash::new(((BOOT_STATE.end + extra) / PAGE) as usize, tear);
    // embassy-boot writes a word of its state again if the power has torn it.
    flash.allow_rewrites(BOOT_STATE.start + extra..BOOT_STATE.end + extra);
    let mut image = build.image();
    image.resize(image.len().next_multiple_of(8), 0xff);
    flash.write(ACTIVE.start, &image).unwrap();
    flash
}

/// Runs the bootloader, and returns the build that then starts, unless the power has failed.
///
/// # Panics
///
/// If the active slot is not exactly one of `builds`.
pub(crate) fn boot(flash: &RamFlash, builds: &[Build]) -> Option<Build> {
    let [active, dfu, state] = partitions(flash);
    let mut running = vec![0; active.capacity()];
    let prepared =
        BootLoader::new(BootLoaderConfig { active, dfu, state }).prepare_boot(&mut [0; 1024]);
    if !flash.is_powered() {
        return None;
    }
    prepared.expect("the bootloader fails");
    flash.clone().read(ACTIVE.start, &mut running).unwrap();
    let build = builds.iter().find(|build| running.starts_with(&build.image()));
    Some(*build.expect("the bootloader starts an image that nobody has built"))
}

/// Gives what the node is to find in place of an item.
pub(crate) type Forgery = Box<dyn Fn(ItemKey, &[u8]) -> Vec<u8>>;

/// With slots or without.
pub(crate) struct EitherStorage {
    inner: Box<dyn Storage>,
    pub(super) forgery: Option<Forgery>,
}

impl EitherStorage {
    pub(crate) fn open(flash: &RamFlash, build: Option<Build>) -> Option<Self> {
        Self::with_slots_on(flash, flash, build)
    }

    /// With the slots on a copy of the chip that has no power.
    pub(crate) fn with_dead_slots(flash: &RamFlash, build: Option<Build>) -> Option<Self> {
        let mut dead = flash.snapshot();
        dead.cut_power_after(0);
        dead.erase(0, PAGE).unwrap_err();
        Self::with_slots_on(flash, &dead, build)
    }

    fn with_slots_on(flash: &RamFlash, slots: &RamFlash, build: Option<Build>) -> Option<Self> {
        let storage = FlashStorage::open(flash.clone(), STATE).ok()?;
        let Some(build) = build else {
            return Some(Self { inner: Box::new(storage), forgery: None });
        };
        let [active, dfu, state] = partitions(slots);
        let (firmware, slots) = (build.firmware(), BootSlots::new(active, dfu, state));
        let buffer = vec![0; buffer_size(firmware.keys)];
        let inner = Box::new(Updatable::new(storage, firmware, slots, buffer).unwrap());
        Some(Self { inner, forgery: None })
    }
}

impl Storage for EitherStorage {
    fn read(&mut self, key: ItemKey, buffer: &mut [u8]) -> Result<Option<usize>, StorageError> {
        let length = self.inner.read(key, buffer)?;
        let (Some(length), Some(forge)) = (length, &self.forgery) else { return Ok(length) };
        let forged = forge(key, &buffer[..length]);
        buffer[..forged.len()].copy_from_slice(&forged);
        Ok(Some(forged.len()))
    }

    fn write(&mut self, key: ItemKey, value: &[u8]) -> Result<(), StorageError> {
        self.inner.write(key, value)
    }

    fn updater(&mut self) -> Option<Updater<'_>> {
        self.inner.updater()
    }
}

/// The active slot, the other one and the bootloader's state.
pub(crate) fn partitions(flash: &RamFlash) -> [Partition; 3] {
    let extra = (flash.capacity() as u32).saturating_sub(BOOT_STATE.end) / 2;
    let active = ACTIVE.start..ACTIVE.end + extra;
    let slot = active.end..SLOT.end + 2 * extra;
    let state = slot.end..BOOT_STATE.end + 2 * extra;
    [active, slot, state].map(|range| Partition(flash.clone(), range))
}

/// Unlike Embassy's, it owns its handle to the chip.
pub(crate) struct Partition(RamFlash, Range<u32>);

impl ErrorType for Partition {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Partition {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        check_read(self, offset, bytes.len()).expect("a read beyond the partition");
        self.0.read(self.1.start + offset, bytes)
    }

    fn capacity(&self) -> usize {
        self.1.len()
    }
}

impl NorFlash for Partition {
    const WRITE_SIZE: usize = 8;
    const ERASE_SIZE: usize = PAGE as usize;

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        check_write(self, offset, bytes.len()).expect("a write beyond the partition");
        self.0.write(self.1.start + offset, bytes)
    }

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        check_erase(self, from, to).expect("an erase beyond the partition");
        self.0.erase(self.1.start + from, self.1.start + to)
    }
}
