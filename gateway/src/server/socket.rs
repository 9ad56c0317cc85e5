//! UDP sockets that answer from the address that was addressed, and never wait to send.

use std::io::{self, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::task::{Context, Poll};

use fyber_proto::MAX_DATAGRAM;
use quinn_udp::{BATCH_SIZE, RecvMeta, UdpSocketState};
use socket2::{Domain, Type};
use tokio::io::Interest;

use crate::config::MAX_ADDRESSES;
use crate::core::Path;
use crate::{Error, Result};

/// Room for a fleet that wakes at once. The system may grant less.
const SYSTEM_BUFFER: usize = 4 << 20;
/// Linux joins up to 64 datagrams into one receive. The spare byte lets the core see that a
/// datagram was too long.
const RECEIVE_SIZE: usize = 64 * MAX_DATAGRAM + 1;
const SEND_BATCH: usize = 64;

/// The sockets, and the addresses that they got.
pub(super) fn bind_all(wanted: &[SocketAddr]) -> Result<(Vec<UdpSocket>, Vec<SocketAddr>)> {
    if !(1..=MAX_ADDRESSES).contains(&wanted.len()) {
        return Err(Error::refused(format!("a gateway listens on 1 to {MAX_ADDRESSES} addresses")));
    }
    let bind_one = |&address: &SocketAddr| {
        let port = address.port();
        // "[::]" takes in IPv4 too, unless that is listed for itself.
        let dual = !wanted.iter().any(|other| other.is_ipv4() && other.port() == port && port != 0);
        let socket = bind(address, dual).or_else(|cause| {
            let no_ipv6 =
                cause.raw_os_error() == Some(rustix::io::Errno::AFNOSUPPORT.raw_os_error());
            match no_ipv6 && dual && address.ip().is_unspecified() {
                true => bind((Ipv4Addr::UNSPECIFIED, port).into(), false),
                false => Err(cause),
            }
        });
        let bound = socket.and_then(|socket| socket.local_addr().map(|address| (socket, address)));
        bound.map_err(|cause| Error::Listen { address, cause })
    };
    wanted.iter().map(bind_one).collect()
}

fn bind(address: SocketAddr, dual_stack: bool) -> io::Result<UdpSocket> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(!dual_stack)?;
    }
    let _ = socket.set_recv_buffer_size(SYSTEM_BUFFER);
    let _ = socket.set_send_buffer_size(SYSTEM_BUFFER);
    socket.bind(&address.into())?;
    Ok(socket.into())
}

/// Space for one batch of datagrams, shared by all sockets.
pub(super) struct Buffer(Vec<u8>);

impl Buffer {
    pub(super) fn new() -> Self {
        Self(vec![0; BATCH_SIZE * RECEIVE_SIZE])
    }
}

/// A datagram to send, whose payload lies in a buffer that a whole batch shares.
pub(super) struct Outgoing {
    pub(super) path: Path,
    pub(super) payload: std::ops::Range<usize>,
}

pub(super) struct Socket {
    io: tokio::net::UdpSocket,
    state: UdpSocketState,
    index: u16,
    is_ipv6: bool,
    is_wildcard: bool,
}

impl Socket {
    pub(super) fn new(socket: UdpSocket, index: u16) -> io::Result<Self> {
        let state = UdpSocketState::new((&socket).into())?;
        #[cfg(target_os = "linux")]
        super::linux::decline_extras(&socket);
        let bound = socket.local_addr()?.ip();
        let (is_ipv6, is_wildcard) = (bound.is_ipv6(), bound.to_canonical().is_unspecified());
        let io = tokio::net::UdpSocket::from_std(socket)?;
        Ok(Self { io, state, index, is_ipv6, is_wildcard })
    }

    pub(super) fn poll_readable(&self, context: &mut Context<'_>) -> Poll<()> {
        self.io.poll_recv_ready(context).map(drop)
    }

    /// One batch of the datagrams that are waiting. IPv4 addresses look the same whichever
    /// kind of socket they arrived on.
    pub(super) fn receive<'a>(
        &self,
        buffer: &'a mut Buffer,
    ) -> io::Result<Vec<(Path, &'a mut [u8])>> {
        let mut chunks = buffer.0.chunks_mut(RECEIVE_SIZE);
        let mut slices: [_; BATCH_SIZE] =
            std::array::from_fn(|_| IoSliceMut::new(chunks.next().unwrap_or_default()));
        let mut metas = [RecvMeta::default(); BATCH_SIZE];
        let receive = || self.state.recv((&self.io).into(), &mut slices, &mut metas);
        let count = self.io.try_io(Interest::READABLE, receive)?;

        let mut datagrams = Vec::with_capacity(count);
        for (meta, slice) in metas.iter().zip(buffer.0.chunks_mut(RECEIVE_SIZE)).take(count) {
            let remote = match meta.addr.ip().to_canonical() {
                IpAddr::V4(ip) => (ip, meta.addr.port()).into(),
                IpAddr::V6(_) => meta.addr,
            };
            let local = meta.dst_ip.filter(|_| self.is_wildcard).map(|ip| ip.to_canonical());
            let path = Path { remote, local, socket: self.index };
            let received = slice.get_mut(..meta.len).unwrap_or_default();
            datagrams
                .extend(received.chunks_mut(meta.stride.max(1)).map(|datagram| (path, datagram)));
        }
        Ok(datagrams)
    }

    /// Sends the first few of `transmits`, which share a local address, and returns how many.
    ///
    /// Fails at once if the system has no room. That is one more lost datagram to the protocol,
    /// whereas waiting would let one unreachable node hold up the rest.
    pub(super) fn send(&self, transmits: &[Outgoing], payloads: &[u8]) -> io::Result<usize> {
        let local = transmits.first().and_then(|first| first.path.local);
        let datagrams = transmits.iter().take(SEND_BATCH).map(|transmit| {
            let mut remote = transmit.path.remote;
            remote.set_ip(self.in_own_family(remote.ip()));
            (remote, &payloads[transmit.payload.clone()])
        });
        self.send_from(local.map(|ip| self.in_own_family(ip)), datagrams)
    }

    #[cfg(target_os = "linux")]
    fn send_from<'a>(
        &self,
        from: Option<IpAddr>,
        datagrams: impl Iterator<Item = (SocketAddr, &'a [u8])>,
    ) -> io::Result<usize> {
        super::linux::send_many(std::os::fd::AsFd::as_fd(&self.io), from, datagrams)
    }

    #[cfg(not(target_os = "linux"))]
    fn send_from<'a>(
        &self,
        src_ip: Option<IpAddr>,
        mut datagrams: impl Iterator<Item = (SocketAddr, &'a [u8])>,
    ) -> io::Result<usize> {
        let Some((destination, contents)) = datagrams.next() else { return Ok(0) };
        let transmit =
            quinn_udp::Transmit { destination, src_ip, contents, ecn: None, segment_size: None };
        self.state.try_send((&self.io).into(), &transmit).map(|()| 1)
    }

    fn in_own_family(&self, ip: IpAddr) -> IpAddr {
        match ip {
            IpAddr::V4(ip) if self.is_ipv6 => ip.to_ipv6_mapped().into(),
            _ => ip,
        }
    }
}
