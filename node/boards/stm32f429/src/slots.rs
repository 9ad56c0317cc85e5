//! The bootloader's slots, which are in the first bank.

use bootloader::{Layout, Partition, SharedFlash, partition};
use embassy_stm32::flash::{Bank1Region1, Bank1Region3, Blocking};
use fyber_node::update::BootSlots;
use static_cell::StaticCell;

use crate::uncached::Uncached;

type SmallSectors = Uncached<Bank1Region1<'static, Blocking>>;
type LargeSectors = Uncached<Bank1Region3<'static, Blocking>>;
type Slot = Partition<'static, LargeSectors>;

pub type Slots = BootSlots<Slot, Slot, Partition<'static, SmallSectors>>;

pub fn open(small: SmallSectors, large: LargeSectors) -> Slots {
    static SMALL: StaticCell<SharedFlash<SmallSectors>> = StaticCell::new();
    static LARGE: StaticCell<SharedFlash<LargeSectors>> = StaticCell::new();
    let (small_base, large_base) = (small.0.0.base(), large.0.0.base());
    let small = &*SMALL.init(SharedFlash::new(small.into()));
    let large = &*LARGE.init(SharedFlash::new(large.into()));

    let Layout { active, dfu, state } = Layout::linked();
    let [active, dfu] = [active, dfu].map(|slot| partition(large, large_base, slot));
    BootSlots::new(active, dfu, partition(small, small_base, state))
}
