//! A thermometer with an LED: the application that every board runs.

#![no_std]

mod setup;

use core::fmt;

use embassy_executor::Spawner;
use embassy_futures::select::{Either4, select4};
use embassy_net::Stack;
use embassy_time::{Duration, Instant, Ticker, Timer, with_timeout};
use fyber_node::embassy::{Link, Runner};
use fyber_node::{Event, Reading};

pub use setup::{Fault, NodeCell, start_network, start_node};

/// Longer than any handshake and any flash erase, with room to spare.
pub const WATCHDOG_TIMEOUT: Duration = Duration::from_secs(20);
const FEED_INTERVAL: Duration = Duration::from_secs(5);

/// What the application needs of its hardware.
#[expect(async_fn_in_trait, reason = "there is one executor, so nothing needs to be Send")]
pub trait Board {
    /// The gateway's addresses, with commas between them.
    const GATEWAYS: &str;
    /// The time between readings.
    const INTERVAL: Duration = Duration::from_secs(60);

    /// The chip's temperature in degrees Celsius.
    async fn temperature(&mut self) -> f32;
    /// Switches the LED.
    fn set_led(&mut self, on: bool);
    /// Puts off a reset for [`WATCHDOG_TIMEOUT`].
    fn feed_watchdog(&mut self);
    /// Shows one line to the developer.
    fn log(&mut self, line: fmt::Arguments<'_>);
}

/// Nobody reads a panic in the field, and the messages take 16 KB. Debug builds print them.
#[cfg(not(debug_assertions))]
#[panic_handler]
fn reset(_: &core::panic::PanicInfo<'_>) -> ! {
    cortex_m::peripheral::SCB::sys_reset()
}

#[embassy_executor::task]
async fn link_task(mut runner: Runner<'static>) -> ! {
    runner.run().await
}

/// Runs the application, or keeps saying why it cannot: a reset would mend nothing.
pub async fn run<B: Board>(
    board: &mut B,
    spawner: Spawner,
    stack: Stack<'static>,
    link: Result<Link<'static>, Fault>,
) -> ! {
    let started = link.and_then(|link| {
        let runner = Runner::new(link, stack, B::GATEWAYS.split(','))?;
        spawner.spawn(link_task(runner).expect("the application runs once"));
        Ok(link)
    });
    match started {
        Ok(link) => serve(board, link).await,
        Err(fault) => loop {
            board.log(format_args!("cannot start: {fault}"));
            for step in 0..20 {
                board.set_led(step % 2 == 0);
                board.feed_watchdog();
                Timer::after_millis(500).await;
            }
        },
    }
}

async fn serve<B: Board>(board: &mut B, link: Link<'static>) -> ! {
    board.log(format_args!("started with {} readings waiting", link.queued()));
    let mut next_reading = Instant::now();
    let mut feeding = Ticker::every(FEED_INTERVAL);
    loop {
        board.feed_watchdog();
        match select4(link.event(), link.command(), Timer::at(next_reading), feeding.next()).await {
            Either4::First(event) => match (event, link.network_error()) {
                (Event::Failed(_), Some(cause)) => board.log(format_args!("{event}: {cause}")),
                _ => board.log(format_args!("{event}")),
            },
            Either4::Second(command) => match command.trim_ascii() {
                text @ (b"led on" | b"led off") => {
                    board.set_led(text == b"led on");
                    command.finish(Ok(b""));
                }
                b"restart" => break command.finish(Ok(b"")),
                _ => command.finish(Err(b"expected 'led on', 'led off' or 'restart'")),
            },
            Either4::Third(()) => {
                next_reading = Instant::now() + B::INTERVAL;
                let celsius = board.temperature().await;
                // `send` would wait for room, and so starve the watchdog during a long outage.
                match link.try_send(&Reading::new("temperature", celsius).unit("Cel")) {
                    Ok(()) => board.log(format_args!("reading queued, {} waiting", link.queued())),
                    Err(error) => board.log(format_args!("reading refused: {error}")),
                }
            }
            Either4::Fourth(()) => {}
        }
    }
    // Whatever is not delivered by then is in flash.
    let _ = with_timeout(FEED_INTERVAL, link.flush()).await;
    cortex_m::peripheral::SCB::sys_reset()
}
