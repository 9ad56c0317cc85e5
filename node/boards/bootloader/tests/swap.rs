//! The bootloader on a flash that loses power and drops writes. Run it on the host:
//! `cargo test -p bootloader --target host-tuple`.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use bootloader::{Watchdog, prepare};
use embassy_boot::{BlockingFirmwareState, State};
use embedded_storage::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};

const PAGE: usize = 256;
const STATE: Range<usize> = 0..PAGE;
const ACTIVE: Range<usize> = PAGE..4 * PAGE;
const DFU: Range<usize> = 4 * PAGE..8 * PAGE;
const OLD: u8 = 1;
const NEW: u8 = 2;

fn image(version: u8) -> Vec<u8> {
    (0..ACTIVE.len()).map(|at| (at % 251) as u8 ^ version).collect()
}

#[derive(Clone, Default)]
struct Chip {
    bytes: RefCell<Vec<u8>>,
    /// The start of a page that ignores writes, without the driver noticing.
    deaf_page: Cell<Option<usize>>,
    /// How many more bytes change before the power fails.
    power: Cell<Option<usize>>,
    is_watched: Cell<bool>,
    /// Erases since the watchdog was fed.
    hunger: Cell<u32>,
}

impl Chip {
    /// The old firmware has fetched the new, and asked for a swap.
    fn marked() -> Self {
        let bytes = [vec![0xff; PAGE], image(OLD), image(NEW), vec![0xff; PAGE]].concat();
        let chip = Self { bytes: bytes.into(), ..Self::default() };
        BlockingFirmwareState::new(Region(&chip, STATE), &mut [0; 4]).mark_updated().unwrap();
        chip
    }

    fn on_trial() -> Self {
        let chip = Self::marked();
        assert_eq!(chip.boot(), Some(NEW));
        chip
    }

    fn state(&self) -> State {
        State::from(&self.bytes.borrow()[..4])
    }

    /// The version that is started, which must be whole.
    fn boot(&self) -> Option<u8> {
        self.is_watched.set(false);
        prepare(Region(self, ACTIVE), Region(self, DFU), Region(self, STATE), self).ok()?;
        let active = &self.bytes.borrow()[ACTIVE];
        let version = [OLD, NEW].into_iter().find(|&version| image(version) == active);
        Some(version.expect("a torn image is started"))
    }

    /// The chip after a job that loses power at each byte in turn.
    fn cuts<T>(&self, job: impl Fn(&Self) -> T) -> impl Iterator<Item = Self> {
        (0..).map_while(move |bytes| {
            let chip = self.clone();
            chip.power.set(Some(bytes));
            job(&chip);
            (chip.power.take() == Some(0)).then_some(chip)
        })
    }

    fn change(&self, at: usize, new: impl Fn(u8) -> u8) -> Result<(), NorFlashErrorKind> {
        let byte = &mut self.bytes.borrow_mut()[at];
        if self.power.get() == Some(0) {
            return Err(NorFlashErrorKind::Other);
        }
        let is_deaf = self.deaf_page.get() == Some(at - at % PAGE);
        *byte = if is_deaf { *byte | new(*byte) } else { new(*byte) };
        self.power.update(|power| power.map(|bytes| bytes - 1));
        Ok(())
    }
}

impl Watchdog for Chip {
    fn start(&self) {
        self.is_watched.set(true);
    }

    fn feed(&self) {
        self.hunger.set(0);
    }
}

struct Region<'a>(&'a Chip, Range<usize>);

impl ErrorType for Region<'_> {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Region<'_> {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        let region = &self.0.bytes.borrow()[self.1.clone()];
        bytes.copy_from_slice(&region[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.1.len()
    }
}

impl NorFlash for Region<'_> {
    const WRITE_SIZE: usize = 4;
    const ERASE_SIZE: usize = PAGE;

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        let addresses = self.1.start + offset as usize..;
        addresses.zip(bytes).try_for_each(|(at, new)| self.0.change(at, |old| old & new))
    }

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        assert_eq!(self.0.hunger.replace(1), 0, "the watchdog is not fed between erases");
        (from..to).try_for_each(|at| self.0.change(self.1.start + at as usize, |_| 0xff))
    }
}

#[test]
fn only_a_swap_or_a_revert_starts_the_watchdog() {
    let chip = Chip::marked();
    for (version, is_watched) in [(NEW, true), (OLD, true), (OLD, false)] {
        assert_eq!((chip.boot(), chip.is_watched.get()), (Some(version), is_watched));
    }
}

#[test]
fn a_swap_that_loses_power_goes_on_and_can_be_reverted() {
    let mut count = 0;
    for chip in Chip::marked().cuts(Chip::boot) {
        // A cut just after the last step looks like a trial that has ended.
        if chip.boot() == Some(NEW) {
            assert!(chip.is_watched.get());
            count += 1;
        }
        assert_eq!((chip.boot(), chip.state()), (Some(OLD), State::Revert));
    }
    assert!(count > 4 * ACTIVE.len());
}

#[test]
fn a_revert_that_loses_power_goes_on() {
    let versions: Vec<_> = Chip::on_trial().cuts(Chip::boot).map(|chip| chip.boot()).collect();
    assert!(versions.len() > 4 * ACTIVE.len());
    assert!(versions.iter().all(|&version| version == Some(OLD)));
}

#[test]
fn a_confirmation_that_loses_power_leaves_one_image_for_good() {
    let confirm = |chip: &Chip| {
        chip.feed();
        let _ = BlockingFirmwareState::new(Region(chip, STATE), &mut [0; 4]).mark_booted();
    };
    let versions: Vec<_> =
        Chip::on_trial().cuts(confirm).map(|chip| [chip.boot(), chip.boot()]).collect();
    assert_eq!(versions[0], [Some(OLD); 2]);
    assert!(versions[1..].iter().all(|&found| found == [Some(NEW); 2]));
}

#[test]
fn a_write_that_fails_in_silence_is_repeated_before_anything_starts() {
    let slots = (ACTIVE.start..DFU.end).step_by(PAGE);
    // A swap does not write the first page of the DFU slot.
    for page in slots.filter(|&page| page != DFU.start) {
        let chip = Chip::marked();
        chip.deaf_page.set(Some(page));
        assert_eq!((chip.boot(), chip.is_watched.get()), (None, true));
        chip.deaf_page.set(None);
        assert_eq!([chip.boot(), chip.boot()], [Some(NEW), Some(OLD)]);
    }
}

#[test]
fn a_boot_without_a_swap_lets_the_watchdog_run_out() {
    let chip = Chip::on_trial();
    assert_eq!(chip.boot(), Some(OLD));
    chip.hunger.set(1);
    assert_eq!((chip.boot(), chip.hunger.get()), (Some(OLD), 1));
}
