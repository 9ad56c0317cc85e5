//! The firmware that has been released, and a bootloader that checks what it is given.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use embedded_storage::nor_flash::{NorFlash, ReadNorFlash};
use fyber_fuzz::messages::written;
use fyber_gateway::Package;
use fyber_node::StorageError;
use fyber_node::update::{Firmware, Slots, Verified, WRITE_SIZE};
use fyber_proto::update::{CONTEXT, Manifest};
use ml_dsa::{ExpandedSigningKey, MlDsa44};

use crate::board::{Flash, QUEUE};

const PAGE: u32 = 1024;
pub const SLOT: Range<u32> = QUEUE.end..QUEUE.end + 3 * PAGE;
const BOARD: &str = "board";

pub struct Release {
    pub sequence: u64,
    pub manifest: Vec<u8>,
    pub signature: Vec<u8>,
    pub image: Vec<u8>,
    /// Whether it is for this board, and signed by the node's key.
    pub is_genuine: bool,
}

fn key(seed: u8) -> ExpandedSigningKey<MlDsa44> {
    ExpandedSigningKey::from_seed(&[seed; 32].into())
}

/// The last is the factory's.
pub static RELEASES: LazyLock<[Release; 5]> = LazyLock::new(|| {
    [(2, BOARD, 0), (3, BOARD, 0), (4, "another", 0), (5, BOARD, 1), (1, BOARD, 0)].map(
        |(sequence, board, signer)| {
            let mut image = vec![0; 2500 + 100 * sequence as usize];
            fastrand::Rng::with_seed(0).fill(&mut image);
            image.rotate_right(sequence as usize);
            let (size, hash) = (image.len() as u32, Package::hash_of(&image));
            let manifest = Manifest { board, version: "v", sequence, size, hash, placement: None };
            let manifest = written(|out| manifest.emit(out));
            let signature = key(signer).sign_deterministic(&manifest, CONTEXT).unwrap();
            let is_genuine = (board, signer) == (BOARD, 0);
            Release {
                sequence,
                manifest,
                signature: signature.encode().to_vec(),
                image,
                is_genuine,
            }
        },
    )
});

#[derive(Clone, Copy)]
enum Boot {
    Stays,
    Swaps(&'static Release),
    Reverts(&'static Release),
}

/// Clones are handles to one bootloader.
#[derive(Clone)]
pub struct Bootloader {
    flash: Flash,
    running: &'static Release,
    next: Rc<Cell<Boot>>,
    /// Whether the gateway has been given an image that the node may take.
    pub may_be_written: Rc<Cell<bool>>,
}

impl Bootloader {
    pub fn new(flash: Flash) -> Self {
        let next = Rc::new(Cell::new(Boot::Stays));
        Self { flash, running: &RELEASES[4], next, may_be_written: Rc::default() }
    }

    /// Swaps or reverts, and describes the firmware that then runs. The slot stays as it is.
    pub fn start(&mut self) -> Firmware {
        static KEY: LazyLock<Vec<u8>> = LazyLock::new(|| key(0).verifying_key().encode().to_vec());
        static KEYS: LazyLock<[&[u8]; 1]> = LazyLock::new(|| [&KEY]);
        match self.next.replace(Boot::Stays) {
            Boot::Stays => {}
            Boot::Swaps(new) => {
                self.next.set(Boot::Reverts(std::mem::replace(&mut self.running, new)))
            }
            Boot::Reverts(old) => self.running = old,
        }
        Firmware::new(BOARD, self.running.sequence, self.running.image.len() as u32, &*KEYS)
    }

    fn change(&mut self, offset: u32) -> u32 {
        assert!(self.may_be_written.get(), "the slot is changed without a signature");
        assert!(matches!(self.next.get(), Boot::Stays), "the slot is changed while it is needed");
        assert!(offset < self.capacity(), "a change beyond the slot");
        SLOT.start + offset
    }
}

impl Slots for Bootloader {
    fn capacity(&self) -> u32 {
        SLOT.len() as u32
    }

    fn page_size(&self) -> u32 {
        PAGE
    }

    fn read_running(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        bytes.copy_from_slice(&self.running.image[offset as usize..][..bytes.len()]);
        Ok(())
    }

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), StorageError> {
        self.flash.read(SLOT.start + offset, bytes).or(Err(StorageError::Failed))
    }

    fn erase(&mut self, offset: u32) -> Result<(), StorageError> {
        let address = self.change(offset);
        self.flash.erase(address, address + PAGE).or(Err(StorageError::Failed))
    }

    fn write(&mut self, offset: u32, bytes: &[u8; WRITE_SIZE]) -> Result<(), StorageError> {
        let address = self.change(offset);
        self.flash.write(address, bytes).or(Err(StorageError::Failed))
    }

    fn install(&mut self, verified: Verified<'_>) -> Result<(), StorageError> {
        let mut image = vec![0; verified.size as usize];
        self.read(0, &mut image)?;
        let is_allowed = |it: &&Release| it.is_genuine && it.sequence > self.running.sequence;
        let release = RELEASES.iter().filter(is_allowed).find(|release| release.image == image);
        self.next.set(Boot::Swaps(release.expect("the node installs what it must not")));
        Ok(())
    }

    fn is_on_trial(&mut self) -> Result<bool, StorageError> {
        Ok(matches!(self.next.get(), Boot::Reverts(_)))
    }

    fn confirm(&mut self) -> Result<(), StorageError> {
        self.next.set(Boot::Stays);
        Ok(())
    }
}
