//! The thermometer on an nRF52840 DK. Its second USB port is an Ethernet adapter (CDC-NCM).

#![no_std]
#![no_main]

mod usb;

use core::cell::RefCell;
use core::fmt;
use core::ops::Range;

use defmt_rtt as _;
use embassy_embedded_hal::flash::partition::BlockingPartition;
use embassy_executor::Spawner;
use embassy_nrf::config::{HfclkSource, LfclkSource};
use embassy_nrf::gpio::{Level, Output, OutputDrive};
use embassy_nrf::mode::Blocking;
use embassy_nrf::nvmc::Nvmc;
use embassy_nrf::rng::Rng;
use embassy_nrf::temp::{self, Temp};
use embassy_nrf::{bind_interrupts, wdt};
use embassy_sync::blocking_mutex::NoopMutex;
use embassy_sync::blocking_mutex::raw::NoopRawMutex;
#[cfg(debug_assertions)]
use panic_probe as _;
use static_cell::StaticCell;

const QUEUE: Range<u32> = 0xd_0000..0xf_0000;
const STATE: Range<u32> = 0xf_0000..0xf_c000;

bind_interrupts!(struct Irqs {
    TEMP => temp::InterruptHandler;
});

struct Board {
    sensor: Temp<'static>,
    led: Output<'static>,
    watchdog: wdt::WatchdogHandle,
}

impl app::Board for Board {
    const GATEWAYS: &str = env!("FYBER_GATEWAY", "set FYBER_GATEWAY to the gateway's HOST[:PORT]");

    async fn temperature(&mut self) -> f32 {
        self.sensor.read().await.to_num()
    }

    fn set_led(&mut self, on: bool) {
        self.led.set_level(Level::from(!on));
    }

    fn feed_watchdog(&mut self) {
        self.watchdog.pet();
    }

    fn log(&mut self, line: fmt::Arguments<'_>) {
        defmt::info!("{}", defmt::Display2Format(&line));
    }
}

struct Entropy(Rng<'static, Blocking>);

impl fyber_node::Entropy for Entropy {
    fn fill(&mut self, bytes: &mut [u8]) {
        self.0.blocking_fill_bytes(bytes);
    }
}

#[embassy_executor::task]
async fn net_task(mut runner: embassy_net::Runner<'static, usb::Device>) -> ! {
    runner.run().await
}

#[embassy_executor::main]
async fn main(spawner: Spawner) -> ! {
    let mut config = embassy_nrf::config::Config::default();
    // USB and the temperature sensor both need the crystal.
    config.hfclk_source = HfclkSource::ExternalXtal;
    config.lfclk_source = LfclkSource::ExternalXtal;
    let p = embassy_nrf::init(config);

    // A watchdog that has outlived a reset, or that a bootloader started, keeps its settings.
    let config = wdt::Config::try_new(&p.WDT).unwrap_or_else(|| {
        let mut config = wdt::Config::default();
        config.timeout_ticks = 32_768 * app::WATCHDOG_TIMEOUT.as_secs() as u32;
        config.action_during_debug_halt = wdt::HaltConfig::Pause;
        config
    });
    let Ok((_, [watchdog])) = wdt::Watchdog::try_new(p.WDT, config) else {
        defmt::panic!("the watchdog is running with other handles; waiting for it to reset");
    };
    let led = Output::new(p.P0_13, Level::High, OutputDrive::Standard);
    let mut board = Board { sensor: Temp::new(p.TEMP, Irqs), led, watchdog };

    let mut rng = Rng::new_blocking(p.RNG);
    rng.set_bias_correction(true);

    let (stack, runner) = app::start_network(usb::start(spawner, p.USBD), rng.blocking_next_u64());
    spawner.spawn(net_task(runner).unwrap());

    type Partition = BlockingPartition<'static, NoopRawMutex, Nvmc<'static>>;
    static FLASH: StaticCell<NoopMutex<RefCell<Nvmc<'static>>>> = StaticCell::new();
    let flash = &*FLASH.init(NoopMutex::new(RefCell::new(Nvmc::new(p.NVMC))));
    let [state, queue] = [STATE, QUEUE]
        .map(|Range { start, end }| (Partition::new(flash, start, end - start), 0..end - start));

    static NODE: app::NodeCell<Partition, Partition, Entropy> = StaticCell::new();
    let link = app::start_node::<Board, _, _, _>(&NODE, state, queue, Entropy(rng));
    app::run(&mut board, spawner, stack, link).await
}
