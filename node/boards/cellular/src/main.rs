//! The thermometer on a battery: an nRF52840 with a cellular modem, which is off unless there is
//! something to say. It measures every 5 minutes, and reports every 15.
//!
//! The chip sleeps in System ON, whenever no task is ready. System OFF would stop its clock.

#![no_std]
#![no_main]

mod at;
mod modem;

use core::{fmt, time};

use app::Board as _;
use embassy_executor::Spawner;
use embassy_net::{Config, StackResources};
use embassy_nrf::gpio::{Level, Output, OutputDrive};
use embassy_time::{Duration, Timer};
use fyber_node::embassy::{Runner, Timeouts};
use fyber_node::{ResetCause, Settings};
use nrf::{Entropy, Thermometer, Watchdog};
use static_cell::{ConstStaticCell, StaticCell};

use crate::modem::{Modem, Switch};

const READINGS_PER_REPORT: u32 = 3;
/// The first reading waits until just after the last.
const HOLD: Duration = Duration::from_secs(
    <Board as app::Board>::INTERVAL.as_secs() * (READINGS_PER_REPORT as u64 - 1) + 1,
);

struct Board {
    thermometer: Thermometer,
    led: Output<'static>,
    watchdog: Watchdog,
}

impl app::Board for Board {
    const NAME: &str = "cellular";
    const GATEWAYS: &str = env!("FYBER_GATEWAY", "set FYBER_GATEWAY to the gateway's HOST[:PORT]");
    const INTERVAL: Duration = Duration::from_secs(5 * 60);
    const WATCHDOG_TIMEOUT: Duration = Duration::from_secs(4 * 60);

    fn report_interval(interval: Duration) -> Duration {
        interval * HOLD.as_secs().div_ceil(interval.as_secs()) as u32
    }

    fn configure(settings: &mut Settings) {
        settings.hold = HOLD.into();
        // A radio that has just attached is slow, and a search for the network is the dearest thing.
        settings.first_timeout = time::Duration::from_secs(5);
        settings.max_backoff = time::Duration::from_secs(4 * 3600);
    }

    fn start_link(spawner: Spawner, runner: Runner<'static>, reset: ResetCause) {
        // A back-off does not outlast a reset, so a crash that repeats would keep the modem on.
        let is_orderly =
            matches!(reset, ResetCause::PowerOn | ResetCause::Pin | ResetCause::Software);
        let delay = if is_orderly { Duration::MIN } else { Self::INTERVAL * READINGS_PER_REPORT };
        spawner.spawn(link_task(runner, delay).unwrap());
    }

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
async fn link_task(mut runner: Runner<'static>, delay: Duration) -> ! {
    Timer::after(delay).await;
    let mut timeouts = Timeouts::default();
    // The application finishes its commands at once.
    timeouts.linger = Duration::from_millis(100);
    runner.run_with(Switch, timeouts).await
}

#[embassy_executor::task]
async fn net_task(mut runner: embassy_net::Runner<'static, embassy_net_ppp::Device<'static>>) -> ! {
    runner.run().await
}

#[embassy_executor::task]
async fn modem_task(mut modem: Modem) -> ! {
    modem.run().await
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

    static PACKETS: ConstStaticCell<embassy_net_ppp::State<3, 2>> =
        ConstStaticCell::new(embassy_net_ppp::State::new());
    let (device, ppp) = embassy_net_ppp::new(PACKETS.take());
    // One socket each for DNS and the link. PPP brings the address.
    static SOCKETS: StaticCell<StackResources<2>> = StaticCell::new();
    let sockets = SOCKETS.init_with(StackResources::new);
    let (stack, runner) = embassy_net::new(device, Config::default(), sockets, entropy.seed());
    spawner.spawn(net_task(runner).unwrap());

    let modem = Modem {
        supply: Output::new(p.P0_03, Level::Low, OutputDrive::Standard),
        receive: p.P1_01.into(),
        transmit: p.P1_02.into(),
        clear_to_send: p.P1_03.into(),
        request_to_send: p.P1_04.into(),
        uart: p.UARTE0,
        byte_counter: p.TIMER1,
        channels: (p.PPI_CH0, p.PPI_CH1, p.PPI_GROUP0),
        ppp,
        stack,
    };
    spawner.spawn(modem_task(modem).unwrap());

    let link = nrf::start_node::<Board>(p.NVMC, entropy, reset);
    app::run(&mut board, spawner, stack, link, reset).await
}
