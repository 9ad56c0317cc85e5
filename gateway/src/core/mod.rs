//! The gateway's side of the protocol, without I/O.
//!
//! [`Core`] takes datagrams, the time and the store's reports, and returns datagrams, jobs for the
//! store and KEM work. The daemon and the simulator both drive it.

mod calls;
mod computation;
mod confirm;
mod drops;
mod full;
pub(crate) mod job;
mod keyring;
pub(crate) mod keys;
mod output;
mod peer;
mod pending;
mod policy;
mod readings;
mod resume;
mod session;
mod terms;
mod transfer;

use std::net::{IpAddr, SocketAddr};

use fyber_proto::hash::{Generator, MacKey};
use fyber_proto::wire::packet::{DownlinkBody, PacketError, Uplink, UplinkBody};
use fyber_proto::{ConnectionId, Instant, MAX_DATAGRAM, Secret, record};

pub use self::computation::{Computation, Computed};
pub use self::drops::DropReason;
pub use self::job::{Change, Job, Report};
pub use self::keyring::Keyring;
use self::output::Output;
pub use self::output::Stats;
use self::peer::Cookies;
use self::pending::{PendingTable, Serial};
pub use self::policy::{Class, Limits, Policy};
use self::readings::{Receipt, SensorPool};
use self::session::{SessionRef, Sessions};

/// A source with this many unconfirmed exchanges is a flood, or a fleet behind one address. Either
/// way, it can keep the gateway busy without keeping others out.
const INSISTENT: usize = 8;

/// Only for keys that the gateway chooses: its hash is quick, and no defence against chosen keys.
type OwnKeyMap<K, V> = foldhash::HashMap<K, V>;

/// The gateway's two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// Times whatever lives in memory.
    pub monotonic: Instant,
    /// Dates whatever is stored. It may jump, or start in 1970.
    pub unix_millis: i64,
}

impl Now {
    fn calendar_millis(self) -> Option<i64> {
        Some(self.unix_millis).filter(|&millis| is_calendar_time(millis))
    }
}

/// How far the wall clock may step back before a ticket or a command seems to be from the future.
pub(crate) const CLOCK_SLACK_MILLIS: i64 = 60_000;

/// A clock that reads earlier than 2020 has not been set.
pub(crate) fn is_calendar_time(unix_millis: i64) -> bool {
    unix_millis >= 1_577_836_800_000
}

/// The way that a datagram came, and that its answer must go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    /// The node's address.
    pub remote: SocketAddr,
    /// The address that the node sent to, if the socket has several.
    pub local: Option<IpAddr>,
    /// Which of the gateway's sockets, in the caller's numbering.
    pub socket: u16,
}

/// A datagram to send. One that cannot be sent may be dropped: the node asks again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transmit {
    /// Where to, and from where.
    pub path: Path,
    /// The UDP payload.
    pub datagram: Vec<u8>,
}

/// What waits for a job's report.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    Nothing,
    FindDevice(Serial),
    FindTicket(Serial),
    Confirm(Serial),
    Readings(SessionRef, Receipt),
    /// `keys` is set for a poll that asks for key updates.
    Call {
        session: SessionRef,
        call: u8,
        keys: bool,
    },
}

/// The protocol state of a whole gateway.
///
/// After each `handle_*` call, drain the three `poll_*` queues. Every job needs one report, and
/// every computation its result.
pub struct Core {
    policy: Policy,
    generator: Generator,
    cookies: Cookies,
    pending: PendingTable,
    sessions: Sessions,
    sensors: SensorPool,
    out: Output,
}

impl Core {
    /// A core without sessions. `seed` must be fresh from the system's generator.
    pub fn new(policy: Policy, seed: Secret) -> Self {
        let mut generator = Generator::new(&seed, b"gateway");
        let cookie_key = MacKey::new(Secret::filled(|key| generator.draw(&[], key)));
        Self {
            policy,
            generator,
            cookies: Cookies::new(cookie_key),
            pending: PendingTable::default(),
            sessions: Sessions::default(),
            sensors: SensorPool::default(),
            out: Output::default(),
        }
    }

    /// Takes in a datagram, which may be decrypted in place.
    pub fn handle_datagram(&mut self, now: Now, path: Path, datagram: &mut [u8]) {
        self.out.count_received(datagram.len());
        let handled = match record::connection_of(datagram) {
            _ if datagram.len() > MAX_DATAGRAM => Err(DropReason::Oversized),
            Some(connection) => self.handle_record(now, path, connection, datagram),
            None => self.handle_handshake(now, path, datagram),
        };
        if let Err(reason) = handled {
            self.out.dropped(now, reason, path.remote, None);
        }
    }

    /// Takes in the store's report on a job.
    pub fn handle_report(&mut self, now: Now, report: Report) {
        self.out.job_done();
        match report.token {
            Token::Nothing => {}
            Token::FindDevice(serial) => self.device_found(now, serial, report.answer),
            Token::FindTicket(serial) => self.ticket_found(now, serial, report.answer),
            Token::Confirm(serial) => self.confirmed(now, serial, report.answer),
            Token::Readings(session, receipt) => self.stored(now, session, receipt, report.answer),
            Token::Call { session, call, keys } => {
                self.call_answered(now, session, call, keys, report.answer);
            }
        }
    }

    /// Takes in an operator's change to a device, in order with the store's reports.
    pub fn handle_change(&mut self, _now: Now, Change(device): Change) {
        if let Some((session, true)) = self.sessions.refresh(&self.policy, &device) {
            session.notify(&mut self.out, session.status);
        }
    }

    /// Takes in the result of a computation.
    pub fn handle_computed(&mut self, now: Now, computed: Computed) {
        self.out.computation_done();
        match computed.0 {
            computation::Outcome::Opened(serial, opened) => self.full_opened(now, serial, opened),
            computation::Outcome::Replied(serial, reply) => self.full_replied(now, serial, reply),
            computation::Outcome::Rekeyed(serial, reply) => self.rekey_replied(now, serial, reply),
        }
    }

    /// Forgets the handshakes that have been idle for too long.
    pub fn handle_timeout(&mut self, now: Now) {
        while let Some(pending) = self.pending.pop_expired(now.monotonic) {
            pending.report_loss(now, &mut self.out, None);
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn deadline(&self) -> Option<Instant> {
        self.pending.next_expiry()
    }

    /// The next datagram to send.
    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.out.transmits.pop_front()
    }

    /// The next job for the store.
    pub fn poll_job(&mut self) -> Option<Job> {
        self.out.jobs.pop_front()
    }

    /// The next piece of KEM work, to be run on any thread.
    pub fn poll_computation(&mut self) -> Option<Computation> {
        self.out.computations.pop_front()
    }

    /// Replaces the configuration, and ends the sessions that it would not have allowed.
    pub fn set_policy(&mut self, _now: Now, policy: Policy) {
        let has_new_key = policy.keyring.current() != self.policy.keyring.current();
        self.policy = policy;
        self.sessions.apply(&self.policy, has_new_key);
    }

    /// Counters since the start, and the present load.
    pub fn stats(&self) -> Stats {
        self.out.stats(self.sessions.len(), self.pending.len())
    }

    fn handle_handshake(
        &mut self,
        now: Now,
        path: Path,
        datagram: &[u8],
    ) -> Result<(), DropReason> {
        let packet = Uplink::parse(datagram).map_err(|error| match error {
            PacketError::Version => DropReason::UnknownVersion,
            PacketError::Suite => DropReason::UnknownSuite,
            PacketError::Malformed => DropReason::Malformed,
        })?;
        let key = self.policy.keyring.key(packet.key_id, packet.suite);
        let key = key.ok_or(DropReason::UnknownKeyId)?.clone();
        if !Uplink::is_authentic(datagram, &key.filter) {
            return Err(DropReason::WrongGatewayKey);
        }
        let proven =
            packet.cookie.is_some_and(|cookie| self.cookies.verify(now, path.remote, cookie));
        let arrival = pending::Arrival { now, path, length: datagram.len(), proven, packet, key };
        match packet.body {
            UplinkBody::Full(ask) => self.handle_full(&arrival, ask),
            UplinkBody::Resume(message) => self.handle_resume(&arrival, message),
        }
    }

    /// Decides whether a packet may start a new exchange. Under load, only a proven address may;
    /// if the packet `expects_answer`, it is sent the cookie for that.
    fn admit(
        &mut self,
        arrival: &pending::Arrival<'_>,
        expects_answer: bool,
    ) -> Result<(), DropReason> {
        let limits = &self.policy.limits;
        if self.pending.len() >= limits.cookie_threshold && !arrival.proven {
            if expects_answer {
                let cookie = self.cookies.issue(arrival.now, arrival.path.remote);
                arrival.answer(&mut self.out, DownlinkBody::Cookie(cookie));
            }
            return Err(DropReason::CookieRequired);
        }
        let is_insistent = self.pending.count_from(arrival.path.remote.ip()) >= INSISTENT;
        if !self.out.has_room_for_strangers(limits, is_insistent) {
            return Err(DropReason::Overloaded);
        }
        Ok(())
    }

    /// Adds an exchange, at the expense of the busiest source if the table is full.
    fn insert_pending(&mut self, now: Now, pending: pending::Pending) -> Serial {
        while self.pending.len() >= self.policy.limits.handshakes
            && let Some(evicted) = self.pending.evict()
        {
            evicted.report_loss(now, &mut self.out, Some(DropReason::Evicted));
        }
        self.pending.insert(now.monotonic, pending)
    }

    fn random<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.generator.draw(&[], &mut bytes);
        bytes
    }

    fn secret(&mut self) -> Secret {
        Secret::filled(|bytes| self.generator.draw(&[], bytes))
    }

    /// Picks an unused connection id, and holds it for this exchange.
    fn reserve_connection(&mut self, serial: Serial) -> ConnectionId {
        loop {
            let connection = ConnectionId(self.random());
            if !self.sessions.contains(connection) && self.pending.reserve(serial, connection) {
                return connection;
            }
        }
    }
}

impl std::fmt::Debug for Core {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Core").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
