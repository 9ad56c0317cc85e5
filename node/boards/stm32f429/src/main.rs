//! The thermometer on a Nucleo STM32F429ZI, over its Ethernet port.

#![no_std]
#![no_main]

use core::fmt;
use core::ops::Range;

use defmt_rtt as _;
use embassy_executor::Spawner;
use embassy_stm32::adc::{Adc, SampleTime, Temperature};
use embassy_stm32::eth::{self, Ethernet, GenericPhy, PacketQueue, Sma};
use embassy_stm32::flash::{Bank2Region1, Bank2Region3, Blocking, Flash};
use embassy_stm32::gpio::{Level, Output, Speed};
use embassy_stm32::peripherals::{ADC1, ETH, ETH_SMA, IWDG, RNG};
use embassy_stm32::rng::{self, Rng};
use embassy_stm32::time::Hertz;
use embassy_stm32::wdg::IndependentWatchdog;
use embassy_stm32::{bind_interrupts, rcc, uid};
#[cfg(debug_assertions)]
use panic_probe as _;
use static_cell::StaticCell;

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

/// 168 MHz from the debugger's 8 MHz, which also gives the random generator its 48 MHz.
fn clocks() -> embassy_stm32::Config {
    let mut config = embassy_stm32::Config::default();
    config.rcc.hse = Some(rcc::Hse { freq: Hertz::mhz(8), mode: rcc::HseMode::Bypass });
    config.rcc.pll_src = rcc::PllSource::HSE;
    config.rcc.pll = Some(rcc::Pll {
        prediv: rcc::PllPreDiv::DIV4,
        mul: rcc::PllMul::MUL168,
        divp: Some(rcc::PllPDiv::DIV2),
        divq: Some(rcc::PllQDiv::DIV7),
        divr: None,
    });
    config.rcc.sys = rcc::Sysclk::PLL1_P;
    config.rcc.apb1_pre = rcc::APBPrescaler::DIV4;
    config.rcc.apb2_pre = rcc::APBPrescaler::DIV2;
    config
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
    let p = embassy_stm32::init(clocks());

    let mut watchdog = IndependentWatchdog::new(p.IWDG, app::WATCHDOG_TIMEOUT.as_micros() as u32);
    watchdog.unleash();
    let adc = Adc::new(p.ADC1);
    let led = Output::new(p.PB0, Level::Low, Speed::Low);
    let mut board = Board { sensor: adc.enable_temperature(), adc, led, watchdog };

    let mut rng = Rng::new(p.RNG, Irqs);

    static PACKETS: StaticCell<PacketQueue<2, 4>> = StaticCell::new();
    #[rustfmt::skip]
    let device = Ethernet::new(
        PACKETS.init_with(PacketQueue::new), p.ETH, Irqs,
        p.PA1, p.PA7, p.PC4, p.PC5, p.PG13, p.PB13, p.PG11, // RMII
        mac_address(), p.ETH_SMA, p.PA2, p.PC1,
    );
    let (stack, runner) = app::start_network(device, rng.next_u64());
    spawner.spawn(net_task(runner).unwrap());

    let flash = Flash::new_blocking(p.FLASH).into_blocking_regions();
    let (state, queue) = ((flash.bank2_region1, STATE), (flash.bank2_region3, QUEUE));

    static NODE: app::NodeCell<Bank2Region1<Blocking>, Bank2Region3<Blocking>, Entropy> =
        StaticCell::new();
    let link = app::start_node::<Board, _, _, _>(&NODE, state, queue, Entropy(rng));
    app::run(&mut board, spawner, stack, link).await
}
