//! From hardware to a running node.
//!
//! These functions are not inlined, or their large locals would stay in the main task's frame.

use core::ops::Range;
use core::slice;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use embassy_net::driver::Driver;
use embassy_net::{Config, Runner, Stack, StackResources};
use embedded_storage::nor_flash::NorFlash;
use fyber_node::embassy::{AddressError, Link, State};
use fyber_node::flash::{FlashQueue, FlashStorage, OpenError};
use fyber_node::{Credential, CredentialError, Entropy, Node, ResetCause, Settings, StartError};
use static_cell::StaticCell;

use crate::{Board, Slots, VERSION};

/// Static room for a node, with its state on flash `S`, its queue on flash `Q` and slots `L`.
pub type NodeCell<S, Q, L, E> =
    StaticCell<Node<&'static [u8], <L as Slots>::With<FlashStorage<S>>, FlashQueue<Q>, E>>;

/// Whether this firmware has started on trial. There may be no node to ask.
pub(crate) static STARTED_ON_TRIAL: AtomicBool = AtomicBool::new(false);

/// What keeps the application from starting.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("{0}; write one made by `fyber credential hex`")]
    Credential(#[from] CredentialError),
    #[error("{0}")]
    Flash(#[from] OpenError),
    #[error("{0}")]
    Node(#[from] StartError),
    #[error("FYBER_GATEWAY: {0}")]
    Address(#[from] AddressError),
    #[cfg(feature = "updates")]
    #[error("the image's stamp is damaged")]
    Stamp,
}

/// Starts a network stack with DHCP. The board gives the runner a task.
#[inline(never)]
pub fn start_ethernet<D: Driver>(device: D, seed: u64) -> (Stack<'static>, Runner<'static, D>) {
    // One socket each for DHCP, DNS and the link.
    static RESOURCES: StaticCell<StackResources<3>> = StaticCell::new();
    let resources = RESOURCES.init_with(StackResources::new);
    embassy_net::new(device, Config::dhcpv4(Default::default()), resources, seed)
}

/// Starts a node in `cell`, with the credential that is in this board's flash.
#[inline(never)]
pub fn start_node<B: Board, S: NorFlash, Q: NorFlash, L: Slots, E: Entropy>(
    cell: &'static NodeCell<S, Q, L, E>,
    state: (S, Range<u32>),
    queue: (Q, Range<u32>),
    mut slots: L,
    entropy: E,
    reset: ResetCause,
) -> Result<Link<'static>, Fault> {
    STARTED_ON_TRIAL.store(slots.is_on_trial(), Relaxed);
    let credential = Credential::parse(credential_region())?;
    let storage = FlashStorage::open(state.0, state.1)?;
    let queue = FlashQueue::open(queue.0, queue.1)?;
    let mut settings = Settings::default();
    settings.firmware = VERSION;
    settings.report_interval = Some(B::report_interval(B::INTERVAL).into());
    #[cfg(feature = "settings")]
    (settings.takes_settings = true);
    settings.reset_cause = Some(reset);
    B::configure(&mut settings);
    let storage = slots.join::<B, _>(storage, &mut settings)?;
    #[cfg(not(feature = "deep-sleep"))]
    let node = Node::new_in(cell.uninit(), credential, settings, storage, queue, entropy)?;
    #[cfg(feature = "deep-sleep")]
    let node = crate::deep_sleep::wake(reset, |wake| {
        Node::wake_in(cell.uninit(), wake, credential, settings, storage, queue, entropy)
    })?;
    static STATE: StaticCell<State<'static>> = StaticCell::new();
    Ok(STATE.init(State::new(node)).link())
}

fn credential_region() -> &'static [u8] {
    unsafe extern "C" {
        static __credential_start: u8;
        static __credential_end: u8;
    }
    let (start, end) = (&raw const __credential_start, &raw const __credential_end);
    // SAFETY: memory.x puts both symbols around mapped flash that the firmware never writes.
    unsafe { slice::from_raw_parts(start, end.addr() - start.addr()) }
}
