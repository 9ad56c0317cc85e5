//! The bootloader's slots, which are in a file of the host's.

use bootloader::{Layout, Partition, SharedFlash, partition};
use fyber_node::update::BootSlots;
use mps2::HostSlots;
use static_cell::StaticCell;

type Slot = Partition<'static, HostSlots>;

pub type Slots = BootSlots<Slot, Slot, Slot>;

pub fn open() -> Slots {
    static FLASH: StaticCell<SharedFlash<HostSlots>> = StaticCell::new();
    let Layout { active, dfu, state } = Layout::linked();
    let flash = &*FLASH.init(SharedFlash::new(HostSlots::open(dfu.end).into()));
    let [active, dfu, state] = [active, dfu, state].map(|region| partition(flash, 0, region));
    BootSlots::new(active, dfu, state)
}
