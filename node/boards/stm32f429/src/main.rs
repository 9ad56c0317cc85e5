//! The thermometer on a Nucleo STM32F429ZI, over its Ethernet port.

#![no_std]
#![no_main]

mod chip;
#[cfg(feature = "updates")]
mod slots;
mod uncached;

use core::fmt;
use core::ops::Range;

use app::Board as _;
use defmt_rtt as _;
use embassy_executor::Spawner;
use embassy_stm32::adc::{Adc, SampleTime, Temperature};
use embassy_stm32::eth::{self, Ethernet, GenericPhy, PacketQueue, Sma};
use embassy_stm32::flash::{Bank2Region1, Bank2Region3, Blocking, Flash};
use embassy_stm32::gpio::{Level, Output, OutputOpenDrain, Pull, Speed};
use embassy_stm32::peripherals::{ADC1, ETH, ETH_SMA, IWDG, RNG};
use embassy_stm32::rng::{self, Rng};
use embassy_stm32::wdg::IndependentWatchdog;
use embassy_stm32::{bind_interrupts, uid};
#[cfg(debug_assertions)]
use panic_probe as _;
use static_cell::{ConstStaticCell, StaticCell};

#[cfg(feature = "updates")]
use crate::slots::Slots;
use crate::uncached::Uncached;

#[cfg(not(feature = "updates"))]
type Slots = ();

/// Within the second bank's 16 KiB sectors: all four.
const STATE: Range<u32> = 0..0x1_0000;
/// Within its 128 KiB sectors: the last three.
const QUEUE: Range<u32> = 0x8_0000..0xe_0000;
/// The sensor's factory readings at 30 and 110 degrees, with a 3.3 V supply.
const CALIBRATION: *const [u16; 2] = 0x1fff_7a2c as _;

type Device = Ethernet<'static, ETH, GenericPhy<Sma<'static, ETH_SMA>>>;

bind_interrupts!(struct Irqs {
    ETH => eth::InterruptHandler;
    HASH_RNG => rng::InterruptHandler<RNG>;
});

struct Board {
    adc: Adc<'static, ADC1>,
    sensor: Temperature,
    led: Output<'static>,
    watchdog: IndependentWatchdog<'static, IWDG>,
}

impl app::Board for Board {
    const NAME: &str = "stm32f429";
    const GATEWAYS: &str = env!("FYBER_GATEWAY", "set FYBER_GATEWAY to the gateway's HOST[:PORT]");

    async fn temperature(&mut self) -> f32 {
        let sample = f32::from(self.adc.blocking_read(&mut self.sensor, SampleTime::CYCLES480));
        // SAFETY: system memory is always mapped, and never changes.
        let [cool, hot] = unsafe { CALIBRATION.read() }.map(f32::from);
        let tenths = 300.0 + 800.0 * (sample - cool) / (hot - cool);
        f32::from(tenths as i16) / 10.0
    }

    fn set_led(&mut self, on: bool) {
        self.led.set_level(on.into());
    }

    fn feed_watchdog(&mut self) {
        self.watchdog.pet();
    }

    fn log(&mut self, line: fmt::Arguments<'_>) {
        defmt::info!("{}", defmt::Display2Format(&line));
    }
}

struct Entropy(Rng<'static, RNG>);

impl fyber_node::Entropy for Entropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill_bytes(bytes);
    }
}

#[embassy_executor::task]
async fn net_task(mut runner: embassy_net::Runner<'static, Device>) -> ! {
    runner.run().await
}

/// A locally administered address, from the chip's serial number.
fn mac_address() -> [u8; 6] {
    let mut address = [0x02, 0, 0, 0, 0, 0];
    for (index, byte) in uid::uid().into_iter().enumerate() {
        address[1 + index % 5] ^= byte;
    }
    address
}

#[embassy_executor::main]
async fn main(spawner: Spawner) -> ! {
    let (p, reset) = chip::start();
    // Before revision 3, reads of the second bank go wrong unless PA12 stays low. Embassy's check of
    // that also wants it pulled down. The pin is D+ of the user's USB port, which is therefore unusable.
    let _pa12 = OutputOpenDrain::new_pull(p.PA12, Level::Low, Speed::Low, Pull::Down);

    let mut watchdog = IndependentWatchdog::new(p.IWDG, Board::WATCHDOG_TIMEOUT.as_micros() as u32);
    watchdog.unleash();
    let adc = Adc::new(p.ADC1);
    let led = Output::new(p.PB0, Level::Low, Speed::Low);
    let mut board = Board { sensor: adc.enable_temperature(), adc, led, watchdog };

    let mut rng = Rng::new(p.RNG, Irqs);

    // As a constant, since a `StaticCell` would be filled from a copy of 9 KB on the stack.
    static PACKETS: ConstStaticCell<PacketQueue<2, 4>> = ConstStaticCell::new(PacketQueue::new());
    #[rustfmt::skip]
    let device = Ethernet::new(
        PACKETS.take(), p.ETH, Irqs,
        p.PA1, p.PA7, p.PC4, p.PC5, p.PG13, p.PB13, p.PG11, // RMII
        mac_address(), p.ETH_SMA, p.PA2, p.PC1,
    );
    let (stack, runner) = app::start_ethernet(device, rng.next_u64());
    spawner.spawn(net_task(runner).unwrap());

    let flash = Flash::new_blocking(p.FLASH).into_blocking_regions();
    let (state, queue) =
        ((Uncached(flash.bank2_region1), STATE), (Uncached(flash.bank2_region3), QUEUE));
    #[cfg(feature = "updates")]
    let slots = slots::open(Uncached(flash.bank1_region1), Uncached(flash.bank1_region3));
    #[cfg(not(feature = "updates"))]
    let slots = ();

    type Node = app::NodeCell<
        Uncached<Bank2Region1<'static, Blocking>>,
        Uncached<Bank2Region3<'static, Blocking>>,
        Slots,
        Entropy,
    >;
    static NODE: Node = StaticCell::new();
    let link =
        app::start_node::<Board, _, _, _, _>(&NODE, state, queue, slots, Entropy(rng), reset);
    app::run(&mut board, spawner, stack, link, reset).await
}
