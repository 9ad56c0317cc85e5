//! clatter's pqIK with PQClean's ML-KEM-512: the same three encapsulations as a Full.

use clatter::PqHandshake;
use clatter::crypto::cipher::ChaChaPoly;
use clatter::crypto::hash::Sha256;
use clatter::crypto::kem::pqclean_ml_kem::MlKem512;
use clatter::handshakepattern::noise_pqik;
use clatter::traits::{Handshaker, Kem};

use crate::{BATCH, Cost, Subject, timed};

// SHA-256 is the fastest of its hashes on a processor with the SHA extensions.
type Handshake = PqHandshake<MlKem512, MlKem512, ChaChaPoly, Sha256>;

pub fn pq_ik() -> Subject {
    let (server, client) = (MlKem512::genkey().unwrap(), MlKem512::genkey().unwrap());
    Box::new(move || {
        let mut cost = Cost::default();
        let mut buffers = vec![[0; 4096]; BATCH];
        let clients: Vec<_> = (buffers.iter_mut())
            .map(|buffer| {
                let (own, theirs) = (Some(client.clone()), Some(server.public.clone()));
                let mut client =
                    Handshake::new(noise_pqik(), &[], true, own, None, theirs, None).unwrap();
                let length = client.write_message(&[], buffer).unwrap();
                (client, length)
            })
            .collect();
        let servers: Vec<_> = timed(&mut cost.protocol, || {
            let answer = |((_, length), buffer): (&(_, usize), &mut [u8; 4096])| {
                let own = Some(server.clone());
                let mut server =
                    Handshake::new(noise_pqik(), &[], false, own, None, None, None).unwrap();
                server.read_message(&buffer[..*length], &mut [0; 64]).unwrap();
                let length = server.write_message(&[], buffer).unwrap();
                (server.finalize().unwrap(), length)
            };
            clients.iter().zip(&mut buffers).map(answer).collect()
        });
        for (((mut client, asked), (mut server, answered)), buffer) in
            clients.into_iter().zip(servers).zip(&mut buffers)
        {
            cost.bytes += asked + answered;
            client.read_message(&buffer[..answered], &mut [0; 64]).unwrap();
            let length = client.finalize().unwrap().send(b"hello", buffer).unwrap();
            assert_eq!(server.receive(&buffer[..length], &mut [0; 64]).unwrap(), 5);
        }
        cost
    })
}
