//! A bare recvmmsg and sendmmsg echo server at its best: every batch is full, and it never sleeps.

use std::io::{IoSlice, IoSliceMut};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrIn, recvmmsg, sendmmsg};

use crate::timed;

const BATCH: usize = 64;
/// About a reading's.
const SIZE: usize = 40;
const DURATION: Duration = Duration::from_secs(3);

/// Echoes per CPU second of the server. The client takes turns with it on one thread, untimed.
pub fn rate() -> f64 {
    let bind = || UdpSocket::bind("127.0.0.1:0").unwrap();
    let (server, client) = (bind(), bind());
    client.connect(server.local_addr().unwrap()).unwrap();
    client.set_read_timeout(Some(DURATION)).unwrap();
    let mut incoming = MultiHeaders::<SockaddrIn>::preallocate(BATCH, None);
    let mut outgoing = MultiHeaders::<SockaddrIn>::preallocate(BATCH, None);
    let mut buffers = vec![[0; 1232]; BATCH];
    let (start, mut cpu, mut echoes) = (Instant::now(), Duration::ZERO, 0);
    while start.elapsed() < DURATION {
        (0..BATCH).for_each(|_| assert_eq!(client.send(&[7; SIZE]).unwrap(), SIZE));
        timed(&mut cpu, || {
            let (socket, flags) = (server.as_raw_fd(), MsgFlags::empty());
            let mut slices: Vec<_> = buffers.iter_mut().map(|b| [IoSliceMut::new(b)]).collect();
            let received = recvmmsg(socket, &mut incoming, &mut slices, flags, None).unwrap();
            let (senders, lengths): (Vec<_>, Vec<_>) =
                received.map(|m| (m.address, m.bytes)).unzip();
            let slices = buffers.iter().zip(lengths);
            let slices: Vec<_> = slices.map(|(b, length)| [IoSlice::new(&b[..length])]).collect();
            sendmmsg(socket, &mut outgoing, &slices, senders, [], flags).unwrap();
        });
        (0..BATCH).for_each(|_| assert_eq!(client.recv(&mut [0; 1232]).unwrap(), SIZE));
        echoes += BATCH;
    }
    echoes as f64 / cpu.as_secs_f64()
}
