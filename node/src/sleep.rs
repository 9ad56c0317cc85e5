//! Deep sleep: what a node leaves in retained RAM, so that it wakes in the same session.
//!
//! An image is a MAC, and then postcard padded with zeros. It holds keys and counters, so it must be
//! used at most once: waking erases it, and each boot makes all earlier ones stale.

use core::ops::Range;
use core::time::Duration;

use fyber_proto::hash::{Generator, MacKey};
use fyber_proto::wire::{NoRoom, Reader, Writer};
use fyber_proto::{Instant, Secret};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use crate::clock::Clock;
use crate::connection::Recovery;
use crate::context::Context;
use crate::link::{KeptLink, StateMachine};
use crate::saved::SavedBoot;
use crate::{Queue, Settings};

/// The bytes of RAM that a node keeps through deep sleep.
pub const RETAINED_SIZE: usize = 512;

/// Changes with the layout, for firmware that is rebuilt under the same version.
const LAYOUT: u8 = 2 | (cfg!(feature = "settings") as u8) << 7;
const MAC_SIZE: usize = 16;

/// The end of a deep sleep, for [`Node::wake`](crate::Node::wake).
pub struct Wake<'a> {
    image: &'a mut [u8; RETAINED_SIZE],
    now: Instant,
    slept: Option<Duration>,
    pub(crate) notes_use: bool,
}

impl<'a> Wake<'a> {
    /// `image` is where [`Node::retain`](crate::Node::retain) wrote, and may hold anything. `now`
    /// may be on a clock that has started again.
    pub fn new(image: &'a mut [u8; RETAINED_SIZE], now: Instant) -> Self {
        Self { image, now, slept: None, notes_use: false }
    }

    /// Says how long it is since `retain`, by a clock that ran meanwhile. Without this, the node's
    /// timers have stood still, and a reading has no age that reaches across the sleep.
    #[must_use]
    pub fn after(self, slept: Duration) -> Self {
        Self { slept: Some(slept), ..self }
    }

    /// Notes the image's use in storage, so that a copy of it is refused later. That takes a write
    /// at each waking, and is for an image that is kept where it can be copied, such as in a file.
    #[must_use]
    pub fn noting_use(self) -> Self {
        Self { notes_use: true, ..self }
    }

    /// The boot to go on with, if the image is whole, from this firmware, and goes with the `stored`
    /// boot and the queue. The waking is counted in it.
    ///
    /// This and [`restore`](Self::restore) each read the image, so that what it holds is not on the
    /// stack while the node starts.
    #[inline(never)]
    pub(crate) fn accept(
        &self,
        seed: &Secret,
        settings: &Settings,
        stored: &SavedBoot,
        queue: &dyn Queue,
    ) -> Option<SavedBoot> {
        let (mac, body) = self.image.split_first_chunk::<MAC_SIZE>()?;
        // SECURITY: A damaged image, or one of another device or firmware, is not used.
        if !with_binding(settings, body, |parts| MacKey::for_sleep(seed).verify(parts, mac)) {
            return None;
        }
        let body = &mut Reader(body);
        let Head { mut boot, queue: kept_queue } = next(body)?;
        let numbered = numbered_in_rest(body)?;
        // SECURITY: An image from before the last boot is stale.
        if boot.count != stored.count {
            return None;
        }
        // SECURITY: An image whose use was noted is refused the second time.
        if boot.wakes < stored.wakes {
            return None;
        }
        if kept_queue != QueueState::of(queue) {
            // A queue in RAM need not survive.
            if kept_queue.is_durable || QueueState::of(queue) != QueueState::default() {
                return None;
            }
            boot.continue_in_new_queue(numbered);
        }
        boot.count_waking();
        Some(boot)
    }

    /// Puts the rest of an image that was accepted into a node that has started with its boot.
    #[inline(never)]
    pub(crate) fn restore(&self, cx: &mut Context<'_>, link: &mut StateMachine) {
        let body = &mut Reader(&self.image[MAC_SIZE..]);
        let Some(Head { queue, .. }) = next(body) else { return };
        let Some(Running { generator, mut clock, now }) = next(body) else { return };
        let Some(mut kept) = next::<KeptLink>(body) else { return };
        if queue != QueueState::of(cx.queue) {
            kept.take_numbered();
            clock.forget_positions();
        }
        let (is_timed, boot) = (self.slept.is_some(), &cx.shared.boot);
        let then = now + self.slept.unwrap_or_default();
        clock.wake(self.now, then, is_timed, cx.queue.positions().end);
        link.restore(kept, Waking { is_timed, starts: boot.count.wrapping_add(boot.wakes) });
        cx.shared.stats.wakes = boot.wakes;
        if cx.owes_a_full() {
            link.connection.recovery = Some(Recovery::Full);
        }
        cx.shared.clock = clock;
        // SECURITY: The generator goes on where it was, or a stuck source would repeat the boot's
        // draws. [deleted: drop(generator)]
        cx.shared.generator = generator;
    }

    pub(crate) fn erase(&mut self) {
        // SECURITY: An image is erased before the node runs, so that a reset cannot use its nonces again.
        self.image.zeroize();
    }
}

impl core::fmt::Debug for Wake<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Wake").field("slept", &self.slept).finish_non_exhaustive()
    }
}

/// How a part of the node goes through deep sleep. What it does not keep is as after a boot.
pub(crate) trait Retain {
    type Kept;

    /// Hands over what is to be kept. The part is not used again.
    fn keep(&mut self) -> Self::Kept;

    fn restore(&mut self, kept: Self::Kept, waking: Waking);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Waking {
    /// Whether the node's time has advanced by the length of the sleep.
    pub(crate) is_timed: bool,
    /// Boots and wakings so far.
    pub(crate) starts: u32,
}

/// The first part of an image. [`Running`] and [`KeptLink`] follow.
#[derive(Serialize, Deserialize)]
struct Head {
    boot: SavedBoot,
    queue: QueueState,
}

#[derive(Serialize, Deserialize)]
struct Running {
    generator: Generator,
    clock: Clock,
    now: Instant,
}

/// Reads one part. Reading the whole at once would take several times the stack.
#[inline(never)]
fn next<T: DeserializeOwned>(body: &mut Reader<'_>) -> Option<T> {
    body.get().ok()
}

/// Checks that the parts after the head can be read, and returns how far readings have numbers.
#[inline(never)]
fn numbered_in_rest(body: &mut Reader<'_>) -> Option<u64> {
    next::<Running>(body)?;
    Some(next::<KeptLink>(body).as_mut()?.take_numbered())
}

/// The default is that of a new queue in RAM.
#[derive(Default, PartialEq, Eq, Serialize, Deserialize)]
struct QueueState {
    is_durable: bool,
    positions: Range<u64>,
}

impl QueueState {
    fn of(queue: &dyn Queue) -> Self {
        Self { is_durable: queue.is_durable(), positions: queue.positions() }
    }
}

/// Moves the node's keys and counters into `image`. If they do not fit, the image is left blank.
#[inline(never)]
pub(crate) fn retain(
    cx: &mut Context<'_>,
    link: &mut StateMachine,
    image: &mut [u8; RETAINED_SIZE],
) {
    cx.save_anchors();
    cx.shared.boot.anchors.keep_only(&cx.queue.positions());
    let blank = Generator::new(&Secret::default(), &[]);
    let head = Head { boot: cx.shared.boot.clone(), queue: QueueState::of(cx.queue) };
    let generator = core::mem::replace(&mut cx.shared.generator, blank);
    let running = Running { generator, clock: cx.shared.clock, now: cx.now };
    image.zeroize();
    if write(image, &cx.credential.seed(), cx.settings(), &(&head, &running, &link.keep())).is_err()
    {
        image.zeroize();
    }
}

fn write(
    image: &mut [u8; RETAINED_SIZE],
    seed: &Secret,
    settings: &Settings,
    parts: &(&Head, &Running, &KeptLink),
) -> Result<(), NoRoom> {
    let (mac, body) = image.split_first_chunk_mut::<MAC_SIZE>().ok_or(NoRoom)?;
    Writer::new(body).put(parts)?;
    *mac = with_binding(settings, body, |parts| MacKey::for_sleep(seed).mac(parts));
    Ok(())
}

/// Lends `job` all that an image's MAC covers: its body, and what tells one firmware from another.
fn with_binding<T>(settings: &Settings, body: &[u8], job: impl FnOnce(&[&[u8]]) -> T) -> T {
    let [a, b, c, d] = settings.supported().bits().to_le_bytes();
    let fixed = [LAYOUT, a, b, c, d];
    let library = concat!(env!("CARGO_PKG_VERSION"), "\0");
    job(&[body, &fixed, library.as_bytes(), settings.firmware.as_bytes()])
}
