//! What the boards with an nRF52840 share: the chip's start, its flash, and the thermometer's parts.

#![no_std]

mod chip;
#[cfg(feature = "updates")]
mod slots;
mod watchdog;

use core::cell::RefCell;
use core::ops::Range;

use app::Fault;
use defmt_rtt as _;
use embassy_embedded_hal::flash::partition::BlockingPartition;
use embassy_nrf::mode::Blocking;
use embassy_nrf::nvmc::Nvmc;
use embassy_nrf::peripherals::{NVMC, RNG, TEMP};
use embassy_nrf::rng::Rng;
use embassy_nrf::temp::{self, Temp};
use embassy_nrf::{Peri, bind_interrupts};
use embassy_sync::blocking_mutex::NoopMutex;
use embassy_sync::blocking_mutex::raw::NoopRawMutex;
use fyber_node::ResetCause;
use fyber_node::embassy::Link;
#[cfg(debug_assertions)]
use panic_probe as _;
use static_cell::StaticCell;

pub use chip::{Crystal, start};
pub use watchdog::Watchdog;

#[cfg(feature = "updates")]
use crate::slots::Slots;

#[cfg(not(feature = "updates"))]
type Slots = ();
type Partition = BlockingPartition<'static, NoopRawMutex, Nvmc<'static>>;

const QUEUE: Range<u32> = 0xd_0000..0xf_0000;
const STATE: Range<u32> = 0xf_0000..0xf_c000;

bind_interrupts!(struct Irqs {
    TEMP => temp::InterruptHandler;
});

/// The chip's own temperature sensor.
pub struct Thermometer(Temp<'static>);

impl Thermometer {
    /// Takes the sensor, which draws nothing between readings.
    pub fn new(peripheral: Peri<'static, TEMP>) -> Self {
        Self(Temp::new(peripheral, Irqs))
    }

    /// Degrees Celsius, in quarters.
    pub async fn read(&mut self) -> f32 {
        // The sensor is only accurate on the crystal.
        let _crystal = Crystal::start();
        self.0.read().await.to_num()
    }
}

/// The chip's random generator.
pub struct Entropy(Rng<'static, Blocking>);

impl Entropy {
    /// Takes the generator, which runs only while it is read.
    pub fn new(peripheral: Peri<'static, RNG>) -> Self {
        let rng = Rng::new_blocking(peripheral);
        rng.set_bias_correction(true);
        Self(rng)
    }

    /// A seed for the network stack.
    pub fn seed(&mut self) -> u64 {
        self.0.blocking_next_u64()
    }
}

impl fyber_node::Entropy for Entropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        self.0.blocking_fill_bytes(bytes);
    }
}

/// Starts the node on the chip's flash.
pub fn start_node<B: app::Board>(
    controller: Peri<'static, NVMC>,
    entropy: Entropy,
    reset: ResetCause,
) -> Result<Link<'static>, Fault> {
    static FLASH: StaticCell<NoopMutex<RefCell<Nvmc<'static>>>> = StaticCell::new();
    let flash = &*FLASH.init(NoopMutex::new(RefCell::new(Nvmc::new(controller))));
    let [state, queue] = [STATE, QUEUE]
        .map(|Range { start, end }| (Partition::new(flash, start, end - start), 0..end - start));
    #[cfg(feature = "updates")]
    let slots = slots::open(flash);
    #[cfg(not(feature = "updates"))]
    let slots = ();

    static NODE: app::NodeCell<Partition, Partition, Slots, Entropy> = StaticCell::new();
    app::start_node::<B, _, _, _, _>(&NODE, state, queue, slots, entropy, reset)
}
