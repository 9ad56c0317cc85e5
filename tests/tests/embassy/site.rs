//! A node's `embassy-net` stack, wired to a second one that serves DNS and a real gateway, on a
//! virtual clock. Futures are polled only when woken, so a lost wake-up or a spin fails the test.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use embassy_net::driver::{Capabilities, Driver, HardwareAddress, LinkState, RxToken, TxToken};
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_net::{Ipv4Cidr, Stack, StackResources, StaticConfigV4};
use embassy_time::{Duration, Instant, MockDriver};
use fyber_gateway::core::{Core, Now, Path};
use fyber_gateway::{
    Config, Credential, Gateway, NewDevice, ReadingQuery, StoredReading, Timestamp, testing,
};
use fyber_node::embassy::{Link, Runner, State};
use fyber_node::flash::FlashStorage;
use fyber_node::flash::testing::{RamFlash, Tear};
use fyber_node::{Node, RamQueue, Settings};
use fyber_proto::Secret;

pub(crate) const HOST: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const NODE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
/// The gateway's wall clock at the start: 1 January 2027.
pub(crate) const EPOCH: i64 = 1_798_761_600_000;
const STEP: Duration = Duration::from_millis(10);

/// What a test can see and change.
pub(crate) struct Site {
    pub(crate) gateway: RefCell<Gateway>,
    core: RefCell<Core>,
    pub(crate) credential: Credential,
    /// The answer to every DNS query. Without one, the server is silent.
    pub(crate) dns: Cell<Option<Ipv4Addr>>,
    pub(crate) lookups: Cell<u32>,
    /// The gateway hears nothing.
    pub(crate) deaf: Cell<bool>,
    pub(crate) link_is_up: Cell<bool>,
    /// The node's driver takes no frames.
    pub(crate) jammed: Cell<bool>,
    /// Polls of the node's runner.
    pub(crate) polls: Cell<u32>,
    /// The frames on their way to the node, and to the host.
    frames: [RefCell<VecDeque<Vec<u8>>>; 2],
    stacks: [RefCell<Waker>; 2],
    _clock: MutexGuard<'static, ()>,
}

impl Site {
    /// Takes the one virtual clock, and sets it to zero.
    pub(crate) fn new() -> Self {
        static CLOCK: Mutex<()> = Mutex::new(());
        let clock = CLOCK.lock().unwrap_or_else(PoisonError::into_inner);
        MockDriver::get().reset();

        let mut gateway =
            testing::gateway_in_memory(Config::default(), &Secret::new(&[1; 32])).unwrap();
        testing::set_time(&mut gateway, Timestamp::from_unix_millis(EPOCH));
        Self {
            credential: gateway.enrol(&[NewDevice::new("node")]).unwrap().remove(0),
            core: Core::new(gateway.policy().unwrap(), Secret::new(&[2; 32])).into(),
            gateway: gateway.into(),
            dns: Some(HOST).into(),
            lookups: 0.into(),
            deaf: false.into(),
            link_is_up: true.into(),
            jammed: false.into(),
            polls: 0.into(),
            frames: Default::default(),
            stacks: [(); 2].map(|()| Waker::noop().clone().into()),
            _clock: clock,
        }
    }

    /// Starts the gateway again, with its present keys.
    pub(crate) fn reload(&self) {
        self.core
            .replace(Core::new(self.gateway.borrow().policy().unwrap(), Secret::new(&[3; 32])));
    }

    /// Runs `application` to its end, which must come within an hour. The first of the `others` is
    /// the node's runner.
    pub(crate) fn execute<T, const N: usize>(
        &self,
        application: impl Future<Output = T>,
        others: [Pin<&mut dyn Future<Output = ()>>; N],
    ) -> T {
        let awake = || Arc::new(Woken(true.into()));
        let (mut application, is_due) = (pin!(application), awake());
        let mut others = others.map(|task| (task, awake()));
        let mut rounds = 0;
        loop {
            let mut busy = is_due.0.swap(false, Relaxed);
            if busy
                && let Poll::Ready(output) =
                    application.as_mut().poll(&mut Context::from_waker(&is_due.clone().into()))
            {
                return output;
            }
            for (index, (task, woken)) in others.iter_mut().enumerate() {
                if woken.0.swap(false, Relaxed) {
                    let _ = task.as_mut().poll(&mut Context::from_waker(&woken.clone().into()));
                    self.polls.set(self.polls.get() + u32::from(index == 0));
                    busy = true;
                }
            }
            rounds = if busy { rounds + 1 } else { 0 };
            assert!(rounds < 10_000, "the tasks spin");
            assert!(Instant::now().as_secs() < 3600, "the application is stuck");
            if !busy {
                MockDriver::get().advance(STEP);
            }
        }
    }

    /// What the gateway sends back for a datagram.
    pub(crate) fn answer(&self, datagram: &mut [u8]) -> Vec<Vec<u8>> {
        if self.deaf.get() {
            return Vec::new();
        }
        let millis = Instant::now().as_millis();
        let unix_millis = EPOCH + millis as i64;
        let now = Now { monotonic: fyber_proto::Instant::from_millis(millis), unix_millis };
        let (mut gateway, mut core) = (self.gateway.borrow_mut(), self.core.borrow_mut());
        for change in gateway.store().changes().unwrap() {
            core.handle_change(now, change);
        }
        core.handle_timeout(now);
        core.handle_datagram(
            now,
            Path { remote: (NODE, 1).into(), local: None, socket: 0 },
            datagram,
        );
        loop {
            if let Some(computation) = core.poll_computation() {
                core.handle_computed(now, computation.run());
            } else if let Some(job) = core.poll_job() {
                core.handle_report(now, gateway.store().execute(&[job]).remove(0));
            } else {
                return std::iter::from_fn(|| Some(core.poll_transmit()?.datagram)).collect();
            }
        }
    }

    pub(crate) fn stored(&self) -> usize {
        self.readings().len()
    }

    pub(crate) fn readings(&self) -> Vec<StoredReading> {
        self.gateway.borrow().readings(&ReadingQuery::default()).unwrap().readings
    }

    pub(crate) fn mend(&self) {
        self.link_is_up.set(true);
        self.jammed.set(false);
        self.stacks[0].borrow().wake_by_ref();
    }
}

/// One end of the cable: 0 is the node's.
#[derive(Clone)]
struct Port(Rc<Site>, usize);

impl Driver for Port {
    type RxToken<'a> = Self;
    type TxToken<'a> = Self;

    fn receive(&mut self, context: &mut Context<'_>) -> Option<(Self, Self)> {
        self.0.stacks[self.1].replace(context.waker().clone());
        let has_frame = !self.0.frames[self.1].borrow().is_empty();
        has_frame.then(|| (self.clone(), self.clone()))
    }

    fn transmit(&mut self, _: &mut Context<'_>) -> Option<Self> {
        (self.1 == 1 || !self.0.jammed.get()).then(|| self.clone())
    }

    fn link_state(&mut self, _: &mut Context<'_>) -> LinkState {
        if self.0.link_is_up.get() { LinkState::Up } else { LinkState::Down }
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.max_transmission_unit = 1514;
        capabilities
    }

    fn hardware_address(&self) -> HardwareAddress {
        HardwareAddress::Ethernet([2, 0, 0, 0, 0, self.1 as u8])
    }
}

impl RxToken for Port {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, handle: F) -> R {
        let mut frame = self.0.frames[self.1].borrow_mut().pop_front().unwrap();
        handle(&mut frame)
    }
}

impl TxToken for Port {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let mut frame = vec![0; length];
        let result = fill(&mut frame);
        self.0.frames[1 - self.1].borrow_mut().push_back(frame);
        self.0.stacks[1 - self.1].borrow().wake_by_ref();
        result
    }
}

/// Answers each datagram on `port` with what `answer` makes of it.
async fn serve(stack: Stack<'_>, port: u16, mut answer: impl FnMut(&mut [u8]) -> Vec<Vec<u8>>) {
    let (mut received, mut sent) = ([PacketMetadata::EMPTY; 16], [PacketMetadata::EMPTY; 16]);
    let (mut inbox, mut outbox, mut datagram) = ([0; 8192], [0; 8192], [0; 1500]);
    let mut socket = UdpSocket::new(stack, &mut received, &mut inbox, &mut sent, &mut outbox);
    socket.bind(port).unwrap();
    loop {
        let (length, source) = socket.recv_from(&mut datagram).await.unwrap();
        for reply in answer(&mut datagram[..length]) {
            socket.send_to(&reply, source).await.unwrap();
        }
    }
}

fn answer_dns(site: &Site, query: &[u8]) -> Option<Vec<u8>> {
    site.lookups.set(site.lookups.get() + 1);
    let mut reply = query.to_vec();
    // A response with one answer: the name in the question, type A, class IN, for a minute.
    (reply[2], reply[7]) = (0x81, 1);
    reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
    reply.extend(site.dns.get()?.octets());
    Some(reply)
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Runs `application` beside a runner for `addresses`.
pub(crate) fn run(
    addresses: &[&str],
    application: impl for<'d> AsyncFnOnce(Link<'d>, Stack<'d>, &Site),
) {
    let site = Rc::new(Site::new());
    let mut resources = [(); 2].map(|()| StackResources::<3>::new());
    let mut ends = resources.iter_mut().zip([NODE, HOST]).enumerate().map(|(end, (room, own))| {
        let (address, dns_servers) = (Ipv4Cidr::new(own, 24), [HOST].into_iter().collect());
        let config = StaticConfigV4 { address, gateway: None, dns_servers };
        embassy_net::new(Port(site.clone(), end), embassy_net::Config::ipv4_static(config), room, 1)
    });
    let [(stack, mut node_net), (host, mut host_net)] = [(); 2].map(|()| ends.next().unwrap());

    let storage = FlashStorage::open(<RamFlash>::new(8, Tear::Garbled), 0..8 * 4096).unwrap();
    let entropy = |bytes: &mut [u8]| bytes.fill(7);
    let credential = site.credential.clone();
    let mut settings = Settings::default();
    settings.takes_settings = true;
    let node = Node::new(credential, settings, storage, RamQueue::<400>::new(), entropy);
    let mut node = node.unwrap();
    let state = State::new(&mut node);
    let mut runner = Runner::new(state.link(), stack, addresses.iter().copied()).unwrap();

    site.execute(
        application(state.link(), stack, &site),
        [
            pin!(async { runner.run().await }),
            pin!(async { node_net.run().await }),
            pin!(async { host_net.run().await }),
            pin!(serve(host, 53, |query| answer_dns(&site, query).into_iter().collect())),
            pin!(serve(host, 7576, |datagram| site.answer(datagram))),
        ],
    );
}
