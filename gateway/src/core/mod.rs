//! The gateway's side of the protocol, without I/O.
//!
//! [`Core`] takes datagrams, the time and the store's reports, and returns datagrams, jobs for the
//! store and KEM work. The daemon and the simulator both drive it.

mod clock;
mod computation;
mod context;
mod datagram;
mod downloads;
mod drops;
mod handshakes;
mod ids;
pub(crate) mod job;
mod keyring;
pub(crate) mod keys;
mod output;
mod peer;
mod policy;
mod record;
mod sensors;
mod sessions;
mod terms;
mod throttle;
mod transfer;

use fyber_proto::record::{connection_of, hint_for};
use fyber_proto::wire::packet::Downlink;
use fyber_proto::{Instant, MAX_DATAGRAM, Secret};

pub use self::clock::Now;
pub(crate) use self::clock::{CLOCK_SLACK_MILLIS, is_calendar_time};
pub use self::computation::{Computation, Computed};
use self::context::Context;
pub use self::datagram::{Path, Transmit};
pub use self::drops::DropReason;
use self::handshakes::Handshakes;
pub use self::job::{Change, Job, Report};
use self::job::{Failed, Outcome};
pub use self::keyring::Keyring;
pub use self::output::Stats;
pub use self::policy::{Class, Limits, Policy};
use self::sessions::Sessions;

/// How often sessions that have ended long ago are looked for.
const SWEEP_MILLIS: u64 = 60_000;
/// How many sessions are brought into the processor's cache together.
const FETCHED_AT_ONCE: usize = 32;

/// The protocol state of a whole gateway.
///
/// After each `handle_*` call, drain the three `poll_*` queues. Every job needs one report, and
/// every computation its result.
pub struct Core {
    cx: Context,
    handshakes: Handshakes,
    sessions: Sessions,
    next_sweep: Instant,
}

impl Core {
    /// A core without sessions. `seed` must be fresh from the system's generator.
    pub fn new(policy: Policy, seed: Secret) -> Self {
        let cx = Context::new(policy, &seed);
        Self {
            cx,
            handshakes: Handshakes::new(),
            sessions: Sessions::default(),
            next_sweep: Instant::default(),
        }
    }

    /// Mixes what `entropy` writes into each random draw from now on. Without that, a virtual machine
    /// that is restored from a snapshot repeats the draws that it has made since.
    pub fn set_entropy(&mut self, entropy: fn(&mut [u8])) {
        self.cx.entropy = Some(entropy);
    }

    /// Ends every session and exchange; their nodes resume. Call this before anything else when the
    /// machine may have been restored from a snapshot, or the sessions would repeat their nonces.
    pub fn forget_sessions(&mut self) {
        self.handshakes.clear();
        self.sessions = Sessions::default();
    }

    /// Takes in a datagram, which may be decrypted in place.
    pub fn handle_datagram(&mut self, now: Now, path: Path, datagram: &mut [u8]) {
        let (cx, handshakes) = (self.cx.at(now), &mut self.handshakes);
        cx.out.count_received(datagram.len());
        let handled = match connection_of(datagram) {
            // SECURITY: Nothing longer than the protocol allows is looked at. [deleted: false]
            _ if datagram.len() > MAX_DATAGRAM => Err(DropReason::Oversized),
            Some(id) => self.sessions.handle_record(cx, handshakes, path, id, datagram),
            None => handshakes.handle_packet(cx, path, datagram),
        };
        let Err(reason) = handled else { return };
        if reason == DropReason::UnknownConnection
            && let Some(tag) = hint_for(datagram)
        {
            cx.out.send(path, &[&[Downlink::HINT][..], &tag].concat());
        }
        cx.out.dropped(now, reason, path.remote, None);
    }

    /// Takes in the store's report on a job.
    pub fn handle_report(&mut self, now: Now, report: Report) {
        let (cx, handshakes) = (self.cx.at(now), &mut self.handshakes);
        let index = self.sessions.index();
        cx.out.job_done();
        if let Some(device) = report.owner {
            cx.throttle.job_done(device);
        }
        match report.outcome {
            Outcome::FindDevice(serial, found) => handshakes.device_found(cx, index, serial, found),
            Outcome::FindTicket(serial, found) => handshakes.ticket_found(cx, index, serial, found),
            Outcome::Confirm(serial, Err(Failed)) => handshakes.confirmation_failed(cx, serial),
            Outcome::Confirm(serial, Ok(device)) => {
                let peer_of = |session| self.sessions.peer_of(session);
                let confirmed = handshakes.confirmed(cx, index, serial, device.as_deref(), peer_of);
                if let Some(((confirmed, records), device)) = confirmed.zip(device) {
                    self.sessions.begin(cx, handshakes, &device, confirmed, &records);
                }
            }
            Outcome::ReadImage(image, bytes) => {
                cx.downloads.handle_read(now, &mut cx.out, image, bytes)
            }
            Outcome::NoteFailure((), Ok(()) | Err(Failed)) => {}
            outcome => self.sessions.handle_outcome(cx, outcome),
        }
    }

    /// Takes in many reports, in order.
    pub(crate) fn handle_reports(&mut self, now: Now, reports: Vec<Report>) {
        let mut reports = reports.into_iter();
        while reports.len() > 0 {
            let next = reports.as_slice().iter().take(FETCHED_AT_ONCE);
            self.sessions.fetch(next.filter_map(|report| match &report.outcome {
                Outcome::Readings(receipt, _) => Some(receipt.session.slot),
                _ => None,
            }));
            reports.by_ref().take(FETCHED_AT_ONCE).for_each(|it| self.handle_report(now, it));
        }
    }

    /// Takes in many datagrams, in order.
    pub(crate) fn handle_datagrams(&mut self, now: Now, datagrams: &mut [(Path, &mut [u8])]) {
        for some in datagrams.chunks_mut(FETCHED_AT_ONCE) {
            let (index, mut slots) =
                (&self.sessions.index().by_connection, [None; FETCHED_AT_ONCE]);
            for (slot, (_, datagram)) in slots.iter_mut().zip(&*some) {
                *slot = connection_of(datagram).and_then(|id| index.get(&id).copied());
            }
            self.sessions.fetch(slots.into_iter().flatten());
            some.iter_mut().for_each(|(path, datagram)| self.handle_datagram(now, *path, datagram));
        }
    }

    /// Takes in an operator's change to a device, in order with the store's reports.
    pub fn handle_change(&mut self, now: Now, Change(device): Change) {
        self.sessions.handle_change(self.cx.at(now), &device);
    }

    /// Takes in the result of a computation.
    pub fn handle_computed(&mut self, now: Now, computed: Computed) {
        use computation::Outcome::{Opened, Prepared, Rekeyed, Replied};
        let cx = self.cx.at(now);
        cx.out.computation_done();
        match computed.0 {
            Prepared(made) => self.sessions.handle_made(cx, made),
            Opened(serial, first) => self.handshakes.full_opened(cx, serial, first),
            Replied(serial, reply) => self.handshakes.full_replied(cx, serial, reply),
            Rekeyed(serial, reply) => {
                if let Some((call, response)) = self.handshakes.rekey_replied(cx, serial, reply) {
                    self.sessions.answer_rekey(cx, call, response);
                }
            }
        }
    }

    /// Forgets the handshakes and sessions whose nodes have not come back.
    pub fn handle_timeout(&mut self, now: Now) {
        self.handshakes.expire(self.cx.at(now));
        self.sessions.put_off_fetches(&mut self.cx);
        if now.monotonic >= self.next_sweep {
            self.next_sweep = now.monotonic.after_millis(SWEEP_MILLIS);
            self.sessions.sweep(now);
            self.cx.throttle.sweep(now.monotonic);
            self.cx.downloads.sweep(now);
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn deadline(&self) -> Option<Instant> {
        let has_leftovers =
            self.sessions.len() + self.cx.throttle.count() > 0 || !self.cx.downloads.is_empty();
        let sweep = has_leftovers.then_some(self.next_sweep);
        [self.handshakes.deadline(), self.cx.downloads.deadline(), sweep]
            .into_iter()
            .flatten()
            .min()
    }

    /// The next datagram to send.
    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        let mut datagram = Vec::new();
        let path = self.poll_transmit_into(&mut datagram)?;
        Some(Transmit { path, datagram })
    }

    /// Appends the next datagram to `buffer`, and returns where it goes. Unlike
    /// [`poll_transmit`](Self::poll_transmit), this allocates nothing once the buffer has grown.
    pub fn poll_transmit_into(&mut self, buffer: &mut Vec<u8>) -> Option<Path> {
        self.cx.out.transmits.pop_into(buffer)
    }

    /// The next job for the store.
    pub fn poll_job(&mut self) -> Option<Job> {
        self.cx.out.jobs.pop_front()
    }

    /// The next piece of KEM work, or work on an image, to be run on any thread.
    pub fn poll_computation(&mut self) -> Option<Computation> {
        self.cx.out.computations.pop_front()
    }

    /// Replaces the configuration, and ends the sessions that it would not have allowed. A session
    /// whose class has only got other intervals goes on, under the shorter of the old and the new.
    pub fn set_policy(&mut self, now: Now, policy: Policy) {
        let has_new_key = policy.keyring.current() != self.cx.policy.keyring.current();
        self.cx.policy = policy;
        self.sessions.apply(self.cx.at(now), has_new_key);
    }

    /// Counters since the start, and the present load.
    pub fn stats(&self) -> Stats {
        let mut stats = self.cx.out.stats(self.sessions.len(), self.handshakes.len());
        stats.throttled_devices = self.cx.throttle.count();
        stats
    }

    /// The names of the first hundred of the [throttled devices](Stats::throttled_devices).
    pub fn throttled(&self) -> Vec<String> {
        self.cx.throttle.names()
    }

    /// [`Stats::datagrams_in`], without the cost of the rest.
    pub(crate) fn datagrams_in(&self) -> u64 {
        self.cx.out.counters.datagrams_in
    }

    /// Draws with the generator in a fixed state, as after each restore of one snapshot.
    #[cfg(test)]
    pub(crate) fn draw_after_restore(&mut self) -> [u8; 32] {
        self.cx.rewind_generator();
        self.cx.random()
    }
}

impl std::fmt::Debug for Core {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Core").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
