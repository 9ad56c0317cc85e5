//! A thermometer with an LED: the application that every board runs.

#![no_std]

#[cfg(feature = "deep-sleep")]
mod deep_sleep;
#[cfg(feature = "settings")]
mod interval;
mod reset;
mod setup;
mod slots;
#[cfg(feature = "updates")]
mod updates;

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use embassy_executor::Spawner;
use embassy_futures::select::{Either, Either3, Either4, select, select3, select4};
use embassy_net::Stack;
use embassy_time::{Duration, Instant, Ticker, Timer, with_timeout};
use fyber_node::embassy::{Link, Runner};
use fyber_node::{Event, Reading, ResetCause, Settings};

pub use reset::or_crash;
pub use setup::{Fault, NodeCell, start_ethernet, start_node};
pub use slots::Slots;

/// What the firmware calls itself, unless it has been signed with a version.
const VERSION: &str = concat!("thermometer ", env!("CARGO_PKG_VERSION"));

/// What the application needs of its hardware.
#[expect(async_fn_in_trait, reason = "there is one executor, so nothing needs to be Send")]
pub trait Board {
    /// What an update must be signed for.
    const NAME: &str;
    /// The gateway's addresses, with commas between them.
    const GATEWAYS: &str;
    /// The time between readings, unless the operator has set another.
    const INTERVAL: Duration = Duration::from_secs(60);
    /// Longer than any handshake and any flash erase, with room to spare.
    const WATCHDOG_TIMEOUT: Duration = Duration::from_secs(20);
    /// How long new firmware may take to reach a gateway and to measure.
    const TRIAL: Duration = Duration::from_secs(30 * 60);

    /// How often the gateway hears from a board that measures at this interval.
    fn report_interval(interval: Duration) -> Duration {
        interval
    }
    /// Fits the node's settings to the board's link.
    fn configure(_settings: &mut Settings) {}
    /// Gives the runner a task. This one is for a network that is always up.
    fn start_link(spawner: Spawner, runner: Runner<'static>, _reset: ResetCause) {
        spawner.spawn(link_task(runner).expect("the application runs once"));
    }

    /// The chip's temperature in degrees Celsius.
    async fn temperature(&mut self) -> f32;
    /// Switches the LED.
    fn set_led(&mut self, on: bool);
    /// Puts off a reset for [`Self::watchdog_timeout`].
    fn feed_watchdog(&mut self);
    /// [`Self::WATCHDOG_TIMEOUT`], unless the watchdog was running already and cannot be changed.
    fn watchdog_timeout(&self) -> Duration {
        Self::WATCHDOG_TIMEOUT
    }
    /// Shows one line to the developer.
    fn log(&mut self, line: fmt::Arguments<'_>);
    /// Sleeps for `span`, and then resets with [`ResetCause::Wake`].
    #[cfg(feature = "deep-sleep")]
    async fn sleep_deeply(&mut self, span: Duration) -> !;
}

#[embassy_executor::task]
async fn link_task(mut runner: Runner<'static>) -> ! {
    runner.run().await
}

/// Runs the application, or keeps saying why it cannot: a reset would mend nothing.
///
/// Firmware on trial crashes instead, since that brings back the firmware which could.
pub async fn run<B: Board>(
    board: &mut B,
    spawner: Spawner,
    stack: Stack<'static>,
    link: Result<Link<'static>, Fault>,
    reset: ResetCause,
) -> ! {
    let started = link.and_then(|link| {
        B::start_link(spawner, Runner::new(link, stack, B::GATEWAYS.split(','))?, reset);
        Ok(link)
    });
    match started {
        Ok(link) => serve(board, link, reset).await,
        Err(fault) => loop {
            board.log(format_args!("cannot start: {fault}"));
            assert!(!setup::STARTED_ON_TRIAL.load(Relaxed));
            for step in 0..20 {
                board.set_led(step % 2 == 0);
                board.feed_watchdog();
                Timer::after_millis(500).await;
            }
        },
    }
}

async fn serve<B: Board>(board: &mut B, link: Link<'static>, reset: ResetCause) -> ! {
    board.log(format_args!("started with {} readings waiting, by reset: {reset}", link.queued()));
    let (mut last_reading, mut interval) = (None, B::INTERVAL);
    let feed_interval = board.watchdog_timeout() / 4;
    let mut feeding = Ticker::every(feed_interval);
    loop {
        board.feed_watchdog();
        let next_reading = last_reading.map_or(Instant::now(), |last| last + interval);
        let reading = select(new_interval::<B>(link), Timer::at(next_reading));
        let chore = select3(feeding.next(), restart_due(link), sleep_due(link));
        match select4(link.event(), link.command(), reading, chore).await {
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
            Either4::Third(Either::First(new)) => {
                board.log(format_args!("measuring every {} s", new.as_secs() as u32));
                interval = new;
            }
            Either4::Third(Either::Second(())) => {
                let is_on_time = next_reading.elapsed() < interval;
                last_reading = Some(if is_on_time { next_reading } else { Instant::now() });
                let celsius = board.temperature().await;
                // `send` would wait for room, and so starve the watchdog during a long outage.
                match link.try_send(&Reading::new("temperature", celsius).unit("Cel")) {
                    Ok(()) => board.log(format_args!("reading queued, {} waiting", link.queued())),
                    Err(error) => board.log(format_args!("reading refused: {error}")),
                }
                #[cfg(feature = "updates")]
                updates::approve_if_plausible(link, celsius);
            }
            Either4::Fourth(Either3::Second(())) => break,
            #[cfg(feature = "deep-sleep")]
            Either4::Fourth(Either3::Third(())) => deep_sleep::enter(board, link, interval).await,
            Either4::Fourth(_) => {}
        }
    }
    let leave = async {
        link.flush().await;
        link.idle().await
    };
    // Whatever is not delivered by then is in flash.
    let _ = with_timeout(feed_interval, leave).await;
    cortex_m::peripheral::SCB::sys_reset()
}

/// Answers the operator's settings, the stored ones first, until one gives the interval.
#[cfg_attr(not(feature = "settings"), expect(clippy::extra_unused_type_parameters))]
async fn new_interval<B: Board>(_link: Link<'_>) -> Duration {
    #[cfg(feature = "settings")]
    loop {
        if let Some(interval) = interval::apply::<B>(_link, _link.setting().await) {
            return interval;
        }
    }
    #[cfg(not(feature = "settings"))]
    core::future::pending().await
}

/// Waits until the board must restart, to run an update or to go back from one.
fn restart_due(_link: Link<'_>) -> impl Future<Output = ()> {
    #[cfg(feature = "updates")]
    return _link.restart_due();
    #[cfg(not(feature = "updates"))]
    core::future::pending()
}

/// Waits until the board may sleep deeply, if it ever does.
fn sleep_due(_link: Link<'_>) -> impl Future<Output = ()> {
    #[cfg(feature = "deep-sleep")]
    return deep_sleep::due(_link);
    #[cfg(not(feature = "deep-sleep"))]
    core::future::pending()
}
