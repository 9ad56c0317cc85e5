//! The thermometer on QEMU's mps2-an386, a Cortex-M4. For tests and measurements only: its flash,
//! randomness and temperature are stand-ins that need the emulator's host.

#![no_std]
#![no_main]

mod clock;
mod ethernet;
mod meter;
#[cfg(feature = "updates")]
mod slots;
mod stand_in;

use core::fmt::{self, Write};
use core::ops::Range;

use app::Board as _;
use embassy_executor::Spawner;
use embassy_time::Duration;
use fyber_node::Entropy;
use mps2::register::{LEDS, UART_CONTROL, UART_DATA, UART_STATE};
use mps2::{HostFlash, watchdog};
use static_cell::StaticCell;

use crate::ethernet::Lan9118;
#[cfg(feature = "updates")]
use crate::slots::Slots;
use crate::stand_in::HostRandom;

#[cfg(not(feature = "updates"))]
type Slots = ();

const STATE: Range<u32> = 0..0xa000;
const QUEUE: Range<u32> = 0xa000..0x1_2000;

struct Board;

impl app::Board for Board {
    const NAME: &str = "mps2-an386";
    const GATEWAYS: &str = match option_env!("FYBER_GATEWAY") {
        Some(gateways) => gateways,
        None => "10.0.2.2",
    };
    const INTERVAL: Duration = Duration::from_secs(1);
    const TRIAL: Duration = Duration::from_secs(30);

    async fn temperature(&mut self) -> f32 {
        stand_in::temperature()
    }

    fn set_led(&mut self, on: bool) {
        LEDS.write(on.into());
        self.log(format_args!("LED {}", if LEDS.read() & 1 == 1 { "on" } else { "off" }));
    }

    fn feed_watchdog(&mut self) {
        watchdog::feed();
    }

    fn log(&mut self, line: fmt::Arguments<'_>) {
        meter::report(|figures| _ = writeln!(Uart, "{line} [{figures}]"));
    }

    #[cfg(feature = "deep-sleep")]
    async fn sleep_deeply(&mut self, span: Duration) -> ! {
        let end = embassy_time::Instant::now() + span;
        // This stands in for a sleep in which the watchdog stops.
        while let Some(left) = end.checked_duration_since(embassy_time::Instant::now())
            && left > Self::INTERVAL
        {
            embassy_time::Timer::after(Self::INTERVAL).await;
            self.feed_watchdog();
        }
        stand_in::sleep_deeply(end).await
    }
}

struct Uart;

impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            while UART_STATE.read() & 1 != 0 {}
            UART_DATA.write(byte.into());
        }
        Ok(())
    }
}

#[cfg(debug_assertions)]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    let _ = writeln!(Uart, "{info}");
    semihosting::process::exit(1)
}

#[embassy_executor::task]
async fn net_task(mut runner: embassy_net::Runner<'static, Lan9118>) -> ! {
    runner.run().await
}

#[embassy_executor::main]
async fn main(spawner: Spawner) -> ! {
    meter::start();
    let reset = app::or_crash(stand_in::take_reset_cause());
    UART_CONTROL.write(1);
    watchdog::start(Board::WATCHDOG_TIMEOUT.as_secs() as u32);

    let mut seed = [0; 8];
    HostRandom.fill(&mut seed);
    let (stack, runner) = app::start_ethernet(Lan9118::new(), u64::from_le_bytes(seed));
    spawner.spawn(net_task(runner).unwrap());

    static NODE: app::NodeCell<HostFlash, HostFlash, Slots, HostRandom> = StaticCell::new();
    let [state, queue] = [STATE, QUEUE].map(|range| (HostFlash::open(QUEUE.end), range));
    #[cfg(feature = "updates")]
    let slots = slots::open();
    #[cfg(not(feature = "updates"))]
    let slots = ();
    let link = app::start_node::<Board, _, _, _, _>(&NODE, state, queue, slots, HostRandom, reset);
    app::run(&mut Board, spawner, stack, link, reset).await
}
