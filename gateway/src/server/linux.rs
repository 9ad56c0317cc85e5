//! What Linux offers a busy socket beyond `quinn_udp`.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, MsgFlags, MultiHeaders, SockaddrIn, SockaddrIn6, SockaddrLike, sendmmsg,
    setsockopt, sockopt,
};

/// `quinn_udp` asks for each datagram's time and traffic class, which cost a copy and go unread.
pub(super) fn decline_extras(socket: &UdpSocket) {
    let _ = setsockopt(socket, sockopt::ReceiveTimestampns, &false);
    let _ = setsockopt(socket, sockopt::IpRecvTos, &false);
    let _ = setsockopt(socket, sockopt::Ipv6RecvTClass, &false);
}

/// Sends the first few of `datagrams` from the address `from`, and returns how many. An error is
/// the first one's.
pub(super) fn send_many<'a>(
    socket: BorrowedFd<'_>,
    from: Option<IpAddr>,
    datagrams: impl Iterator<Item = (SocketAddr, &'a [u8])>,
) -> io::Result<usize> {
    let (addresses, slices): (Vec<_>, Vec<_>) =
        datagrams.map(|(to, datagram)| (to, [IoSlice::new(datagram)])).unzip();
    // Not `SockaddrStorage`: counting the results would make nix read one that it never wrote.
    let ipv4 = addresses.iter().map_while(|&to| match to {
        SocketAddr::V4(to) => Some(Some(SockaddrIn::from(to))),
        SocketAddr::V6(_) => None,
    });
    let ipv6 = addresses.iter().map_while(|&to| match to {
        SocketAddr::V4(_) => None,
        SocketAddr::V6(to) => Some(Some(SockaddrIn6::from(to))),
    });
    match addresses.first() {
        Some(SocketAddr::V4(_)) => send_to(socket, from, ipv4.collect(), &slices),
        _ => send_to(socket, from, ipv6.collect(), &slices),
    }
}

fn send_to<Address: SockaddrLike + Copy>(
    socket: BorrowedFd<'_>,
    from: Option<IpAddr>,
    addresses: Vec<Option<Address>>,
    slices: &[[IoSlice<'_>; 1]],
) -> io::Result<usize> {
    let (ipv4, ipv6);
    let (control, space) = match from {
        Some(IpAddr::V4(ip)) => {
            let ipi_spec_dst = in_addr { s_addr: u32::from_ne_bytes(ip.octets()) };
            ipv4 = in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr: in_addr { s_addr: 0 } };
            (Some(ControlMessage::Ipv4PacketInfo(&ipv4)), Some(nix::cmsg_space!(in_pktinfo)))
        }
        Some(IpAddr::V6(ip)) => {
            ipv6 = in6_pktinfo { ipi6_ifindex: 0, ipi6_addr: in6_addr { s6_addr: ip.octets() } };
            (Some(ControlMessage::Ipv6PacketInfo(&ipv6)), Some(nix::cmsg_space!(in6_pktinfo)))
        }
        None => (None, None),
    };
    let mut headers = MultiHeaders::preallocate(addresses.len(), space);
    let (socket, flags) = (socket.as_raw_fd(), MsgFlags::MSG_DONTWAIT);
    Ok(sendmmsg(socket, &mut headers, slices, &addresses, control.as_slice(), flags)?.count())
}
