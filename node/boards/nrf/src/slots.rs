//! The bootloader's slots.

use bootloader::{Layout, SharedFlash, partition};
use embassy_nrf::nvmc::Nvmc;
use fyber_node::update::BootSlots;

use crate::Partition;

pub type Slots = BootSlots<Partition, Partition, Partition>;

pub fn open(flash: &'static SharedFlash<Nvmc<'static>>) -> Slots {
    let Layout { active, dfu, state } = Layout::linked();
    let [active, dfu, state] = [active, dfu, state].map(|region| partition(flash, 0, region));
    BootSlots::new(active, dfu, state)
}
