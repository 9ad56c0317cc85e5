//! The application's part in firmware updates: its stamp, its keys and its approval.

use core::ops::RangeInclusive;

use embedded_storage::nor_flash::{NorFlash, ReadNorFlash};
use fyber_node::embassy::Link;
use fyber_node::update::{self, BootSlots, Firmware, STAMP_SIZE, Stamp, Updatable, buffer_size};
use fyber_node::{Settings, Storage};
use static_cell::ConstStaticCell;

use crate::{Board, Fault, Slots, VERSION};

/// The keys that `FYBER_UPDATE_KEYS` names, as `build.rs` has read them.
const KEYS: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/update_keys.rs"));
/// The chips are made for no more than this, so anything else is the firmware's mistake.
const PLAUSIBLE_CELSIUS: RangeInclusive<f32> = -40.0..=125.0;

impl<A: ReadNorFlash, D: NorFlash, T: NorFlash> Slots for BootSlots<A, D, T> {
    type With<S: Storage> = Updatable<S, Self, &'static mut [u8]>;

    fn is_on_trial(&mut self) -> bool {
        update::Slots::is_on_trial(self) == Ok(true)
    }

    fn join<B: Board, S: Storage>(
        self,
        storage: S,
        settings: &mut Settings,
    ) -> Result<Self::With<S>, Fault> {
        const SIZE: usize = buffer_size(KEYS);
        static BUFFER: ConstStaticCell<[u8; SIZE]> = ConstStaticCell::new([0; SIZE]);

        let stamp = Stamp::parse(stamp::<B>()).ok_or(Fault::Stamp)?;
        settings.firmware = stamp.version;
        let address = bootloader::Layout::linked().active.start;
        let mut firmware = Firmware::stamped(stamp, address, KEYS);
        firmware.trial = B::TRIAL.into();
        Ok(Updatable::new(storage, firmware, self, &mut BUFFER.take()[..])?)
    }
}

/// The image's one stamp, as `fyber update sign` has filled it in.
fn stamp<B: Board>() -> &'static [u8; STAMP_SIZE] {
    let built: &'static _ = const { &Stamp::unsigned(B::NAME, VERSION).to_bytes() };
    // SAFETY: it reads a local. The compiler then no longer knows the bytes, and cannot fold them.
    unsafe { (&raw const built).read_volatile() }
}

/// A thermometer works if it can measure. The tests overwrite this function to make bad firmware.
#[inline(never)]
pub(crate) fn approve_if_plausible(link: Link<'_>, celsius: f32) {
    if PLAUSIBLE_CELSIUS.contains(&celsius) {
        link.approve_firmware();
    }
}
