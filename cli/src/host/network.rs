//! A node's way to its gateway's addresses. Nothing here waits to send: what cannot go is lost.

use std::future::poll_fn;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::str::FromStr;
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{fmt, io};

use anyhow::{Context, Result, ensure};
use fyber_gateway::DEFAULT_PORT;
use socket2::SockRef;
use tokio::io::ReadBuf;
use tokio::sync::oneshot;

/// How long a name's address may stay silent before the next one gets the traffic.
const TURN: Duration = Duration::from_millis(500);
/// The least time between two look-ups of a name.
const LOOKUP_PAUSE: Duration = Duration::from_secs(5);
/// How long the first datagram waits for the first look-ups.
const FIRST_LOOKUP: Duration = Duration::from_secs(2);

/// A host name or an IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// Used as it is.
    Address(SocketAddr),
    /// Looked up at the start, and again while the gateway is silent.
    Name(String, u16),
}

impl FromStr for Endpoint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORMS: &str =
            "expected HOST:PORT, such as gateway.example:7576 or [2001:db8::1]:7576";
        let text = text.trim();
        let bare =
            text.trim_matches(['[', ']']).parse().map(|ip| SocketAddr::new(ip, DEFAULT_PORT));
        if let Ok(mut address) = text.parse().or(bare) {
            ensure!(address.port() != 0, FORMS);
            // What `fyber serve` logs as its address means this machine, which answers as loopback.
            let ip = address.ip().to_canonical();
            address.set_ip(if ip.is_unspecified() { local_address(ip, true) } else { ip });
            return Ok(Self::Address(address));
        }
        let (host, port) = match text.split_once(':') {
            Some((host, port)) => (host, port.parse().ok().context(FORMS)?),
            None => (text, DEFAULT_PORT),
        };
        let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        ensure!(is_name && host.contains(char::is_alphabetic) && port != 0, FORMS);
        Ok(Self::Name(host.to_owned(), port))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Name(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

/// The loopback or the wildcard address of `ip`'s family.
fn local_address(ip: IpAddr, loopback: bool) -> IpAddr {
    match (ip, loopback) {
        (IpAddr::V4(_), true) => Ipv4Addr::LOCALHOST.into(),
        (IpAddr::V4(_), false) => Ipv4Addr::UNSPECIFIED.into(),
        (IpAddr::V6(_), true) => Ipv6Addr::LOCALHOST.into(),
        (IpAddr::V6(_), false) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

type Lookup = io::Result<Vec<SocketAddr>>;

/// What the node knows as one gateway address.
struct Route {
    endpoint: Endpoint,
    /// The first is the one in use.
    addresses: Vec<SocketAddr>,
    unanswered_since: Option<Instant>,
    lookup: Option<oneshot::Receiver<Lookup>>,
    looked_up: Option<Instant>,
}

impl Route {
    fn new(endpoint: Endpoint) -> Self {
        let addresses = match endpoint {
            Endpoint::Address(address) => vec![address],
            Endpoint::Name(..) => Vec::new(),
        };
        let mut route =
            Self { endpoint, addresses, unanswered_since: None, lookup: None, looked_up: None };
        route.start_lookup();
        route
    }

    fn start_lookup(&mut self) {
        let Endpoint::Name(host, port) = self.endpoint.clone() else { return };
        if self.lookup.is_some() || self.looked_up.is_some_and(|at| at.elapsed() < LOOKUP_PAUSE) {
            return;
        }
        let (sender, receiver) = oneshot::channel();
        // A thread of its own, which a resolver that hangs cannot make the exit wait for.
        let look_up = move || sender.send((host, port).to_socket_addrs().map(Vec::from_iter));
        self.lookup = std::thread::Builder::new().spawn(look_up).ok().map(|_| receiver);
        self.looked_up = Some(Instant::now());
    }

    /// Old addresses outlast a failed look-up, and those that remain keep their turn.
    fn finish_lookup(&mut self, lookup: Lookup) -> Result<()> {
        self.lookup = None;
        let mut found = lookup.with_context(|| format!("cannot look up {}", self.endpoint))?;
        let turn = |address: &SocketAddr| self.addresses.iter().position(|old| old == address);
        found.sort_by_key(|address| (turn(address), address.is_ipv6()));
        self.addresses = found;
        Ok(())
    }

    fn pass_turn(&mut self) {
        let first = self.addresses.len().min(1);
        self.addresses.rotate_left(first);
        self.unanswered_since = Some(Instant::now());
        self.start_lookup();
    }
}

/// Sockets, and the addresses that they talk to.
pub struct Network {
    routes: Vec<Route>,
    /// By local address. Unconnected, so that they outlast ICMP errors and changes of address.
    sockets: Vec<(IpAddr, tokio::net::UdpSocket)>,
    loss: f64,
    trouble: Option<String>,
}

impl Network {
    /// Looks up the names among `endpoints`. Those that fail are tried again later.
    pub async fn new(endpoints: &[Endpoint]) -> Self {
        let routes = endpoints.iter().cloned().map(Route::new).collect();
        let mut network = Self { routes, sockets: Vec::new(), loss: 0.0, trouble: None };
        let deadline = tokio::time::Instant::now() + FIRST_LOOKUP;
        for index in 0..endpoints.len() {
            let route = &mut network.routes[index];
            if let Some(lookup) = &mut route.lookup
                && let Ok(Ok(lookup)) = tokio::time::timeout_at(deadline, lookup).await
                && let Err(error) = route.finish_lookup(lookup)
            {
                network.note(&error);
            }
        }
        network
    }

    /// Drops this share of the datagrams in each direction, as a bad link would.
    pub fn with_loss(self, loss: f64) -> Self {
        Self { loss, ..self }
    }

    /// The addresses, and the last error in reaching them.
    pub(super) fn describe(&self) -> String {
        let endpoints: Vec<_> = self.routes.iter().map(|r| r.endpoint.to_string()).collect();
        let trouble = self.trouble.as_ref().map(|trouble| format!(" ({trouble})"));
        endpoints.join(", ") + &trouble.unwrap_or_default()
    }

    fn note(&mut self, error: &anyhow::Error) {
        let trouble = format!("{error:#}");
        if self.trouble.replace(trouble.clone()).is_none() {
            tracing::warn!("{trouble}");
        }
    }

    pub(super) fn send(&mut self, gateway: u8, datagram: &[u8]) {
        if let Err(error) = self.try_send(gateway.into(), datagram) {
            self.note(&error);
        }
    }

    fn try_send(&mut self, gateway: usize, datagram: &[u8]) -> Result<()> {
        let route = &mut self.routes[gateway];
        if route.unanswered_since.get_or_insert_with(Instant::now).elapsed() > TURN {
            route.pass_turn();
        }
        let lookup = route.lookup.as_mut().and_then(|lookup| lookup.try_recv().ok());
        let looked_up = lookup.map_or(Ok(()), |lookup| route.finish_lookup(lookup));
        if let Some(&address) = route.addresses.first()
            && fastrand::f64() >= self.loss
        {
            let sent = self.socket(address.ip()).and_then(|s| s.send_to(datagram, &address.into()));
            sent.with_context(|| format!("cannot send to {address}"))?;
        }
        looked_up
    }

    fn socket(&mut self, remote: IpAddr) -> io::Result<SockRef<'_>> {
        let local = local_address(remote, remote.is_loopback());
        let known = self.sockets.iter().position(|(address, _)| *address == local);
        if known.is_none() {
            let socket = UdpSocket::bind((local, 0))?;
            socket.set_nonblocking(true)?;
            self.sockets.push((local, socket.try_into()?));
        }
        // Past the event loop, which takes a new socket for unwritable until its next turn.
        Ok(SockRef::from(&self.sockets[known.unwrap_or(self.sockets.len() - 1)].1))
    }

    /// Waits for a datagram. Gives its length and its gateway, unless it is none of theirs.
    pub(super) async fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, u8)> {
        let mut buffer = ReadBuf::new(buffer);
        let received = poll_fn(|context| {
            let mut polls =
                self.sockets.iter().map(|(_, s)| s.poll_recv_from(context, &mut buffer));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        let source = received.await.ok().filter(|_| fastrand::f64() >= self.loss)?;
        let is_source = |to: &SocketAddr| (to.ip(), to.port()) == (source.ip(), source.port());
        self.routes.iter_mut().zip(0..=u8::MAX).find_map(|(route, gateway)| {
            let position = route.addresses.iter().position(is_source)?;
            route.addresses.rotate_left(position);
            route.unanswered_since = None;
            self.trouble = None;
            Some((buffer.filled().len(), gateway))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_names_or_addresses_with_an_optional_port() {
        for (text, shown) in [
            ("gateway.example:99", "gateway.example:99"),
            ("gateway", "gateway:7576"),
            ("192.0.2.1", "192.0.2.1:7576"),
            ("2001:db8::1", "[2001:db8::1]:7576"),
            ("[2001:db8::1]:99", "[2001:db8::1]:99"),
            ("[::ffff:192.0.2.1]:99", "192.0.2.1:99"),
            ("0.0.0.0:99", "127.0.0.1:99"),
        ] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), shown);
        }
        for text in ["", ":99", "7576", "host:", "host:0", "host:70000", "udp://host:99"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }

    #[tokio::test]
    async fn a_silent_address_of_a_name_gives_way_to_one_that_answers() {
        let [silent, live] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let addresses = [&silent, &live].map(|socket| socket.local_addr().unwrap());
        let mut network = Network::new(&[Endpoint::Address(addresses[0])]).await;
        network.routes[0].finish_lookup(Ok(addresses.into())).unwrap();
        // An address that is new to the name is tried first.
        assert_eq!(network.routes[0].addresses, [addresses[1], addresses[0]]);
        network.routes[0].pass_turn();
        network.routes[0].unanswered_since = Some(Instant::now() - 2 * TURN);

        network.send(0, b"ping");
        let mut buffer = [0; 8];
        let (_, node) = live.recv_from(&mut buffer).unwrap();
        UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"stranger", node).unwrap();
        assert_eq!(network.receive(&mut buffer).await, None);
        live.send_to(b"pong", node).unwrap();
        assert_eq!(network.receive(&mut buffer).await, Some((4, 0)));
    }
}
