//! The thermometer on an nRF52840 DK. Its second USB port is an Ethernet adapter (CDC-NCM).

#![no_std]
#![no_main]

mod usb;

use core::fmt;

use app::Board as _;
use embassy_executor::Spawner;
use embassy_nrf::gpio::{Level, Output, OutputDrive};
use embassy_time::Duration;
use nrf::{Crystal, Entropy, Thermometer, Watchdog};

struct Board {
    thermometer: Thermometer,
    led: Output<'static>,
    watchdog: Watchdog,
}

impl app::Board for Board {
    const NAME: &str = "nrf52840";
    const GATEWAYS: &str = env!("FYBER_GATEWAY", "set FYBER_GATEWAY to the gateway's HOST[:PORT]");

    async fn temperature(&mut self) -> f32 {
        self.thermometer.read().await
    }

    fn set_led(&mut self, on: bool) {
        self.led.set_level(Level::from(!on));
    }

    fn feed_watchdog(&mut self) {
        self.watchdog.feed();
    }

    fn watchdog_timeout(&self) -> Duration {
        self.watchdog.timeout()
    }

    fn log(&mut self, line: fmt::Arguments<'_>) {
        defmt::info!("{}", defmt::Display2Format(&line));
    }
}

#[embassy_executor::task]
async fn net_task(mut runner: embassy_net::Runner<'static, usb::Device>) -> ! {
    runner.run().await
}

#[embassy_executor::main]
async fn main(spawner: Spawner) -> ! {
    let (p, reset) = nrf::start();
    let mut board = Board {
        thermometer: Thermometer::new(p.TEMP),
        led: Output::new(p.P0_13, Level::High, OutputDrive::Standard),
        watchdog: Watchdog::start(p.WDT, Board::WATCHDOG_TIMEOUT),
    };
    let mut entropy = Entropy::new(p.RNG);

    let _for_usb = Crystal::start();
    let (stack, runner) = app::start_ethernet(usb::start(spawner, p.USBD), entropy.seed());
    spawner.spawn(net_task(runner).unwrap());

    let link = nrf::start_node::<Board>(p.NVMC, entropy, reset);
    app::run(&mut board, spawner, stack, link, reset).await
}
