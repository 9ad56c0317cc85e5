//! For a board whose sleep ends in a reset: the session waits in RAM that outlives it.

use core::mem::MaybeUninit;

use embassy_time::{Duration, Instant};
use fyber_node::embassy::Link;
use fyber_node::{RETAINED_SIZE, ResetCause, Wake};

use crate::Board;

#[unsafe(link_section = ".retained.session")]
static mut IMAGE: MaybeUninit<[u8; RETAINED_SIZE]> = MaybeUninit::uninit();
/// The length of the sleep, in ticks.
#[unsafe(link_section = ".retained.span")]
static mut SPAN: MaybeUninit<u64> = MaybeUninit::uninit();

/// # Safety
///
/// The last reference must be out of use.
unsafe fn image() -> &'static mut [u8; RETAINED_SIZE] {
    let place = (&raw mut IMAGE).cast::<[u8; RETAINED_SIZE]>();
    // SAFETY: RAM always holds some bytes. To the compiler, the empty assembly has written them.
    unsafe {
        core::arch::asm!("/* {} */", in(reg) place, options(nostack, preserves_flags));
        &mut *place
    }
}

/// Lends `start` the image, with the length of the sleep unless another reset has cut that short.
pub(crate) fn wake<T>(reset: ResetCause, start: impl FnOnce(Wake<'_>) -> T) -> T {
    let now = fyber_node::Instant::from_millis(Instant::now().as_millis());
    // SAFETY: the node starts once, before there is a link to retain.
    let wake = Wake::new(unsafe { image() }, now);
    if reset != ResetCause::Wake {
        return start(wake);
    }
    // SAFETY: `enter` has written it before the sleep that has just ended.
    let span = Duration::from_ticks(unsafe { (&raw const SPAN).cast::<u64>().read_volatile() });
    start(wake.after(span.into()))
}

/// Waits until nothing is left to do. On trial that is never, since waking would revert the firmware.
pub(crate) async fn due(link: Link<'_>) {
    #[cfg(feature = "updates")]
    if link.is_on_trial() {
        core::future::pending::<()>().await;
    }
    link.idle().await;
}

pub(crate) async fn enter<B: Board>(board: &mut B, link: Link<'_>, span: Duration) -> ! {
    // SAFETY: waking is over, and this never returns.
    link.retain(unsafe { image() }).await;
    // SAFETY: only `wake` reads it, and that is over.
    unsafe { (&raw mut SPAN).cast::<u64>().write_volatile(span.as_ticks()) };
    let stats = link.stats();
    let (datagrams, bytes) = (stats.datagrams_sent, stats.bytes_sent + stats.bytes_received);
    board.log(format_args!("asleep after waking {}: {datagrams} sent, {bytes} bytes", stats.wakes));
    board.sleep_deeply(span).await
}
