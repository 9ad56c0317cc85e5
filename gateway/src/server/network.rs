//! The task that owns the core and the sockets.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::net::UdpSocket;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use super::clock::Clock;
use super::pool::Pool;
use super::socket::{Buffer, Outgoing, Socket};
use super::store_thread::{Event, Request, StoreThread};
use super::{Handle, thread_died};
use crate::core::{Core, Now};
use crate::sys::{Throttle, spawn_thread};
use crate::{Error, Result};

/// How often the status is renewed.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// Batches from each socket in one turn, so that a flood on one starves nothing else.
const BATCHES_PER_TURN: usize = 4;
/// With more datagrams than this between heartbeats, waking for each costs more than serving it. So
/// after a turn that found fewer than `FEW_DATAGRAMS`, the thread sleeps while more gather.
const BUSY_DATAGRAMS: u64 = 2500;
const FEW_DATAGRAMS: u64 = 64;
const GATHERING: Duration = Duration::from_millis(1);
const LOG_PERIOD: Duration = Duration::from_secs(60);

pub(super) struct Network {
    core: Core,
    sockets: Vec<Socket>,
    buffer: Buffer,
    /// The payloads of one flush, end to end. It is kept for its capacity.
    payloads: Vec<u8>,
    pool: Pool,
    events: UnboundedReceiver<Event>,
    handle: Handle,
    clock: Clock,
    send_failures: u64,
    log_throttle: Throttle,
    /// True if no other task shares the thread, so that it may sleep while datagrams gather.
    /// Waiting on a timer would not help, since the runtime would still wake for every datagram.
    pub(super) owns_thread: bool,
    is_busy: bool,
}

impl Network {
    pub(super) fn start(
        core: Core,
        sockets: Vec<UdpSocket>,
        store_thread: StoreThread,
        handle: Handle,
    ) -> Result<Self> {
        let sockets = sockets.into_iter().zip(0..).map(|(socket, i)| Socket::new(socket, i));
        let sockets =
            sockets.collect::<Result<_, _>>().map_err(Error::system("set up a socket"))?;
        let pool = Pool::start()?;
        let (outbox, events) = unbounded_channel();
        // The channel closes only after the store thread has let go of the store and the folder.
        let stall_watch = store_thread.stall_watch()?;
        spawn_thread("fyber-store", move || store_thread.run(&outbox, stall_watch))?;
        Ok(Self {
            core,
            sockets,
            buffer: Buffer::new(),
            payloads: Vec::new(),
            pool,
            events,
            handle,
            clock: Clock::start(),
            send_failures: 0,
            log_throttle: Throttle::default(),
            owns_thread: false,
            is_busy: false,
        })
    }

    pub(super) async fn run(mut self) -> Result<()> {
        let mut heartbeat = Instant::now();
        let mut timer = pin!(sleep_until(heartbeat));
        loop {
            tokio::select! {
                biased;
                () = self.handle.shared.stop.notified() => break,
                event = self.events.recv() => self.handle_event(event.ok_or_else(thread_died)?),
                computed = self.pool.results.recv() => {
                    let now = self.now();
                    self.core.handle_computed(now, computed.ok_or_else(thread_died)?);
                }
                () = any_readable(&self.sockets) => (),
                () = &mut timer => (),
            }
            let before = self.core.datagrams_in();
            self.turn();
            let received = self.core.datagrams_in() - before;
            if received < FEW_DATAGRAMS && self.is_busy && self.owns_thread {
                std::thread::sleep(GATHERING);
            }

            if heartbeat <= Instant::now() {
                heartbeat = Instant::now() + HEARTBEAT;
                self.publish_status();
            }
            let wake = self.deadline().map_or(heartbeat, |deadline| deadline.min(heartbeat));
            if wake != timer.deadline() || timer.is_elapsed() {
                timer.as_mut().reset(wake);
            }
        }

        // Acknowledge what the store still has in hand, to spare the nodes sending it again.
        self.handle.ask(Request::Stop);
        while let Some(event) = self.events.recv().await {
            self.handle_event(event);
            self.flush();
        }
        self.publish_status();
        tracing::info!("stopped");
        Ok(())
    }

    /// Every input to the core reads the time here first, so none is handled after a jump unseen.
    fn now(&mut self) -> Now {
        #[cfg(feature = "testing")]
        self.clock.shift(self.handle.shared.clock_shift.load(std::sync::atomic::Ordering::Relaxed));
        let (now, has_jumped) = self.clock.now();
        if has_jumped {
            tracing::warn!(
                "the clock has jumped, as when a snapshot is restored: every node must resume"
            );
            self.core.forget_sessions();
        }
        now
    }

    fn deadline(&self) -> Option<Instant> {
        self.clock.instant(self.core.deadline()?)
    }

    /// Does a bounded amount of whatever is waiting.
    fn turn(&mut self) {
        for _ in 0..self.events.len() {
            let Ok(event) = self.events.try_recv() else { break };
            self.handle_event(event);
        }
        let now = self.now();
        for _ in 0..self.pool.results.len() {
            let Ok(computed) = self.pool.results.try_recv() else { break };
            self.core.handle_computed(now, computed);
        }
        self.receive(now);
        if self.core.deadline().is_some_and(|deadline| deadline <= now.monotonic) {
            self.core.handle_timeout(now);
        }
        self.flush();
    }

    fn handle_event(&mut self, event: Event) {
        let (now, core) = (self.now(), &mut self.core);
        match event {
            Event::Reports(all) => core.handle_reports(now, all),
            Event::Changes(all) => all.into_iter().for_each(|one| core.handle_change(now, one)),
            Event::Policy(policy) => core.set_policy(now, policy),
        }
    }

    fn receive(&mut self, now: Now) {
        for socket in &self.sockets {
            for _ in 0..BATCHES_PER_TURN {
                match socket.receive(&mut self.buffer) {
                    Ok(mut datagrams) => self.core.handle_datagrams(now, &mut datagrams),
                    Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
                    // Some systems report here the ICMP error that an earlier send provoked.
                    Err(cause) if self.log_throttle.allows(LOG_PERIOD) => {
                        tracing::warn!(%cause, "cannot receive a datagram");
                    }
                    _ => (),
                }
            }
        }
    }

    fn flush(&mut self) {
        let jobs: Vec<_> = std::iter::from_fn(|| self.core.poll_job()).collect();
        if !jobs.is_empty() {
            self.handle.ask(Request::Jobs(jobs));
        }
        while let Some(computation) = self.core.poll_computation() {
            self.pool.submit(computation);
        }
        let mut payloads = std::mem::take(&mut self.payloads);
        let next = || {
            let start = payloads.len();
            let path = self.core.poll_transmit_into(&mut payloads)?;
            Some(Outgoing { path, payload: start..payloads.len() })
        };
        let transmits: Vec<_> = std::iter::from_fn(next).collect();
        let origin = |transmit: &Outgoing| (transmit.path.socket, transmit.path.local);
        transmits.chunk_by(|a, b| origin(a) == origin(b)).for_each(|run| self.send(run, &payloads));
        payloads.clear();
        self.payloads = payloads;
    }

    /// Sends datagrams that leave by one socket, from one address.
    fn send(&mut self, mut transmits: &[Outgoing], payloads: &[u8]) {
        while let Some(first) = transmits.first()
            && let Some(socket) = self.sockets.get(usize::from(first.path.socket))
        {
            let sent = socket.send(transmits, payloads).unwrap_or_else(|cause| {
                self.send_failures += 1;
                if self.log_throttle.allows(LOG_PERIOD) {
                    let (to, failures) = (first.path.remote, self.send_failures);
                    tracing::warn!(%to, %cause, failures, "cannot send a datagram");
                }
                0
            });
            transmits = transmits.get(sent.max(1)..).unwrap_or_default();
        }
    }

    fn publish_status(&mut self) {
        let stats = self.core.stats();
        let mut status = self.handle.shared.status();
        self.is_busy = stats.datagrams_in - status.datagrams_in > BUSY_DATAGRAMS;
        status.sessions = stats.sessions as u64;
        status.handshakes = stats.handshakes as u64;
        status.fulls = stats.fulls;
        status.resumes = stats.resumes;
        status.rekeys = stats.rekeys;
        status.datagrams_in = stats.datagrams_in;
        status.datagrams_out = stats.datagrams_out;
        status.bytes_in = stats.bytes_in;
        status.bytes_out = stats.bytes_out;
        status.throttled_devices = stats.throttled_devices as u64;
        status.throttled = self.core.throttled();
        status.send_failures = self.send_failures;
        let drops = stats.drops().filter(|&(_, count)| count > 0);
        status.drops = drops.map(|(reason, count)| (reason.name().to_owned(), count)).collect();
        self.handle.ask(Request::Heartbeat);
    }
}

impl Drop for Network {
    /// Also ends the store thread if [`run`](Self::run) fails or is cancelled.
    fn drop(&mut self) {
        self.handle.ask(Request::Stop);
    }
}

async fn any_readable(sockets: &[Socket]) {
    poll_fn(|context| {
        match sockets.iter().any(|socket| socket.poll_readable(context).is_ready()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    })
    .await;
}
